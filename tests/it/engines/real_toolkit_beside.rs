//! The real Godot MCP Toolkit and gmcp's own addon, in one project in real Godot.

use serde_json::{Value, json};

use super::real_toolkit::{godot, own_pid, project, required};
use super::{call, commands};
use crate::support::{Background, Finished, Sandbox, data, error_code, eventually};

/// Does what a person does with the dock's switch.
const SWITCH: &str = r#"@tool
extends RefCounted
func register(mcp: Node) -> void:
	mcp.register_command("keep_agents_off", "", {}, _switch, {"access": "read"})
func _switch(args: Dictionary) -> Dictionary:
	Engine.set_meta(&"gmcp_person_working", args["on"])
	return {}
"#;

fn project_with_both() -> Sandbox {
    let sandbox = project();
    sandbox.write("work/mcp/register.gd", SWITCH);
    sandbox.gmcp("init godot").ok();
    Finished::of(&mut godot(&sandbox, &["--import"])).ok();
    sandbox
}

fn launch(sandbox: &Sandbox, options: &str, flags: &str) -> Vec<Value> {
    let engine = required("GODOT_PATH");
    let engine = shlex::try_quote(&engine).unwrap();
    let words =
        format!("run --detach --timeout 5m {options} -- {engine} --headless --path . {flags}");
    serde_json::from_value(sandbox.json(&words)).unwrap()
}

fn await_both(sandbox: &Sandbox, pid: u32) -> Value {
    let is_it = |row: &Value| row["pid"] == pid && row["aliases"].is_array();
    eventually("both addons", || sandbox.ls().into_iter().find(is_it))
}

fn saved(sandbox: &Sandbox, scene: &str) -> String {
    std::fs::read_to_string(sandbox.path(&format!("work/{scene}.tscn"))).unwrap()
}

#[test]
#[ignore = "needs Godot and GMCP_TEST_TOOLKIT"]
fn two_agents_edit_their_own_scenes_with_both_sets() {
    let sandbox = project_with_both();
    let editor = Background::of(&mut godot(&sandbox, &["--editor"]));
    await_both(&sandbox, editor.pid());
    let listed = commands(&sandbox, "");
    assert_eq!(listed.iter().filter(|it| it["via"] == "godot-toolkit").count(), 104);
    assert!(listed.iter().any(|it| it["name"] == "scene_save") && sandbox.ls().len() == 1);

    let edit = |scene: &str| {
        let mut agent = sandbox.agent(scene);
        let mut leased = |command: &str, args| {
            let grant = data(&agent.tool("lease_acquire", json!({"wait_ms": 120_000})));
            let request = json!({"command": command, "args": args, "timeout_ms": 60_000});
            data(&agent.tool("game_command", request));
            data(&agent.tool("lease_release", json!({"lease": grant["lease"]})));
        };
        let (open, save) = match scene {
            "A" => ("scene_open", "editor_save_scene"),
            _ => ("scene.open", "scene_save"),
        };
        leased(open, json!({"file_path": format!("res://{scene}.tscn")}));
        for number in 0..4 {
            let name = format!("For{scene}{number}");
            let node = json!({"class_name": "Node", "parent_path": ".", "node_name": name});
            leased("scene_create_node", node);
            leased("node_add", json!({"parent": name, "type": "Node", "name": name}));
        }
        leased(save, json!({}));
    };
    std::thread::scope(|scope| drop(["A", "B"].map(|scene| scope.spawn(move || edit(scene)))));
    for (scene, other) in [("A", "B"), ("B", "A")] {
        let saved = saved(&sandbox, scene);
        let count = |of: &str| saved.matches(&format!("name=\"For{of}")).count();
        assert_eq!((count(scene), count(other)), (8, 0), "{saved}");
    }

    the_toolkits_edits_are_their_senders_and_are_kept(&sandbox);

    let playtest = sandbox.json("call --kind editor --timeout 2m play")["instance"].take();
    let row = sandbox.json(&format!("ls -i {playtest}"))[0].take();
    await_both(&sandbox, row["pid"].as_u64().unwrap() as u32);
    assert_eq!(own_pid(&sandbox, "--kind game"), row["pid"]);
    sandbox.acquire("--kind game");
    sandbox.gmcp("call --kind editor game.stop").fails(1, &["OTHERS_WORK"]);
    let stopped = sandbox.json(&call("--kind editor", "game_stop", &json!({"force": true})));
    assert_eq!(stopped["was_running"], true);
}

fn the_toolkits_edits_are_their_senders_and_are_kept(sandbox: &Sandbox) {
    let (mut ada, file) = (sandbox.agent("ada"), json!({"file_path": "res://A.tscn"}));
    data(&ada.command("scene.open", file.clone()));
    let node = json!({"class_name": "Node", "parent_path": ".", "node_name": "Adas"});
    data(&ada.command("scene.create_node", node.clone()));
    data(&ada.tool("lease_release", json!({})));
    for command in ["scene.close", "scene.delete", "file.delete"] {
        sandbox.gmcp(&call("", command, &file)).fails(1, &["OTHERS_WORK", "ada"]);
    }
    sandbox.gmcp("call --scene res://A.tscn game.start").fails(1, &["OTHERS_WORK", "ada"]);

    let by_hand = saved(sandbox, "A") + "\n; changed on disk\n";
    sandbox.write("work/A.tscn", &by_hand);
    assert!(ada.command("editor.save_scene", json!({})).to_string().contains("changed on disk"));
    assert_eq!(saved(sandbox, "A"), by_hand);
    data(&ada.command("scene_open", json!({"file_path": "res://A.tscn", "reload": true})));

    data(&ada.command("keep_agents_off", json!({"on": true})));
    assert_eq!(error_code(&ada.command("scene.create_node", node)), "PERSON_WORKING");
    assert!(!data(&ada.command("scene.get_tree", json!({}))).to_string().contains("Adas"));
    data(&ada.command("keep_agents_off", json!({"on": false})));
}

#[test]
#[ignore = "needs Godot and GMCP_TEST_TOOLKIT"]
fn every_game_offers_both_sets_however_it_was_started() {
    let sandbox = project_with_both();
    let mut rows = launch(&sandbox, "-n 2 --private-data --name pool", "");
    rows.extend(launch(&sandbox, "--protocol godot-toolkit --name theirs", ""));
    await_both(&sandbox, rows[2]["pid"].as_u64().unwrap() as u32);
    let by_hand = Background::of(&mut godot(&sandbox, &[]));
    rows.push(await_both(&sandbox, by_hand.pid()));
    assert_eq!(sandbox.ls().len(), 4);
    for row in &rows {
        let game = format!("-i {}", row["id"]);
        assert_eq!(own_pid(&sandbox, &game), row["pid"]);
        let ours = json!({"path": "/root/Main", "method": "pid"});
        assert_eq!(sandbox.json(&call(&game, "node_call", &ours))["value"], row["pid"]);
    }

    launch(&sandbox, "--clock stepped --name stepped", "");
    assert!(commands(&sandbox, "-i stepped").iter().all(|it| it["via"].is_null()));
    sandbox.gmcp("call -i stepped ping").fails(1, &["stepped clock"]);
}
