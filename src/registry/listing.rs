//! Listing the live instances, and sweeping up after the dead.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::entry::{ENTRY_LIMIT, other_namespace};
use super::{Entry, Event, EventKind, Filter, Instance, InstanceId, Record, Registry};
use super::{FORMAT, canonical, instance, is_made_anew, warn_skipped};
use crate::error::{FileContext, Result};
use crate::platform::{self, FileLock, Life, Probe, Process, files};
use crate::text;

/// A file that was passed over, and why.
pub(super) type Skipped = (PathBuf, String);

/// The files that could not be used, each with the cause.
pub type Unusable = Vec<(PathBuf, io::Error)>;

/// Adds to a listing the instances that announce themselves somewhere else.
pub type Discover = fn(&Registry, &mut Vec<Instance>) -> Unusable;

impl Registry {
    /// The live instances, by name. Dead entries are swept and unusable ones are warned of.
    pub fn list(&self) -> Result<Vec<Instance>> {
        self.list_named(None)
    }

    /// Every live instance that `word` could name, and perhaps others. Judging whether an entry's
    /// process lives is most of the cost of a listing, and this spares that for the rest.
    pub fn list_named(&self, word: Option<&str>) -> Result<Vec<Instance>> {
        let (live, skipped) = self.survey(word)?;
        skipped.iter().for_each(|(path, cause)| warn_skipped(path, cause));
        Ok(live)
    }

    /// [`Registry::list_named`], and each file that was passed over with the reason.
    pub fn survey(&self, word: Option<&str>) -> Result<(Vec<Instance>, Vec<Skipped>)> {
        let (mut live, mut skipped) = (Vec::new(), Vec::new());
        let mut skip = |path: PathBuf, cause: io::Error| {
            // That is our fault and not the file's: a shorter list would be a wrong one.
            if platform::is_out_of_descriptors(&cause) {
                return Err(cause).at("read", &path);
            }
            skipped.push((path, cause.to_string()));
            Ok(())
        };
        let (folder, stamp) = (self.instances_dir(), self.stamp());
        let mut entries = Vec::new();
        for path in files::list(&folder).at("read", &folder)? {
            match (ending(&path) == Some("json")).then(|| read_entry(&path)) {
                Some(Ok(Some(entry))) => entries.push((path, entry)),
                Some(Err(_)) if is_wreck(&path) => files::remove(&path),
                Some(Err(cause)) => skip(path, cause)?,
                _ => {}
            }
        }
        let filter = Filter { instance: word.map(Into::into), ..Filter::default() };
        let named = entries.iter().filter(|(_, entry)| filter.admits(&entry.identity));
        let named: HashSet<_> = named.map(|(_, entry)| entry.pid).collect();
        let mut unjudged = HashSet::new();
        for (path, entry) in entries {
            match named.contains(&entry.pid).then(|| self.judge(&entry)) {
                Some(Ok(Some((process, unproven)))) => {
                    live.push(Instance { unproven, ..Instance::new(entry, process) });
                }
                Some(Ok(None)) => self.remove(&entry, EventKind::Death),
                Some(Err(cause)) => skip(path, cause)?,
                // Discovery has to know of it, so as not to publish it again.
                None => {
                    let process = entry.process.unwrap_or(Process::foreign(entry.pid, 0, 0));
                    unjudged.insert(entry.pid);
                    live.push(Instance::new(entry, process));
                }
            }
        }
        let known = live.len();
        for (path, cause) in (self.discover)(self, &mut live) {
            skip(path, cause)?;
        }
        if live.len() > known && !unjudged.is_empty() {
            return self.survey(None);
        }
        live.retain(|instance| !unjudged.contains(&instance.entry.pid));
        let written_at = |id: &InstanceId| self.instance_file(id, "json").metadata()?.modified();
        let mut resolved = HashMap::new();
        for entry in live.iter_mut().map(|it| &mut it.entry) {
            let Some(project) = &mut entry.identity.project else { continue };
            let known = resolved.entry(project.clone()).or_insert_with(|| canonical(project));
            project.clone_from(known);
            // So that nothing which means the new folder matches it.
            if written_at(&entry.identity.id).is_ok_and(|at| is_made_anew(project, at)) {
                project.as_mut_os_string().push(" (deleted)");
            }
        }
        let mut live = instance::merge(live, |id| written_at(id).ok());
        live.iter_mut().for_each(|instance| instance.listed = stamp);
        Ok((live, skipped))
    }

    /// Removes an instance in another PID namespace whose death has been proved.
    pub fn remove_dead(&self, instance: &Instance) {
        self.remove(&instance.entry, EventKind::Death);
    }

    /// Removes an entry's files. Of several processes that try at once, one journals it.
    pub(super) fn remove(&self, entry: &Entry, why: EventKind) {
        let file = |ending| self.instance_file(&entry.identity.id, ending);
        let seen = || super::read_json(&file("seen"), 256).ok()?;
        let process = entry.foreign_process().or(entry.process).or_else(seen);
        // The entry goes first: without its lock file it would be judged by its pid alone.
        if std::fs::remove_file(file("json")).is_ok() {
            self.journal(&[Event::new(why, Some(&entry.identity))]);
        } else if file("json").exists() {
            return;
        }
        for ending in ["lock", "seen", "reached"] {
            files::remove(&file(ending));
        }
        // The kernel says nothing of a process in another namespace, so its entry's death counts.
        let ended = |it: &Process| match it.life() {
            Life::Unknown => why == EventKind::Death && entry.foreign_namespace().is_some(),
            life => life == Life::Dead,
        };
        if let Some(dead) = process.filter(ended) {
            if dead.is_foreign() || self.has_foreign_clients() {
                self.note_ended(dead);
            }
            Record::ALL.iter().for_each(|&record| files::remove(&self.record(record, dead)));
        }
    }

    /// Removes what killed processes left behind. Listing does not depend on it.
    pub fn tidy(&self) {
        let _ = self.tidy_slots();
        let list = |folder: &Path| files::list(folder).unwrap_or_default();
        let records = Record::ALL.map(|record| list(&self.dir().join(record.to_string()))).concat();
        for path in &records {
            if super::process_of(path).is_some_and(|it| self.is_dead(it)) {
                files::remove(path);
            }
        }
        list(&self.demand_dir()).iter().for_each(|path| remove_unheld(path));
        let instances = list(&self.instances_dir());
        let entries = instances.iter().filter(|path| ending(path) == Some("json"));
        let published: HashSet<_> = entries.filter_map(|path| path.file_stem()).collect();
        for path in &instances {
            let orphan = || {
                !path.file_stem().is_some_and(|id| published.contains(id))
                    && !path.with_extension("json").exists()
            };
            match ending(path) {
                Some("seen" | "reached") if orphan() => files::remove(path),
                Some("lock") if orphan() => remove_unheld(path),
                _ => {}
            }
        }
        let others = [self.dir(), &self.slots_dir(), &self.processes_dir()].map(list).concat();
        let all = records.iter().chain(&instances).chain(&others);
        let drafts = all.filter(|path| ending(path) == Some(files::UNFINISHED));
        drafts.filter(|path| is_stale(path)).for_each(|path| files::remove(path));
    }
}

pub(super) fn read_entry(path: &Path) -> io::Result<Option<Entry>> {
    let Some(bytes) = files::read(path, ENTRY_LIMIT)? else { return Ok(None) };
    let entry = Entry::parse(&bytes).map_err(io::Error::other)?;
    let id: &InstanceId = &entry.identity.id;
    if path.file_stem().is_none_or(|stem| stem != id.as_str()) {
        return Err(io::Error::other(format!("its id is {id}, so it must be named {id}.json")));
    }
    Ok(Some(entry))
}

/// Whether the file of an unusable entry is of no live publisher. With no sign of whose it is, it
/// goes after a minute: a publisher that lives then writes it again.
fn is_wreck(path: &Path) -> bool {
    let Ok(Some(bytes)) = files::read(path, ENTRY_LIMIT) else { return false };
    let fields = text::parse_json::<Value>(&bytes).unwrap_or_default();
    // A later release may prove life in another way, and the first read may have had bad luck.
    let is_newer = fields["version"].as_f64().is_some_and(|version| version > FORMAT.into());
    if is_newer || Entry::parse(&bytes).is_ok() {
        return false;
    }
    let is_foreign = fields.get("pid_ns").and_then(other_namespace).is_some();
    let pid = fields["pid"].as_f64().filter(|_| !is_foreign);
    let has_gone = |pid: f64| matches!(Process::find(pid as u32), Ok(None));
    match FileLock::probe(&path.with_extension("lock")) {
        Ok(Probe::Free) => true,
        Ok(Probe::Missing) => is_stale(path) && pid.is_none_or(has_gone),
        Ok(Probe::Held) | Err(_) => false,
    }
}

fn ending(path: &Path) -> Option<&str> {
    path.extension()?.to_str()
}

/// A draft lives for microseconds, unless its writer is frozen or dead.
pub fn is_stale(path: &Path) -> bool {
    is_older(path, Duration::from_secs(60))
}

pub fn is_older(path: &Path, than: Duration) -> bool {
    let age = path.metadata().and_then(|found| found.modified()).map(|at| at.elapsed());
    matches!(age, Ok(Ok(age)) if age > than)
}

/// Unlinks under the lock, so that a publisher about to take it finds it gone and starts again.
fn remove_unheld(path: &Path) {
    if matches!(FileLock::probe(path), Ok(Probe::Free))
        && let Ok(Some(_lock)) = FileLock::try_take(path)
    {
        files::remove(path);
    }
}
