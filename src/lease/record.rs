//! An instance's [`Activity`] on disk: a small file that is its own lock.

use std::io::{Seek, Write};
use std::path::PathBuf;

use super::activity::{Activity, Command};
use crate::error::{FileContext, Result};
use crate::platform::{FileLock, Moment, Process, files};
use crate::registry::{Event, Facts, Happening, Record, Registry, warn_skipped};
use crate::text;

const RECORD_LIMIT: u64 = 1 << 20;

/// A locked record, with time and death already applied to it.
pub struct Open {
    pub activity: Activity,
    /// Mutations given up on since it was read, for the journal.
    pub cleared: Vec<Command>,
    saved: Activity,
    length: usize,
    lock: FileLock,
    path: PathBuf,
}

impl Open {
    pub fn new(registry: &Registry, instance: Process) -> Result<Self> {
        let path = registry.record(Record::Activity, instance);
        let lock = FileLock::take(&path)?;
        let bytes = files::read_open(lock.file(), RECORD_LIMIT).or_else(|cause| {
            warn_skipped(&path, &cause.to_string());
            lock.file().set_len(0).map(|()| Vec::new())
        });
        let bytes = bytes.at("read", &path)?;
        let saved: Activity = match text::parse_json(&bytes) {
            Ok(activity) => activity,
            Err(_) if bytes.is_empty() => Activity::default(),
            Err(cause) => {
                warn_skipped(&path, &cause);
                Activity::default()
            }
        };
        let mut activity = saved.clone();
        let cleared = activity.expire(Moment::now(), &is_dead);
        Ok(Self { activity, cleared, saved, length: bytes.len(), lock, path })
    }

    /// Writes it if it changed. This is on every command's path, where a rename would be most of
    /// the cost. One write over the old bytes, padded to cover them, is as safe against a kill.
    pub fn save(&mut self, registry: &Registry, instance: Option<&Facts>) -> Result<()> {
        if self.activity != self.saved {
            let mut bytes = serde_json::to_vec(&self.activity).unwrap_or_default();
            bytes.resize(bytes.len().max(self.length), b' ');
            let mut file = self.lock.file();
            file.rewind().and_then(|()| file.write_all(&bytes)).at("write", &self.path)?;
            self.saved.clone_from(&self.activity);
            self.length = bytes.len();
        }
        let event = |command: Command| Event {
            holder: Some(command.holder),
            fence: command.fence.map(|fence| fence.0),
            detail: self.activity.notice.clone(),
            ..Event::new(Happening::Watchdog, instance)
        };
        registry.journal(&self.cleared.drain(..).map(event).collect::<Vec<_>>());
        Ok(())
    }
}

/// The record as it stands, for display: nothing is created or written.
pub fn peek(registry: &Registry, instance: Process) -> Activity {
    let path = registry.record(Record::Activity, instance);
    if !path.exists() {
        return Activity::default();
    }
    Open::new(registry, instance).map(|open| open.activity).unwrap_or_else(|_| {
        // Its lock is with a frozen process, or the disk is read-only.
        crate::registry::read_json(&path, RECORD_LIMIT).unwrap_or_default()
    })
}

/// Most commands in a record are our own, and asking the kernel about ourselves is a waste.
fn is_dead(process: Process) -> bool {
    let ours = process.pid == std::process::id() && process.namespace == Process::own_namespace();
    !ours && process.is_dead()
}
