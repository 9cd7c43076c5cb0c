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
use super::{Dialling, Engine};
use crate::error::Result;
use crate::plan::{Plan, Start};
use crate::registry::{Instance, Protocol, Registry, Unusable};
use crate::wire::Wire;

const PROTOCOL: Protocol = Protocol::other("godot-toolkit");
/// The toolkit's variable for where its token is kept.
const TOKEN_PATH: &str = "GODOT_MCP_TOKEN_PATH";

pub struct Toolkit;

fn is_meant(plan: &Plan) -> bool {
    plan.protocol == Some(PROTOCOL)
}

impl Engine for Toolkit {
    fn variables(&self) -> &'static [&'static str] {
        &[TOKEN_PATH]
    }

    fn discover(&self, registry: &Registry, live: &mut Vec<Instance>) -> Unusable {
        discovery::discover(registry, live)
    }

    fn recognise(&self, plan: &mut Plan) {
        if is_meant(plan) {
            Words::describe(plan);
        }
    }

    fn prepare(&self, start: &mut Start) -> Result<()> {
        if is_meant(&start.plan) { launch::prepare(start) } else { launch::prepare_beside(start) }
    }

    fn start_hint(&self, plan: &Plan) -> Option<&'static str> {
        let hint = "the project must have the Godot MCP Toolkit addon, enabled and imported";
        is_meant(plan).then_some(hint)
    }

    fn protocols(&self) -> Vec<Protocol> {
        vec![PROTOCOL]
    }

    fn dial<'a>(&self, instance: &'a Instance) -> Option<Dialling<'a>> {
        if let Some(halves) = pair::Halves::of(instance) {
            return Some(Box::pin(async { Ok(Box::new(halves.dial().await?) as Box<dyn Wire>) }));
        }
        let dial = async { Ok(Box::new(wire::Connection::dial(instance).await?) as Box<dyn Wire>) };
        (instance.control().protocol == PROTOCOL).then(|| Box::pin(dial) as Dialling)
    }
}
