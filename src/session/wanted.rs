//! What to launch for an agent, which names a profile or a kind and never a program.

use std::borrow::Cow;

use crate::engines;
use crate::error::{Code, Result};
use crate::plan::Plan;
use crate::platform;
use crate::registry::{Instance, Kind, Scope};
use crate::settings::{Settings, games_in};

/// `settings`, or at the root of a repository that has no profiles, those of its one game.
pub fn settings_of_game<'a>(
    settings: &'a Settings,
    live: &[Instance],
) -> Result<Cow<'a, Settings>> {
    let scope = settings.scope(live).filter(|_| settings.profiles.is_empty());
    let Some(Scope::Worktree(root)) = scope else { return Ok(Cow::Borrowed(settings)) };
    let mut games = Vec::from_iter(games_in(&root).take(20));
    games.sort();
    match games.as_slice() {
        [] => Ok(Cow::Borrowed(settings)),
        [game] => settings.read_again(Some(game), &settings.working_dir).map(Cow::Owned),
        several => {
            let shown = Vec::from_iter(several.iter().map(|game| game.display().to_string()));
            Err(Code::Ambiguous
                .error(format!("{} has several games: {}", root.display(), shown.join(", ")))
                .hint("pass one as `project_path`"))
        }
    }
}

/// The profile called `name`, else of those of this kind `default` or the only one; without any,
/// the project's engine.
pub fn plan_for(settings: &Settings, name: Option<&str>, kind: Option<Kind>) -> Result<Plan> {
    let plans = settings.profiles.iter().map(|(name, profile)| settings.plan_of(name, profile));
    let mut plans: Vec<_> =
        plans.filter(|plan| kind.is_none_or(|kind| engines::opens(plan).0 == kind)).collect();
    let named = plans.iter().position(|it| it.name.as_deref() == name.or(Some("default")));
    match (named, name) {
        (Some(named), _) => Ok(plans.swap_remove(named)),
        (None, Some(name)) => {
            let wanted = kind.map(|kind| format!(" of the kind {kind}")).unwrap_or_default();
            let hint = match kind.filter(|_| settings.profiles.contains_key(name)) {
                Some(kind) => format!(
                    "leave out `instance`, and pass `display` if it has to draw; a profile for \
                     that needs kind = \"{kind}\" and a command that starts one"
                ),
                None => "name one of its profiles as `instance`, or leave that out".into(),
            };
            let message = format!("gmcp.toml has no profile {name:?}{wanted}");
            Err(Code::NoInstance.error(message).hint(hint))
        }
        (None, None) if plans.len() > 1 => {
            let names = Vec::from_iter(plans.into_iter().filter_map(|plan| plan.name)).join(", ");
            Err(Code::Ambiguous
                .error(format!("gmcp.toml has several profiles: {names}"))
                .hint("pass one as `instance`, or call one of them `default`"))
        }
        (None, None) => plans.pop().map_or_else(|| by_engine(settings, kind), Ok),
    }
}

fn by_engine(settings: &Settings, kind: Option<Kind>) -> Result<Plan> {
    let mut root = settings.root.clone();
    if let Some(Scope::Worktree(repository)) = settings.scope(&[])
        && let [game] = Vec::from_iter(games_in(&repository).take(2)).as_slice()
    {
        root.clone_from(game);
    }
    // A folder that was named is launched on trust, by the first engine.
    let trusted = engines::presets().next().filter(|_| settings.project.is_some());
    let Some(preset) = engines::preset_for(&root).or(trusted).filter(|_| root.is_dir()) else {
        let (kind, root) = (kind.unwrap_or_default(), root.display());
        return Err(Code::NoInstance
            .error(format!("no {kind} is running, and {root} is not a game project to launch"))
            .hint("pass `project_path` or set GAME_PROJECT_PATH, or start the game yourself"));
    };
    let mut plan = preset.fill(settings.plan(Vec::new()), kind, &root)?;
    if !platform::has_display() {
        plan.command.extend(preset.headless.iter().map(Into::into));
    }
    Ok(Plan { project: Some(root), kind: kind.or(preset.kinds.first().copied()), ..plan })
}
