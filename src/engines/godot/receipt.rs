//! What gmcp's imports of a checkout have made, and of what, so that another can borrow it.
//!
//! It lists only what gmcp has seen made. Of what an editor wrote, nobody knows the engine or the
//! sources.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::mirror::{self, Mirror};
use super::survey::{FileState, Survey, has_ending, if_open};
use super::{audit, cache, declared, recipe};
use crate::error::Result;
use crate::registry::{read_json, write_json};

const FILE: &str = "receipt";

#[derive(Default, Serialize, Deserialize)]
pub struct Receipt {
    pub assets: BTreeMap<String, Work>,
    /// The lists of classes, uids and extensions, the scan, and the `.uid` files.
    pub index: Option<Work>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Work {
    /// Any of them gives these files.
    pub recipes: Vec<u64>,
    /// For an asset whose importer may read other files.
    pub surroundings: Option<u64>,
    /// The MD5 of each, by its path in the project.
    pub files: BTreeMap<String, String>,
}

impl Receipt {
    pub fn read(notes: &Path) -> Result<Self> {
        Ok(read_json(&notes.join(FILE), 1 << 30)?.unwrap_or_default())
    }

    pub fn write(&self, notes: &Path) -> Result<()> {
        write_json(&notes.join(FILE), self)
    }

    /// Adds what Godot has made in `mirror`.
    pub fn add(&mut self, setup: u64, mirror: &Mirror, run: &Run) -> Result<()> {
        let (end, mut surroundings) = (run.end, None);
        let (folder, known) = (end.settings.cache_folder(), audit::read_cache(end)?);
        self.assets.retain(|asset, _| end.files.contains_key(asset));
        for asset in end.files.keys().filter_map(|it| it.strip_suffix(".import")) {
            let stem = format!("{folder}/{}", cache::imported_as(asset));
            let noted = format!("{stem}.md5");
            if end.state(&noted) == run.start.state(&noted) {
                continue;
            }
            self.assets.remove(asset);
            let noted = declared::top_text(&end.project.join(noted))?;
            let record = declared::record(&end.project, asset)?;
            let text = String::from_utf8_lossy(&record);
            let is_valid = |_: &&str| declared::value(&text, "valid") != Some("false");
            let Some(source) = declared::word(&noted, "source_md5").filter(is_valid) else {
                continue;
            };
            let made = end.cached.range(stem.clone()..).map(|it| it.0.clone());
            let made = made.take_while(|it| it.starts_with(&stem));
            let saved = mirror::products_of(&text, &known).into_iter();
            let Some(files) = run.digests(made.chain(saved).chain([format!("{asset}.import")]))?
            else {
                continue;
            };
            let recipe = |record: &[u8]| recipe::of_asset(setup, asset, source, record);
            let mut work = Work { recipes: vec![recipe(&record)], surroundings: None, files };
            if recipe::is_self_contained(&text) {
                work.recipes.extend(run.first_record(asset)?.as_deref().map(recipe));
            } else {
                surroundings =
                    Some(surroundings.map_or_else(|| recipe::of_surroundings(mirror), Ok)?);
                work.surroundings = surroundings;
            }
            self.assets.insert(asset.into(), work);
        }

        let imported = format!("{folder}/imported/");
        let lists = end.cached.keys().filter(|it| !it.starts_with(&imported));
        let uids = end.files.keys().filter(|it| has_ending(it, "uid"));
        let files = run.digests(lists.chain(uids).cloned())?;
        // An extension may bring a language whose declarations gmcp cannot read.
        let is_readable = known.classes.keys().all(|it| has_ending(it, "gd cs"));
        let recipes = vec![recipe::of_index(setup, end)?];
        self.index =
            files.filter(|_| is_readable).map(|files| Work { recipes, surroundings: None, files });
        Ok(())
    }
}

/// The surveys of one import.
pub struct Run<'a> {
    pub project: &'a Survey,
    /// The mirror, before Godot ran and after.
    pub start: &'a Survey,
    pub end: &'a Survey,
}

impl Run<'_> {
    /// `None` if a file is missing, or names this checkout and so is of no use in another.
    fn digests(
        &self,
        paths: impl Iterator<Item = String>,
    ) -> Result<Option<BTreeMap<String, String>>> {
        let own = self.project.project.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        let mut digests = BTreeMap::new();
        for path in paths {
            let file = self.end.project.join(&path);
            match if_open(fs::read(&file), &file)? {
                Some(bytes) if memchr::memmem::find(&bytes, own.as_bytes()).is_none() => {
                    digests.insert(path, format!("{:x}", md5::compute(bytes)));
                }
                _ => return Ok(None),
            }
        }
        Ok(Some(digests))
    }

    /// The `.import` file that the import began with, which is what a new checkout has until the
    /// new one is committed. `None` if it has been changed meanwhile.
    fn first_record(&self, asset: &str) -> Result<Option<Vec<u8>>> {
        let (root, name) = (&self.project.project, format!("{asset}.import"));
        let (record, path) = (declared::record(root, asset)?, root.join(&name));
        let state = if_open(path.metadata(), &path)?.map(FileState::from);
        let is_as_it_was =
            state == self.project.state(&name) && self.project.state(asset).is_some();
        Ok(is_as_it_was.then_some(record))
    }
}
