//! What a waiter makes of its place in the queue: whom it waits for, and when to look again.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::lease::{Lease, Standing, Waiter};
use crate::platform::{Bell, Moment, Process};
use crate::registry::Instance;

/// How long the first in line sleeps if nothing wakes it.
const POLL: Duration = Duration::from_millis(250);
/// The same while only a command is in its way: the end of a command wakes nobody.
const QUICK_POLL: Duration = Duration::from_millis(10);
/// How long those at the back sleep. A grant wakes them, so a look is only a safety net.
const SLOWEST_POLL: Duration = Duration::from_secs(60);

/// The instances for which `waiter` is first in line.
fn first_for<'a>(waiter: &'a Waiter, standing: &'a Standing) -> impl Iterator<Item = Process> + 'a {
    let own = standing.wanted.iter().filter(|(_, (first, _))| *first == waiter.terms.handle);
    own.map(|(process, _)| *process)
}

/// Those that only a mutation without a sender keeps from `waiter`.
pub fn orphans<'a>(
    waiter: &Waiter,
    standing: &Standing,
    live: &'a [Instance],
) -> Vec<&'a Instance> {
    let orphaned = |process: &Process| {
        let mutation = standing.activity.get(process).and_then(|activity| activity.mutation());
        mutation.is_some_and(|(_, it)| it.orphaned) && standing.table.lease_on(*process).is_none()
    };
    let processes = first_for(waiter, standing).filter(orphaned);
    processes.filter_map(|process| live.iter().find(|it| it.process == process)).collect()
}

/// Who or what keeps the instances from `waiter`, to follow "waiting for".
pub fn obstacles(waiter: &Waiter, standing: &Standing, live: &[Instance]) -> String {
    const SHOWN: usize = 8;
    let table = &standing.table;
    let describe = |instance: &Instance| {
        let lease = table.lease_on(instance.process);
        let mutation = standing.activity.get(&instance.process).and_then(|it| it.mutation());
        let first = standing.wanted.get(&instance.process).and_then(|it| table.place_of(&it.0));
        let first = first.map(|place| &table.queue[place].terms).filter(|it| **it != waiter.terms);
        let why = match (lease, mutation, first) {
            (Some(lease), _, _) => format!("held by {}", lease.terms.holder),
            (_, Some((it, _)), _) => {
                format!("busy with the mutation {:?} of {}", it.name, it.holder)
            }
            _ if table.upkeep.contains_key(&instance.process) => "being reset".into(),
            (_, _, Some(first)) => format!("kept for {}", first.holder),
            _ if standing.unknown.contains(&instance.process) => {
                "whose record a suspended process keeps locked".into()
            }
            _ => return None,
        };
        Some(format!("{instance}, {why}"))
    };
    let places: BTreeSet<_> = waiter.needs.iter().flat_map(|it| it.filter.places(live)).collect();
    let found: Vec<_> = places.iter().filter_map(|&at| describe(&live[at])).take(SHOWN).collect();
    if found.is_empty() {
        return Vec::from_iter(waiter.needs.iter().map(ToString::to_string)).join(" and ");
    }
    found.join("; ")
}

/// The queue as a waiter near its head last saw it. Such a waiter looks often, so it is the one
/// to notice that the table was deleted or damaged; those far back sleep for up to a minute.
#[derive(Default)]
pub struct Lookout(Vec<Waiter>);

impl Lookout {
    /// More than one, since the first may be frozen.
    const PLACES: usize = 3;

    /// Wakes the others if `waiter` had to join again, so that they do too.
    pub fn keep_watch(&mut self, waiter: &Waiter, standing: &Standing) {
        let (table, own) = (&standing.table, &waiter.terms.handle);
        if standing.joined {
            self.0.iter().filter(|other| other.terms.handle != *own).for_each(Waiter::ring);
        }
        let is_near_head = table.place_of(own).is_some_and(|place| place < Self::PLACES);
        self.0 = if is_near_head { table.queue.clone() } else { Vec::new() };
    }
}

/// Returns when it may be worth looking again. Only the first in a line watches closely; the
/// others watch the waiter ahead, and poll the less the further back they are.
pub async fn sleep(waiter: &Waiter, standing: &Standing, bell: &Bell) {
    let (table, now) = (&standing.table, Moment::now());
    let place = table.place_of(&waiter.terms.handle).unwrap_or(0);
    // A step checks only the waiters that matter, so the one ahead may be long dead.
    let ahead = table.queue[..place].iter().rev().map(|it| it.process).find(|it| !it.is_dead());
    let mut watched = BTreeSet::from_iter(ahead);
    let mut poll = (POLL * (1 + place as u32).saturating_pow(2)).min(SLOWEST_POLL);
    for process in first_for(waiter, standing) {
        let (lease, activity) = (table.lease_on(process), standing.activity.get(&process));
        watched.extend(lease.and_then(|lease| lease.terms.tied_to).into_iter().chain([process]));
        let seats =
            |it: &Lease| Vec::from_iter(it.processes().filter_map(|it| standing.activity.get(&it)));
        let lapses_at = lease.and_then(|lease| lease.lapses_at(seats(lease).into_iter()));
        let closes_at = activity.and_then(|activity| activity.gate.closes_at);
        let command = activity.and_then(|activity| activity.commands.first());
        let due = [lapses_at, closes_at, command.map(|command| command.until)];
        poll = due
            .into_iter()
            .flatten()
            .filter(|&at| at > now)
            .fold(poll.min(POLL), |poll, at| poll.min(at.since(now)));
        let otherwise_free = lease.is_none() || closes_at.is_some_and(|at| at <= now);
        if (otherwise_free && command.is_some_and(|it| !it.is_orphan()))
            || standing.unknown.contains(&process)
        {
            poll = poll.min(QUICK_POLL);
        }
    }
    let exits = watched.into_iter().take(64).map(|process| Box::pin(process.exited()));
    let mut exits = futures_util::stream::FuturesUnordered::from_iter(exits);
    tokio::select! {
        () = bell.wait(waiter.until.map_or(poll, |until| poll.min(until.left()))) => {}
        Some(()) = futures_util::StreamExt::next(&mut exits) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lease::{Request, Store};
    use crate::registry::Registry;

    #[tokio::test]
    async fn the_first_waiter_wakes_the_others_when_the_table_is_lost() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(Registry::open(Some(folder.path().into())).unwrap());
        let (bell, process) = (Bell::new(), Process::current().unwrap());
        let first = crate::properties::waiter("first");
        let last = Waiter { bell: bell.port(), process, ..crate::properties::waiter("last") };
        let mut lookout = Lookout::default();
        let mut look = || {
            lookout.keep_watch(&first, &store.step(Request::Ask(&first), Some(&[])).unwrap());
        };
        look();
        store.step(Request::Ask(&last), Some(&[])).unwrap();
        look();
        std::fs::remove_file(folder.path().join("leases.json")).unwrap();
        look();
        let rung = bell.wait(Duration::from_secs(3600));
        tokio::time::timeout(Duration::from_secs(120), rung).await.unwrap();
    }
}
