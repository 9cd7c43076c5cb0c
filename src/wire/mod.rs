//! How to talk to an instance: [`Wire`], and the protocols that several engines share.
//!
//! Nothing above the engines knows which protocol is in use. What differs between them reaches
//! the client as data, in the [`Catalog`]. Arguments and results pass through as [`Json`] text.

mod answer;
mod catalog;
#[cfg(feature = "harness")]
pub mod http;
pub mod jsonrpc;
pub mod lines;
pub mod loose_json;
#[cfg(feature = "harness")]
pub mod mcp;
pub mod ndjson;
pub mod words;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::net::TcpStream;

pub use crate::registry::Access;
pub use answer::{Answer, Episode, Image, Reply};
pub use catalog::{Catalog, CommandSpec, Connections, Effect, ReadsWhen, SceneOpener};
pub use catalog::{arguments, override_access};

use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::platform::files;
use crate::registry::{Address, Endpoint, Instance};

/// The most that one message may hold, in either direction.
pub const MESSAGE_LIMIT: usize = 64 << 20;

/// One command, as the client sends it.
#[derive(Clone, Debug)]
pub struct Instruction {
    pub command: String,
    /// An object.
    pub args: Json,
    pub fence: Option<u64>,
    /// Of the lease that has that fence, unless it is implicit.
    pub lease: Option<LeaseKind>,
    /// The scene that must be open.
    pub scene: Option<String>,
    /// A pending mutation was given up on, and must not hold this one back.
    pub force: bool,
    pub author: Option<Author>,
    /// How long its sender will wait, if it has said so.
    pub timeout: Option<std::time::Duration>,
    /// The reply is to say what a record needs.
    pub is_traced: bool,
}

/// The agent that sends a command, so that an editor can tell whose unsaved work it has.
#[derive(Clone, Debug, Serialize)]
pub struct Author {
    pub id: String,
    pub name: String,
}

/// Tells an instance where one holder's doings end, so that it can undo them and charge errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LeaseKind {
    Explicit,
    /// A pool's, between holders.
    Reset,
    /// None: a bystander reads, of whom the game is to notice nothing.
    Watch,
}

impl Instruction {
    pub fn new(command: impl Into<String>) -> Self {
        let (command, args) = (command.into(), Json::empty_object());
        let (fence, lease, scene, force, author, timeout, is_traced) = Default::default();
        Self { command, args, fence, lease, scene, force, author, timeout, is_traced }
    }
}

/// Why there is no [`Answer`]. The client's next step depends on whether the command ran.
#[derive(Debug)]
pub enum Failure {
    /// It certainly did not run, and never will.
    Refused(Refusal, Error),
    /// It ended, and the game said no.
    Failed(Error),
    /// There is no usable answer. It may have run, or be running; the connection is spent.
    Broken(Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Passes with time: a mutation is pending, a scan is running or another scene is open.
    NotNow,
    /// It is not where it was, and may come back or have moved.
    NotThere,
    Final,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (Failure::Refused(_, error) | Failure::Failed(error) | Failure::Broken(error)) =
            failure;
        error
    }
}

/// What an instance is doing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub scanning: bool,
    /// Frames pass only while one of its own commands needs them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stepped: bool,
    /// A mutation is pending. An engine that cannot say is idle because it answered.
    pub busy: bool,
    /// The scene being edited.
    pub scene: Option<String>,
    /// A person has asked agents to keep off.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub person_working: bool,
}

/// One connection, used by one caller at a time. No method has a timeout of its own: the caller
/// drops the future, and with it the connection, except that it may call [`Wire::receive`] again.
#[async_trait]
pub trait Wire: Send {
    /// Makes sure that this is the instance meant, and asks what it offers. It comes first on
    /// every connection, unless an earlier one said [`Connections::One`].
    async fn greet(&mut self) -> Result<Catalog>;

    /// [`Wire::greet`] before a command, which may take from `known` what is slow to ask.
    async fn greet_again(&mut self, _known: &Catalog) -> Result<Catalog> {
        self.greet().await
    }

    /// Connects to whatever else `request` needs. It changes nothing.
    async fn get_ready(&mut self, _request: &Instruction) -> Result<()> {
        Ok(())
    }

    /// Sends `request` once. After an error the instance has no whole request, so nothing ran.
    async fn send(&mut self, request: &Instruction) -> Result<()>;

    /// The answer to the last request sent, and never to another. Safe to cancel and call again.
    async fn receive(&mut self) -> Result<Answer, Failure>;

    /// Asks something harmless that is answered only when the instance is able to work.
    async fn status(&mut self, fence: Option<u64>) -> Result<Status>;

    /// Whether a mutation is pending, on any of the instance's endpoints.
    async fn is_busy(&mut self, fence: Option<u64>) -> Result<bool> {
        Ok(self.status(fence).await?.busy)
    }

    /// What keeps an instance that takes connections from running commands, for `gmcp doctor`.
    async fn obstacle(&mut self) -> Result<Option<&'static str>> {
        Ok(None)
    }

    /// What its last answer has said for a record.
    fn take_trace(&mut self) -> Json {
        Json::default()
    }

    /// The errors that its last answer has mentioned.
    fn take_logged(&mut self) -> Vec<Episode> {
        Vec::new()
    }

    /// Whether an idle connection can still be used.
    fn is_open(&mut self) -> bool;

    /// Whether `instance` has gained or moved an endpoint, which only a new connection would use.
    fn is_outdated(&self, _instance: &Instance) -> bool {
        false
    }

    /// What arrived in place of the answer, to explain a timeout.
    fn stray(&self) -> Option<String> {
        None
    }

    /// Tells the instance that nobody wants the last request's answer. True if that answer will
    /// now never come.
    async fn cancel(&mut self) -> bool {
        false
    }

    /// The instance's prompts, as the result of MCP's `prompts/list`.
    async fn prompts(&mut self) -> Result<Value> {
        Ok(serde_json::json!({"prompts": []}))
    }

    /// One prompt, as the result of MCP's `prompts/get`.
    async fn prompt(&mut self, name: &str, _arguments: Map<String, Value>) -> Result<Value> {
        Err(Code::InvalidParams.error(format!("the instance has no prompt {name:?}")))
    }

    /// Sends `request` and waits for its answer.
    async fn ask(&mut self, request: &Instruction) -> Result<Answer, Failure> {
        self.send(request).await.map_err(|error| Failure::Refused(Refusal::Final, error))?;
        self.receive().await
    }
}

/// The secret for an endpoint of `instance`. A file is read anew each time, as it can change.
pub fn token(instance: &Instance, endpoint: &Endpoint) -> Result<Option<String>> {
    let path = instance.entry.token_path.as_ref().or(endpoint.token_path.as_ref());
    let (None, Some(path)) = (&instance.entry.token, path) else {
        return Ok(instance.entry.token.clone());
    };
    let unreadable = |cause: String| {
        Code::Unreachable
            .error(format!("cannot read the token of {instance} in {}: {cause}", path.display()))
            .hint("check that file; GODOT_MCP_TOKEN_PATH names another for a toolkit game")
    };
    let bytes = files::read(path, 4096).map_err(|cause| unreadable(cause.to_string()))?;
    let bytes = bytes.ok_or_else(|| unreadable("there is no such file".into()))?;
    Ok(Some(crate::text::decode(&bytes).map_err(unreadable)?.trim().into()))
}

pub async fn connect(address: Address) -> Result<TcpStream> {
    let stream = crate::platform::dial(address.socket()).await;
    stream.and_then(|stream| stream.set_nodelay(true).map(|()| stream)).map_err(|cause| {
        let hint = "check that the game is listening there; `gmcp logs` shows what it printed";
        Code::Unreachable.error(format!("cannot connect to {address}: {cause}")).hint(hint)
    })
}
