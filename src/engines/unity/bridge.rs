//! The TCP bridge of CoplayDev's MCP for Unity, as a client.
//!
//! Replies have no id and come in order. Every new connection cuts off the one before.

use async_trait::async_trait;
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use super::BLOCKED_AFTER;
use super::replies::{arguments, check_result, complaint};
use crate::error::{Code, Result};
use crate::json::Json;
use crate::registry::Address;
use crate::text;
use crate::wire::{self, Access, Answer, Catalog, CommandSpec, Connections, Failure, Image};
use crate::wire::{Instruction, MESSAGE_LIMIT, ReadsWhen, Status, Wire, lines, loose_json};

const WELCOME: &[u8] = b"WELCOME UNITY-MCP 1 FRAMING=1\n";
const STATE: &str = "get_editor_state";
const TOOLS: &str = "get_tool_states";
/// The bridge gives up on a command after 30 s.
const TIMEOUT_MS: u64 = 35_000;
/// How the errors begin after which the command is still queued, or running.
const GIVEN_UP: [&str; 2] = ["Command processing timed out", "Command evicted"];

/// What its own server offers as resources. The bridge does not list these.
const RESOURCES: [(&str, &str); 9] = [
    (STATE, "Play mode, compilation and the active scene"),
    (TOOLS, "The tools, and which are enabled"),
    ("get_project_info", "The project's name, path and Unity version"),
    ("get_selection", "What is selected in the editor"),
    ("get_gameobject", "One GameObject, by instanceID"),
    ("get_gameobject_components", "A GameObject's components, by instanceID"),
    ("get_menu_items", "The editor's menu items"),
    ("get_tags", "The project's tags"),
    ("get_layers", "The project's layers"),
];
/// It declares no access classes. These tools read, and the next do with some values of `action`.
const READS: [&str; 3] = ["find_gameobjects", "get_test_job", "unity_reflect"];
const READING_ACTIONS: [(&str, &[&str]); 3] = [
    ("manage_scene", &["get_hierarchy", "get_active", "get_loaded_scenes", "get_build_settings"]),
    ("manage_asset", &["search", "get_info", "get_components"]),
    ("read_console", &["get"]),
];

pub struct Bridge {
    frames: Framed<TcpStream, LengthDelimitedCodec>,
    /// How many requests have no reply yet.
    owed: usize,
}

impl Bridge {
    pub async fn dial(address: Address) -> Result<Self> {
        let (mut stream, mut welcome) = (wire::connect(address).await?, [0; WELCOME.len()]);
        stream.read_exact(&mut welcome).await.map_err(|cause| lines::lost(&cause))?;
        if welcome != WELCOME {
            let said = text::excerpt(&welcome);
            return Err(lines::broken(format!("{said} in place of the Unity bridge's welcome")));
        }
        let mut framing = LengthDelimitedCodec::builder();
        framing.length_field_length(8).max_frame_length(MESSAGE_LIMIT);
        Ok(Self { frames: framing.new_framed(stream), owed: 0 })
    }

    /// The reply to the last request. Safe to cancel.
    async fn reply(&mut self) -> Result<Json> {
        loop {
            let frame = lines::frame(self.frames.next().await)?;
            self.owed = self.owed.saturating_sub(1);
            if self.owed == 0 {
                return loose_json::parse(&frame);
            }
        }
    }

    /// What the main thread says; `None` while it is blocked. The bridge's `ping` would not do,
    /// as another thread answers that.
    async fn editor_state(&mut self) -> Result<Option<Json>> {
        if self.owed == 0 {
            self.send(&Instruction::new(STATE)).await?;
        }
        let reply = tokio::time::timeout(BLOCKED_AFTER, self.reply()).await.ok().transpose()?;
        Ok(reply.filter(|reply| !is_given_up(reply)).map(|it| it.get("result").get("data")))
    }
}

#[async_trait]
impl Wire for Bridge {
    async fn greet(&mut self) -> Result<Catalog> {
        let listed = match self.ask(&Instruction::new(TOOLS)).await {
            Ok(answer) => lines::tree(&answer.data.get("data").get("tools"))?,
            // Older releases have no list, and a user can switch it off.
            Err(Failure::Failed(_)) => Value::Null,
            Err(failure) => return Err(failure.into()),
        };
        let tools = listed.as_array().into_iter().flatten().filter(|it| it["enabled"] != false);
        let resources = RESOURCES.map(|(name, description)| CommandSpec {
            access: Access::Read,
            args: match name.starts_with("get_gameobject") {
                true => json!({"instanceID": {"type": "integer"}}),
                false => Value::Null,
            },
            ..CommandSpec::new(name, description)
        });
        Ok(Catalog {
            commands: tools.filter_map(command).chain(resources).collect(),
            connections: Connections::One,
            changes_need_idle: true,
            ..Catalog::default()
        })
    }

    async fn send(&mut self, request: &Instruction) -> Result<()> {
        let request = [("type", Json::of(&request.command)), ("params", request.args.clone())];
        let frame = lines::encode(&Json::object(request))?;
        self.owed += 1;
        self.frames.send(bytes::Bytes::from(frame)).await.map_err(|cause| lines::lost(&cause))
    }

    async fn receive(&mut self) -> Result<Answer, Failure> {
        let reply = self.reply().await.map_err(Failure::Broken)?;
        match reply.get("status") {
            _ if is_given_up(&reply) => Err(Failure::Broken(
                Code::Timeout
                    .error("the bridge has stopped waiting for the command, which is still queued")
                    .hint("the editor's main thread is blocked; look for a dialog or an import"),
            )),
            status if status == "error" => Err(Failure::Failed(complaint(&reply))),
            status if status == "success" => {
                check_result(reply.get("result")).map(with_picture).map_err(Failure::Failed)
            }
            _ => Err(Failure::Broken(lines::unexpected(&reply, "a reply of the Unity bridge"))),
        }
    }

    async fn status(&mut self, _fence: Option<u64>) -> Result<Status> {
        let scanning = self.editor_state().await?.is_none_or(|state| {
            let (compilation, assets) = (state.get("compilation"), state.get("assets"));
            compilation.get("is_compiling") == true
                || compilation.get("is_domain_reload_pending") == true
                || assets.get("is_updating") == true
        });
        Ok(Status { scanning, ..Status::default() })
    }

    /// The editor runs its queue in batches, each in any order. So it takes a second answer to show
    /// that all which was queued before the first has run.
    async fn is_busy(&mut self, _fence: Option<u64>) -> Result<bool> {
        Ok(self.editor_state().await?.is_none() || self.editor_state().await?.is_none())
    }

    fn is_open(&mut self) -> bool {
        false
    }
}

fn is_given_up(reply: &Json) -> bool {
    let error = reply.get("error").as_string().unwrap_or_default();
    GIVEN_UP.iter().any(|start| error.starts_with(start))
}

fn with_picture(result: Json) -> Answer {
    let mut data = result.get("data");
    match Image::take(&mut data, "imageBase64") {
        Some(image) => Answer { images: vec![image], ..result.with("data", data).into() },
        None => result.into(),
    }
}

fn command(tool: &Value) -> Option<CommandSpec> {
    let name = tool["name"].as_str()?;
    let reading = READING_ACTIONS.iter().find(|(tool, _)| *tool == name);
    let spec = CommandSpec {
        args: arguments(tool),
        access: if READS.contains(&name) { Access::Read } else { Access::Write },
        reads_when: reading.map(|(_, actions)| ReadsWhen::action_is(actions)),
        timeout_ms: Some(TIMEOUT_MS),
        ..CommandSpec::new(name, tool["description"].as_str().unwrap_or_default())
    };
    if !spec.argument_names().is_empty() {
        return Some(spec);
    }
    // The schemas of the built-in tools are in its Python server, and not in the editor.
    let args = reading.map(|_| json!({"action": {"type": "string"}})).unwrap_or_default();
    Some(CommandSpec { args, ..spec }.with_unlisted_arguments("the tools of CoplayDev/unity-mcp"))
}
