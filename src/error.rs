//! The one error type: a stable code, what happened, and what to do next.

use std::fmt;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of failure this is. Scripts match on [`Code::as_str`] and the exit status.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum Code {
    /// The game said no.
    CommandFailed,
    /// A program could not be started, ended early or never listened.
    LaunchFailed,
    /// The game's answer broke the protocol.
    ProtocolError,
    /// A file or the system refused.
    IoError,
    /// A mutation was asked of a read-only server.
    ReadOnly,
    /// An argument is wrong.
    InvalidParams,
    /// A setting or a configuration file is wrong.
    InvalidConfig,
    /// Nothing live matches.
    NoInstance,
    /// Several instances match.
    Ambiguous,
    /// The instance has ended.
    InstanceGone,
    /// The instance lives, but its port does not answer as it.
    Unreachable,
    /// A pinned port disagrees with the registry.
    PortMismatch,
    /// Another editor has this editor's language-server port.
    LspPortConflict,
    /// No instance was started from the caller's sources as they are now.
    WrongBuild,
    /// No lease in time.
    Busy,
    /// The lease has ended.
    LeaseLost,
    /// Time ran out and nothing was changed.
    Timeout,
    /// A mutation may have run.
    OutcomeUnknown,
    /// The game said no, with a code of its own.
    #[serde(untagged)]
    Game(String),
}

impl Code {
    /// The code as it is printed, such as `LEASE_LOST`.
    pub fn as_str(&self) -> &str {
        match self {
            Self::CommandFailed => "COMMAND_FAILED",
            Self::LaunchFailed => "LAUNCH_FAILED",
            Self::ProtocolError => "PROTOCOL_ERROR",
            Self::IoError => "IO_ERROR",
            Self::ReadOnly => "READ_ONLY",
            Self::InvalidParams => "INVALID_PARAMS",
            Self::InvalidConfig => "INVALID_CONFIG",
            Self::NoInstance => "NO_INSTANCE",
            Self::Ambiguous => "AMBIGUOUS",
            Self::InstanceGone => "INSTANCE_GONE",
            Self::Unreachable => "UNREACHABLE",
            Self::PortMismatch => "PORT_MISMATCH",
            Self::LspPortConflict => "LSP_PORT_CONFLICT",
            Self::WrongBuild => "WRONG_BUILD",
            Self::Busy => "BUSY",
            Self::LeaseLost => "LEASE_LOST",
            Self::Timeout => "TIMEOUT",
            Self::OutcomeUnknown => "OUTCOME_UNKNOWN",
            Self::Game(code) => code,
        }
    }

    /// The command line's exit status for this code.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::InvalidParams | Self::InvalidConfig => 2,
            Self::NoInstance
            | Self::Ambiguous
            | Self::InstanceGone
            | Self::Unreachable
            | Self::PortMismatch
            | Self::LspPortConflict
            | Self::WrongBuild => 3,
            Self::Busy | Self::LeaseLost => 4,
            Self::Timeout | Self::OutcomeUnknown => 5,
            _ => 1,
        }
    }

    pub(crate) fn error(self, message: impl Into<String>) -> Error {
        Error::new(self, message)
    }
}

/// A failure, with its cause and the next step.
#[derive(Clone, Debug, Serialize, Deserialize, derive_more::Display, derive_more::Error)]
#[display("{message}")]
#[non_exhaustive]
pub struct Error {
    /// What kind of failure this is.
    pub code: Code,
    /// What happened, and to what.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
}

impl Error {
    /// An error without a hint.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None }
    }

    /// Adds the next step.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// A failure that a game reported. Its code is passed on, unless gmcp makes a promise with
    /// that same code: a game's `TIMEOUT` does not mean that nothing ran.
    pub(crate) fn from_game(code: Option<&str>, message: String, hint: Option<String>) -> Self {
        let known = code.and_then(|code| serde_json::from_value(code.into()).ok());
        let (code, message) = match known {
            None => (Code::CommandFailed, message),
            Some(code @ (Code::Game(_) | Code::InvalidParams | Code::CommandFailed)) => {
                (code, message)
            }
            Some(ours) => (Code::CommandFailed, format!("{}: {message}", ours.as_str())),
        };
        Self { hint, ..Self::new(code, message) }
    }

    /// A refusal by the system while doing `step`.
    pub(crate) fn system(step: impl fmt::Display, cause: &io::Error) -> Self {
        let hint = match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "free some space on that disk"
            }
            io::ErrorKind::ReadOnlyFilesystem => {
                "make that place writable, or choose another (for the registry: \
                 GMCP_REGISTRY_DIR); in an agent's sandbox, ask `gmcp doctor` first"
            }
            io::ErrorKind::PermissionDenied => {
                "make that place writable, or choose another (for the registry: GMCP_REGISTRY_DIR)"
            }
            io::ErrorKind::NotFound => "check the path",
            _ if crate::platform::is_out_of_descriptors(cause) => {
                "raise the limit on open files (ulimit -n)"
            }
            _ => "`gmcp doctor` checks the registry and this machine",
        };
        Code::IoError.error(format!("cannot {step}: {cause}")).hint(hint)
    }
}

/// Names the step and the path of a failed file operation.
pub(crate) trait FileContext<T> {
    fn at(self, step: &str, path: &Path) -> Result<T>;
}

impl<T> FileContext<T> for io::Result<T> {
    fn at(self, step: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::system(format_args!("{step} {}", path.display()), &cause))
    }
}
