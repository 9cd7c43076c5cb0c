//! The Godot MCP Toolkit addon, as a client: JSON-RPC over a WebSocket.
//!
//! The toolkit has a scene lease of its own. A socket that has sent `scene.open` holds or awaits
//! it, and that socket's edits can be queued and later run in another scene. So such a socket is
//! closed as soon as the reply comes, and no edit ever enters that queue.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::commands::{self, Table};
use super::socket::Socket;
use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::registry::{Instance, Kind};
use crate::wire::{Answer, Catalog, Connections, Failure, Image, Instruction, Refusal};
use crate::wire::{SceneOpener, Status, Wire, jsonrpc, lines};

const SCENE_OPEN: &str = "scene.open";
/// The JSON-RPC error with which the toolkit's own watchdog gives up on a mutation.
const WATCHDOG: i64 = -32000;

pub struct Connection {
    instance: Instance,
    /// `None` after `scene.open`, until it is needed again.
    socket: Option<Socket>,
    is_editor: bool,
    call: Sent,
}

/// The last request sent.
#[derive(Default)]
struct Sent {
    id: String,
    opens_scene: bool,
    /// It waits behind another mutation, and has not started.
    queued: bool,
    answer: Option<Json>,
}

impl Connection {
    pub async fn dial(instance: &Instance) -> Result<Self> {
        let socket = Some(Socket::open(instance).await?);
        let is_editor = instance.identity().kind == Kind::Editor;
        Ok(Self { instance: instance.clone(), socket, is_editor, call: Sent::default() })
    }

    async fn socket(&mut self) -> Result<&mut Socket> {
        Ok(match &mut self.socket {
            Some(socket) => socket,
            closed => closed.insert(Socket::open(&self.instance).await?),
        })
    }

    /// Sends a request, and returns its id.
    async fn post(&mut self, method: &str, params: impl Into<Json> + Send) -> Result<String> {
        let (id, request) = jsonrpc::request(method, params);
        self.socket().await?.send(&request).await.map(|()| id)
    }

    async fn post_cancel(&mut self, id: &str) -> Result<()> {
        let cancel = jsonrpc::notification("_cancel", json!({"request_id": id}));
        self.socket().await?.send(&cancel).await
    }

    /// The next message, unless it concerns [`Self::call`], which takes it. Safe to cancel.
    async fn next(&mut self) -> Result<Option<Json>, Failure> {
        let message = self.socket().await.map_err(Failure::Broken)?.next().await?;
        if message.get("id") == self.call.id.as_str() {
            self.call.answer = Some(message);
        } else if message.get("params").get("request_id") == self.call.id.as_str() {
            self.call.queued = message.get("method") == "_queued";
        } else {
            return Ok(Some(message));
        }
        Ok(None)
    }

    /// The first message about each of `ids`, which the editor may answer in any order.
    async fn first_words<const N: usize>(&mut self, ids: [&str; N]) -> Result<[Value; N]> {
        let mut words = [const { Value::Null }; N];
        while words.iter().any(Value::is_null) {
            let Some(message) = self.next().await? else { continue };
            let about = |id: &&str| {
                message.get("id") == *id || message.get("params").get("request_id") == *id
            };
            if let Some(place) = ids.iter().position(about).filter(|&at| words[at].is_null()) {
                words[place] = lines::tree(&message)?;
            }
        }
        Ok(words)
    }

    /// Returns once the toolkit has read everything sent so far.
    async fn echo(&mut self) -> Result<()> {
        let id = self.post("echo", json!({})).await?;
        self.first_words([&id]).await.map(drop)
    }
}

#[async_trait]
impl Wire for Connection {
    async fn greet(&mut self) -> Result<Catalog> {
        let id = self.post("extensions.list", json!({})).await?;
        let [answer] = self.first_words([&id]).await?;
        self.is_editor = answer["error"]["code"] != jsonrpc::METHOD_NOT_FOUND;
        let table = Table::of(self.is_editor);
        let mut commands = table.specs();
        commands.extend(commands::extensions(&answer["result"]));
        let opener = SceneOpener { command: SCENE_OPEN.into(), argument: "file_path".into() };
        Ok(Catalog {
            aliases: table.aliases(&commands),
            commands,
            connections: Connections::Brief,
            scene_opener: self.is_editor.then_some(opener),
            ..Catalog::default()
        })
    }

    async fn send(&mut self, request: &Instruction) -> Result<()> {
        let args = Table::of(self.is_editor).arguments_for_toolkit(request);
        let id = self.post(&request.command, args).await?;
        self.call = Sent { id, opens_scene: request.command == SCENE_OPEN, ..Sent::default() };
        Ok(())
    }

    async fn receive(&mut self) -> Result<Answer, Failure> {
        let answer = loop {
            match self.call.answer.take() {
                Some(answer) => break answer,
                None => drop(self.next().await?),
            }
        };
        self.call.queued = false;
        if !self.call.opens_scene {
            return interpret(answer);
        }
        self.socket = None;
        interpret(answer).and_then(really_opened)
    }

    async fn status(&mut self, _fence: Option<u64>) -> Result<Status> {
        if !self.is_editor {
            return self.echo().await.map(|()| Status::default());
        }
        let idle = self.post("editor.wait_for_idle", json!({"timeout_ms": 0})).await?;
        let tree = self.post("scene.get_tree", json!({"max_depth": 0})).await?;
        // Reads are answered during a mutation, so only another mutation shows one: this one sets
        // no limit, and so changes nothing.
        let lane = self.post("meta.set_limits", json!({})).await?;
        let [idle, tree, turn] = self.first_words([&idle, &tree, &lane]).await?;
        let busy = turn["method"] == "_queued";
        if busy {
            self.post_cancel(&lane).await?;
        }
        let scene = tree["result"]["tree"].as_str().and_then(source_of).map(String::from);
        let scanning = idle["result"]["code"] == "TIMEOUT";
        Ok(Status { scanning, busy, scene, ..Status::default() })
    }

    fn is_open(&mut self) -> bool {
        self.socket.as_mut().is_none_or(Socket::is_open)
    }

    fn stray(&self) -> Option<String> {
        self.call.queued.then(|| "word that it is queued behind another mutation".into())
    }

    async fn cancel(&mut self) -> bool {
        let id = self.call.id.clone();
        // It may have left the queue while the cancellation was on its way; the echo settles that.
        let heard =
            self.is_editor && self.post_cancel(&id).await.is_ok() && self.echo().await.is_ok();
        heard && self.call.queued && self.call.answer.is_none()
    }
}

fn interpret(answer: Json) -> Result<Answer, Failure> {
    let mut data = match jsonrpc::outcome(&answer).map_err(Failure::Broken)? {
        Ok(result) => result,
        Err(fault) if fault.code == WATCHDOG => {
            let error = Code::OutcomeUnknown.error(fault.message);
            return Err(Failure::Broken(error.hint("it may still be running; check the editor")));
        }
        Err(fault) => return Err(Failure::Failed(fault.into())),
    };
    // Several successes in a game have no such key.
    if data.get("success") == false {
        let text = |key: &str| data.get(key).as_string();
        let message = text("error").unwrap_or_else(|| data.to_string());
        let error = Error::from_game(text("code").as_deref(), message, text("hint"));
        return Err(Failure::Failed(error));
    }
    let mime_type = data.get("mime_type").as_string();
    let image = Image::take(&mut data, "image_base64").map(|image| image.of_type(mime_type));
    Ok(Answer { images: Vec::from_iter(image), ..data.into() })
}

/// While another socket has the toolkit's lease, `scene.open` reports success and opens nothing.
fn really_opened(reply: Answer) -> Result<Answer, Failure> {
    if !reply.data.get("hint").as_string().is_some_and(|hint| hint.contains("another session")) {
        return Ok(reply);
    }
    let error = Code::Busy
        .error("a client that does not use gmcp holds the toolkit's own scene lease")
        .hint("disconnect that client, or point it at `gmcp serve`");
    Err(Failure::Refused(Refusal::NotNow, error))
}

/// The scene's path, which is only given in the tag around its tree: `<… source="res://a.tscn">`.
fn source_of(tree: &str) -> Option<&str> {
    let path = tree.lines().next()?.split_once(" source=\"")?.1.strip_suffix("\">")?;
    (!path.is_empty()).then_some(path)
}
