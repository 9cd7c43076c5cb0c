//! `gmcp serve` over stdio.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_tool_list_is_small_flat_and_annotated() {
    let sandbox = Sandbox::new();
    let mut agent = sandbox.agent("agent");
    assert!(agent.hello["instructions"].as_str().unwrap().contains("lease_acquire"));
    let list = agent.request("tools/list", json!({}));
    assert!(list.to_string().len() < 8000);
    let tools = list["tools"].as_array().unwrap();
    assert_eq!(tools.len(), 10);
    for tool in tools {
        let properties = tool["inputSchema"]["properties"].as_object().unwrap();
        assert!(properties.values().all(|property| property["type"].is_string()), "{tool}");
        assert!(tool["annotations"]["readOnlyHint"].is_boolean(), "{tool}");
    }
    for wrong in [
        json!({"command": "x", "instanse": "y"}),
        json!({}),
        json!({"command": "x", "wait_ms": -1}),
    ] {
        assert_eq!(error_code(&agent.tool("game_command", wrong)), "INVALID_PARAMS");
    }
}

#[test]
fn two_servers_share_one_game_and_the_displaced_agent_is_told() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let agent = |name| Agent::of(sandbox.command("serve").env("GMCP_LEASE_TTL", "500ms"), name);
    let (mut chatty, mut other) = (agent("chatty"), agent("other"));
    assert_eq!(texts(&chatty.command("move", json!({}))).len(), 1);
    let queued = other.start(
        "game_command",
        json!({"command": "set_score", "args": {"score": 7}, "wait_ms": 120_000}),
    );
    // However often it speaks, it is displaced, and its first result after that says by whom.
    let after = std::iter::repeat_with(|| chatty.command("move", json!({})))
        .find(|it| data(it)["score"] == 7)
        .unwrap();
    assert!(texts(&after)[1].contains("other (pid"), "{after}");
    assert_eq!(data(&other.result(queued))["score"], 7);
    assert_eq!(texts(&chatty.command("move", json!({}))).len(), 1);
}

#[test]
fn a_queued_call_reports_progress_and_once_cancelled_never_runs() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let (holder, _) = sandbox.hold("--as blocker");
    let mut agent = sandbox.agent("agent");
    let call = agent.start(
        "game_command",
        json!({"command": "set_score", "args": {"score": 1}, "wait_ms": 600_000}),
    );
    let progress = agent.next(|message| message["method"] == "notifications/progress");
    assert!(progress["params"]["message"].as_str().unwrap().contains("blocker"));
    agent.notify("notifications/cancelled", json!({"requestId": call}));
    sandbox.await_row("the queue to empty", |row| row["waiters"] == 0);
    holder.finish().ok();
    assert_eq!(data(&agent.command("move", json!({})))["writes"], 0);
}

#[test]
fn an_agent_that_retries_at_once_keeps_its_place() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let (_holder, _) = sandbox.hold("--as blocker");
    let mut agent = sandbox.agent("agent");
    assert_eq!(error_code(&agent.tool("lease_acquire", json!({"wait_ms": 1}))), "BUSY");
    let mut later = sandbox.spawn("lease hold --as later");
    later.await_stderr("blocker");
    agent.start("lease_acquire", json!({"wait_ms": 600_000}));
    sandbox.await_row("both to wait", |row| row["waiters"] == 2);
    assert_eq!(sandbox.json("registry show")["queue"][1]["holder"], "later");
}

#[test]
fn an_explicit_lease_is_used_renewed_and_released_and_ends_with_the_server() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut agent = sandbox.agent("agent");
    let grant = data(&agent.tool("lease_acquire", json!({})));
    assert_eq!(grant["ttl_ms"], 120_000);
    assert_eq!(data(&agent.tool("lease_acquire", json!({}))), grant);
    sandbox.gmcp("call --wait 0s reset").fails(4, &["agent"]);
    sandbox.gmcp(&format!("call --lease {} reset", grant["lease"])).ok();
    data(&agent.tool("game_command", json!({"command": "reset", "wait_ms": 0})));
    data(&agent.tool("lease_renew", json!({"lease": grant["lease"]})));
    data(&agent.tool("lease_release", json!({})));
    sandbox.gmcp("call --wait 0s reset").ok();
    data(&agent.tool("lease_acquire", json!({})));
    agent.server.finish().ok();
    assert!(sandbox.ls()[0]["lease"].is_null());
}

#[test]
fn an_agent_stays_with_its_instance_and_is_told_of_its_successor() {
    let sandbox = Sandbox::new();
    let old = sandbox.sample("--name game --restart");
    let mut agent = sandbox.agent("agent");
    data(&agent.command("reset", json!({})));
    kill(&old["pid"]);
    let new = sandbox.await_row("the successor", |row| row["id"] != old["id"]);
    for arguments in [json!({"command": "state"}), json!({"command": "state", "instance": "game"})]
    {
        let failed = agent.tool("game_command", arguments);
        assert_eq!(error_code(&failed), "INSTANCE_GONE");
        assert!(texts(&failed)[0].contains(new["id"].as_str().unwrap()));
    }
    assert_eq!(data(&agent.tool("game_connect", json!({})))["instance"]["id"], new["id"]);
    data(&agent.command("reset", json!({})));
}

#[test]
fn a_read_only_server_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut agent = Agent::of(&mut sandbox.command("serve --read-only"), "agent");
    assert_eq!(agent.command("screenshot", json!({}))["content"][1]["mimeType"], "image/png");
    assert_eq!(error_code(&agent.command("set_score", json!({"score": 1}))), "READ_ONLY");
    assert_eq!(error_code(&agent.tool("game_stop", json!({}))), "READ_ONLY");
    assert_eq!(error_code(&agent.tool("game_connect", json!({"restart": true}))), "READ_ONLY");
    assert_eq!(data(&agent.command("state", json!({})))["writes"], 0);
}

/// A server set up as for the Game MCP Server, with the plain game in Godot's place.
fn switcher(sandbox: &Sandbox, port: u16, name: &str) -> Agent {
    let mut serve = sandbox.command("serve");
    serve.env("GAME_PROJECT_PATH", sandbox.path("work")).env("GODOT_PATH", example("plain-game"));
    Agent::of(serve.env("GAME_PORT", port.to_string()).env("COMMAND_TIMEOUT_MS", "60000"), name)
}

/// Starts the plain game outside gmcp, on a port of the system's choice.
fn unregistered_game(sandbox: &Sandbox) -> (Background, u16) {
    let mut game = Background::of(sandbox.program(example("plain-game")).env("GAME_PORT", "0"));
    let port = game.line().split(' ').nth(2).unwrap().parse().unwrap();
    (game, port)
}

fn connect_together(agents: &mut [Agent; 2]) -> [Value; 2] {
    let calls = agents.each_mut().map(|agent| agent.start("game_connect", json!({})));
    [0, 1].map(|n| data(&agents[n].result(calls[n])))
}

#[test]
fn two_agents_launch_one_game_which_ends_after_its_launcher() {
    let sandbox = Sandbox::new();
    let port = spare_port();
    let mut agents = ["a", "b"].map(|name| switcher(&sandbox, port, name));
    let [a, b] = connect_together(&mut agents);
    assert!(a["instance"]["id"] == b["instance"]["id"] && a["launched"] != b["launched"]);
    assert_eq!(a["instance"]["address"], format!("127.0.0.1:{port}"));
    assert_eq!(a["commands"][1]["name"], "set_score");
    drop(agents);
    wait_until("the game to end", || !is_running(&a["instance"]["pid"]));
}

#[test]
fn two_agents_adopt_one_unregistered_game_as_one_instance() {
    let sandbox = Sandbox::new();
    let (game, port) = unregistered_game(&sandbox);
    let mut agents = ["a", "b"].map(|name| switcher(&sandbox, port, name));
    let [a, b] = connect_together(&mut agents);
    assert!(a["instance"]["id"] == b["instance"]["id"] && a["instance"]["pid"] == game.pid());
    assert_eq!(data(&agents[0].command("state", json!({})))["score"], 0);
    assert_eq!(
        error_code(&agents[0].tool("game_connect", json!({"restart": true}))),
        "INVALID_PARAMS"
    );
    assert_eq!(error_code(&agents[0].tool("game_stop", json!({}))), "INVALID_PARAMS");
}

#[test]
fn restart_and_stop_are_refused_while_another_holds_the_game() {
    let sandbox = Sandbox::new();
    let old = sandbox.sample("");
    let (holder, _) = sandbox.hold("");
    let mut agent = sandbox.agent("agent");
    assert_eq!(error_code(&agent.tool("game_connect", json!({"restart": true}))), "BUSY");
    assert_eq!(error_code(&agent.tool("game_stop", json!({}))), "BUSY");
    holder.finish().ok();
    let new = data(&agent.tool("game_connect", json!({"restart": true})))["instance"].take();
    assert!(new["id"] != old["id"] && !is_running(&old["pid"]));
    assert!(data(&agent.tool("game_logs", json!({})))["lines"].to_string().contains("listening"));
    data(&agent.tool("game_stop", json!({})));
    assert!(sandbox.ls().is_empty());
}

#[test]
fn lists_page_by_the_contract() {
    use gmcp::game::{Command, Game};
    let sandbox = Sandbox::new();
    let commands = (0..130).map(|n| Command::new(format!("c{n}"), "a command"));
    let builder = Game::builder("big").registry(sandbox.path("registry"));
    let mut game = commands.fold(builder, |game, command| game.command(command)).publish().unwrap();
    let game = std::thread::spawn(move || game.wait(PATIENCE).is_some());
    let mut agent = sandbox.agent("agent");
    let first = data(&agent.tool("commands_list", json!({})));
    assert_eq!(
        [&first["total_commands"], &first["returned"], &first["next_offset"]],
        [130, 100, 100]
    );
    assert!(first["has_more"] == true && first["hint"].is_string());
    let last = data(&agent.tool("commands_list", json!({"offset": 100})));
    assert!(last["returned"] == 30 && last["has_more"] == false);
    assert!(last.get("next_offset").is_none() && last.get("hint").is_none());
    assert_eq!(data(&agent.tool("commands_list", json!({"filter": "C12"})))["total_commands"], 11);
    // The first command ends the game, which would otherwise put the deleted sandbox back.
    agent.command("c129", json!({}));
    assert!(game.join().unwrap());
}

#[test]
#[ignore = "needs Python and its mcp package"]
fn the_official_sdk_drives_the_sample_game() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sdk/stdio_client.py");
    let seen = Finished::of(sandbox.program("python3").args([script, GMCP])).json();
    assert_eq!(seen["tools"].as_array().unwrap().len(), 10);
    assert_eq!((&seen["moved"]["x"], &seen["image"]), (&json!(2), &json!(["image/png", "PNG"])));
}

#[test]
fn a_displaced_agent_is_told_by_a_read_too() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut agent = Agent::of(sandbox.command("serve").env("GMCP_LEASE_TTL", "1ms"), "agent");
    data(&agent.command("move", json!({})));
    sandbox.gmcp("exec --as intruder -- GMCP call reset").ok();
    assert!(texts(&agent.command("state", json!({})))[1].starts_with("intruder drove"));
    for command in ["state", "move"] {
        assert_eq!(texts(&agent.command(command, json!({}))).len(), 1);
    }
}

#[test]
fn an_agent_under_exec_connects_to_the_leased_game() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game -n 2");
    let mut agent = Agent::of(&mut sandbox.command("exec -i game-2 -- GMCP serve"), "agent");
    assert_eq!(data(&agent.tool("game_connect", json!({})))["instance"]["name"], "game-2");
    data(&agent.tool("game_command", json!({"command": "reset", "wait_ms": 0})));
}

#[test]
fn an_agent_that_presents_its_own_lost_lease_is_refused_even_a_read() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut agent = sandbox.agent("agent");
    let lease = data(&agent.tool("lease_acquire", json!({})))["lease"].take();
    let mut call =
        |command| agent.tool("game_command", json!({"command": command, "lease": lease}));
    assert_eq!(data(&call("state"))["writes"], 0);
    sandbox.gmcp("lease break").ok();
    assert_eq!(["state", "move"].map(|command| error_code(&call(command))), ["LEASE_LOST"; 2]);
    assert_eq!(sandbox.json("call state")["writes"], 0);
}

#[test]
fn a_queued_call_leaves_with_its_client() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let (_holder, _) = sandbox.hold("");
    let mut agent = sandbox.agent("agent");
    agent.start("game_command", json!({"command": "reset", "wait_ms": 600_000}));
    sandbox.await_row("the call to queue", |row| row["waiters"] == 1);
    assert!(agent.server.finish().ok().contains("will not run"));
}

#[test]
fn a_launched_game_outlasts_its_launcher_while_another_agent_is_connected() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "work/gmcp.toml",
        format!("[profiles.two]\ncommand = {}\ncount = 2", json!([GMCP, "sample"])),
    );
    let [mut launcher, mut guest] = ["launcher", "guest"].map(|name| sandbox.agent(name));
    data(&launcher.tool("game_connect", json!({})));
    data(&guest.tool("game_connect", json!({"instance": "two-2"})));
    launcher.server.finish().ok();
    // The end of the unused copy shows that the supervisor has noticed.
    sandbox.await_row("the first copy to end", |row| row["name"] == "two-2");
    data(&guest.command("reset", json!({})));
    guest.server.finish().ok();
    wait_until("the second copy to end", || sandbox.ls().is_empty());
}

#[test]
fn a_request_over_the_limit_is_refused_under_its_id_by_naming_the_limit() {
    let sandbox = Sandbox::new();
    let mut agent = sandbox.agent("agent");
    let large = json!({"command": "x", "args": {"x": "x".repeat(65 << 20)}});
    let id = agent.start("game_command", large);
    let refusal = agent.next(|message| message["id"] == id);
    assert!(refusal["error"]["message"].as_str().unwrap().contains("64 MiB"), "{refusal}");
    data(&agent.tool("instances_list", json!({})));
}
