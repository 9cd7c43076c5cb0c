//! `ls --watch`, `events`, help and completions.

use serde_json::Value;

use crate::support::*;

fn events(sandbox: &Sandbox, options: &str) -> Vec<String> {
    let printed = sandbox.gmcp(&format!("events --json {options}"));
    let events = printed.ok().lines().map(|line| line.parse::<Value>().unwrap());
    let word = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    events.map(|it| format!("{} {}", word(&it["event"]), word(&it["holder"]))).collect()
}

/// `first` holds `a`, `second` waits for any game and gets `a` when `first` is killed.
fn hand_over() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sample("--name a");
    sandbox.sample("--name b");
    let (first, _) = sandbox.hold("-i a --as first");
    sandbox.acquire("-i b --as other");
    let mut second = sandbox.spawn("lease hold --as second");
    second.await_stderr("first");
    drop(first);
    second.line();
    second.finish().ok();
    sandbox
}

#[test]
fn watch_prints_each_change_into_a_pipe() {
    let sandbox = Sandbox::new();
    let mut watch = sandbox.spawn("ls --watch --json");
    assert_eq!(watch.line(), "[]");
    let game = sandbox.sample("");
    assert_eq!(watch.json_line()[0]["id"], game["id"]);
    let _call = sandbox.spawn("call --timeout 1h wait '{\"ms\":3600000}'");
    while watch.json_line()[0]["mutation"]["command"] != "wait" {}
    let _waiter = sandbox.spawn("lease hold --as patient");
    assert_eq!(watch.json_line()[0]["waiters"], 1);
    let mut table = sandbox.spawn("ls --watch");
    assert!(table.line().contains("LEFT") && table.line().contains("s wait   1: patient"));
    kill(&game["pid"]);
    while watch.line() != "[]" {}
}

#[test]
fn events_are_filtered_by_selector_and_time_and_give_away_no_handle() {
    let sandbox = hand_over();
    let story =
        ["publish -", "grant first", "wait second", "loss first", "grant second", "release second"];
    assert_eq!(events(&sandbox, "-i a"), story);
    assert_eq!(events(&sandbox, "-i b --since 1h"), ["publish -", "grant other", "wait second"]);
    assert!(events(&sandbox, "--until 1h").is_empty());
    assert!(events(&sandbox, "--since 2999-01-01T00:00:00Z").is_empty());
    sandbox.gmcp("events --since yesterday").fails(2, &["--since", "10m"]);
    let handle = sandbox.acquire("-i a");
    assert!(!sandbox.gmcp("events --json").ok().contains(&handle));
    assert!(sandbox.gmcp("events").ok().contains("first: its holder's process ended"));
}

#[test]
fn the_events_of_a_pool_include_the_waits_for_it() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name pool -n 2 -l role=client");
    sandbox.sample("--name other");
    sandbox.acquire("-i pool --count 2");
    let mut follower = sandbox.spawn("events -f -i pool --json");
    sandbox.gmcp("exec -l role=client --as hasty --wait 50ms -- GMCP ls").fails(4, &["BUSY"]);
    while follower.json_line()["event"] != "give_up" {}
    for selector in ["-i pool", "-i pool-2", "-l role=client"] {
        assert!(
            events(&sandbox, selector).ends_with(&["wait hasty".into(), "give_up hasty".into()])
        );
    }
    assert_eq!(events(&sandbox, "-i other"), ["publish -"]);
    sandbox.gmcp("events -i pool --trace trace.json").ok();
    let trace = std::fs::read_to_string(sandbox.path("work/trace.json")).unwrap();
    assert!(trace.contains("waits for 1 instance role=client"), "{trace}");
}

#[test]
fn events_follows_the_journal() {
    let sandbox = Sandbox::new();
    let mut follower = sandbox.spawn("events -f --json");
    let game = sandbox.sample("");
    assert_eq!(follower.json_line()["event"], "publish");
    kill(&game["pid"]);
    assert_eq!(follower.json_line()["event"], "death");
}

#[test]
fn the_journal_is_bounded() {
    let sandbox = Sandbox::new();
    sandbox.sample(&format!("-l padding={}", "x".repeat(30_000)));
    (0..100).for_each(|_| drop(sandbox.json("call reset")));
    let size = |name| sandbox.path(name).metadata().map_or(0, |found| found.len());
    assert!(size("registry/journal.jsonl") + size("registry/journal.1.jsonl") < 4_400_000);
    assert!((60..200).contains(&events(&sandbox, "").len()));
}

#[test]
fn a_trace_has_who_held_and_who_waited() {
    let sandbox = hand_over();
    sandbox.gmcp("events -i a --trace trace.json").ok();
    let trace: Value =
        std::fs::read_to_string(sandbox.path("work/trace.json")).unwrap().parse().unwrap();
    let spans: Vec<_> =
        trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["ph"] == "X").collect();
    let names: Vec<_> = spans
        .iter()
        .map(|span| span["name"].as_str().unwrap().split(" in ").next().unwrap())
        .collect();
    assert_eq!(names, ["first", "holds a", "waits for 1 instance", "second", "holds a"]);
    let end = |span: &Value| span["ts"].as_u64().unwrap() + span["dur"].as_u64().unwrap();
    assert!(spans[0]["tid"] == spans[3]["tid"] && Some(end(spans[0])) <= spans[3]["ts"].as_u64());
    assert_eq!(end(spans[2]), spans[4]["ts"]);
}

#[test]
fn every_command_has_an_example_and_is_completed() {
    let sandbox = Sandbox::new();
    let completions = sandbox.gmcp("completions bash").stdout;
    for hidden in ["supervise", "demo-worker", "gmcp,host"] {
        assert!(!completions.contains(hidden), "{hidden}");
    }
    assert!(completions.contains("--registry") && completions.contains("--version"));
    let mut commands = vec![String::new()];
    let mut seen = 0;
    while let Some(command) = commands.pop() {
        let help = sandbox.gmcp(&format!("{command} --help")).stdout;
        assert!(help.contains("Example"), "gmcp {command}: {help}");
        let listed = help.split("Commands:\n").nth(1).unwrap_or("").split("\n\n").next().unwrap();
        for name in listed
            .lines()
            .filter(|it| !it.starts_with("   "))
            .filter_map(|it| it.split_whitespace().next())
        {
            assert!(completions.contains(name), "{name}");
            commands.extend((name != "help").then(|| format!("{command} {name}")));
        }
        seen += 1;
    }
    assert!(seen > 25, "{seen}");
}
