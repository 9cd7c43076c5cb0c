//! Telling why a slot is empty, to whoever finds nothing there.

use super::{Filter, Identity, Registry, Slot};
use crate::error::{Code, Error, Result};
use crate::platform::{self, Process};
use crate::text;

/// For how many seconds a crash is worth telling of.
const CRASH_IS_NEWS_FOR: f64 = 24.0 * 3600.0;

impl Registry {
    /// The news of each match that has crashed for good or cannot start, the latest launch first.
    pub fn crashes(&self, filter: &Filter) -> Result<Vec<Error>> {
        let lately = platform::unix_time() - CRASH_IS_NEWS_FOR;
        let slots = self.slots()?.into_iter().rev().filter(|slot| filter.admits(&slot.identity));
        let news = slots.filter_map(|slot| {
            let name = &slot.identity.name;
            let logs = format!("see `gmcp logs -i {}`", text::quoted(name));
            let cause = slot.failure.as_ref().map(|cause| format!(": {cause}"));
            if slot.is_running() {
                let error = Code::NoInstance.error(format!("{name} does not start{}", cause?));
                return Some(error.hint(format!("{logs}, and fix that; gmcp will try again")));
            }
            slot.crashed_at.filter(|&at| at > lately)?;
            let news = format!("{name} crashed and was not restarted{}", cause.unwrap_or_default());
            let hint = format!("{logs}, then start it again with `gmcp run`");
            Some(Code::NoInstance.error(news).hint(hint))
        });
        Ok(news.collect())
    }

    /// `error`, with a crash as its hint if that is why nothing matches `filter`.
    pub fn blame_crash(&self, error: Error, filter: &Filter) -> Error {
        let mut crashes = self.crashes(filter).into_iter().flatten();
        match crashes.find(|crash| crash.code == error.code) {
            Some(crash) => error.hint(format!("{crash}; {}", crash.hint.as_deref().unwrap_or(""))),
            None => error,
        }
    }

    /// Tells no more of the crashes whose games `supervisor` has launched again.
    pub fn forget_crashes(&self, supervisor: Process) -> Result<()> {
        let (own, others): (Vec<_>, Vec<_>) =
            self.slots()?.into_iter().partition(|it| it.supervisor == supervisor);
        for old in others.into_iter().filter(|it| it.crashed_at.is_some()) {
            let same =
                |it: &Identity| it.name == old.identity.name && it.project == old.identity.project;
            if own.iter().any(|new| same(&new.identity)) {
                self.write_slot(&Slot { crashed_at: None, ..old })?;
            }
        }
        Ok(())
    }
}
