//! Settings, read at the edge: the environment, then the project's `gmcp.toml`.
//!
//! A flag overrides them where it is used. What is `None` here falls to the instance's published
//! value, and then to the default.

mod file;
mod plan;
mod projects;
mod visitor;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use file::Profile;
pub use plan::{Occasion, with_defaults};
pub use projects::{Root, games_in, scope_around, scope_of};
pub use visitor::{Visitor, no_paths};

use crate::engines::{self, Pin};
use crate::env::{
    from_millis, parse_count, parse_duration, parse_millis, parse_port, parse_positive,
};
use crate::env::{parse_switch, parsed, variable};
use crate::error::{FileContext, Result};
use crate::registry::{Instance, Scope, canonical, parse_label};

#[derive(Clone, Debug)]
pub struct Settings {
    /// The project that was named, by flag or environment.
    pub project: Option<PathBuf>,
    pub working_dir: PathBuf,
    /// As an agent's: a name never means an instance of another project.
    pub keeps_to_project: bool,
    /// The named project, else the one around the working directory, else that directory.
    pub root: PathBuf,
    pub lease_ttl: Option<Duration>,
    scan_idle_timeout: Option<Duration>,
    watchdog_grace: Option<Duration>,
    pub connect_timeout: Option<Duration>,
    pub command_timeout: Option<Duration>,
    pub game_port: u16,
    cap: Option<usize>,
    /// The ports to dial, skipping discovery.
    pub pins: Vec<Pin>,
    /// The handle of the `gmcp exec` that this process runs under.
    pub inherited_lease: Option<String>,
    /// The label of the private instances that this process's parent has started.
    pub owner_of: Option<(String, String)>,
    /// A game will do whatever it was started from.
    pub any_build: bool,
    /// A pool may fork its games.
    pub forks: bool,
    pub recording: Recording,
    pub profiles: BTreeMap<String, Profile>,
    /// Set if the client is on another machine.
    pub visitor: Option<Visitor>,
}

/// What becomes of the steps of this process's holders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recording {
    On,
    Off,
    /// Each comes with its reply, and is not kept.
    ForTheCaller,
}

impl Settings {
    pub fn read(project: Option<&Path>) -> Result<Self> {
        Self::read_with(project, working_dir()?, file::read)
    }

    /// These settings as they stand now, for `project` or else for a client in `working_dir`.
    pub fn read_again(&self, project: Option<&Path>, working_dir: &Path) -> Result<Self> {
        let read = Self::read_with(project, working_dir.into(), file::read)?;
        let read = Self { keeps_to_project: self.keeps_to_project, ..read };
        Ok(self.visitor.iter().cloned().fold(read, Self::visited_by))
    }

    /// For work that needs nothing from `gmcp.toml`: a fault in it is only a warning.
    pub fn read_leniently(project: Option<&Path>) -> Result<Self> {
        Self::read_with(project, working_dir()?, |path| {
            let warn =
                |fault: &_| tracing::warn!("going on without the project's settings: {fault}");
            Ok(file::read(path).inspect_err(warn).unwrap_or_default())
        })
    }

    fn read_with(
        project: Option<&Path>,
        working_dir: PathBuf,
        read: fn(&Path) -> Result<file::File>,
    ) -> Result<Self> {
        let named = variable("GAME_PROJECT_PATH").or_else(engines::named_project);
        let project = project.or(named.as_deref().map(Path::new)).map(canonical);
        let around = || projects::root_around(&working_dir);
        let root = project.clone().or_else(around).unwrap_or_else(|| canonical(&working_dir));
        let file = read(&root.join("gmcp.toml"))?;
        Ok(Self {
            lease_ttl: parsed("GMCP_LEASE_TTL", parse_positive)?.or(file.lease_ttl),
            scan_idle_timeout: parsed("GMCP_SCAN_IDLE_TIMEOUT", parse_duration)?
                .or(file.scan_idle_timeout),
            watchdog_grace: parsed("GMCP_WATCHDOG_GRACE", parse_duration)?.or(file.watchdog_grace),
            connect_timeout: parsed("CONNECT_TIMEOUT_MS", parse_millis)?.or(file.connect_timeout),
            command_timeout: parsed("COMMAND_TIMEOUT_MS", parse_millis)?.or(file.command_timeout),
            game_port: parsed("GAME_PORT", parse_port)?.unwrap_or(6789),
            cap: parsed("GMCP_MAX_INSTANCES", parse_count)?,
            pins: engines::pins()?,
            inherited_lease: parsed("GMCP_LEASE", |handle| Ok(handle.into()))?,
            owner_of: parsed("GMCP_OWNER_OF", parse_label)?,
            any_build: parsed("GMCP_ANY_BUILD", parse_switch)?.unwrap_or(false),
            forks: parsed("GMCP_FORK", parse_switch)?.unwrap_or(true),
            recording: match parsed("GMCP_RECORD", parse_switch)? {
                Some(false) => Recording::Off,
                _ => Recording::On,
            },
            profiles: file.profiles,
            project,
            working_dir,
            keeps_to_project: false,
            visitor: None,
            root,
        })
    }

    /// The projects that a selector means unless it names one. `live` shows unmarked ones.
    pub fn scope(&self, live: &[Instance]) -> Option<Scope> {
        let runs_in =
            |root: &Path| live.iter().any(|it| it.identity().project.as_deref() == Some(root));
        let around = || {
            let is_one = |folder: &Path| self.is_one_project(folder);
            scope_around(&self.working_dir, runs_in, is_one).filter(|_| self.visitor.is_none())
        };
        self.project.as_deref().map(|project| self.scope_of(project)).or_else(around)
    }

    /// The projects meant by naming `folder`.
    pub fn scope_of(&self, folder: &Path) -> Scope {
        let folder = canonical(folder);
        if self.is_one_project(&folder) { Scope::Project(folder) } else { scope_of(&folder) }
    }

    /// A repository whose profiles all run in its root is one project, whatever else lies in it.
    /// So it need not be searched.
    fn is_one_project(&self, folder: &Path) -> bool {
        let runs_in_root = |(name, profile): (&String, _)| {
            engines::opens(&self.plan_of(name, profile)).1 == self.root
        };
        folder == self.root && !self.profiles.is_empty() && self.profiles.iter().all(runs_in_root)
    }

    /// How many instances may be running on demand, on the whole machine.
    pub fn cap(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.cap.unwrap_or_else(|| (2 * cores()).max(4))
    }

    pub fn scan_idle_timeout(&self, of: &Instance) -> Duration {
        let published = of.entry.settings.scan_idle_timeout_ms.map(from_millis);
        self.scan_idle_timeout.or(published).unwrap_or(Duration::from_secs(5))
    }

    pub fn watchdog_grace(&self, of: &Instance) -> Duration {
        let published = of.entry.settings.watchdog_grace_ms.map(from_millis);
        self.watchdog_grace.or(published).unwrap_or(Duration::from_secs(60))
    }
}

fn working_dir() -> Result<PathBuf> {
    std::env::current_dir().at("read", "the working directory".as_ref())
}
