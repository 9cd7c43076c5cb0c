//! No game is ended under a holder, a user or unsaved work, and no agent is given one that is ending.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::*;

fn score(agent: &mut Agent) -> Value {
    data(&agent.command("state", json!({})))["score"].take()
}

#[test]
fn stop_ends_nothing_while_another_client_holds_one_of_the_games() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game -n 2 --restart");
    let (_holder, _) = sandbox.hold("-i game-2 --as tester");
    sandbox.gmcp("stop --all").fails(4, &["BUSY", "game-2", "held by tester", "--force"]);
    assert_eq!(sandbox.names(), ["game-1", "game-2"]);
    // Its own holder may.
    sandbox.gmcp("exec -i game-1 -- GMCP stop -i game-1").ok();
    let mut link = sandbox.link();
    assert_eq!(link.refused("stop", json!({}))["code"], "BUSY");
    assert_eq!(link.ask("stop", json!({"force": true}))["stopped"][0]["name"], "game-2");
    assert!(sandbox.ls().is_empty());
}

#[test]
fn an_editor_with_unsaved_edits_outlasts_a_stop_and_its_agent_until_they_are_saved() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[GMCP, "sample", "--editor"], "kind = 'editor'");
    let mut agent = sandbox.agent("agent");
    data(&agent.tool("game_connect", json!({"kind": "editor"})));
    sandbox.gmcp(r#"call node_add '{"name":"work"}'"#).ok();
    sandbox.gmcp("stop").fails(1, &["OTHERS_WORK", "main.tscn", "--force"]);
    drop(agent);
    wait_until("the warning", || sandbox.gmcp("events").ok().contains("left running"));
    sandbox.gmcp("call scene_save").ok();
    wait_until("the editor to be stopped", || sandbox.ls().is_empty());
}

#[test]
fn a_pool_keeps_an_editor_whose_holder_has_died_until_its_edits_are_saved() {
    let sandbox = Sandbox::new();
    let rest = "kind = 'editor'\ncount = 0\nmax = 1\nidle_timeout = '200ms'";
    sandbox.profile(&[GMCP, "sample", "--editor"], rest);
    sandbox.json("run pool --detach");
    let (holder, grant) = sandbox.hold("");
    sandbox.gmcp(&format!("call --lease {} node_add name=work", grant["lease"])).ok();
    kill(holder.pid());
    wait_until("the warning", || sandbox.gmcp("events").ok().contains("left running"));
    assert_eq!(sandbox.ls()[0]["id"], grant["instances"][0]["id"]);
    sandbox.gmcp("call scene_save").ok();
    wait_until("the editor to be stopped", || sandbox.ls().is_empty());
}

#[test]
fn an_editor_that_cannot_tell_of_its_edits_is_stopped_only_by_force() {
    let sandbox = Sandbox::new();
    sandbox.sample("--kind editor");
    sandbox.gmcp("stop").fails(1, &["OTHERS_WORK", "cannot say", "--force"]);
    sandbox.gmcp("stop --force").ok();
}

#[cfg(unix)]
#[test]
fn an_editor_that_does_not_answer_is_stopped_only_by_force() {
    let sandbox = Sandbox::new();
    let editor = sandbox.json("run --detach -- GMCP sample --editor")[0].take();
    signal(&editor["pid"], "STOP");
    let mut agent = Agent::of(sandbox.command("serve").env("CONNECT_TIMEOUT_MS", "200"), "agent");
    assert_eq!(error_code(&agent.tool("game_stop", json!({}))), "OTHERS_WORK");
    data(&agent.tool("game_stop", json!({"force": true})));
    assert!(sandbox.ls().is_empty());
}

#[test]
fn an_agent_keeps_its_game_through_its_own_leases_and_a_test_still_gets_a_fresh_one() {
    let sandbox = Sandbox::new();
    sandbox.sample("--reset relaunch");
    let mut agent = sandbox.agent("agent");
    data(&agent.command("set_score", json!({"score": 7})));
    for selector in [json!({}), json!({"instance": "sample"})] {
        data(&agent.tool("lease_acquire", selector));
        assert_eq!(score(&mut agent), 7);
        data(&agent.tool("lease_release", json!({})));
    }
    assert_eq!(score(&mut agent), 7);
    assert_eq!(sandbox.gmcp("exec -- GMCP call state").json()["score"], 0);
}

#[test]
fn a_callers_own_timeout_replaces_no_copy_that_answers_its_supervisor() {
    let sandbox = Sandbox::new();
    let first = sandbox.json("run -n 1 --restart --detach -- PLAIN")[0].take();
    sandbox.gmcp("commands").ok();
    #[cfg(unix)]
    {
        signal(&first["pid"], "STOP");
        sandbox.gmcp("call --timeout 100ms state").fails(5, &[]);
        signal(&first["pid"], "CONT");
    }
    assert_eq!(sandbox.hold("").1["instances"][0]["id"], first["id"]);
}

#[test]
fn an_agent_is_not_connected_to_a_copy_whose_holder_has_just_died() {
    let sandbox = Sandbox::new();
    let doomed = sandbox.sample("--reset relaunch");
    let (holder, _) = sandbox.hold("");
    kill(holder.pid());
    holder.wait();
    let mut agent = sandbox.agent("agent");
    assert_ne!(data(&agent.tool("game_connect", json!({})))["instance"]["id"], doomed["id"]);
    data(&agent.command("reset", json!({})));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs user namespaces"]
fn an_agent_in_a_sandbox_keeps_the_game_for_as_long_as_it_lives() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[GMCP, "sample"], "");
    let mut first = sandbox.agent("first");
    data(&first.tool("game_connect", json!({})));
    let mut boxed = Agent::of(&mut crate::faults::after(&sandbox, OWN_PIDS, "true", "serve"), "b");
    data(&boxed.tool("game_connect", json!({})));
    first.server.finish().ok();
    // A game without users that is launched later, and ends, shows that it had the time to.
    let mut third = sandbox.agent("third");
    data(&third.tool("game_connect", json!({"own": true})));
    third.server.finish().ok();
    wait_until("the other game to end", || sandbox.ls().len() < 2);
    assert_eq!(score(&mut boxed), 0);
    boxed.server.finish().ok();
    wait_until("its game to end", || sandbox.ls().is_empty());
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs user namespaces"]
fn stopping_an_editor_ends_no_lease_on_a_game_in_another_namespace() {
    let sandbox = Sandbox::new();
    let _game = Background::of(&mut crate::faults::after(&sandbox, OWN_PIDS, "true", "sample"));
    sandbox.gmcp("registry wait").ok();
    sandbox.gmcp("run --name editor --detach -- GMCP sample --editor").ok();
    let lease = sandbox.acquire("-i sample --ttl 1ms");
    sandbox.gmcp("stop -i editor").ok();
    sandbox.gmcp(&format!("call --lease {lease} reset")).ok();
}

#[test]
fn a_crowd_of_waiting_subagents_holds_up_no_release_and_is_served_in_order() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut agent = sandbox.agent("parent");
    data(&agent.tool("lease_acquire", json!({"holder": "first"})));
    let ask = |number| json!({"holder": format!("sub{number}"), "wait_ms": 120_000});
    let waiting = Vec::from_iter((0..80).map(|number| agent.start("lease_acquire", ask(number))));
    sandbox.await_row("all to wait", |row| row["waiters"] == 80);
    data(&agent.tool("lease_release", json!({"holder": "first"})));
    data(&agent.result(waiting[0]));
}

#[test]
fn a_plain_game_that_was_loading_is_asked_for_its_commands_again() {
    let (sandbox, lists) = (Sandbox::new(), Arc::new(AtomicU8::new(0)));
    let seen = Arc::clone(&lists);
    let listing = move || match seen.fetch_add(1, SeqCst) {
        0 => Value::Null,
        _ => json!({"commands": [{"name": "add"}]}),
    };
    let _game = sandbox.fake_listing("slow", listing, |_, _| Some(()));
    assert_eq!(sandbox.json("commands"), json!([]));
    for _ in 0..2 {
        assert_eq!(sandbox.json("commands")[0]["name"], "add");
    }
    assert_eq!(lists.load(SeqCst), 2);
}
