//! What the clients of one process have in common.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::arbiter::{self, Arbiter};
use crate::build::Builds;
use crate::error::{Error, Result};
use crate::platform::{Bell, Process};
use crate::registry::{Instance, Registry};
use crate::settings::Settings;
use crate::sync::lock;

#[derive(Clone, Debug)]
pub struct Context {
    pub registry: Registry,
    pub arbiter: Arbiter,
    pub builds: Builds,
    settings: Arc<Mutex<Arc<Settings>>>,
    pub process: Process,
    /// The repositories whose games have been looked for.
    pub(super) searched: Arc<Mutex<HashSet<PathBuf>>>,
    /// That of the last request which never had to wait. Most do not.
    pub(super) spare_bell: Arc<Mutex<Option<Bell>>>,
}

impl Context {
    pub fn new(registry: Registry, settings: Settings) -> Result<Self> {
        let process =
            Process::current().map_err(|it| Error::system("identify this process", &it))?;
        let arbiter = Arbiter::new(&registry, process);
        let settings = Arc::new(Mutex::new(settings.into()));
        let (searched, spare_bell) = Default::default();
        let builds = Builds::new(&registry);
        Ok(Self { registry, arbiter, builds, settings, process, searched, spare_bell })
    }

    pub fn settings(&self) -> Arc<Settings> {
        lock(&self.settings).clone()
    }

    /// Changes them for this context and its clones.
    pub fn set_settings(&self, settings: Settings) {
        *lock(&self.settings) = settings.into();
    }

    /// Unlike a clone, this has settings of its own.
    pub fn apart(&self) -> Self {
        Self { settings: Arc::new(Mutex::new(self.settings())), ..self.clone() }
    }

    /// Whether the death of `process` is proved.
    pub fn is_dead(&self, process: Process) -> bool {
        self.registry.is_dead(process)
    }

    /// Does `work`, which reads or writes files, where a slow disk holds up no other request.
    pub async fn files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if arbiter::is_own_thread() {
            return work(self);
        }
        let context = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&context)).await;
        done.map_err(|cause| Error::system("work on the registry", &cause.into()))?
    }

    /// The live instances.
    pub async fn live(&self) -> Result<Vec<Instance>> {
        self.files(|context| context.registry.list()).await
    }
}
