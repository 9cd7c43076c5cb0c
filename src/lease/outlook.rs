//! What the rules tell a waiter: who is in its way, and when to look again.

use std::collections::BTreeSet;
use std::time::Duration;

use super::rules::SHUNNED_FOR;
use super::step::Outcome;
use super::storage::{Lock, Storage};
use super::table::{Waiter, with_resources};
use crate::platform::{Moment, Process};
use crate::registry::{Instance, Resource};

/// While only a command is in the way: the end of a command wakes no waiter.
const SOON: Duration = Duration::from_millis(10);
/// While the way is blocked by something of which no news can come.
const OFTEN: Duration = Duration::from_millis(250);
/// The first in a line hears of everything that concerns it, so its look is only a safety net.
const SELDOM: Duration = Duration::from_secs(10);
const LONGEST: Duration = Duration::from_secs(60);

/// A waiter looks again when its bell rings, when the table or the registry has changed, when a
/// process in `watch` has ended, or at `look_again`. Until then a look would change nothing.
#[derive(Clone, Debug)]
pub struct Outlook {
    pub look_again: Moment,
    /// How often to see whether the table or the registry has changed, which rings no bell.
    pub glance_every: Duration,
    pub watch: BTreeSet<Process>,
    /// The instances that only a mutation without a sender keeps from it. It should ask them.
    pub orphans: Vec<Process>,
    /// Who or what keeps each live instance from it, to follow "waiting for".
    pub obstacles: Vec<String>,
}

impl Outlook {
    pub fn of(
        waiter: &Waiter,
        outcome: &Outcome,
        live: &[Instance],
        storage: &impl Storage,
    ) -> Self {
        let (table, now) = (&outcome.table, outcome.now);
        let place = table.place_of(&waiter.terms.handle).unwrap_or(0);
        // A step checks only the waiters that matter, so the one ahead may be long dead.
        let mut ahead = table.queue[..place].iter().rev().map(|other| other.process);
        // Those further back look the less often, in case everyone ahead of them is frozen.
        let backstop = (OFTEN * (1 + place as u32).saturating_pow(2)).min(LONGEST);
        let mut outlook = Self {
            look_again: now + if place == 0 { SELDOM } else { backstop },
            glance_every: match storage.table().place_of(&waiter.terms.handle) {
                Some(0) => OFTEN,
                _ => Duration::from_secs(1) + Duration::from_millis(100) * place as u32,
            },
            watch: BTreeSet::from_iter(ahead.find(|&process| !storage.is_dead(process))),
            orphans: Vec::new(),
            obstacles: obstacles(waiter, outcome, live, storage),
        };
        let is_first = |first: &(_, _)| first.0 == waiter.terms.handle;
        for (&instance, _) in outcome.wanted.iter().filter(|(_, first)| is_first(first)) {
            outlook.follow(instance, outcome);
        }
        let shunned = outcome.activity.values().filter_map(|record| record.silent_at);
        shunned.for_each(|since| outlook.wake_at(since + SHUNNED_FOR, now));
        // The kernel reports no exit from another namespace, and no ring crosses its network.
        if outlook.watch.iter().any(|other| other.namespace != waiter.process.namespace) {
            outlook.wake_at(now + OFTEN, now);
        }
        outlook
    }

    fn wake_at(&mut self, at: Moment, now: Moment) {
        if at > now {
            self.look_again = self.look_again.min(at);
        }
    }

    /// Takes in whatever could free `instance`, for which the waiter is first in line.
    fn follow(&mut self, instance: Process, outcome: &Outcome) {
        let (lease, now) = (outcome.table.lease_on(instance), outcome.now);
        self.watch.extend(lease.and_then(|lease| lease.terms.tied_to));
        self.watch.extend((!Resource::is_key(instance)).then_some(instance));
        for &user in outcome.table.lingering.get(&instance).into_iter().flatten() {
            self.watch.insert(user);
            self.wake_at(now + OFTEN, now);
            let mutation = outcome.activity.get(&user).and_then(|record| record.mutation());
            self.orphans.extend(mutation.filter(|it| it.1.orphaned).map(|_| user));
        }
        let Some(record) = outcome.activity.get(&instance) else {
            return self.wake_at(now + OFTEN, now);
        };
        // An answer to anyone ends a silence, and changes no table.
        if lease.is_none() && record.silent_at.is_some() {
            self.wake_at(now + OFTEN, now);
        }
        let seats = lease.into_iter().flat_map(|lease| lease.processes());
        let seats = || seats.clone().filter_map(|seat| outcome.activity.get(&seat));
        // During a command, the TTL starts at the soonest now.
        let lapses_at = lease.map(|it| it.lapses_at(seats()).unwrap_or(now + it.ttl()));
        let ends = [lapses_at, record.gate.closes_at].into_iter().flatten();
        let is_over = lease.is_none() || ends.clone().any(|at| at <= now);
        ends.for_each(|at| self.wake_at(at, now));
        for command in seats().chain([record]).flat_map(|record| &record.commands) {
            self.wake_at(command.until, now);
            if is_over {
                self.wake_at(now + if command.is_orphan() { OFTEN } else { SOON }, now);
            }
        }
        if lease.is_none() && record.mutation().is_some_and(|(_, mutation)| mutation.orphaned) {
            self.orphans.push(instance);
        }
    }
}

fn obstacles(
    waiter: &Waiter,
    outcome: &Outcome,
    live: &[Instance],
    storage: &impl Storage,
) -> Vec<String> {
    const SHOWN: usize = 8;
    let (table, live) = (&outcome.table, with_resources(live, std::slice::from_ref(waiter)));
    let describe = |instance: &Instance| {
        let lease = table.lease_on(instance.process);
        let record = outcome.activity.get(&instance.process);
        let first = outcome.wanted.get(&instance.process).and_then(|it| table.place_of(&it.0));
        let first = first.map(|place| &table.queue[place].terms).filter(|it| **it != waiter.terms);
        let why = match (lease, record.and_then(|it| it.mutation()), first) {
            _ if outcome.unknown.contains(&instance.process) => {
                let locker = storage.locker(Lock::Record(instance.process));
                format!("whose record {locker} keeps locked")
            }
            (Some(lease), _, _) => format!("held by {}", lease.terms.holder),
            (_, Some((it, _)), _) => {
                format!("busy with the mutation {:?} of {}", it.name, it.holder)
            }
            _ if table.upkeep.contains_key(&instance.process) => "being reset".into(),
            _ if table.lingering.contains_key(&instance.process) => {
                "which its last holder's games may still be using".into()
            }
            _ if record.is_some_and(|it| it.silent_at.is_some()) => {
                "which has left a request unanswered".into()
            }
            (_, _, Some(first)) => format!("kept for {}", first.holder),
            _ => return None,
        };
        Some(format!("{instance}, {why}"))
    };
    let mut wanted: Vec<_> = waiter.places(&live).into_iter().map(|at| &live[at]).collect();
    wanted.sort_by_key(|instance| !Resource::is_key(instance.process));
    wanted.into_iter().filter_map(describe).take(SHOWN).collect()
}
