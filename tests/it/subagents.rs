//! Several holders on one MCP connection.

use serde_json::{Value, json};

use crate::support::*;

fn editor() -> (Sandbox, Agent) {
    let sandbox = Sandbox::new();
    sandbox.gmcp("run --detach -- GMCP sample --editor").ok();
    let mut agent = sandbox.agent("parent");
    data(&agent.tool("game_connect", json!({})));
    (sandbox, agent)
}

#[track_caller]
fn acquire(agent: &mut Agent, holder: &str) -> Value {
    data(&agent.tool("lease_acquire", json!({"holder": holder})))["lease"].take()
}

#[track_caller]
fn under(agent: &mut Agent, lease: &Value, command: &str, args: Value) -> Value {
    data(&agent.tool("game_command", json!({"lease": lease, "command": command, "args": args})))
}

#[test]
fn each_holder_has_its_own_turn_and_its_own_scene() {
    let (sandbox, mut agent) = editor();
    let first = acquire(&mut agent, "coins");
    under(&mut agent, &first, "scene_open", json!({"file_path": "res://coin.tscn"}));
    let waiting = agent.start("lease_acquire", json!({"holder": "menu"}));
    let row = sandbox.await_row("the second to wait", |row| row["waiters"] == 1);
    assert!(row["lease"]["holder"].as_str().unwrap().starts_with("coins in parent"), "{row}");
    under(&mut agent, &first, "node_add", json!({"name": "c1"}));
    data(&agent.tool("lease_release", json!({"lease": first})));

    let second = data(&agent.result(waiting))["lease"].take();
    assert_ne!(first, second);
    let added = under(&mut agent, &second, "node_add", json!({"name": "m1"}));
    assert_eq!(added, json!({"scene": "res://main.tscn", "nodes": ["m1"]}));
    let stale = agent.tool("game_command", json!({"lease": first, "command": "scene_save"}));
    assert_eq!(error_code(&stale), "LEASE_LOST");
    // The first one's release, however often it comes, ends nothing of the second's.
    agent.tool("lease_release", json!({"holder": "coins"}));
    under(&mut agent, &second, "scene_save", json!({}));
    data(&agent.tool("lease_release", json!({"holder": "menu"})));

    let again = acquire(&mut agent, "coins");
    under(&mut agent, &again, "scene_save", json!({}));
    assert_eq!(
        sandbox.json("call files"),
        json!({"res://coin.tscn": "c1", "res://main.tscn": "m1"})
    );
}

#[test]
fn beside_a_named_holder_whatever_needs_a_lease_must_say_whose_it_is() {
    let (_sandbox, mut agent) = editor();
    let first = acquire(&mut agent, "a");
    // It may be the parent's.
    assert_eq!(error_code(&agent.command("scene_save", json!({}))), "INVALID_PARAMS");
    assert_eq!(error_code(&agent.tool("lease_release", json!({}))), "INVALID_PARAMS");
    under(&mut agent, &first, "node_add", json!({"name": "by the only holder"}));
    let busy = agent.tool("lease_acquire", json!({"holder": "b", "wait_ms": 0}));
    assert_eq!(error_code(&busy), "BUSY");
    for (tool, arguments) in [
        ("game_command", json!({"command": "node_add", "args": {"name": "whose?"}})),
        ("game_read", json!({"command": "scene_tree"})),
        ("game_command", json!({"command": "scene_save", "holder": "b", "lease": first})),
        ("lease_renew", json!({})),
        ("lease_release", json!({})),
        ("game_stop", json!({})),
    ] {
        assert_eq!(error_code(&agent.tool(tool, arguments)), "INVALID_PARAMS", "{tool}");
    }
    data(&agent.command("files", json!({})));
    let tree = under(&mut agent, &first, "scene_tree", json!({}));
    assert_eq!(tree["nodes"], json!(["by the only holder"]));
}

#[test]
fn a_holder_does_not_wait_for_an_idle_implicit_lease_of_its_own_connection() {
    let (_sandbox, mut agent) = editor();
    data(&agent.command("node_add", json!({"name": "parent"})));
    for holder in ["a", "b", "a"] {
        let call = json!({"holder": holder, "command": "node_add", "args": {"name": holder}});
        data(&agent.tool("game_command", call));
    }
}

#[test]
fn a_read_of_the_open_scene_passes_an_idle_implicit_lease_and_a_read_of_another_does_not() {
    let (sandbox, mut writer) = editor();
    data(&writer.command("node_add", json!({"name": "n"})));
    let (mut reader, holder) = (sandbox.agent("reader"), sandbox.ls()[0]["lease"]["fence"].take());
    let mut read = json!({"command": "scene_tree", "wait_ms": 0});
    assert_eq!(data(&reader.tool("game_read", read.clone()))["nodes"], json!(["n"]));
    assert_eq!(sandbox.ls()[0]["lease"]["fence"], holder);

    read["scene"] = "res://other.tscn".into();
    assert_eq!(error_code(&reader.tool("game_read", read.clone())), "BUSY");
    data(&writer.tool("lease_acquire", json!({})));
    sandbox.gmcp("call --wait 0s scene_tree").fails(4, &["BUSY"]);
    data(&writer.tool("lease_release", json!({})));
    assert_eq!(data(&reader.tool("game_read", read))["scene"], "res://other.tscn");
}

#[test]
fn the_parent_is_not_taken_for_a_subagent_that_has_let_go_or_has_its_own_game() {
    let (sandbox, mut agent) = editor();
    let lease = acquire(&mut agent, "sub");
    under(&mut agent, &lease, "scene_open", json!({"file_path": "res://coin.tscn"}));
    data(&agent.tool("lease_release", json!({"lease": lease})));
    assert_eq!(data(&agent.command("node_add", json!({"name": "a"})))["scene"], "res://main.tscn");

    sandbox.profile(&[GMCP, "sample"], "");
    data(&agent.tool("game_connect", json!({"holder": "sub", "own": true})));
    acquire(&mut agent, "sub");
    assert_eq!(data(&agent.command("node_add", json!({"name": "b"})))["nodes"], json!(["a", "b"]));
}
