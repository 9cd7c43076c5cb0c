//! MCP as a client, whatever carries it: the handshake, tools as commands, results as replies.

pub mod http;
mod output;
pub mod pipes;
mod quirks;
mod tools;
mod transfer;

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Map, Value, json};

pub use self::tools::arguments;
use super::{Access, CommandSpec, Failure, MESSAGE_LIMIT, Reply, jsonrpc, lines};
use crate::error::{Code, Result};

/// The newest version that has `initialize`. Under the next, Blazium runs a tool without replying.
const VERSION: &str = "2025-11-25";

/// Carries messages to one server.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Sends `request` once, and returns the response to it.
    async fn exchange(&self, request: &Value) -> Result<Value, Failure>;

    /// Sends a message that has no response.
    async fn tell(&self, message: &Value) -> Result<()>;

    /// Takes note of the result of `initialize`.
    fn agree(&self, initialized: &Value);
}

/// A server that has been greeted.
pub struct Session<T> {
    transport: T,
    /// The result of `initialize`.
    server: Value,
    /// The tools as they were last listed, by name.
    tools: Mutex<HashMap<String, Tool>>,
}

#[derive(Clone, Copy)]
struct Tool {
    reads: bool,
    /// It can only be called as a task.
    is_task: bool,
}

impl<T: Transport> Session<T> {
    pub async fn begin(transport: T) -> Result<Self> {
        let mut session = Self { transport, server: Value::Null, tools: Mutex::default() };
        let client = json!({"name": "gmcp", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": VERSION, "capabilities": {}, "clientInfo": client});
        session.server = session.request("initialize", hello).await?;
        if !session.server["protocolVersion"].is_string() {
            return Err(lines::unexpected(&session.server, "the result of MCP's initialize"));
        }
        session.transport.agree(&session.server);
        let initialized = jsonrpc::notification("notifications/initialized", json!({}));
        session.transport.tell(&initialized).await?;
        Ok(session)
    }

    /// Asks the server for its tools.
    pub async fn commands(&self) -> Result<Vec<CommandSpec>> {
        let (mut commands, mut known) = (Vec::new(), HashMap::new());
        for tool in self.list("tools").await? {
            let Some(mut spec) = tools::command(&tool) else { continue };
            quirks::amend(self.name(), &mut spec);
            let is_task = tool["execution"]["taskSupport"] == "required";
            known.insert(spec.name.clone(), Tool { reads: spec.access == Access::Read, is_task });
            commands.push(spec);
        }
        *self.tools.lock().unwrap_or_else(PoisonError::into_inner) = known;
        Ok(commands)
    }

    pub fn transport(&self) -> &T {
        &self.transport
    }

    fn tool(&self, name: &str) -> Option<Tool> {
        self.tools.lock().unwrap_or_else(PoisonError::into_inner).get(name).copied()
    }

    fn name(&self) -> &str {
        server_name(&self.server)
    }

    async fn request(&self, method: &str, params: Value) -> Result<Value, Failure> {
        self.exchange(&jsonrpc::request(method, params).1).await
    }

    async fn exchange(&self, request: &Value) -> Result<Value, Failure> {
        let response = self.transport.exchange(request).await?;
        let outcome = jsonrpc::outcome(response).map_err(Failure::Broken)?;
        outcome.map_err(|fault| quirks::failure(self.name(), fault))
    }

    /// Every page of the `tools` or the `prompts`.
    async fn list(&self, what: &str) -> Result<Vec<Value>> {
        let (mut items, mut cursors, mut size) = (Vec::new(), HashSet::new(), 0);
        let mut params = json!({});
        loop {
            let mut page = match self.request(&format!("{what}/list"), params).await {
                Err(Failure::Failed(_)) if self.server["capabilities"][what].is_null() => break,
                page => page?,
            };
            size += page.to_string().len();
            if size > MESSAGE_LIMIT {
                return Err(lines::too_long(Code::ProtocolError));
            }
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

    /// The request that calls a tool.
    pub fn tool_request(&self, name: &str, arguments: &Map<String, Value>) -> Value {
        let mut params = json!({"name": name, "arguments": arguments});
        if self.tool(name).is_some_and(|tool| tool.is_task) {
            params["task"] = json!({});
        }
        jsonrpc::request("tools/call", params).1
    }

    /// Sends what [`Self::tool_request`] made, once, and waits for the tool to end.
    pub async fn call(&self, request: &Value) -> Result<Reply, Failure> {
        let mut result = self.exchange(request).await?;
        if !request["params"]["task"].is_null() && result["task"].is_object() {
            result = self.finish_task(result["task"].take()).await?;
        }
        let reply = tools::reply(result).map_err(Failure::Failed)?;
        quirks::check(self.name(), request["params"]["name"].as_str().unwrap_or_default(), reply)
    }

    async fn finish_task(&self, mut task: Value) -> Result<Value, Failure> {
        // The tool has started, so no later refusal may pass for a promise that it did not.
        let started = |failure| match failure {
            Failure::Refused(_, error) => Failure::Broken(error),
            other => other,
        };
        let which = json!({"taskId": task["taskId"]});
        while task["status"] == "working" {
            let pause = task["pollInterval"].as_f64().unwrap_or(0.0).clamp(100.0, 1000.0);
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
        Ok(self.request("prompts/get", json!({"name": name, "arguments": arguments})).await?)
    }
}

fn server_name(initialized: &Value) -> &str {
    initialized["serverInfo"]["name"].as_str().unwrap_or_default()
}

/// Our response, if `message` is a request. gmcp declares no capabilities, yet Blazium asks for
/// roots, and a server may wait for the response before it goes on.
fn response_to(message: &Value) -> Option<Value> {
    let (id, method) = (message.get("id")?, message.get("method")?);
    if method == "ping" {
        return Some(json!({"jsonrpc": "2.0", "id": id, "result": {}}));
    }
    let error = json!({"code": jsonrpc::METHOD_NOT_FOUND, "message": "gmcp does not offer that"});
    Some(json!({"jsonrpc": "2.0", "id": id, "error": error}))
}
