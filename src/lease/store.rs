//! Applying the rules to the shared files: one lock, one read, one rename.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::activity::Activity;
use super::announce::{events, ring};
use super::record::{self, Open};
use super::rules::{self, Change, Request, Wanted, World};
use super::table::{Ending, Handle, Lease, Need, Table, Upkeep};
use super::table_file::TableFile;
use crate::error::{Code, Error, Result};
use crate::platform::{FileLock, Moment, Process};
use crate::registry::{Event, Facts, Happening, Instance, Registry};

#[derive(Clone, Debug)]
pub struct Store {
    registry: Registry,
}

/// How things stand after a step.
pub struct Standing {
    pub table: Table,
    pub wanted: Wanted,
    /// Of the instances that the step had to consider.
    pub activity: BTreeMap<Process, Activity>,
    /// Those whose record another process keeps locked.
    pub unknown: BTreeSet<Process>,
    pub ended: Vec<Lease>,
    /// The step put its request into the queue, and did not find it there.
    pub joined: bool,
}

/// The records that a step holds locked, and those that it could not lock.
#[derive(Default)]
struct Records {
    open: BTreeMap<Process, Open>,
    activity: BTreeMap<Process, Activity>,
    unknown: BTreeSet<Process>,
    contention: BTreeMap<Process, Error>,
}

/// A step's outcome, before anything is written.
struct Decision<'a> {
    table: Table,
    /// Whether the table differs from the one on disk.
    is_new: bool,
    changes: Vec<Change>,
    wanted: Wanted,
    records: Records,
    live: Cow<'a, [Instance]>,
}

impl Store {
    pub fn new(registry: Registry) -> Self {
        Self { registry }
    }

    fn file(&self) -> TableFile<'_> {
        TableFile(&self.registry)
    }

    /// The table with its whole queue, as far as that can be read without the lock.
    pub fn table(&self) -> Result<Table> {
        let mut table = self.holders()?;
        self.file().add_backlog(&mut table).map(|_| table)
    }

    /// The table without most of a long queue.
    pub fn holders(&self) -> Result<Table> {
        self.file().read()
    }

    /// The lease that `handle` names. `None` also if the file cannot be used, which the next step
    /// reports.
    pub fn granted(&self, handle: &Handle) -> Option<Lease> {
        self.holders().ok()?.lease(handle).cloned()
    }

    /// Applies `request` and settles the queue. `live` saves a listing if the caller has one.
    pub fn step(&self, request: Request<'_>, live: Option<&[Instance]>) -> Result<Standing> {
        let lock = FileLock::take(&self.lock_path())?;
        let mut table = self.holders()?;
        let ends_lease = matches!(request, Request::Release(it) if table.lease(it).is_some());
        if ends_lease && table.backlog.is_some() {
            let decision = self.decide(table.clone(), request, live)?;
            if !decision.table.needs_backlog() {
                return self.commit(decision, request, lock);
            }
        }
        if !self.file().add_backlog(&mut table)? {
            // Then the front joins again too, and wakes those behind it to do the same.
            table.queue.clear();
            self.file().write(&mut table)?;
        }
        self.commit(self.decide(table, request, live)?, request, lock)
    }

    fn lock_path(&self) -> PathBuf {
        self.registry.dir().join("leases.lock")
    }

    fn decide<'a>(
        &self,
        mut table: Table,
        request: Request<'_>,
        live: Option<&'a [Instance]>,
    ) -> Result<Decision<'a>> {
        let upkeep_before = table.upkeep.clone();
        let mut changes = rules::apply(&mut table, request);
        refuse_overflow(&mut table, &mut changes)?;
        let live = match live {
            Some(live) => Cow::Borrowed(live),
            None if table.queue.is_empty() && left(&changes).next().is_none() => Cow::default(),
            None => self.registry.list()?.into(),
        };
        let records = self.open_records(&table, &live, request, &changes)?;
        let world = World {
            now: Moment::now(),
            live: &live,
            activity: &records.activity,
            unknown: &records.unknown,
            is_dead: &Process::is_dead,
        };
        let wanted = rules::settle(&mut table, &world, &mut changes);
        let is_new = !changes.is_empty() || table.upkeep != upkeep_before;
        Ok(Decision { table, is_new, changes, wanted, records, live })
    }

    fn commit(&self, it: Decision<'_>, request: Request<'_>, lock: FileLock) -> Result<Standing> {
        let Decision { mut table, is_new, changes, wanted, mut records, live } = it;
        // Gates first: if we are killed before the table is written, a holder finds its gate shut,
        // consults the table, and has it opened again. The other order could leave two ways in.
        self.write_gates(&mut records, &table, &wanted, &live)?;
        if !lock.is_at(&self.lock_path()) {
            // The folder was deleted under us, and another process may be granting from a new one.
            return Err(Error { contended: true, ..Code::Busy.error("the registry was deleted") });
        }
        if is_new {
            self.file().write(&mut table)?;
        }
        drop(records.open);
        self.registry.journal(&events(&changes, &live));
        drop(lock);
        ring(&changes, &table, &wanted, request);
        let joined = changes.iter().any(|change| matches!(change, Change::Queued(_)));
        let ended = changes.into_iter().filter_map(|change| match change {
            Change::Ended(lease, _) => Some(lease),
            _ => None,
        });
        let (activity, unknown) = (records.activity, records.unknown);
        Ok(Standing { table, wanted, activity, unknown, ended: ended.collect(), joined })
    }

    fn open_records(
        &self,
        table: &Table,
        live: &[Instance],
        request: Request<'_>,
        changes: &[Change],
    ) -> Result<Records> {
        let mut relevant = rules::wanted_instances(table, live);
        let named = match request {
            Request::Break { instance, .. } => vec![instance],
            Request::Look(instances) => instances.into(),
            Request::Ask(_) | Request::Release(_) => Vec::new(),
        };
        relevant.extend(&named);
        // Their gates still say that someone waits.
        let no_longer_wanted = left(changes).flat_map(|need| need.filter.select(live));
        relevant.extend(no_longer_wanted.map(|instance| instance.process));
        let touched = |lease: &&Lease| lease.processes().any(|it| relevant.contains(&it));
        let ended = changes.iter().filter_map(|change| match change {
            Change::Ended(lease, _) => Some(lease),
            _ => None,
        });
        let leases = table.leases.iter().filter(touched).chain(ended);
        let held: BTreeSet<_> = leases.flat_map(Lease::processes).chain(named.clone()).collect();

        let mut records = Records::default();
        for &process in relevant.union(&held) {
            // The rest are not kept open, as a pool can be large: `write_gates` looks again.
            if !held.contains(&process) {
                let activity = self.read_unheld(process, live, &mut records)?;
                records.activity.insert(process, activity);
            } else if let Some(mut open) = self.open_unless_frozen(process, &mut records)? {
                if let Request::Break { instance, by } = request
                    && instance == process
                {
                    let mutations = open.activity.clear(by);
                    open.cleared.extend(mutations);
                }
                records.activity.insert(process, open.activity.clone());
                records.open.insert(process, open);
            }
        }
        // A frozen record fails only the request that is about it.
        named.iter().find_map(|it| records.contention.remove(it)).map_or(Ok(records), Err)
    }

    fn read_unheld(&self, of: Process, live: &[Instance], into: &mut Records) -> Result<Activity> {
        if !self.registry.record(crate::registry::Record::Activity, of).exists() {
            return Ok(Activity::default());
        }
        let Some(mut open) = self.open_unless_frozen(of, into)? else {
            return Ok(Activity::default());
        };
        open.save(&self.registry, facts_of(of, live))?;
        Ok(open.activity)
    }

    /// A process frozen with one record locked must not stop grants of other instances.
    fn open_unless_frozen(&self, process: Process, into: &mut Records) -> Result<Option<Open>> {
        match Open::new(&self.registry, process) {
            Err(error) if error.contended => {
                into.unknown.insert(process);
                into.activity.insert(process, Activity::default());
                into.contention.insert(process, error);
                Ok(None)
            }
            open => open.map(Some),
        }
    }

    fn write_gates(
        &self,
        records: &mut Records,
        table: &Table,
        wanted: &Wanted,
        live: &[Instance],
    ) -> Result<()> {
        for (&process, activity) in &mut records.activity {
            let (lease, since) = (table.lease_on(process), wanted.get(&process).map(|it| it.1));
            let before = activity.gate;
            activity.admit(lease, since);
            let mut opened = None;
            let open = match records.open.get_mut(&process) {
                Some(open) => open,
                None if activity.gate == before || records.unknown.contains(&process) => continue,
                None => opened.insert(Open::new(&self.registry, process)?),
            };
            let is_grant = lease.is_some_and(|lease| Some(lease.fence) != before.fence);
            if is_grant && open.activity.commands.iter().any(|it| !activity.commands.contains(it)) {
                // A `file_write` needs no lease, and has started since the record was read.
                return Err(Error { contended: true, ..Code::Busy.error("a command has started") });
            }
            open.activity.admit(lease, since);
            open.save(&self.registry, facts_of(process, live))?;
        }
        Ok(())
    }

    /// Changes one instance's activity, under that record's lock alone.
    pub fn update<T>(
        &self,
        (instance, facts): (Process, &Facts),
        change: impl FnOnce(&mut Activity, Moment) -> T,
    ) -> Result<T> {
        let mut open = Open::new(&self.registry, instance)?;
        let outcome = change(&mut open.activity, Moment::now());
        open.save(&self.registry, Some(facts))?;
        Ok(outcome)
    }

    pub fn activity(&self, instance: Process) -> Activity {
        record::peek(&self.registry, instance)
    }

    /// What a pool's supervisor has to do for `instance` now.
    pub fn upkeep(&self, instance: Process) -> Option<Upkeep> {
        self.holders().ok()?.upkeep.get(&instance).copied().filter(|&due| due != Upkeep::Used)
    }

    /// Why `handle` names no lease, as far as the journal remembers.
    pub fn explain_loss(&self, handle: &Handle) -> Error {
        let tag = Some(handle.tag());
        let is_end = |event: &Event| matches!(event.event, Happening::Loss | Happening::Release);
        let end = self
            .registry
            .read_journal()
            .read()
            .into_iter()
            .rfind(|it| it.lease == tag && is_end(it));
        let again = "acquire a new lease; the game may have changed since";
        match end.and_then(|event| event.instance.zip(event.detail)) {
            Some((instance, why)) if why == Ending::InstancesEnded.to_string() => {
                Code::InstanceGone
                    .error(format!("{instance} has ended, and its lease with it"))
                    .hint(again)
            }
            Some((instance, why)) => {
                Code::LeaseLost.error(format!("the lease on {instance} is over: {why}")).hint(again)
            }
            None => Code::LeaseLost
                .error(format!("no lease in {} has this handle", self.registry.dir().display()))
                .hint("check the handle, or acquire a new lease"),
        }
    }
}

/// The needs of the requests that have left the queue.
fn left(changes: &[Change]) -> impl Iterator<Item = &Need> {
    changes.iter().flat_map(|change| match change {
        Change::Left(waiter) => waiter.needs.as_slice(),
        _ => &[],
    })
}

fn facts_of(process: Process, live: &[Instance]) -> Option<&Facts> {
    live.iter().find(|instance| instance.process == process).map(Instance::facts)
}

fn refuse_overflow(table: &mut Table, changes: &mut Vec<Change>) -> Result<()> {
    if table.queue.len() > Table::WAITER_LIMIT {
        changes.extend(table.queue.extract_if(.., |it| it.process.is_dead()).map(Change::Left));
    }
    let joined = matches!(changes.first(), Some(Change::Queued(_)));
    if joined && table.queue.len() > Table::WAITER_LIMIT {
        let message = "the queue is at its limit of 4,096 waiters";
        return Err(Code::Busy.error(message).hint("try again when `gmcp ls` shows fewer"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lease::{Command, CommandId};
    use crate::properties::busy_registry;

    #[test]
    fn a_grant_is_called_off_if_a_command_starts_while_it_is_decided() {
        let folder = tempfile::tempdir().unwrap();
        let (_, store, live) = busy_registry(folder.path());
        let (instance, table) = ((live[0].process, live[0].facts()), store.table().unwrap());
        // The step has read the record of a free instance, and has decided on the table's grant.
        store.update(instance, |activity, _| *activity = Activity::default()).unwrap();
        let mut records = Records::default();
        records.activity.insert(instance.0, Activity::default());
        let file_write = Command {
            id: CommandId::random(),
            name: "file_write".into(),
            holder: "another".into(),
            sender: Process::current().unwrap(),
            fence: None,
            alone: true,
            until: Moment(u64::MAX),
            mutation: None,
        };
        store.update(instance, |it, now| it.enter(&file_write, now)).unwrap().unwrap();
        let written = store.write_gates(&mut records, &table, &Wanted::new(), &live);
        assert!(written.unwrap_err().contended);
    }
}
