//! Meeting a lock in the registry that another process holds.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::error::{Code, Error, FileContext, Result};
use crate::platform::FileLock;

/// Who keeps `path` locked, as far as the system says.
pub fn locked_by(path: &Path) -> String {
    FileLock::locker(path).unwrap_or_else(|| "another process".into())
}

/// The error for a lock that has stayed with one process.
pub fn frozen(path: &Path) -> Error {
    Code::Busy
        .error(format!("{} keeps {} locked", locked_by(path), path.display()))
        .hint("it is probably suspended (SIGSTOP, a debugger): resume or end it")
}

/// Takes a lock that is only ever held for a moment.
pub async fn wait_for_lock(path: &Path) -> Result<FileLock> {
    let started = Instant::now();
    loop {
        match FileLock::try_take(path).at("lock", path)? {
            Some(lock) => return Ok(lock),
            None if started.elapsed() > Duration::from_secs(5) => return Err(frozen(path)),
            None => tokio::time::sleep(Duration::from_millis(2)).await,
        }
    }
}
