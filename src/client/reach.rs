//! Asking the instances of which the kernel here cannot speak: those in other namespaces.

use std::io;
use std::time::Duration;

use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::Context;
use crate::error::{Code, Error};
use crate::json::Json;
use crate::platform::{self, Process};
use crate::registry::{Filter, Instance};
use crate::wire::lines::LineReader;
use crate::wire::ndjson::LIST_COMMANDS;

/// Silence for this long means busy, as at a breakpoint.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    Usable,
    /// Nothing is proved either way.
    Unreachable,
    Dead,
}

impl Context {
    /// Asks those of `live` that are in doubt and that `is_meant`, all at once. Removes the dead,
    /// from the registry too, and returns the unreachable.
    pub async fn ask_the_doubtful(
        &self,
        live: &mut Vec<Instance>,
        is_meant: impl Fn(&Instance) -> bool,
    ) -> Vec<Process> {
        let doubtful = live.iter().filter(|it| it.is_in_doubt() && is_meant(it));
        let asked = doubtful.map(async |it| (it.process, self.reach(it).await));
        let verdicts = futures_util::future::join_all(Vec::from_iter(asked)).await;
        live.retain(|instance| !verdicts.contains(&(instance.process, Reach::Dead)));
        verdicts.into_iter().filter(|it| it.1 == Reach::Unreachable).map(|it| it.0).collect()
    }

    /// Makes `filters` leave out what cannot be reached from here, and `live` what is dead.
    pub(super) async fn leave_out_unreachable(
        &self,
        filters: &mut [&mut Filter],
        live: &mut Vec<Instance>,
    ) {
        filters.iter_mut().for_each(|filter| filter.except.clear());
        let is_meant = |it: &Instance| {
            filters.iter().any(|filter| filter.may_match(it.process, it.identity(), &it.aliases))
        };
        let unreachable = self.ask_the_doubtful(live, is_meant).await;
        filters.iter_mut().for_each(|filter| filter.except.clone_from(&unreachable));
    }

    async fn reach(&self, instance: &Instance) -> Reach {
        if !instance.entry.can_be_asked() {
            return Reach::Unreachable;
        }
        let is_gone = match tokio::time::timeout(PATIENCE, answering_id(instance)).await {
            Ok(Ok(id)) if id.as_string().is_some_and(|id| instance.answers_to(&id)) => {
                self.registry.note_reached(instance);
                return Reach::Usable;
            }
            Err(_) if instance.entry.shares_network() != Some(false) => return Reach::Usable,
            Ok(Ok(_)) => true,
            Ok(Err(cause)) => cause.kind() == io::ErrorKind::ConnectionRefused,
            Err(_) => false,
        };
        if is_gone && instance.unproven && self.registry.shares_network(instance) {
            self.registry.remove_dead(instance);
            return Reach::Dead;
        }
        Reach::Unreachable
    }
}

async fn answering_id(instance: &Instance) -> io::Result<Json> {
    let mut stream = platform::dial(instance.address().socket()).await?;
    let request = json!({"id": "alive", "command": LIST_COMMANDS, "token": instance.entry.token});
    stream.write_all(format!("{request}\n").as_bytes()).await?;
    let line = LineReader::new(stream).next().await.map_err(io::Error::other)?;
    Ok(serde_json::from_slice::<Json>(&line.unwrap_or_default())?.get("data").get("instance"))
}

/// The error for an instance that was meant, but is in another network namespace.
pub(super) fn unreachable(instance: &Instance) -> Error {
    let address = instance.address();
    Code::Unreachable
        .error(format!("{instance} is in another namespace, and does not answer here on {address}"))
        .hint("run gmcp inside its container, or give that this machine's network")
}
