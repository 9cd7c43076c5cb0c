//! gmcp's addon and the toolkit in one process, as one instance with both sets of commands.
//!
//! The addon is always connected, and says who the instance is and what it is doing. The toolkit
//! is connected only for a command of its own, so it may be slow, late or off at no cost to those
//! of the addon.

use std::collections::HashSet;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Map, Value};

use super::commands::Table;
use super::wire::Connection;
use super::{PROTOCOL, admission};
use crate::engines::endpoint;
use crate::error::{Code, Result};
use crate::platform::{Listener, Process};
use crate::registry::{Endpoint, Instance, Kind, Protocol};
use crate::wire::ndjson::Ndjson;
use crate::wire::{Answer, Catalog, CommandSpec, Failure, Instruction, Refusal, Status, Wire};

/// After this the toolkit's built-in commands are listed without the project's extensions.
const EXTENSIONS_WITHIN: Duration = Duration::from_secs(3);

/// An instance as each addon's wire must see it, with that addon's address and secret.
pub struct Halves {
    addon: Instance,
    toolkit: Instance,
}

impl Halves {
    /// `None` unless `instance` has both, whichever of them leads.
    pub fn of(instance: &Instance) -> Option<Self> {
        let theirs = endpoint(instance, &PROTOCOL)?;
        let ours = endpoint(instance, &Protocol::Ndjson)?;
        let seen_from = |endpoint: &Endpoint| {
            let mut half = instance.clone();
            half.entry.endpoints.control = endpoint.clone();
            half
        };
        let (mut addon, mut toolkit) = (seen_from(ours), seen_from(theirs));
        // Without a token it is a plain game, which could not be asked anything.
        addon.entry.token = Some(ours.token.clone().or(addon.entry.token)?);
        toolkit.entry.token = None;
        toolkit.entry.token_path = theirs.token_path.clone().or(toolkit.entry.token_path);
        Some(Self { addon, toolkit })
    }

    pub async fn dial(self) -> Result<Pair> {
        let addon = Ndjson::dial(&self.addon).await?;
        let (names, reads) = Default::default();
        Ok(Pair { halves: self, addon, names, reads, toolkit: None, sent: Sent::ToAddon })
    }

    /// The toolkit's entry outlives it, and another editor or game may have its port by now.
    fn toolkit_listens(&self) -> bool {
        let Ok(listeners) = Listener::on(self.toolkit.address().port()) else { return true };
        let is_anothers = || matches!(Process::oldest_holding(&listeners), Ok(Some(_)));
        let is_own = || self.toolkit.process.tree_holds(&listeners).unwrap_or(true);
        !listeners.is_empty() && (is_own() || !is_anothers())
    }
}

pub struct Pair {
    halves: Halves,
    addon: Ndjson,
    /// Of the addon's commands.
    names: HashSet<String>,
    /// Those of the toolkit's that change nothing.
    reads: HashSet<String>,
    /// Only until its answer has come, as an open socket keeps an unfocused editor awake.
    toolkit: Option<Connection>,
    sent: Sent,
}

/// Where the last request went.
enum Sent {
    ToAddon,
    ToToolkit,
    /// It was refused before it was sent, or the toolkit has answered.
    Over(Result<Answer, Failure>),
}

impl Pair {
    fn is_editor(&self) -> bool {
        self.halves.addon.identity().kind == Kind::Editor
    }

    fn table(&self) -> &'static Table {
        Table::of(self.is_editor())
    }

    /// A dotted name that neither lists may be from a later version of the toolkit.
    fn is_for_toolkit(&self, command: &str) -> bool {
        let is_dotted = command.contains('.') && !command.starts_with("gmcp.");
        !self.names.contains(command) && (is_dotted || self.table().find(command).is_some())
    }

    /// Why the toolkit cannot answer now, if it cannot.
    async fn obstacle(&mut self) -> Result<Option<crate::Error>> {
        if !self.halves.toolkit_listens() {
            let address = self.halves.toolkit.address();
            let error = Code::Unreachable
                .error(format!("its Godot MCP Toolkit does not listen on {address}"))
                .hint("enable that plugin in the project; the gmcp addon's commands still work");
            return Ok(Some(error));
        }
        // The toolkit reads its socket once a frame, and frames run for it would move the game on.
        let is_stepped = !self.is_editor() && self.addon.status(None).await?.stepped;
        Ok(is_stepped.then(|| {
            Code::CommandFailed
                .error("the Godot MCP Toolkit cannot answer under the stepped clock")
                .hint("use the gmcp addon's commands, or start the game with the real clock")
        }))
    }

    async fn toolkit_commands(&mut self) -> Result<Vec<CommandSpec>> {
        if self.obstacle().await?.is_some() {
            return Ok(Vec::new());
        }
        if self.is_editor() {
            let toolkit = &self.halves.toolkit;
            let greeting = async { Connection::dial(toolkit).await?.greet().await };
            match tokio::time::timeout(EXTENSIONS_WITHIN, greeting).await {
                Ok(Ok(catalog)) => return Ok(catalog.commands),
                // Whoever calls one of the rest is told what is wrong.
                other => tracing::info!("{toolkit} did not list its extensions: {other:?}"),
            }
        }
        Ok(self.table().specs())
    }

    fn join(&mut self, mut catalog: Catalog, mut theirs: Vec<CommandSpec>) -> Catalog {
        self.names = catalog.commands.iter().map(|spec| spec.name.clone()).collect();
        theirs.retain(|spec| !self.names.contains(&spec.name));
        let reads = theirs.iter().filter(|spec| !spec.access.is_mutation());
        self.reads = reads.map(|spec| spec.name.clone()).collect();
        if !theirs.is_empty() {
            catalog.aliases = self.table().aliases(&theirs);
        }
        let via = Some(PROTOCOL.to_string());
        let theirs = theirs.into_iter().map(|spec| CommandSpec { via: via.clone(), ..spec });
        catalog.commands.extend(theirs);
        catalog
    }

    async fn toolkit(&mut self) -> Result<&mut Connection> {
        if self.toolkit.is_none()
            && let Some(error) = self.obstacle().await?
        {
            return Err(error);
        }
        Ok(match &mut self.toolkit {
            Some(toolkit) => toolkit,
            closed => closed.insert(Connection::dial(&self.halves.toolkit).await?),
        })
    }
}

#[async_trait]
impl Wire for Pair {
    async fn greet(&mut self) -> Result<Catalog> {
        let catalog = self.addon.greet().await?;
        let theirs = self.toolkit_commands().await?;
        Ok(self.join(catalog, theirs))
    }

    async fn greet_again(&mut self, known: &Catalog) -> Result<Catalog> {
        let via = Some(PROTOCOL.to_string());
        let theirs = Vec::from_iter(known.commands.iter().filter(|it| it.via == via).cloned());
        if theirs.is_empty() {
            return self.greet().await;
        }
        let catalog = self.addon.greet().await?;
        Ok(self.join(catalog, theirs))
    }

    async fn get_ready(&mut self, request: &Instruction) -> Result<()> {
        if self.is_for_toolkit(&request.command) {
            self.toolkit().await?;
        }
        Ok(())
    }

    async fn send(&mut self, request: &Instruction) -> Result<()> {
        self.sent = Sent::ToAddon;
        if !self.is_for_toolkit(&request.command) {
            return self.addon.send(request).await;
        }
        let command = self.table().find(&request.command);
        let is_read = self.reads.contains(&request.command);
        let changes = command.map_or(!is_read, |it| it.changes(&request.args));
        self.sent = match admission::ask(&mut self.addon, request, command, changes).await {
            Ok(()) => self.toolkit().await?.send(request).await.map(|()| Sent::ToToolkit)?,
            // Only the question was lost, so the command certainly did not run.
            Err(Failure::Broken(error)) => Sent::Over(Err(Failure::Refused(Refusal::Final, error))),
            Err(refusal) => Sent::Over(Err(refusal)),
        };
        Ok(())
    }

    async fn receive(&mut self) -> Result<Answer, Failure> {
        if let (Sent::ToToolkit, Some(toolkit)) = (&self.sent, &mut self.toolkit) {
            self.sent = Sent::Over(toolkit.receive().await);
            admission::leave(&mut self.addon).await;
        }
        let Sent::Over(answer) = std::mem::replace(&mut self.sent, Sent::ToAddon) else {
            return self.addon.receive().await;
        };
        self.toolkit = None;
        answer
    }

    async fn status(&mut self, fence: Option<u64>) -> Result<Status> {
        self.addon.status(fence).await
    }

    async fn is_busy(&mut self, fence: Option<u64>) -> Result<bool> {
        if self.addon.is_busy(fence).await? {
            return Ok(true);
        }
        if self.obstacle().await?.is_some() {
            return Ok(false);
        }
        Connection::dial(&self.halves.toolkit).await?.is_busy(fence).await
    }

    fn is_open(&mut self) -> bool {
        self.addon.is_open()
    }

    fn is_outdated(&self, instance: &Instance) -> bool {
        self.addon.is_outdated(instance)
    }

    fn stray(&self) -> Option<String> {
        match (&self.sent, &self.toolkit) {
            (Sent::ToToolkit, Some(toolkit)) => toolkit.stray(),
            _ => self.addon.stray(),
        }
    }

    async fn cancel(&mut self) -> bool {
        match (&self.sent, &mut self.toolkit) {
            (Sent::ToToolkit, Some(toolkit)) => toolkit.cancel().await,
            _ => self.addon.cancel().await,
        }
    }

    async fn prompts(&mut self) -> Result<Value> {
        self.addon.prompts().await
    }

    async fn prompt(&mut self, name: &str, arguments: Map<String, Value>) -> Result<Value> {
        self.addon.prompt(name, arguments).await
    }
}
