//! What to launch.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::platform::Process;
use crate::registry::{Facts, Kind, Labels, Protocol};
use crate::settings::{Profile, Reset, Settings};
use crate::wire::Access;

/// What is `None` here is left to the instance's own report, and then to the default.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// The program and its arguments; never empty.
    pub command: Vec<OsString>,
    /// A program by this name is Godot, whatever it is called.
    pub godot_path: OsString,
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
    pub restart: bool,
    pub reset: Option<Reset>,
    pub private_data: bool,
    /// The port of a lone copy, if it is free.
    pub port: Option<u16>,
    pub timeout: Option<Duration>,
    /// Once this process has gone, each copy is stopped as soon as nobody holds it.
    pub owner: Option<Process>,
}

impl Plan {
    pub fn new(command: Vec<OsString>, settings: &Settings) -> Self {
        Self {
            command,
            godot_path: settings.godot_path.clone(),
            env: BTreeMap::new(),
            working_dir: settings.working_dir.clone(),
            name: None,
            kind: None,
            labels: Labels::new(),
            project: settings.project.clone(),
            default_project: settings.root.clone(),
            protocol: None,
            token_file: None,
            url_path: None,
            access: BTreeMap::new(),
            count: None,
            restart: false,
            reset: None,
            private_data: false,
            port: None,
            timeout: None,
            owner: None,
        }
    }

    /// A profile runs in the folder of its `gmcp.toml`.
    pub fn of_profile(name: &str, profile: &Profile, settings: &Settings) -> Self {
        let mut command: Vec<OsString> = profile.command.iter().map(Into::into).collect();
        match command.first_mut() {
            Some(program) if program == "godot" => program.clone_from(&settings.godot_path),
            Some(program) if Path::new(program).components().count() > 1 => {
                *program = settings.root.join(&*program).into();
            }
            _ => {}
        }
        Self {
            env: profile.env.clone(),
            working_dir: settings.root.clone(),
            name: Some(name.into()),
            kind: profile.kind,
            labels: profile.labels.clone(),
            project: Some(settings.root.clone()),
            protocol: profile.protocol.clone(),
            token_file: profile.token_file.as_ref().map(|file| settings.root.join(file)),
            url_path: profile.url_path.clone(),
            access: profile.access.clone(),
            count: profile.count.map(Into::into),
            restart: profile.restart,
            reset: profile.reset.clone(),
            private_data: profile.private_data,
            timeout: profile.timeout,
            ..Self::new(command, settings)
        }
    }

    /// Whether its copies are interchangeable, and so are replaced when they cannot be trusted.
    pub fn is_pool(&self) -> bool {
        self.reset.is_some() || (self.restart && self.count.is_some())
    }

    /// How long a copy may take to listen. A Godot editor does so once its first import is done,
    /// and must not be killed for a large project.
    pub fn start_limit(&self) -> Duration {
        let is_editor = || super::godot::kind(self) == Some(Kind::Editor);
        self.timeout.unwrap_or_else(|| Duration::from_secs(if is_editor() { 30 * 60 } else { 60 }))
    }

    pub fn copies(&self) -> u16 {
        self.count.unwrap_or(1)
    }

    pub fn program(&self) -> &Path {
        self.command.first().map_or(Path::new(""), Path::new)
    }

    /// The facts that nobody gave. A numbered name is kept, as it tells the copies apart.
    pub fn guesses(&self) -> Vec<String> {
        let name = (self.name.is_none() && self.count.is_none()).then_some("name");
        name.into_iter()
            .chain(self.project.is_none().then_some("project"))
            .map(Into::into)
            .collect()
    }

    /// The facts of a copy, counted from 1, with a new id. `own` is what it says of itself.
    pub fn facts(&self, copy: u16, own: Option<&Facts>) -> Facts {
        let own_name = own.map(|own| own.name.clone()).filter(|name| !name.is_empty());
        let program = || self.program().file_stem().unwrap_or_default().to_string_lossy().into();
        let name = self.name.clone().or(own_name).unwrap_or_else(program);
        let project = self.project.clone().or_else(|| own?.project.clone());
        let mut labels = own.map(|own| own.labels.clone()).unwrap_or_default();
        labels.extend(self.labels.clone());
        Facts {
            kind: self.kind.or(own.map(|own| own.kind)).unwrap_or_default(),
            project: project.or_else(|| Some(self.default_project.clone())),
            labels,
            ..Facts::named(if self.count.is_some() { format!("{name}-{copy}") } else { name })
        }
    }
}
