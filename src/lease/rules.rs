//! The rules of the table, as pure functions: no files, no sockets, no clock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::activity::Activity;
use super::matching::{self, Choices};
use super::table::{
    Ending, Handle, Lease, LeasedInstance, Maintenance, Need, Purpose, Table, Waiter,
};
use crate::platform::{Moment, Process};
use crate::registry::{Identity, Instance, Kind, Pool};
use crate::text;

/// How long a request waits for other instances sooner than take one that left a request
/// unanswered. After that it is only the last choice. In a pool it waits for its supervisor
/// to have asked it.
pub const SHUNNED_FOR: Duration = Duration::from_secs(30);

/// What a client asks of the table.
#[derive(Clone, Debug)]
pub enum Operation {
    /// Joins the queue, unless it is there or granted already. Repeating it is harmless.
    Ask(Waiter),
    /// Gives up a lease or a place in the queue.
    Release(Handle),
    /// [`Operation::Release`] of what no command has run under, so that no pool resets it.
    Return(Handle),
    /// Ends a lease as the death of its holder would.
    Abandon(Handle),
    /// Ends the lease on `instance` by force.
    Break { instance: Process, by: String },
    /// A step in the restart of an instance, which stays in its lease.
    Restart(Restart),
    /// Asks for nothing, but brings these instances up to date.
    Look(Vec<Process>),
    /// [`Operation::Look`], also at whatever this lease covers now.
    Confirm { instances: Vec<Process>, lease: Handle },
    /// [`Operation::Look`], and drops the waiters that have been seen to be dead.
    Sweep { instances: Vec<Process>, waiters: Vec<Handle> },
}

#[derive(Clone, Debug)]
pub enum Restart {
    /// Before `supervisor` ends the instance.
    Begin {
        instance: Process,
        supervisor: Process,
    },
    /// Before its successor is published. `processes` are the old one and the new.
    Finish {
        processes: [Process; 2],
        successor: Box<LeasedInstance>,
        now: Moment,
    },
    GiveUp(Process),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Queued(Waiter),
    /// It asks for something else now, or for longer, and keeps its place.
    Amended(Waiter),
    Left(Waiter),
    Granted(Lease, Waiter),
    Ended(Lease, Ending),
    /// The lease as it is now, and the seat that a restart has changed as it was.
    Reseated(Lease, LeasedInstance),
    /// The lease as it is now that one of its instances has been seen dead.
    Outlived(Lease),
    /// A supervisor has work to do.
    Maintenance(Process, Pool),
}

type Changes = Vec<Change>;

/// Everything that the rules know besides the table.
pub struct World<'a> {
    pub now: Moment,
    /// With the resources that waiters ask for.
    pub live: &'a [Instance],
    /// What is being started, or would be if it were needed.
    pub coming: &'a [Identity],
    /// Of each instance that a lease or a waiter in the table concerns.
    pub activity: &'a BTreeMap<Process, Activity>,
    /// Instances whose activity could not be read: they are neither granted nor taken away.
    pub unknown: &'a BTreeSet<Process>,
    pub published_at: &'a dyn Fn(&Instance) -> Moment,
    /// Asked only of processes that matter, since a queue can be long.
    pub is_dead: &'a dyn Fn(Process) -> bool,
}

/// For each instance that someone waits for: the first in line, and since when.
pub type Wanted = BTreeMap<Process, (Handle, Moment)>;

/// Applies `operation`. [`settle`] comes next.
pub fn apply(table: &mut Table, operation: &Operation) -> Changes {
    let mut changes = Vec::new();
    let mut dequeue = |table: &mut Table, handle| {
        changes.extend(table.place_of(handle).map(|at| Change::Left(table.queue.remove(at))));
    };
    match operation {
        Operation::Ask(waiter) => changes.extend(enqueue(table, waiter)),
        Operation::Release(handle) => {
            dequeue(table, handle);
            end(table, handle, Ending::Released, &mut changes);
        }
        Operation::Return(handle) => {
            dequeue(table, handle);
            end(table, handle, Ending::Unused, &mut changes);
        }
        Operation::Abandon(handle) => end(table, handle, Ending::HolderDied, &mut changes),
        Operation::Break { instance, by } => {
            if let Some(handle) = table.lease_on(*instance).map(|lease| lease.handle().clone()) {
                end(table, &handle, Ending::Broken { by: by.clone() }, &mut changes);
            }
            table.lingering.remove(instance);
        }
        Operation::Restart(step) => changes.extend(reseat(table, step)),
        Operation::Look(_) | Operation::Confirm { .. } => {}
        Operation::Sweep { waiters, .. } => waiters.iter().for_each(|it| dequeue(table, it)),
    }
    changes
}

fn reseat(table: &mut Table, step: &Restart) -> Option<Change> {
    let (Restart::Begin { instance, .. }
    | Restart::Finish { processes: [instance, _], .. }
    | Restart::GiveUp(instance)) = step;
    let lease = table.leases.iter_mut().find(|lease| lease.covers(*instance))?;
    let seat = lease.seats.iter_mut().find(|seat| seat.process == *instance)?;
    let old = seat.clone();
    match step {
        Restart::Begin { supervisor, .. } => seat.restarted_by = Some(*supervisor),
        // A lease that was granted since has no claim to the last holder's saves.
        _ if old.restarted_by.is_none() => return None,
        Restart::GiveUp(_) => seat.restarted_by = None,
        Restart::Finish { successor, now, .. } => {
            seat.clone_from(successor);
            // Its holder's other processes know it by the ids that it has had.
            seat.aliases.extend(old.aliases.iter().chain([&old.identity.id]).cloned());
            lease.granted_at = *now;
        }
    }
    Some(Change::Reseated(lease.clone(), old))
}

fn enqueue(table: &mut Table, waiter: &Waiter) -> Option<Change> {
    match table.place_of(&waiter.terms.handle) {
        Some(place) if table.queue[place] == *waiter => None,
        Some(place) => {
            table.queue[place].clone_from(waiter);
            Some(Change::Amended(waiter.clone()))
        }
        None if table.lease(&waiter.terms.handle).is_some() => None,
        None => {
            table.insert(waiter.clone());
            Some(Change::Queued(waiter.clone()))
        }
    }
}

/// Makes in the whole table the `changes` that were decided on a part of it.
pub fn replay(table: &mut Table, changes: &[Change]) {
    for change in changes {
        match change {
            Change::Queued(waiter) | Change::Amended(waiter) => drop(enqueue(table, waiter)),
            Change::Left(waiter) => table.queue.retain(|it| it.terms != waiter.terms),
            Change::Granted(lease, waiter) => {
                table.queue.retain(|it| it.terms != waiter.terms);
                table.leases.push(lease.clone());
            }
            Change::Ended(lease, _) => table.leases.retain(|it| it.terms != lease.terms),
            Change::Reseated(lease, _) | Change::Outlived(lease) => {
                let mut same = table.leases.iter_mut().filter(|it| it.terms == lease.terms);
                same.next().into_iter().for_each(|it| it.clone_from(lease));
            }
            Change::Maintenance(..) => {}
        }
    }
}

/// Ends what has to end and grants what can be granted.
pub fn settle(table: &mut Table, world: &World<'_>, changes: &mut Changes) -> Wanted {
    bury(table, world, changes);
    check_free_copies(table, world, changes);
    // A request that will not wait at all still gets this one look.
    let is_new =
        |waiter: &Waiter| matches!(changes.first(), Some(Change::Queued(it)) if it == waiter);
    let expired = |it: &mut Waiter| it.until.is_some_and(|until| until < world.now) && !is_new(it);
    let left: Vec<_> = table.queue.extract_if(.., expired).collect();
    changes.extend(left.into_iter().map(Change::Left));
    // An ending can free seats for a waiter that was passed already, so start again after one.
    loop {
        end_lingering(table, world);
        let mut round =
            Round { table, world, changes, wanted: Wanted::new(), kept: BTreeSet::new() };
        if round.serve_queue().is_ok() {
            return round.wanted;
        }
    }
}

/// Ends the leases of the dead. A lease outlives some of its instances, but not all.
fn bury(table: &mut Table, world: &World<'_>, changes: &mut Changes) {
    let live: BTreeSet<_> = world.live.iter().map(|instance| instance.process).collect();
    let has_ended = |process: Process| !live.contains(&process) && (world.is_dead)(process);
    let ending = |lease: &Lease| {
        if lease.processes().all(has_ended) && !lease.is_restarting(world.is_dead) {
            return Some(Ending::InstancesEnded);
        }
        lease.terms.tied_to.is_some_and(world.is_dead).then_some(Ending::HolderDied)
    };
    let ended = table.leases.iter().filter_map(|it| Some((it.handle().clone(), ending(it)?)));
    for (handle, ending) in ended.collect::<Vec<_>>() {
        end(table, &handle, ending, changes);
    }
    for lease in &mut table.leases {
        let is_news = |it: &&mut LeasedInstance| it.ended_at.is_none() && has_ended(it.process);
        let news = Vec::from_iter(lease.seats.iter_mut().filter(is_news));
        if !news.is_empty() {
            news.into_iter().for_each(|seat| seat.ended_at = Some(world.now));
            changes.push(Change::Outlived(lease.clone()));
        }
    }
    table.upkeep.retain(|&process, _| !has_ended(process));
}

/// Frees the resources that their last lease's instances are done with.
fn end_lingering(table: &mut Table, world: &World<'_>) {
    let is_busy = |user: &Process| {
        let commands = world.activity.get(user).map(|it| it.commands.as_slice());
        commands.unwrap_or_default().iter().any(|command| command.alone)
            || table.upkeep.get(user) >= Some(&Maintenance::Reset)
    };
    table.lingering.retain(|_, users| {
        users.retain(|user| is_busy(user) && !(world.is_dead)(*user));
        !users.is_empty()
    });
}

/// Has each pooled instance that nobody holds replaced if it is sick, and reset if it may have had
/// a holder of whom the table knows nothing.
fn check_free_copies(table: &mut Table, world: &World<'_>, changes: &mut Changes) {
    for instance in world.live {
        let (process, record) = (instance.process, world.activity.get(&instance.process));
        let (Some(pool), Some(record)) = (instance.entry.pool, record) else { continue };
        if table.lease_on(process).is_some() {
            continue;
        }
        // The record may have been lost with the table. A reset is a grant too, so one is enough.
        let last_grant = record.drivers.last().map(|driver| Moment(driver.0.0));
        let predates = last_grant.unwrap_or_else(|| (world.published_at)(instance)) < table.began;
        let has_just_ended = |it: &Change| matches!(it, Change::Ended(it, _) if it.covers(process));
        let lease_has_vanished = record.gate.fence.is_some() && !changes.iter().any(has_just_ended);
        if record.tainted {
            require(table, process, pool, Maintenance::Recycle, changes);
        } else if pool.resets && (predates || lease_has_vanished) {
            require(table, process, pool, Maintenance::Reset, changes);
        }
    }
}

impl World<'_> {
    fn silent_at(&self, place: usize) -> Option<Moment> {
        self.activity.get(&self.live[place].process)?.silent_at
    }
}

fn end(table: &mut Table, handle: &Handle, ending: Ending, changes: &mut Changes) {
    let Some(place) = table.leases.iter().position(|lease| lease.handle() == handle) else {
        return;
    };
    let lease = table.leases.remove(place);
    for (seat, pool) in lease.seats.iter().filter_map(|seat| Some((seat, seat.pool?))) {
        let process = seat.process;
        match (&ending, lease.terms.purpose) {
            (Ending::Unused, _) => {}
            // It may have unsaved edits, which only a pool that resets it may throw away.
            (Ending::HolderDied, _) if seat.identity.kind == Kind::Editor && !pool.resets => {}
            (Ending::HolderDied, _) => require(table, process, pool, Maintenance::Recycle, changes),
            (Ending::Released, Purpose::Maintenance) => drop(table.upkeep.remove(&process)),
            _ if !pool.resets => {}
            _ if lease.terms.takes_as_is() => {
                require(table, process, pool, Maintenance::Used, changes);
            }
            _ => require(table, process, pool, Maintenance::Reset, changes),
        }
    }
    for resource in lease.resources() {
        let users = lease.instances().iter().map(|seat| seat.process);
        table.lingering.insert(resource.process, users.collect());
    }
    changes.push(Change::Ended(lease, ending));
}

fn require(table: &mut Table, of: Process, pool: Pool, due: Maintenance, changes: &mut Changes) {
    if table.upkeep.get(&of) < Some(&due) {
        table.upkeep.insert(of, due);
        changes.extend((due != Maintenance::Used).then_some(Change::Maintenance(of, pool)));
    }
}

/// How soon an instance could be granted. The order is the order of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Availability {
    Free,
    /// Its holder is silent past the TTL.
    Lapsed,
    Taken,
}

/// A lease ended, so what was decided before it may no longer hold.
struct StartAgain;

/// One walk along the queue.
struct Round<'a> {
    table: &'a mut Table,
    world: &'a World<'a>,
    changes: &'a mut Vec<Change>,
    wanted: Wanted,
    /// Places in `world.live` kept for a request that cannot be granted whole yet. This is what
    /// stops smaller requests from starving it.
    kept: BTreeSet<usize>,
}

impl Round<'_> {
    fn serve_queue(&mut self) -> Result<(), StartAgain> {
        let mut place = 0;
        // A request like the one before it, which had nothing to take or keep, fares the same.
        let mut hopeless: Option<usize> = None;
        while let Some(waiter) = self.table.queue.get(place) {
            if hopeless.is_some_and(|earlier| self.table.queue[earlier].asks_as(waiter)) {
                place += 1;
            } else if (self.world.is_dead)(waiter.process) {
                self.changes.push(Change::Left(self.table.queue.remove(place)));
            } else {
                let (waiter, kept) = (waiter.clone(), self.kept.len());
                if self.serve(&waiter)? {
                    self.table.queue.remove(place);
                    continue;
                }
                hopeless = (self.kept.len() == kept).then_some(place);
                place += 1;
            }
        }
        Ok(())
    }

    /// Grants `waiter` if it can be. Otherwise stakes its claim.
    fn serve(&mut self, waiter: &Waiter) -> Result<bool, StartAgain> {
        let Some(choices) = self.choices(&waiter.needs) else { return Ok(false) };
        let mut open = choices.clone();
        for (_, places) in &mut open {
            let rank = |&place: &usize| {
                (self.world.silent_at(place).is_some(), self.availability(place, waiter), place)
            };
            let mut ranked: Vec<_> = places.iter().map(rank).collect();
            ranked.retain(|it| it.1 != Availability::Taken && !self.kept.contains(&it.2));
            ranked.sort_unstable();
            *places = ranked.into_iter().map(|(.., place)| place).collect();
        }
        let (places, complete) = matching::assign(&open);
        if complete {
            // The listing can be older than the table, which has already forgotten the dead.
            let is_dead = |&&place: &&usize| (self.world.is_dead)(self.world.live[place].process);
            if let Some(&dead) = places.iter().find(is_dead) {
                self.kept.insert(dead);
                return self.serve(waiter);
            }
            self.grant(waiter, &places)?;
            return Ok(true);
        }
        self.kept.extend(places);
        for place in choices.into_iter().flat_map(|(_, places)| places) {
            self.claim(&self.world.live[place], waiter)?;
        }
        Ok(false)
    }

    /// The live instances that could serve `needs`; `None` if not even those yet to start would be
    /// enough, so that the request blocks nobody.
    fn choices(&self, needs: &[Need]) -> Option<Choices> {
        let World { now, live, coming, .. } = *self.world;
        let all = matching::choices(needs, live);
        let is_shunned = |&place: &usize| {
            live[place].entry.pool.is_none()
                && self.world.silent_at(place).is_some_and(|at| now < at + SHUNNED_FOR)
        };
        let mut responsive = all.clone();
        responsive.iter_mut().for_each(|(_, places)| places.retain(|place| !is_shunned(place)));
        if matching::assign(&responsive).1 {
            return Some(responsive);
        }
        matching::can_satisfy(needs, live, coming).then_some(all)
    }

    fn availability(&self, place: usize, waiter: &Waiter) -> Availability {
        let instance = &self.world.live[place];
        let activity = self.world.activity.get(&instance.process);
        let commanded = activity.is_some_and(|it| it.commands.iter().any(|command| command.alone));
        let ready = match self.upkeep_due(instance) {
            Some(Maintenance::Recycle) => false,
            _ if waiter.terms.purpose == Purpose::Maintenance => true,
            _ if instance.entry.pool.is_some() && self.world.silent_at(place).is_some() => false,
            Some(due) => due == Maintenance::Used && waiter.terms.takes_as_is(),
            None => true,
        };
        let lingers = self.table.lingering.contains_key(&instance.process);
        if commanded || !ready || lingers || self.world.unknown.contains(&instance.process) {
            return Availability::Taken;
        }
        let is_past = |at| at <= self.world.now;
        match self.table.lease_on(instance.process) {
            None => Availability::Free,
            Some(lease) if self.lapses_at(lease).is_some_and(is_past) => Availability::Lapsed,
            Some(_) => Availability::Taken,
        }
    }

    fn upkeep_due(&self, instance: &Instance) -> Option<Maintenance> {
        let record = instance.entry.pool.and(self.world.activity.get(&instance.process));
        let recycle = record.is_some_and(|it| it.tainted).then_some(Maintenance::Recycle);
        recycle.or(self.table.upkeep.get(&instance.process).copied())
    }

    /// `None` while the lease may be in use.
    fn lapses_at(&self, lease: &Lease) -> Option<Moment> {
        let known = lease.processes().all(|process| !self.world.unknown.contains(&process));
        let seats = lease.processes().filter_map(|process| self.world.activity.get(&process));
        lease.lapses_at(seats).filter(|_| known && !lease.is_restarting(self.world.is_dead))
    }

    /// Marks `instance` as wanted, and sets going whatever must happen before it can be granted.
    fn claim(&mut self, instance: &Instance, waiter: &Waiter) -> Result<(), StartAgain> {
        let first = (waiter.terms.handle.clone(), waiter.since);
        let since = self.wanted.entry(instance.process).or_insert(first).1;
        let due = self
            .upkeep_due(instance)
            .filter(|&due| due != Maintenance::Used || waiter.terms.needs_it_fresh());
        let Some(lease) = self.table.lease_on(instance.process) else {
            if let Some((pool, due)) = instance.entry.pool.zip(due) {
                let due = due.max(Maintenance::Reset);
                require(self.table, instance.process, pool, due, self.changes);
            }
            return Ok(());
        };
        let Some(lapses_at) = self.lapses_at(lease) else { return Ok(()) };
        let record = self.world.activity.get(&instance.process);
        let is_in_doubt = instance.entry.pool.and(record).is_some_and(|it| it.silent_at.is_some());
        let orphaned = record.and_then(Activity::mutation);
        let (other, now) = (waiter.terms.holder.clone(), self.world.now);
        let ending = if lease.yields_at(since).is_some_and(|at| at <= now) {
            Ending::Displaced { by: other }
        } else if lapses_at <= now && (orphaned.is_some() || due.is_some() || is_in_doubt) {
            // Neither asking after an orphan nor upkeep can begin under another's lease.
            Ending::Lapsed { to: other }
        } else {
            return Ok(());
        };
        end(self.table, &lease.handle().clone(), ending, self.changes);
        Err(StartAgain)
    }

    fn grant(&mut self, waiter: &Waiter, places: &[usize]) -> Result<(), StartAgain> {
        let instances = || places.iter().map(|&place| &self.world.live[place]);
        if let Some(lapsed) = instances().find_map(|it| self.table.lease_on(it.process)) {
            let ending = Ending::Lapsed { to: waiter.terms.holder.clone() };
            end(self.table, &lapsed.handle().clone(), ending, self.changes);
            return Err(StartAgain);
        }
        let published = instances().filter_map(|it| it.entry.settings.lease_ttl_ms).max();
        let ttl_ms = waiter.ttl_ms.or(published.filter(|&ms| ms > 0));
        let lease = Lease {
            terms: waiter.terms.clone(),
            fence: self.table.next_fence(self.world.now),
            ttl_ms: ttl_ms.unwrap_or(text::millis(Lease::DEFAULT_TTL)),
            granted_at: self.world.now,
            seats: instances().map(LeasedInstance::of).collect(),
        };
        self.table.leases.push(lease.clone());
        self.changes.push(Change::Granted(lease, waiter.clone()));
        Ok(())
    }
}
