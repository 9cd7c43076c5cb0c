//! Settings, read once at the edge: the environment, then the project's `gmcp.toml`.
//!
//! A flag overrides them where it is used. What is `None` here falls to the instance's published
//! value, and then to the default.

mod file;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use file::{Profile, Reset};

use crate::error::{Code, FileContext, Result};
use crate::registry::{Address, Instance, Kind, Scope, canonical};

/// Longer than any wait can mean, and short enough that no sum of them overflows a clock.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Debug)]
pub struct Settings {
    /// The project that was named, by flag or environment.
    pub project: Option<PathBuf>,
    pub working_dir: PathBuf,
    /// The named project, else the one around the working directory, else that directory.
    pub root: PathBuf,
    pub lease_ttl: Option<Duration>,
    scan_idle_timeout: Option<Duration>,
    watchdog_grace: Option<Duration>,
    pub connect_timeout: Option<Duration>,
    pub command_timeout: Option<Duration>,
    pub godot_path: OsString,
    pub redot_path: OsString,
    pub blazium_path: OsString,
    pub game_port: u16,
    /// The ports to dial, skipping discovery.
    pub pins: Vec<(Kind, u16)>,
    pub lsp_port: Option<u16>,
    pub lsp_host: Option<Address>,
    /// The handle of the `gmcp exec` that this process runs under.
    pub inherited_lease: Option<String>,
    pub profiles: BTreeMap<String, Profile>,
}

impl Settings {
    pub fn read(project: Option<&Path>) -> Result<Self> {
        Self::read_with(project, file::read)
    }

    /// For work that needs nothing from `gmcp.toml`: a fault in it is only a warning.
    pub fn read_leniently(project: Option<&Path>) -> Result<Self> {
        Self::read_with(project, |path| {
            let warn =
                |fault: &_| tracing::warn!("going on without the project's settings: {fault}");
            Ok(file::read(path).inspect_err(warn).unwrap_or_default())
        })
    }

    fn read_with(project: Option<&Path>, read: fn(&Path) -> Result<file::File>) -> Result<Self> {
        let working_dir = std::env::current_dir().at("read", "the working directory".as_ref())?;
        let named = ["GAME_PROJECT_PATH", "GODOT_MCP_PROJECT_PATH"].into_iter().find_map(variable);
        let project = project.or(named.as_deref().map(Path::new)).map(canonical);
        let around = || Scope::around(&working_dir, |_| false).map(|scope| scope.root().into());
        let root = project.clone().or_else(around).unwrap_or_else(|| canonical(&working_dir));
        let file = read(&root.join("gmcp.toml"))?;
        let host = |host: &str| match host.trim_matches(['[', ']']) {
            v6 if v6.contains(':') => format!("[{v6}]:0").parse(),
            host => format!("{host}:0").parse(),
        };
        let mut pins = Vec::new();
        for kind in [Kind::Editor, Kind::Game] {
            pins.extend(parsed(pin_variable(kind), parse_port)?.map(|port| (kind, port)));
        }
        Ok(Self {
            lease_ttl: parsed("GMCP_LEASE_TTL", parse_positive)?.or(file.lease_ttl),
            scan_idle_timeout: parsed("GMCP_SCAN_IDLE_TIMEOUT", parse_duration)?
                .or(file.scan_idle_timeout),
            watchdog_grace: parsed("GMCP_WATCHDOG_GRACE", parse_duration)?.or(file.watchdog_grace),
            connect_timeout: parsed("CONNECT_TIMEOUT_MS", parse_millis)?.or(file.connect_timeout),
            command_timeout: parsed("COMMAND_TIMEOUT_MS", parse_millis)?.or(file.command_timeout),
            godot_path: variable("GODOT_PATH").unwrap_or_else(|| "godot".into()),
            redot_path: variable("REDOT_PATH").unwrap_or_else(|| "redot".into()),
            blazium_path: variable("BLAZIUM_PATH").unwrap_or_else(|| "blazium".into()),
            game_port: parsed("GAME_PORT", parse_port)?.unwrap_or(6789),
            pins,
            lsp_port: parsed("GODOT_MCP_LSP_PORT", parse_port)?,
            lsp_host: parsed("GODOT_MCP_LSP_HOST", host)?,
            inherited_lease: parsed("GMCP_LEASE", |handle| Ok(handle.into()))?,
            profiles: file.profiles,
            project,
            working_dir,
            root,
        })
    }

    pub fn connect_timeout(&self) -> Duration {
        self.connect_timeout.unwrap_or(Duration::from_secs(5))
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

/// The variable that pins the control port of a Godot editor or game.
pub fn pin_variable(kind: Kind) -> &'static str {
    match kind {
        Kind::Editor => "GODOT_MCP_EDITOR_PORT",
        Kind::Game => "GODOT_MCP_RUNTIME_PORT",
    }
}

/// Milliseconds from outside, as a duration that is safe to add to a clock.
pub fn from_millis(millis: u64) -> Duration {
    Duration::from_millis(millis).min(LONGEST)
}

/// An empty variable is unset.
fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

fn parsed<T>(name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>> {
    let value = variable(name).map(|value| parse(value.to_string_lossy().trim()));
    value.transpose().map_err(|cause| {
        Code::InvalidConfig
            .error(format!("{name}: {cause}"))
            .hint(format!("correct or unset {name}"))
    })
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text.trim()) {
        Ok(span) if span > LONGEST => Err(format!("{text:?} is over the limit of a year")),
        Ok(span) => Ok(span),
        Err(cause) => Err(format!("{text:?} is not a duration such as 8s or 500ms ({cause})")),
    }
}

pub fn parse_positive(text: &str) -> Result<Duration, String> {
    let span = parse_duration(text)?;
    (span.as_millis() > 0).then_some(span).ok_or_else(|| format!("{text:?} is less than 1ms"))
}

fn parse_millis(text: &str) -> Result<Duration, String> {
    let millis = text.parse().ok().filter(|&millis| millis > 0);
    millis
        .map(from_millis)
        .ok_or_else(|| format!("{text:?} is not a number of milliseconds above 0"))
}

pub fn parse_port(text: &str) -> Result<u16, String> {
    let port = text.trim().parse().ok().filter(|&port| port > 0);
    port.ok_or_else(|| format!("{text:?} is not a port from 1 to 65535"))
}
