//! The fixed list of tools. Each is a request of the protocol, with some of its parameters.
//!
//! The schemas are flat, since some clients drop `$ref` and bare `true`.

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Map, Value, json};

use super::arguments::{Extras, parameter_of};
use crate::protocol::{Request, properties};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Reads,
    /// Changes who may drive, and nothing in a game.
    Coordinates,
    Writes,
}

pub struct Spec {
    pub name: &'static str,
    description: &'static str,
    pub effect: Effect,
    pub method: &'static str,
    /// Parameters of the method, or [`Extras`].
    pub arguments: &'static [&'static str],
}

const COMMAND: &[&str] = &[
    "command",
    "args",
    "timeout_ms",
    "instance",
    "lease",
    "holder",
    "scene",
    "wait_ms",
    "full_image",
];

const TOOLS: [Spec; 10] = [
    Spec {
        name: "instances_list",
        description: "List the games and editors running on this machine, with who holds each.",
        effect: Effect::Reads,
        method: "list",
        arguments: &["project_path", "kind", "label", "offset"],
    },
    Spec {
        name: "game_connect",
        description: "Attach to the project's running game or editor, or launch it if there is \
                      none. Returns the instance and its commands. Later calls stay with it.",
        effect: Effect::Writes,
        method: "connect",
        arguments: &[
            "instance",
            "project_path",
            "kind",
            "own",
            "holder",
            "brief",
            "restart",
            "lease",
            "force",
            "port",
            "display",
            "timeout_ms",
        ],
    },
    Spec {
        name: "game_command",
        description: "Run one of the game's commands and return its data and any image. A \
                      command that changes something waits for its turn among the clients.",
        effect: Effect::Writes,
        method: "call",
        arguments: COMMAND,
    },
    Spec {
        name: "game_read",
        description: "game_command for the commands that only read. It refuses any other.",
        effect: Effect::Reads,
        method: "call",
        arguments: COMMAND,
    },
    Spec {
        name: "commands_list",
        description: "List an instance's commands. With a name as `filter`, that one in full.",
        effect: Effect::Reads,
        method: "commands",
        arguments: &["instance", "holder", "filter", "offset"],
    },
    Spec {
        name: "lease_acquire",
        description: "Take an instance for yourself, for steps that must not be interleaved with \
                      another client's. Each command renews the lease. Release it when done. \
                      Subagents share this connection: if you are one, give a `holder` name that \
                      no other uses, and pass the returned `lease` to every later call.",
        effect: Effect::Coordinates,
        method: "acquire",
        arguments: &["holder", "instance", "label", "count", "ttl_ms", "wait_ms"],
    },
    Spec {
        name: "lease_renew",
        description: "Keep a lease through a long pause between commands.",
        effect: Effect::Coordinates,
        method: "renew",
        arguments: &["lease", "holder"],
    },
    Spec {
        name: "lease_release",
        description: "Give a lease back, so that the next client gets its turn.",
        effect: Effect::Coordinates,
        method: "release",
        arguments: &["lease", "holder"],
    },
    Spec {
        name: "game_logs",
        description: "Read the output of a game that gmcp started, also after a crash. Without \
                      `offset`, its last page.",
        effect: Effect::Reads,
        method: "logs",
        arguments: &["instance", "holder", "offset"],
    },
    Spec {
        name: "game_stop",
        description: "Stop a game that gmcp started. Refused while another client holds it.",
        effect: Effect::Writes,
        method: "stop",
        arguments: &["instance", "lease", "holder", "force"],
    },
];

pub fn find(name: &str) -> Option<&'static Spec> {
    TOOLS.iter().find(|spec| spec.name == name)
}

pub fn list(read_only: bool) -> Vec<Tool> {
    let offered = TOOLS.iter().filter(|spec| !(read_only && spec.method == "stop"));
    offered.map(|spec| spec.to_tool(read_only)).collect()
}

impl Spec {
    fn to_tool(&self, read_only: bool) -> Tool {
        let (extras, own) =
            (properties::<Extras>(), Request::schema(self.method).unwrap_or_default());
        let property = |&name: &&str| {
            let schema = extras.schemas.get(name).or(own.schemas.get(parameter_of(name)))?;
            // One that may be left out has `null` as a second type.
            let kind = schema["type"].get(0).unwrap_or(&schema["type"]);
            Some((name.into(), json!({"type": kind, "description": schema["description"]})))
        };
        let arguments = Value::Object(self.arguments.iter().filter_map(property).collect());
        let mut schema =
            Map::from_iter([("type".into(), "object".into()), ("properties".into(), arguments)]);
        if !own.required.is_empty() {
            schema.insert("required".into(), own.required.into());
        }
        let writes = self.effect == Effect::Writes && !read_only;
        let annotations = ToolAnnotations::new()
            .read_only(!writes && self.effect != Effect::Coordinates)
            .destructive(writes)
            .open_world(false);
        Tool::new(self.name, self.description, schema).with_annotations(annotations)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_argument_has_one_type_and_a_description_from_the_protocol() {
        for spec in &TOOLS {
            let schema = spec.to_tool(false).input_schema;
            for name in spec.arguments {
                let argument = &schema["properties"][name];
                let is_described = argument["description"].is_string();
                assert!(is_described && argument["type"].is_string(), "{name} of {}", spec.name);
            }
        }
    }
}
