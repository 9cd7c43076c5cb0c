//! Whether a game still runs what is on disk, and what a request does about one that does not.

use super::Context;
use crate::error::{Code, Error, Result};
use crate::platform::Moment;
use crate::registry::{Instance, Slot};

/// What a request does about a game whose sources have changed since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IfStale {
    #[default]
    Take,
    /// Has a pool replace it, and takes one that is in none.
    Replace,
    /// Has a pool replace it, and passes over one that is in none.
    Refuse,
}

impl Context {
    /// What has changed since `instance` started, in words. One that started after `unless_after`
    /// is as new as can be asked, so that a game which rewrites a source is not replaced for ever.
    pub async fn change_since(
        &self,
        instance: &Instance,
        unless_after: Moment,
    ) -> Result<Option<String>> {
        if instance.entry.origin.is_none() && instance.entry.engine.is_none() {
            return Ok(None);
        }
        let instance = instance.clone();
        self.files(move |Context { builds, .. }| match builds.origin(&instance)? {
            Some(origin) if origin.reading.at < unless_after => builds.change(&origin),
            _ => Ok(None),
        })
        .await
    }

    /// The build that a test would get from `instance`, if it has one. It reads files.
    pub fn build_on_offer(&self, instance: &Instance) -> Result<Option<String>> {
        let Some(origin) = self.builds.origin(instance)? else { return Ok(None) };
        let now = self.builds.ask(&origin.watched)?;
        let will_do = instance.entry.pool.is_some() || now.state == origin.reading.state;
        Ok(Some(if will_do { now.build } else { "stale".into() }))
    }

    /// The same of an empty slot.
    pub fn build_to_come(&self, slot: &Slot) -> Result<Option<String>> {
        slot.sources.as_ref().map(|sources| Ok(self.builds.ask(sources)?.build)).transpose()
    }
}

pub fn wrong_build(instance: &Instance, change: &str) -> Error {
    let how = match instance.entry.slot {
        Some(_) => format!("run `gmcp restart -i {}`", instance.id()),
        None => "start it again".into(),
    };
    Code::WrongBuild
        .error(format!("{instance} runs an old build: since it started, {change}"))
        .hint(format!("{how}, or take it as it is with --any-build (GMCP_ANY_BUILD=1)"))
}
