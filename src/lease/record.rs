//! An instance's [`Activity`] on disk: a small file that is its own lock.
//!
//! It is rewritten in place, since it is on every command's path, where a rename would be most of
//! the cost.

use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::activity::Activity;
use crate::error::{FileContext, Result};
use crate::platform::{FileLock, Moment, files};
use crate::text;

const RECORD_LIMIT: u64 = 1 << 20;

pub struct LockedRecord {
    lock: FileLock,
    path: PathBuf,
    length: usize,
}

impl LockedRecord {
    /// `None` if another process holds it.
    pub fn try_open(path: PathBuf) -> Result<Option<Self>> {
        let lock = FileLock::try_take(&path).at("lock", &path)?;
        Ok(lock.map(|lock| Self { lock, path, length: 0 }))
    }

    /// The inner error says how it is damaged.
    pub fn read(&mut self) -> Result<Result<Activity, String>> {
        match files::read_open(self.lock.file(), RECORD_LIMIT) {
            Err(cause) if cause.kind() == io::ErrorKind::FileTooLarge => {
                self.lock.file().set_len(0).at("write", &self.path)?;
                Ok(Err(cause.to_string()))
            }
            read => {
                let bytes = read.at("read", &self.path)?;
                self.length = bytes.len();
                Ok(parse(&bytes))
            }
        }
    }

    /// One write over the old bytes, padded to cover them.
    pub fn write(&mut self, activity: &Activity) -> Result<()> {
        let mut bytes = serde_json::to_vec(activity).map_err(Into::into).at("write", &self.path)?;
        bytes.resize(bytes.len().max(self.length), b' ');
        let mut file = self.lock.file();
        let mut write_at = |at: usize, bytes: &[u8]| {
            file.seek(SeekFrom::Start(at as u64)).and_then(|_| file.write_all(bytes))
        };
        // Room first, so that a full disk leaves the old record whole.
        if bytes.len() > self.length {
            let room = vec![b' '; bytes.len() - self.length];
            write_at(self.length, &room).at("write", &self.path)?;
            self.length = bytes.len();
        }
        write_at(0, &bytes).at("write", &self.path)
    }
}

/// Reads without the lock; `None` if that met a write, or the record is damaged.
pub fn peek(path: &Path) -> Result<Option<Activity>> {
    match files::read(path, RECORD_LIMIT) {
        Err(cause) if cause.kind() == io::ErrorKind::FileTooLarge => Ok(None),
        read => Ok(parse(&read.at("read", path)?.unwrap_or_default()).ok()),
    }
}

fn parse(bytes: &[u8]) -> Result<Activity, String> {
    if bytes.trim_ascii().is_empty() {
        return Ok(Activity::default());
    }
    let record: Activity = text::parse_json(bytes)?;
    Ok(if record.is_from_earlier_boot(Moment::now()) { Activity::default() } else { record })
}
