//! What a game gets unless its profile says otherwise: saves of its own, and for tests a language.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{PRESET, ProjectSettings, Words, addon, is_project, launch, sources};
use crate::engines::Game;
use crate::error::{Code, Result};
use crate::plan::{Display, Plan, Start};
use crate::platform;
use crate::registry::{Entry, Kind, Sources};

/// What stands in for a `default` profile.
pub fn built_in(root: &Path, plan: &Plan) -> Result<Plan> {
    addon::require(root)?;
    let mut plan = PRESET.fill(plan.clone(), plan.kind, root)?;
    let is_shown = plan.kind == Some(Kind::Editor) && platform::has_display();
    if plan.display != Display::Virtual && !is_shown {
        plan.command.push("--headless".into());
    }
    Ok(plan)
}

pub fn game(plan: &Plan) -> Option<Game> {
    let project = launch::engine_and_project(plan).map(|(_, project)| project);
    let mut game = (launch::kind(plan) == Some(Kind::Game)).then(|| game_of(plan, project))?;
    if let files @ [program, ..] = super::packed_files(plan).as_slice() {
        let (root, files) = (program.parent()?.into(), files.into());
        game.sources = Some(Sources { root, files, ..Sources::default() });
    }
    Some(game)
}

/// The game that `plan` starts from `project`, or else from an export.
pub fn game_of(plan: &Plan, project: Option<PathBuf>) -> Game {
    let has_window = !Words(&plan.command).has("--headless") && plan.display != Display::Virtual;
    Game { has_window, sources: project.and_then(sources_in) }
}

pub fn sources_in(project: PathBuf) -> Option<Sources> {
    let engine = Some(sources::RULE.name.into());
    is_project(&project).then_some(Sources { root: project, engine, ..Sources::default() })
}

pub fn sources_of(entry: &Entry) -> Option<Sources> {
    entry.engine.as_ref().filter(|engine| engine.starts_with("godot"))?;
    sources_in(entry.identity.project.clone()?)
}

/// Where `user://` is, below a folder for private data.
pub fn saves_in(plan: &Plan, data: &Path) -> Option<Result<PathBuf>> {
    let home = data.join(platform::DATA_IN_HOME);
    let folder = |settings: ProjectSettings| settings.user_dirs(&home).swap_remove(0);
    if let Some(packed) = launch::export(plan).and_then(|it| it.settings().transpose()) {
        return Some(packed.map(folder));
    }
    let named = launch::engine_and_project(plan).map(|(_, project)| project);
    let around = [named, plan.project.clone(), Some(plan.default_project.clone())];
    let Some(project) = around.into_iter().flatten().find(|it| is_project(it)) else {
        let unknown = Code::InvalidConfig.error("the folder of this game's saves is not known");
        return game(plan).map(|_| Err(unknown.hint("name its Godot project with --project")));
    };
    Some(ProjectSettings::read(&project).map(folder))
}

/// Adds what the defaults need to the start of a game, and returns the flags for it.
pub fn prepare(start: &mut Start, godot: Words<'_>, project: &Path) -> Result<Vec<OsString>> {
    // Flatpak would look for the user's apps among the private data.
    if let Some(user) = directories::BaseDirs::new().filter(|_| start.plan.has_private_data())
        && crate::env::variable("FLATPAK_USER_DIR").is_none()
    {
        start
            .env
            .entry("FLATPAK_USER_DIR".into())
            .or_insert(user.data_dir().join("flatpak").into());
    }
    let is_chosen = godot.has("--language") || godot.has("-l") || start.env.contains_key("LANG");
    let is_for_a_person = !start.plan.is_for_tests && game_of(&start.plan, None).has_window;
    if is_for_a_person || is_chosen {
        return Ok(Vec::new());
    }
    // Scripts ask the system, which only on Linux goes by this variable.
    start.env.insert("LANG".into(), "en_US.UTF-8".into());
    let has_own = ProjectSettings::read(project)?.has_test_locale();
    Ok(if has_own { Vec::new() } else { vec!["--language".into(), "en".into()] })
}
