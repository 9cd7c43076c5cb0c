//! A client's scene, through the toolkit's commands that move it.

use serde_json::{Value, json};

use super::{Bench, call};
use crate::support::{Agent, data, error_code};

fn editor() -> Bench {
    let bench = Bench::new();
    bench.run("", "--protocol godot-toolkit -- godot --editor");
    bench
}

/// The scene that an edit lands in after `command`.
#[track_caller]
fn scene_after(agent: &mut Agent, command: &str, args: Value) -> Value {
    data(&agent.command(command, args));
    data(&agent.command("notes.write", json!({})))["scene"].take()
}

#[test]
fn a_client_follows_its_scene_to_the_name_it_is_saved_under() {
    let bench = editor();
    let copy = json!({"file_path": "res://Copy.tscn"});
    assert_eq!(scene_after(&mut bench.agent("a"), "editor.save_scene", copy), "res://Copy.tscn");
    assert_eq!(bench.count("opened res://Main.tscn"), 0);
}

#[test]
fn closing_moves_a_client_only_if_the_scene_was_its_own() {
    for command in ["scene.close", "scene.delete"] {
        let bench = editor();
        let mut agent = bench.agent("agent");
        data(&agent.tool("game_connect", json!({})));
        let mut close = |path, neighbour| {
            scene_after(&mut agent, command, json!({"file_path": path, "neighbour": neighbour}))
        };
        assert_eq!(close("res://A.tscn", "res://B.tscn"), "res://Main.tscn");
        assert_eq!(close("res://Main.tscn", "res://B.tscn"), "res://B.tscn");
        assert_eq!(close("res://B.tscn", ""), "");
    }
}

#[test]
fn a_scene_may_be_spelled_otherwise_than_the_editor_does() {
    for path in ["res://./A.tscn", "uid://a"] {
        let bench = editor();
        let open = json!({"file_path": path});
        assert_eq!(scene_after(&mut bench.agent("agent"), "scene.open", open), "res://A.tscn");
        assert_eq!(bench.count(&format!("opened {path}")), 1);
    }
    let bench = editor();
    for _ in 0..2 {
        assert_eq!(bench.json("call --scene res://./A.tscn notes.write")["scene"], "res://A.tscn");
    }
    assert_eq!(bench.count("opened res://./A.tscn"), 1);
}

#[test]
fn a_scene_that_does_not_load_is_opened_once_and_no_other_is_edited() {
    let (bench, edit) = (editor(), json!({"tag": "edit"}));
    bench
        .gmcp(&call("--scene res://Broken.tscn", "notes.write", &edit))
        .fails(1, &["shows res://Main.tscn after opening"]);
    assert_eq!(bench.count("opened res://Broken.tscn"), 1);
    let mut agent = bench.agent("agent");
    data(&agent.command("scene.open", json!({"file_path": "res://Broken.tscn"})));
    assert_eq!(error_code(&agent.command("notes.write", edit)), "COMMAND_FAILED");
    assert_eq!(bench.count("start edit"), 0);
}

#[test]
fn an_open_that_ran_succeeds_even_if_the_editor_then_gives_no_status() {
    editor().gmcp(&call("", "scene.open", &json!({"file_path": "res://LocksOut.tscn"}))).ok();
}
