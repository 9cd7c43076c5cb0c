//! Godot with the Godot MCP Toolkit addon, which has a registry and a protocol of its own.
//!
//! Alone it is reached through [`wire`]. Beside gmcp's own addon, [`pair`] offers both sets.

mod admission;
mod commands;
mod discovery;
mod launch;
mod pair;
mod socket;
mod wire;

use super::godot::Words;
use super::{Dialling, Engine, dialling};
use crate::plan::Plan;
use crate::registry::{Instance, Protocol};

const PROTOCOL: Protocol = Protocol::other("godot-toolkit");
/// The toolkit's variable for where its token is kept.
const TOKEN_PATH: &str = "GODOT_MCP_TOKEN_PATH";
const START_HINT: &str = "the project must have the Godot MCP Toolkit addon, enabled and imported";

pub const ENGINE: Engine = Engine {
    variables: &[TOKEN_PATH],
    discover: discovery::discover,
    recognise,
    prepare: launch::prepare,
    start_hint: |plan| is_meant(plan).then_some(START_HINT),
    protocols: &[PROTOCOL],
    dial,
    ..Engine::NONE
};

fn is_meant(plan: &Plan) -> bool {
    plan.protocol == Some(PROTOCOL)
}

fn recognise(plan: &mut Plan) {
    if is_meant(plan) {
        Words::describe(plan);
    }
}

fn dial(instance: &Instance) -> Option<Dialling<'_>> {
    if let Some(halves) = pair::Halves::of(instance) {
        return Some(dialling(halves.dial()));
    }
    (instance.control().protocol == PROTOCOL).then(|| dialling(wire::Connection::dial(instance)))
}
