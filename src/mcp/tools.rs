//! The fixed list of tools. The schemas are flat, since some clients drop `$ref` and bare `true`.

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Map, Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    InstancesList,
    GameConnect,
    GameCommand,
    GameRead,
    CommandsList,
    LeaseAcquire,
    LeaseRenew,
    LeaseRelease,
    GameLogs,
    GameStop,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Reads,
    /// Changes who may drive, and nothing in a game.
    Coordinates,
    Writes,
}

/// An argument's name, JSON type and description.
type Argument = (&'static str, &'static str, &'static str);

pub struct Spec {
    pub tool: Name,
    pub name: &'static str,
    description: &'static str,
    effect: Effect,
    pub arguments: &'static [Argument],
    required: &'static [&'static str],
}

const INSTANCE: Argument = ("instance", "string", "Id or name. Default: the connected instance");
const PROJECT: Argument = ("project_path", "string", "The game project's folder");
const LABEL: Argument = ("label", "string", "KEY=VALUE; several are joined with commas");
const OFFSET: Argument = ("offset", "integer", "The next_offset of the page before");
const LEASE: Argument = ("lease", "string", "Handle from lease_acquire. Default: this session's");
const WAIT: Argument = ("wait_ms", "integer", "How long to wait for the lease. Default 30000");
const HOLDER: Argument = ("holder", "string", "Your name, if you gave one to lease_acquire");
const FORCE: Argument = ("force", "boolean", "End an editor though others' work is lost");
const COMMAND: &[Argument] = &[
    ("command", "string", "A name from game_connect or commands_list"),
    ("args", "object", "The command's arguments"),
    ("timeout_ms", "integer", "How long the command may take"),
    INSTANCE,
    LEASE,
    HOLDER,
    ("scene", "string", "In an editor, the scene to work in. Default: your last"),
    WAIT,
];

const TOOLS: [Spec; 10] = [
    Spec {
        tool: Name::InstancesList,
        name: "instances_list",
        description: "List the games and editors running on this machine, with who holds each.",
        effect: Effect::Reads,
        arguments: &[PROJECT, ("kind", "string", "game or editor"), LABEL, OFFSET],
        required: &[],
    },
    Spec {
        tool: Name::GameConnect,
        name: "game_connect",
        description: "Attach to the project's running game or editor, or launch it if there is \
                      none. Returns the instance and its commands. Later calls stay with it.",
        effect: Effect::Writes,
        arguments: &[
            ("instance", "string", "Id or name; or a profile in gmcp.toml to launch"),
            PROJECT,
            ("kind", "string", "game, or editor to change scenes"),
            ("own", "boolean", "A private copy that nobody else drives; yours again if it runs"),
            HOLDER,
            ("brief", "boolean", "Only the names of the commands"),
            (
                "restart",
                "boolean",
                "Start it afresh, with the same command. Only if gmcp started it",
            ),
            FORCE,
            ("port", "integer", "The port of a game that is not in the registry"),
            ("timeout_ms", "integer", "How long a launch may take"),
        ],
        required: &[],
    },
    Spec {
        tool: Name::GameCommand,
        name: "game_command",
        description: "Run one of the game's commands and return its data and any image. A \
                      command that changes something waits for its turn among the clients.",
        effect: Effect::Writes,
        arguments: COMMAND,
        required: &["command"],
    },
    Spec {
        tool: Name::GameRead,
        name: "game_read",
        description: "game_command for the commands that only read. It refuses any other.",
        effect: Effect::Reads,
        arguments: COMMAND,
        required: &["command"],
    },
    Spec {
        tool: Name::CommandsList,
        name: "commands_list",
        description: "List an instance's commands, with their arguments and access classes.",
        effect: Effect::Reads,
        arguments: &[
            INSTANCE,
            HOLDER,
            ("filter", "string", "Text in the name or description"),
            OFFSET,
        ],
        required: &[],
    },
    Spec {
        tool: Name::LeaseAcquire,
        name: "lease_acquire",
        description: "Take an instance for yourself, for steps that must not be interleaved with \
                      another client's. Each command renews the lease. Release it when done. \
                      Subagents share this connection: if you are one, give a `holder` name that \
                      no other uses, and pass the returned `lease` to every later call.",
        effect: Effect::Coordinates,
        arguments: &[
            ("holder", "string", "A name for your task. Each name has its own leases and scene"),
            INSTANCE,
            LABEL,
            ("count", "integer", "How many instances; all or none. Default 1"),
            ("ttl_ms", "integer", "How long you may stay silent. Default 120000"),
            WAIT,
        ],
        required: &[],
    },
    Spec {
        tool: Name::LeaseRenew,
        name: "lease_renew",
        description: "Keep a lease through a long pause between commands.",
        effect: Effect::Coordinates,
        arguments: &[LEASE, HOLDER],
        required: &[],
    },
    Spec {
        tool: Name::LeaseRelease,
        name: "lease_release",
        description: "Give a lease back, so that the next client gets its turn.",
        effect: Effect::Coordinates,
        arguments: &[LEASE, HOLDER],
        required: &[],
    },
    Spec {
        tool: Name::GameLogs,
        name: "game_logs",
        description: "Read the output of a game that gmcp started, also after a crash.",
        effect: Effect::Reads,
        arguments: &[
            INSTANCE,
            HOLDER,
            ("offset", "integer", "First line, from 0. Default: the last page"),
        ],
        required: &[],
    },
    Spec {
        tool: Name::GameStop,
        name: "game_stop",
        description: "Stop a game that gmcp started. Refused while another client holds it.",
        effect: Effect::Writes,
        arguments: &[INSTANCE, LEASE, HOLDER, FORCE],
        required: &[],
    },
];

pub fn find(name: &str) -> Option<&'static Spec> {
    TOOLS.iter().find(|spec| spec.name == name)
}

pub fn list(read_only: bool) -> Vec<Tool> {
    let offered = TOOLS.iter().filter(|spec| !(read_only && spec.tool == Name::GameStop));
    offered.map(|spec| spec.to_tool(read_only)).collect()
}

impl Spec {
    fn to_tool(&self, read_only: bool) -> Tool {
        let property = |&(name, kind, description): &Argument| {
            (name.into(), json!({"type": kind, "description": description}))
        };
        let mut schema = Map::new();
        schema.insert("type".into(), "object".into());
        schema.insert(
            "properties".into(),
            Value::Object(self.arguments.iter().map(property).collect()),
        );
        if !self.required.is_empty() {
            schema.insert("required".into(), self.required.into());
        }
        let writes = self.effect == Effect::Writes && !read_only;
        let annotations = ToolAnnotations::new()
            .read_only(!writes && self.effect != Effect::Coordinates)
            .destructive(writes)
            .open_world(false);
        Tool::new(self.name, self.description, schema).with_annotations(annotations)
    }
}
