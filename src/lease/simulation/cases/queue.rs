//! Which instance a request gets, on what terms, and what keeps it waiting.

use super::*;
use crate::lease::rules::SHUNNED_FOR;
use crate::lease::table::Table;

#[test]
fn an_instance_that_was_silent_is_shunned_for_a_while_and_then_the_last_choice() {
    let mut case = Case::new(&[A, B], None);
    case.act(A, Action::NoteSilence(true));
    assert_eq!((case.ask("first", &[any()]), case.ask("second", &[any()])), (vec![B], vec![]));
    case.mutate(B, "first");
    case.pass(SHUNNED_FOR.as_millis() as u64 - 1);
    assert_eq!(case.held_by("second"), []);
    case.pass(1);
    assert_eq!(case.held_by("second"), [A]);
}

#[test]
fn it_is_granted_at_once_to_a_request_that_nothing_else_could_serve() {
    let mut case = Case::new(&[A, B], None);
    case.act(A, Action::NoteSilence(true));
    assert_eq!(case.ask("first", &[only(A)]), [A]);
}

#[test]
fn an_instance_whose_record_is_locked_is_neither_granted_nor_taken_away() {
    let mut case = Case::new(&[A, B], None);
    case.memory.frozen.insert(A);
    assert_eq!(case.ask("first", &[any()]), [B]);
    case.release("first");
    case.memory.frozen.clear();
    case.ask("both", &[any(), any()]);
    case.memory.frozen.insert(A);
    case.ask("next", &[only(B)]);
    case.pass(2 * TTL_MS);
    assert_eq!(case.held_by("both"), [A, B]);
}

#[test]
fn an_instance_that_has_ended_since_it_was_listed_is_not_granted() {
    let mut case = Case::new(&[A, B], None);
    case.memory.dead.insert(A.pid);
    assert_eq!(case.ask("first", &[any()]), [B]);
}

#[test]
fn a_lease_ends_with_the_last_of_its_instances() {
    let mut case = Case::new(&[A, B], None);
    case.ask("both", &[any(), any()]);
    for (instance, held) in [(A, 2), (B, 0)] {
        case.end(instance);
        case.step(Operation::Look(vec![instance]));
        assert_eq!(case.held_by("both").len(), held);
    }
}

#[test]
fn one_that_is_only_missing_from_the_listing_keeps_its_lease() {
    let mut case = Case::new(&[A], None);
    case.ask("first", &[any()]);
    case.memory.live.clear();
    case.step(Operation::Look(vec![A]));
    assert_eq!(case.held_by("first"), [A]);
}

#[test]
fn a_request_that_is_amended_keeps_its_place_and_one_that_is_repeated_changes_nothing() {
    let mut case = Case::new(&[A, B], None);
    let holder = case.waiter("holder", Purpose::Explicit, &[any(), any()]);
    case.step(Operation::Ask(holder.clone()));
    assert_eq!(case.step(Operation::Ask(holder)), []);
    case.ask("first", &[only(A)]);
    case.ask("second", &[only(B)]);
    case.ask("first", &[only(B)]);
    case.release("holder");
    assert_eq!((case.held_by("first"), case.held_by("second")), (vec![B], vec![]));
}

#[test]
fn a_request_is_dropped_after_its_deadline_but_always_gets_one_look() {
    let mut case = Case::new(&[A], None);
    case.pass(1);
    let late =
        Waiter { until: Some(Moment(0)), ..case.waiter("late", Purpose::Explicit, &[any()]) };
    case.step(Operation::Ask(late));
    assert_eq!(case.held_by("late"), [A]);
    let until = Some(case.memory.now + Duration::from_millis(5));
    case.step(Operation::Ask(Waiter { until, ..case.waiter("next", Purpose::Explicit, &[any()]) }));
    for (ms, waiting) in [(5, 1), (1, 0)] {
        case.pass(ms);
        assert_eq!(case.memory.table.queue.len(), waiting);
    }
}

#[test]
fn a_lease_has_the_ttl_that_was_asked_for_or_the_longest_that_is_published() {
    for (asked, published, ttl_ms) in
        [(Some(5), [7, 9], 5), (None, [7, 9], 9), (None, [0, 0], 8000)]
    {
        let mut case = Case::new(&[A, B], None);
        for (instance, ms) in case.memory.live.iter_mut().zip(published) {
            instance.entry.settings.lease_ttl_ms = Some(ms);
        }
        let waiter = case.waiter("x", Purpose::Explicit, &[any(), any()]);
        case.step(Operation::Ask(Waiter { ttl_ms: asked, ..waiter }));
        assert_eq!(case.memory.table.leases[0].ttl_ms, ttl_ms);
    }
}

#[test]
fn fences_rise_within_one_moment_and_one_far_ahead_shows_a_boot() {
    for (last, next) in [(3, 1000), (1000, 1001), (101_000, 101_001), (101_001, 101_002)] {
        let mut table = Table { last_fence: Fence(last), ..Table::default() };
        assert_eq!(table.is_from_earlier_boot(0, Moment(1000)), last > 101_000);
        assert_eq!(table.next_fence(Moment(1000)), Fence(next));
    }
}

#[test]
fn only_a_request_for_several_has_the_slots_read() {
    let case = Case::new(&[], None);
    let is_large = |needs: &[Need]| case.waiter("ann", Purpose::Explicit, needs).is_large();
    assert!(!is_large(&[any()]));
    assert!(is_large(&[any(), any()]) && is_large(&[Need { count: 2, ..any() }]));
}

#[test]
fn each_large_request_keeps_what_it_needs_and_no_more() {
    const C: Process = process(3);
    for (large, left_over) in [(&["ann"][..], &[B][..]), (&["ann", "bob"], &[])] {
        let mut case = Case::new(&[A, B, C], None);
        case.ask("holder", &[only(C)]);
        large.iter().for_each(|holder| assert_eq!(case.ask(holder, &[only(C), any()]), []));
        assert_eq!(case.ask("small", &[any()]), left_over);
    }
}
