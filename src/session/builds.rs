//! What a session says and does about builds.

use super::Holder;
use crate::client::Context;
use crate::error::{Code, Result};
use crate::lease::Need;
use crate::platform::Moment;
use crate::protocol::{Files, SourceList, accepts, wrong_host};
use crate::registry::{Filter, Identity, Instance, Scope};

/// Tells a holder that drives an old build so, in every reply: it may have tried a remedy since.
pub async fn tell_if_stale(holder: &Holder, instance: &Instance) {
    let (context, client) = (holder.context(), &holder.client);
    if context.settings().any_build {
        return;
    }
    let remedy = match (&instance.entry.slot, holder.agent) {
        (None, _) => "starting it again",
        (Some(_), Some(_)) => r#"game_connect with "restart": true"#,
        (Some(_), None) => "`gmcp restart`",
    };
    match context.change_since(instance, Moment::NEVER).await {
        Ok(None) => {}
        Ok(Some(change)) => client.notify(format!(
            "{instance} runs an old build: since it started, {change}. Only {remedy} loads that"
        )),
        Err(error) => client.notify(format!("{instance} may run an old build: {error}")),
    }
    // Only the client's own machine can compare it with the client's checkout.
    if context.settings().visitor.is_some() {
        let instance = instance.clone();
        let origin = context.files(move |it| Ok((it.builds.origin(&instance)?, instance))).await;
        if let Ok((Some(origin), instance)) = origin {
            holder.state().drove = Some((instance.id().clone(), origin.reading.build));
        }
    }
}

/// Limits each of `needs` to a project on this machine whose games have one of `builds`.
pub fn keep_to_builds(
    context: &Context,
    needs: &mut [Need],
    builds: &[String],
    live: &[Instance],
) -> Result<()> {
    let vacant = context.registry.vacancies(live)?;
    for Need { filter, .. } in needs {
        let mut offers: Vec<(&Identity, _)> = Vec::new();
        for instance in filter.select(live) {
            offers.push((instance.identity(), context.build_on_offer(instance)?));
        }
        for slot in vacant.iter().filter(|slot| slot.refills && filter.admits(&slot.identity)) {
            offers.push((&slot.identity, context.build_to_come(slot)?));
        }
        match offers.iter().find(|(_, build)| accepts(builds, filter, build.as_deref())) {
            Some((game, _)) => filter.scope = game.project.clone().map(Scope::Project),
            None if offers.is_empty() => {}
            None => return Err(wrong_host("no game there has this build")),
        }
    }
    Ok(())
}

/// The checkout here may have changed while the request waited.
pub async fn check_granted(context: &Context, games: &[Instance], builds: &[String]) -> Result<()> {
    for game in games.iter().filter(|_| !builds.is_empty()) {
        let game = game.clone();
        let origin = context.files(move |context| context.builds.origin(&game)).await?;
        if origin.is_some_and(|origin| !builds.contains(&origin.reading.build)) {
            return Err(wrong_host("the game there has another build"));
        }
    }
    Ok(())
}

/// The sources of a game that `selector` means, so that a client elsewhere can name a difference.
pub fn files(context: &Context, Files { selector, now }: Files) -> Result<SourceList> {
    let (filter, live) =
        (Filter { skips_private: true, ..selector.everywhere() }, context.registry.list()?);
    let list = |name: String, project, manifest| SourceList { name, project, manifest };
    for instance in filter.select(&live) {
        let Some(origin) = context.builds.origin(instance)? else { continue };
        let is_replaced = now && instance.entry.pool.is_some();
        let manifest = match context.builds.kept(&origin.reading)?.filter(|_| !is_replaced) {
            Some(kept) => kept,
            None => context.builds.read(&origin.watched.sources)?.1.as_ref().clone(),
        };
        return Ok(list(instance.to_string(), origin.watched.sources.root, manifest));
    }
    let mut vacant = context.registry.vacancies(&live)?.into_iter();
    let of_slot =
        vacant.find_map(|it| filter.admits(&it.identity).then_some(it.identity).zip(it.sources));
    let none =
        || Code::NoInstance.error(format!("no game whose sources are known matches{filter}"));
    let (game, watched) = of_slot.ok_or_else(none)?;
    let manifest = context.builds.read(&watched.sources)?.1.as_ref().clone();
    Ok(list(game.name, watched.sources.root, manifest))
}
