//! Blazium's quirks, against the stand-in.

use std::collections::BTreeSet;
use std::net::TcpListener;

use serde_json::{Value, json};

use super::{Bench, call, commands, offered, port_of, spare_port};
use crate::support::{Background, Finished, data, wait_until};

const WITH_CREDENTIALS: &str = "-- blazium -e --mcp-client-id me --mcp-client-secret hush";

fn editor() -> Bench {
    let bench = Bench::new();
    bench.run("", "--engine blazium --kind editor");
    bench
}

fn troubled(options: &str, trouble: &str) -> String {
    call(options, "blazium_add_node", &json!({"tag": trouble, "trouble": trouble}))
}

#[test]
fn several_editors_and_games_coexist() {
    let bench = Bench::new();
    bench.run("", "-n 2 --name editor -- blazium --editor --enable-mcp-game-control");
    bench.run("", "-n 3 --name game -- blazium --headless -- --level 2");
    let (mut ports, mut pids) = (BTreeSet::new(), BTreeSet::new());
    for row in bench.ls() {
        let (name, endpoints) = (row["name"].as_str().unwrap(), &row["endpoints"]);
        assert!(name.starts_with(row["kind"].as_str().unwrap()), "{row}");
        assert_eq!(
            (&row["engine"], &endpoints["control"]["protocol"]),
            (&json!("blazium"), &json!("mcp-http"))
        );
        ports.extend([port_of(&endpoints["control"]), port_of(&endpoints["blazium-bridge"])]);
        assert_eq!(bench.json(&format!("call -i {name} get_node"))["pid"], row["pid"]);
        pids.insert(row["pid"].as_u64());
    }
    assert_eq!((ports.len(), pids.len()), (10, 5));
}

#[test]
fn an_editor_has_a_bridge_only_if_one_is_asked_for() {
    let bench = Bench::new();
    let plain = bench.run("", "--name plain --engine blazium --kind editor");
    assert_eq!(Vec::from_iter(plain["endpoints"].as_object().unwrap().keys()), ["control"]);
    assert_eq!(bench.json("call -i plain blazium_add_node")["pid"], plain["pid"]);
    assert!(commands(&bench, "-i plain").iter().all(|it| it["name"] != "set_property"));

    let words = "--name bridged --engine blazium --kind editor --protocol blazium-bridge";
    let launched = Finished::of(&mut bench.launcher("", words)).json();
    let bridged = launched.as_array().unwrap().iter().find(|it| it["name"] == "bridged").unwrap();
    assert_eq!(bridged["endpoints"]["control"]["protocol"], "blazium-bridge");
    assert_eq!(bench.json("call -i bridged set_property")["pid"], bridged["pid"]);
}

#[test]
fn the_real_ports_are_learnt_when_the_engine_moves_up() {
    let bench = Bench::new();
    let port = spare_port();
    let _stranger = TcpListener::bind(("127.0.0.1", port)).unwrap();
    let row = bench.run("", &format!("-- blazium --mcp-game-port {port}"));
    assert_eq!(port_of(&row["endpoints"]["control"]), port + 1);
    assert_eq!(port_of(&row["endpoints"]["blazium-bridge"]), port + 2);
    assert_eq!(bench.json("call spawn/wave")["pid"], row["pid"]);
}

#[test]
fn ports_that_the_engine_would_ignore_or_share_are_refused() {
    let bench = Bench::new();
    let refused = |words| Finished::of(&mut bench.launcher("", words));
    for (words, cause) in [
        ("-- blazium --mcp-port=7000", "Blazium ignores --mcp-port=N"),
        ("-- blazium --mcp-game-port 0", "not a port"),
        ("-n 2 -- blazium --mcp-game-port 7000", "cannot share"),
    ] {
        let finished = refused(words);
        assert!(finished.status == Some(2) && finished.stdout.contains(cause), "{finished:?}");
    }
}

#[test]
fn both_endpoints_share_one_list_and_one_lease() {
    let bench = Bench::new();
    bench.run("", "--engine blazium");
    assert_eq!(offered(&bench, "", "spawn/wave")["access"], "write");
    assert_eq!(offered(&bench, "", "get_node")["access"], "read");
    bench.acquire("--as alice");
    // The last is one that the bridge has but does not list.
    for command in ["spawn/wave", "set_property", "inject_key"] {
        bench.gmcp(&format!("call --wait 0s {command}")).fails(4, &["alice"]);
    }
    bench.gmcp("call --wait 0s get_node").ok();
    bench.gmcp("call --wait 0s runtime_info").ok();
    bench.gmcp("lease break").ok();
    bench.gmcp("call inject_key").ok();
}

#[test]
fn an_engine_started_elsewhere_is_one_instance_with_both_ports_added() {
    let (bench, port) = (Bench::new(), spare_port());
    let mut engine = bench.staged(bench.program(bench.path.join("blazium")), "");
    let words =
        format!("-e --enable-mcp-game-control --mcp-port {port} --mcp-game-port {}", port + 1);
    let engine = Background::of(engine.args(words.split(' ')).args([
        "--mcp-client-id",
        "me",
        "--mcp-client-secret",
        "hush",
    ]));
    wait_until("the bridge", || !bench.journal().is_empty());
    bench.write("work/token", "\u{feff}me:hush\r\n");
    let add = format!("registry add --pid {}", engine.pid());
    bench.gmcp(&format!("{add} --port {} --protocol blazium-bridge", port + 1)).ok();
    bench.gmcp(&format!("{add} --port {port} --protocol mcp-http --token-file token")).ok();
    assert_eq!(bench.ls().len(), 1);
    for command in ["blazium_add_node", "set_property"] {
        assert_eq!(bench.json(&format!("call {command}"))["pid"], engine.pid());
    }
}

#[test]
fn every_page_of_tools_and_prompts_is_read() {
    let bench = editor();
    let is_tool = |it: &&Value| it["name"].as_str().unwrap().starts_with("blazium_");
    assert_eq!(commands(&bench, "").iter().filter(is_tool).count(), 304);
    let mut agent = bench.agent("agent");
    data(&agent.tool("game_connect", json!({})));
    let listed = agent.request("prompts/list", json!({}));
    let names: Vec<_> =
        listed["prompts"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(names, ["review", "explain"]);
}

#[test]
fn each_call_has_a_new_id_answers_the_request_for_roots_and_ends_its_session() {
    let bench = editor();
    for tag in ["one", "two", "three"] {
        assert_eq!(bench.json(&call("", "blazium_add_node", &json!({"tag": tag})))["tag"], tag);
    }
    wait_until("the sessions to end", || bench.count("session ended") == 3);
    assert_eq!(bench.count("answered \"roots-1\""), 3);
}

#[test]
fn a_mutation_is_never_sent_again_after_a_lost_reply_or_session() {
    let bench = editor();
    for trouble in ["empty-202", "hang-up"] {
        bench.gmcp(&troubled("", trouble)).fails(5, &["OUTCOME_UNKNOWN"]);
        assert_eq!(bench.count(&format!("start {trouble}")), 1);
    }
    bench.gmcp(&troubled("", "session-lost")).fails(3, &["404", "nothing ran"]);
    assert_eq!(bench.count("session lost"), 1);
}

#[test]
fn a_slow_editor_is_found_idle_after_a_lost_reply() {
    let bench = Bench::new();
    bench.run("unfocused", "--engine blazium --kind editor");
    let lose_a_reply_and_go_on = |options: &str| {
        bench.gmcp(&troubled(options, "hang-up")).fails(5, &["OUTCOME_UNKNOWN"]);
        bench.gmcp(&format!("call {options} blazium_add_node")).ok();
    };
    lose_a_reply_and_go_on("");
    lose_a_reply_and_go_on(&format!("--lease {}", bench.acquire("--ttl 5m")));
}

#[test]
fn a_call_that_the_engine_did_not_take_is_offered_again() {
    let bench = editor();
    for trouble in ["conflict", "queue-full"] {
        assert_eq!(bench.json(&troubled("", trouble))["tag"], trouble);
        assert_eq!(bench.count(&format!("start {trouble}")), 1);
    }
}

#[test]
fn only_blaziums_conflict_means_that_nothing_ran() {
    for (quirks, trouble) in [("", "too-many"), ("nameless", "late-conflict")] {
        let bench = Bench::new();
        bench.run(quirks, "--engine blazium --kind editor");
        bench.gmcp(&troubled("", trouble)).fails(1, &["may have run"]);
        assert_eq!(bench.count(&format!("start {trouble}")), 1);
    }
}

#[test]
fn a_games_own_tool_may_say_that_something_is_queued() {
    let bench = Bench::new();
    bench.run("", "--engine blazium");
    assert_eq!(bench.json(&call("", "spawn/wave", &json!({"trouble": "claimed"})))["queued"], true);
}

#[test]
fn a_write_held_behind_a_claim_is_no_success() {
    editor().gmcp(&troubled("", "claimed")).fails(5, &["OUTCOME_UNKNOWN", "claim"]);
}

#[test]
fn a_tool_that_must_be_a_task_is_followed_to_its_result() {
    let done = editor().json(&call("", "blazium_export_project", &json!({"tag": "zip"})));
    assert_eq!(done["tag"], "zip");
}

#[test]
fn annotations_decide_what_needs_the_lease() {
    for (quirks, status) in [("policy", 0), ("", 4)] {
        let bench = Bench::new();
        bench.run(quirks, WITH_CREDENTIALS);
        bench.acquire("--ttl 10m");
        assert_eq!(bench.gmcp("call --wait 0s blazium_get_project_info").status, Some(status));
        bench.gmcp("call --wait 0s blazium_take_screenshot").fails(4, &["BUSY"]);
        assert!(!bench.gmcp("--json ls").ok().contains("hush"));
    }
}

#[test]
fn a_missing_bearer_token_is_explained_and_leaves_the_bridge_usable() {
    let bench = Bench::new();
    bench.run("policy", "--name http -- blazium -e");
    bench.gmcp("call -i http blazium_add_node").fails(3, &["401", "--mcp-client-secret"]);
    bench.run("policy", "--name bridge --protocol blazium-bridge -- blazium");
    bench.gmcp("call -i bridge set_property").ok();
}

#[test]
fn the_bridge_runs_custom_commands_and_each_kind_of_failure_is_one() {
    let bench = Bench::new();
    let row = bench.run("no-http", "-- blazium");
    assert_eq!(row["endpoints"]["control"]["protocol"], "blazium-bridge");
    let custom = |name| call("", "run_custom_command", &json!({"name": name, "args": [2, 3]}));
    assert_eq!(bench.json(&custom("add")), json!({"type": "custom_command_result", "result": 5.0}));
    bench.gmcp(&custom("nope")).fails(1, &["Unknown custom command"]);
    bench.gmcp("call tool_call").fails(1, &["Unknown tool"]);
    bench.gmcp("call unparsable").fails(1, &["Invalid JSON"]);
    bench.gmcp("call --expect-exit quit").ok();
}

#[test]
fn a_port_that_speaks_something_else_is_named() {
    let bench = Bench::new();
    let row = bench.run("no-http", "-- blazium");
    let (port, other) = (port_of(&row["endpoints"]["control"]), crate::support::Sandbox::new());
    other.write("work/token", "t");
    for protocol in ["mcp-http", "godot-toolkit"] {
        let pid = &row["pid"];
        other
            .gmcp(&format!(
                "registry add --pid {pid} --port {port} --protocol {protocol} --token-file token"
            ))
            .ok();
        other.gmcp("call ping").fails(1, &["PROTOCOL_ERROR", "something other than"]);
        other.gmcp("registry rm").ok();
    }
}
