//! A copy of a project for Godot to import, so that no plugin can write the user's own files.
//!
//! Restoring files afterwards would not do. A plugin's write cannot be told from a person's, a
//! game could read it meanwhile, and a kill would leave it there.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use walkdir::DirEntry;

use super::cache::{self, Cache};
use super::survey::{self, FileState, Files, Survey, has_ending, if_open, is_hidden};
use super::{PROJECT_FILE, audit, declared};
use crate::error::{FileContext, Result};
use crate::platform::files;

/// Tool scripts run during an import, and may save. With these settings they have another
/// `user://`, on any system and behind any wrapper.
const OTHER_SAVES: [(&str, &str); 2] =
    [("config/use_custom_user_dir", "true"), ("config/custom_user_dir_name", "\"gmcp-import\"")];

pub struct Mirror {
    pub root: PathBuf,
    project: PathBuf,
    cache: &'static str,
    /// As they were in the project, and so at first in the copy.
    copied: Files,
}

/// What the import wrote outside the cache.
#[derive(Default)]
pub struct Outcome {
    /// Now in the project too.
    pub published: BTreeSet<String>,
    /// Changed, made or deleted in the copy only.
    pub withheld: Vec<String>,
}

impl Mirror {
    /// It has no record of the last scan, so that Godot goes by contents and trusts no date.
    pub fn make(survey: &Survey, root: PathBuf) -> Result<Self> {
        let (project, cache) = (survey.project.clone(), survey.settings.cache_folder());
        if_open(fs::remove_dir_all(&root), &root)?;
        let mut mirror = Self { root, project, cache, copied: Files::new() };
        for (path, state) in mirror.files_in(&mirror.project)? {
            if mirror.is_scan(&path) {
                continue;
            }
            let (from, to) = (mirror.project.join(&path), mirror.root.join(&path));
            make_folder_for(&to)?;
            let Some(source) = if_open(File::open(&from), &from)? else { continue };
            copy(source, &to, state).at("write", &to)?;
            mirror.copied.insert(path, state);
        }
        Ok(mirror)
    }

    /// With the folders that Godot ignores, where extensions keep their libraries.
    fn files_in(&self, root: &Path) -> Result<Files> {
        let cache = root.join(self.cache);
        let is_wanted = |it: &DirEntry| match it.path().strip_prefix(&cache) {
            Ok(inside) if it.depth() > 1 => {
                let is_loose = it.depth() == 2 && it.file_type().is_file();
                is_loose || cache::matters(inside) || inside.starts_with("mono")
            }
            Ok(_) => true,
            _ if it.file_type().is_dir() => {
                !is_hidden(it) && !it.path().join(PROJECT_FILE).exists()
            }
            _ => it.file_name() != ".git",
        };
        survey::walk(root, root, is_wanted)
    }

    /// The paths of its files outside the cache.
    pub fn sources(&self) -> Result<Vec<String>> {
        Ok(self
            .files_in(&self.root)?
            .into_keys()
            .filter(|it| self.in_cache(it).is_none())
            .collect())
    }

    fn in_cache<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_prefix(self.cache)?.strip_prefix('/')
    }

    fn is_scan(&self, path: &str) -> bool {
        self.in_cache(path).is_some_and(|it| it.starts_with(cache::SCAN))
    }

    /// Its notes are the project's, which hold for it too, as its files have the same dates.
    pub fn survey(&self, of_project: &Survey) -> Result<Survey> {
        let mut survey = Survey::of(&self.root)?;
        survey.notes.clone_from(&of_project.notes);
        Ok(survey)
    }

    /// Has Godot import `asset`, even if it has given up on it or would see no change.
    pub fn force(&self, asset: &str) -> Result<()> {
        let noted = self.root.join(self.cache).join(cache::imported_as(asset) + ".md5");
        if_open(fs::remove_file(&noted), &noted)?;
        let record = self.root.join(format!("{asset}.import"));
        let bytes = if_open(fs::read(&record), &record)?.unwrap_or_default();
        match String::from_utf8_lossy(&bytes).split_once("\nvalid=false") {
            Some((before, after)) => {
                files::write_users_file(&record, [before, after].concat().as_bytes())
                    .at("write", &record)
            }
            None => Ok(()),
        }
    }

    /// Awaits `run`, during which the copy's `user://` is not the person's.
    pub async fn with_other_saves<T>(&self, run: impl Future<Output = Result<T>>) -> Result<T> {
        let path = self.root.join(PROJECT_FILE);
        let own = fs::read(&path).at("read", &path)?;
        let settings = other_saves(&String::from_utf8_lossy(&own));
        let section = format!("\n[application]\n{settings}");
        fs::write(&path, [&own, section.as_bytes()].concat()).at("write", &path)?;
        let outcome = run.await?;
        let Some(now) = if_open(fs::read(&path), &path)? else { return Ok(outcome) };
        // A plugin may have saved the file, with those lines in their place.
        let saved = || String::from_utf8_lossy(&now).replace(&settings, "").into_bytes();
        let theirs = now.strip_suffix(section.as_bytes()).map_or_else(saved, Vec::from);
        fs::write(&path, theirs).at("write", &path).map(|()| outcome)
    }

    /// Takes a file out of the copy, with no word of it in the [`Outcome`].
    pub fn leave_out(&mut self, path: &str) -> Result<()> {
        self.copied.remove(path);
        let path = self.root.join(path);
        if_open(fs::remove_file(&path), &path).map(drop)
    }

    /// Brings over the cache, Godot's `.uid` and `.import` files, and what importers have saved.
    /// Each file arrives whole, and none replaces one that has changed since it was copied.
    pub fn publish(&self, imported: &Survey) -> Result<Outcome> {
        let (now, mut outcome) = (self.files_in(&self.root)?, Outcome::default());
        let products = products(imported, &audit::read_cache(imported)?)?;
        let paths = BTreeSet::from_iter(now.keys().chain(self.copied.keys()));
        let changed = paths.into_iter().filter(|it| now.get(*it) != self.copied.get(*it));
        let (mut cached, sources): (Vec<_>, Vec<_>) =
            changed.partition(|it| self.in_cache(it).is_some());
        // In the order of their names, which puts a file before its sidecars.
        for path in sources {
            let (from, to) = (self.root.join(path), self.project.join(path));
            let is_sidecar = has_ending(path, "uid import");
            let is_wanted = match is_sidecar {
                true if has_ending(path, "uid") && self.copied.contains_key(path) => false,
                true => to.with_extension("").exists(),
                false => products.contains(path),
            };
            let read = |path: &Path| if_open(fs::read(path), path);
            let new = read(&from)?;
            if new == read(&to)? {
                continue;
            }
            let present = if_open(to.metadata(), &to)?.map(FileState::from);
            let is_untouched = present.as_ref() == self.copied.get(path);
            match new.filter(|_| is_wanted) {
                Some(bytes) if is_untouched => {
                    files::write_users_file(&to, &bytes).at("write", &to)?;
                    outcome.published.insert(path.clone());
                }
                None if !is_sidecar => outcome.withheld.push(path.clone()),
                _ => {}
            }
        }
        // The scan vouches for the rest, so it comes last.
        cached.sort_by_key(|it| self.is_scan(it));
        for path in cached.into_iter().filter(|it| !it.contains("/mono/")) {
            let (from, to) = (self.root.join(path), self.project.join(path));
            if now.contains_key(path) {
                make_folder_for(&to)?;
                let copy = |_| files::write_users_file(&to, &fs::read(&from)?);
                fs::rename(&from, &to).or_else(copy).at("write", &to)?;
            } else {
                if_open(fs::remove_file(&to), &to)?;
            }
        }
        Ok(outcome)
    }
}

/// [`OTHER_SAVES`] as lines, also for each feature that `project_file` overrides them for.
fn other_saves(project_file: &str) -> String {
    let keys = || project_file.lines().filter_map(|line| Some(line.split_once('=')?.0.trim()));
    let lines = OTHER_SAVES.iter().flat_map(|&(key, value)| {
        let overrides = keys().filter(move |it| it.starts_with(&format!("{key}.")));
        [key].into_iter().chain(overrides).map(move |key| format!("{key}={value}\n"))
    });
    lines.collect()
}

fn make_folder_for(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), |folder| fs::create_dir_all(folder).at("create", folder))
}

fn copy(mut source: File, to: &Path, state: FileState) -> io::Result<()> {
    let mut copy = File::create(to)?;
    io::copy(&mut source, &mut copy)?;
    state.modified.map_or(Ok(()), |at| copy.set_modified(at))?;
    // A plugin may run a program of its own. A file that is read-only could not be removed.
    let permissions = source.metadata()?.permissions();
    if permissions.readonly() { Ok(()) } else { copy.set_permissions(permissions) }
}

/// The files outside the cache that imported assets need: translations, atlases, the textures
/// taken out of a model, and the meshes and animations that its settings save.
fn products(survey: &Survey, cache: &Cache) -> Result<BTreeSet<String>> {
    let mut products = BTreeSet::new();
    for asset in survey.files.keys().filter_map(|it| it.strip_suffix(".import")) {
        let bytes = declared::record(&survey.project, asset)?;
        let record = String::from_utf8_lossy(&bytes);
        products.extend(declared::value(&record, "generator_parameters").map(|_| asset.into()));
        products.extend(products_of(&record, cache));
    }
    Ok(products)
}

/// The files that an `.import` file says were made of its asset.
pub fn products_of(record: &str, cache: &Cache) -> Vec<String> {
    let lists_them = |line: &&str| {
        let key = line.split(['=', ':']).next().unwrap_or_default();
        ["files", "dest_files", "group_file"].contains(&key) || key.contains("save_to_file/")
    };
    let words = record.lines().filter(lists_them).flat_map(|line| line.split('"'));
    let by_uid = |word| cache.uids.get(&declared::uid(word)?).cloned();
    let named = words.filter(|word| word.contains("://"));
    named.map(|it| by_uid(it).unwrap_or_else(|| cache::local(it))).collect()
}

#[cfg(test)]
mod tests {
    use super::super::sample_project::Project;
    use super::*;

    #[test]
    fn only_what_belongs_to_an_import_comes_back_and_never_over_a_persons_edit() {
        let record = "dest_files=[\"res://text.en.translation\"]";
        // What the project has, what Godot writes, what a person saves meanwhile, and the result.
        let cases = [
            ("project.godot", Some("mine"), Some("emptied"), None, Some("mine")),
            ("main.gd", Some("mine"), Some("tidied"), Some("saved"), Some("saved")),
            ("main.gd.uid", None, Some("uid"), None, Some("uid")),
            ("deleted.gd", Some("mine"), None, None, Some("mine")),
            ("made.gd", None, Some("made"), None, None),
            ("made.gd.uid", None, Some("uid"), None, None),
            ("a.png", Some("png"), Some("png"), None, Some("png")),
            ("a.png.import", Some("old"), Some("new"), Some("saved"), Some("saved")),
            ("text.csv", Some("csv"), Some("csv"), None, Some("csv")),
            ("text.csv.import", Some("old"), Some(record), None, Some(record)),
            ("text.en.translation", None, Some("words"), None, Some("words")),
            (".godot/imported/a.ctex", Some("old"), Some("new"), None, Some("new")),
            (".godot/extension_list.cfg", Some("old"), None, None, None),
        ];
        let project = Project::with(&[]);
        cases.iter().for_each(|it| it.1.iter().for_each(|text| project.write(it.0, text)));
        let survey = project.survey();
        let mirror = Mirror::make(&survey, project.path(".godot/gmcp/copy")).unwrap();
        for (path, _, written, saved, _) in cases {
            let copy = format!(".godot/gmcp/copy/{path}");
            written.map_or_else(|| project.remove(&copy), |text| project.write(&copy, text));
            saved.iter().for_each(|text| project.write(path, text));
        }
        let outcome = mirror.publish(&mirror.survey(&survey).unwrap()).unwrap();
        for (path, .., expected) in cases {
            assert_eq!(project.read(path).as_deref(), expected, "{path}");
        }
        assert_eq!(outcome.withheld, ["deleted.gd", "made.gd", "main.gd", "project.godot"]);
    }

    #[test]
    fn a_write_into_a_large_asset_of_the_copy_leaves_the_projects_own() {
        let (project, large) = (Project::with(&[]), "a".repeat(2 << 20));
        project.write("large.png", &large);
        Mirror::make(&project.survey(), project.path(".godot/gmcp/copy")).unwrap();
        fs::write(project.path(".godot/gmcp/copy/large.png"), "spoilt").unwrap();
        assert!(project.read("large.png") == Some(large));
    }
}
