//! What has been done under one lease. It is on disk, since any process may have the handle.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Ending, Logged};
use crate::error::{FileContext, Result};
use crate::lease::Handle;
use crate::platform::{LifeLock, Process, files};
use crate::registry::{Entry, Instance, InstanceId, Registry, Rules, is_older, is_stale};
use crate::text;
use crate::wire::lines;

const FILE_LIMIT: u64 = 256 << 20;
/// The size at which the newer file of calls becomes the older one. It holds at least 1,000.
const ROTATE_AT: u64 = 1 << 20;
/// For how long a report stays, and an account whose holder may still come for it.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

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
        /// The process with which the lease ends.
        holder: Option<Process>,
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

/// Removes the accounts of dead holders, the endings that no account needs, and old reports.
pub fn sweep(registry: &Registry) -> Result<()> {
    let list = |folder: PathBuf| files::list(&folder).at("read", &folder);
    let stem = |path: &Path| Some(path.file_name()?.to_str()?.split('.').next()?.to_owned());
    for report in list(registry.reports_dir())?.iter().filter(|it| is_older(it, KEPT_FOR)) {
        let _ = std::fs::remove_dir_all(report);
    }
    let (accounts, mut endings) = (list(registry.accounts_dir())?, list(registry.endings_dir())?);
    endings.retain(|path| is_stale(path));
    let mut needed = HashSet::new();
    // The proof of a death in another namespace may have been swept before the account is old.
    let locks = registry.processes_dir();
    let has_gone = |holder| LifeLock::is_still_held(&locks, holder).is_ok_and(|held| !held);
    for path in accounts.iter().filter(|path| !endings.is_empty() || is_stale(path)) {
        let account = Account { registry: registry.clone(), name: stem(path).unwrap_or_default() };
        // One that cannot be read goes only with age.
        let (notes, mut is_over) = (account.notes(), is_older(path, KEPT_FOR));
        is_over |= notes.as_ref().is_ok_and(Vec::is_empty);
        let mut seated = Vec::new();
        for note in notes.into_iter().flatten() {
            match note {
                Note::Began { holder, .. } => is_over |= holder.is_some_and(has_gone),
                Note::Seated(seat) => {
                    seated.extend(seat.aliases.into_iter().chain([seat.entry.identity.id]))
                }
                _ => {}
            }
        }
        match is_over && is_stale(path) {
            true => files::remove(path),
            false => needed.extend(seated.iter().map(InstanceId::to_string)),
        }
    }
    endings.retain(|path| stem(path).is_none_or(|id| !needed.contains(&id)));
    endings.iter().for_each(|path| files::remove(path));
    Ok(())
}

/// A last line without its end is still being written.
fn read<T: serde::de::DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let bytes = files::read(path, FILE_LIMIT).at("read", path)?.unwrap_or_default();
    let whole = bytes.split_inclusive(|&byte| byte == b'\n').filter(|it| it.ends_with(b"\n"));
    let parsed: Result<_, _> = whole.map(text::parse_json).collect();
    parsed.map_err(std::io::Error::other).at("read", path)
}
