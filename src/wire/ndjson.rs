//! The game protocol, plain and extended, as a client. See `docs/protocol.md`.

use std::io;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::lines::{self, LineReader};
use super::{Answer, Catalog, CommandSpec, Connections, Failure, Image, Instruction, Refusal};
use super::{Episode, LeaseKind, SceneOpener, Status, Wire};
use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::number::optional_whole;
use crate::registry::Instance;
use crate::text;

pub const LIST_COMMANDS: &str = "list_commands";
pub const STATUS: &str = "gmcp.status";
pub const CANCEL: &str = "gmcp.cancel";
pub const PROMPTS: &str = "gmcp.prompts";
pub const PROMPT: &str = "gmcp.prompt";
pub const SCENE_OPEN: &str = "scene_open";

/// A request on the wire.
#[serde_with::skip_serializing_none]
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestLine {
    pub id: Json,
    pub command: String,
    pub args: Json,
    pub token: Option<String>,
    #[serde(deserialize_with = "optional_whole")]
    pub fence: Option<u64>,
    #[serde(skip_deserializing)]
    pub lease: Option<LeaseKind>,
    pub scene: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
    #[serde(skip_deserializing)]
    pub client: Option<super::Author>,
    #[serde(skip_deserializing, skip_serializing_if = "std::ops::Not::not")]
    pub trace: bool,
}

/// A reply on the wire.
#[serde_with::skip_serializing_none]
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplyLine {
    pub id: Json,
    #[serialize_always]
    pub success: Option<bool>,
    #[serde(skip_serializing_if = "Json::is_null")]
    pub data: Json,
    pub image: Option<String>,
    pub mime_type: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub more_images: Vec<Image>,
    #[serde(skip_serializing_if = "Json::is_null")]
    pub error: Json,
    #[serde(skip_serializing_if = "Json::is_null")]
    pub code: Json,
    pub hint: Option<String>,
    pub ran: Option<bool>,
    #[serde(skip_serializing_if = "Json::is_null")]
    pub logged: Json,
    #[serde(skip_serializing_if = "Json::is_null")]
    pub trace: Json,
}

impl From<Result<Answer>> for ReplyLine {
    fn from(answer: Result<Answer>) -> Self {
        match answer {
            Ok(Answer { data, images, .. }) => {
                let mut images = images.into_iter();
                let (image, mime_type) = images.next().map(|it| (it.base64, it.mime_type)).unzip();
                let more_images = images.collect();
                Self { success: Some(true), data, image, mime_type, more_images, ..Self::default() }
            }
            Err(Error { code, message, hint, .. }) => {
                let (code, error) = (Json::of(code.as_str()), Json::of(&message));
                Self { success: Some(false), code, error, hint, ..Self::default() }
            }
        }
    }
}

pub struct Ndjson {
    stream: LineReader<TcpStream>,
    instance: Instance,
    extended: bool,
    awaited: String,
    stray: Option<String>,
    logged: Vec<Episode>,
    trace: Json,
}

impl Ndjson {
    pub async fn dial(instance: &Instance) -> Result<Self> {
        let stream = LineReader::new(super::connect(instance.address()).await?);
        let instance = instance.clone();
        let (awaited, stray, logged, trace) = Default::default();
        Ok(Self { stream, instance, extended: false, awaited, stray, logged, trace })
    }

    fn stranger(&self) -> Error {
        let (address, instance) = (self.instance.address(), &self.instance);
        Code::Unreachable
            .error(format!("another process now has {address}, the port of {instance}"))
            .hint("restart that instance, or choose another from `gmcp ls`")
    }

    fn interpret(&self, line: ReplyLine) -> Result<Answer, Failure> {
        match line.success {
            Some(true) => {
                let image = line.image.filter(|image| !image.is_empty());
                let image = image.map(|base64| Image::png(base64).of_type(line.mime_type));
                let images = image.into_iter().chain(line.more_images).collect();
                return Ok(Answer { images, ..line.data.into() });
            }
            None if line.error.is_null() => {
                return Err(Failure::Broken(lines::broken("a reply without \"success\"".into())));
            }
            _ => {}
        }
        let message = match line.error.as_string() {
            Some(text) => text,
            None if line.error.is_null() => "the game refused, and gave no reason".into(),
            None => line.error.to_string(),
        };
        let ours = |code| Error { hint: line.hint.clone(), ..Error::new(code, &message) };
        let not_now = |code| Failure::Refused(Refusal::NotNow, ours(code));
        Err(match (line.code.as_string().as_deref(), line.ran) {
            (Some("UNAUTHORIZED"), _) => Failure::Refused(Refusal::Final, self.stranger()),
            (Some("LEASE_LOST"), _) => Failure::Refused(Refusal::Final, ours(Code::LeaseLost)),
            (Some("BUSY" | "WRONG_SCENE"), Some(false)) => not_now(Code::Busy),
            (Some("SCANNING"), Some(false)) => not_now(Code::Timeout),
            (code, _) => Failure::Failed(Error::from_game(code, message, line.hint)),
        })
    }
}

#[async_trait]
impl Wire for Ndjson {
    async fn greet(&mut self) -> Result<Catalog> {
        let mut reply = self.ask(&Instruction::new(LIST_COMMANDS)).await;
        // A game in a sandbox of its own takes the launcher's token, but cannot report that.
        if matches!(reply, Err(Failure::Refused(..)))
            && let (None, Some(token)) =
                (&self.instance.entry.token, self.instance.entry.launch_token.clone())
        {
            *self = Self::dial(&self.instance).await?;
            self.instance.entry.token = Some(token);
            reply = self.ask(&Instruction::new(LIST_COMMANDS)).await;
        }
        let data = match reply {
            Ok(reply) => lines::tree(&reply.data)?,
            // A plain game need not list its commands.
            Err(Failure::Failed(_)) => Value::Null,
            Err(failure) => return Err(failure.into()),
        };
        self.extended = data["gmcp"].as_f64().is_some_and(|version| version >= 1.0);
        // `registry add` and `run` make up an id for an instance that may have one of its own.
        let entry = &self.instance.entry;
        let named_by_us = entry.token.is_none() && (entry.added || entry.slot.is_some());
        let is_it = data["instance"].as_str().is_some_and(|id| self.instance.answers_to(id));
        if (self.extended || entry.token.is_some()) && !is_it && !named_by_us {
            return Err(self.stranger());
        }
        let listed = data["commands"].as_array().into_iter().flatten();
        let commands = listed.filter_map(|spec| CommandSpec::deserialize(spec).ok()).collect();
        let mut catalog = Catalog { commands, ..Catalog::default() };
        if self.extended {
            catalog.connections = Connections::Many;
            // A hosted server's tool may have any name, and says nothing of which scene is open.
            let opens_scenes = data["hosted"] != true && catalog.find(SCENE_OPEN).is_some();
            catalog.scene_opener = opens_scenes
                .then(|| SceneOpener { command: SCENE_OPEN.into(), argument: "file_path".into() });
        }
        Ok(catalog)
    }

    async fn send(&mut self, request: &Instruction) -> Result<()> {
        // Never reused, since some games send a late reply to whoever is connected by then.
        self.awaited = text::random(16);
        self.stray = None;
        let line = lines::encode(&RequestLine {
            id: Json::of(&self.awaited),
            command: request.command.clone(),
            args: request.args.clone(),
            token: self.instance.entry.token.clone(),
            fence: request.fence.filter(|_| self.extended),
            lease: request.lease.filter(|_| self.extended),
            scene: request.scene.clone().filter(|_| self.extended),
            force: request.force && self.extended,
            client: request.author.clone().filter(|_| self.extended),
            trace: request.is_traced && self.instance.entry.is_addons_game(),
        })?;
        self.stream.source().write_all(&line).await.map_err(|cause| lines::lost(&cause))
    }

    async fn receive(&mut self) -> Result<Answer, Failure> {
        loop {
            let Some(line) = self.stream.next().await.map_err(Failure::Broken)? else {
                return Err(Failure::Broken(match self.stray.take() {
                    Some(stray) => lines::broken(format!("only {stray}")),
                    None => lines::lost(&io::Error::other("the game closed it without a reply")),
                }));
            };
            let reply = lines::parse::<ReplyLine>(text::lossy(&line).as_bytes());
            let reply = reply.map_err(Failure::Broken)?;
            if reply.id == self.awaited.as_str() {
                // A plain game may mean anything by that name.
                self.logged =
                    reply.logged.read().ok().filter(|_| self.extended).unwrap_or_default();
                self.trace = reply.trace.clone();
                return self.interpret(reply);
            }
            self.stray = Some(format!("a reply with a foreign id, {}", text::excerpt(&line)));
            // A game that streams such lines must not keep the caller's timer from running.
            yield_once().await;
        }
    }

    async fn status(&mut self, fence: Option<u64>) -> Result<Status> {
        if !self.extended {
            return self.greet().await.map(|_| Status::default());
        }
        let reply = self.ask(&Instruction { fence, ..Instruction::new(STATUS) }).await?;
        let status = read_status(&reply)?;
        Ok(Status { scene: status.scene.filter(|scene| !scene.is_empty()), ..status })
    }

    /// The request is answered all the same, and only that answer says that it is over.
    async fn cancel(&mut self) -> bool {
        if self.extended {
            let awaited = self.awaited.clone();
            let args = Json::object([("id", Json::of(&awaited))]);
            // If this cannot be sent the connection is lost, which cancels too.
            let _ = self.send(&Instruction { args, ..Instruction::new(CANCEL) }).await;
            self.awaited = awaited;
        }
        false
    }

    fn take_trace(&mut self) -> Json {
        std::mem::take(&mut self.trace)
    }

    fn take_logged(&mut self) -> Vec<Episode> {
        std::mem::take(&mut self.logged)
    }

    fn is_open(&mut self) -> bool {
        let read = self.stream.source().try_read(&mut [0]);
        read.is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock)
    }

    fn is_outdated(&self, instance: &Instance) -> bool {
        self.instance.entry.endpoints.others != instance.entry.endpoints.others
    }

    fn stray(&self) -> Option<String> {
        self.stream.unfinished().or_else(|| self.stray.clone())
    }

    async fn prompts(&mut self) -> Result<Value> {
        let none = json!({"prompts": []});
        if !self.extended {
            return Ok(none);
        }
        match self.ask(&Instruction::new(PROMPTS)).await {
            Err(Failure::Failed(_)) => Ok(none),
            answer => lines::tree(&answer?.data),
        }
    }

    async fn prompt(&mut self, name: &str, arguments: Map<String, Value>) -> Result<Value> {
        let args = Json::object([("name", Json::of(name)), ("arguments", arguments.into())]);
        lines::tree(&self.ask(&Instruction { args, ..Instruction::new(PROMPT) }).await?.data)
    }
}

/// What the reply to [`STATUS`] says.
pub fn read_status(reply: &Answer) -> Result<Status> {
    let unreadable = |cause| lines::broken(format!("a status that cannot be read: {cause}"));
    reply.data.read().map_err(unreadable)
}

/// Unlike tokio's `yield_now`, this also returns in a task that blocks on it.
async fn yield_once() {
    let mut yielded = false;
    let poll = |task: &mut std::task::Context<'_>| {
        if std::mem::replace(&mut yielded, true) {
            return std::task::Poll::Ready(());
        }
        task.waker().wake_by_ref();
        std::task::Poll::Pending
    };
    std::future::poll_fn(poll).await;
}
