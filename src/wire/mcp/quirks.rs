//! What particular engines mean but do not declare. They are known by their `serverInfo.name`.

use serde_json::{Map, Value};

use super::{Session, Transport};
use crate::error::{Code, Error, Result};
use crate::wire::jsonrpc::Fault;
use crate::wire::{CommandSpec, Failure, ReadsWhen, Refusal, Reply};

pub const REDOT: &str = "redot-mcp";

/// Redot has five tools, each of which reads or writes according to its `action`.
const REDOT_READS: [(&str, &[&str]); 5] = [
    ("scene_action", &["get_node"]),
    ("resource_action", &["inspect", "inspect_asset"]),
    ("code_intel", &["get_symbols", "search", "validate", "get_docs"]),
    ("project_config", &["get_info", "output", "list_files", "read_file_res"]),
    ("game_control", &["capture", "inspect_live", "wait"]),
];

/// Redot declares these as objects, though they take numbers and other plain values.
const REDOT_SCALARS: [&str; 6] = ["scale", "x", "y", "seconds", "depth", "value"];

/// Blazium's queue is full, or the session has sent too much: the tool was not taken.
const BLAZIUM_NOT_NOW: [i64; 3] = [-32003, -32004, -32005];
const BLAZIUM_SET_ACCESS: &str = "blazium_session_set_access";
const BLAZIUM_FIRST_READ: &str = "blazium_get_project_info";

pub fn is_blazium(server: &str) -> bool {
    matches!(server, "blazium-mcp-server" | "blazium-game")
}

pub fn amend(server: &str, spec: &mut CommandSpec) {
    let reads = REDOT_READS.iter().find(|(tool, _)| server == REDOT && *tool == spec.name);
    let Some((_, actions)) = reads else { return };
    let values = actions.iter().map(|&action| action.into()).collect();
    spec.reads_when = Some(ReadsWhen { argument: "action".into(), values });
    for name in REDOT_SCALARS {
        if spec.args[name]["type"] != "object" {
            continue;
        }
        spec.args[name]["type"] = "any".into();
        if let Some(property) = spec.schema["properties"][name].as_object_mut() {
            property.shift_remove("type");
        }
    }
}

pub fn failure(server: &str, fault: Fault) -> Failure {
    if is_blazium(server) && BLAZIUM_NOT_NOW.contains(&fault.code) {
        let error = Code::Busy.error(fault.message).hint("nothing ran; send it again");
        return Failure::Refused(Refusal::NotNow, error);
    }
    Failure::Failed(fault.into())
}

/// Blazium reports success for a write that it has only put behind another session's claim.
pub fn check(server: &str, tool: &str, reply: Reply) -> Result<Reply, Failure> {
    // A project's tools may not have this prefix, and mean what they like by `queued`.
    if is_blazium(server) && tool.starts_with("blazium_") && reply.data["queued"] == true {
        let error = Code::OutcomeUnknown
            .error("Blazium holds this write back until another session releases its claim")
            .hint("it will run then, outside any lease, so do not send it again");
        return Err(Failure::Failed(error));
    }
    Ok(reply)
}

impl<T: Transport> Session<T> {
    /// Whether Blazium would refuse `tool` in a new session, which starts read-only.
    pub(super) fn needs_write_access(&self, tool: &str) -> bool {
        self.tool(BLAZIUM_SET_ACCESS).is_some() && !self.tool(tool).is_some_and(|it| it.reads)
    }

    /// Takes the two steps that Blazium asks of a session before it writes. A caller of
    /// `gmcp call` could not take them itself, since each call is a new session.
    pub(super) async fn ask_for_write_access(&self) -> Result<()> {
        let mode = Map::from_iter([("mode".into(), Value::from("write"))]);
        for (tool, arguments) in [(BLAZIUM_FIRST_READ, Map::new()), (BLAZIUM_SET_ACCESS, mode)] {
            match self.call(&self.tool_request(tool, &arguments)).await {
                // If it matters, the write itself is refused, and Blazium says why.
                Ok(_) | Err(Failure::Failed(_)) => {}
                Err(failure) => return Err(Error::from(failure)),
            }
        }
        Ok(())
    }
}
