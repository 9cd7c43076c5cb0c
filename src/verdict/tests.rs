use super::*;
use crate::registry::{ErrorPolicy, InstanceId, Rules};

fn error(message: &str) -> Logged {
    let place = Frame { file: "res://main.gd".into(), line: 3, function: "go".into() };
    Logged { level: "script".into(), message: message.into(), place, ..Logged::default() }
}

fn case(fate: Fate, may_end: Option<i32>) -> Case {
    Case { errors: Vec::new(), fate, may_end, is_unobserved: false }
}

fn faults(case: &Case, rules: &Rules) -> Vec<(String, bool)> {
    judge(case, rules).unwrap().into_iter().map(|it| (it.line, it.fails)).collect()
}

#[test]
fn only_the_end_that_was_asked_for_is_no_fault() {
    let ended = |status| Fate::Ended(End::Status(status));
    for (fate, may_end, failure) in [
        (Fate::Running, None, None),
        (ended(0), Some(0), None),
        (ended(3), Some(3), None),
        (Fate::Ended(End::Unknown), Some(0), None),
        (Fate::Ended(End::Stopped), None, None),
        (ended(0), None, Some("the game quit")),
        (ended(0), Some(3), Some("status 0")),
        (ended(1), Some(0), Some("status 1")),
        (Fate::Ended(End::Unknown), None, Some("crashed or quit")),
        (Fate::Crashed, Some(0), Some("crashed")),
        (Fate::Ended(End::Overdue), Some(0), Some("hung on its way out")),
        (Fate::Running, Some(0), Some("hung on its way out")),
        (Fate::Silent("no answer".into()), None, Some("hung: no answer")),
    ] {
        let all = faults(&case(fate.clone(), may_end), &Rules::default());
        let found = all.iter().find(|it| it.1).map(|it| it.0.as_str());
        assert_eq!(found.is_some(), failure.is_some(), "{fate:?} {may_end:?}");
        assert!(found.unwrap_or_default().contains(failure.unwrap_or_default()), "{found:?}");
    }
}

#[test]
fn a_holder_that_gmcp_cannot_see_may_end_its_game_but_not_crash_it() {
    let fails = |status| {
        let case = Case { is_unobserved: true, ..case(Fate::Ended(End::Status(status)), None) };
        faults(&case, &Rules::default())[0].1
    };
    assert_eq!((fails(0), fails(139)), (false, true));
}

#[test]
fn errors_are_counted_and_go_by_the_rules() {
    let warning = Logged { level: "warning".into(), ..error("leaked") };
    let errors = vec![error("a\n \x1b[2J"), warning, error("known"), error("a\n \x1b[2J")];
    let case = Case { errors, ..case(Fate::Crashed, None) };
    let rules = |errors| Rules { errors, allow_errors: vec!["^kn".into(), "crashed".into()] };
    let expected = [
        ("res://main.gd:3: a \\u{1b}[2J (2 times)".to_owned(), true),
        ("allowed: res://main.gd:3: known".into(), false),
        ("the game crashed".into(), true),
    ];
    assert_eq!(faults(&case, &rules(None)), expected);
    assert_eq!(faults(&case, &rules(Some(ErrorPolicy::Warn))), expected.map(|it| (it.0, false)));
    let ignored = faults(&case, &rules(Some(ErrorPolicy::Ignore)));
    assert_eq!(ignored, [("the game crashed".to_owned(), false)]);
}

#[test]
fn evidence_stays_in_its_folder_and_is_never_written_over() {
    let folder = tempfile::tempdir().unwrap();
    let write = |log: &str| {
        let picture = Err(crate::Code::InstanceGone.error("gone"));
        let evidence = Evidence {
            record: None,
            calls: vec![],
            errors: vec![],
            log: vec![log.into()],
            picture,
            snapshot: None,
        };
        let failures = (0..20).map(|it| it.to_string()).collect();
        let (name, id) = ("../../\x1b]0;up".into(), InstanceId::random());
        let finding = Finding { name, id, failures, warnings: vec![], evidence: Some(evidence) };
        write_up(vec![finding], None, Some(folder.path()))
    };
    let (first, second) = (write("first"), write("second"));
    for (judged, log) in [(&first, "first\n"), (&second, "second\n")] {
        let own = judged.reports[0].folder.as_ref().unwrap();
        assert_eq!(own.parent(), Some(folder.path()));
        assert_eq!(std::fs::read_to_string(own.join("game.log")).unwrap(), log);
        assert!(!judged.text().contains('\x1b'));
    }
    assert_eq!(first.failures[9..], ["9", "and 9 more engine errors", "19"]);
}

#[test]
fn a_long_output_keeps_its_start_and_its_end() {
    let output = Ending::new(End::Unknown, &format!("first{}last", "é".repeat(1 << 20))).output;
    assert!(output.starts_with("first") && output.ends_with("last") && output.len() < 300 << 10);
}
