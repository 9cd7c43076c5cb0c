//! Godot 4 with gmcp's own addon, which speaks `ndjson`. Its forks and plugins build on this.

mod addon;
mod fitness;
mod import;
mod launch;
mod lsp;
mod project_file;
mod settings;
mod survey;
mod words;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

pub(super) use addon::is_installed as has_addon;
pub(super) use launch::engine_and_project;
pub(super) use settings::ProjectSettings;
pub(super) use words::Words;

use super::{Complaint, Engine, Installer, Pin, Preparation, Preset, Reserved};
use crate::env;
use crate::error::Result;
use crate::plan::{Plan, Start};
use crate::registry::{Address, Filter, Instance, Kind};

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
pub(super) fn pin_variable(kind: Kind) -> &'static str {
    match kind {
        Kind::Editor => "GODOT_MCP_EDITOR_PORT",
        Kind::Game => "GODOT_MCP_RUNTIME_PORT",
    }
}

pub struct Godot;

impl Engine for Godot {
    fn pins(&self) -> Result<Vec<Pin>> {
        lsp::variables()?;
        let mut pins = Vec::new();
        for kind in [Kind::Editor, Kind::Game] {
            let variable = pin_variable(kind);
            let port = env::parsed(variable, env::parse_port)?;
            pins.extend(port.map(|port| Pin { variable, kind, port }));
        }
        Ok(pins)
    }

    fn resolve(
        &self,
        endpoint: &str,
        filter: &Filter,
        live: &[Instance],
    ) -> Option<Result<Address>> {
        (endpoint == lsp::ENDPOINT).then(|| lsp::resolve(filter, live))
    }

    fn marker(&self) -> Option<&'static str> {
        Some(PROJECT_FILE)
    }

    fn project_variable(&self) -> Option<&'static str> {
        Some("GODOT_MCP_PROJECT_PATH")
    }

    fn variables(&self) -> &'static [&'static str] {
        &["GODOT_MCP_EDITOR_PORT", "GODOT_MCP_RUNTIME_PORT"]
    }

    fn installer(&self) -> Option<&'static Installer> {
        Some(&addon::INSTALLER)
    }

    fn examine(&self, live: &[Instance], projects: &BTreeSet<&PathBuf>) -> Vec<Complaint> {
        let conflicts = live.iter().filter_map(|editor| lsp::examine(editor, live));
        let of_projects = projects.iter().flat_map(|it| [addon::examine(it), import::examine(it)]);
        let unreadable = |error| Some(Complaint { check: "project", is_problem: true, error });
        conflicts.chain(of_projects.filter_map(|it| it.unwrap_or_else(unreadable))).collect()
    }

    fn preset(&self) -> Option<&'static Preset> {
        Some(&PRESET)
    }

    fn opens(&self, plan: &Plan) -> Option<(Kind, PathBuf)> {
        launch::kind(plan).zip(launch::engine_and_project(plan).map(|(_, project)| project))
    }

    fn has_editor(&self, project: &Path) -> Result<bool> {
        launch::runs_in(project, |words| words.kind() == Kind::Editor)
    }

    /// An editor listens once its first import is done, and must not be killed for a large project.
    fn start_limit(&self, plan: &Plan) -> Option<Duration> {
        (launch::kind(plan) == Some(Kind::Editor)).then_some(Duration::from_secs(30 * 60))
    }

    fn test_pool(&self, root: &Path, plan: &Plan) -> Option<Result<Plan>> {
        root.join(PROJECT_FILE).is_file().then(|| launch::test_pool(root, plan))
    }

    fn prepare_project<'a>(&self, launch: Preparation<'a>) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move {
            fitness::check(launch.plan).await?;
            import::ensure(launch).await
        })
    }

    fn reserve_ports<'a>(
        &self,
        plan: &'a Plan,
        warn: &'a dyn Fn(String),
    ) -> LocalBoxFuture<'a, Result<Option<Reserved>>> {
        Box::pin(async move { Ok(launch::demanded_port(plan, warn).await?.map(Into::into)) })
    }

    fn prepare(&self, start: &mut Start) -> Result<()> {
        launch::adapt(start)
    }
}
