//! Finding what gmcp started, to stop it or to read its log.

use std::time::Duration;

use crate::client::Context;
use crate::error::{Code, Error, Result};
use crate::platform::{Moment, Stop};
use crate::registry::{Filter, Instance, Order, Registry, Slot};

/// Longer than a supervisor takes to ask, wait and kill.
const STOPS_WITHIN: Duration = Duration::from_secs(8);
/// Two launches can have the same names.
const BY_ID: &str = "give the id of one to --instance (over MCP: `instance`)";

/// The running slots that `filter` means: one, unless `all` is set.
pub fn slots_to_stop(
    registry: &Registry,
    filter: &Filter,
    live: &[Instance],
    all: bool,
) -> Result<Vec<Slot>> {
    let mut slots = matching(registry, filter, live)?;
    slots.retain(Slot::is_running);
    if all {
        return Ok(slots);
    }
    only(slots, filter, live).map(|slot| vec![slot]).map_err(|error| match error.code {
        Code::Ambiguous => error.hint(format!("{BY_ID}, or stop them all with --all")),
        _ => error,
    })
}

/// The slot whose log `filter` means: a running one, else the last that crashed.
pub fn slot_for_logs(registry: &Registry, filter: &Filter, live: &[Instance]) -> Result<Slot> {
    let (mut running, mut ended): (Vec<_>, Vec<_>) =
        matching(registry, filter, live)?.into_iter().partition(Slot::is_running);
    // Of an elastic pool, the copy that runs or has run is meant, and not those that only could.
    let has_log = |it: &Slot| registry.slot_file(&it.identity.id, "log").exists();
    if running.iter().any(has_log) {
        running.retain(|slot| !slot.is_spare() || has_log(slot));
    }
    match ended.pop() {
        Some(last) if running.is_empty() && filter.places(live).is_empty() => Ok(last),
        _ => only(running, filter, live),
    }
}

fn matching(registry: &Registry, filter: &Filter, live: &[Instance]) -> Result<Vec<Slot>> {
    let selected = filter.select(live);
    let mut slots = registry.slots()?;
    // An exact match must not bring in slots that the word only resembles.
    let exact = selected.iter().any(|it| Some(&it.identity().name) == filter.instance.as_ref());
    slots.retain(|slot| match live.iter().find(|it| slot.holds(it)) {
        Some(instance) => selected.iter().any(|it| it.process == instance.process),
        None => !exact && filter.admits(&slot.identity),
    });
    Ok(slots)
}

fn only(mut slots: Vec<Slot>, filter: &Filter, live: &[Instance]) -> Result<Slot> {
    let name = |slot: &Slot| {
        live.iter().find(|it| slot.holds(it)).map_or(&slot.identity, Instance::identity).to_string()
    };
    let names = Vec::from_iter(slots.iter().map(name)).join(", ");
    match (slots.pop(), filter.one(live)) {
        (_, Err(error)) if error.code == Code::Ambiguous => Err(error.hint(BY_ID)),
        (Some(slot), _) if slots.is_empty() => Ok(slot),
        (Some(_), _) => {
            Err(Code::Ambiguous.error(format!("several match{filter}: {names}")).hint(BY_ID))
        }
        (None, found) => Err(not_ours(found?)),
    }
}

pub fn not_ours(instance: &Instance) -> Error {
    Code::InvalidParams
        .error(format!("{instance} was not started by gmcp"))
        .hint("stop it, and read its output, where it was started")
}

/// Has each slot's supervisor end its instance, and returns once they have.
pub async fn stop(context: &Context, slots: Vec<Slot>) -> Result<()> {
    let (live, ordered) = (context.live().await?, slots.clone());
    let order =
        move |it: &Context| ordered.iter().try_for_each(|of| it.registry.request(of, Order::Stop));
    context.files(order).await?;
    let until = Moment::now() + STOPS_WITHIN;
    for slot in &slots {
        while Moment::now() < until && is_supervised(context, slot).await? {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        // Still there if its supervisor is frozen, which finds the order when it resumes.
        if let Some(instance) = live.iter().find(|it| slot.holds(it) && !it.process.is_dead()) {
            let tree = instance.process.tree();
            let tree = tree.map_err(|cause| Error::system("list the processes", &cause))?;
            tree.into_iter().for_each(|it| it.stop(Stop::Kill));
            let _ = tokio::time::timeout(Duration::from_secs(5), instance.process.exited()).await;
        }
    }
    // A supervisor ends with its last slot; a caller that looks for leftovers should find none.
    let left = context.files(|context| context.registry.slots()).await?;
    for supervisor in slots.iter().map(|slot| slot.supervisor).filter(|it| !it.is_foreign()) {
        if !left.iter().any(|slot| slot.is_running() && slot.supervisor == supervisor) {
            let _ = tokio::time::timeout(Duration::from_secs(2), supervisor.exited()).await;
        }
    }
    Ok(())
}

async fn is_supervised(context: &Context, slot: &Slot) -> Result<bool> {
    let id = slot.identity.id.clone();
    context.files(move |context| context.registry.is_supervised(&id)).await
}
