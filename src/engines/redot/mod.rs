//! Redot, a fork of Godot whose `--mcp-server` speaks MCP on its standard input and output.

use super::godot::{self, Words};
use super::{Engine, Preset};
use crate::plan::Plan;
use crate::registry::{Kind, Protocol};
use crate::wire::mcp::Quirks;
use crate::wire::{CommandSpec, ReadsWhen};

const PRESET: Preset = Preset {
    name: "redot",
    program: "redot",
    variable: "REDOT_PATH",
    install_hint: "install Redot from https://redotengine.org, or set REDOT_PATH to it",
    // Its server takes the place of its editor.
    headless: &[],
    options: |_, project| Ok(Preset::words(&["--headless", "--mcp-server", "--path"], project)),
    ..godot::PRESET
};

/// It takes one request at a time, and may not notice a line that came with another.
const QUIRKS: Quirks = Quirks { amend, one_at_a_time: true, ..Quirks::NONE };

/// It has five tools, each of which reads or writes according to its `action`.
const READS: [(&str, &[&str]); 5] = [
    ("scene_action", &["get_node"]),
    ("resource_action", &["inspect", "inspect_asset"]),
    ("code_intel", &["get_symbols", "search", "validate", "get_docs"]),
    ("project_config", &["get_info", "output", "list_files", "read_file_res"]),
    ("game_control", &["capture", "inspect_live", "wait"]),
];

/// It declares these as objects, though they take numbers and other plain values.
const SCALARS: [&str; 6] = ["scale", "x", "y", "seconds", "depth", "value"];

pub const ENGINE: Engine = Engine {
    preset: Some(&PRESET),
    recognise,
    quirks: |server| (server == "redot-mcp").then_some(&QUIRKS),
    ..Engine::NONE
};

fn recognise(plan: &mut Plan) {
    if Words(&plan.command).has("--mcp-server") {
        plan.protocol.get_or_insert(Protocol::McpStdio);
        plan.kind.get_or_insert(Kind::Editor);
        Words::describe(plan);
    }
}

fn amend(spec: &mut CommandSpec) {
    let Some((_, actions)) = READS.iter().find(|(tool, _)| *tool == spec.name) else { return };
    spec.reads_when = Some(ReadsWhen::action_is(actions));
    for name in SCALARS {
        if spec.args[name]["type"] != "object" {
            continue;
        }
        spec.args[name]["type"] = "any".into();
        if let Some(property) = spec.schema["properties"][name].as_object_mut() {
            property.shift_remove("type");
        }
    }
}
