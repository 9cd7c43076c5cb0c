//! The MCP endpoint and the bridge of one Blazium process, as one instance with one command list.

use std::collections::HashSet;

use async_trait::async_trait;
use serde_json::{Map, Value};

use super::{Catalog, Failure, Reply, Request, Status, Wire};
use crate::error::Result;

pub struct Pair {
    mcp: Box<dyn Wire>,
    bridge: Box<dyn Wire>,
    /// What goes to `mcp`. The rest goes to the bridge, whose list is known to be incomplete.
    tools: HashSet<String>,
    last_was_tool: bool,
}

impl Pair {
    pub fn new(mcp: Box<dyn Wire>, bridge: Box<dyn Wire>) -> Self {
        Self { mcp, bridge, tools: HashSet::new(), last_was_tool: false }
    }

    fn last_used(&mut self) -> &mut dyn Wire {
        if self.last_was_tool { &mut *self.mcp } else { &mut *self.bridge }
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

    async fn send(&mut self, request: &Request) -> Result<()> {
        self.last_was_tool = self.tools.contains(&request.command);
        self.last_used().send(request).await
    }

    async fn receive(&mut self) -> Result<Reply, Failure> {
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
