//! Digests of all that goes into a part of an import. Equal digests give an equal result.
//!
//! They are stricter than the audit, which goes by what makes Godot import again. Godot keeps a
//! model whose `.bin` file has changed, but a new checkout must not get one from another `.bin`.

use std::fs::File;
use std::io;
use std::path::Path;

use super::declared::{self, CODE};
use super::mirror::Mirror;
use super::survey::{Survey, digest, has_ending, if_open};
use crate::error::Result;

/// The importers that read no other file, unless a setting names one.
const SELF_CONTAINED: &str = "texture svg image bitmap cubemap_texture cubemap_array_texture \
    2d_array_texture 3d_texture wav oggvorbisstr mp3 font_data_dynamic font_data_image \
    csv_translation";
/// Parts of the names of the classes by which a script takes part in an import.
const IMPORT_HOOKS: [&str; 4] =
    ["EditorImportPlugin", "SceneFormatImporter", "ScenePostImport", "GLTFDocumentExtension"];
/// The words of a script's head, which decide its entry among the classes.
const DECLARING: [&str; 5] = ["class_name", "extends", "@tool", "@abstract", "@icon"];

/// The MD5 of a file, as Godot notes it; `None` if the file is missing.
pub fn contents(path: &Path) -> Result<Option<String>> {
    let mut sum = md5::Context::new();
    let read = File::open(path).and_then(|mut file| io::copy(&mut file, &mut sum));
    Ok(if_open(read, path)?.map(|_| format!("{:x}", sum.finalize())))
}

/// `setup` stands for the engine and the project's import settings.
pub fn of_asset(setup: u64, path: &str, contents: &str, record: &[u8]) -> u64 {
    digest((setup, path, contents, record))
}

pub fn is_self_contained(record: &str) -> bool {
    let importer = declared::word(record, "importer");
    SELF_CONTAINED.split_whitespace().any(|it| Some(it) == importer)
        && !record.split_once("[params]").is_some_and(|(_, settings)| settings.contains("://"))
}

/// Every file that any other importer could read. Only a script's importer reads code or scenes.
pub fn of_surroundings(mirror: &Mirror) -> Result<u64> {
    let mut paths = mirror.sources()?;
    let mut has_hooks = paths.iter().any(|it| has_ending(it, "gdextension"));
    for path in paths.iter().filter(|it| has_ending(it, "gd cs")) {
        let script = declared::top_text(&mirror.root.join(path))?;
        has_hooks |= IMPORT_HOOKS.iter().any(|it| script.contains(it));
    }
    paths.retain(|it| !has_ending(it, "uid translation pyc md log"));
    paths.retain(|it| has_hooks || !has_ending(it, "gd cs tscn py"));
    let read = paths.iter().map(|path| Ok((path, contents(&mirror.root.join(path))?)));
    read.collect::<Result<Vec<_>>>().map(digest)
}

/// Of the lists of classes, uids and extensions. The audit compares the uids themselves.
pub fn of_index(setup: u64, survey: &Survey) -> Result<u64> {
    let head = |path: &str| -> Result<u64> {
        let text = declared::top_text(&survey.project.join(path))?;
        let declares = |line: &&str| DECLARING.iter().any(|word| line.contains(word));
        Ok(match has_ending(path, "gd") {
            true => digest(Vec::from_iter(text.lines().filter(declares))),
            false => digest(has_ending(path, "cs gdextension").then_some(text)),
        })
    };
    let code = survey.files.keys().filter(|it| has_ending(it, CODE) || has_ending(it, "cs"));
    let heads = code.map(|path| Ok((path, head(path)?))).collect::<Result<Vec<_>>>()?;
    Ok(digest((setup, heads)))
}
