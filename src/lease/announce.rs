//! Making a step's changes known: lines for the journal, and bells for those concerned.

use super::rules::{Change, Request, Wanted};
use super::table::{Ending, Lease, Purpose, Table, Terms, Waiter};
use crate::platform::Life;
use crate::registry::{Event, Facts, Happening, Instance};

pub fn events(changes: &[Change], live: &[Instance]) -> Vec<Event> {
    let event = |what, terms: &Terms, instance: Option<&Facts>| Event {
        holder: Some(terms.holder.clone()),
        lease: Some(terms.handle.tag()),
        explicit: terms.purpose == Purpose::Explicit,
        ..Event::new(what, instance)
    };
    let of_waiter = |what, waiter: &Waiter| {
        let matches: Vec<_> = waiter.needs.iter().flat_map(|it| it.filter.select(live)).collect();
        let only = matches.first().filter(|_| matches.len() == 1).map(|it| it.facts());
        let needs: Vec<_> = waiter.needs.iter().map(ToString::to_string).collect();
        let detail = only.is_none().then(|| needs.join(" and "));
        let wanted = waiter.needs.iter().filter(|_| only.is_none()).map(|it| it.filter.clone());
        vec![Event { detail, wanted: wanted.collect(), ..event(what, &waiter.terms, only) }]
    };
    let of_lease = |what, lease: &Lease, detail: Option<String>| {
        let seats = lease.seats.iter().map(|seat| event(what, &lease.terms, Some(&seat.facts)));
        Vec::from_iter(seats.map(|it| Event {
            fence: Some(lease.fence.0),
            detail: detail.clone(),
            ..it
        }))
    };
    let granted_now = |waiter: &Waiter| {
        changes
            .iter()
            .any(|it| matches!(it, Change::Granted(lease, _) if lease.terms == waiter.terms))
    };
    let events = changes.iter().flat_map(|change| match change {
        Change::Queued(waiter) if !granted_now(waiter) => of_waiter(Happening::Wait, waiter),
        Change::Left(waiter) => of_waiter(Happening::GiveUp, waiter),
        Change::Granted(lease, _) => of_lease(Happening::Grant, lease, None),
        Change::Ended(lease, ending) => {
            let what =
                if *ending == Ending::Released { Happening::Release } else { Happening::Loss };
            of_lease(what, lease, Some(ending.to_string()))
        }
        Change::Queued(_) | Change::Upkeep(..) => Vec::new(),
    });
    events.collect()
}

impl Waiter {
    /// Tells it to look again.
    pub fn ring(&self) {
        if let Some(bell) = self.bell.filter(|_| self.process.life() == Life::Alive) {
            bell.ring();
        }
    }
}

/// Wakes those who were granted, those now first in a line, and supervisors with work to do.
/// The rest of the queue sleeps on.
pub fn ring(changes: &[Change], table: &Table, wanted: &Wanted, request: Request<'_>) {
    let ring = |waiter: &Waiter| {
        let is_caller = matches!(request, Request::Ask(caller) if caller.terms == waiter.terms);
        if !is_caller {
            waiter.ring();
        }
    };
    for change in changes {
        match change {
            Change::Granted(_, waiter) => ring(waiter),
            Change::Upkeep(instance, pool) if instance.life() == Life::Alive => {
                pool.bell.into_iter().for_each(|bell| bell.ring());
            }
            _ => {}
        }
    }
    if changes.iter().any(|change| !matches!(change, Change::Queued(_))) {
        let is_first = |waiter: &&Waiter| wanted.values().any(|it| it.0 == waiter.terms.handle);
        // With nothing wanted, the instances may have ended: each waiter then wakes the next.
        let head = table.queue.first().filter(|head| !is_first(head));
        table.queue.iter().filter(is_first).chain(head).for_each(ring);
    }
}
