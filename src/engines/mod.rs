//! Everything that is particular to one engine, a folder each, behind [`Engine`].
//!
//! The rest of gmcp names no engine. It calls the functions here, which ask each line of
//! [`ENGINES`] in turn. `docs/architecture.md` has the steps to add one.

mod engine;
mod preset;
pub mod suite;

mod bevy;
mod blazium;
mod godot;
mod redot;
mod toolkit;
mod unity;
mod unreal;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use engine::{Chosen, Clue, Clues, FindClues, Reach, SourceRule};
pub use engine::{Complaint, Game, Habits, Installer, Manner, Pin, Preparation, Reserved};
use engine::{Dialling, Engine, dialling};
pub use godot::run_job;
pub use preset::Preset;

use crate::error::{Code, Error, Result};
use crate::plan::{Display, Plan, Start};
use crate::platform::{self, Listener};
use crate::registry::{Address, Endpoint, Entry, Filter, Instance, Kind, Protocol, Registry};
use crate::registry::{Sources, canonical};
use crate::verdict::Logged;
use crate::wire::mcp::{Quirks, http::Http};
use crate::wire::ndjson::Ndjson;
use crate::wire::{Wire, token};

/// A fork or a plugin comes after the engine that it builds on.
const ENGINES: &[Engine] = &[
    godot::ENGINE,
    toolkit::ENGINE,
    redot::ENGINE,
    blazium::ENGINE,
    unity::ENGINE,
    unreal::ENGINE,
    bevy::ENGINE,
];

/// For an engine whose first start imports the project or compiles its shaders.
const FIRST_START: Duration = Duration::from_secs(30 * 60);

/// [`Registry::open`], listing also what the engines find elsewhere.
pub fn open_registry(dir: Option<PathBuf>) -> Result<Registry> {
    Ok(Registry::open(dir)?.with_discovery(|registry, live| {
        ENGINES.iter().flat_map(|engine| (engine.discover)(registry, live)).collect()
    }))
}

pub fn announces_in(folder: &Path) -> bool {
    ENGINES.iter().any(|engine| (engine.announces_in)(folder))
}

pub fn publishes_itself(project: &Path) -> bool {
    ENGINES.iter().any(|engine| (engine.publishes_itself)(project))
}

pub fn pins() -> Result<Vec<Pin>> {
    Ok(ENGINES.iter().map(|engine| (engine.pins)()).collect::<Result<Vec<_>>>()?.concat())
}

pub fn resolve(endpoint: &str, filter: &Filter, live: &[Instance]) -> Option<Result<Address>> {
    ENGINES.iter().find_map(|engine| (engine.resolve)(endpoint, filter, live))
}

pub fn markers() -> impl Iterator<Item = &'static str> {
    ENGINES.iter().filter_map(|engine| engine.marker)
}

pub fn named_project() -> Option<OsString> {
    project_variables().find_map(crate::env::variable)
}

pub fn project_variables() -> impl Iterator<Item = &'static str> {
    ENGINES.iter().filter_map(|engine| engine.project_variable)
}

/// The variables that say where an engine is, or how to reach it.
pub fn variables() -> impl Iterator<Item = &'static str> {
    let own = ENGINES.iter().flat_map(|engine| engine.variables.iter().copied());
    presets().map(|preset| preset.variable).chain(own)
}

pub fn installers() -> impl Iterator<Item = &'static Installer> {
    ENGINES.iter().filter_map(|engine| engine.installer)
}

pub fn examine(live: &[Instance], projects: &BTreeSet<&PathBuf>) -> Vec<Complaint> {
    ENGINES.iter().flat_map(|engine| (engine.examine)(live, projects)).collect()
}

pub fn presets() -> impl Iterator<Item = &'static Preset> {
    ENGINES.iter().filter_map(|engine| engine.preset)
}

/// The first engine that can open the project in `root`.
pub fn preset_for(root: &Path) -> Option<&'static Preset> {
    let is_its = |marker| root.join(marker).is_file();
    ENGINES.iter().find(|engine| engine.marker.is_some_and(is_its))?.preset
}

/// `plan`, so that it draws on `display`.
pub fn drawing_on(mut plan: Plan, display: Display) -> Plan {
    let of_engine = preset_for(&opens(&plan).1).map(|it| it.headless).unwrap_or_default();
    plan.command.retain(|word| word != "--headless" && !of_engine.iter().any(|it| word == it));
    Plan { display, ..plan }
}

/// Whether a game could be made to run `bytes`, which are a save called `name` or a command's
/// arguments.
pub fn holds_code(name: &str, bytes: &[u8]) -> bool {
    ENGINES.iter().any(|engine| (engine.holds_code)(name, bytes))
}

/// `program`, or where the user keeps it if it is the bare name of an engine.
pub fn locate(program: &OsStr) -> OsString {
    let preset = presets().find(|preset| program == preset.program);
    preset.map_or_else(|| program.into(), Preset::program)
}

pub fn cannot_start(program: &Path, cause: &io::Error) -> Error {
    let name = program.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let engine = presets().find(|preset| name.starts_with(&preset.program.to_lowercase()));
    let hint = match cause.kind() {
        io::ErrorKind::NotFound if let Some(engine) = engine => engine.install_hint,
        io::ErrorKind::NotFound => "install it, or give its full path",
        _ if platform::is_out_of_descriptors(cause) => "raise the limit on open files (ulimit -n)",
        _ => "check that it is a program which this user may run",
    };
    Code::LaunchFailed.error(format!("cannot start {}: {cause}", program.display())).hint(hint)
}

pub fn recognise(mut plan: Plan) -> Plan {
    ENGINES.iter().for_each(|engine| (engine.recognise)(&mut plan));
    plan
}

/// What `plan` starts, and on which project.
pub fn opens(plan: &Plan) -> (Kind, PathBuf) {
    let plan = recognise(plan.clone());
    let (kind, project) = ENGINES.iter().find_map(|engine| (engine.opens)(&plan)).unzip();
    let project = project.or(plan.project).unwrap_or(plan.default_project);
    (plan.kind.or(kind).unwrap_or_default(), project)
}

pub fn has_editor(project: &Path) -> Result<bool> {
    ENGINES.iter().try_fold(false, |found, engine| Ok(found || (engine.has_editor)(project)?))
}

/// How long a copy may take to listen.
pub fn start_limit(plan: &Plan) -> Duration {
    let of_engine = || ENGINES.iter().find_map(|engine| (engine.start_limit)(plan));
    plan.timeout.or_else(of_engine).unwrap_or(Duration::from_secs(60))
}

pub async fn prepare_project(launch: Preparation<'_>) -> Result<()> {
    for engine in ENGINES {
        (engine.prepare_project)(launch).await?;
    }
    Ok(())
}

/// What the project in `root` is started with if it has no `default` profile.
pub fn built_in(root: &Path, plan: &Plan) -> Option<Result<Plan>> {
    ENGINES.iter().find_map(|engine| (engine.built_in)(root, plan))
}

/// The tests that run inside the project in `root`.
pub fn suite_in(root: &Path, plan: &Plan) -> Result<suite::Suite> {
    ENGINES.iter().find_map(|engine| (engine.suite)(root, plan)).unwrap_or_else(|| {
        Err(Code::InvalidParams
            .error(format!("{} is not a Godot project", root.display()))
            .hint("run this in the project's folder, or name that with --project"))
    })
}

pub fn game(plan: &Plan) -> Option<Game> {
    ENGINES.iter().find_map(|engine| (engine.game)(&recognise(plan.clone())))
}

pub fn saves_in(plan: &Plan, data: &Path) -> Result<PathBuf> {
    let of_engine = ENGINES.iter().find_map(|engine| (engine.saves_in)(plan, data));
    of_engine.unwrap_or_else(|| Ok(data.into()))
}

pub fn source_rule(name: &str) -> Option<&'static SourceRule> {
    ENGINES.iter().find_map(|engine| engine.source_rule.filter(|rule| rule.name == name))
}

pub fn sources_in(project: &Path) -> Option<Sources> {
    ENGINES.iter().find_map(|engine| (engine.sources_in)(project.into()))
}

pub fn errors_in(entry: &Entry, output: &str) -> Option<Vec<Logged>> {
    ENGINES.iter().find_map(|engine| (engine.errors_in)(entry, output))
}

pub fn sources_of(entry: &Entry) -> Option<Sources> {
    ENGINES.iter().find_map(|engine| (engine.sources_of)(entry))
}

/// What the game that `plan` starts is made of; `None` for an editor, or if nothing is known.
pub fn sources(plan: &Plan) -> Option<Sources> {
    /// A command names such a file to have it written.
    const OUTPUTS: [&str; 8] = ["log", "out", "jsonl", "pid", "db", "sqlite", "sav", "save"];
    let (kind, root) = opens(plan);
    let named = |word: &OsString| {
        let path = plan.working_dir.join(word);
        let is_output = path.extension().is_some_and(|it| OUTPUTS.iter().any(|end| it == *end));
        let path = path.parent().zip(path.file_name()).map(|(it, name)| canonical(it).join(name));
        path.filter(|path| !is_output && path.is_file() && path.to_str().is_some())
    };
    let of_command = || {
        let files = plan.command.iter().filter_map(named).collect();
        Sources { root: root.clone(), files, ..Sources::default() }
    };
    let mut sources = game(plan).and_then(|game| game.sources).unwrap_or_else(of_command);
    let usual = ENGINES.iter().flat_map(|engine| (engine.globs)(plan)).map(|&glob| glob.into());
    sources.globs.extend(usual.chain(plan.sources.iter().cloned()));
    let has_any = sources.is_searched() || !sources.files.is_empty();
    (kind == Kind::Game && has_any && sources.root.to_str().is_some()).then_some(sources)
}

pub async fn reserve_ports(plan: &Plan, warn: &dyn Fn(String)) -> Result<Option<Reserved>> {
    // Backwards, since a fork has the last word on its ports.
    for engine in ENGINES.iter().rev() {
        if let Some(reserved) = (engine.reserve_ports)(plan, warn).await? {
            return Ok(Some(reserved));
        }
    }
    Ok(None)
}

pub fn prepare(start: &mut Start) -> Result<()> {
    ENGINES.iter().try_for_each(|engine| (engine.prepare)(start))
}

pub fn start_hint(plan: &Plan) -> Option<&'static str> {
    ENGINES.iter().find_map(|engine| (engine.start_hint)(plan))
}

/// Those that a user can name.
pub fn protocols() -> impl Iterator<Item = Protocol> {
    let own = ENGINES.iter().flat_map(|engine| engine.protocols.iter().cloned());
    let last = [Protocol::McpHttp, Protocol::McpStdio, Protocol::NONE];
    [Protocol::Ndjson].into_iter().chain(own).chain(last)
}

pub fn protocol(name: &str) -> Option<Protocol> {
    protocols().find(|protocol| protocol.to_string().eq_ignore_ascii_case(name))
}

pub fn manner(instance: &Instance) -> Manner {
    let is_plain =
        instance.control().protocol == Protocol::Ndjson && instance.entry.token.is_none();
    let of_engine = ENGINES.iter().find_map(|engine| (engine.manner)(instance));
    of_engine.unwrap_or(Manner { serves_one: is_plain, ..Manner::default() })
}

/// Refuses a listener that cannot be the instance's own, by its [`Manner`].
pub fn check_port(instance: &Instance) -> Result<()> {
    if !manner(instance).must_hold_port || instance.process.is_foreign() {
        return Ok(());
    }
    let (address, process) = (instance.address(), instance.process);
    let unlisted = |cause| Error::system("list the ports", &cause);
    let listeners = Listener::on(address.port()).map_err(unlisted)?;
    if listeners.is_empty() || process.tree_holds(&listeners).map_err(unlisted)? {
        return Ok(());
    }
    Err(Code::Unreachable
        .error(format!("another process than pid {} has its port, {address}", process.pid))
        .hint("a failed bind may go unreported; give each copy a port of its own"))
}

/// Connects to the control endpoint of `instance`.
pub async fn dial(instance: &Instance) -> Result<Box<dyn Wire>> {
    if let Some(dialling) = ENGINES.iter().find_map(|engine| (engine.dial)(instance)) {
        return dialling.await;
    }
    let control = instance.control();
    match &control.protocol {
        Protocol::Ndjson => Ok(Box::new(Ndjson::dial(instance).await?)),
        Protocol::McpHttp => {
            Ok(Box::new(Http::dial(control, token(instance, control)?, quirks).await?))
        }
        other => Err(Code::Unreachable
            .error(format!("{instance} speaks {other}, which this gmcp cannot dial"))
            .hint("upgrade gmcp, or check the protocol in its registry entry")),
    }
}

/// The endpoint of `instance` that speaks `protocol`, the control one if that does.
fn endpoint<'a>(instance: &'a Instance, protocol: &Protocol) -> Option<&'a Endpoint> {
    let others = instance.entry.endpoints.others.values();
    [instance.control()].into_iter().chain(others).find(|it| it.protocol == *protocol)
}

/// Of the MCP server that has this `serverInfo.name`.
pub fn quirks(server: &str) -> &'static Quirks {
    ENGINES.iter().find_map(|engine| (engine.quirks)(server)).unwrap_or(&Quirks::NONE)
}
