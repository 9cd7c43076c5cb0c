//! Unity, through its own Pipeline package or through CoplayDev's bridge.
//!
//! Both close their port for every domain reload, and may come back on another.

mod announcement;
mod bridge;
mod discovery;
mod launch;
mod pipeline;
mod replies;

use std::path::Path;
use std::time::Duration;

use super::{Dialling, Engine, Manner, Preset};
use crate::error::Result;
use crate::plan::{Plan, Start};
use crate::registry::{Instance, Kind, Protocol, Registry, Unusable};
use crate::wire::Wire;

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

pub struct Unity;

impl Engine for Unity {
    fn discover(&self, registry: &Registry, live: &mut Vec<Instance>) -> Unusable {
        discovery::discover(registry, live)
    }

    fn announces_in(&self, folder: &Path) -> bool {
        [MARKER, announcement::OF_PLAYER].iter().any(|file| folder.join(file).is_file())
    }

    fn variables(&self) -> &'static [&'static str] {
        &[announcement::STATUS_DIR]
    }

    fn marker(&self) -> Option<&'static str> {
        Some(MARKER)
    }

    fn preset(&self) -> Option<&'static Preset> {
        Some(&PRESET)
    }

    fn recognise(&self, plan: &mut Plan) {
        launch::recognise(plan);
    }

    /// Its first start imports the project.
    fn start_limit(&self, plan: &Plan) -> Option<Duration> {
        launch::project(plan).map(|_| Duration::from_secs(30 * 60))
    }

    fn prepare(&self, start: &mut Start) -> Result<()> {
        launch::prepare(start)
    }

    fn start_hint(&self, plan: &Plan) -> Option<&'static str> {
        launch::hint(plan)
    }

    fn protocols(&self) -> Vec<Protocol> {
        vec![PIPELINE, BRIDGE]
    }

    fn manner(&self, instance: &Instance) -> Option<Manner> {
        let is_bridge = instance.control().protocol == BRIDGE;
        let manner = Manner { serves_one: is_bridge, must_hold_port: is_bridge, reloads: true };
        is_it(instance).then_some(manner)
    }

    fn dial<'a>(&self, instance: &'a Instance) -> Option<Dialling<'a>> {
        let dial = async {
            Ok(match instance.control().protocol == BRIDGE {
                true => Box::new(bridge::Bridge::dial(instance.address()).await?) as Box<dyn Wire>,
                false => Box::new(pipeline::Pipeline::new(instance)?),
            })
        };
        is_it(instance).then(|| Box::pin(dial) as Dialling)
    }
}

fn is_it(instance: &Instance) -> bool {
    [PIPELINE, BRIDGE].contains(&instance.control().protocol)
}
