//! Unity, through its own Pipeline package or through CoplayDev's bridge.
//!
//! Both close their port for every domain reload, and may come back on another.

mod announcement;
mod bridge;
mod discovery;
mod launch;
mod pipeline;
mod replies;

use std::time::Duration;

use self::announcement::{OF_PLAYER, STATUS_DIR};
use super::{Dialling, Engine, FIRST_START, Manner, Preset, dialling};
use crate::registry::{Instance, Kind, Protocol};

const PIPELINE: Protocol = Protocol::other("unity-pipeline");
const BRIDGE: Protocol = Protocol::other("unity-bridge");
const MARKER: &str = "ProjectSettings/ProjectVersion.txt";
/// An import blocks the main thread, so one that is silent for this long is taken to be scanning.
const BLOCKED_AFTER: Duration = Duration::from_millis(750);

const PRESET: Preset = Preset {
    name: "unity",
    program: "Unity",
    variable: "UNITY_PATH",
    install_hint: "set UNITY_PATH to the editor of the project's version, as Unity Hub shows it",
    marker: MARKER,
    kinds: &[Kind::Editor],
    // A launch with `PIPELINE` reads the packages again, and reports what is wrong with them.
    protocol: |project| launch::installed(project).ok().flatten().or(Some(PIPELINE)),
    options: |_, project| Ok(Preset::words(&["-logFile", "-", launch::PROJECT_PATH], project)),
    headless: &["-batchmode", "-nographics"],
};

pub const ENGINE: Engine = Engine {
    discover: discovery::discover,
    announces_in: |folder| [MARKER, OF_PLAYER].iter().any(|file| folder.join(file).is_file()),
    variables: &[STATUS_DIR],
    marker: Some(MARKER),
    preset: Some(&PRESET),
    recognise: launch::recognise,
    // Its first start imports the project.
    start_limit: |plan| launch::project(plan).map(|_| FIRST_START),
    prepare: launch::prepare,
    start_hint: launch::hint,
    protocols: &[PIPELINE, BRIDGE],
    manner,
    dial,
    ..Engine::NONE
};

fn manner(instance: &Instance) -> Option<Manner> {
    let is_bridge = instance.control().protocol == BRIDGE;
    let manner = Manner { serves_one: is_bridge, must_hold_port: is_bridge, reloads: true };
    is_it(instance).then_some(manner)
}

fn dial(instance: &Instance) -> Option<Dialling<'_>> {
    if instance.control().protocol == BRIDGE {
        return Some(dialling(bridge::Bridge::dial(instance.address())));
    }
    is_it(instance).then(|| dialling(async { pipeline::Pipeline::new(instance) }))
}

fn is_it(instance: &Instance) -> bool {
    [PIPELINE, BRIDGE].contains(&instance.control().protocol)
}
