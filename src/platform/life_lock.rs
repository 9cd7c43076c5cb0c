//! Proof of life and death that crosses PID namespaces, where a pid means nothing.
//!
//! A folder has a file named after each process. It is locked while that process lives, so a file
//! that is there and free proves its death, and a missing one proves nothing.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::{FileLock, Life, Probe, Process, files};

/// Shows that a process lives, until this is dropped or the process ends.
#[derive(Debug)]
pub struct LifeLock {
    lock: FileLock,
    path: PathBuf,
}

impl LifeLock {
    /// For a process that [`LifeLock::name`] names later; `None` on a system without namespaces.
    pub(super) fn unnamed(folder: &Path) -> io::Result<Option<Self>> {
        if Process::own_namespace() == 0 {
            return Ok(None);
        }
        let path = files::draft_of(&folder.join("process"));
        Ok(FileLock::try_keep(&path)?.map(|lock| Self { lock, path }))
    }

    pub(super) fn name(mut self, process: Process) -> io::Result<Self> {
        let path = self.path.with_file_name(file_name(process));
        std::fs::rename(&self.path, &path)?;
        self.path = path;
        Ok(self)
    }

    /// For the process that calls this.
    pub fn take(folder: &Path, own: Process) -> io::Result<Option<Self>> {
        Self::unnamed(folder)?.map(|lock| lock.name(own)).transpose()
    }

    /// False once the file has been deleted.
    pub fn is_in_place(&self) -> bool {
        self.lock.is_at(&self.path)
    }

    /// A child that is given this holds the lock too.
    pub(super) fn share(&self) -> io::Result<File> {
        self.lock.file().try_clone()
    }

    /// What the kernel says of `process`, or else its file in `folder`.
    pub fn life(folder: &Path, process: Process) -> Life {
        match process.life() {
            Life::Unknown => match FileLock::probe(&folder.join(file_name(process))) {
                Ok(Probe::Held) => Life::Alive,
                Ok(Probe::Free) => Life::Dead,
                Ok(Probe::Missing) | Err(_) => Life::Unknown,
            },
            known => known,
        }
    }

    /// For a process that is known to have taken one, whose file goes when it ends in good order.
    pub fn is_still_held(folder: &Path, process: Process) -> io::Result<bool> {
        Ok(match process.life() {
            Life::Unknown => FileLock::probe(&folder.join(file_name(process)))? == Probe::Held,
            known => known == Life::Alive,
        })
    }

    /// Records a death that was proved some other way, or takes that back.
    pub fn set_dead(folder: &Path, process: Process, is_dead: bool) {
        let path = folder.join(file_name(process));
        if is_dead {
            let _ = files::create(files::options().write(true), &path);
        } else if matches!(FileLock::probe(&path), Ok(Probe::Free)) {
            files::remove(&path);
        }
    }
}

impl Drop for LifeLock {
    fn drop(&mut self) {
        if self.is_in_place() {
            files::remove(&self.path);
        }
    }
}

fn file_name(process: Process) -> String {
    format!("{process}.lock")
}
