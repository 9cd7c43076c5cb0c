//! Whether a project needs importing: a digest of everything in it that an import depends on.
//!
//! A game finds its assets, its `class_name`s and its `uid://`s in a cache that only the editor
//! writes. Editing the body of a script or a scene changes none of those, and needs no import.

use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::ProjectSettings;
use crate::platform::files;
use crate::registry::{read_json, write_json};

/// What Godot's own importers take. A plugin's are known by the `.import` file beside them.
const ASSETS: [&str; 32] = [
    "png",
    "jpg",
    "jpeg",
    "webp",
    "svg",
    "bmp",
    "tga",
    "exr",
    "hdr",
    "wav",
    "ogg",
    "mp3",
    "ttf",
    "otf",
    "woff",
    "woff2",
    "ttc",
    "otc",
    "pfb",
    "pfm",
    "fnt",
    "font",
    "gltf",
    "glb",
    "fbx",
    "obj",
    "dae",
    "blend",
    "escn",
    "csv",
    "glsl",
    "gdextension",
];
/// Files of which only the declarations at the top matter.
const SOURCES: [&str; 5] = ["gd", "tscn", "tres", "uid", "import"];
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
    pub fn of(project: &Path) -> Self {
        let cache = project.join(ProjectSettings::read(project).cache_folder());
        let (mut files, mut folders) = (Vec::new(), vec![project.to_owned()]);
        let mut seen = std::collections::HashSet::new();
        while let Some(folder) = folders.pop() {
            // Godot follows links, which can form a loop.
            if !folder.canonicalize().is_ok_and(|real| seen.insert(real)) {
                continue;
            }
            for path in files::list(&folder).unwrap_or_default() {
                let is_hidden =
                    path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
                match path.metadata() {
                    _ if is_hidden || path == cache => {}
                    Ok(found) if found.is_dir() => {
                        let is_skipped = [".gdignore", super::PROJECT_FILE]
                            .iter()
                            .any(|it| path.join(it).exists());
                        folders.extend((!is_skipped).then_some(path));
                    }
                    Ok(found) if found.is_file() && (is_source(&path) || is_asset(&path)) => {
                        files.push((path, found));
                    }
                    _ => {}
                }
            }
        }
        files.sort_by(|a, b| a.0.cmp(&b.0));
        Self { files, stamp: cache.join("imported/gmcp.stamp") }
    }

    /// Whether gmcp has imported it before, whatever has changed since.
    pub fn was_imported(&self) -> bool {
        self.stamp.exists()
    }

    /// Whether no editor has ever imported it, though it needs that.
    pub fn is_fresh_clone(&self) -> bool {
        !self.stamp.parent().is_some_and(Path::exists) && self.declared().is_some()
    }

    pub fn needs_import(&self) -> bool {
        let last: Stamp = read_json(&self.stamp, 256).ok().flatten().unwrap_or_default();
        if last.dates == self.dates() {
            return false;
        }
        let declared = self.declared();
        if declared.is_some() && declared == last.declared {
            // So that the next launch need not read the files again.
            self.note_imported();
        }
        declared.is_some() && declared != last.declared
    }

    pub fn note_imported(&self) {
        // Without the stamp it is only imported again.
        let _ = write_json(&self.stamp, &Stamp { dates: self.dates(), declared: self.declared() });
    }

    /// The assets that the importer has given up on.
    pub fn failures(&self) -> Vec<PathBuf> {
        let records =
            self.files.iter().map(|file| &file.0).filter(|it| has_ending(it, &["import"]));
        let failed = records.filter(|record| top(record).lines().any(|line| line == "valid=false"));
        failed.map(|record| record.with_extension("")).collect()
    }

    fn dates(&self) -> u64 {
        let mut digest = DefaultHasher::new();
        for (path, found) in &self.files {
            (path, found.len(), found.modified().ok()).hash(&mut digest);
        }
        digest.finish()
    }

    fn declared(&self) -> Option<u64> {
        let (mut digest, mut is_empty) = (DefaultHasher::new(), true);
        for (path, found) in &self.files {
            let declares = match is_source(path) {
                true => declarations(path),
                false => format!("{} {:?}", found.len(), found.modified().ok()),
            };
            if !declares.is_empty() {
                (path, declares).hash(&mut digest);
                is_empty = false;
            }
        }
        (!is_empty).then(|| digest.finish())
    }
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|own| endings.iter().any(|it| own.eq_ignore_ascii_case(it)))
}

fn is_source(path: &Path) -> bool {
    has_ending(path, &SOURCES)
}

fn is_asset(path: &Path) -> bool {
    has_ending(path, &ASSETS) || path.with_added_extension("import").exists()
}

fn top(path: &Path) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(TOP).read_to_end(&mut bytes));
    encoding_rs::UTF_8.decode_with_bom_removal(&bytes).0.into()
}

/// What the cache holds of a source file; nothing, for most.
fn declarations(path: &Path) -> String {
    let text = top(path);
    if has_ending(path, &["tscn", "tres"]) {
        let header = text.lines().next().unwrap_or_default();
        return header
            .split('"')
            .find(|word| word.starts_with("uid://"))
            .unwrap_or_default()
            .into();
    }
    if !has_ending(path, &["gd"]) {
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
    fn only_a_change_to_what_the_cache_holds_calls_for_an_import() {
        let project = tempfile::tempdir().unwrap();
        let after = |path: &str, text: &str| {
            let path = project.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
            let survey = Survey::of(project.path());
            let is_needed = survey.needs_import();
            survey.note_imported();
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
