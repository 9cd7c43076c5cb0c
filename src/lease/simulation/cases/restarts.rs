use super::*;
use crate::lease::{LeasedInstance, Restart};

const SUPERVISOR: Process = process(50);

/// `A` is held, another waits, and its supervisor has ended it for a restart.
fn restarting() -> Case {
    let mut case = Case::pool(&[A], true);
    assert_eq!(case.ask("holder", &[any()]), [A]);
    assert_eq!(case.ask("next", &[any()]), []);
    case.step(Operation::Restart(Restart::Begin { instance: A, supervisor: SUPERVISOR }));
    case.pass(TTL_MS * 2);
    assert_eq!(case.held_by("holder"), [A]);
    case.end(A);
    case.pass(TTL_MS * 2);
    case
}

/// Whether `B` took the place of `A` in a lease, before it was published.
fn finish(case: &mut Case) -> bool {
    let new = Case::pool(&[B], true).memory.live.remove(0);
    let (successor, now) = (LeasedInstance::of(&new).into(), case.memory.now);
    let changes =
        case.step(Operation::Restart(Restart::Finish { processes: [A, B], successor, now }));
    case.memory.live.push(new);
    changes.iter().any(|change| matches!(change, Change::Reseated(..)))
}

#[test]
fn a_restart_keeps_the_lease_and_its_fence_however_long_it_takes() {
    let mut case = restarting();
    let fence = case.fence("holder");
    assert!(finish(&mut case));
    case.pass(TTL_MS / 2);
    assert_eq!((case.held_by("holder"), case.fence("holder")), (vec![B], fence));
    let command = case.mutate(B, "holder");
    case.act(B, Action::Leave(leaving(&command)));
    case.release("holder");
    assert_eq!((case.held_by("next"), case.due(B)), (vec![], Some(Maintenance::Reset)));
}

#[test]
fn a_lease_ends_if_its_restart_fails_or_its_supervisor_dies() {
    let mut case = restarting();
    case.step(Operation::Restart(Restart::GiveUp(A)));
    assert_eq!(case.held_by("holder"), []);
    let mut case = restarting();
    case.end(SUPERVISOR);
    case.pass(1);
    assert_eq!(case.held_by("holder"), []);
}

#[test]
fn a_later_holder_does_not_inherit_a_restart() {
    let mut case = Case::new(&[A], None);
    case.ask("holder", &[any()]);
    case.step(Operation::Restart(Restart::Begin { instance: A, supervisor: SUPERVISOR }));
    case.release("holder");
    assert_eq!(case.ask("next", &[any()]), [A]);
    assert!(!finish(&mut case));
}
