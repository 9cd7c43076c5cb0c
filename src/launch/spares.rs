//! The slots of an elastic pool beyond its `count`, which are filled only while they are needed.

use std::cell::Cell;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::Report;
use super::slot::{SlotSupervisor, gist};
use super::supervisor::Supervision;
use crate::error::Result;
use crate::lease::Demand;
use crate::platform::{Bell, Life, Moment};
use crate::registry::{Order, Permits, Publication, Slot, Standby};

/// How long nothing is started after a start has failed. Waiters fail meanwhile, with its cause.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// An empty slot, and its number in the pool.
struct Spare {
    copy: u16,
    slot: Slot,
}

pub struct Spares<'a> {
    shared: Supervision<'a>,
    empty: Vec<Spare>,
    /// They all share it.
    bell: Bell,
    cap: usize,
    /// The cause of the last failed start, and the end of the pause after it.
    failure: Option<(String, Moment)>,
}

impl<'a> Spares<'a> {
    /// Publishes them, so that requests wait for them from now on.
    pub fn new(shared: Supervision<'a>) -> Result<Self> {
        let plan = shared.plan;
        let cap = if plan.is_uncapped { usize::MAX } else { shared.context.settings().cap() };
        let copies = (plan.copies()..plan.most_copies()).map(|before| before + 1);
        let empty = copies.map(|copy| Spare { copy, slot: shared.new_slot(copy) }).collect();
        let mut spares = Self { shared, empty, bell: Bell::new(), cap, failure: None };
        if spares.empty.len() > cap {
            (shared.report)(Report::Note(format!(
                "warning: max is {}, but only {cap} copies can start on demand; raise \
                 GMCP_MAX_INSTANCES for more",
                plan.most_copies()
            )));
        }
        spares.publish(&[])?;
        Ok(spares)
    }

    /// Returns once every one of them has been stopped.
    pub async fn run(mut self) {
        let (shared, is_capped) = (self.shared, Cell::new(false));
        let mut filled = FuturesUnordered::new();
        loop {
            self.carry_out_stops();
            if self.empty.is_empty() && filled.is_empty() {
                return;
            }
            let (to_start, held_back) = self.meet_demand().await;
            is_capped.set(!held_back.is_empty());
            for (spare, permit) in to_start {
                filled.push(permit.during(fill(shared, spare, &is_capped)));
            }
            if self.publish(&held_back).unwrap_or(false) {
                // They have been waiting for a launch, as far as they know.
                let waiters = held_back.iter().map(|demand| &demand.waiter);
                let alive = waiters.filter(|waiter| waiter.process.life() == Life::Alive);
                alive.filter_map(|waiter| waiter.bell).for_each(|bell| bell.ring());
            }
            tokio::select! {
                _ = self.bell.wait(Publication::CHECK_EVERY) => {}
                () = shared.stop.cancelled(), if !self.empty.is_empty() => {}
                Some((spare, outcome)) = filled.next() => self.take_back(spare, outcome),
            }
        }
    }

    fn carry_out_stops(&mut self) {
        let Supervision { context, plan, stop, .. } = self.shared;
        let is_unused = |slot: &Slot| {
            slot.supervisor != context.process
                || matches!(context.registry.has_user(&slot.identity.id, None, None), Ok(false))
        };
        let is_deserted = plan.owner.is_some_and(|owner| owner.is_dead())
            && context.registry.slots().is_ok_and(|slots| slots.iter().all(is_unused));
        let ends_all = stop.is_cancelled() || is_deserted;
        let is_stopped = |spare: &mut Spare| {
            ends_all || context.registry.take_order(&spare.slot.identity.id, Order::Stop)
        };
        for spare in self.empty.extract_if(.., is_stopped) {
            context.registry.remove_slot(&spare.slot.identity.id);
        }
    }

    /// Takes out those to start now, and gives the demands that the cap holds back.
    async fn meet_demand(&mut self) -> (Vec<(Spare, Permits)>, Vec<Demand>) {
        let (context, mut to_start, mut held_back) = (self.shared.context, Vec::new(), Vec::new());
        self.failure.take_if(|failure| failure.1 <= Moment::now());
        if self.empty.is_empty() || self.failure.is_some() {
            return (to_start, held_back);
        }
        // A waiter meets the same fault, and the queue is read again within moments.
        let Ok(demands) = context.arbiter.demand().await else { return (to_start, held_back) };
        for demand in demands {
            let is_wanted = |spare: &Spare| demand.slots.contains(&spare.slot.identity.id);
            let count = self.empty.iter().filter(|spare| is_wanted(spare)).count();
            if count == 0 {
                continue;
            }
            // A later request must not take the room that an earlier one is waiting for.
            let cap = if held_back.is_empty() { self.cap } else { 0 };
            match context.registry.take_permits(count, cap) {
                Ok(Some(mut permits)) => {
                    let wanted = self.empty.extract_if(.., |spare| is_wanted(spare));
                    to_start.extend(wanted.map(|spare| (spare, permits.split_off())));
                }
                Ok(None) => held_back.push(demand),
                Err(error) => self.pause(gist(&error)),
            }
        }
        for (Spare { slot, .. }, _) in &mut to_start {
            slot.standby = Some(Standby::Started);
            // At once, or the next look at the queue would count it as spare again.
            let _ = context.registry.write_slot(slot);
        }
        (to_start, held_back)
    }

    /// Brings the records of the empty slots up to date. True if that changed any.
    fn publish(&mut self, held_back: &[Demand]) -> Result<bool> {
        let (registry, mut has_changed) = (&self.shared.context.registry, false);
        let failure = self.failure.as_ref().map(|failure| failure.0.clone());
        for Spare { copy, slot } in &mut self.empty {
            // A request that counted on one that the cap can never allow would block the queue.
            let uncounted = if self.shared.plan.on_demand { 0 } else { self.shared.plan.copies() };
            let is_allowed = usize::from(*copy - uncounted) <= self.cap;
            let is_held_back = held_back.iter().any(|it| it.slots.contains(&slot.identity.id));
            let may_start = is_allowed && !is_held_back;
            let standby = Some(if may_start { Standby::Spare } else { Standby::Capped(self.cap) });
            let due = (standby, failure.clone(), self.bell.port());
            if (slot.standby, slot.failure.clone(), slot.bell) != due
                || registry.slot(&slot.identity.id)?.is_none()
            {
                let (refills, (standby, failure, bell)) = (is_allowed && failure.is_none(), due);
                // Changed only once it is written, so that a failed write is made again.
                let written = Slot { standby, failure, bell, refills, ..slot.clone() };
                registry.write_slot(&written)?;
                (*slot, has_changed) = (written, true);
            }
        }
        Ok(has_changed)
    }

    fn take_back(&mut self, spare: Spare, outcome: Result<Option<i32>>) {
        match outcome {
            Ok(Some(_)) => {
                return self.shared.context.registry.remove_slot(&spare.slot.identity.id);
            }
            Ok(None) => {}
            Err(error) => self.pause(gist(&error)),
        }
        self.empty.push(spare);
        self.empty.sort_by_key(|spare| spare.copy);
        let _ = self.publish(&[]);
    }

    /// The copies are alike, so no other would start either.
    fn pause(&mut self, cause: String) {
        self.failure = Some((cause, Moment::now() + PAUSE_AFTER_FAILURE));
    }
}

async fn fill(
    shared: Supervision<'_>,
    Spare { copy, slot }: Spare,
    is_capped: &Cell<bool>,
) -> (Spare, Result<Option<i32>>) {
    let mut supervisor = SlotSupervisor::new(shared, copy, slot, Some(is_capped));
    let outcome = supervisor.refill().await;
    if let Err(error) = &outcome {
        supervisor.warn(gist(error));
    }
    (Spare { copy, slot: supervisor.slot }, outcome)
}
