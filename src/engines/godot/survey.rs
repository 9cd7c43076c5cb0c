//! Whether a project needs importing: a digest of everything in it that an import depends on.
//!
//! A game finds its assets, its `class_name`s and its `uid://`s in a cache that only the editor
//! writes. Editing the body of a script or a scene changes none of those, and needs no import.

use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::ProjectSettings;
use crate::error::{FileContext, Result};
use crate::platform::files;
use crate::registry::write_json;

/// What Godot's own importers take. A plugin's are known by the `.import` file beside them.
const ASSETS: &str = "png jpg jpeg webp svg bmp tga exr hdr wav ogg mp3 \
                      ttf otf woff woff2 ttc otc pfb pfm fnt font \
                      gltf glb fbx obj dae blend escn csv glsl gdextension";
/// Files of which only the declarations at the top matter.
const SOURCES: &str = "gd tscn tres uid import";
/// How much of one is read.
const TOP: u64 = 64 << 10;

pub struct Survey {
    /// By path.
    files: Vec<(PathBuf, Metadata)>,
    stamp: PathBuf,
}

/// What a project was like after its last import.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Stamp {
    /// Of the files' sizes and dates, which is quick to check.
    dates: u64,
    /// Of what they declare; `None` if there is nothing to import.
    declared: Option<u64>,
}

impl Survey {
    pub fn of(project: &Path) -> Result<Self> {
        let cache = project.join(ProjectSettings::read(project)?.cache_folder());
        let (mut files, mut folders) = (Vec::new(), vec![project.to_owned()]);
        let mut seen = std::collections::HashSet::new();
        while let Some(folder) = folders.pop() {
            // Godot follows links, which can form a loop.
            if !if_open(folder.canonicalize(), &folder)?.is_some_and(|real| seen.insert(real)) {
                continue;
            }
            for path in if_open(files::list(&folder), &folder)?.into_iter().flatten() {
                let is_hidden =
                    path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
                match path.metadata() {
                    _ if is_hidden || path == cache => {}
                    Ok(found) if found.is_dir() => {
                        let has = |name| path.join(name).exists();
                        let is_skipped = has(".gdignore") || has(super::PROJECT_FILE);
                        folders.extend((!is_skipped).then_some(path));
                    }
                    Ok(found) if found.is_file() && (is_source(&path) || is_asset(&path)) => {
                        files.push((path, found));
                    }
                    Err(_) if path.is_symlink() => {}
                    other => _ = if_open(other, &path)?,
                }
            }
        }
        files.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Self { files, stamp: cache.join("imported/gmcp.stamp") })
    }

    /// Whether gmcp has imported it before, whatever has changed since.
    pub fn was_imported(&self) -> bool {
        self.stamp.exists()
    }

    /// Whether no editor has ever imported it, though it needs that.
    pub fn is_fresh_clone(&self) -> Result<bool> {
        Ok(!self.stamp.parent().is_some_and(Path::exists) && self.declared()?.is_some())
    }

    pub fn needs_import(&self) -> Result<bool> {
        let stamp = files::read(&self.stamp, TOP).at("read", &self.stamp)?;
        // A damaged stamp vouches for nothing.
        let last: Stamp = stamp.and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default();
        if last.dates == self.dates() {
            return Ok(false);
        }
        let declared = self.declared()?;
        if declared.is_some() && declared == last.declared {
            // So that the next launch need not read the files again.
            self.note_imported()?;
        }
        Ok(declared.is_some() && declared != last.declared)
    }

    pub fn note_imported(&self) -> Result<()> {
        // Without the stamp it is only imported again.
        let _ = write_json(&self.stamp, &Stamp { dates: self.dates(), declared: self.declared()? });
        Ok(())
    }

    /// The assets that the importer has given up on.
    pub fn failures(&self) -> Result<Vec<PathBuf>> {
        let mut failed = Vec::new();
        for (record, _) in self.files.iter().filter(|(it, _)| has_ending(it, "import")) {
            if top(record)?.lines().any(|line| line == "valid=false") {
                failed.push(record.with_extension(""));
            }
        }
        Ok(failed)
    }

    fn dates(&self) -> u64 {
        let mut digest = DefaultHasher::new();
        for (path, found) in &self.files {
            (path, found.len(), found.modified().ok()).hash(&mut digest);
        }
        digest.finish()
    }

    fn declared(&self) -> Result<Option<u64>> {
        let (mut digest, mut is_empty) = (DefaultHasher::new(), true);
        for (path, found) in &self.files {
            let declares = match is_source(path) {
                true => declarations(path, top(path)?),
                false => format!("{} {:?}", found.len(), found.modified().ok()),
            };
            if !declares.is_empty() {
                (path, declares).hash(&mut digest);
                is_empty = false;
            }
        }
        Ok((!is_empty).then(|| digest.finish()))
    }
}

fn has_ending(path: &Path, endings: &str) -> bool {
    path.extension().is_some_and(|own| endings.split(' ').any(|it| own.eq_ignore_ascii_case(it)))
}

fn is_source(path: &Path) -> bool {
    has_ending(path, SOURCES)
}

fn is_asset(path: &Path) -> bool {
    has_ending(path, ASSETS) || path.with_added_extension("import").exists()
}

/// `None` for what Godot cannot open either, and so does not import.
fn if_open<T>(read: io::Result<T>, path: &Path) -> Result<Option<T>> {
    use io::ErrorKind::{NotFound, PermissionDenied};
    match read {
        Err(cause) if matches!(cause.kind(), NotFound | PermissionDenied) => Ok(None),
        read => read.map(Some).at("read", path),
    }
}

fn top(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    if_open(File::open(path).and_then(|file| file.take(TOP).read_to_end(&mut bytes)), path)?;
    Ok(encoding_rs::UTF_8.decode_with_bom_removal(&bytes).0.into())
}

/// What the cache holds of a source file; nothing, for most.
fn declarations(path: &Path, text: String) -> String {
    if has_ending(path, "tscn tres") {
        let header = text.lines().next().unwrap_or_default();
        let uid = header.split('"').find(|word| word.starts_with("uid://"));
        return uid.unwrap_or_default().into();
    }
    if !has_ending(path, "gd") {
        return text;
    }
    // Annotations and `extends` can come before it on its line.
    let code = || text.lines().map(|line| line.split('#').next().unwrap_or_default());
    let has = |line: &&str, keyword| {
        let unquoted = line.split(['"', '\'']).step_by(2);
        unquoted.flat_map(str::split_whitespace).any(|word| word == keyword)
    };
    let name = code().find(|line| has(line, "class_name"));
    let base = name.and(code().find(|line| has(line, "extends")));
    [name, base].map(|line| line.unwrap_or_default().trim()).concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_read_is_an_error_and_no_answer() {
        for unreadable in ["project.godot", ".godot/imported/gmcp.stamp", "a.gd"] {
            let project = tempfile::tempdir().unwrap();
            std::fs::write(project.path().join("a.gd"), "class_name A").unwrap();
            let earlier = Survey::of(project.path()).unwrap();
            let path = project.path().join(unreadable);
            files::remove(&path);
            std::fs::create_dir_all(&path).unwrap();
            let survey =
                if unreadable == "a.gd" { Ok(earlier) } else { Survey::of(project.path()) };
            // Windows calls opening a folder a matter of permission.
            if !(cfg!(windows) && unreadable == "a.gd") {
                let error = survey.and_then(|it| it.needs_import()).unwrap_err();
                assert!(error.message.starts_with("cannot read"), "{unreadable}: {error}");
            }
        }
    }

    #[test]
    fn only_a_change_to_what_the_cache_holds_calls_for_an_import() {
        let project = tempfile::tempdir().unwrap();
        let after = |path: &str, text: &str| {
            let path = project.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
            let survey = Survey::of(project.path()).unwrap();
            let is_needed = survey.needs_import().unwrap();
            survey.note_imported().unwrap();
            is_needed
        };
        for (path, text, is_needed) in [
            ("main.gd", "extends Node # no class_name here", false),
            ("main.gd", "var hint := \"give a class_name here\"", false),
            ("main.tscn", "[gd_scene format=3]", false),
            ("a.gd", "\u{feff}class_name A\r\nextends Node\r\n", true),
            ("a.gd", "class_name A\nextends Node\nvar speed := 1\n", false),
            ("a.gd", "class_name A\nextends Node2D\n", true),
            ("b.gd", "@tool extends Node class_name B", true),
            ("main.tscn", "[gd_scene format=3 uid=\"uid://abc\"]", true),
            ("main.tscn", "[gd_scene load_steps=2 uid=\"uid://abc\"]\n[node name=\"A\"]", false),
            ("art/coin.PNG", "1", true),
            ("art/coin.PNG", "22", true),
            ("art/coin.PNG.import", "[params]", true),
            ("tests/test_it.py", "", false),
            (".venv/logo.png", "", false),
            ("notes/.gdignore", "", false),
            ("notes/sketch.png", "", false),
        ] {
            assert_eq!(after(path, text), is_needed, "{path}: {text}");
        }
    }
}
