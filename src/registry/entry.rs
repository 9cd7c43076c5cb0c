//! The entry file: what a publisher says of its instance.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Not;
use std::path::PathBuf;

use derive_more::Display;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{Access, Address, FORMAT};
use crate::number::{optional_whole, unix_seconds, whole};
use crate::platform::{self, Process};
use crate::text;

/// The most that an entry file may hold.
pub const ENTRY_LIMIT: u64 = 64 * 1024;

pub type Labels = BTreeMap<String, String>;
/// By name.
pub type Ports = BTreeMap<String, u16>;

/// New at every launch. It is also a file name, so it holds no path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display)]
#[cfg_attr(feature = "harness", derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
pub struct InstanceId(String);

impl InstanceId {
    pub fn random() -> Self {
        Self(text::random(12))
    }

    /// An id for a process that gave none, on which every reader agrees.
    pub fn derived(prefix: &str, process: Process) -> Self {
        Self(format!("{prefix}{}-{:x}", process.pid, process.start ^ u64::from(process.boot)))
    }

    pub fn digest(of: u64) -> Self {
        Self(format!("{:012x}", of >> 16))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for InstanceId {
    fn default() -> Self {
        Self::random()
    }
}

impl TryFrom<String> for InstanceId {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        if (1..=64).contains(&id.len()) && id.chars().all(allowed) {
            return Ok(Self(id));
        }
        Err(format!("the id {} is not 1 to 64 of A-Z a-z 0-9 - _", text::excerpt(id.as_bytes())))
    }
}

/// What an instance is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// A running game.
    #[default]
    Game,
    /// A game editor.
    Editor,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What an endpoint speaks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Protocol {
    #[default]
    Ndjson,
    McpHttp,
    /// Only for `gmcp run`, which hosts the server and publishes it as `ndjson`.
    McpStdio,
    /// An engine's own; or one that is never dialled, such as `lsp` or one from a later release.
    #[serde(untagged)]
    Other(Cow<'static, str>),
}

impl Protocol {
    /// Of a process that is only leased. Nothing dials its address.
    pub const NONE: Self = Self::other("none");

    pub const fn other(name: &'static str) -> Self {
        Self::Other(Cow::Borrowed(name))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub protocol: Protocol,
    pub address: Address,
    /// The URL path, for `mcp-http`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The `token_path` of the entry from which this was merged into another.
    #[serde(skip)]
    pub token_path: Option<PathBuf>,
    /// That entry's `token`.
    #[serde(skip)]
    pub token: Option<String>,
}

impl Endpoint {
    pub fn new(protocol: Protocol, address: Address) -> Self {
        Self { protocol, address, path: None, token_path: None, token: None }
    }
}

/// What an instance is selected by.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub id: InstanceId,
    #[serde(default, deserialize_with = "null_as_default")]
    pub name: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub kind: Kind,
    pub project: Option<PathBuf>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub labels: Labels,
    /// It is left out of any request that does not name it outright.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Not::not")]
    pub private: bool,
    /// The keys of the labels that name a private instance outright.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub named_by: Vec<String>,
}

impl Identity {
    /// A game with a new id.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn with_id(id: InstanceId, name: impl Into<String>) -> Self {
        Self { id, ..Self::named(name) }
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.as_str() {
            "" => self.id.fmt(f),
            name => write!(f, "{} ({})", text::printable(name), self.id),
        }
    }
}

/// What an error that the engine logs does to a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[cfg_attr(feature = "harness", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ErrorPolicy {
    /// It fails the test
    Fail,
    /// It is listed after the tests
    Warn,
    /// Nothing. A crash or a hang is still listed
    Ignore,
}

/// How a game's errors are judged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    pub errors: Option<ErrorPolicy>,
    /// Regular expressions for those that are known, and fail nothing.
    pub allow_errors: Vec<String>,
}

impl Rules {
    fn are_usual(&self) -> bool {
        *self == Self::default()
    }
}

/// The errors from before the instance was published. A game that has any is not healthy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StartErrors {
    #[serde(deserialize_with = "whole")]
    pub count: u64,
    #[serde(default)]
    pub first: Vec<String>,
}

/// To follow a name.
impl fmt::Display for StartErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.count == 1 { "" } else { "s" };
        write!(f, "logged {} error{plural} as it started", self.count)?;
        let mut lines = self.first.iter().take(5).map(|error| text::printable(error));
        lines.try_for_each(|error| write!(f, "\n  {error:.400}"))
    }
}

/// What a supervisor has put in an instance's own folder for saves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StartingSaves {
    Empty,
    /// Those of the last run.
    Kept,
    Copy(PathBuf),
}

/// The instance's own values for settings, which hold unless the user gives others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Published {
    #[serde(deserialize_with = "optional_whole", skip_serializing_if = "Option::is_none")]
    pub lease_ttl_ms: Option<u64>,
    #[serde(deserialize_with = "optional_whole", skip_serializing_if = "Option::is_none")]
    pub scan_idle_timeout_ms: Option<u64>,
    #[serde(deserialize_with = "optional_whole", skip_serializing_if = "Option::is_none")]
    pub watchdog_grace_ms: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Endpoints {
    pub control: Endpoint,
    #[serde(flatten)]
    pub others: BTreeMap<String, Endpoint>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    #[serde(deserialize_with = "whole")]
    pub version: u32,
    #[serde(flatten)]
    pub identity: Identity,
    #[serde(deserialize_with = "whole")]
    pub pid: u32,
    #[serde(deserialize_with = "unix_seconds")]
    pub started_at: f64,
    pub endpoints: Endpoints,
    pub engine: Option<String>,
    pub token: Option<String>,
    /// A file that holds the token, for an instance that makes its own.
    pub token_path: Option<PathBuf>,
    /// As `readlink /proc/self/ns/pid` gives it, or only its number.
    pub pid_ns: Option<Value>,
    /// The same of `/proc/self/ns/net`.
    pub net_ns: Option<Value>,
    /// The exact process, from a publisher that can tell.
    pub process: Option<Process>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub settings: Published,
    pub addon_version: Option<String>,
    /// Where it keeps its user's data, if that is not the usual folder.
    pub data_dir: Option<PathBuf>,
    /// Set if it can say which errors were logged under a lease.
    pub errors: Option<ErrorPolicy>,
    pub start_errors: Option<StartErrors>,
    /// Those of its profile.
    #[serde(default, skip_serializing_if = "Rules::are_usual")]
    pub rules: Rules,
    /// Its supervisor has given it the stepped clock.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub stepped: bool,
    /// What its supervisor has seeded it with.
    pub seed: Option<i64>,
    /// It stands still until it is told that a holder has come.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub waits: bool,
    pub saves: Option<StartingSaves>,
    /// Its supervisor has forked it from a template.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub forked: bool,
    /// The name of what a holder had done with that template.
    pub start: Option<String>,
    /// Those for which its slot has a template.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub starts: Vec<String>,
    /// The sources that its supervisor started it from.
    pub origin: Option<super::Origin>,
    /// The slot of the `gmcp run` that supervises it.
    pub slot: Option<InstanceId>,
    /// The token that its supervisor gave it, if it has not reported that it uses one.
    pub launch_token: Option<String>,
    /// The further ports that its supervisor gave it.
    #[serde(default, deserialize_with = "null_as_default")]
    #[serde(skip_serializing_if = "Ports::is_empty")]
    pub ports: Ports,
    /// The X display that its supervisor started for it.
    pub display: Option<String>,
    /// What its supervisor does between holders.
    pub pool: Option<super::Pool>,
    /// Access classes for commands that the instance does not declare.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub access: BTreeMap<String, Access>,
    /// Whether `gmcp registry add` wrote it, so that `gmcp registry rm` may remove it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub added: bool,
    /// Whether its process was seen to hold its port when it was added.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub held_port: bool,
    /// The fields that a launcher only guessed, which the instance's own entry overrides.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guessed: Vec<String>,
}

impl Entry {
    pub fn new(identity: Identity, process: Process, control: Endpoint) -> Self {
        let network = Process::own_network();
        Self {
            version: FORMAT,
            identity,
            pid: process.pid,
            started_at: platform::unix_time(),
            endpoints: Endpoints { control, others: BTreeMap::new() },
            pid_ns: (process.namespace != 0).then(|| format!("pid:[{}]", process.namespace).into()),
            net_ns: (network != 0).then(|| format!("net:[{network}]").into()),
            process: Some(process),
            ..Self::default()
        }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            #[serde(deserialize_with = "whole")]
            version: u32,
        }
        let entry = text::parse_json::<Self>(bytes);
        // Another format may differ in any way, so its version is the cause to report.
        let version = match &entry {
            Ok(entry) => entry.version,
            Err(_) => text::parse_json::<Versioned>(bytes).map_or(FORMAT, |it| it.version),
        };
        if version != FORMAT {
            return Err(format!("it has format version {version}, and this gmcp reads {FORMAT}"));
        }
        match entry? {
            entry if entry.endpoints.control.address.port() == 0 => Err("its port is 0".into()),
            entry => Ok(entry),
        }
    }

    /// Whether it is a game with gmcp's own addon, which answers between any two frames.
    pub fn is_addons_game(&self) -> bool {
        self.addon_version.is_some() && self.identity.kind == Kind::Game
    }

    /// The number of the PID namespace that it names, if that is not ours.
    pub fn foreign_namespace(&self) -> Option<u32> {
        other_namespace(self.pid_ns.as_ref()?)
    }

    /// Whether its addresses are those of our own network; `None` if it does not say.
    pub fn shares_network(&self) -> Option<bool> {
        Some(namespace(self.net_ns.as_ref()?)? == Process::own_network())
    }
}

/// The PID namespace that `pid_ns` names, unless that is ours.
pub(super) fn other_namespace(pid_ns: &Value) -> Option<u32> {
    namespace(pid_ns).filter(|&named| named != Process::own_namespace())
}

fn namespace(named: &Value) -> Option<u32> {
    let number = match named {
        Value::String(link) if link.is_empty() => return None,
        Value::String(link) => link.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok(),
        number => whole(number).ok(),
    };
    Some(number.unwrap_or(u32::MAX))
}

fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}
