//! Finding what gmcp started, to stop it or to read its log.

use std::time::Duration;

use crate::client::Context;
use crate::error::{Code, Error, Result};
use crate::platform::{Moment, Process, Stop};
use crate::registry::{Filter, Instance, Order, Slot};

/// Longer than a supervisor takes to ask, wait and kill.
const SUPERVISOR_PATIENCE: Duration = Duration::from_secs(8);
/// Two launches can have the same names.
const BY_ID: &str = "give the id of one to --instance (over MCP: `instance`)";

/// The running slots that `filter` means: one, unless `all` is set.
pub fn slots_to_stop(
    context: &Context,
    filter: &Filter,
    live: &[Instance],
    all: bool,
) -> Result<Vec<Slot>> {
    let mut slots = matching(context, filter, live);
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
pub fn slot_for_logs(context: &Context, filter: &Filter, live: &[Instance]) -> Result<Slot> {
    let (mut running, mut ended): (Vec<_>, Vec<_>) =
        matching(context, filter, live).into_iter().partition(Slot::is_running);
    // Of an elastic pool, the copy that runs or has run is meant, and not those that only could.
    let has_log = |it: &Slot| context.registry.slot_file(&it.identity.id, "log").exists();
    if running.iter().any(has_log) {
        running.retain(|slot| !slot.is_spare() || has_log(slot));
    }
    match ended.pop() {
        Some(last) if running.is_empty() && filter.places(live).is_empty() => Ok(last),
        _ => only(running, filter, live),
    }
}

fn matching(context: &Context, filter: &Filter, live: &[Instance]) -> Vec<Slot> {
    let selected = filter.select(live);
    let mut slots = context.registry.slots();
    // An exact match must not bring in slots that the word only resembles.
    let exact = selected.iter().any(|it| Some(&it.identity().name) == filter.instance.as_ref());
    slots.retain(|slot| match live.iter().find(|it| slot.holds(it)) {
        Some(instance) => selected.iter().any(|it| it.process == instance.process),
        None => !exact && filter.admits(&slot.identity),
    });
    slots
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

pub(super) fn not_ours(instance: &Instance) -> Error {
    Code::InvalidParams
        .error(format!("{instance} was not started by gmcp"))
        .hint("stop it, and read its output, where it was started")
}

/// Has each slot's supervisor end its instance, and returns once they have.
pub async fn stop(context: &Context, slots: &[Slot]) -> Result<()> {
    let registry = &context.registry;
    let live = registry.list()?;
    slots.iter().try_for_each(|slot| registry.request(slot, Order::Stop))?;
    let until = Moment::now() + SUPERVISOR_PATIENCE;
    for slot in slots {
        let is_running = || registry.slot(&slot.identity.id).is_some_and(|slot| slot.is_running());
        while is_running() && Moment::now() < until {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        // Still there if its supervisor is frozen, which finds the order when it resumes.
        if let Some(instance) = live.iter().find(|it| slot.holds(it) && !it.process.is_dead()) {
            let tree = instance
                .process
                .tree()
                .map_err(|cause| crate::Error::system("list the processes", &cause))?;
            tree.into_iter().for_each(|it| it.stop(Stop::Kill));
            let _ = tokio::time::timeout(Duration::from_secs(5), instance.process.exited()).await;
        }
    }
    // One of gmcp 0.1 that died in another PID namespace has left no proof, and takes no orders.
    for slot in slots.iter().filter(|slot| slot.supervisor.is_foreign()) {
        let has_ended = registry.list()?.iter().all(|instance| !slot.holds(instance));
        if has_ended && registry.take_order(&slot.identity.id, Order::Stop) {
            registry.remove_slot(&slot.identity.id);
        }
    }
    // A supervisor ends with its last slot; a caller that looks for leftovers should find none.
    let busy: Vec<Process> =
        registry.slots().iter().filter(|it| it.is_running()).map(|it| it.supervisor).collect();
    for slot in
        slots.iter().filter(|it| !busy.contains(&it.supervisor) && !it.supervisor.is_foreign())
    {
        let _ = tokio::time::timeout(Duration::from_secs(2), slot.supervisor.exited()).await;
    }
    Ok(())
}
