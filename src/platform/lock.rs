//! Kernel file locks: they end with their process, however it ends.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use super::{files, sys};
use crate::error::{Code, Error, FileContext, Result};

/// How long one attempt may block its thread. Locks are held for well under a millisecond.
const BRIEFLY: Duration = Duration::from_millis(4);
/// How long attempts are repeated before the holder is taken to be frozen.
const PATIENCE: Duration = Duration::from_secs(5);
/// The same while others are seen to get the lock.
const PATIENCE_IN_A_CROWD: Duration = Duration::from_secs(60);

/// An exclusive lock on a file, until this is dropped.
#[derive(Debug)]
#[must_use]
pub struct FileLock(File);

/// Whether someone holds a lock.
pub enum Probe {
    Held,
    Free,
    Missing,
}

impl FileLock {
    /// Locks `path`, creating it. Under contention it soon fails: see [`patiently`].
    pub fn take(path: &Path) -> Result<Self> {
        let started = Instant::now();
        loop {
            let file = files::create(files::options().read(true).write(true), path);
            let file = file.at("open", path)?;
            while let Err(refusal) = sys::try_lock(&file) {
                match refusal {
                    TryLockError::Error(cause) => return Err(cause).at("lock", path),
                    TryLockError::WouldBlock if started.elapsed() > BRIEFLY => {
                        return Err(contended(path));
                    }
                    // Ever more slowly, or a crowd that retries keeps the holder from running.
                    TryLockError::WouldBlock => {
                        std::thread::sleep(started.elapsed().max(Duration::from_micros(20)));
                    }
                }
            }
            // A sweeper may have unlinked it between our open and our lock; others would then
            // create and lock a different file.
            let lock = Self(file);
            if lock.is_at(path) {
                return Ok(lock);
            }
            if started.elapsed() > BRIEFLY {
                return Err(contended(path));
            }
        }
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

    /// Whether `path` still names the locked file.
    pub fn is_at(&self, path: &Path) -> bool {
        files::is_linked(&self.0, path)
    }

    pub fn file(&self) -> &File {
        &self.0
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough: a child between fork and exec shares the lock.
        let _ = sys::unlock(&self.0);
    }
}

fn contended(path: &Path) -> Error {
    let message = format!("another process keeps {} locked", path.display());
    let hint = "a gmcp process is probably suspended (Ctrl-Z, SIGSTOP, a debugger): \
                resume or end it";
    let guarded = path.with_extension("json").metadata();
    let traffic = guarded.and_then(|file| file.modified()).ok();
    Error { contended: true, traffic, ..Code::Busy.error(message).hint(hint) }
}

/// How long one caller has been meeting a held lock.
struct Patience {
    started: Instant,
    /// The last sign of work under the lock, and when we first saw it.
    traffic: (Option<SystemTime>, Instant),
}

impl Patience {
    fn new() -> Self {
        Self { started: Instant::now(), traffic: (None, Instant::now()) }
    }

    /// How long to pause before another try; `None` if `outcome` is final.
    fn pause_after<T>(&mut self, outcome: &Result<T>) -> Option<Duration> {
        let error = outcome.as_ref().err().filter(|error| error.contended)?;
        // A lock that keeps changing hands has no frozen holder: we have only been unlucky.
        if error.traffic != self.traffic.0 {
            self.traffic = (error.traffic, Instant::now());
        }
        let waited = self.started.elapsed();
        let hopeful = self.traffic.1.elapsed() < PATIENCE && waited < PATIENCE_IN_A_CROWD;
        hopeful.then(|| waited.min(Duration::from_millis(100)))
    }
}

/// Repeats `step` while it meets a held lock, for a bounded time and without blocking the thread.
pub async fn patiently<T>(mut step: impl FnMut() -> Result<T>) -> Result<T> {
    let mut patience = Patience::new();
    loop {
        let pause = {
            let outcome = step();
            match patience.pause_after(&outcome) {
                Some(pause) => pause,
                None => return outcome,
            }
        };
        tokio::time::sleep(pause).await;
    }
}

/// [`patiently`], for `Drop` and other code that cannot await.
pub fn patiently_blocking<T>(mut step: impl FnMut() -> Result<T>) -> Result<T> {
    let mut patience = Patience::new();
    loop {
        let outcome = step();
        match patience.pause_after(&outcome) {
            Some(pause) => std::thread::sleep(pause),
            None => return outcome,
        }
    }
}
