//! Blazium, a fork of Godot with two endpoints in one process: MCP over HTTP, and a TCP bridge.

mod bridge;
mod launch;
mod pair;

use self::launch::is_meant;
use super::{Dialling, Engine, Preset, endpoint, godot};
use crate::error::{Code, Result};
use crate::registry::{Instance, Kind, Protocol};
use crate::wire::mcp::Quirks;
use crate::wire::{Answer, Failure};

const BRIDGE: Protocol = Protocol::other("blazium-bridge");

const PRESET: Preset = Preset {
    name: "blazium",
    program: "blazium",
    variable: "BLAZIUM_PATH",
    install_hint: "install Blazium from https://blazium.app, or set BLAZIUM_PATH to it",
    options: |kind, project| match kind {
        Kind::Editor => Ok(Preset::words(&["--enable-mcp", "--editor", "--path"], project)),
        Kind::Game => Ok(Preset::words(&["--enable-mcp", "--path"], project)),
    },
    ..godot::PRESET
};

const QUIRKS: Quirks = Quirks {
    // Its queue is full, or the session has sent too much.
    not_taken: &[-32003, -32004, -32005],
    conflict_is_not_taken: true,
    // A session starts read-only, and must have read something before it may change that.
    before_writing: &[
        ("blazium_get_project_info", "{}"),
        ("blazium_session_set_access", r#"{"mode":"write"}"#),
    ],
    check: refuse_queued,
    ..Quirks::NONE
};

pub const ENGINE: Engine = Engine {
    preset: Some(&PRESET),
    recognise: launch::recognise,
    reserve_ports: |plan, _| Box::pin(async { launch::reserve(plan) }),
    prepare: launch::prepare,
    start_hint: |plan| is_meant(plan).then_some("it must be a Blazium build with its MCP module"),
    protocols: &[BRIDGE],
    dial,
    quirks: |server| matches!(server, "blazium-mcp-server" | "blazium-game").then_some(&QUIRKS),
    game: launch::game,
    ..Engine::NONE
};

fn dial(instance: &Instance) -> Option<Dialling<'_>> {
    let is_it = [Protocol::McpHttp, BRIDGE].contains(&instance.control().protocol);
    let bridge = endpoint(instance, &BRIDGE).filter(|_| is_it)?;
    Some(Box::pin(pair::dial(instance, bridge)))
}

/// It reports success for a write that it has only put behind another session's claim.
fn refuse_queued(tool: &str, reply: Answer) -> Result<Answer, Failure> {
    // A project's tools may not have this prefix, and mean what they like by `queued`.
    if tool.starts_with("blazium_") && reply.data.get("queued") == true {
        let error = Code::OutcomeUnknown
            .error("Blazium holds this write back until another session releases its claim")
            .hint("it will run then, outside any lease, so do not send it again");
        return Err(Failure::Failed(error));
    }
    Ok(reply)
}
