//! A command as its caller asks for it, and what that caller is allowed.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::env::from_millis;
use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::platform::Moment;
use crate::settings::Settings;
use crate::sync::lock;
use crate::wire::{Catalog, Effect, Episode};

#[derive(Clone, Debug, Default)]
pub struct Invocation {
    pub command: String,
    pub args: Json,
    pub scene: Option<String>,
    pub timeout: Option<Duration>,
    /// A cap on the timeout when the caller gave none, for a caller that cannot wait long.
    pub return_by: Option<Moment>,
    /// The instance's end counts as the reply.
    pub expect_exit: bool,
    /// A mutation is refused.
    pub read_only: bool,
    pub limit: Option<Limit>,
    /// Set for a command that is to be recorded, and filled in once that has been sent.
    pub sent: Option<Arc<Mutex<Option<Sent>>>>,
}

/// What a record needs of a command, besides its answer.
#[derive(Debug, Default)]
pub struct Sent {
    pub is_mutation: bool,
    pub logged: Vec<Episode>,
    pub trace: Json,
}

/// Why a call may be only some kinds of command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The caller means to change nothing.
    Reads,
    /// It is not known which of a connection's holders has sent it, so it may need no lease.
    UnknownSender,
    /// A bystander's, which must be a read that needs no lease.
    Watching,
}

impl Limit {
    /// The refusal of `what`.
    pub fn refuse(self, what: &str) -> Error {
        match self {
            Self::Reads => Code::ReadOnly
                .error(format!("{what} is not declared read-only"))
                .hint("send it with game_command"),
            Self::Watching => Code::ReadOnly
                .error(format!("{what} cannot be read here without the lease"))
                .hint("take the lease"),
            Self::UnknownSender => Code::InvalidParams
                .error(format!("this connection has several holders, and {what} names none"))
                .hint("pass your `lease` from lease_acquire, or your `holder` name"),
        }
    }
}

impl Invocation {
    pub fn new(command: impl Into<String>, args: impl Into<Json>) -> Self {
        Self { command: command.into(), args: args.into(), ..Self::default() }
    }

    pub(super) fn note_sent(&self, sent: Option<Sent>) {
        if let Some(own) = &self.sent {
            *lock(own) = sent;
        }
    }

    pub fn is_sent(&self) -> bool {
        self.sent.as_ref().is_some_and(|sent| lock(sent).is_some())
    }

    pub fn take_sent(&self) -> Option<Sent> {
        lock(self.sent.as_ref()?).take()
    }

    pub(super) fn timeout(&self, effect: Effect, settings: &Settings) -> Duration {
        const USUAL: Duration = Duration::from_secs(10);
        let declared = effect.timeout_ms.filter(|&ms| ms > 0).map_or(USUAL, from_millis);
        let capped = self.return_by.map_or(declared, |by| declared.min(by.left().max(USUAL)));
        self.timeout.or(settings.command_timeout).unwrap_or(capped)
    }

    pub(super) fn check_allowed(&self, catalog: &Catalog, effect: Effect) -> Result<()> {
        let (what, changes) = (format!("{:?}", self.command), effect.access.is_mutation());
        if self.read_only && changes {
            return Err(read_only(&format!("{what} is not declared read-only")));
        }
        let applies = |it: &_| if *it == Limit::Reads { changes } else { !catalog.is_free(effect) };
        self.limit.filter(applies).map_or(Ok(()), |limit| Err(limit.refuse(&what)))
    }
}

/// The refusal of a read-only server.
pub fn read_only(what: &str) -> Error {
    Code::ReadOnly
        .error(format!("{what}, and this server is read-only"))
        .hint("use a server that was started without --read-only")
}
