//! Kernel file locks: they end with their process, however it ends. Nothing here blocks on one.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use super::suspend::NoSuspend;
use super::{files, sys};
use crate::text;

/// An exclusive lock on a file, until this is dropped.
#[derive(Debug)]
#[must_use]
pub struct FileLock {
    file: File,
    _no_suspend: Option<NoSuspend>,
}

/// Whether someone holds a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Held,
    Free,
    Missing,
}

impl FileLock {
    /// Locks `path` for a moment, creating it; `None` if it is held. Ctrl-Z takes effect only
    /// after the lock is dropped, so that it cannot hold up other processes.
    pub fn try_take(path: &Path) -> io::Result<Option<Self>> {
        Self::attempt(path, Some(NoSuspend::new()))
    }

    /// [`FileLock::try_take`] for a lock that is kept for long, and so lets Ctrl-Z through.
    pub fn try_keep(path: &Path) -> io::Result<Option<Self>> {
        Self::attempt(path, None)
    }

    /// Under Wine, two appends at once overwrite each other, so writers take turns by `path`.
    /// A frozen one gets 50 ms. Other systems need no lock.
    pub fn turn_to_append(path: &Path) -> Option<Self> {
        (0..if cfg!(windows) { 50 } else { 0 }).find_map(|tries| {
            std::thread::sleep(Duration::from_millis(tries.min(1)));
            Self::try_take(path).ok()?
        })
    }

    fn attempt(path: &Path, no_suspend: Option<NoSuspend>) -> io::Result<Option<Self>> {
        let file = files::create(files::options().read(true).write(true), path)?;
        match sys::try_lock(&file) {
            // A sweeper may have unlinked it between our open and our lock; others would then
            // create and lock a different file.
            Ok(()) => Ok(Some(Self { file, _no_suspend: no_suspend }).filter(|it| it.is_at(path))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }

    /// Puts a new file at `path` that is locked already, so that nobody ever sees it free.
    pub fn create(path: &Path) -> io::Result<Self> {
        if cfg!(windows) {
            // There a rename can change a file's identity. A reader's probe lasts only a moment.
            let taken = (0..100).find_map(|_| Self::try_keep(path).transpose());
            return taken.unwrap_or_else(|| Err(io::ErrorKind::WouldBlock.into()));
        }
        let draft = files::draft_of(path);
        let lock = Self::try_keep(&draft)?.ok_or(io::ErrorKind::NotFound)?;
        std::fs::rename(&draft, path).inspect_err(|_| files::remove(&draft))?;
        Ok(lock)
    }

    /// Asks with a shared lock, so that readers do not look like holders to each other.
    pub fn probe(path: &Path) -> io::Result<Probe> {
        match files::open(path).map(|file| sys::try_lock_shared(&file)) {
            Ok(Ok(())) => Ok(Probe::Free),
            Ok(Err(TryLockError::WouldBlock)) => Ok(Probe::Held),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Probe::Missing),
            Ok(Err(TryLockError::Error(cause))) | Err(cause) => Err(cause),
        }
    }

    /// Who holds the lock on `path`, where the system will say. It is told without any word that
    /// could hold a lease's handle, which is a secret.
    pub fn locker(path: &Path) -> Option<String> {
        let (pid, command) = sys::locker(path)?;
        let is_plain =
            |word: &&str| word.split(|c: char| !c.is_alphanumeric()).all(|it| it.len() < 32);
        let mut words = command.iter().map(String::as_str);
        let program = words.next().and_then(|program| program.rsplit('/').next());
        let command = Vec::from_iter(program.into_iter().chain(words.filter(is_plain))).join(" ");
        Some(format!("pid {pid} (`{:.100}`)", text::printable(&command)))
    }

    /// Whether `path` still names the locked file.
    pub fn is_at(&self, path: &Path) -> bool {
        files::is_linked(&self.file, path)
    }

    pub fn file(&self) -> &File {
        &self.file
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough: a child between fork and exec shares the lock.
        let _ = sys::unlock(&self.file);
    }
}
