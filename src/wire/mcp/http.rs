//! Any MCP server on loopback that speaks Streamable HTTP, as an instance.
//!
//! It never cancels a call. A server may carry on regardless and then withholds its reply, which
//! is the only sign that a mutation has ended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde_json::{Map, Value};

use super::transfer::Transfer;
use super::{QuirksOf, Upstream};
use crate::error::Result;
use crate::registry::Endpoint;
use crate::wire::http::Pending;
use crate::wire::{Answer, Catalog, Connections, Failure, Instruction, Refusal, Status, Wire};

/// Servers end idle sessions, some after five minutes. An older one is replaced rather than tried.
const TRUSTED_IDLE: Duration = Duration::from_secs(240);

pub struct Http {
    session: Arc<Upstream<Transfer>>,
    call: Pending,
    may_write: bool,
    /// `None` once the server has refused the session.
    last_heard: Option<Instant>,
}

impl Http {
    pub async fn dial(to: &Endpoint, token: Option<String>, quirks: QuirksOf) -> Result<Self> {
        let session = Arc::new(Upstream::begin(Transfer::new(to, token)?, quirks).await?);
        let last_heard = Some(Instant::now());
        Ok(Self { session, call: Pending::default(), may_write: false, last_heard })
    }
}

#[async_trait]
impl Wire for Http {
    async fn greet(&mut self) -> Result<Catalog> {
        let commands = self.session.commands().await?;
        let is_alone = self.session.quirks.one_at_a_time;
        let connections = if is_alone { Connections::One } else { Connections::Many };
        Ok(Catalog { commands, connections, ..Catalog::default() })
    }

    async fn send(&mut self, request: &Instruction) -> Result<()> {
        if !self.may_write && self.session.must_prepare_for(&request.command) {
            self.session.prepare_to_write().await?;
            self.may_write = true;
        }
        let (tool, arguments) = (request.command.clone(), request.args.clone());
        let session = Arc::clone(&self.session);
        self.call = Pending::of(async move { session.call(&tool, arguments).await });
        Ok(())
    }

    async fn receive(&mut self) -> Result<Answer, Failure> {
        let answer = self.call.answer().await;
        let spent = match &answer {
            Err(Failure::Refused(refusal, _)) => *refusal != Refusal::NotNow,
            answer => matches!(answer, Err(Failure::Broken(_))),
        };
        self.last_heard = (!spent).then(Instant::now);
        answer
    }

    async fn status(&mut self, _fence: Option<u64>) -> Result<Status> {
        self.session.ping().await.map(|()| Status::default())
    }

    fn is_open(&mut self) -> bool {
        self.last_heard.is_some_and(|at| at.elapsed() < TRUSTED_IDLE)
    }

    async fn prompts(&mut self) -> Result<Value> {
        self.session.prompts().await
    }

    async fn prompt(&mut self, name: &str, arguments: Map<String, Value>) -> Result<Value> {
        self.session.prompt(name, arguments).await
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        // Ending the session could cut a running tool short.
        if self.call.is_over() && self.is_open() {
            let _ = self.session.transport.hang_up();
        }
    }
}
