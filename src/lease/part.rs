//! The part of the table that one operation can change.
//!
//! It starts from the instances that the operation names, and takes in the leases on them, the
//! waiters that could use them, the other instances of those, and so on. Whatever is left out
//! shares no instance with it, so the rules would decide the same with the whole table.

use std::collections::{BTreeMap, BTreeSet};

use super::rules::{Operation, Restart};
use super::table::{Handle, Lease, Table, Waiter};
use crate::platform::Process;
use crate::registry::{Identity, Instance, InstanceId, Resource};

pub struct Part {
    pub table: Table,
    pub instances: BTreeSet<Process>,
}

/// What is known of each instance, from a listing or else from a lease on it.
struct Index<'a> {
    described: BTreeMap<Process, (&'a Identity, &'a [InstanceId])>,
    leases: BTreeMap<Process, &'a Lease>,
    lingering: &'a BTreeMap<Process, Vec<Process>>,
}

impl<'a> Index<'a> {
    fn new(table: &'a Table, live: &'a [Instance]) -> Self {
        let seats = || table.leases.iter().flat_map(|it| it.seats.iter().map(move |at| (at, it)));
        let leased = seats().map(|(it, _)| (it.process, (&it.identity, it.aliases.as_slice())));
        let listed = live.iter().map(|it| (it.process, (it.identity(), it.aliases.as_slice())));
        let leases = seats().map(|(seat, lease)| (seat.process, lease)).collect();
        Self { described: leased.chain(listed).collect(), leases, lingering: &table.lingering }
    }

    fn could_use(&self, waiter: &Waiter, instance: Process) -> bool {
        waiter.needs.iter().any(|need| match self.described.get(&instance) {
            Some((identity, aliases)) => need.filter.may_match(instance, identity, aliases),
            None => need.filter.allows(instance),
        })
    }

    /// `instances`, and whatever shares a lease with one of them, or did until a reset to come.
    fn with_their_leases(&self, instances: Vec<Process>) -> BTreeSet<Process> {
        let mut found = self.sharing_leases(instances);
        loop {
            let groups = self.lingering.iter().map(|(key, users)| [&[*key], &users[..]].concat());
            let linked = groups.filter(|group| group.iter().any(|it| found.contains(it)));
            let more: Vec<_> = linked.flatten().filter(|it| !found.contains(it)).collect();
            if more.is_empty() {
                return found;
            }
            found.extend(self.sharing_leases(more));
        }
    }

    fn sharing_leases(&self, instances: Vec<Process>) -> BTreeSet<Process> {
        let leases = instances.iter().filter_map(|it| self.leases.get(it));
        let leases: BTreeMap<_, _> = leases.map(|it| (it.fence, *it)).collect();
        instances.into_iter().chain(leases.into_values().flat_map(Lease::processes)).collect()
    }
}

impl Operation {
    /// The waiters and the lease that it names.
    fn handles(&self) -> &[Handle] {
        match self {
            Self::Ask(waiter) => std::slice::from_ref(&waiter.terms.handle),
            Self::Release(handle)
            | Self::Return(handle)
            | Self::Abandon(handle)
            | Self::Confirm { lease: handle, .. } => std::slice::from_ref(handle),
            Self::Sweep { waiters, .. } => waiters,
            Self::Break { .. } | Self::Look(_) | Self::Restart(_) => &[],
        }
    }

    /// The instances that it names outright.
    pub fn instances(&self) -> &[Process] {
        match self {
            Self::Break { instance, .. }
            | Self::Restart(Restart::Begin { instance, .. } | Restart::GiveUp(instance)) => {
                std::slice::from_ref(instance)
            }
            Self::Restart(Restart::Finish { processes, .. }) => processes,
            Self::Look(instances)
            | Self::Sweep { instances, .. }
            | Self::Confirm { instances, .. } => instances,
            Self::Ask(_) | Self::Release(_) | Self::Return(_) | Self::Abandon(_) => &[],
        }
    }

    fn seeds(&self, table: &Table, live: &[Instance]) -> Vec<Process> {
        let leases = self.handles().iter().filter_map(|handle| table.lease(handle));
        let mut seeds = self.instances().to_vec();
        seeds.extend(leases.flat_map(Lease::processes));
        if let Self::Ask(waiter) = self {
            seeds.extend(candidates(waiter, live));
        }
        seeds
    }
}

fn candidates<'a>(waiter: &'a Waiter, live: &'a [Instance]) -> impl Iterator<Item = Process> + 'a {
    let instances = waiter.instance_needs().iter().flat_map(|need| need.filter.select(live));
    instances.map(|it| it.process).chain(waiter.resources().map(|resource| resource.key()))
}

/// Whether `operation` concerns a waiter besides the one that asks. Then every instance has to be
/// known, and not only those in `live`.
pub fn needs_listing(table: &Table, operation: &Operation, live: &[Instance]) -> bool {
    let is_asker = |it: &&Waiter| matches!(operation, Operation::Ask(own) if own.terms == it.terms);
    let mut others = table.queue.iter().filter(|waiter| !is_asker(waiter)).peekable();
    if others.peek().is_none() {
        return false;
    }
    let index = Index::new(table, live);
    let instances = index.with_their_leases(operation.seeds(table, live));
    others.any(|waiter| {
        operation.handles().contains(&waiter.terms.handle)
            || instances.iter().any(|&instance| index.could_use(waiter, instance))
    })
}

impl Part {
    /// With `lists_all`, it also takes in whatever is not in `live`, so that the dead are cleared.
    pub fn of(table: &Table, operation: &Operation, live: &[Instance], lists_all: bool) -> Self {
        let index = Index::new(table, live);
        let mut seeds = operation.seeds(table, live);
        if lists_all {
            let listed: BTreeSet<_> = live.iter().map(|instance| instance.process).collect();
            let known = index.leases.keys().chain(table.upkeep.keys());
            seeds.extend(known.filter(|&&it| !listed.contains(&it) && !Resource::is_key(it)));
        }
        let (mut instances, mut is_in) = (BTreeSet::new(), vec![false; table.queue.len()]);
        let mut new = index.with_their_leases(seeds);
        loop {
            instances.extend(&new);
            let (mut found, mut last): (_, Option<&Waiter>) = (Vec::new(), None);
            for (waiter, is_in) in table.queue.iter().zip(&mut is_in).filter(|it| !*it.1) {
                if last.is_some_and(|last| last.needs == waiter.needs) {
                    *is_in = true;
                } else if operation.handles().contains(&waiter.terms.handle)
                    || new.iter().any(|&instance| index.could_use(waiter, instance))
                {
                    (*is_in, last) = (true, Some(waiter));
                    found.extend(candidates(waiter, live).filter(|it| !instances.contains(it)));
                }
            }
            new = index.with_their_leases(found);
            if new.is_empty() {
                break;
            }
        }
        let is_leased = |lease: &&Lease| {
            operation.handles().contains(lease.handle())
                || lease.processes().any(|process| instances.contains(&process))
        };
        let upkeep = instances.iter().filter_map(|it| Some((*it, *table.upkeep.get(it)?)));
        let lingering = table.lingering.iter().filter(|it| instances.contains(it.0));
        let table = Table {
            lingering: lingering.map(|(key, users)| (*key, users.clone())).collect(),
            began: table.began,
            last_fence: table.last_fence,
            leases: table.leases.iter().filter(is_leased).cloned().collect(),
            upkeep: upkeep.collect(),
            queue: table.queue.iter().zip(is_in).filter(|it| it.1).map(|it| it.0.clone()).collect(),
            ..Table::default()
        };
        Self { table, instances }
    }
}
