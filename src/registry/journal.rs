//! The journal: what happened, one JSON object a line, in two files of bounded size.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Filter, Identity, Registry};
use crate::error::{FileContext, Result};
use crate::platform::{self, FileLock, Tail, files};

/// The size at which the newer file becomes the older one.
const ROTATE_AT: u64 = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "snake_case")]
#[display(rename_all = "snake_case")]
pub enum EventKind {
    Publish,
    Withdraw,
    Death,
    /// A request joined the queue.
    Wait,
    /// A request left the queue without a grant.
    GiveUp,
    Grant,
    Release,
    /// A lease ended against its holder's will.
    Loss,
    /// A mutation without a reply was given up on.
    Watchdog,
    /// A supervisor found something wrong, and went on.
    Warning,
    /// One from a later release.
    #[serde(other)]
    Other,
}

/// Why a lease was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    HolderDied,
    InstanceEnded,
    Lapsed,
    Displaced,
    Broken,
    /// One from a later release.
    #[serde(other)]
    Other,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// Unix seconds.
    pub at: f64,
    pub event: EventKind,
    pub instance: Option<Identity>,
    pub holder: Option<String>,
    /// Ties together the events of one lease, without giving away its handle.
    pub lease: Option<String>,
    pub fence: Option<u64>,
    pub cause: Option<Cause>,
    pub detail: Option<String>,
    /// The lease was asked for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub explicit: bool,
    /// What a request without an `instance` would take. A list of them could run to thousands.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wanted: Vec<Filter>,
    /// Set by a reader on another machine.
    pub host: Option<String>,
}

impl Event {
    pub fn new(event: EventKind, instance: Option<&Identity>) -> Self {
        let (at, instance) = (platform::unix_time(), instance.cloned());
        let (holder, lease, fence, cause, detail, explicit, wanted, host) = Default::default();
        Self { at, event, instance, holder, lease, fence, cause, detail, explicit, wanted, host }
    }
}

impl Registry {
    /// The older file, then the newer.
    fn journal_files(&self) -> [PathBuf; 2] {
        ["journal.1.jsonl", "journal.jsonl"].map(|name| self.dir().join(name))
    }

    /// Appends to the journal. No lease depends on it, so a failure stops nothing.
    pub fn journal(&self, events: &[Event]) {
        if !events.is_empty()
            && let Err(cause) = self.append(events)
        {
            tracing::debug!("cannot write the journal: {cause}");
        }
    }

    fn append(&self, events: &[Event]) -> io::Result<()> {
        let [older, newer] = self.journal_files();
        let mut lines = Vec::new();
        for event in events {
            serde_json::to_writer(&mut lines, event)?;
            lines.push(b'\n');
        }
        let mut file = files::create(files::options().read(true).append(true), &newer)?;
        let lock = self.dir().join("journal.lock");
        // One write, so that the lines of different processes never interleave.
        let turn = FileLock::turn_to_append(&lock);
        file.write_all(&lines)?;
        drop(turn);
        if file.metadata()?.len() > ROTATE_AT
            && let Ok(Some(_one_at_a_time)) = FileLock::try_take(&lock)
            // Otherwise another process has rotated it, and its fresh file would replace the old.
            && files::is_linked(&file, &newer)
        {
            std::fs::rename(&newer, older)?;
        }
        Ok(())
    }

    /// The latest event that `is_meant`.
    pub fn last_event(&self, is_meant: impl Fn(&Event) -> bool) -> Result<Option<Event>> {
        for path in self.journal_files().iter().rev() {
            let bytes = files::read(path, 8 * ROTATE_AT).at("read", path)?.unwrap_or_default();
            if let Some(found) = events_in(&bytes).rfind(&is_meant) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    pub fn read_journal(&self) -> JournalReader {
        JournalReader(Tail::new(self.journal_files()))
    }
}

/// Damaged lines are passed over.
fn events_in(lines: &[u8]) -> impl DoubleEndedIterator<Item = Event> {
    lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
}

/// Reads the journal from its start, and then whatever is added.
pub struct JournalReader(Tail);

impl JournalReader {
    /// The events since the last call, oldest first.
    pub fn read(&mut self) -> Vec<Event> {
        events_in(&self.0.read()).collect()
    }
}
