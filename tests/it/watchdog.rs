//! Mutations that get no reply.

use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::*;

const HANG: &str = "wait '{\"ms\":3600000}'";

fn hang(sandbox: &Sandbox, options: &str, grace: &str) {
    let mut call = sandbox.command(&format!("call --timeout 100ms {options} {HANG}"));
    Finished::of(call.env("GMCP_WATCHDOG_GRACE", grace)).fails(5, &["OUTCOME_UNKNOWN"]);
}

#[test]
fn a_hung_mutation_is_sent_once_and_blocks_others_until_its_deadline_and_no_longer() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    hang(&sandbox, "", "2s");
    let next = sandbox.gmcp("call --wait 2m reset");
    next.fails(0, &["watchdog cleared the mutation \"wait\""]);
    assert_eq!(sandbox.gmcp("logs").ok().matches("wait {").count(), 1);

    let journal = std::fs::read_to_string(sandbox.path("registry/journal.jsonl")).unwrap();
    let events: Vec<serde_json::Value> = journal.lines().map(|it| it.parse().unwrap()).collect();
    assert!(events.iter().any(|event| event["event"] == "watchdog"));
    // Fences are microseconds of the clock that the deadline is on.
    let grants = events.iter().filter(|event| event["event"] == "grant");
    let fences: Vec<_> = grants.map(|grant| grant["fence"].as_u64().unwrap()).collect();
    assert!(fences[1] - fences[0] >= 2_100_000, "{fences:?}");
}

#[test]
fn a_pool_is_granted_around_a_hung_instance_until_it_is_broken_free() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game -n 2");
    hang(&sandbox, "-i game-1", "1h");
    assert_eq!(sandbox.ls()[0]["state"], "unresponsive");
    sandbox.gmcp("call -i game-1 --wait 300ms reset").fails(4, &["BUSY", "\"wait\""]);
    sandbox.gmcp("call -i game-1 state").ok();
    assert_eq!(sandbox.json("lease acquire --wait 0s")["instances"][0]["name"], "game-2");
    sandbox.gmcp("lease break -i game-1").fails(0, &["cleared the mutation \"wait\""]);
    sandbox.gmcp("call -i game-1 --wait 0s reset").fails(0, &["may still take effect"]);
    assert_eq!(sandbox.ls()[0]["state"], "free");
}

#[test]
fn once_its_sender_is_gone_the_next_client_asks_whether_it_is_over() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let sender = sandbox.spawn("call --timeout 1h wait '{\"ms\":3000}'");
    wait_until("the mutation", || sandbox.gmcp("logs").ok().contains("wait {"));
    drop(sender);
    let next = sandbox.gmcp("call --wait 2m reset");
    next.ok();
    assert!(!next.stderr.contains("watchdog"), "{next:?}");
}

#[test]
fn a_plain_game_counts_as_idle_when_it_answers_a_harmless_request() {
    let sandbox = Sandbox::new();
    let fake = sandbox.fake("plain", |request, stream| match request["command"].as_str()? {
        "hang" => Some(()),
        _ => Fake::reply(request, stream, json!("done")),
    });
    sandbox.gmcp("call --timeout 1s hang").fails(5, &["OUTCOME_UNKNOWN"]);
    assert_eq!(sandbox.json("call --wait 2m next"), "done");
    assert_eq!(fake.received("hang"), 1);
}

/// Freezes `game` in the middle of a mutation, and kills the sender of that.
#[cfg(unix)]
fn freeze_with_an_orphan(sandbox: &Sandbox, game: &serde_json::Value, options: &str) {
    let id = game["id"].as_str().unwrap();
    let _sender = sandbox.spawn(&format!("call -i {id} {options} --timeout 1h {HANG}"));
    wait_until("the mutation", || sandbox.gmcp(&format!("logs -i {id}")).ok().contains("wait {"));
    signal(&game["pid"], "STOP");
}

#[cfg(unix)]
#[test]
fn a_command_learns_of_a_broken_lease_while_a_hung_game_owes_it_an_answer() {
    let sandbox = Sandbox::new();
    let hung = sandbox.sample("");
    let lease = format!("--lease {}", sandbox.acquire("--ttl 5m"));
    freeze_with_an_orphan(&sandbox, &hung, &lease);
    let mut call = sandbox.command(&format!("call {lease} --wait 1h reset"));
    let mut next = Background::of(call.env("CONNECT_TIMEOUT_MS", "3600000"));
    next.await_stderr("is busy with");
    sandbox.gmcp("lease break").ok();
    next.await_stderr("LEASE_LOST");
    signal(&hung["pid"], "CONT");
}

#[cfg(unix)]
#[test]
fn a_waiter_takes_another_game_while_a_hung_one_owes_it_an_answer() {
    let sandbox = Sandbox::new();
    let hung = sandbox.sample("--name game -n 2");
    freeze_with_an_orphan(&sandbox, &hung, "");
    let lease = sandbox.acquire("-i game-2 --ttl 5m");
    let mut hold = sandbox.command("lease hold");
    let mut waiter = Background::of(hold.env("CONNECT_TIMEOUT_MS", "3600000"));
    waiter.await_stderr("waiting for");
    sandbox.gmcp(&format!("lease release {lease}")).ok();
    assert_eq!(waiter.json_line()["instances"][0]["name"], "game-2");
    signal(&hung["pid"], "CONT");
}

#[test]
fn a_late_reply_frees_the_instance_and_reaches_no_other_caller() {
    let sandbox = Sandbox::new();
    let gate = Arc::new(Mutex::new(()));
    let (closed, in_game) = (gate.lock().unwrap(), gate.clone());
    let _fake = sandbox.fake("slow", move |request, stream| {
        drop(in_game.lock());
        Fake::reply(request, stream, request["command"].clone())
    });
    let mut agent = sandbox.agent("agent");
    let first = agent.tool("game_command", json!({"command": "first", "timeout_ms": 100}));
    assert_eq!(error_code(&first), "OUTCOME_UNKNOWN");
    let early = agent.tool("game_command", json!({"command": "early", "wait_ms": 0}));
    assert_eq!(error_code(&early), "BUSY");
    drop(closed);
    assert_eq!(data(&agent.command("second", json!({}))), "second");
}

#[cfg(unix)]
#[test]
fn a_game_at_a_breakpoint_is_unresponsive_and_not_dead() {
    let sandbox = Sandbox::new();
    let frozen = sandbox.sample("--name game -n 2");
    signal(&frozen["pid"], "STOP");
    let mut call = sandbox.command("call -i game-1 reset");
    Finished::of(call.env("CONNECT_TIMEOUT_MS", "200"))
        .fails(5, &["TIMEOUT", "nothing was changed"]);
    assert_eq!(sandbox.ls()[0]["state"], "unresponsive");
    assert_eq!(sandbox.json("lease acquire")["instances"][0]["name"], "game-2");
    signal(&frozen["pid"], "CONT");
    sandbox.gmcp("call -i game-1 state").ok();
    assert_eq!(sandbox.ls()[0]["state"], "free");
}

#[test]
fn a_client_that_will_not_wait_still_asks_after_a_finished_orphan() {
    let sandbox = Sandbox::new();
    let _fake = sandbox.fake("plain", |request, stream| match request["command"].as_str()? {
        "hang" => Some(()),
        _ => Fake::reply(request, stream, json!("done")),
    });
    // On a loaded machine the question can go unanswered in its short time, so try afresh.
    wait_until("an answer at the first try", || {
        sandbox.gmcp("call --timeout 50ms hang").fails(5, &["OUTCOME_UNKNOWN"]);
        sandbox.gmcp("call --wait 0s next").status == Some(0)
    });
}
