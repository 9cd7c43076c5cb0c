//! What a holder wants of the process that its restart brings.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::saves;
use crate::client::Context;
use crate::error::Result;
use crate::plan::{Clock, Plan, check_saves};
use crate::platform::files;
use crate::registry::{Entry, InstanceId, Registry, StartingSaves, read_json, write_json};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Setup {
    /// The folder of which its saves are to be a copy.
    pub saves: Option<PathBuf>,
    pub clock: Option<Clock>,
    pub seed: Option<i64>,
    /// The name of what it does first, if a template has that behind it.
    pub start: Option<String>,
    /// The holder has not used the old process.
    pub is_first: bool,
}

impl Setup {
    /// Whether it takes no restart to give `entry` this.
    pub fn is_met_by(&self, entry: &Entry) -> bool {
        self.saves.is_none()
            && self.clock.is_none_or(|clock| entry.stepped == (clock == Clock::Stepped))
            && self.seed.is_none_or(|seed| entry.seed == Some(seed))
            && self.start.as_ref().is_none_or(|start| !entry.starts.contains(start))
    }

    /// Leaves it for the slot's next restart.
    pub fn ask(mut self, context: &Context, slot: &InstanceId) -> Result<()> {
        let file = |ending| context.registry.slot_file(slot, ending);
        self.saves = self.saves.map(|folder| context.settings().working_dir.join(folder));
        self.saves
            .iter()
            .try_for_each(|folder| check_saves(folder, file(saves::FOLDER).is_dir()))?;
        write_json(&file("setup"), &self)
    }

    /// What has been asked for, with the clock and the seed that `entry` has unless it says others.
    pub(super) fn take(registry: &Registry, slot: &InstanceId, entry: &Entry) -> Result<Self> {
        let file = registry.slot_file(slot, "setup");
        let asked: Self = read_json(&file, 64 << 10)?.unwrap_or_default();
        files::remove(&file);
        let clock = if entry.stepped { Clock::Stepped } else { Clock::Real };
        Ok(Self { clock: asked.clock.or(Some(clock)), seed: asked.seed.or(entry.seed), ..asked })
    }

    pub(super) fn saves(&self, plan: &Plan) -> StartingSaves {
        match &self.saves {
            Some(folder) => StartingSaves::Copy(folder.clone()),
            None if self.is_first && plan.reset.is_some() => saves::fresh(plan),
            None => StartingSaves::Kept,
        }
    }

    /// Whether it gives the game something that no reset command would take away.
    pub(super) fn departs_from(&self, plan: &Plan) -> bool {
        self.saves.is_some() || self.clock != Some(plan.clock) || self.seed != plan.seed
    }
}
