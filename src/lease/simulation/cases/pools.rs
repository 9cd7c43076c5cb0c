//! What stands between a pooled instance and its next holder.

use super::*;
use crate::lease::Maintenance::{Recycle, Reset, Used};

fn calls_supervisor(changes: &[Change]) -> bool {
    changes.iter().any(|change| matches!(change, Change::Maintenance(..)))
}

#[test]
fn how_a_lease_ends_decides_what_is_due() {
    let broken = Operation::Break { instance: A, by: "a person".into() };
    for (resets, purpose, ending, due) in [
        (true, Purpose::Explicit, Operation::Release(handle("x")), Some(Reset)),
        (true, Purpose::Explicit, broken, Some(Reset)),
        (true, Purpose::Implicit, Operation::Release(handle("x")), Some(Used)),
        (true, Purpose::Explicit, Operation::Return(handle("x")), None),
        (false, Purpose::Explicit, Operation::Release(handle("x")), None),
        (false, Purpose::Explicit, Operation::Abandon(handle("x")), Some(Recycle)),
    ] {
        let mut case = Case::pool(&[A], resets);
        case.ask_as("x", purpose, &[any()]);
        let changes = case.step(ending.clone());
        assert_eq!(
            (case.due(A), calls_supervisor(&changes)),
            (due, due > Some(Used)),
            "{ending:?}"
        );
    }
}

#[test]
fn the_next_holder_waits_for_the_reset() {
    let mut case = Case::pool(&[A], true);
    case.ask("first", &[any()]);
    case.release("first");
    let changes = case.step(Operation::Ask(case.waiter("next", Purpose::Explicit, &[any()])));
    assert!(case.held_by("next").is_empty() && !calls_supervisor(&changes));
    case.reset(A);
    assert_eq!((case.held_by("next"), case.due(A)), (vec![A], None));
}

#[test]
fn bare_commands_go_on_without_a_reset_until_someone_asks_for_a_lease() {
    let mut case = Case::pool(&[A], true);
    for holder in ["first", "second"] {
        assert_eq!(case.ask_as(holder, Purpose::Implicit, &[any()]), [A]);
        case.release(holder);
    }
    assert_eq!((case.ask("test", &[any()]), case.due(A)), (vec![], Some(Reset)));
}

#[test]
fn a_bare_command_that_has_to_wait_asks_for_no_reset() {
    let mut case = Case::pool(&[A], true);
    case.ask_as("first", Purpose::Implicit, &[any()]);
    case.release("first");
    case.mutate(A, "a writer of files");
    assert_eq!(
        (case.ask_as("next", Purpose::Implicit, &[any()]), case.due(A)),
        (vec![], Some(Used))
    );
}

#[test]
fn a_silent_copy_is_granted_only_to_its_supervisor_until_it_has_answered() {
    let mut case = Case::pool(&[A, B], false);
    case.ask("first", &[only(A)]);
    case.act(A, Action::NoteSilence(true));
    case.release("first");
    assert_eq!((case.ask("second", &[any()]), case.ask("third", &[any()])), (vec![B], vec![]));
    assert_eq!(case.ask_as("supervisor", Purpose::Maintenance, &[only(A)]), [A]);
    case.act(A, Action::NoteSilence(false));
    case.step(Operation::Return(handle("supervisor")));
    assert_eq!((case.held_by("third"), case.due(A)), (vec![A], None));
}

#[test]
fn a_lease_that_continues_neither_waits_for_a_reset_nor_causes_one() {
    let mut case = Case::pool(&[A], true);
    case.ask_as("agent", Purpose::Implicit, &[any()]);
    case.release("agent");
    let mut waiter = case.waiter("agent", Purpose::Explicit, &[only(A)]);
    waiter.terms.continues = true;
    case.step(Operation::Ask(waiter));
    assert_eq!(case.held_by("agent"), [A]);
    case.release("agent");
    assert_eq!(case.due(A), Some(Used));
    assert_eq!((case.ask("test", &[any()]), case.due(A)), (vec![], Some(Reset)));
}

#[test]
fn a_lapsed_lease_on_a_silent_copy_ends_so_that_it_can_be_examined() {
    let mut case = Case::pool(&[A, B], false);
    case.ask("first", &[only(A)]);
    case.ask("other", &[only(B)]);
    case.mutate(B, "other");
    case.act(A, Action::NoteSilence(true));
    case.ask("next", &[any()]);
    case.pass(TTL_MS - 1);
    assert_eq!(case.held_by("first"), [A]);
    case.pass(1);
    assert_eq!((case.held_by("first"), case.held_by("next")), (vec![], vec![]));
    assert_eq!(case.ask_as("supervisor", Purpose::Maintenance, &[only(A)]), [A]);
}

#[test]
fn a_copy_on_which_the_watchdog_fired_is_replaced() {
    let mut case = Case::pool(&[A], false);
    case.ask("first", &[any()]);
    case.mutate(A, "first");
    case.pass(60_000);
    case.release("first");
    assert_eq!(case.due(A), Some(Recycle));
}

#[test]
fn a_reset_passes_a_waiter_that_names_the_same_instance() {
    let mut case = Case::pool(&[A], true);
    case.ask("first", &[only(A)]);
    assert_eq!(case.ask("second", &[only(A)]), []);
    case.release("first");
    case.reset(A);
    assert_eq!(case.held_by("second"), [A]);
}
