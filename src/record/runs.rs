//! What has last been done to each instance: the record that a run of implicit leases goes on with,
//! or a pool's reset.
//!
//! It is on disk, since each command of a shell is a process of its own.

use serde::{Deserialize, Serialize};

use super::{Game, Head, Line, RecordId, Records, Reset};
use crate::error::Result;
use crate::platform::Process;
use crate::registry::{self, Instance, Registry, read_json, write_json};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Latest {
    /// Who goes on with the record; nobody, if it is an explicit lease's.
    Played {
        record: RecordId,
        by: Option<String>,
    },
    Reset(Reset),
}

impl Latest {
    pub fn read(registry: &Registry, process: Process) -> Result<Option<Self>> {
        read_json(&registry.record(registry::Record::Runs, process), 1 << 20)
    }

    pub fn note(&self, registry: &Registry, process: Process) -> Result<()> {
        write_json(&registry.record(registry::Record::Runs, process), self)
    }

    /// The first line about `game` in a new record.
    pub fn introduce(latest: Option<Self>, game: &Instance, seat: usize) -> Line {
        let (after, reset) = match latest {
            Some(Self::Played { record, .. }) => (Some(record), None),
            Some(Self::Reset(reset)) => (None, Some(reset)),
            None => (None, None),
        };
        Line::Game(Game { after, reset, ..Game::of(game, seat) }.into())
    }

    /// The record of `holder`'s run, which is begun if need be. A read does not break into
    /// another's.
    pub fn run_of(
        latest: Option<Self>,
        registry: &Registry,
        game: &Instance,
        holder: &str,
        writes: bool,
    ) -> Result<Option<RecordId>> {
        let records = Records::of(registry);
        if let Some(Self::Played { record, by }) = &latest {
            let is_own = by.as_deref() == Some(holder);
            if is_own && records.takes_steps(record) {
                return Ok(Some(record.clone()));
            } else if !is_own && !writes {
                return Ok(None);
            }
        }
        let (record, first) = (RecordId::random(), Self::introduce(latest, game, 0));
        records.create(Head::new(record.clone(), holder, false), vec![first])?;
        let run = Self::Played { record: record.clone(), by: Some(holder.into()) };
        run.note(registry, game.process).map(|()| Some(record))
    }
}
