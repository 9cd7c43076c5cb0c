//! How each instance is being used, for people and agents to read. It shows no handle.

use std::collections::HashMap;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use super::activity::Activity;
use super::step::{Known, step, sweep_of};
use super::storage::{Fault, Storage};
use super::store::Store;
use super::table::{Fence, Lease, Maintenance, Purpose};
use crate::error::Result;
use crate::platform::Moment;
use crate::registry::Instance;
use crate::text::millis;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[display(rename_all = "snake_case")]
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
    /// It is in another network namespace, so nothing here can drive it or tell its death.
    Unreachable,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holding {
    pub holder: String,
    pub fence: Fence,
    pub explicit: bool,
    pub ttl_ms: u64,
    /// Zero once it has lapsed.
    pub left_ms: u64,
    pub held_ms: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    /// It is its pool's, for a reset.
    #[serde(skip)]
    pub is_reset: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Queued {
    pub holder: String,
    pub pid: u32,
    pub waited_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InFlight {
    pub command: String,
    pub holder: String,
    pub running_ms: u64,
    /// Until the watchdog clears it.
    pub left_ms: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub state: State,
    pub lease: Option<Holding>,
    pub mutation: Option<InFlight>,
    pub waiters: usize,
    #[serde(default, skip_serializing)]
    pub queue: Vec<Queued>,
}

impl Store {
    /// Clears the table of the dead, given that `live` are all the instances there are.
    pub fn sweep(&mut self, live: &[Instance]) -> Result<(), Fault> {
        self.read_table()?;
        // An instance in another PID namespace that ends in good order leaves no proof, only no
        // entry. A reload may look the same, so its lease is given until it lapses.
        for lease in &self.table().leases {
            let is_unlisted = |seat| live.iter().all(|instance| instance.process != seat);
            let seats = lease.instances().iter().map(|seat| seat.process);
            let ended = Vec::from_iter(seats.filter(|&it| it.is_foreign() && is_unlisted(it)));
            if !ended.is_empty() && self.holding(lease, Moment::now())?.left_ms == 0 {
                ended.into_iter().for_each(|seat| self.registry.note_ended(seat));
            }
        }
        match sweep_of(self) {
            Some(sweep) => step(self, &sweep, Known::All(live)).map(drop),
            None => Ok(()),
        }
    }

    pub fn first_waiter(&mut self) -> Result<Option<Moment>, Fault> {
        self.read_table()?;
        Ok(self.table().queue.first().map(|waiter| waiter.since))
    }

    /// The usage of each of `live`, in that order.
    pub fn overview(&mut self, live: &[Instance]) -> Result<Vec<Usage>, Fault> {
        // Sweeping is a courtesy: the answer is the same if it fails.
        let _ = self.sweep(live);
        self.repair_table()?;
        let (table, now) = (self.table(), Moment::now());
        let stands = |it: &&Lease| !it.terms.tied_to.is_some_and(|holder| self.is_dead(holder));
        let leases = table.leases.iter().filter(stands);
        let leases: HashMap<_, _> =
            leases.flat_map(|it| it.processes().map(move |seat| (seat, it))).collect();
        let usage = |instance: &Instance| {
            let holding = leases.get(&instance.process).map(|lease| self.holding(lease, now));
            let is_due = table.upkeep.get(&instance.process) > Some(&Maintenance::Used);
            Ok(usage(&self.activity(instance.process)?, holding.transpose()?, is_due, now))
        };
        let mut usages = live.iter().map(usage).collect::<Result<Vec<_>>>()?;
        for waiter in table.queue.iter().filter(|waiter| !self.is_dead(waiter.process)) {
            for place in waiter.places(live) {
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

    pub fn resources(&mut self) -> Result<Vec<(String, Holding, bool)>, Fault> {
        self.read_table()?;
        let stands = |it: &&Lease| !it.terms.tied_to.is_some_and(|holder| self.is_dead(holder));
        let mut held = Vec::new();
        for lease in self.table().leases.iter().filter(stands) {
            for seat in lease.resources() {
                held.push((
                    seat.identity.name.clone(),
                    self.holding(lease, Moment::now())?,
                    lease.instances().is_empty(),
                ));
            }
        }
        Ok(held)
    }

    fn holding(&self, lease: &Lease, now: Moment) -> Result<Holding> {
        let seats = lease.processes().map(|it| self.activity(it)).collect::<Result<Vec<_>>>()?;
        let lapses_at = lease.lapses_at(seats.iter()).unwrap_or(now + lease.ttl());
        let ends_at = seats.iter().filter_map(|seat| seat.gate.closes_at).fold(lapses_at, Ord::min);
        Ok(Holding {
            holder: lease.terms.holder.clone(),
            fence: lease.fence,
            explicit: lease.terms.purpose != Purpose::Implicit,
            ttl_ms: lease.ttl_ms,
            left_ms: millis(ends_at.since(now)),
            held_ms: millis(now.since(lease.granted_at)),
            resources: lease.resources().iter().map(|seat| seat.identity.name.clone()).collect(),
            is_reset: lease.terms.purpose == Purpose::Maintenance,
        })
    }
}

fn usage(activity: &Activity, lease: Option<Holding>, is_reset_due: bool, now: Moment) -> Usage {
    let mutation = activity.mutation();
    let state = match mutation {
        Some((_, mutation)) if mutation.overdue_at <= now => State::Unresponsive,
        Some(_) => State::Busy,
        None if activity.silent_at.is_some() => State::Unresponsive,
        None if is_reset_due => State::Resetting,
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
