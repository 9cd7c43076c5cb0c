//! Where Godot's cache disagrees with a project's files.
//!
//! This compares the two, and does not ask who wrote the cache last or how that ended. So it is
//! also the proof of an import. Editing the body of a script or a scene makes no difference here.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::PathBuf;

use super::cache::{self, Cache};
use super::declared::{self, BINARY_RESOURCES, CODE, Class, TEXT_RESOURCES};
use super::survey::{Importer, Survey, digest, ending, has_ending, if_open};
use crate::error::Result;
use crate::registry::{read_json, write_json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display)]
pub enum Lack {
    #[display("is not imported as it is now")]
    Import,
    #[display("has a class that is not known")]
    Class,
    #[display("has a uid that is not known")]
    Uid,
    #[display("is not known as an extension")]
    Extension,
    #[display("is still known by a class that it does not have")]
    OldClass,
    #[display("is still known as what it no longer is")]
    OldEntry,
}

#[derive(Debug, derive_more::Display)]
#[display("res://{path} {lack}")]
pub struct Fault {
    pub path: String,
    pub lack: Lack,
    /// Every editor would mend it. Other faults may need a plugin, or do no harm.
    pub is_certain: bool,
    /// The same for as long as the fault and its file are.
    pub key: u64,
}

pub fn faults(survey: &Survey) -> Result<Vec<Fault>> {
    let memo = survey.notes.join("verified");
    let earlier: BTreeSet<u64> = read_json(&memo, 1 << 30)?.unwrap_or_default();
    let mut audit = Audit {
        survey,
        cache: read_cache(survey)?,
        faults: Vec::new(),
        uids: BTreeMap::new(),
        earlier,
        verified: BTreeSet::new(),
    };
    let of_plugins = audit.scripts()?;
    audit.resources()?;
    for path in survey.files.keys() {
        if let Some(importer) = survey.importer(path, &of_plugins) {
            audit.asset(path, importer)?;
        }
    }
    audit.uids();
    audit.extensions();
    if audit.verified != audit.earlier && survey.is_settled() {
        // Without it the assets are only read again.
        let _ = write_json(&memo, &audit.verified);
    }
    Ok(audit.faults)
}

/// The file of the editor's last complete scan.
pub fn last_scan(survey: &Survey) -> Option<PathBuf> {
    let start = format!("{}/{}", survey.settings.cache_folder(), cache::SCAN);
    let scans = survey.cached.iter().filter(|(path, _)| path.starts_with(&start));
    scans.max_by_key(|(_, state)| state.modified).map(|(path, _)| survey.project.join(path))
}

pub fn read_cache(survey: &Survey) -> Result<Cache> {
    Cache::read(&survey.project.join(survey.settings.cache_folder()), last_scan(survey).as_deref())
}

/// Some of `faults`, for a message.
pub fn summary(faults: &[&Fault]) -> String {
    let first = Vec::from_iter(faults.iter().take(3).map(ToString::to_string)).join("; ");
    match faults.len() {
        ..=3 => first,
        all => format!("{first}; and {} more", all - 3),
    }
}

struct Audit<'a> {
    survey: &'a Survey,
    cache: Cache,
    faults: Vec<Fault>,
    /// Each file's uid, and whether every editor would know it.
    uids: BTreeMap<&'a str, (u64, bool)>,
    /// Digests of the dates of the assets whose contents have been compared, then and now.
    earlier: BTreeSet<u64>,
    verified: BTreeSet<u64>,
}

impl<'a> Audit<'a> {
    fn report(&mut self, path: &str, lack: Lack, is_certain: bool) {
        let states = ["", ".import", ".uid"].map(|it| self.survey.state(&format!("{path}{it}")));
        let key = digest((path, lack, states));
        self.faults.push(Fault { path: path.into(), lack, is_certain, key });
    }

    fn text(&self, path: &str) -> Result<String> {
        declared::top_text(&self.survey.project.join(path))
    }

    /// Returns the endings that the project's own importers may take.
    fn scripts(&mut self) -> Result<String> {
        let (mut classes, mut endings) = (BTreeMap::new(), BTreeSet::new());
        let paths = self.survey.files.keys();
        for path in paths.clone().filter(|it| has_ending(it, "gd cs")) {
            let script = self.text(path)?;
            let class = match has_ending(path, "gd") {
                true => declared::gdscript_class(&script),
                false => declared::csharp_class(path, &script),
            };
            classes.extend(class.map(|class| (path.clone(), class)));
            if script.contains("EditorImportPlugin") || script.contains("SceneFormatImporter") {
                endings.extend(script.split(['"', '\'']).map(str::to_lowercase));
            }
        }
        let fits = |known: &Class, class: &Class| {
            known.name == class.name && (class.base.is_none() || known.base == class.base)
        };
        let (mut known, mut old) = (BTreeSet::new(), Vec::new());
        for (path, cached) in &self.cache.classes {
            match classes.get(path) {
                Some(class) if fits(cached, class) => _ = known.insert(&class.name),
                Some(_) => {}
                // An extension may bring a language of its own.
                None if !has_ending(path, "gd cs") && self.survey.files.contains_key(path) => {}
                None => old.push(path.clone()),
            }
        }
        // Of two scripts with one class, Godot can know only one.
        for (path, _) in classes.iter().filter(|(_, class)| !known.contains(&class.name)) {
            self.report(path, Lack::Class, has_ending(path, "gd"));
        }
        old.iter().for_each(|path| self.report(path, Lack::OldClass, false));
        let others = paths.filter(|it| !declared::may_declare(it));
        let mut taken = BTreeSet::from_iter(others.map(|it| ending(it).to_lowercase()));
        taken.retain(|it| endings.contains(it));
        Ok(Vec::from_iter(taken).join(" "))
    }

    fn resources(&mut self) -> Result<()> {
        let survey = self.survey;
        for path in survey.files.keys() {
            if has_ending(path, TEXT_RESOURCES) {
                let text = self.text(path)?;
                let uid = declared::header_field(&text, "uid").and_then(declared::uid);
                self.uids.extend(uid.map(|uid| (path.as_str(), (uid, true))));
                // The line starts with `Type/Class`.
                let scanned = self.cache.scanned.get(path).and_then(|it| it.split("::").next());
                let class = declared::header_field(&text, "script_class");
                if scanned.is_some_and(|it| it.split('/').nth(1) != class) {
                    self.report(path, Lack::OldEntry, false);
                }
            } else if has_ending(path, BINARY_RESOURCES) {
                let uid = declared::binary_uid(&declared::top(&survey.project.join(path))?);
                self.uids.extend(uid.map(|uid| (path.as_str(), (uid, true))));
            } else if let Some(owner) = path.strip_suffix(".uid")
                && survey.files.contains_key(owner)
                && let Some(uid) = declared::uid(&self.text(path)?)
            {
                self.uids.entry(owner).or_insert((uid, has_ending(owner, CODE)));
            }
        }
        Ok(())
    }

    fn asset(&mut self, path: &'a str, importer: Importer) -> Result<()> {
        let record = declared::record(&self.survey.project, path)?;
        let text = String::from_utf8_lossy(&record);
        if matches!(declared::word(&text, "importer"), Some("keep" | "skip")) {
            return Ok(());
        }
        // The scan has a digest of the settings that it was imported with.
        let settings = format!("{:x}", md5::compute(&record));
        let has_settings = self.cache.scanned.get(path).is_some_and(|it| it.contains(&settings));
        let is_certain = importer == Importer::BuiltIn;
        if !has_settings || !self.is_imported(path, &text)? {
            self.report(path, Lack::Import, is_certain);
        } else if let Some(uid) = declared::word(&text, "uid").and_then(declared::uid) {
            self.uids.insert(path, (uid, is_certain && declared::value(&text, "valid").is_none()));
        }
        Ok(())
    }

    /// Whether the asset, and what was made of it, have the digests that its import noted.
    fn is_imported(&mut self, path: &str, record: &str) -> Result<bool> {
        let survey = self.survey;
        let noted = format!("{}/{}.md5", survey.settings.cache_folder(), cache::imported_as(path));
        let made = declared::value(record, "dest_files").map(serde_json::from_str::<Vec<String>>);
        let made = Vec::from_iter(made.into_iter().flatten().flatten().map(|it| cache::local(&it)));
        let states = Vec::from_iter(made.iter().map(|it| survey.state(it)));
        let key = digest((path, survey.state(path), survey.state(&noted), states));
        if !self.earlier.contains(&key) {
            let noted = self.text(&noted)?;
            let (source, dest) = ("source_md5", "dest_md5");
            let is_as_noted = |name, files: &[String]| {
                Ok(declared::word(&noted, name).is_some()
                    && self.md5(files)?.as_deref() == declared::word(&noted, name))
            };
            let is_current: Result<bool> = is_as_noted(source, &[path.into()]);
            if !is_current? || !(made.is_empty() || is_as_noted(dest, &made)?) {
                return Ok(false);
            }
        }
        self.verified.insert(key);
        Ok(true)
    }

    /// `None` if one of the files is missing.
    fn md5(&self, files: &[String]) -> Result<Option<String>> {
        let mut sum = md5::Context::new();
        for path in files.iter().map(|it| self.survey.project.join(it)) {
            let read = File::open(&path).and_then(|mut file| std::io::copy(&mut file, &mut sum));
            if if_open(read, &path)?.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(format!("{:x}", sum.finalize())))
    }

    fn uids(&mut self) {
        let (uids, cached) = (std::mem::take(&mut self.uids), std::mem::take(&mut self.cache.uids));
        let uid_of = |path: &str| uids.get(path).map(|it| it.0);
        for (path, &(uid, is_certain)) in &uids {
            // Of two files with one uid, Godot can know only one.
            if cached.get(&uid).and_then(|it| uid_of(it)) != Some(uid) {
                self.report(path, Lack::Uid, is_certain);
            }
        }
        // A reference by such a uid fails, where one by an unknown uid falls back on its path.
        for (uid, path) in &cached {
            if self.survey.state(path).is_none() || uid_of(path).is_some_and(|own| own != *uid) {
                self.report(path, Lack::OldEntry, false);
            }
        }
    }

    fn extensions(&mut self) {
        let present = self.survey.files.keys().filter(|it| has_ending(it, "gdextension"));
        let (present, listed) = (present.cloned().collect(), self.cache.extensions.clone());
        for path in listed.symmetric_difference(&present) {
            match present.contains(path) {
                true => self.report(path, Lack::Extension, true),
                false => self.report(path, Lack::OldEntry, false),
            }
        }
    }
}
