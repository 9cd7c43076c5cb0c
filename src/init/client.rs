//! What differs between MCP clients: their files, and how they start a server.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::mcp_file::Format;
use crate::engines;

/// gmcp's settings. Those that name a project are left out, as one value would serve every
/// worktree.
const OWN_VARIABLES: &str = "GMCP_CONFIG_DIR GMCP_REMOTE \
    GMCP_FARM GMCP_FARM_CACERT GMCP_FARM_CERT GMCP_FARM_KEY GMCP_FARM_INSECURE \
    GMCP_REGISTRY_DIR GMCP_LEASE GMCP_LEASE_TTL GMCP_MAX_INSTANCES \
    GMCP_OWNER_OF GMCP_ANY_BUILD GMCP_FORK GMCP_RECORD \
    GMCP_SCAN_IDLE_TIMEOUT GMCP_WATCHDOG_GRACE GAME_PORT CONNECT_TIMEOUT_MS COMMAND_TIMEOUT_MS";

/// How ssh finds the user's keys. In batch mode it cannot ask for a passphrase instead.
const SSH_AGENT: &str = "SSH_AUTH_SOCK";
/// The same for a login by Kerberos.
const KERBEROS_CACHE: &str = "KRB5CCNAME";

/// What a game needs for its window, its sound, its saved data and its runtime.
const DESKTOP_VARIABLES: &str = "DISPLAY XAUTHORITY WAYLAND_DISPLAY \
    XDG_RUNTIME_DIR XDG_SESSION_TYPE XDG_DATA_HOME XDG_CONFIG_HOME \
    DBUS_SESSION_BUS_ADDRESS PULSE_SERVER DOTNET_ROOT";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum McpClient {
    /// Claude Code: .mcp.json
    Claude,
    /// Cursor: .cursor/mcp.json
    Cursor,
    /// Visual Studio Code: .vscode/mcp.json
    Vscode,
    /// Codex: .codex/config.toml
    Codex,
    /// Gemini CLI: .gemini/settings.json
    Gemini,
    /// lich: .lich/config.json
    Lich,
}

impl McpClient {
    pub fn file_in(self, project: &Path) -> PathBuf {
        match self {
            Self::Claude => project.join(".mcp.json"),
            Self::Cursor => project.join(".cursor").join("mcp.json"),
            Self::Vscode => project.join(".vscode").join("mcp.json"),
            Self::Codex => project.join(".codex").join("config.toml"),
            Self::Gemini => project.join(".gemini").join("settings.json"),
            Self::Lich => project.join(".lich").join("config.json"),
        }
    }

    pub fn skill_in(self, project: &Path) -> PathBuf {
        let folder = match self {
            Self::Claude => ".claude",
            Self::Cursor => ".cursor",
            Self::Vscode => ".github",
            Self::Codex => ".agents",
            Self::Gemini => ".gemini",
            Self::Lich => return project.join(".lich").join("skills").join("gmcp.md"),
        };
        project.join(folder).join("skills").join("gmcp").join("SKILL.md")
    }

    pub(super) fn format(self) -> Format {
        if self == Self::Codex { Format::Toml } else { Format::Json }
    }

    /// The key under which its file lists servers.
    pub(super) fn section(self) -> &'static str {
        match self {
            Self::Claude | Self::Cursor | Self::Gemini => "mcpServers",
            Self::Vscode => "servers",
            Self::Codex | Self::Lich => "mcp_servers",
        }
    }

    /// The field that comes before the command.
    pub(super) fn first_field(self) -> Option<(&'static str, Value)> {
        match self {
            Self::Claude | Self::Cursor | Self::Vscode => Some(("type", json!("stdio"))),
            Self::Codex | Self::Gemini => None,
            Self::Lich => Some(("enabled", json!(true))),
        }
    }

    /// The value of `serve --project` that means the folder of this file, in any checkout.
    pub(super) fn project(self) -> Option<&'static str> {
        match self {
            Self::Cursor | Self::Vscode => Some("${workspaceFolder}"),
            // They read the file only in their working directory, and start the server there.
            Self::Gemini | Self::Lich => Some("."),
            // They also read it from a subfolder, where `.` would be wrong, and have no variable
            // for its place. Their roots or working directory lead the server to the project.
            Self::Claude | Self::Codex => None,
        }
    }

    /// A little under the length at which it cuts a result, as it adds text of its own.
    pub(super) fn max_result(self) -> Option<&'static str> {
        match self {
            Self::Lich => Some("19000"),
            Self::Codex | Self::Gemini => Some("39000"),
            Self::Claude | Self::Cursor | Self::Vscode => None,
        }
    }

    /// The field that gets past its filter on the environment.
    pub(super) fn environment(self) -> Option<(&'static str, Value)> {
        let own = OWN_VARIABLES.split(' ').chain([SSH_AGENT]);
        match self {
            Self::Codex => {
                let listed = own.chain([KERBEROS_CACHE]).chain(DESKTOP_VARIABLES.split(' '));
                Some(("env_vars", engines::variables().chain(listed).collect()))
            }
            // It drops any name with AUTH, CERT, KEY or TOKEN in it, and in GitHub Actions nearly
            // all. One that is unset arrives empty, so these are only those whose readers take
            // that for unset. X would not, and is given its usual place.
            Self::Gemini => {
                let paths = engines::variables().filter(|name| name.ends_with("_PATH"));
                let passed = paths.chain(own).map(|name| (name, format!("${{{name}:-}}")));
                let cookie = ("XAUTHORITY", "${XAUTHORITY:-$HOME/.Xauthority}".into());
                Some(("env", passed.chain([cookie]).collect()))
            }
            _ => None,
        }
    }

    /// What is left for the user to do.
    pub fn next_step(self) -> &'static str {
        match self {
            Self::Codex => "Restart Codex. It reads this file only in a project that you trust.",
            Self::Gemini => "Start Gemini CLI in this folder, and trust the folder if it asks.",
            Self::Lich => {
                "lich reads this file in place of ~/.config/lich/config.json, so it needs your \
                 providers too."
            }
            _ => "Restart the client, and approve the server if it asks.",
        }
    }
}
