//! The games that a test runner starts for itself: `pool` and `warnings`.

use std::collections::BTreeSet;

use super::Holder;
use crate::client::{Context, Progress, read_only};
use crate::error::Result;
use crate::plan::{Display, Plan};
use crate::protocol::{Pool, PoolWarnings, Started, Warnings};
use crate::registry::{Filter, Instance, Kind, Labels, Selector};
use crate::settings::{Occasion, Settings, with_defaults};
use crate::{engines, launch, text};

/// How far a pool may grow that nobody has given a size: so many games for each worker, but at
/// least for [`FEWEST_WORKERS`].
const GAMES_PER_WORKER: u16 = 4;
const FEWEST_WORKERS: u16 = 4;

pub async fn pool(holder: &Holder, request: Pool, progress: Progress<'_>) -> Result<Started> {
    let context = holder.context().apart();
    if context.settings().visitor.is_some() {
        return Ok(Started::default());
    } else if holder.is_read_only() {
        return Err(read_only("starting a pool is a mutation"));
    }
    let settings = context.settings();
    let project = request.project.as_deref().or(settings.project.as_deref());
    context.set_settings(settings.read_again(project, &settings.working_dir)?);
    if request.auto && has_games(&context, request.seed.is_some()).await? {
        return Ok(Started::default());
    }
    let mut labels = request.labels.clone();
    if labels.is_empty() {
        labels.insert("tests".into(), text::random(8));
    }
    let (plans, mut names) = (plans(&context, &request, &labels)?, Vec::new());
    for plan in &plans {
        let launched = launch::detach(&context, plan, progress).await?;
        launched.warning.into_iter().for_each(|it| holder.client.notify(it.into()));
        names.extend(launched.names);
    }
    names.sort();
    Ok(Started { labels: if plans.is_empty() { Labels::new() } else { labels }, names })
}

/// Whether a test could have a game of the project without a pool, now or on demand. One with a
/// seed is to repeat, and so needs a game that has been reset.
async fn has_games(context: &Context, is_seeded: bool) -> Result<bool> {
    let (filter, live) = context.filter(&Selector::new().kind(Kind::Game)).await?;
    let suits = |game: &&Instance| !is_seeded || game.entry.pool.is_some_and(|pool| pool.resets);
    let is_running = filter.select(&live).iter().any(suits);
    let coming = context.files(move |it| it.registry.coming(&live)).await?;
    Ok(is_running || coming.iter().any(|identity| filter.admits(identity)))
}

fn plans(context: &Context, request: &Pool, labels: &Labels) -> Result<Vec<Plan>> {
    let settings = context.settings();
    let usual = settings.usual_profile().map(|(name, _)| name);
    let name = request.profile.as_deref().or(usual).unwrap_or("default");
    let main = match settings.plan_named(name, request.display.unwrap_or_default(), None) {
        None if request.auto => None,
        plan => Some(plan.unwrap_or_else(|| Err(settings.no_profile(name)))?),
    };
    let is_game = |plan: &Plan| engines::opens(plan).0 == Kind::Game;
    let main = main.filter(|plan| !request.auto || is_game(plan));
    let mut all = Vec::from_iter(main.map(|plan| (plan, labels.clone())));
    // A marker asks for these by their labels, and a test that says nothing must not get one.
    for (other, profile) in settings.profiles.iter().filter(|_| request.auto) {
        let plan = settings.plan_of(other, profile);
        if other != name && !profile.labels.is_empty() && is_game(&plan) {
            all.push((plan, profile.labels.clone()));
        }
    }
    let fitted = all.into_iter().map(|(mut plan, named_by)| {
        plan.labels.extend(labels.clone());
        (plan.private, plan.owner) = (Some(named_by.into_keys().collect()), Some(context.process));
        with_defaults(fit(plan, request, &settings), Occasion::Tests)
    });
    fitted.collect()
}

fn fit(mut plan: Plan, request: &Pool, settings: &Settings) -> Plan {
    let (count, max) = if request.auto {
        let workers = request.count.unwrap_or(0).max(FEWEST_WORKERS);
        (Some(0), request.max.max(Some(workers.saturating_mul(GAMES_PER_WORKER))))
    } else {
        let of_profile = plan.max.map(|max| max.max(request.count.unwrap_or(0)));
        (request.count.or(plan.count), request.max.or(of_profile))
    };
    plan.display = request.display.unwrap_or(plan.display);
    if request.headed {
        plan = engines::drawing_on(plan, Display::Inherit);
    }
    Plan {
        count,
        max,
        is_uncapped: request.auto || request.max.is_some(),
        clock: request.clock.unwrap_or(plan.clock),
        seed: request.seed.or(plan.seed),
        restart: true,
        timeout: plan.timeout.or(settings.connect_timeout),
        ..plan
    }
}

pub async fn warnings(holder: &Holder, Warnings { selector }: Warnings) -> Result<PoolWarnings> {
    let read = move |context: &Context| {
        let filter = Filter { skips_private: false, ..context.scoped(&selector, &[])? };
        let (mut warnings, mut seen) = (Vec::new(), BTreeSet::new());
        for slot in context.registry.slots()?.iter().filter(|it| filter.admits(&it.identity)) {
            warnings.extend(context.registry.warnings_of(&slot.identity.id)?);
        }
        warnings.retain(|it| seen.insert(it.clone()));
        Ok(PoolWarnings { warnings })
    };
    holder.context().files(read).await
}
