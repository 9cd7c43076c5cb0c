//! How to talk to an instance: one module a protocol, behind [`Wire`].
//!
//! Nothing above this layer knows which protocol is in use. What differs between them reaches
//! the client as data, in the [`Catalog`].

mod blazium;
mod catalog;
mod godot_json;
mod jsonrpc;
pub mod lines;
pub mod mcp;
pub mod ndjson;
mod pair;
mod toolkit;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::net::TcpStream;

pub use crate::registry::Access;
pub use catalog::override_access;
pub use catalog::{Catalog, CommandSpec, Connections, Effect, ReadsWhen, SceneOpener};

use crate::error::{Code, Error, Result};
use crate::platform::files;
use crate::registry::{Address, Instance, Protocol};

/// The most that one message may hold, in either direction.
pub const MESSAGE_LIMIT: usize = 64 << 20;

/// One command, as the client sends it.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub command: String,
    pub args: Map<String, Value>,
    pub fence: Option<u64>,
    /// The scene that must be open.
    pub scene: Option<String>,
    /// A pending mutation was given up on, and must not hold this one back.
    pub force: bool,
}

impl Request {
    pub fn new(command: impl Into<String>) -> Self {
        Self { command: command.into(), ..Self::default() }
    }
}

/// What a command returned.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reply {
    /// The game's data.
    pub data: Value,
    /// The pictures that came with it.
    pub images: Vec<Image>,
    /// What the client should know, such as who drove the instance since its last command.
    pub notices: Vec<String>,
}

impl From<Value> for Reply {
    fn from(data: Value) -> Self {
        Self { data, ..Self::default() }
    }
}

/// A picture from a game.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    #[serde(rename = "image")]
    pub(crate) base64: String,
    pub(crate) mime_type: String,
}

impl Image {
    pub(crate) fn png(base64: String) -> Self {
        Self { base64, mime_type: "image/png".into() }
    }

    /// Takes the base64 PNG under `key` out of `data`.
    fn take(data: &mut Value, key: &str) -> Option<Self> {
        data[key].as_str().filter(|base64| !base64.is_empty())?;
        match data.as_object_mut()?.shift_remove(key)? {
            Value::String(base64) => Some(Self::png(base64)),
            _ => None,
        }
    }

    /// The contents of the image file.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        use base64::Engine;
        base64::prelude::BASE64_STANDARD.decode(&self.base64).map_err(|cause| {
            Code::ProtocolError.error(format!("the game's image is not base64: {cause}"))
        })
    }

    /// Such as `image/png`.
    pub fn mime_type(&self) -> &str {
        &self.mime_type
    }
}

/// Why there is no [`Reply`]. The client's next step depends on whether the command ran.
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
    /// A mutation is pending. An engine that cannot say is idle because it answered.
    pub busy: bool,
    /// The scene being edited.
    pub scene: Option<String>,
}

/// One connection, used by one caller at a time. No method has a timeout of its own: the caller
/// drops the future, and with it the connection, except that it may call [`Wire::receive`] again.
#[async_trait]
pub trait Wire: Send {
    /// Makes sure that this is the instance meant, and asks what it offers. It comes first on
    /// every connection, unless an earlier one said [`Connections::One`].
    async fn greet(&mut self) -> Result<Catalog>;

    /// Sends `request` once. After an error the instance has no whole request, so nothing ran.
    async fn send(&mut self, request: &Request) -> Result<()>;

    /// The answer to the last request sent, and never to another. Safe to cancel and call again.
    async fn receive(&mut self) -> Result<Reply, Failure>;

    /// Asks something harmless that is answered only when the instance is able to work.
    async fn status(&mut self, fence: Option<u64>) -> Result<Status>;

    /// Whether an idle connection can still be used.
    fn is_open(&mut self) -> bool;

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
    async fn ask(&mut self, request: &Request) -> Result<Reply, Failure> {
        self.send(request).await.map_err(|error| Failure::Refused(Refusal::Final, error))?;
        self.receive().await
    }
}

/// Connects to the control endpoint of `instance`.
pub async fn dial(instance: &Instance) -> Result<Box<dyn Wire>> {
    match &instance.control().protocol {
        Protocol::Ndjson => Ok(Box::new(ndjson::Ndjson::dial(instance).await?)),
        Protocol::GodotToolkit => Ok(Box::new(toolkit::Toolkit::dial(instance).await?)),
        Protocol::McpHttp | Protocol::BlaziumBridge => dial_http_and_bridge(instance).await,
        other => Err(Code::Unreachable
            .error(format!("{instance} speaks {other}, which this gmcp cannot dial"))
            .hint("upgrade gmcp, or check the protocol in its registry entry")),
    }
}

/// A Blazium process may have both, under one lease, whichever of them was published first.
async fn dial_http_and_bridge(instance: &Instance) -> Result<Box<dyn Wire>> {
    let others = instance.entry.endpoints.others.values();
    let endpoints = || [instance.control()].into_iter().chain(others.clone());
    let bridge = endpoints().find(|it| it.protocol == Protocol::BlaziumBridge);
    let Some(http) = endpoints().find(|it| it.protocol == Protocol::McpHttp) else {
        return Ok(Box::new(blazium::Bridge::dial(instance.address()).await?));
    };
    let http = match mcp::http::Http::dial(http, token(instance)?).await {
        // It may want a token that only the engine knows, and the bridge is what was asked for.
        Err(error) if error.code == Code::Unreachable && http != instance.control() => {
            tracing::info!("{instance} offers only its bridge: {error}");
            return Ok(Box::new(blazium::Bridge::dial(instance.address()).await?));
        }
        dialled => Box::new(dialled?),
    };
    let Some(bridge) = bridge else { return Ok(http) };
    Ok(Box::new(pair::Pair::new(http, Box::new(blazium::Bridge::dial(bridge.address).await?))))
}

/// The secret of an instance that may keep it in a file, which is read anew as it can change.
fn token(instance: &Instance) -> Result<Option<String>> {
    let (None, Some(path)) = (&instance.entry.token, &instance.entry.token_path) else {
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

/// Whether connecting might cut off another client, when no [`Catalog`] says so yet.
pub fn may_serve_only_one(instance: &Instance) -> bool {
    instance.control().protocol == Protocol::Ndjson && instance.entry.token.is_none()
}

async fn connect(address: Address) -> Result<TcpStream> {
    let stream = crate::platform::dial(address.socket()).await;
    stream.and_then(|stream| stream.set_nodelay(true).map(|()| stream)).map_err(|cause| {
        Code::Unreachable
            .error(format!("cannot connect to {address}: {cause}"))
            .hint("check that the game is listening there; `gmcp logs` shows what it printed")
    })
}
