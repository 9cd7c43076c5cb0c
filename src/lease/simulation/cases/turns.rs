//! The order of commands on one instance, and what they leave in its record.

use super::*;
use crate::lease::{Activity, Blocked};

fn held() -> Case {
    let mut case = Case::new(&[A], None);
    case.ask("holder", &[any()]);
    case
}

fn behind(command: &Command) -> Option<CommandId> {
    Some(command.id.clone())
}

/// Whom `command` has to wait for.
fn enter(case: &mut Case, command: &Command, arrived: u64) -> Option<CommandId> {
    match case.enter(A, command, arrived).outcome {
        Err(Blocked::Behind(other)) => Some(other.id),
        outcome => outcome.map(|_| None).unwrap(),
    }
}

fn leave(case: &mut Case, leaving: Leaving) -> Activity {
    case.act(A, Action::Leave(leaving)).record
}

#[test]
fn commands_take_turns_in_the_order_in_which_they_arrived() {
    let mut case = held();
    let [running, early, late, twin] = [(); 4].map(|()| case.command("holder"));
    assert_eq!(enter(&mut case, &running, 1), None);
    for (command, arrived) in [(&late, 3), (&early, 2), (&twin, 3)] {
        assert_eq!(enter(&mut case, command, arrived), behind(&running));
    }
    assert_eq!(case.memory.records[&A].next_in_line(), None);
    let record = leave(&mut case, leaving(&running));
    assert_eq!(record.next_in_line().map(|it| &it.command.id), Some(&early.id));
    let beside = Command { alone: false, ..case.command("holder") };
    assert_eq!(enter(&mut case, &beside, 9), None);
    assert_eq!(enter(&mut case, &twin, 3), behind(&early));
    leave(&mut case, leaving(&early));
    assert_eq!(enter(&mut case, &twin, 3), behind(&late));
    leave(&mut case, leaving(&twin));
    assert_eq!(enter(&mut case, &late, 3), None);
    assert_eq!(case.memory.records[&A].line, []);
}

#[test]
fn a_place_in_line_is_lost_by_silence_by_death_and_with_the_lease() {
    let losses: [fn(&mut Case); 3] =
        [|it| it.pass(1), |it| it.end(process(7)), |it| drop(it.release("holder"))];
    for lose in losses {
        let mut case = held();
        let running = case.mutate(A, "holder");
        let waiting = Command { sender: process(7), ..case.command("holder") };
        assert_eq!(enter(&mut case, &waiting, 1), behind(&running));
        case.pass(1999);
        case.ask("other", &[any()]);
        assert_eq!(case.act(A, Action::NoteSilence(false)).record.line.len(), 1);
        lose(&mut case);
        assert_eq!(case.act(A, Action::NoteSilence(false)).record.line, []);
    }
}

#[test]
fn the_scene_is_the_holders_own_and_goes_with_its_lease() {
    let mut case = held();
    let to = |command: &Command, scene: &str| Leaving {
        scene: Some(Some(scene.into())),
        ..leaving(command)
    };
    let (own, bare) = (case.command("holder"), case.command("nobody"));
    leave(&mut case, to(&own, "own"));
    leave(&mut case, to(&bare, "of a reader"));
    leave(&mut case, Leaving { unanswered: true, ..to(&own, "perhaps") });
    case.ask("next", &[any()]);
    assert_eq!(case.memory.records[&A].scene.as_deref(), Some("own"));
    case.release("holder");
    assert_eq!(leave(&mut case, to(&own, "too late")).scene, None);
    case.release("next");
    assert_eq!(leave(&mut case, to(&bare, "of a reader")).scene, None);
}

#[test]
fn only_an_answer_ends_an_instances_silence() {
    for (heard, unanswered, is_in_doubt) in
        [(true, false, false), (true, true, true), (false, false, true)]
    {
        let mut case = held();
        case.act(A, Action::NoteSilence(true));
        let leaving = Leaving { heard, unanswered, ..leaving(&case.command("holder")) };
        assert_eq!(leave(&mut case, leaving).silent_at.is_some(), is_in_doubt);
    }
}

#[test]
fn after_a_break_the_next_holder_is_told_and_forces_its_first_mutation() {
    let mut case = held();
    case.mutate(A, "holder");
    case.step(Operation::Break { instance: A, by: "a person".into() });
    case.ask("next", &[any()]);
    let [plain, forced, later] = [(); 3].map(|()| case.command("next"));
    let notice = case.enter(A, &plain, 1).record.notice.unwrap();
    assert!(notice.starts_with(r#"a person cleared the mutation "move" of holder"#), "{notice}");
    assert!(leave(&mut case, leaving(&plain)).force);
    for (command, forced) in [(&forced, true), (&later, false)] {
        assert_eq!(case.enter(A, command, 1).record.notice, None);
        assert!(!leave(&mut case, Leaving { forced, ..leaving(command) }).force);
    }
}

#[test]
fn a_damaged_record_keeps_everyone_out_until_the_instance_has_been_asked() {
    let mut case = held();
    case.pass(5 * TTL_MS);
    case.memory.records.insert(A, Activity::lost(case.memory.now, CLIENT));
    case.ask("next", &[any()]);
    assert_eq!(case.held_by("holder"), [A]);
    case.pass(TTL_MS);
    assert_eq!((case.held_by("holder"), case.held_by("next")), (vec![], vec![]));
    let orphan = case.act(A, Action::Adopt(process(7))).outcome.unwrap().unwrap();
    assert_eq!(case.act(A, Action::Adopt(process(8))).outcome, Ok(None));
    leave(&mut case, leaving(&orphan));
    case.pass(0);
    assert_eq!(case.held_by("next"), [A]);
}

#[test]
fn the_last_eight_holders_are_remembered() {
    let mut case = Case::new(&[A], None);
    for holder in "0123456789".split_inclusive(|_| true) {
        case.ask(holder, &[any()]);
        case.release(holder);
    }
    let drivers = case.memory.records[&A].drivers.iter().map(|it| it.1.as_str());
    assert_eq!(String::from_iter(drivers), "23456789");
}

#[test]
fn an_implicit_holder_starts_nothing_once_another_has_waited_for_a_ttl() {
    let mut case = Case::new(&[A], None);
    case.ask_as("holder", Purpose::Implicit, &[any()]);
    let running = case.mutate(A, "holder");
    case.ask("next", &[any()]);
    case.pass(TTL_MS);
    let read = Command { alone: false, ..case.command("holder") };
    assert_eq!(case.enter(A, &read, 1).outcome, Err(Blocked::Gate));
    assert_eq!(case.act(A, Action::Advance(running)).outcome, Ok(None));
}

#[test]
fn a_lease_has_a_whole_ttl_after_the_death_of_the_only_game_that_it_drove() {
    let mut case = Case::new(&[A, B], None);
    assert_eq!(case.ask("holder", &[any(), any()]), [A, B]);
    case.ask("next", &[only(B)]);
    let command = case.mutate(A, "holder");
    case.pass(TTL_MS * 2);
    case.act(A, Action::Leave(leaving(&command)));
    case.end(A);
    case.memory.records.remove(&A);
    case.pass(1);
    case.pass(TTL_MS - 1);
    assert_eq!(case.held_by("next"), []);
    case.pass(1);
    assert_eq!(case.held_by("next"), [B]);
}
