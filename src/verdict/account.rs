//! What has been done under one lease. It is on disk, since any process may have the handle.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Ending, Logged};
use crate::error::{FileContext, Result};
use crate::lease::Handle;
use crate::platform::{Process, files};
use crate::registry::{Entry, Instance, InstanceId, Registry, Rules};
use crate::text;
use crate::wire::lines;

const FILE_LIMIT: u64 = 256 << 20;
/// The size at which the newer file of calls becomes the older one. It holds at least 1,000.
const ROTATE_AT: u64 = 1 << 20;

#[derive(Clone)]
pub struct Account {
    registry: Registry,
    /// Not the handle, which is a secret.
    name: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    Began {
        fence: u64,
        /// Unix seconds.
        at: f64,
        /// The holder's own.
        rules: Rules,
        /// The holder is a program that may talk to the games' ports by itself.
        has_ports: bool,
    },
    Seated(Box<Seat>),
    /// It has been asked to end, with this status.
    MayEnd(InstanceId, i32),
    /// What it had logged by then.
    Logged(InstanceId, Vec<Logged>),
    /// The keys of faults that the holder has been given.
    Told(Vec<u64>),
}

/// One process under the lease.
#[derive(Clone, Serialize, Deserialize)]
pub struct Seat {
    entry: Entry,
    process: Process,
    aliases: Vec<InstanceId>,
    /// The one that it has followed in a restart.
    pub replaces: Option<InstanceId>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CallNote {
    pub instance: InstanceId,
    /// Unix seconds.
    pub at: f64,
    pub request: String,
    pub outcome: String,
    /// No answer came in time.
    pub was_silent: bool,
}

impl Seat {
    pub fn note(of: &Instance, replaces: Option<InstanceId>) -> Note {
        let (entry, aliases) = (of.entry.clone(), of.aliases.clone());
        Note::Seated(Self { entry, process: of.process, aliases, replaces }.into())
    }

    pub fn instance(&self) -> Instance {
        Instance {
            aliases: self.aliases.clone(),
            ..Instance::new(self.entry.clone(), self.process)
        }
    }
}

impl Account {
    pub fn of(registry: &Registry, lease: &Handle) -> Self {
        let name = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(lease.as_str().as_bytes()));
        Self { registry: registry.clone(), name }
    }

    fn file(&self, ending: &str) -> PathBuf {
        self.registry.accounts_dir().join(format!("{}.{ending}", self.name))
    }

    pub fn open(&self, notes: &[Note]) -> Result<()> {
        let (path, lines) = (self.file("notes"), notes.iter().map(lines::encode));
        let bytes = lines.collect::<Result<Vec<_>>>()?.concat();
        let file = files::create(files::options().append(true), &path);
        file.and_then(|mut file| file.write_all(&bytes)).at("write", &path)
    }

    /// Does nothing for a lease that has no account.
    pub fn add(&self, note: &Note) -> Result<()> {
        if self.file("notes").exists() { self.open(std::slice::from_ref(note)) } else { Ok(()) }
    }

    pub fn add_call(&self, call: &CallNote) -> Result<()> {
        if !self.file("notes").exists() {
            return Ok(());
        }
        let (path, line) = (self.file("calls"), lines::encode(call)?);
        let mut file = files::create(files::options().append(true), &path).at("write", &path)?;
        file.write_all(&line).at("write", &path)?;
        if file.metadata().is_ok_and(|it| it.len() > ROTATE_AT) {
            std::fs::rename(&path, self.file("older")).at("rename", &path)?;
        }
        Ok(())
    }

    /// None for a lease that has no account.
    pub fn notes(&self) -> Result<Vec<Note>> {
        read(&self.file("notes"))
    }

    /// The latest, and whether those are all.
    pub fn calls(&self) -> Result<(Vec<CallNote>, bool)> {
        let older = read(&self.file("older"))?;
        let is_whole = older.is_empty();
        Ok(([older, read(&self.file("calls"))?].concat(), is_whole))
    }

    pub fn close(&self) {
        for note in self.notes().unwrap_or_default() {
            if let Note::Seated(seat) = note
                && self.registry.is_dead(seat.process)
            {
                Ending::remove(&self.registry, &seat.entry.identity.id);
            }
        }
        ["notes", "calls", "older"].iter().for_each(|it| files::remove(&self.file(it)));
    }
}

/// A last line without its end is still being written.
fn read<T: serde::de::DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let bytes = files::read(path, FILE_LIMIT).at("read", path)?.unwrap_or_default();
    let whole = bytes.split_inclusive(|&byte| byte == b'\n').filter(|it| it.ends_with(b"\n"));
    let parsed: Result<_, _> = whole.map(text::parse_json).collect();
    parsed.map_err(std::io::Error::other).at("read", path)
}
