//! The MCP endpoint and the bridge of one Blazium process, as one instance with one command list.

use std::collections::HashSet;

use async_trait::async_trait;
use serde_json::{Map, Value};

use super::bridge::Bridge;
use crate::engines::{endpoint, quirks};
use crate::error::{Code, Result};
use crate::registry::{Endpoint, Instance, Protocol};
use crate::wire::mcp::http::Http;
use crate::wire::{self, Answer, Catalog, Failure, Instruction, Status, Wire};

/// Connects to `bridge`, and to the MCP endpoint if there is one, whichever was published first.
pub async fn dial(instance: &Instance, bridge: &Endpoint) -> Result<Box<dyn Wire>> {
    let Some(http) = endpoint(instance, &Protocol::McpHttp) else {
        return Ok(Box::new(Bridge::dial(bridge.address).await?));
    };
    let mcp = match Http::dial(http, wire::token(instance, http)?, quirks).await {
        // It may want a token that only the engine knows, and the bridge is what was asked for.
        Err(error) if error.code == Code::Unreachable && http != instance.control() => {
            tracing::info!("{instance} offers only its bridge: {error}");
            return Ok(Box::new(Bridge::dial(bridge.address).await?));
        }
        dialled => dialled?,
    };
    let bridge = Bridge::dial(bridge.address).await?;
    Ok(Box::new(Pair { mcp, bridge, tools: HashSet::new(), last_was_tool: false }))
}

struct Pair {
    mcp: Http,
    bridge: Bridge,
    /// What goes to `mcp`. The rest goes to the bridge, whose list is known to be incomplete.
    tools: HashSet<String>,
    last_was_tool: bool,
}

impl Pair {
    fn last_used(&mut self) -> &mut dyn Wire {
        if self.last_was_tool { &mut self.mcp } else { &mut self.bridge }
    }
}

#[async_trait]
impl Wire for Pair {
    async fn greet(&mut self) -> Result<Catalog> {
        let (mut catalog, bridged) = tokio::try_join!(self.mcp.greet(), self.bridge.greet())?;
        self.tools = catalog.commands.iter().map(|tool| tool.name.clone()).collect();
        let others = bridged.commands.into_iter().filter(|it| !self.tools.contains(&it.name));
        catalog.commands.extend(others);
        Ok(catalog)
    }

    async fn send(&mut self, request: &Instruction) -> Result<()> {
        self.last_was_tool = self.tools.contains(&request.command);
        self.last_used().send(request).await
    }

    async fn receive(&mut self) -> Result<Answer, Failure> {
        self.last_used().receive().await
    }

    async fn status(&mut self, fence: Option<u64>) -> Result<Status> {
        // One main thread answers both, so either can speak for it.
        self.bridge.status(fence).await
    }

    fn is_open(&mut self) -> bool {
        self.mcp.is_open() && self.bridge.is_open()
    }

    async fn prompts(&mut self) -> Result<Value> {
        self.mcp.prompts().await
    }

    async fn prompt(&mut self, name: &str, arguments: Map<String, Value>) -> Result<Value> {
        self.mcp.prompt(name, arguments).await
    }
}
