//! The latest record of each instance, which a run of implicit leases goes on with.
//!
//! It is on disk, since each command of a shell is a process of its own.

use serde::{Deserialize, Serialize};

use super::{Game, Head, Line, RecordId, Records};
use crate::error::Result;
use crate::platform::{Process, files};
use crate::registry::{self, Instance, Registry, read_json, write_json};

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub record: RecordId,
    /// Who goes on with it; nobody, if it is an explicit lease's.
    pub of: Option<String>,
}

impl Run {
    pub fn latest(registry: &Registry, process: Process) -> Result<Option<Self>> {
        read_json(&registry.record(registry::Record::Runs, process), 4096)
    }

    pub fn note(&self, registry: &Registry, process: Process) -> Result<()> {
        write_json(&registry.record(registry::Record::Runs, process), self)
    }

    /// For an instance that has been reset, so that nothing earlier bears on it.
    pub fn forget(registry: &Registry, process: Process) {
        files::remove(&registry.record(registry::Record::Runs, process));
    }

    /// That of `holder`, which is begun if need be. A read does not break into another's.
    pub fn of(
        registry: &Registry,
        game: &Instance,
        holder: &str,
        writes: bool,
    ) -> Result<Option<Self>> {
        let (records, latest) = (Records::of(registry), Self::latest(registry, game.process)?);
        match &latest {
            Some(run) if run.of.as_deref() != Some(holder) && !writes => return Ok(None),
            Some(run) if run.of.as_deref() == Some(holder) && records.takes_steps(&run.record) => {
                return Ok(latest);
            }
            _ => {}
        }
        let run = Self { record: RecordId::random(), of: Some(holder.into()) };
        let first = Line::Game(Game { after: latest.map(|it| it.record), ..Game::of(game, 0) });
        records.create(Head::new(run.record.clone(), holder, false), vec![first])?;
        run.note(registry, game.process).map(|()| Some(run))
    }
}
