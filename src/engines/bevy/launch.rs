//! Launching an app, which may have to be built first, and may not take the port that it is given.

use std::io;

use crate::error::Result;
use crate::plan::{Adapter, LogReader, Lookup, Sighting, Start};
use crate::registry::Entry;

/// Where an app listens that never calls `with_port`.
const USUAL_PORT: u16 = 15702;
/// Read by the plugin `bevy_brp_extras`.
const EXTRAS_PORT: &str = "BRP_EXTRAS_PORT";
/// How cargo's lines begin until the build has ended.
const BUILDING: [&str; 4] = ["Blocking ", "Compiling ", "Downloading ", "Updating "];

struct App {
    /// What cargo prints, until it has run the app.
    build_log: Option<LogReader>,
    is_building: bool,
}

pub fn prepare(start: &mut Start) -> Result<()> {
    if !super::is_meant(&start.plan) {
        return Ok(());
    }
    let port = start.launch.port.to_string();
    start.env.entry(EXTRAS_PORT.into()).or_insert(port.into());
    let is_cargo = start.plan.program().file_stem().is_some_and(|name| name == "cargo");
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
