//! Redot's quirks against the stand-in, the host of stdio servers, and `--engine`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::{Bench, call, commands, offered};
use crate::support::{Finished, data, is_running, wait_until};

fn redot(quirks: &str) -> (Bench, Value) {
    let bench = Bench::new();
    let row = bench.run(quirks, "--engine redot");
    (bench, row)
}

fn act(options: &str, tool: &str, action: &str) -> String {
    call(options, tool, &json!({"action": action, "tag": action}))
}

#[test]
fn the_engine_flag_fills_in_the_command() {
    let bench = Bench::new();
    let project = bench.write("other/project.godot", "").with_file_name("");
    let row = bench.run("", "--engine redot --project ../other");
    let project = project.components().as_path();
    assert_eq!((&row["name"], &row["kind"]), (&json!("redot"), &json!("editor")));
    assert_eq!(row["project"], json!(project));
    assert_eq!(bench.journal(), [format!("path {}", project.display())]);

    let row = bench.run("", "--engine godot --kind editor --protocol godot-toolkit");
    assert_eq!(offered(&bench, &format!("-i {}", row["id"]), "scene.open")["access"], "write");
    bench.gmcp("run --engine godot --project ..").fails(2, &["no project.godot"]);
}

#[test]
fn a_missing_engine_says_what_to_install() {
    let bench = Bench::new();
    for (engine, site) in
        [("godot", "godotengine.org"), ("redot", "redotengine.org"), ("blazium", "blazium.app")]
    {
        let mut run = bench.command(&format!("run --detach --engine {engine}"));
        let variable = format!("{}_PATH", engine.to_uppercase());
        let finished = Finished::of(run.env("PATH", bench.path("work")));
        finished.fails(1, &["install", site, &variable]);
        assert!(!finished.stderr.contains("exited"), "{finished:?}");
    }
}

#[test]
fn reads_and_writes_are_told_apart_by_action_in_both_generations() {
    for quirks in ["", "early"] {
        let (bench, _) = redot(quirks);
        bench.acquire("");
        for (tool, read) in
            [("scene_action", "get_node"), ("code_intel", "search"), ("project_config", "output")]
        {
            assert_eq!(bench.json(&act("--wait 0s", tool, read))["tag"], read);
        }
        for (tool, write) in
            [("scene_action", "add"), ("project_config", "stop"), ("game_control", "new")]
        {
            bench.gmcp(&act("--wait 0s", tool, write)).fails(4, &["BUSY"]);
        }
    }
}

#[test]
fn requests_of_several_clients_reach_it_one_at_a_time() {
    let (bench, _) = redot("early");
    let read = |tag: usize| {
        call("--timeout 2m", "code_intel", &json!({"action": "search", "tag": tag.to_string()}))
    };
    let clients: Vec<_> = (0..8).map(|tag| bench.spawn(&read(tag))).collect();
    for (tag, client) in clients.into_iter().enumerate() {
        assert_eq!(client.wait().json()["tag"], tag.to_string());
    }
}

#[test]
fn stray_output_is_logged_and_breaks_nothing() {
    let (bench, _) = redot("");
    assert_eq!(bench.json(&act("", "project_config", "run")), json!({"running": true}));
    assert_eq!(bench.json(&act("", "scene_action", "unheard_of")), Value::Null);
    for printed in ["Redot Engine v26.1", "[MCP] Server started", "{\"score\": 1}", "loading level"]
    {
        wait_until(printed, || bench.gmcp("logs").ok().contains(printed));
    }
}

#[test]
fn a_reply_is_found_among_output_and_one_that_cannot_be_read_fails_only_its_caller() {
    let (bench, _) = redot("");
    let disturbed = |place: &str, text: &str| {
        call("", "scene_action", &json!({"action": "add", "tag": "<>", place: text}))
    };
    for (place, text) in [
        ("before", "score {1} "),
        ("before", r#"{"score": 1} {"unfinished": "#),
        ("before", r#"{"half a string"#),
        ("after", r#"game says {"hi"}"#),
    ] {
        assert_eq!(bench.json(&disturbed(place, text))["tag"], "");
        wait_until(text, || bench.gmcp("logs").ok().contains(text.trim()));
    }
    let halves = disturbed("inside", r"\ud83d \ud83d\ude00 \ude00");
    assert_eq!(bench.json(&halves)["tag"], "\u{fffd} \u{1f600} \u{fffd}");
    bench.gmcp(&disturbed("inside", r"\q")).fails(1, &["could not be read", "may have run"]);
    assert_eq!(bench.json(&act("", "scene_action", "add"))["tag"], "add");
}

#[test]
fn a_hosted_tool_called_scene_open_is_a_tool_like_any_other() {
    let (bench, _) = redot("scenes");
    bench.gmcp("call --scene res://a.tscn scene_action").fails(2, &["cannot open scenes"]);
    let mut agent = bench.agent("agent");
    data(&agent.command("scene_open", json!({"file_path": "res://a.tscn", "tag": "open"})));
    data(&agent.command("scene_action", json!({"action": "add"})));
    assert_eq!(bench.count("start open"), 1);
}

#[test]
fn a_profiles_access_holds_in_the_host_whatever_the_action() {
    let bench = Bench::new();
    let profile = "[profiles.default]\n\
                   command = ['redot', '--headless', '--mcp-server', '--path', '.']\n\
                   access = { code_intel = 'write', scene_action = 'read' }";
    bench.write("work/gmcp.toml", profile);
    bench.run("", "");
    let slow = json!({"action": "search", "tag": "slow", "gate": bench.gate()});
    bench.gmcp(&call("--timeout 2s", "code_intel", &slow)).fails(5, &["OUTCOME_UNKNOWN"]);
    bench.await_event("start slow");
    bench.gmcp(&act("--wait 500ms", "game_control", "click")).fails(4, &["BUSY"]);
    // The host lets the read through, to wait for an engine that does one thing at a time.
    let read = act("--wait 0s --timeout 200ms", "scene_action", "add");
    bench.gmcp(&read).fails(5, &["nothing was changed"]);
}

#[test]
fn a_scalar_declared_as_an_object_is_not_listed_as_one() {
    let tool = offered(&redot("").0, "", "game_control");
    assert_eq!(
        (&tool["args"]["x"]["type"], &tool["schema"]["properties"]["x"]),
        (&json!("any"), &json!({}))
    );
}

#[test]
fn a_server_that_ignores_the_end_of_its_input_is_still_ended() {
    let (bench, _) = redot("");
    let pid = bench.json(&act("", "scene_action", "add"))["pid"].take();
    assert!(is_running(&pid));
    bench.gmcp("stop --force").ok();
    assert!(!is_running(&pid));
}

#[test]
fn the_host_checks_the_token_and_the_fence() {
    let (bench, row) = redot("");
    let entry = bench.path(&format!("registry/instances/{}.json", row["id"].as_str().unwrap()));
    let entry: Value = serde_json::from_slice(&std::fs::read(entry).unwrap()).unwrap();
    let ask = |token: &Value, fence: u64| {
        let address = entry["endpoints"]["control"]["address"].as_str().unwrap();
        let mut stream = TcpStream::connect(address).unwrap();
        let args = json!({"action": "add", "tag": fence.to_string()});
        let request =
            json!({"command": "scene_action", "args": args, "token": token, "fence": fence});
        stream.write_all(format!("{request}\n").as_bytes()).unwrap();
        serde_json::from_str::<Value>(&BufReader::new(stream).lines().next().unwrap().unwrap())
            .unwrap()
    };
    assert_eq!(ask(&json!("guess"), 9)["code"], "UNAUTHORIZED");
    assert_eq!(ask(&entry["token"], 7)["success"], true);
    assert_eq!(ask(&entry["token"], 6)["code"], "LEASE_LOST");
    assert_eq!(bench.journal()[1..], ["start 7", "end 7"]);
}

#[test]
fn the_host_passes_on_every_image_and_follows_a_change_of_tools() {
    let (bench, _) = redot("");
    let result = bench.agent("agent").command("scene_action", json!({"action": "grow"}));
    let kinds =
        result["content"].as_array().unwrap().iter().filter_map(|it| it["mimeType"].as_str());
    assert_eq!(Vec::from_iter(kinds), ["image/jpeg", "image/webp"]);
    wait_until("the new tool", || commands(&bench, "")[0]["name"] == "new");
}

#[test]
fn a_program_that_is_no_mcp_server_fails_to_launch() {
    let bench = Bench::new();
    let launch = bench.gmcp("run --detach --protocol mcp-stdio -- GMCP --version");
    launch.fails(1, &["LAUNCH_FAILED", env!("CARGO_PKG_VERSION"), "must be an MCP server"]);
    launch.fails(1, &["exited with status 0"]);
}
