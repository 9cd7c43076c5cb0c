//! Whether the process behind an entry is alive.

use std::io;

use super::{
    Entry, Event, EventKind, Instance, Protocol, Registry, process_of, read_json, write_json,
};
use crate::platform::{FileLock, Life, LifeLock, Probe, Process, files};

impl Entry {
    /// What stands for its process, if that is in another PID namespace.
    pub(super) fn foreign_process(&self) -> Option<Process> {
        let (namespace, start) = (self.foreign_namespace()?, (self.started_at * 1000.0) as u64);
        Some(self.process.unwrap_or(Process::foreign(self.pid, start, namespace)))
    }

    /// Whether it says who it is, and serves any number of connections.
    pub fn can_be_asked(&self) -> bool {
        self.endpoints.control.protocol == Protocol::Ndjson && self.token.is_some()
    }
}

impl Registry {
    /// Whether the death of `process` is proved, in whichever PID namespace it ran.
    pub fn is_dead(&self, process: Process) -> bool {
        let life = match process.is_foreign() {
            true => LifeLock::life(&self.processes_dir(), process),
            false => process.life(),
        };
        life == Life::Dead
    }

    /// Whether a process in another PID namespace uses it, to which our kernel proves nothing.
    pub(super) fn has_foreign_clients(&self) -> bool {
        let paths = files::list(&self.processes_dir()).unwrap_or_default();
        paths.iter().filter_map(|path| process_of(path)).any(|process| process.is_foreign())
    }

    /// Records the end of an instance, for its holders and waiters in other PID namespaces.
    pub fn note_ended(&self, process: Process) {
        LifeLock::set_dead(&self.processes_dir(), process, true);
    }

    /// Whether the address of `instance` is known to mean here what it means there.
    pub fn shares_network(&self, instance: &Instance) -> bool {
        let reached = || read_json(&self.instance_file(instance.id(), "reached"), 256).ok()?;
        instance.entry.shares_network().unwrap_or_else(|| reached() == Some(Process::own_network()))
    }

    /// Notes that an instance which names no network has answered on ours.
    pub fn note_reached(&self, instance: &Instance) {
        if instance.entry.shares_network().is_none() && !self.shares_network(instance) {
            let _ =
                write_json(&self.instance_file(instance.id(), "reached"), &Process::own_network());
        }
    }

    /// The process of `entry`, and whether only asking it, which a listing never does, can prove
    /// that it lives. `None` if it is dead. After an error it is neither listed nor removed.
    pub(super) fn judge(&self, entry: &Entry) -> io::Result<Option<(Process, bool)>> {
        let locked = match FileLock::probe(&self.instance_file(&entry.identity.id, "lock"))? {
            Probe::Free => return Ok(None),
            Probe::Held => true,
            Probe::Missing => false,
        };
        if let Some(process) = entry.foreign_process() {
            // It has an entry, so if it was ever taken for dead, it has published itself again.
            LifeLock::set_dead(&self.processes_dir(), process, false);
            let unaskable =
                "it is in another PID namespace, holds no lock, and has no token to be asked with";
            if !locked && !entry.can_be_asked() {
                return Err(io::Error::other(unaskable));
            }
            return Ok(Some((process, !locked)));
        }
        // A held lock is not enough: it may be a supervisor's, a moment after its game died.
        let Some(process) = Process::find(entry.pid)? else { return Ok(None) };
        let seen = self.instance_file(&entry.identity.id, "seen");
        let comparable = |own: &Process| own.namespace == process.namespace || own.is_dead();
        let known = entry.process.filter(|own| own.pid == entry.pid && comparable(own));
        let known = match known {
            None if !locked => read_json(&seen, 256).map_err(io::Error::other)?,
            known => known,
        };
        let same = match known {
            Some(known) => known == process,
            None if locked => true,
            None if started_in_time(process, entry.started_at) => {
                // From now on no step of the clock can change the verdict.
                if write_json(&seen, &process).is_ok() {
                    self.journal(&[Event::new(EventKind::Publish, Some(&entry.identity))]);
                }
                true
            }
            None => false,
        };
        Ok(same.then_some((process, false)))
    }
}

/// Whether `process` can be the one that published at `published`, and not a later user of its pid.
pub fn started_in_time(process: Process, published: f64) -> bool {
    // A whole number was probably rounded down; the kernel's own figure is good to a tick or two.
    let slack = if published.fract() == 0.0 { 1.05 } else { 0.05 };
    process.started_at() <= published + slack
}
