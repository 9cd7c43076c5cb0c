//! An instance's build: the sources that it was started from, and whether they have changed since.
//!
//! A [`scan`] lists the sources with a digest of each, which makes a [`Manifest`]. A [`tracker`]
//! scans again only if something may have changed. A supervisor has one, and [`serves`](service) its
//! readings, so that a short-lived client need not look at a single file.

mod manifest;
mod scan;
mod service;
mod tracker;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

pub use manifest::Manifest;
pub use service::Service;
use tracker::Tracker;

use crate::engines;
use crate::error::{Code, Result};
use crate::platform::{Moment, files};
use crate::registry::{Instance, Kind, Origin, Reading, Record, Registry, Sources, Watched};
use crate::registry::{read_json, write_json};
use crate::sync::lock;

/// Each may have a watch, of which Linux allows a user only 128.
const MOST_TRACKED: usize = 8;
/// Of the files in `builds`. They only spare reading, and name a file that differs.
const KEPT_FILES: usize = 256;
const FILE_LIMIT: u64 = 256 << 20;

/// What one process knows of sources. Its methods read files.
#[derive(Clone, Debug)]
pub struct Builds {
    registry: Registry,
    trackers: Arc<Mutex<HashMap<Sources, Arc<Mutex<Tracker>>>>>,
}

impl Builds {
    pub fn new(registry: &Registry) -> Self {
        Self { registry: registry.clone(), trackers: Arc::default() }
    }

    /// How `sources` stand now, as this process finds them.
    pub fn read(&self, sources: &Sources) -> Result<(Reading, Arc<Manifest>)> {
        lock(&self.tracker(sources)).read()
    }

    /// How they stand now, by their supervisor's word if it gives that.
    pub fn ask(&self, watched: &Watched) -> Result<Reading> {
        service::ask(watched).map_or_else(|| Ok(self.read(&watched.sources)?.0), Ok)
    }

    /// [`Builds::read`] for a game that is about to start, with which later ones are compared.
    pub fn begin(&self, watched: &Watched) -> Result<(Origin, Arc<Manifest>)> {
        let (reading, manifest) = self.read(&watched.sources)?;
        self.keep(&reading, &manifest);
        Ok((Origin { watched: watched.clone(), reading }, manifest))
    }

    /// Fails if one of `globs` matches nothing, and so is probably misspelt.
    pub fn check(&self, sources: &Sources, globs: &[String]) -> Result<()> {
        for glob in globs.iter().filter(|glob| !glob.starts_with('!')) {
            let (matcher, (_, manifest)) = (scan::matcher([glob.as_str()])?, self.read(sources)?);
            if !manifest.shared.keys().any(|path| matcher.is_match(path)) {
                let root = sources.root.display();
                return Err(Code::InvalidConfig
                    .error(format!("sources: {glob:?} matches no file in {root}"))
                    .hint("correct that in gmcp.toml; `**` stands for any number of folders"));
            }
        }
        Ok(())
    }

    /// `None` for an editor, and for a game of whose sources nothing is known.
    pub fn origin(&self, instance: &Instance) -> Result<Option<Origin>> {
        let entry = &instance.entry;
        if entry.origin.is_some() || entry.identity.kind == Kind::Editor {
            return Ok(entry.origin.clone());
        }
        let Some(sources) = engines::sources_of(entry) else { return Ok(None) };
        let record = self.registry.record(Record::Origin, instance.process);
        if let Some(origin) = read_json(&record, FILE_LIMIT)? {
            return Ok(Some(origin));
        }
        // Nobody saw it start. Of a file that has changed since, its version is not known.
        let is_rounded = entry.started_at.fract() == 0.0;
        let date = entry.started_at + f64::from(is_rounded);
        let manifest = lock(&self.tracker(&sources)).as_of(date)?;
        let reading = manifest.reading(Moment::of_date(entry.started_at));
        self.keep(&reading, &manifest);
        let origin = Origin { watched: Watched { sources, port: None }, reading };
        // Without the record it is only worked out again.
        let _ = write_json(&record, &origin);
        Ok(Some(origin))
    }

    pub fn is_stale(&self, origin: &Origin) -> Result<bool> {
        Ok(self.ask(&origin.watched)?.state != origin.reading.state)
    }

    /// What has changed since `origin`, in words; `None` if nothing has.
    pub fn change(&self, origin: &Origin) -> Result<Option<String>> {
        if !self.is_stale(origin)? {
            return Ok(None);
        }
        let (_, now) = self.read(&origin.watched.sources)?;
        Ok(match self.kept(&origin.reading)? {
            Some(then) => then.change_to(&now),
            None => Some("its sources have changed".into()),
        })
    }

    /// The files of a reading that a game was started from, unless they have been forgotten.
    pub fn kept(&self, reading: &Reading) -> Result<Option<Manifest>> {
        read_json(&self.path_of(reading), FILE_LIMIT)
    }

    fn keep(&self, reading: &Reading, manifest: &Manifest) {
        let path = self.path_of(reading);
        if !path.exists() && write_json(&path, manifest).is_ok() {
            let mut all = files::list(&self.folder()).unwrap_or_default();
            all.sort_by_cached_key(|it| it.metadata().and_then(|it| it.modified()).ok());
            all.iter().rev().skip(KEPT_FILES).for_each(|old| files::remove(old));
        }
    }

    fn tracker(&self, sources: &Sources) -> Arc<Mutex<Tracker>> {
        let mut all = lock(&self.trackers);
        if all.len() >= MOST_TRACKED && !all.contains_key(sources) {
            all.clear();
        }
        let index = || self.folder().join(format!("{}.index", key_of(sources)));
        let new = || Arc::new(Mutex::new(Tracker::new(sources.clone(), index())));
        Arc::clone(all.entry(sources.clone()).or_insert_with(new))
    }

    fn folder(&self) -> PathBuf {
        self.registry.dir().join("builds")
    }

    fn path_of(&self, reading: &Reading) -> PathBuf {
        // It comes from an entry, which anyone may have written.
        let name = String::from_iter(reading.state.chars().filter(char::is_ascii_hexdigit));
        self.folder().join(name + ".json")
    }
}

fn key_of(sources: &Sources) -> String {
    manifest::digest_of(&(sources, env!("CARGO_PKG_VERSION")))
}

#[cfg(test)]
mod tests;
