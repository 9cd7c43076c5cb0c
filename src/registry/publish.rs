//! Putting an instance into the registry, and taking it out.

use std::time::Duration;

use super::entry::ENTRY_LIMIT;
use super::listing::read_entry;
use super::{Entry, Event, EventKind, Instance, Registry, wait_for_lock, write_json};
use crate::error::{Code, Error, FileContext, Result};
use crate::platform::{FileLock, Listener, Process};

/// An entry that lasts for as long as this value and its process do.
#[must_use]
pub struct Publication {
    registry: Registry,
    entry: Entry,
    lock: FileLock,
}

impl Publication {
    /// How often a publisher calls [`Publication::restore`].
    pub const CHECK_EVERY: Duration = Duration::from_millis(500);

    /// Publishes the endpoint at which the instance now says that it listens.
    pub fn move_to(&mut self, newer: &Entry) -> Result<()> {
        self.entry.move_to(newer);
        write_json(&self.registry.instance_file(&self.entry.identity.id, "json"), &self.entry)
    }

    /// Writes the entry again if it was deleted or damaged.
    pub fn restore(&mut self) -> Result<()> {
        let file = |ending| self.registry.instance_file(&self.entry.identity.id, ending);
        if !self.lock.is_at(&file("lock")) {
            self.lock = FileLock::create(&file("lock")).at("lock", &file("lock"))?;
        }
        match read_entry(&file("json")) {
            Ok(Some(_)) => Ok(()),
            _ => write_json(&file("json"), &self.entry),
        }
    }
}

impl Drop for Publication {
    fn drop(&mut self) {
        let died = self.entry.process.is_some_and(|process| process.is_dead());
        self.registry
            .remove(&self.entry, if died { EventKind::Death } else { EventKind::Withdraw });
    }
}

impl Registry {
    pub fn publish(&self, entry: Entry) -> Result<Publication> {
        let path = self.instance_file(&entry.identity.id, "lock");
        let lock = FileLock::create(&path).at("lock", &path)?;
        // Built first, so that a failed write takes the lock file away again.
        let publication = Publication { registry: self.clone(), entry, lock };
        self.write_entry(&publication.entry)?;
        Ok(publication)
    }

    /// Publishes a process that someone else started; the entry lasts as long as that process.
    /// If it is published on that address already, that instance is the answer.
    pub async fn add(&self, mut entry: Entry) -> Result<Instance> {
        let _one_at_a_time = wait_for_lock(&self.dir().join("add.lock")).await?;
        let address = entry.endpoints.control.address;
        let is_same = |it: &Instance| match entry.has_endpoint() {
            true => it.has_endpoint() && it.address() == address,
            false => Some(it.process) == entry.process,
        };
        if let Some(known) = self.list()?.into_iter().find(is_same) {
            if Some(known.process) == entry.process {
                return Ok(known);
            }
            let message = format!("{address} belongs to {known}, pid {}", known.process.pid);
            return Err(Code::InvalidParams.error(message).hint("check the port and the pid"));
        }
        entry.added = true;
        if entry.has_endpoint() {
            let holder = Listener::on(address.port())
                .and_then(|listeners| Process::holding(&listeners, entry.process.as_slice()))
                .map_err(|cause| Error::system("list the ports", &cause))?;
            entry.held_port = holder.is_some();
        }
        self.write_entry(&entry)?;
        let added = self.list()?.into_iter().find(|it| it.answers_to(entry.identity.id.as_str()));
        added.ok_or_else(|| Code::InstanceGone.error(format!("pid {} has ended", entry.pid)))
    }

    /// Withdraws what [`Registry::add`] published of `instance`, or whatever may be left over from
    /// one that nothing here can tell the death of.
    pub fn withdraw(&self, instance: &Instance) -> Result<()> {
        let ids = instance.aliases.iter().chain([instance.id()]);
        let entries = ids.filter_map(|id| read_entry(&self.instance_file(id, "json")).ok()?);
        let added: Vec<_> = entries.filter(|entry| entry.added || instance.unproven).collect();
        if added.is_empty() {
            return Err(Code::InvalidParams
                .error(format!("{instance} was not published by `gmcp registry add`"))
                .hint("its entry goes when it ends; `gmcp stop` ends what gmcp started"));
        }
        added.iter().for_each(|entry| self.remove(entry, EventKind::Withdraw));
        Ok(())
    }

    /// Publishes what discovery has found of `process`, and puts that into the listing under way.
    pub fn adopt(&self, entry: Entry, process: Process, live: &mut Vec<Instance>) {
        if let Err(error) = self.write_entry(&entry) {
            tracing::info!("{} is listed only while its own file lasts: {error}", entry.identity);
        }
        live.retain(|known| *known.id() != entry.identity.id);
        live.push(Instance::new(entry, process));
    }

    /// Publishes `entry` for as long as its process lives.
    pub fn write_entry(&self, entry: &Entry) -> Result<()> {
        if serde_json::to_vec(entry).is_ok_and(|bytes| bytes.len() as u64 > ENTRY_LIMIT) {
            return Err(Code::InvalidParams
                .error("the registry entry would be over the limit of 64 KiB")
                .hint("shorten the name or the labels"));
        }
        write_json(&self.instance_file(&entry.identity.id, "json"), entry)?;
        self.journal(&[Event::new(EventKind::Publish, Some(&entry.identity))]);
        Ok(())
    }
}
