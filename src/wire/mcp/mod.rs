//! MCP as a client, whatever carries it: the handshake, tools as commands, results as replies.

pub mod http;
pub mod pipes;
mod tools;
mod transfer;

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::{Access, Answer, CommandSpec, Failure, MESSAGE_LIMIT, Refusal, jsonrpc, lines};
use crate::error::{Code, Result};
use crate::json::Json;
use crate::sync::lock;

/// The last version with `initialize`. Under the next, some servers run a tool and never reply.
const VERSION: &str = "2025-11-25";

/// Gives the quirks of the server that has this `serverInfo.name`, or has none and this tool.
pub type QuirksOf = fn(&str) -> &'static Quirks;

/// What a particular MCP server means but does not declare. The engines supply these.
pub struct Quirks {
    /// Corrects what it says of a tool.
    pub amend: fn(&mut CommandSpec),
    /// Finds the failure in a tool's result that reports success.
    pub check: fn(&str, Answer) -> Result<Answer, Failure>,
    /// The JSON-RPC errors which promise that the call was not taken, and may be sent again.
    pub not_taken: &'static [i64],
    /// Whether HTTP's 409 promises the same. A server may say it after it has acted.
    pub conflict_is_not_taken: bool,
    /// It must not be sent a request while another is under way.
    pub one_at_a_time: bool,
    /// The tools, with their arguments, that a session must call before its first write, if the
    /// server lists the last of them. A caller of `gmcp call` could not: each call is a session.
    pub before_writing: &'static [(&'static str, &'static str)],
}

impl Quirks {
    pub const NONE: Self = Self {
        amend: |_| (),
        check: |_, reply| Ok(reply),
        not_taken: &[],
        conflict_is_not_taken: false,
        one_at_a_time: false,
        before_writing: &[],
    };
}

/// Carries messages to one server.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Sends `request` once, and returns the response to it.
    async fn exchange(&self, request: &Json) -> Result<Json, Failure>;

    /// Sends a message that has no response.
    async fn tell(&self, message: &Json) -> Result<()>;

    /// Takes note of the result of `initialize`.
    fn agree(&mut self, initialized: &Value, quirks: &'static Quirks);
}

/// A server that has been greeted.
pub struct Upstream<T> {
    transport: T,
    /// The result of `initialize`.
    server: Value,
    quirks: &'static Quirks,
    /// The tools as they were last listed, by name.
    tools: Mutex<HashMap<String, Tool>>,
}

#[derive(Clone, Copy)]
struct Tool {
    reads: bool,
    /// It can only be called as a task.
    is_task: bool,
}

impl<T: Transport> Upstream<T> {
    pub async fn begin(transport: T, quirks_of: QuirksOf) -> Result<Self> {
        let (server, tools) = Default::default();
        let mut session = Self { transport, server, quirks: &Quirks::NONE, tools };
        let client = json!({"name": "gmcp", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": VERSION, "capabilities": {}, "clientInfo": client});
        let initialized = session.request("initialize", hello).await?;
        session.server = lines::tree(&initialized)?;
        if !session.server["protocolVersion"].is_string() {
            return Err(lines::unexpected(&initialized, "the result of MCP's initialize"));
        }
        let name = session.server["serverInfo"]["name"].as_str().unwrap_or_default().to_owned();
        session.quirks = quirks_of(&name);
        session.transport.agree(&session.server, session.quirks);
        let initialized = jsonrpc::notification("notifications/initialized", json!({}));
        session.transport.tell(&initialized).await?;
        if name.is_empty() && !session.quirks.one_at_a_time {
            let tools = session.list("tools").await?;
            let mut by_tools = tools.iter().filter_map(|tool| tool["name"].as_str()).map(quirks_of);
            session.quirks = by_tools.find(|it| it.one_at_a_time).unwrap_or(session.quirks);
        }
        Ok(session)
    }

    /// Asks the server for its tools.
    pub async fn commands(&self) -> Result<Vec<CommandSpec>> {
        let (mut commands, mut known) = (Vec::new(), HashMap::new());
        for tool in self.list("tools").await? {
            let Some(mut spec) = tools::command(&tool) else { continue };
            (self.quirks.amend)(&mut spec);
            let is_task = tool["execution"]["taskSupport"] == "required";
            known.insert(spec.name.clone(), Tool { reads: spec.access == Access::Read, is_task });
            commands.push(spec);
        }
        *lock(&self.tools) = known;
        Ok(commands)
    }

    pub fn transport(&self) -> &T {
        &self.transport
    }

    fn tool(&self, name: &str) -> Option<Tool> {
        lock(&self.tools).get(name).copied()
    }

    async fn request(&self, method: &str, params: impl Into<Json>) -> Result<Json, Failure> {
        let (_, request) = jsonrpc::request(method, params);
        let response = self.transport.exchange(&request).await?;
        let outcome = jsonrpc::outcome(&response).map_err(Failure::Broken)?;
        outcome.map_err(|fault| {
            if !self.quirks.not_taken.contains(&fault.code) {
                return Failure::Failed(fault.into());
            }
            let error = Code::Busy.error(fault.message).hint("nothing ran; send it again");
            Failure::Refused(Refusal::NotNow, error)
        })
    }

    /// Every page of the `tools` or the `prompts`.
    async fn list(&self, what: &str) -> Result<Vec<Value>> {
        let (mut items, mut cursors, mut size) = (Vec::new(), HashSet::new(), 0);
        let (mut params, is_offered) = (json!({}), !self.server["capabilities"][what].is_null());
        loop {
            let page = match self.request(&format!("{what}/list"), params).await {
                Err(Failure::Failed(_)) if !is_offered && cursors.is_empty() => break,
                page => page?,
            };
            size += page.text().len();
            if size > MESSAGE_LIMIT {
                return Err(lines::too_long(Code::ProtocolError));
            }
            let mut page = lines::tree(&page)?;
            if let Some(Value::Array(listed)) = page.get_mut(what) {
                items.append(listed);
            }
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
                Some(cursor) if cursors.insert(cursor.to_owned()) => {
                    params = json!({"cursor": cursor});
                }
                Some(_) => return Err(lines::broken(format!("pages of {what} that never end"))),
                None => break,
            }
        }
        Ok(items)
    }

    /// Calls a tool, once, and waits for it to end.
    pub async fn call(&self, tool: &str, arguments: Json) -> Result<Answer, Failure> {
        let is_task = self.tool(tool).is_some_and(|tool| tool.is_task);
        let params = [("name", Json::of(tool)), ("arguments", arguments)].into_iter();
        let params = Json::object(params.chain(is_task.then(|| ("task", Json::empty_object()))));
        let mut result = self.request("tools/call", params).await?;
        if is_task && result.get("task").is_object() {
            result = self.finish_task(result.get("task")).await?;
        }
        (self.quirks.check)(tool, tools::reply(&result).map_err(Failure::Failed)?)
    }

    /// Whether a new session has steps to take before the server runs `tool`.
    fn must_prepare_for(&self, tool: &str) -> bool {
        self.quirks.before_writing.last().is_some_and(|(last, _)| self.tool(last).is_some())
            && !self.tool(tool).is_some_and(|it| it.reads)
    }

    async fn prepare_to_write(&self) -> Result<()> {
        for (tool, arguments) in self.quirks.before_writing {
            match self.call(tool, Json::parse(arguments).unwrap_or_default()).await {
                // If it matters, the write itself is refused, and the server says why.
                Ok(_) | Err(Failure::Failed(_)) => {}
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok(())
    }

    async fn finish_task(&self, mut task: Json) -> Result<Json, Failure> {
        // The tool has started, so no later refusal may pass for a promise that it did not.
        let started = |failure| match failure {
            Failure::Refused(_, error) => Failure::Broken(error),
            other => other,
        };
        let which = json!({"taskId": task.get("taskId")});
        while task.get("status") == "working" {
            let pause = task.get("pollInterval").as_f64().unwrap_or(0.0).clamp(100.0, 1000.0);
            tokio::time::sleep(Duration::from_millis(pause as u64)).await;
            let asked = self.request("tasks/get", which.clone()).await;
            task = asked.map_err(|failure| Failure::Broken(failure.into()))?;
        }
        self.request("tasks/result", which).await.map_err(started)
    }

    /// Returns once the server answers. An error is an answer too.
    pub async fn ping(&self) -> Result<()> {
        match self.request("ping", json!({})).await {
            Ok(_) | Err(Failure::Failed(_)) => Ok(()),
            Err(failure) => Err(failure.into()),
        }
    }

    pub async fn prompts(&self) -> Result<Value> {
        Ok(json!({"prompts": self.list("prompts").await?}))
    }

    pub async fn prompt(&self, name: &str, arguments: Map<String, Value>) -> Result<Value> {
        let params = json!({"name": name, "arguments": arguments});
        lines::tree(&self.request("prompts/get", params).await?)
    }
}

/// Our response, if `message` is a request. gmcp declares no capabilities, yet some servers ask
/// for roots, and wait for the response before they go on.
fn response_to(message: &Json) -> Option<Json> {
    let (id, method) = (message.get("id"), message.get("method"));
    if id.is_null() || method.is_null() {
        return None;
    }
    let refusal = jsonrpc::Fault::new(jsonrpc::METHOD_NOT_FOUND, "gmcp does not offer that");
    let outcome = if method == "ping" { Ok(Json::empty_object()) } else { Err(refusal) };
    Some(Json::of(&jsonrpc::Message::response(id, outcome)))
}
