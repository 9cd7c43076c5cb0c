//! Godot 4 with gmcp's own addon, which speaks `ndjson`. Its forks and plugins build on this.

mod addon;
mod audit;
mod borrow;
mod bytes;
mod cache;
mod checkouts;
mod code;
mod declared;
mod defaults;
mod dotnet;
mod export;
mod fitness;
mod habits;
mod import;
mod job;
mod launch;
mod ledger;
mod lsp;
mod mirror;
mod output;
mod pack;
mod prepare;
mod project_file;
mod receipt;
mod recipe;
mod report;
mod rescan;
#[cfg(test)]
mod sample_project;
mod settings;
mod sources;
mod suite;
mod survey;
mod tool;
mod words;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub(super) use addon::is_installed as has_addon;
pub(super) use defaults::game_of;
pub use job::run_job;
pub(super) use launch::engine_and_project;
pub(super) use settings::ProjectSettings;
pub(super) use words::Words;

use super::{Complaint, Engine, FIRST_START, Pin, Preparation, Preset};
use crate::env;
use crate::error::Result;
use crate::plan::Plan;
use crate::registry::{Instance, Kind};

pub(super) const PROJECT_FILE: &str = "project.godot";

pub(super) const PRESET: Preset = Preset {
    name: "godot",
    program: "godot",
    variable: "GODOT_PATH",
    install_hint: "install Godot 4 from https://godotengine.org, or set GODOT_PATH to it",
    marker: PROJECT_FILE,
    headless: &["--headless"],
    kinds: &[Kind::Game, Kind::Editor],
    protocol: |_| None,
    options: |kind, project| match kind {
        Kind::Editor => Ok(Preset::words(&["--editor", "--path"], project)),
        Kind::Game => Ok(Preset::words(&["--path"], project)),
    },
};

/// The variable that pins the control port of an editor or a game.
pub(super) const fn pin_variable(kind: Kind) -> &'static str {
    match kind {
        Kind::Editor => "GODOT_MCP_EDITOR_PORT",
        Kind::Game => "GODOT_MCP_RUNTIME_PORT",
    }
}

pub const ENGINE: Engine = Engine {
    publishes_itself: addon::is_installed,
    pins,
    variables: &[pin_variable(Kind::Editor), pin_variable(Kind::Game)],
    resolve: |name, filter, live| (name == lsp::ENDPOINT).then(|| lsp::resolve(filter, live)),
    marker: Some(PROJECT_FILE),
    project_variable: Some("GODOT_MCP_PROJECT_PATH"),
    installer: Some(&addon::INSTALLER),
    examine,
    source_rule: Some(&sources::RULE),
    sources_in: defaults::sources_in,
    sources_of: defaults::sources_of,
    preset: Some(&PRESET),
    recognise: launch::recognise,
    opens: |plan| Some((launch::kind(plan)?, engine_and_project(plan)?.1)),
    has_editor: |project| launch::runs_in(project, |words| words.kind() == Kind::Editor),
    // An editor listens once its first import is done, and must not be killed for a large project.
    start_limit: |plan| (launch::kind(plan) == Some(Kind::Editor)).then_some(FIRST_START),
    built_in: |root, plan| is_project(root).then(|| defaults::built_in(root, plan)),
    suite: suite::find,
    game: defaults::game,
    saves_in: defaults::saves_in,
    prepare_project: |launch| Box::pin(prepare_project(launch)),
    reserve_ports: |plan, warn| Box::pin(launch::demanded_port(plan, warn)),
    prepare: launch::adapt,
    holds_code: code::is_in,
    errors_in: output::errors,
    start_hint: |plan| {
        (!packed_files(plan).is_empty())
            .then_some("an export answers only if it has the addon, and was exported with debug")
    },
    ..Engine::NONE
};

fn is_project(folder: &Path) -> bool {
    folder.join(PROJECT_FILE).is_file()
}

/// The executable and the pack of the export that `plan` runs; nothing if it runs none.
pub fn packed_files(plan: &Plan) -> Vec<PathBuf> {
    launch::export(plan).map(export::Export::files).unwrap_or_default()
}

fn pins() -> Result<Vec<Pin>> {
    lsp::variables()?;
    let mut pins = Vec::new();
    for kind in [Kind::Editor, Kind::Game] {
        let variable = pin_variable(kind);
        let port = env::parsed(variable, env::parse_port)?;
        pins.extend(port.map(|port| Pin { variable, kind, port }));
    }
    Ok(pins)
}

fn examine(live: &[Instance], projects: &BTreeSet<&PathBuf>) -> Vec<Complaint> {
    let conflicts = live.iter().filter_map(|editor| lsp::examine(editor, live));
    let of_projects = projects.iter().flat_map(|it| [addon::examine(it), import::examine(it)]);
    let unreadable = |error| Some(Complaint { check: "project", is_problem: true, error });
    conflicts.chain(of_projects.filter_map(|it| it.unwrap_or_else(unreadable))).collect()
}

async fn prepare_project(launch: Preparation<'_>) -> Result<()> {
    fitness::check(launch.plan).await?;
    prepare::ensure(launch).await
}
