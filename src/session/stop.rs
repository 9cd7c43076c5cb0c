//! Stopping, which must not destroy what another is using.

use super::Holder;
use super::target::Search;
use crate::client::{Context, Errand, Place, Target, read_only};
use crate::error::{Code, Error, Result};
use crate::launch;
use crate::platform::Moment;
use crate::protocol::{DEFAULT_WAIT, Progress, Stop, Stopped, StoppedCopy};
use crate::registry::{Instance, Kind, Slot};

pub async fn stop(
    holder: &Holder,
    request: Stop,
    place: &Place,
    progress: Progress<'_>,
) -> Result<Stopped> {
    if holder.is_read_only() {
        return Err(read_only("stopping a game is a mutation"));
    }
    let (context, until) = (holder.context(), Moment::now() + DEFAULT_WAIT);
    let chosen = if holder.agent.is_some() {
        let search = Search { holder, selector: &request.selector, until, progress };
        let target = search.target(place, request.lease.as_ref()).await?;
        vec![(slot_of(context, &target.instance).await?, Some(target))]
    } else {
        selected_slots(holder, &request).await?
    };
    place.after_commands(until, progress).await?;
    // An agent's `force` goes only past unsaved edits.
    if !request.force || holder.agent.is_some() {
        let targets = Vec::from_iter(chosen.iter().filter_map(|(_, target)| target.as_ref()));
        claim(holder, &targets, request.force).await?;
        targets.iter().for_each(|it| context.registry.note_stop(it.instance.id()));
    }
    launch::stop(context, Vec::from_iter(chosen.iter().map(|(slot, _)| slot.clone()))).await?;
    let stopped = |(slot, target): (Slot, Option<Target>)| {
        let is_own = target.as_ref().is_some_and(|it| holder.is_attached_to(&it.instance));
        holder.state().is_given_up |= is_own;
        let instance = target.map(|it| it.instance.id().clone());
        StoppedCopy { spare: slot.is_spare(), name: slot.identity.name, instance }
    };
    Ok(Stopped { stopped: chosen.into_iter().map(stopped).collect() })
}

/// A program means slots, in which nothing has to be running at the moment.
async fn selected_slots(holder: &Holder, request: &Stop) -> Result<Vec<(Slot, Option<Target>)>> {
    let (context, selector, all) = (holder.context(), request.selector.clone(), request.all);
    let select = move |context: &Context| {
        let live = context.registry.list()?;
        // To "all", only a marked project is a boundary, and not each folder that a game ran in.
        let mut filter = context.scoped(&selector, if all { &[] } else { &live })?;
        filter.skips_private &= !all;
        Ok((launch::slots_to_stop(&context.registry, &filter, &live, all)?, live))
    };
    let (slots, live) = context.files(select).await?;
    let inherited = || context.settings().inherited_lease.clone().map(Into::into);
    let presented = match request.lease.clone().or_else(inherited) {
        Some(handle) if !request.force => context.arbiter.granted(&handle).await?,
        _ => None,
    };
    let target = |instance: &Instance| match &presented {
        Some(lease) if lease.covers(instance.process) => {
            Target { instance: instance.clone(), lease: Some(lease.clone()) }
        }
        _ => holder.target_of(instance.clone()),
    };
    let with_target = |slot: Slot| {
        let target = live.iter().find(|it| slot.holds(it)).map(target);
        (slot, target)
    };
    Ok(slots.into_iter().map(with_target).collect())
}

pub async fn slot_of(context: &Context, instance: &Instance) -> Result<Slot> {
    let id = instance.entry.slot.clone().ok_or_else(|| launch::not_ours(instance))?;
    let slot = context.files(move |context| context.registry.slot(&id)).await?;
    slot.ok_or_else(|| launch::not_ours(instance))
}

/// Ending an instance is a write, so this takes its lease. It takes all or none.
pub async fn claim(holder: &Holder, targets: &[&Target], force: bool) -> Result<()> {
    let (client, context) = (&holder.client, holder.context());
    let unleased = Vec::from_iter(targets.iter().copied().filter(|it| it.lease.is_none()));
    check_unheld(holder, &unleased, Some(&client.name)).await?;
    for &target in targets {
        match Errand::at_once(client, target).take_over().await {
            Err(lost) if lost.code == Code::LeaseLost => return Err(lost),
            // What keeps it from being leased may be a reset, or a mutation that nobody awaits.
            Err(_) => check_unheld(holder, &[target], None).await?,
            Ok(()) => {}
        }
        if target.instance.identity().kind == Kind::Editor {
            let contact = client.contact(&target.instance);
            let work = launch::Work::of(&contact, client.author.clone()).await;
            work.check_may_end(&target.instance, force).map_err(|it| with_way_out(holder, it))?;
            if !force {
                let what = format!("ending {}", target.instance);
                let spared = context.spare_playtests(target, &client.name, &what).await;
                spared.map_err(|it| with_way_out(holder, it))?;
            }
        }
    }
    Ok(())
}

/// Fails if a client other than `own` holds one of `targets`, or is about to.
async fn check_unheld(holder: &Holder, targets: &[&Target], own: Option<&str>) -> Result<()> {
    let (context, mut held) = (holder.context(), Vec::new());
    let live = context.live().await?;
    for (instance, usage) in live.iter().zip(context.arbiter.overview(&live).await?) {
        let lease = usage.lease.filter(|lease| lease.left_ms > 0 && !lease.is_reset);
        let next = usage.queue.first().filter(|_| own.is_none());
        held.extend(match (lease, next) {
            _ if targets.iter().all(|it| it.instance.process != instance.process) => None,
            (Some(lease), _) if Some(lease.holder.as_str()) == own => None,
            (Some(lease), _) => Some(format!("{instance} is held by {}", lease.holder)),
            (None, Some(next)) => Some(format!("{instance} is about to pass to {}", next.holder)),
            (None, None) => None,
        });
    }
    if held.is_empty() {
        return Ok(());
    }
    let error = Code::Busy.error(format!("nothing was stopped, as {}", held.join(", and ")));
    Err(with_way_out(holder, error.hint("try again once it is released")))
}

/// For a program, `--force` goes past every refusal.
fn with_way_out(holder: &Holder, refusal: Error) -> Error {
    let step = refusal.hint.as_deref().and_then(|hint| hint.split("; ").next()).unwrap_or_default();
    let hint = format!("{step}; `gmcp stop --force` stops it all the same");
    let can_be_forced = holder.agent.is_none() && refusal.code != Code::IoError;
    if can_be_forced { refusal.hint(hint) } else { refusal }
}
