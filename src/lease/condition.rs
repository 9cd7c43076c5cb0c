//! How one instance stands, for its supervisor and for a client that is about to rely on it.

use super::activity::Activity;
use super::table::{Fence, Lease, Maintenance, Purpose, Table, Waiter};
use crate::platform::{Moment, Process};
use crate::registry::Instance;

#[derive(Clone, Debug, Default)]
pub struct Condition {
    pub due: Option<Maintenance>,
    /// Its supervisor does not count.
    pub holder: Option<String>,
    /// That holder has been silent past its TTL.
    pub has_lapsed: bool,
    /// Its supervisor holds it.
    pub is_reserved: bool,
    /// A request in the queue could use it.
    pub is_awaited: bool,
    /// It has a holder, or a command whose sender waits for it.
    pub is_busy: bool,
    pub is_silent: bool,
    /// Of its last grant, which may have come and gone since the last look.
    pub last_fence: Option<Fence>,
    /// Its holder has died or the watchdog has fired, and no step has noticed yet.
    pub is_out_of_date: bool,
}

impl Condition {
    pub fn of(
        instance: &Instance,
        table: &Table,
        activity: &Activity,
        now: Moment,
        is_dead: &dyn Fn(Process) -> bool,
    ) -> Self {
        let (process, lease) = (instance.process, table.lease_on(instance.process));
        let due = table.upkeep.get(&process).copied().filter(|&due| due != Maintenance::Used);
        let is_own = |lease: &Lease| lease.terms.purpose == Purpose::Maintenance;
        let has_lapsed =
            |it: &Lease| it.lapses_at([activity].into_iter()).is_some_and(|at| at <= now);
        let awaits_it = |it: &Waiter| {
            let mut filters = it.instance_needs().iter().map(|need| &need.filter);
            filters.any(|filter| filter.may_match(process, instance.identity(), &instance.aliases))
                && it.until.is_none_or(|at| now < at)
                && !is_dead(it.process)
        };
        Self {
            due,
            holder: lease.filter(|it| !is_own(it)).map(|lease| lease.terms.holder.clone()),
            has_lapsed: lease.is_some_and(has_lapsed),
            is_reserved: lease.is_some_and(is_own),
            is_awaited: table.queue.iter().any(awaits_it),
            is_busy: lease.is_some() || activity.commands.iter().any(|it| !it.is_orphan()),
            is_silent: activity.silent_at.is_some(),
            last_fence: activity.drivers.last().map(|driver| driver.0),
            is_out_of_date: match lease {
                Some(lease) => lease.terms.tied_to.is_some_and(is_dead),
                None => {
                    let is_pooled = instance.entry.pool.is_some();
                    is_pooled && activity.tainted && due != Some(Maintenance::Recycle)
                }
            },
        }
    }

    /// Whether the supervisor of `instance` has yet to reset it, or to decide whether it goes on.
    pub fn is_in_upkeep(&self, instance: &Instance) -> bool {
        let is_in_doubt = self.is_silent && self.holder.is_none() && instance.entry.pool.is_some();
        self.due.is_some() || self.is_reserved || is_in_doubt
    }
}
