//! Making a step's changes known: lines for the journal, and bells for those concerned.

use super::activity::{Activity, Command};
use super::rules::{Change, Operation};
use super::step::Outcome;
use super::table::{Ending, Lease, LeasedInstance, Purpose, Terms, Waiter};
use crate::platform::{BellPort, Process};
use crate::registry::{Event, EventKind, Identity, Instance};

pub fn events(changes: &[Change], live: &[Instance]) -> Vec<Event> {
    let event = |what, terms: &Terms, instance: Option<&Identity>| Event {
        holder: Some(terms.holder.clone()),
        lease: Some(terms.handle.tag()),
        explicit: terms.purpose == Purpose::Explicit,
        ..Event::new(what, instance)
    };
    let of_waiter = |what, waiter: &Waiter| {
        let matches: Vec<_> = waiter.needs.iter().flat_map(|it| it.filter.select(live)).collect();
        let only = matches.first().filter(|_| matches.len() == 1).map(|it| it.identity());
        let needs: Vec<_> = waiter.needs.iter().map(ToString::to_string).collect();
        let detail = only.is_none().then(|| needs.join(" and "));
        let wanted = waiter.needs.iter().filter(|_| only.is_none()).map(|it| it.filter.clone());
        vec![Event { detail, wanted: wanted.collect(), ..event(what, &waiter.terms, only) }]
    };
    let of_lease = |what, lease: &Lease, ending: Option<&Ending>| {
        let of_seat = |seat: &LeasedInstance| Event {
            fence: Some(lease.fence.0),
            cause: ending.and_then(Ending::cause),
            detail: ending.map(Ending::to_string),
            ..event(what, &lease.terms, Some(&seat.identity))
        };
        lease.seats.iter().map(of_seat).collect()
    };
    let granted_now = |waiter: &Waiter| {
        changes.iter().any(|it| matches!(it, Change::Granted(to, _) if to.terms == waiter.terms))
    };
    let events = changes.iter().flat_map(|change| match change {
        Change::Queued(waiter) if !granted_now(waiter) => of_waiter(EventKind::Wait, waiter),
        Change::Left(waiter) => of_waiter(EventKind::GiveUp, waiter),
        Change::Granted(lease, _) => of_lease(EventKind::Grant, lease, None),
        Change::Ended(lease, ending) => {
            let what = if ending.cause().is_some() { EventKind::Loss } else { EventKind::Release };
            of_lease(what, lease, Some(ending))
        }
        Change::Reseated(lease, old) if !lease.covers(old.process) => {
            let new = lease.seats.iter().filter(|seat| seat.aliases.contains(&old.identity.id));
            let both =
                [(EventKind::Release, old)].into_iter().chain(new.map(|it| (EventKind::Grant, it)));
            let of_seat = |(what, seat): (_, &LeasedInstance)| Event {
                fence: Some(lease.fence.0),
                detail: Some("its holder restarted it".into()),
                ..event(what, &lease.terms, Some(&seat.identity))
            };
            both.map(of_seat).collect()
        }
        Change::Queued(_) | Change::Amended(_) | Change::Maintenance(..) => Vec::new(),
        Change::Reseated(..) | Change::Outlived(_) => Vec::new(),
    });
    events.collect()
}

/// The events for mutations that have been cleared from `record` without a reply.
pub fn given_up(mutations: Vec<Command>, record: &Activity, of: Option<&Identity>) -> Vec<Event> {
    let event = |command: Command| Event {
        holder: Some(command.holder),
        fence: command.fence.map(|fence| fence.0),
        detail: record.notice.clone(),
        ..Event::new(EventKind::Watchdog, of)
    };
    mutations.into_iter().map(event).collect()
}

/// Who has to wake: those who were granted, those now first in a line, and supervisors with work
/// to do. The rest of the queue sleeps on.
pub fn bells(outcome: &Outcome, operation: &Operation) -> Vec<(Process, BellPort)> {
    let Outcome { changes, table, wanted, .. } = outcome;
    let of_waiter = |waiter: &Waiter| match operation {
        Operation::Ask(asker) if asker.terms == waiter.terms => None,
        _ => Some((waiter.process, waiter.bell?)),
    };
    let of_change = |change: &Change| match change {
        Change::Granted(_, waiter) => of_waiter(waiter),
        Change::Maintenance(instance, pool) => Some((*instance, pool.bell?)),
        _ => None,
    };
    let mut bells: Vec<_> = changes.iter().filter_map(of_change).collect();
    if changes.iter().any(|change| !matches!(change, Change::Queued(_))) {
        let is_first = |waiter: &&Waiter| wanted.values().any(|it| it.0 == waiter.terms.handle);
        // With nothing wanted, the instances may have ended: each waiter then wakes the next.
        let head = table.queue.first().filter(|head| !is_first(head));
        bells.extend(table.queue.iter().filter(is_first).chain(head).filter_map(of_waiter));
    }
    bells
}
