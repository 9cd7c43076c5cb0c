//! The user's own list of remotes. No project has one, so that a clone cannot choose a command.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::SshAddress;
use super::ssh::is_plain_name;
use crate::error::{Code, FileContext, Result};
use crate::platform::files;
use crate::{env, text};

const FILE_LIMIT: u64 = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remote {
    Ssh(String),
    /// It ends in `gmcp link`.
    Command(Vec<String>),
}

impl Remote {
    pub fn command(&self) -> Result<Vec<String>, String> {
        match self {
            Self::Ssh(address) => Ok(address.parse::<SshAddress>()?.command()),
            Self::Command(words) if words.first().is_none_or(String::is_empty) => {
                Err("its command is empty".into())
            }
            Self::Command(words) => Ok(words.clone()),
        }
    }
}

pub fn path() -> Result<PathBuf> {
    let named = env::variable("GMCP_CONFIG_DIR").map(PathBuf::from);
    let folder = named.or_else(|| Some(directories::BaseDirs::new()?.config_dir().join("gmcp")));
    let none = || Code::InvalidConfig.error("there is no home folder").hint("set GMCP_CONFIG_DIR");
    Ok(folder.ok_or_else(none)?.join("remotes.toml"))
}

/// The file's text, which is empty if there is no file.
pub fn text() -> Result<String> {
    let path = path()?;
    let bytes = files::read(&path, FILE_LIMIT).at("read", &path)?.unwrap_or_default();
    text::decode(&bytes).map(Into::into).map_err(fault)
}

pub fn read() -> Result<BTreeMap<String, Remote>> {
    let remotes: BTreeMap<String, Remote> = toml::from_str(&text()?).map_err(fault)?;
    for (name, remote) in &remotes {
        let checked = parse_name(name).and(remote.command());
        checked.map_err(|cause| fault(format!("[{name}]: {cause}")))?;
    }
    Ok(remotes)
}

pub fn fault(cause: impl std::fmt::Display) -> crate::Error {
    let path = path().unwrap_or_default();
    Code::InvalidConfig
        .error(format!("{}: {}", path.display(), cause.to_string().trim_end()))
        .hint("each remote is a table [NAME] with either ssh = \"ssh://…\" or command = [\"…\"]")
}

/// Of a remote, or of a host in a farm.
pub fn parse_name(name: &str) -> Result<String, String> {
    let wrong =
        || format!("{} is not 1 to 64 of A-Z a-z 0-9 . _ -", text::excerpt(name.as_bytes()));
    if is_plain_name(name) && name.len() <= 64 { Ok(name.into()) } else { Err(wrong()) }
}
