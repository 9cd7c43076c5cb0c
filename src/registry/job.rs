//! Jobs: work that gmcp does on a project, such as an import.
//!
//! A job has a private slot in which no instance ever runs. So `gmcp stop` ends it, and no request
//! can be given it.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Filter, Identity, InstanceId, Registry, Slot};
use crate::error::Result;
use crate::platform::Process;

/// Tells its slot from that of a game with the same name. The value is its kind.
const LABEL: &str = "gmcp-job";

/// A job as `gmcp ls` shows it.
#[derive(Serialize, derive_more::Display)]
#[display(
    "{state} {} (pid {pid}); `gmcp stop -i {id}` ends it",
    file.as_ref().map_or(project.clone(), |file| project.join(file)).display()
)]
pub struct Job {
    id: InstanceId,
    name: String,
    kind: String,
    state: String,
    pid: u32,
    started_at: f64,
    project: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
}

impl Slot {
    /// `kind` is a verb, such as `import`.
    pub fn for_job(kind: &str, project: &Path, supervisor: Process) -> Self {
        let (project, labels) = (Some(project.into()), [(LABEL.into(), kind.into())].into());
        let identity = Identity { project, labels, private: true, ..Identity::named(kind) };
        Self::new(identity, supervisor, false)
    }

    pub fn is_job(&self) -> bool {
        self.identity.labels.contains_key(LABEL)
    }
}

impl Registry {
    /// The jobs that are running. A filter that asks for games or editors means none.
    pub fn jobs(&self, filter: &Filter) -> Result<Vec<Job>> {
        let is_meant =
            |it: &Slot| filter.kind.is_none() && it.is_running() && filter.admits(&it.identity);
        let job = |Slot { mut identity, supervisor, started_at, worker, .. }| {
            let kind = identity.labels.remove(LABEL)?;
            Some(Job {
                id: identity.id,
                name: identity.name,
                state: format!("{kind}ing"),
                kind,
                pid: worker.as_ref().map_or(supervisor.pid, |it| it.pid),
                started_at,
                project: identity.project.unwrap_or_default(),
                file: worker.and_then(|it| it.file),
            })
        };
        Ok(self.slots()?.into_iter().filter(is_meant).filter_map(job).collect())
    }
}
