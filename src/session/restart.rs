//! A new process in the same slot, under the same lease, and the moment from which it begins.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use super::stop::{claim, slot_of};
use super::target::Search;
use super::{Holder, accounting, leasing, lockstep, recording};
use crate::client::{Context, Place, Poll, Target, read_only};
use crate::error::{Code, FileContext, Result};
use crate::launch::{KeepOrder, Setup};
use crate::platform::{Moment, files};
use crate::protocol::{self, DEFAULT_WAIT, Granted, KeepStart, Progress, Restart};
use crate::protocol::{Restarted, StartKept};
use crate::registry::{Instance, Order, Selector, write_json};
use crate::verdict::{End, Ending};

/// Long enough for an import after an edit.
pub const RESTART_WITHIN: Duration = Duration::from_secs(300);

pub async fn restart(
    holder: &Holder,
    request: Restart,
    place: &Place,
    progress: Progress<'_>,
) -> Result<Restarted> {
    let until = Moment::now() + DEFAULT_WAIT;
    let search = Search { holder, selector: &request.selector, until, progress };
    let old = search.target(place, request.lease.as_ref()).await?;
    place.after_commands(until, progress).await?;
    let poll = Poll::new(protocol::span(request.timeout_ms).unwrap_or(RESTART_WITHIN), progress);
    let setup = Setup { saves: request.saves, ..Setup::default() };
    let new = replace(holder, old, setup, request.force, poll).await?;
    if let Some(errors) = &new.instance.entry.start_errors {
        holder.client.notify(format!("{} {errors}", new.instance));
    }
    holder.attach(&new.instance).await?;
    holder.note_reached(&new);
    let fence = new.lease.map(|lease| lease.fence).unwrap_or_default();
    Ok(Restarted { instance: leasing::as_seen_by(holder, Granted::of(&new.instance, fence)) })
}

/// Has the supervisor of a fork make a template of it. Nothing comes of it for any other game.
pub async fn keep_start(
    holder: &Holder,
    KeepStart { lease, instance, start }: KeepStart,
    place: &Place,
    progress: Progress<'_>,
) -> Result<StartKept> {
    let (context, until) = (holder.context(), Moment::now() + DEFAULT_WAIT);
    let search = Search { holder, selector: &Selector::new().instance(instance), until, progress };
    let target = search.target(place, Some(&lease)).await?;
    let game = &target.instance;
    place.after_commands(until, progress).await?;
    if game.entry.forked {
        make_template(context, &target, start.clone(), progress).await?;
    }
    // A holder takes its games through their start in the lease's order.
    if let Some(lease) = &target.lease {
        let games = lockstep::games_of(holder, lease).await?;
        let mut later = games.iter().skip_while(|it| it.process != game.process).skip(1);
        if !later.any(|it| lockstep::awaits_start(it, Some(&start))) {
            lockstep::introduce(holder, lease, &games).await?;
        }
    }
    Ok(StartKept {})
}

async fn make_template(
    context: &Context,
    target: &Target,
    start: String,
    progress: Progress<'_>,
) -> Result<()> {
    let game = &target.instance;
    recording::keep_start(context, target, start.clone());
    crate::arbiter::flush().await;
    let slot = slot_of(context, game).await?;
    let file = KeepOrder::file(&context.registry, &slot.identity.id);
    let (order, path) = (KeepOrder { instance: game.id().clone(), start }, file.clone());
    context.files(move |_| write_json(&path, &order)).await?;
    slot.ring();
    let mut poll = Poll::new(RESTART_WITHIN, progress);
    while file.try_exists().at("read", &file)? && !game.process.is_dead() {
        if !poll.again(format!("{game} to be copied")).await {
            files::remove(&file);
            let error = Code::Timeout.error(format!("the supervisor of {game} has not copied it"));
            return Err(error.hint("`gmcp logs` shows what it is doing"));
        }
    }
    Ok(())
}

/// Has the instance's own supervisor start it afresh, so that its command stays the same. It keeps
/// its saves, its clock and its seed, unless `setup` says otherwise.
pub async fn replace(
    holder: &Holder,
    target: Target,
    setup: Setup,
    force: bool,
    mut poll: Poll<'_>,
) -> Result<Target> {
    if holder.is_read_only() {
        return Err(read_only("restarting a game is a mutation"));
    }
    let (context, old) = (holder.context(), &target.instance);
    let slot = slot_of(context, old).await?;
    claim(holder, &[&target], force).await?;
    accounting::restart(holder, &target).await;
    // A lease's record begins with the game that it gets in the end.
    let is_first = setup.is_first;
    let recorded = match is_first {
        true => None,
        false => Some(recording::Restart::begin(holder, &target).await),
    };
    let ordered = slot.clone();
    let order = move |context: &Context| {
        setup.ask(context, &ordered.identity.id)?;
        context.registry.request(&ordered, Order::Restart)
    };
    context.files(order).await?;
    let instance: Instance = loop {
        let id = slot.identity.id.clone();
        let look = move |it: &Context| Ok((it.registry.list()?, it.registry.slot(&id)?));
        let (live, now) = context.files(look).await?;
        if let Some(new) = live.into_iter().find(|it| slot.holds(it) && it.process != old.process) {
            break new;
        }
        let failure = now.as_ref().and_then(|it| it.failure.clone());
        let has_failed = now.is_none_or(|it| !it.is_running()) || failure.is_some();
        if has_failed || !poll.again(format!("{old} to restart")).await {
            let cause = failure.map(|cause| format!(": {cause}")).unwrap_or_default();
            let name = &old.identity().name;
            return Err(Code::LaunchFailed
                .error(format!("{name} did not come back after its restart{cause}"))
                .hint("`gmcp logs` shows its last output"));
        }
    };
    let id = old.id().clone();
    let ending = context.files(move |it| Ending::read(&it.registry, &id)).await?;
    if ending.is_some_and(|it| it.end == End::Overdue) {
        holder
            .client
            .notify(format!("{old} did not close in time, and was killed; it may not have saved"));
    }
    let (launched, project) = (slot.started_at, old.identity().project.clone());
    if !is_first && context.files(move |_| Ok(has_newer_settings(project, launched))).await? {
        holder.client.notify(format!(
            "gmcp.toml has changed since {} was launched, and a restart keeps its command and its \
             options. Stop it and launch it again for those",
            old.identity().name
        ));
    }
    holder.follow_restarts().await?;
    let lease = match &target.lease {
        Some(lease) => Some(context.lease(lease.handle()).await?),
        None => None,
    };
    if lease.as_ref().is_some_and(|lease| !lease.covers(instance.process)) {
        return Err(context.gone(old.identity()).await);
    }
    accounting::restarted(context, &target, &instance);
    recorded.into_iter().for_each(|restart| restart.end(context, &instance));
    crate::arbiter::flush().await;
    let new = Target { instance, lease };
    holder.client.contact(&new.instance).begin(new.lease.as_ref()).await;
    if let Some(lease) = new.lease.as_ref().filter(|_| !is_first) {
        lockstep::introduce(holder, lease, &lockstep::games_of(holder, lease).await?).await?;
    }
    Ok(new)
}

/// A supervisor reads `gmcp.toml` once.
fn has_newer_settings(project: Option<PathBuf>, launched: f64) -> bool {
    let Some(project) = project else { return false };
    let launched = UNIX_EPOCH + Duration::try_from_secs_f64(launched).unwrap_or_default();
    match project.join("gmcp.toml").metadata().and_then(|it| it.modified()) {
        Ok(written) => written > launched,
        Err(cause) => cause.kind() != ErrorKind::NotFound,
    }
}
