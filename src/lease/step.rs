//! Applying the rules to a [`Storage`]: what to read, under which lock, and what to write first.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::activity::{Action, Activity, Blocked, Command};
use super::announce;
use super::outlook::Outlook;
use super::part::{Part, needs_listing};
use super::rules::{self, Change, Operation, Wanted, World};
use super::storage::{Fault, Lock, Storage};
use super::table::{Handle, Lease, Table, Waiter, with_resources};
use crate::error::Code;
use crate::platform::{Moment, Process};
use crate::registry::{Identity, Instance};

/// How many records a step holds locked at once. A grant can be larger than the limit on files.
const LOCKED_TOGETHER: usize = 64;

/// The instances that the caller has listed already.
#[derive(Clone, Copy, Debug)]
pub enum Known<'a> {
    /// At least those that the operation could be granted.
    Some(&'a [Instance]),
    All(&'a [Instance]),
}

/// What a step has to find out before it takes the lock: the instances there are, and will be.
struct Supply<'a> {
    live: Cow<'a, [Instance]>,
    /// Whether `live` are all that there are.
    lists_all: bool,
    /// `None` if it was not read, as it matters only to a large request.
    coming: Option<Vec<Identity>>,
}

impl<'a> Supply<'a> {
    /// As much as `operation` needs, going by the table as it was last read.
    fn of(storage: &impl Storage, operation: &Operation, known: Known<'a>) -> Result<Self, Fault> {
        let (live, lists_all): (Cow<'_, _>, _) = match known {
            Known::All(live) => (live.into(), true),
            Known::Some(some) if !needs_listing(storage.table(), operation, some) => {
                (some.into(), false)
            }
            Known::Some(_) => (storage.list()?.into(), true),
        };
        let is_needed = lists_all && has_large_request(storage.table(), operation);
        Ok(Self { coming: is_needed.then(|| storage.coming(&live)).transpose()?, live, lists_all })
    }

    /// False if `table` has changed in a way that calls for more.
    fn is_enough_for(&self, table: &Table, operation: &Operation) -> bool {
        match self.lists_all {
            true => self.coming.is_some() || !has_large_request(table, operation),
            false => !needs_listing(table, operation, &self.live),
        }
    }

    fn known(&self) -> Known<'_> {
        if self.lists_all { Known::All(&self.live) } else { Known::Some(&self.live) }
    }
}

fn has_large_request(table: &Table, operation: &Operation) -> bool {
    matches!(operation, Operation::Ask(waiter) if waiter.is_large())
        || table.queue.iter().any(Waiter::is_large)
}

/// How the part of the table that an operation concerns stands after it.
pub struct Outcome {
    pub now: Moment,
    pub table: Table,
    pub changes: Vec<Change>,
    pub wanted: Wanted,
    pub activity: BTreeMap<Process, Activity>,
    /// Those whose record a frozen process keeps locked.
    pub unknown: BTreeSet<Process>,
}

impl Outcome {
    pub fn ended(&self) -> impl Iterator<Item = &Lease> {
        self.changes.iter().filter_map(|change| match change {
            Change::Ended(lease, _) => Some(lease),
            _ => None,
        })
    }
}

/// An outcome that has not been written yet.
struct Decision {
    outcome: Outcome,
    instances: BTreeSet<Process>,
    changes_table: bool,
    /// The records that have to be written, as they were read.
    stale: Vec<(Process, Activity)>,
}

/// What has become of a request.
pub enum Progress {
    /// With what the new holder should know.
    Granted(Lease, Vec<String>),
    Waiting(Outlook),
}

/// Applies `operation`, and serves the waiters that it concerns.
pub fn step<S: Storage>(
    storage: &mut S,
    operation: &Operation,
    known: Known<'_>,
) -> Result<Outcome, Fault> {
    // Parsing and listing are the slow parts, so they come before the lock.
    storage.read_table()?;
    let supply = Supply::of(storage, operation, known)?;
    let lock = storage.lock_table()?;
    storage.read_table()?;
    if !supply.is_enough_for(storage.table(), operation) {
        return Err(Fault::Raced);
    }
    let decision = decide(storage, operation, &supply)?;
    // Gates first: if we are killed before the table is written, a holder finds its gate shut,
    // consults the table, and has it opened again. The other order could leave two ways in.
    for records in decision.stale.chunks(LOCKED_TOGETHER) {
        write_records(storage, records, operation, &decision.outcome, &supply.live)?;
    }
    let Decision { outcome, instances, changes_table, .. } = decision;
    if changes_table {
        storage.write_table(&lock, |table| {
            rules::replay(table, &outcome.changes);
            table.began = table.began.min(outcome.now);
            table.last_fence = outcome.table.last_fence;
            table.upkeep.retain(|instance, _| !instances.contains(instance));
            table.upkeep.extend(&outcome.table.upkeep);
            table.lingering.retain(|resource, _| !instances.contains(resource));
            table.lingering.extend(outcome.table.lingering.clone());
        })?;
    }
    storage.journal(&announce::events(&outcome.changes, &supply.live));
    drop(lock);
    for (sleeper, bell) in announce::bells(&outcome, operation) {
        storage.ring(sleeper, bell);
    }
    Ok(outcome)
}

/// Writes an empty table if there is none, so that it knows of all that is published from now on.
pub fn begin_table<S: Storage>(storage: &mut S) -> Result<(), Fault> {
    storage.read_table()?;
    if storage.table().began == Moment::NEVER {
        let (lock, now) = (storage.lock_table()?, storage.now());
        storage.read_table()?;
        storage.write_table(&lock, |table| table.began = table.began.min(now))?;
    }
    Ok(())
}

/// Joins the queue, or looks again. A waiter for which nothing has to change takes no lock.
pub fn look<S: Storage>(
    storage: &mut S,
    waiter: &Waiter,
    known: Known<'_>,
) -> Result<(Progress, Vec<Change>), Fault> {
    let (operation, handle) = (Operation::Ask(waiter.clone()), &waiter.terms.handle);
    storage.read_table()?;
    if let Some(lease) = storage.table().lease(handle).cloned() {
        let mut notices = Vec::new();
        for instance in lease.processes() {
            notices.extend(storage.read_record(instance)?.and_then(|record| record.notice));
        }
        return Ok((Progress::Granted(lease, notices), Vec::new()));
    }
    let is_queued = storage.table().place_of(handle).is_some();
    if !is_queued {
        make_room(storage, known)?;
    }
    let supply = Supply::of(storage, &operation, known)?;
    let outcome = match is_queued.then(|| decide(storage, &operation, &supply)) {
        Some(Ok(idle)) if !idle.changes_table && idle.stale.is_empty() => idle.outcome,
        _ => step(storage, &operation, supply.known())?,
    };
    let progress = match outcome.table.lease(handle) {
        Some(lease) => {
            let notice = |instance| outcome.activity.get(&instance)?.notice.clone();
            Progress::Granted(lease.clone(), lease.processes().filter_map(notice).collect())
        }
        None => Progress::Waiting(Outlook::of(waiter, &outcome, &supply.live, storage)),
    };
    Ok((progress, outcome.changes))
}

/// Refuses a new waiter if the queue is full even without its dead.
fn make_room<S: Storage>(storage: &mut S, known: Known<'_>) -> Result<(), Fault> {
    if storage.table().queue.len() < Table::WAITER_LIMIT {
        return Ok(());
    }
    let waiters = dead_waiters(storage);
    if waiters.is_empty() {
        let message = "the queue is at its limit of 4,096 waiters";
        return Err(Code::Busy.error(message).hint("try again when `gmcp ls` shows fewer").into());
    }
    step(storage, &Operation::Sweep { instances: Vec::new(), waiters }, known).map(drop)
}

fn dead_waiters<S: Storage>(storage: &S) -> Vec<Handle> {
    let dead = storage.table().queue.iter().filter(|waiter| storage.is_dead(waiter.process));
    dead.map(|waiter| waiter.terms.handle.clone()).collect()
}

/// What clears the table, as last read, of every dead holder, waiter and instance.
pub fn sweep_of<S: Storage>(storage: &S) -> Option<Operation> {
    let is_dead = |process| storage.is_dead(process);
    let is_over =
        |it: &&Lease| it.terms.tied_to.is_some_and(is_dead) || it.processes().all(is_dead);
    let over = storage.table().leases.iter().filter(is_over);
    let instances: Vec<_> = over.flat_map(Lease::processes).collect();
    let waiters = dead_waiters(storage);
    (!instances.is_empty() || !waiters.is_empty())
        .then_some(Operation::Sweep { instances, waiters })
}

fn decide<S: Storage>(
    storage: &mut S,
    operation: &Operation,
    supply: &Supply<'_>,
) -> Result<Decision, Fault> {
    let Part { mut table, instances } =
        Part::of(storage.table(), operation, &supply.live, supply.lists_all);
    let (mut stored, mut unknown) = (BTreeMap::new(), BTreeSet::new());
    for &instance in &instances {
        match storage.read_record(instance)? {
            Some(record) => drop(stored.insert(instance, record)),
            // A frozen record fails only the request that is about it.
            None if operation.instances().contains(&instance) => {
                return Err(Fault::Locked(Lock::Record(instance)));
            }
            None => drop(unknown.insert(instance)),
        }
    }
    let (now, is_dead) = (storage.now(), |process| storage.is_dead(process));
    let mut activity = stored.clone();
    for (&instance, record) in &mut activity {
        catch_up(record, instance, operation, now, &is_dead);
    }
    let before = (table.upkeep.clone(), table.lingering.clone());
    let mut changes = rules::apply(&mut table, operation);
    let live = &with_resources(&supply.live, &table.queue);
    let coming = supply.coming.as_deref().unwrap_or_default();
    let (published_at, is_dead) = (&|it: &Instance| storage.published_at(it), &is_dead);
    let world =
        World { now, live, coming, activity: &activity, unknown: &unknown, published_at, is_dead };
    let wanted = rules::settle(&mut table, &world, &mut changes);
    for (instance, record) in &mut activity {
        record.admit(table.lease_on(*instance), wanted.get(instance).map(|first| first.1));
    }
    stored.retain(|instance, record| activity.get(instance) != Some(record) && !is_dead(*instance));
    Ok(Decision {
        changes_table: !changes.is_empty()
            || (&table.upkeep, &table.lingering) != (&before.0, &before.1),
        outcome: Outcome { now, table, changes, wanted, activity, unknown },
        instances,
        stale: stored.into_iter().collect(),
    })
}

/// Lets time, death and `gmcp lease break` act on a record. Returns the mutations given up on.
fn catch_up(
    record: &mut Activity,
    instance: Process,
    operation: &Operation,
    now: Moment,
    is_dead: &dyn Fn(Process) -> bool,
) -> Vec<Command> {
    let mut given_up = record.expire(now, is_dead);
    if let Operation::Break { instance: broken, by } = operation
        && *broken == instance
    {
        given_up.extend(record.clear(by));
    }
    given_up
}

/// A lease changes hands only if the record is still as it was when that was decided. This is why
/// it cannot do so during a command.
fn write_records<S: Storage>(
    storage: &mut S,
    records: &[(Process, Activity)],
    operation: &Operation,
    outcome: &Outcome,
    live: &[Instance],
) -> Result<(), Fault> {
    let mut locked = Vec::new();
    for (instance, as_read) in records {
        let (lock, record) = storage.lock_record(*instance)?;
        let fence = outcome.table.lease_on(*instance).map(|lease| lease.fence);
        let is_broken =
            matches!(operation, Operation::Break { instance: it, .. } if it == instance);
        if fence != record.gate.fence && record != *as_read && !is_broken {
            return Err(Fault::Raced);
        }
        locked.push((*instance, lock, record));
    }
    for (instance, mut lock, mut record) in locked {
        let is_dead = |process| storage.is_dead(process);
        let given_up = catch_up(&mut record, instance, operation, outcome.now, &is_dead);
        let wanted_since = outcome.wanted.get(&instance).map(|first| first.1);
        record.admit(outcome.table.lease_on(instance), wanted_since);
        storage.write_record(&mut lock, &record)?;
        let identity = live.iter().find(|it| it.process == instance).map(Instance::identity);
        storage.journal(&announce::given_up(given_up, &record, identity));
    }
    Ok(())
}

/// What came of an [`Action`].
pub struct Acted {
    /// With the orphan, for an [`Action::Adopt`] that found one.
    pub outcome: Result<Option<Command>, Blocked>,
    /// The record afterwards. Its `notice` is one that only this caller has been given.
    pub record: Activity,
}

/// Changes one instance's activity, under that record's lock alone.
pub fn act<S: Storage>(
    storage: &mut S,
    (instance, identity): (Process, &Identity),
    action: &Action,
) -> Result<Acted, Fault> {
    let (mut lock, stored) = storage.lock_record(instance)?;
    let (mut record, now) = (stored.clone(), storage.now());
    let given_up = record.expire(now, &|process| storage.is_dead(process));
    let events = announce::given_up(given_up, &record, Some(identity));
    let outcome = record.apply(action, now);
    let is_holder =
        matches!((action, &outcome), (Action::Enter(it, _), Ok(_)) if it.fence.is_some());
    let notice = record.notice.take_if(|_| is_holder);
    if record != stored {
        storage.write_record(&mut lock, &record)?;
    }
    drop(lock);
    storage.journal(&events);
    if let Some(next) = record.next_in_line().filter(|&next| Some(next) != stored.next_in_line())
        && let Some(bell) = next.ticket.bell
    {
        storage.ring(next.command.sender, bell);
    }
    Ok(Acted { outcome, record: Activity { notice, ..record } })
}
