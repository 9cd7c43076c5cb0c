//! JSON that only Godot would write.

use serde_json::json;

use super::{Bench, call};

#[test]
fn infinity_and_control_characters_come_through_every_adapter() {
    for (run, command) in [
        ("--protocol godot-toolkit -- godot", "execute.code"),
        ("--engine blazium", "spawn/wave"),
        ("--engine blazium", "set_property"),
        ("--engine redot", "scene_action"),
    ] {
        let bench = Bench::new();
        bench.run("", run);
        let data = bench.json(&call("", command, &json!({"then": "odd"})));
        assert_eq!(data["range"], json!(["-inf", "inf"]), "{command}");
        assert_eq!(data["text"], "\u{1b}[0m\u{b} \\v \" 1e99999", "{command}");
    }
}
