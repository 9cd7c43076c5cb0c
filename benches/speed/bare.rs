//! The baselines that are only system calls.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use notify::event::{EventKind, ModifyKind};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};

use crate::Result;
use crate::stage::Stage;
use crate::timing::{settle, time};

/// About the size of a table with one lease.
const CONTENTS: [u8; 512] = [b'x'; 512];

/// A small file that is replaced by rename.
pub struct Replaced {
    path: PathBuf,
    _stage: Stage,
}

impl Replaced {
    pub fn new() -> Result<Self> {
        let stage = Stage::new()?;
        let file = Self { path: dunce::canonicalize(stage.home())?.join("state"), _stage: stage };
        file.replace()?;
        Ok(file)
    }

    /// Write and rename.
    pub fn replace(&self) -> Result<()> {
        let draft = self.path.with_extension("tmp");
        fs::write(&draft, CONTENTS)?;
        Ok(fs::rename(draft, &self.path)?)
    }

    /// Lock, read, write and rename.
    pub fn step(&self) -> Result<()> {
        let lock = File::options()
            .create(true)
            .append(true)
            .read(true)
            .open(self.path.with_extension("lock"))?;
        lock.lock()?;
        fs::read(&self.path)?;
        self.replace()
    }
}

/// A [`Replaced`] with the system's file watcher on it.
pub struct Watched {
    file: Replaced,
    renames: mpsc::Receiver<()>,
    _watcher: RecommendedWatcher,
}

impl Watched {
    pub const NAME: &str = "a rename seen by a watcher";

    pub fn new() -> Result<Self> {
        let (file, (tell, renames)) = (Replaced::new()?, mpsc::channel());
        let path = file.path.clone();
        let is_it = move |event: notify::Event| {
            matches!(event.kind, EventKind::Modify(ModifyKind::Name(_)))
                && event.paths.contains(&path)
        };
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<_>| {
            if event.is_ok_and(&is_it) {
                let _ = tell.send(());
            }
        })?;
        watcher.watch(file.path.parent().unwrap_or(Path::new(".")), RecursiveMode::NonRecursive)?;
        Ok(Self { file, renames, _watcher: watcher })
    }

    pub fn rename_seen(&self) -> Result<Duration> {
        settle();
        self.renames.try_iter().for_each(drop);
        time(|| {
            self.file.replace()?;
            Ok(self.renames.recv_timeout(Duration::from_secs(30))?)
        })
    }
}
