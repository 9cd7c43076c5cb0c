//! `gmcp.toml`: a project's settings and its launch profiles.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::error::{Code, FileContext, Result};
use crate::plan::{Clock, Display, Reset};
use crate::platform::files;
use crate::registry::{Access, ErrorPolicy, Kind, Labels, Protocol, Rules};
use crate::verdict::Allowed;
use crate::{engines, env, text};

const FILE_LIMIT: u64 = 1 << 20;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    #[serde(deserialize_with = "positive")]
    pub lease_ttl: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    pub scan_idle_timeout: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    pub watchdog_grace: Option<Duration>,
    #[serde(deserialize_with = "positive")]
    pub connect_timeout: Option<Duration>,
    #[serde(deserialize_with = "positive")]
    pub command_timeout: Option<Duration>,
    pub profiles: BTreeMap<String, Profile>,
}

/// A named way to launch the project. Flags of `gmcp run` override it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(deserialize_with = "command")]
    pub command: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "protocol")]
    pub protocol: Option<Protocol>,
    pub token_file: Option<std::path::PathBuf>,
    pub url_path: Option<String>,
    pub kind: Option<Kind>,
    #[serde(default)]
    pub labels: Labels,
    pub count: Option<u16>,
    pub max: Option<u16>,
    #[serde(default, deserialize_with = "duration")]
    pub idle_timeout: Option<Duration>,
    #[serde(default)]
    pub ports: Vec<String>,
    #[serde(default)]
    pub display: Display,
    #[serde(default)]
    pub clock: Clock,
    pub seed: Option<i64>,
    pub errors: Option<ErrorPolicy>,
    #[serde(default, deserialize_with = "patterns")]
    pub allow_errors: Vec<String>,
    #[serde(default)]
    pub restart: bool,
    pub private_data: Option<bool>,
    pub saves: Option<std::path::PathBuf>,
    #[serde(default)]
    pub sources: Vec<String>,
    #[serde(default, deserialize_with = "reset")]
    pub reset: Option<Reset>,
    pub fork: Option<bool>,
    #[serde(default, deserialize_with = "positive")]
    pub timeout: Option<Duration>,
    #[serde(default)]
    pub access: BTreeMap<String, Access>,
}

impl Profile {
    pub fn rules(&self) -> Rules {
        Rules { errors: self.errors, allow_errors: self.allow_errors.clone() }
    }
}

pub fn read(path: &Path) -> Result<File> {
    let bytes = match files::read(path, FILE_LIMIT) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotADirectory => None,
        read => read.at("read", path)?,
    };
    parse(&bytes.unwrap_or_default()).map_err(|cause| {
        Code::InvalidConfig.error(format!("{}: {cause}", path.display())).hint("correct that file")
    })
}

fn parse(bytes: &[u8]) -> Result<File, String> {
    toml::from_str(&text::decode(bytes)?).map_err(|cause| cause.to_string().trim_end().into())
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    env::parse_duration(&String::deserialize(from)?).map(Some).map_err(D::Error::custom)
}

fn positive<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    env::parse_positive(&String::deserialize(from)?).map(Some).map_err(D::Error::custom)
}

fn reset<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Reset>, D::Error> {
    Reset::deserialize(from)?.checked().map(Some).map_err(D::Error::custom)
}

fn patterns<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let patterns = Vec::deserialize(from)?;
    Allowed::new(&patterns).map(|_| patterns).map_err(D::Error::custom)
}

fn protocol<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Protocol>, D::Error> {
    let name = String::deserialize(from)?;
    engines::protocol(&name).map(Some).ok_or_else(|| {
        let known = engines::protocols().map(|protocol| protocol.to_string());
        D::Error::custom(format!("unknown protocol, expected {}", Vec::from_iter(known).join(", ")))
    })
}

fn command<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let words = Vec::<String>::deserialize(from).ok().filter(|words| !words.is_empty());
    words.ok_or_else(|| D::Error::custom(r#"command is a list of words, such as ["./game", "-x"]"#))
}
