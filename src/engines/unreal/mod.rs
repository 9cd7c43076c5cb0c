//! Unreal's editor with Epic's MCP plugin, which speaks MCP over HTTP.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Dialling, Engine, FIRST_START, Manner, Preset, dialling};
use crate::error::{Code, FileContext, Result};
use crate::plan::{Adapter, Plan, Start};
use crate::platform::files;
use crate::registry::{Entry, Instance, Kind, Protocol, canonical};
use crate::wire::mcp::Quirks;
use crate::wire::mcp::http::Http;
use crate::wire::{Access, CommandSpec, token};

const NAME: &str = "unreal";
/// The project's own file may have any name, which no quick look would find.
const MARKER: &str = "Config/DefaultEngine.ini";
const START_SERVER: &str = "-ModelContextProtocolStartServer";
const PORT: &str = "-ModelContextProtocolPort=";

const PRESET: Preset = Preset {
    name: NAME,
    program: "UnrealEditor",
    variable: "UNREAL_PATH",
    install_hint: "set UNREAL_PATH to UnrealEditor, which is in the engine's Engine/Binaries",
    marker: MARKER,
    kinds: &[Kind::Editor],
    protocol: |_| None,
    options: |_, project| Ok(vec![project_file(project)?.into(), START_SERVER.into()]),
    headless: &["-RenderOffscreen", "-unattended"],
};

/// No call may overlap another. As a write, one whose caller has given up still keeps its place.
const QUIRKS: Quirks = Quirks { one_at_a_time: true, amend, ..Quirks::NONE };

fn amend(spec: &mut CommandSpec) {
    // One whose caller has gone may be overlapped, so callers are patient.
    (spec.access, spec.timeout_ms) = (Access::Write, Some(120_000));
}

const MANNER: Manner = Manner { serves_one: true, must_hold_port: true, reloads: false };
const START_HINT: &str = "the project must enable the plugin Unreal MCP, from Unreal 5.8";

pub const ENGINE: Engine = Engine {
    marker: Some(MARKER),
    preset: Some(&PRESET),
    recognise,
    // Its first start compiles shaders.
    start_limit: |plan| is_meant(plan).then_some(FIRST_START),
    prepare,
    start_hint: |plan| is_meant(plan).then_some(START_HINT),
    manner: |instance| is_it(instance).then_some(MANNER),
    dial,
    // Its documentation gives it a name, and 5.8.1 an empty one.
    quirks: |server| matches!(server, "unreal-mcp" | "describe_toolset").then_some(&QUIRKS),
    ..Engine::NONE
};

fn recognise(plan: &mut Plan) {
    if option(plan, START_SERVER).is_none() {
        return;
    }
    plan.protocol.get_or_insert(Protocol::McpHttp);
    plan.kind.get_or_insert(Kind::Editor);
    let named = plan.command.iter().find(|word| is_project_file(word));
    let named = named.map(|file| canonical(&plan.working_dir.join(file)));
    plan.project = plan.project.take().or(named);
}

fn prepare(start: &mut Start) -> Result<()> {
    if !is_meant(&start.plan) {
        return Ok(());
    }
    let port = start.launch.port.to_string();
    match option(&start.plan, PORT) {
        None => start.plan.command.push(format!("{PORT}{port}").into()),
        Some(given) if given == port => {}
        Some(given) => {
            return Err(Code::InvalidParams
                .error(format!("{PORT}{given} is a fixed port, and a failed bind is only logged"))
                .hint("leave it out, and gmcp chooses a free port"));
        }
    }
    start.adapter = Some(Box::new(Unreal));
    Ok(())
}

fn dial(instance: &Instance) -> Option<Dialling<'_>> {
    let control = instance.control();
    let dial = async { Http::dial(control, token(instance, control)?, |_| &QUIRKS).await };
    (is_it(instance) && control.protocol == Protocol::McpHttp).then(|| dialling(dial))
}

struct Unreal;

impl Adapter for Unreal {
    fn describe(&self, entry: &mut Entry) {
        entry.engine = Some(NAME.into());
    }
}

fn is_it(instance: &Instance) -> bool {
    instance.entry.engine.as_deref() == Some(NAME)
}

fn is_meant(plan: &Plan) -> bool {
    plan.protocol.as_ref().is_none_or(|it| *it == Protocol::McpHttp)
        && option(plan, START_SERVER).is_some()
}

/// What follows `start` in the word that begins with it. The engine ignores case.
fn option<'a>(plan: &'a Plan, start: &str) -> Option<&'a str> {
    let words = plan.command.iter().filter_map(|word| word.to_str()?.split_at_checked(start.len()));
    words.filter(|(head, _)| head.eq_ignore_ascii_case(start)).map(|(_, rest)| rest).next()
}

fn is_project_file(path: &OsStr) -> bool {
    Path::new(path).extension().is_some_and(|ending| ending.eq_ignore_ascii_case("uproject"))
}

fn project_file(project: &Path) -> Result<PathBuf> {
    let mut found = files::list(project).at("read", project)?;
    found.retain(|path| is_project_file(path.as_os_str()));
    match found.as_slice() {
        [only] => Ok(only.clone()),
        _ => Err(Code::InvalidParams
            .error(format!("{} has {} .uproject files", project.display(), found.len()))
            .hint(format!("give the command: gmcp run -- UnrealEditor FILE {START_SERVER}"))),
    }
}
