//! Bevy with its Remote Protocol: JSON-RPC over HTTP, with no token.

mod launch;
mod methods;
mod remote;

use super::{Engine, Manner, Preset, dialling};
use crate::plan::Plan;
use crate::registry::{Instance, Kind, Protocol};

const PROTOCOL: Protocol = Protocol::other("bevy-remote");
const MANIFEST: &str = "Cargo.toml";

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
    prepare: launch::prepare,
    start_hint: |plan| is_meant(plan).then_some(START_HINT),
    protocols: &[PROTOCOL],
    manner: |it| is_it(it).then_some(Manner { must_hold_port: true, ..Manner::default() }),
    dial: |it| is_it(it).then(|| dialling(async { remote::Remote::new(it.address()) })),
    ..Engine::NONE
};

fn is_meant(plan: &Plan) -> bool {
    plan.protocol == Some(PROTOCOL)
}

fn is_it(instance: &Instance) -> bool {
    instance.control().protocol == PROTOCOL
}
