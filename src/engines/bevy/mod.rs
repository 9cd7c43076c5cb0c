//! Bevy with its Remote Protocol: JSON-RPC over HTTP, with no token.

mod methods;
mod remote;

use std::io;

use super::{Engine, Manner, Preset, dialling};
use crate::error::Result;
use crate::plan::{Adapter, LogReader, Lookup, Plan, Sighting, Start};
use crate::registry::{Entry, Instance, Kind, Protocol};

const PROTOCOL: Protocol = Protocol::other("bevy-remote");
const MANIFEST: &str = "Cargo.toml";

/// What `cargo run` builds it from.
const SOURCES: &[&str] = &["**/*.rs", "**/Cargo.toml", "**/assets"];

/// Where an app listens that never calls `with_port`.
const USUAL_PORT: u16 = 15702;
/// Read by the plugin `bevy_brp_extras`.
const EXTRAS_PORT: &str = "BRP_EXTRAS_PORT";
/// How cargo's lines begin until the build has ended.
const BUILDING: [&str; 4] = ["Blocking ", "Compiling ", "Downloading ", "Updating "];

/// Any crate has that file, so it does not make a folder a game's project, as other markers do.
const PRESET: Preset = Preset {
    name: "bevy",
    program: "cargo",
    variable: "CARGO",
    install_hint: "install Rust from https://rustup.rs, or set CARGO to its cargo",
    marker: MANIFEST,
    kinds: &[Kind::Game],
    protocol: |_| Some(PROTOCOL),
    options: |_, project| Ok(Preset::words(&["run", "--manifest-path"], &project.join(MANIFEST))),
    headless: &[],
};

const START_HINT: &str = "the app needs RemotePlugin, and RemoteHttpPlugin with the port in \
    GAME_PORT; without that it takes 15702, and says nothing if another app has it";

pub const ENGINE: Engine = Engine {
    preset: Some(&PRESET),
    globs: |plan| if is_meant(plan) && is_cargo(plan) { SOURCES } else { &[] },
    prepare,
    start_hint: |plan| is_meant(plan).then_some(START_HINT),
    protocols: &[PROTOCOL],
    manner: |it| is_it(it).then_some(Manner { must_hold_port: true, ..Manner::default() }),
    dial: |it| is_it(it).then(|| dialling(async { remote::Remote::new(it.address()) })),
    ..Engine::NONE
};

fn is_meant(plan: &Plan) -> bool {
    plan.protocol == Some(PROTOCOL)
}

fn is_cargo(plan: &Plan) -> bool {
    plan.program().file_stem().is_some_and(|name| name == "cargo")
}

fn is_it(instance: &Instance) -> bool {
    instance.control().protocol == PROTOCOL
}

/// A launched app, which may have to be built first, and may not take the port that it is given.
struct App {
    /// What cargo prints, until it has run the app.
    build_log: Option<LogReader>,
    is_building: bool,
}

fn prepare(start: &mut Start) -> Result<()> {
    if !is_meant(&start.plan) {
        return Ok(());
    }
    let port = start.launch.port.to_string();
    start.env.entry(EXTRAS_PORT.into()).or_insert(port.into());
    let is_cargo = is_cargo(&start.plan);
    let mut log = LogReader::new(&start.registry, &start.slot);
    log.read();
    start.adapter = Some(Box::new(App { build_log: is_cargo.then_some(log), is_building: false }));
    Ok(())
}

impl Adapter for App {
    fn look(&mut self, port: u16, on: Lookup<'_>) -> io::Result<Sighting> {
        Ok(match (on(port)?, on(USUAL_PORT)?) {
            (Sighting::NotYet, usual @ Sighting::Own(..)) => usual,
            (given, _) => given,
        })
    }

    fn is_building(&mut self) -> bool {
        let printed = self.build_log.as_mut().map(LogReader::read).unwrap_or_default();
        for line in printed.lines().map(str::trim_start) {
            if line.starts_with("Finished ") {
                (self.build_log, self.is_building) = (None, false);
                break;
            }
            self.is_building |= BUILDING.iter().any(|start| line.starts_with(start));
        }
        self.is_building
    }

    fn hides_port(&self) -> bool {
        false
    }

    fn describe(&self, entry: &mut Entry) {
        entry.engine = Some("bevy".into());
    }
}
