//! What to launch: the terms in which the launcher and the engines speak to each other.
//!
//! A [`Plan`] is what the user asked for. For each start of each copy the launcher makes a
//! [`Start`] of it, with a [`Port`], and the engines add their flags and variables to that.

mod check;
mod output;
mod port;
mod start;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use check::check_saves;
pub use output::{LogReader, log_files, shown};
pub use port::{Port, port_variable};
pub use start::{Adapter, Lookup, Sighting, Start};

use crate::platform::Process;
use crate::registry::{Access, Identity, Kind, Labels, Protocol, Rules};

/// What is `None` here is left to the instance's own report, and then to the default.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    /// The program and its arguments; never empty.
    pub command: Vec<OsString>,
    pub env: BTreeMap<String, String>,
    pub working_dir: PathBuf,
    pub name: Option<String>,
    pub kind: Option<Kind>,
    pub labels: Labels,
    pub project: Option<PathBuf>,
    pub default_project: PathBuf,
    pub protocol: Option<Protocol>,
    /// The file with the token that its endpoint asks for.
    pub token_file: Option<PathBuf>,
    /// For `mcp-http`.
    pub url_path: Option<String>,
    pub access: BTreeMap<String, Access>,
    /// With it, the copies are numbered, even if there is one.
    pub count: Option<u16>,
    /// Makes the pool elastic: the copies beyond `count` run only while they are needed.
    pub max: Option<u16>,
    pub idle_timeout: Option<Duration>,
    /// The names of the further ports that each copy gets.
    pub ports: Vec<String>,
    pub display: Display,
    pub clock: Clock,
    /// For the random numbers of each holder.
    pub seed: Option<i64>,
    pub rules: Rules,
    /// Makes the copies private. These are the keys of the labels that name them outright.
    pub private: Option<Vec<String>>,
    /// An agent asked for it, so that all its copies count against the cap.
    pub on_demand: bool,
    /// Its `max` is what its tests need, so the cap does not apply.
    pub is_uncapped: bool,
    pub restart: bool,
    pub reset: Option<Reset>,
    /// Its `reset` is only the default, so a copy that somebody closes stays closed.
    pub is_reset_implied: bool,
    /// Whether a relaunch may be a fork.
    pub fork: Option<bool>,
    /// It is a test runner's own, or has a reset.
    pub is_for_tests: bool,
    /// The engine logs to its usual file, because the game reads that.
    pub keeps_log: bool,
    pub private_data: Option<bool>,
    /// The folder that each copy's saves start as.
    pub saves: Option<PathBuf>,
    /// Globs for its build.
    pub sources: Vec<String>,
    /// A file into which it is to write a video, or one beside that for each later start.
    pub video: Option<PathBuf>,
    /// The port of a lone copy, if it is free.
    pub port: Option<u16>,
    pub timeout: Option<Duration>,
    /// Once this process has gone, each copy is stopped as soon as nobody holds it.
    pub owner: Option<Process>,
}

/// Where a copy's windows go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Display {
    /// Wherever gmcp's own would
    #[default]
    Inherit,
    /// To an Xvfb of its own
    Virtual,
}

/// What makes a game's frames pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    /// Time, as for a player
    #[default]
    Real,
    /// Only a command that needs them, as fast as the processor allows
    Stepped,
}

impl Clock {
    /// An engine that can step sets this for its child.
    pub const VARIABLE: &str = "GMCP_CLOCK";
}

/// How a pool makes an instance fresh: `"relaunch"`, a command's name, or `{command, args}`.
/// Until the defaults are filled in, it may also be `"none"`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "reset is \"relaunch\", \"none\", a command's name, or { command = …, args = { … } }"
)]
pub enum Reset {
    Named(String),
    Command {
        command: String,
        #[serde(default)]
        args: Map<String, Value>,
    },
}

impl Reset {
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::Named(text.into()).checked()
    }

    pub fn checked(self) -> Result<Self, String> {
        match self.command() {
            Some((command, _)) if command.trim().is_empty() => {
                Err("reset is empty; give a command's name, or \"relaunch\"".into())
            }
            _ => Ok(self),
        }
    }

    /// The command and its arguments; `None` for a relaunch.
    pub fn command(&self) -> Option<(&str, Map<String, Value>)> {
        match self {
            Self::Named(name) if name == "relaunch" => None,
            Self::Named(command) => Some((command, Map::new())),
            Self::Command { command, args } => Some((command, args.clone())),
        }
    }
}

impl Plan {
    /// Whether its copies are interchangeable, and so are replaced when they cannot be trusted.
    pub fn is_pool(&self) -> bool {
        self.reset.is_some() || self.max.is_some() || (self.restart && self.count.is_some())
    }

    pub fn has_private_data(&self) -> bool {
        self.private_data == Some(true)
    }

    /// Whether another instance may follow when one ends.
    pub fn refills(&self) -> bool {
        self.restart || self.is_pool()
    }

    /// How many are started at once, and kept.
    pub fn copies(&self) -> u16 {
        self.count.unwrap_or(1)
    }

    pub fn most_copies(&self) -> u16 {
        self.max.unwrap_or(self.copies())
    }

    pub fn idle_timeout(&self) -> Duration {
        self.idle_timeout.unwrap_or(Duration::from_secs(60))
    }

    pub fn program(&self) -> &Path {
        self.command.first().map_or(Path::new(""), Path::new)
    }

    /// The fields that nobody gave. A numbered name is kept, as it tells the copies apart.
    pub fn guesses(&self) -> Vec<String> {
        let name = (self.name.is_none() && self.count.is_none()).then_some("name");
        let project = self.project.is_none().then_some("project");
        name.into_iter().chain(project).map(Into::into).collect()
    }

    /// The identity of a copy, counted from 1, with a new id. `own` is what it says of itself.
    pub fn identity(&self, copy: u16, own: Option<&Identity>) -> Identity {
        let own_name = own.map(|own| own.name.clone()).filter(|name| !name.is_empty());
        let program = || self.program().file_stem().unwrap_or_default().to_string_lossy().into();
        let name = self.name.clone().or(own_name).unwrap_or_else(program);
        let project = self.project.clone().or_else(|| own?.project.clone());
        let mut labels = own.map(|own| own.labels.clone()).unwrap_or_default();
        labels.extend(self.labels.clone());
        Identity {
            kind: self.kind.or(own.map(|own| own.kind)).unwrap_or_default(),
            project: project.or_else(|| Some(self.default_project.clone())),
            labels,
            private: self.private.is_some(),
            named_by: self.private.clone().unwrap_or_default(),
            ..Identity::named(if self.count.is_some() { format!("{name}-{copy}") } else { name })
        }
    }
}
