//! Putting the stepped games of one lease on one clock. Each is told of the others, in the lease's
//! order, and has them run a frame before each of its own.

use serde_json::json;

use super::Holder;
use crate::error::Result;
use crate::lease::Lease;
use crate::registry::Instance;
use crate::wire::{Instruction, LeaseKind};

/// A game that is still to be taken through the holder's `start` must do so alone, as one that is
/// forked from there has.
pub fn awaits_start(game: &Instance, start: Option<&String>) -> bool {
    start.is_some_and(|start| game.entry.start.as_ref() != Some(start))
}

/// Those of the lease that still run.
pub async fn games_of(holder: &Holder, lease: &Lease) -> Result<Vec<Instance>> {
    let live =
        if lease.instances().len() > 1 { holder.context().live().await? } else { Vec::new() };
    let seated = |process| live.iter().find(|it| it.process == process).cloned();
    Ok(lease.processes().filter_map(seated).collect())
}

pub async fn introduce(holder: &Holder, lease: &Lease, games: &[Instance]) -> Result<()> {
    let stepped = Vec::from_iter(games.iter().filter(|it| it.entry.stepped));
    for &game in stepped.iter().filter(|_| stepped.len() > 1) {
        let others = stepped.iter().filter(|it| it.process != game.process).map(|other| {
            let (id, token, at) = (other.id(), &other.entry.token, other.address().socket());
            json!({"id": id, "token": token, "host": at.ip(), "port": at.port()})
        });
        let request = Instruction {
            args: json!({"id": game.id(), "partners": Vec::from_iter(others)}).into(),
            fence: Some(lease.fence.0),
            lease: Some(LeaseKind::Explicit),
            ..Instruction::new("gmcp.partners")
        };
        match holder.client.contact(game).mention(&request).await {
            Err(refusal) if refusal.code.as_str() == "UNKNOWN_COMMAND" => {
                let cause = "its addon is too old; `gmcp init` upgrades that";
                holder.client.notify(format!("{game} cannot run in step with others: {cause}"));
            }
            told => told?,
        }
    }
    Ok(())
}
