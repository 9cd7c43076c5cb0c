//! How each instance is being used, for people and agents to read. It shows no handle.

use std::collections::HashMap;

use serde::Serialize;

use super::activity::Activity;
use super::rules::Request;
use super::store::Store;
use super::table::{Fence, Lease, Purpose, Upkeep};
use crate::error::Result;
use crate::platform::{Moment, Process};
use crate::registry::Instance;
use crate::text::millis;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Free,
    Leased,
    /// A mutation is in flight.
    Busy,
    /// It has not answered in time. It may be at a breakpoint.
    Unresponsive,
    /// Its pool is resetting or replacing it.
    Resetting,
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Holding {
    pub holder: String,
    pub fence: Fence,
    pub explicit: bool,
    pub ttl_ms: u64,
    /// Zero once it has lapsed.
    pub left_ms: u64,
    pub held_ms: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Queued {
    pub holder: String,
    pub pid: u32,
    pub waited_ms: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct InFlight {
    pub command: String,
    pub holder: String,
    pub running_ms: u64,
    /// Until the watchdog clears it.
    pub left_ms: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Usage {
    pub state: State,
    pub lease: Option<Holding>,
    pub mutation: Option<InFlight>,
    pub waiters: usize,
    #[serde(skip)]
    pub queue: Vec<Queued>,
}

impl Store {
    /// The usage of each of `live`, in that order.
    pub fn overview(&self, live: &[Instance]) -> Result<Vec<Usage>> {
        let mut table = self.table()?;
        let is_over = |lease: &Lease| {
            lease.terms.tied_to.is_some_and(Process::is_dead)
                || lease.processes().all(Process::is_dead)
        };
        let over: Vec<_> = table.leases.extract_if(.., |lease| is_over(lease)).collect();
        let dead_waiters = table.queue.extract_if(.., |waiter| waiter.process.is_dead()).count();
        if !over.is_empty() || dead_waiters > 0 {
            // Sweeping is a courtesy: the answer is the same if it fails.
            let seats: Vec<_> = over.iter().flat_map(Lease::processes).collect();
            let _ = self.step(Request::Look(&seats), Some(live));
        }
        let now = Moment::now();
        let leases: HashMap<_, _> =
            table.leases.iter().flat_map(|it| it.processes().map(move |seat| (seat, it))).collect();
        let usage = |instance: &Instance| {
            let holding = leases.get(&instance.process).map(|lease| self.holding(lease, now));
            let upkeep = table.upkeep.get(&instance.process).copied();
            usage(&self.activity(instance.process), holding, upkeep, now)
        };
        let mut usages: Vec<_> = live.iter().map(usage).collect();
        for waiter in &table.queue {
            let mut places: Vec<_> =
                waiter.needs.iter().flat_map(|it| it.filter.places(live)).collect();
            places.sort_unstable();
            places.dedup();
            for place in places {
                usages[place].waiters += 1;
                usages[place].queue.push(Queued {
                    holder: waiter.terms.holder.clone(),
                    pid: waiter.process.pid,
                    waited_ms: millis(now.since(waiter.since)),
                });
            }
        }
        Ok(usages)
    }

    fn holding(&self, lease: &Lease, now: Moment) -> Holding {
        let seats: Vec<_> = lease.processes().map(|seat| self.activity(seat)).collect();
        let lapses_at = lease.lapses_at(seats.iter()).unwrap_or(now + lease.ttl());
        let ends_at = seats.iter().filter_map(|seat| seat.gate.closes_at).fold(lapses_at, Ord::min);
        Holding {
            holder: lease.terms.holder.clone(),
            fence: lease.fence,
            explicit: lease.terms.purpose != Purpose::Implicit,
            ttl_ms: lease.ttl_ms,
            left_ms: millis(ends_at.since(now)),
            held_ms: millis(now.since(lease.granted_at)),
        }
    }
}

fn usage(
    activity: &Activity,
    lease: Option<Holding>,
    upkeep: Option<Upkeep>,
    now: Moment,
) -> Usage {
    let mutation = activity.mutation();
    let state = match mutation {
        Some((_, mutation)) if mutation.overdue_at <= now => State::Unresponsive,
        Some(_) => State::Busy,
        None if activity.silent_at.is_some() => State::Unresponsive,
        None if upkeep > Some(Upkeep::Used) => State::Resetting,
        None if lease.is_some() => State::Leased,
        None => State::Free,
    };
    let mutation = mutation.map(|(command, mutation)| InFlight {
        command: command.name.clone(),
        holder: command.holder.clone(),
        running_ms: millis(now.since(mutation.sent_at)),
        left_ms: millis(command.until.since(now)),
    });
    Usage { state, lease, mutation, ..Usage::default() }
}
