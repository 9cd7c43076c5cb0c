//! Blazium's TCP game-control bridge, as a client. Requests are lines; replies also have their
//! length in front.

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::registry::Address;
use crate::text;
use crate::wire::{
    self, Access, Answer, Catalog, CommandSpec, Connections, Failure, Image, MESSAGE_LIMIT,
};
use crate::wire::{Instruction, Status, Wire, lines, loose_json};

/// The engine drops a client that has sent more than this without a line end.
const REQUEST_LIMIT: usize = 16 << 20;

/// The engine declares no access classes, so reads are known by name.
const READS: [&str; 6] = [
    "ping",
    "batch_get_properties",
    "runtime_info",
    "runtime_get_errors",
    "runtime_capabilities",
    "list_tools",
];

pub struct Bridge {
    frames: FramedRead<TcpStream, LengthDelimitedCodec>,
    awaited: String,
}

impl Bridge {
    pub async fn dial(address: Address) -> Result<Self> {
        let mut framing = LengthDelimitedCodec::builder();
        framing.little_endian().max_frame_length(MESSAGE_LIMIT);
        let frames = framing.new_read(wire::connect(address).await?);
        let mut bridge = Self { frames, awaited: String::new() };
        match bridge.next().await? {
            welcome if welcome.get("type") == "welcome" => Ok(bridge),
            other => Err(lines::unexpected(&other, "Blazium's welcome")),
        }
    }

    /// The next message. Safe to cancel.
    async fn next(&mut self) -> Result<Json> {
        // A game that streams signal events must not keep the caller's timer from running.
        tokio::task::consume_budget().await;
        loose_json::parse(&lines::frame(self.frames.next().await)?)
    }
}

#[async_trait]
impl Wire for Bridge {
    async fn greet(&mut self) -> Result<Catalog> {
        let listed = self.ask(&Instruction::new("runtime_capabilities")).await?.data;
        let mut commands = Vec::from(documented());
        let listed = lines::tree(&listed.get("commands"))?;
        let listed = listed.as_array().into_iter().flatten().filter_map(Value::as_str);
        for name in listed.chain(READS) {
            if commands.iter().all(|known| known.name != name) {
                commands.push(
                    command(name, "", Value::Null).with_unlisted_arguments("Blazium's manual"),
                );
            }
        }
        Ok(Catalog { commands, connections: Connections::Many, ..Catalog::default() })
    }

    async fn send(&mut self, request: &Instruction) -> Result<()> {
        self.awaited = text::random(16);
        let line = lines::encode_ascii(&Json::object([
            ("id", Json::of(&self.awaited)),
            ("command", Json::of(&request.command)),
            ("params", request.args.clone()),
        ]))?;
        if line.len() > REQUEST_LIMIT {
            let message = "the request is over the Blazium bridge's limit of 16 MiB";
            return Err(Code::InvalidParams.error(message).hint("send less at a time"));
        }
        self.frames.get_mut().write_all(&line).await.map_err(|cause| lines::lost(&cause))
    }

    async fn receive(&mut self) -> Result<Answer, Failure> {
        loop {
            let message = self.next().await.map_err(Failure::Broken)?;
            // The engine cannot give the id of a request that it could not parse.
            let id = message.get("id");
            if id == self.awaited.as_str() || (id.is_null() && message.get("type") == "error") {
                return interpret(message.without("id")).map_err(Failure::Failed);
            }
        }
    }

    async fn status(&mut self, _fence: Option<u64>) -> Result<Status> {
        self.ask(&Instruction::new("ping")).await?;
        Ok(Status::default())
    }

    fn is_open(&mut self) -> bool {
        // Signal events go to every client, and may be waiting in front of the end.
        std::iter::from_fn(|| self.frames.next().now_or_never())
            .all(|frame| matches!(frame, Some(Ok(_))))
    }
}

/// There is no one success flag: a failure has the type `error`, `ok` false, or only an `error`.
fn interpret(mut data: Json) -> Result<Answer> {
    let [kind, ok, error] = ["type", "ok", "error"].map(|key| data.get(key));
    let only_error = kind.is_null() && ok.is_null() && !error.is_null();
    if kind == "error" || ok == false || only_error {
        let said = [data.get("message"), error.get("message"), error];
        let message = said.iter().find_map(Json::as_string).unwrap_or_else(|| data.to_string());
        return Err(Error::from_game(None, message, None));
    }
    let images = Vec::from_iter(Image::take(&mut data, "png_base64"));
    Ok(Answer { images, ..data.into() })
}

/// The engine's own list has only names, and omits some.
fn documented() -> [CommandSpec; 6] {
    let named =
        |args| json!({"name": {"type": "string"}, "args": {"type": args, "optional": true}});
    let custom = "Calls a command that the game registered, with positional arguments";
    [
        command("run_custom_command", custom, named("array")),
        command("tool_call", "Calls one of the tools in list_tools", named("object")),
        command("list_tools", "The editor's tools, or an exported game's", json!({})),
        command("capture_screenshot", "A picture of the game, at most 10 a second", json!({})),
        command("ping", "Answers when the main thread is free", json!({})),
        command("quit", "Ends the game at once; in the editor, stops play", json!({})),
    ]
}

fn command(name: &str, description: &str, args: Value) -> CommandSpec {
    let reads = READS.contains(&name)
        || ["get_", "find_", "capture_"].iter().any(|start| name.starts_with(start));
    let access = if reads { Access::Read } else { Access::Write };
    CommandSpec { args, access, ..CommandSpec::new(name, description) }
}
