//! Following one game's sources.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::scan::{Index, Scan};
use super::{FILE_LIMIT, Manifest};
use crate::error::Result;
use crate::platform::{Changes, Moment};
use crate::registry::{Reading, Sources, read_json, write_json};

#[derive(Debug)]
pub struct Tracker {
    sources: Sources,
    /// Where the index is shared with other processes.
    file: PathBuf,
    index: Option<Index>,
    changes: Changes,
    /// With the date of the root then. No watch hears when a folder above it is replaced.
    last: Option<(Reading, Arc<Manifest>, Option<SystemTime>)>,
}

impl Tracker {
    pub fn new(sources: Sources, file: PathBuf) -> Self {
        Self { sources, file, index: None, changes: Changes::default(), last: None }
    }

    pub fn read(&mut self) -> Result<(Reading, Arc<Manifest>)> {
        let (at, root) = (Moment::now(), self.sources.root.metadata().and_then(|it| it.modified()));
        // A process that reads once has no use for a watch, nor has one that reads a few files.
        let is_watched = self.index.is_some() && self.sources.is_searched();
        let may_have_changed = !is_watched || self.changes.look();
        let (reading, manifest) = match self.last.take() {
            Some((reading, manifest, then))
                if !may_have_changed && root.as_ref().ok() == then.as_ref() =>
            {
                (Reading { at, ..reading }, manifest)
            }
            _ => self.scan(None).map(|manifest| (manifest.reading(at), manifest.into()))?,
        };
        self.last = Some((reading.clone(), Arc::clone(&manifest), root.ok()));
        Ok((reading, manifest))
    }

    /// The sources at a past date in Unix seconds. Those that have changed since match nothing.
    pub fn as_of(&mut self, date: f64) -> Result<Manifest> {
        self.scan(Some(date))
    }

    fn scan(&mut self, as_of: Option<f64>) -> Result<Manifest> {
        // Only a cache: without it, each file is read.
        let stored = || read_json(&self.file, FILE_LIMIT).ok().flatten().unwrap_or_default();
        let before = self.index.take().unwrap_or_else(stored);
        let mut watch = |path: &Path| self.changes.watch(path);
        let mut scan = Scan::new(&self.sources, &before, &mut watch);
        let mut manifest = scan.run()?;
        for (path, digest) in manifest.shared.iter_mut().chain(&mut manifest.local) {
            let date =
                scan.dates.get(path).and_then(|it| it.duration_since(SystemTime::UNIX_EPOCH).ok());
            if date.zip(as_of).is_some_and(|(changed, then)| changed.as_secs_f64() > then) {
                *digest = 0;
            }
        }
        if scan.index != before && !manifest.shared.is_empty() {
            let _ = write_json(&self.file, &scan.index);
        }
        self.index = Some(scan.index);
        Ok(manifest)
    }
}
