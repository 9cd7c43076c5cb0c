//! A client's connections to one instance, and what it knows of that instance's commands.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Map, Value};

use super::Context;
use crate::error::{Code, Error, Result};
use crate::lease::Lease;
use crate::platform::Moment;
use crate::registry::{Instance, Record, read_json, write_json};
use crate::sync::lock;
use crate::wire::{self, Answer, Catalog, Connections, Instruction, MESSAGE_LIMIT, Status, Wire};
use crate::wire::{Episode, LeaseKind};
use crate::{engines, text};

/// How many idle connections a client keeps to one instance.
const KEPT_IDLE: usize = 4;

pub struct Contact<'a> {
    pub(super) context: &'a Context,
    pub(super) instance: &'a Instance,
    pub(super) state: Arc<Mutex<State>>,
}

/// What outlasts a request.
#[derive(Default)]
pub(super) struct State {
    idle: Vec<Box<dyn Wire>>,
    catalog: Option<Arc<Catalog>>,
    /// It has just been launched, and has until then for its first answer.
    starting_until: Option<Moment>,
    /// In an editor, the one that the client works in.
    pub scene: Option<String>,
    /// As it was listed for the last connection. Its address can move.
    pub dialled: Option<Instance>,
    pub port_checked_at: Option<Moment>,
    /// What the last answer to a command has mentioned.
    pub logged: Vec<Episode>,
}

impl<'a> Contact<'a> {
    /// For harmless questions outside any client.
    pub fn new(context: &'a Context, instance: &'a Instance) -> Self {
        Self { context, instance, state: Arc::default() }
    }

    /// A game may go on loading after it has opened its port.
    pub fn allow_for_start(&self, until: Moment) {
        lock(&self.state).starting_until = Some(until);
    }

    /// Goes into `scene`, unless the client has one already. Returns the one that it is in.
    pub fn adopt_scene(&self, scene: Option<String>) -> Option<String> {
        let own = &mut lock(&self.state).scene;
        *own = own.take().or(scene);
        own.clone()
    }

    /// How long a step that changes nothing may take, before a command with this `timeout`.
    pub(super) fn patience(&self, timeout: Option<Duration>) -> Duration {
        /// A short timeout is meant for the command, and must leave time to connect.
        const AT_LEAST: Duration = Duration::from_secs(1);
        let of_command = timeout.map(|timeout| timeout.max(AT_LEAST));
        let usual = self.context.settings().connect_timeout.max(of_command);
        let to_start = lock(&self.state).starting_until.map_or(Duration::ZERO, Moment::left);
        usual.unwrap_or(Duration::from_secs(5)).max(to_start)
    }

    /// As this or another client has learned it.
    pub(super) async fn known_catalog(&self) -> Option<Arc<Catalog>> {
        if let Some(known) = lock(&self.state).catalog.clone() {
            return Some(known);
        }
        let path = self.context.registry.record(Record::Commands, self.instance.process);
        // Only a cache: without it, the instance is asked.
        let cached = self.context.files(move |_| read_json(&path, MESSAGE_LIMIT as u64)).await;
        let cached = Arc::new(cached.ok()??);
        Some(lock(&self.state).catalog.get_or_insert(cached).clone())
    }

    /// Asks what the instance offers now.
    pub(super) async fn greet(&self, patience: Duration) -> Result<Arc<Catalog>> {
        self.follow_endpoints().await?;
        let (wire, catalog) = self.greeted(self.idle(), None, patience).await?;
        self.keep_idle(wire, &catalog);
        Ok(catalog)
    }

    /// Asks a harmless question on a new connection. Silence is noted, as for any request.
    pub async fn probe(&self, patience: Duration) -> Result<()> {
        self.greeted(None, self.known_catalog().await.as_deref(), patience).await.map(drop)
    }

    /// A connection that is ready for a command, and the catalog as of that connection.
    pub(super) async fn connect(
        &self,
        known: Arc<Catalog>,
        patience: Duration,
    ) -> Result<(Box<dyn Wire>, Arc<Catalog>)> {
        match self.idle() {
            Some(wire) => Ok((wire, known)),
            None if known.connections == Connections::One => {
                Ok((self.in_time(patience, self.dial()).await?, known))
            }
            None => self.greeted(None, Some(&known), patience).await,
        }
    }

    /// Whether a mutation is pending, asked on a new connection. The caller limits the time.
    pub(super) async fn is_busy(&self, fence: Option<u64>) -> Result<bool> {
        let mut wire = self.dial().await?;
        match self.known_catalog().await {
            Some(known) if known.connections == Connections::One => {}
            Some(known) => drop(wire.greet_again(&known).await?),
            None => drop(wire.greet().await?),
        }
        wire.is_busy(fence).await
    }

    async fn greeted(
        &self,
        open: Option<Box<dyn Wire>>,
        known: Option<&Catalog>,
        patience: Duration,
    ) -> Result<(Box<dyn Wire>, Arc<Catalog>)> {
        let Self { context, instance, .. } = *self;
        let mut wire = match open {
            Some(wire) => wire,
            None => self.in_time(patience, self.dial()).await?,
        };
        let greeting = match known {
            Some(known) => wire.greet_again(known),
            None => wire.greet(),
        };
        let greeting = self.in_time(patience, greeting).await;
        lock(&self.state).starting_until = None;
        let mut catalog = greeting.map_err(|error| with_stray(error, wire.stray()))?;
        let meant = |name: &String| catalog.find(name).map_or(name, |spec| &spec.name).clone();
        let chosen = instance.entry.access.iter().map(|(name, &it)| (meant(name), it)).collect();
        wire::override_access(&mut catalog.commands, &chosen);
        let catalog = Arc::new(catalog);
        if self.known_catalog().await.is_none_or(|known| known != catalog) {
            let (path, catalog) =
                (context.registry.record(Record::Commands, instance.process), catalog.clone());
            let _ = context.files(move |_| write_json(&path, &*catalog)).await;
        }
        context.arbiter.note_silence(instance, false);
        lock(&self.state).catalog = Some(Arc::clone(&catalog));
        Ok((wire, catalog))
    }

    fn idle(&self) -> Option<Box<dyn Wire>> {
        let State { idle, dialled, .. } = &mut *lock(&self.state);
        let listed = dialled.as_ref().unwrap_or(self.instance);
        idle.retain_mut(|wire| wire.is_open() && !wire.is_outdated(listed));
        idle.pop()
    }

    /// Keeps a connection on which no answer is outstanding, if the instance allows.
    pub(super) fn keep_idle(&self, wire: Box<dyn Wire>, catalog: &Catalog) {
        if catalog.connections == Connections::Many {
            let idle = &mut lock(&self.state).idle;
            idle.truncate(KEPT_IDLE - 1);
            idle.push(wire);
        }
    }

    /// Limits a step that changes nothing, and explains its failure.
    pub(super) async fn in_time<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        match tokio::time::timeout(limit, step).await {
            Ok(Err(error)) if matches!(error.code, Code::Unreachable | Code::ProtocolError) => {
                Err(self.explain(error).await)
            }
            Ok(done) => done,
            Err(_) => Err(self.silent(limit, "the timeout or CONNECT_TIMEOUT_MS")),
        }
    }

    /// Notes that no answer came, which only casts doubt: the limit was the caller's. A pool asks
    /// the instance itself before it replaces it.
    pub(super) fn silent(&self, limit: Duration, setting: &str) -> Error {
        let (instance, limit) = (self.instance, text::duration(limit));
        self.context.arbiter.note_silence(instance, true);
        let cause = match instance.entry.display {
            Some(_) => {
                "on a virtual display a 3D frame can take seconds; choose a simpler renderer"
            }
            None => "it may be loading, or at a breakpoint; try again",
        };
        Code::Timeout
            .error(format!("{instance} did not answer within {limit}; nothing was changed"))
            .hint(format!("{cause}, or raise {setting}"))
    }

    /// Says whose connection broke, or that the instance has ended.
    pub(super) async fn explain(&self, mut error: Error) -> Error {
        if self.ends_within(Duration::from_millis(100)).await {
            return self.context.gone(self.instance.identity()).await;
        }
        error.message = format!("{}: {}", self.instance, error.message);
        error
    }

    /// A dying process closes its sockets a moment before the kernel calls it dead.
    pub async fn ends_within(&self, span: Duration) -> bool {
        let (context, process) = (self.context, self.instance.process);
        let ended = async {
            if !process.is_foreign() {
                return process.exited().await;
            }
            while !context.is_dead(process) {
                if let Ok(mut live) = context.live().await {
                    context.ask_the_doubtful(&mut live, |it| it.process == process).await;
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(span, ended).await.is_ok()
    }

    /// A connection outside any turn, and the catalog as of that; `None` if there is none to be had
    /// without cutting off another.
    pub async fn shared(&self) -> Result<Option<(Box<dyn Wire>, Arc<Catalog>)>> {
        let known = self.known_catalog().await;
        let serves_one = known.as_ref().map(|it| it.connections == Connections::One);
        let serves_one = serves_one.unwrap_or_else(|| engines::manner(self.instance).serves_one);
        if serves_one || !self.instance.has_endpoint() {
            return Ok(None);
        }
        self.greeted(self.idle(), known.as_deref(), self.patience(None)).await.map(Some)
    }

    /// What an editor is doing; `None` for an instance that is not known to have scenes.
    pub async fn editor_status(&self) -> Result<Option<Status>> {
        if self.known_catalog().await.is_none_or(|it| it.scene_opener.is_none()) {
            return Ok(None);
        }
        let Some((mut wire, catalog)) = self.shared().await? else { return Ok(None) };
        let status = self.in_time(self.patience(None), wire.status(None)).await?;
        self.keep_idle(wire, &catalog);
        Ok(Some(status))
    }

    /// The answer to a read that gmcp asks for itself; `None` if the instance has no such command.
    pub async fn ask_aside(&self, request: &Instruction) -> Result<Option<Answer>> {
        let offers_it = |(_, catalog): &(_, Arc<Catalog>)| catalog.find(&request.command).is_some();
        let Some((mut wire, _)) = self.shared().await?.filter(offers_it) else { return Ok(None) };
        self.in_time(self.patience(None), async { Ok(wire.ask(request).await?) }).await.map(Some)
    }

    /// The answer to a read that takes no turn, on a connection that is kept.
    pub async fn ask_within(&self, request: &Instruction, patience: Duration) -> Result<Answer> {
        let known = self.known_catalog().await.unwrap_or_else(|| {
            Arc::new(Catalog { connections: Connections::Many, ..Catalog::default() })
        });
        let (mut wire, catalog) = self.connect(known, patience).await?;
        let answer = self.in_time(patience, async { Ok(wire.ask(request).await?) }).await?;
        self.keep_idle(wire, &catalog);
        Ok(answer)
    }

    pub fn take_logged(&self) -> Vec<Episode> {
        std::mem::take(&mut lock(&self.state).logged)
    }

    /// Tells a game that stands still for its holder that it has one. A game that cannot hear this
    /// fails the holder's first command too.
    pub async fn begin(&self, lease: Option<&Lease>) {
        if self.instance.entry.waits {
            let (fence, lease) = lease.map(|it| (it.fence.0, LeaseKind::Explicit)).unzip();
            let _ =
                self.mention(&Instruction { fence, lease, ..Instruction::new("gmcp.begin") }).await;
        }
    }

    /// Asks a game with gmcp's addon to end as if its window were closed, and gives it `time` to.
    /// True if it hangs instead.
    pub async fn close(&self, time: Duration) -> bool {
        if !self.instance.entry.is_addons_game() {
            return false;
        }
        match self.mention(&Instruction::new("gmcp.close")).await {
            // An older addon knows no such request.
            Err(refusal) if refusal.code != Code::Timeout => false,
            _ => !self.ends_within(time).await,
        }
    }

    /// Sends a request of gmcp's own.
    pub async fn mention(&self, request: &Instruction) -> Result<()> {
        self.ask_within(request, self.patience(None)).await.map(drop)
    }

    /// As the result of MCP's `prompts/get` for the one with `name`, or else of `prompts/list`.
    pub async fn prompts(&self, name: Option<&str>, given: Map<String, Value>) -> Result<Value> {
        let patience = self.patience(None);
        match (self.shared().await?, name) {
            (Some((mut wire, _)), None) => self.in_time(patience, wire.prompts()).await,
            (Some((mut wire, _)), Some(it)) => self.in_time(patience, wire.prompt(it, given)).await,
            (None, None) => Ok(serde_json::json!({"prompts": []})),
            (None, Some(_)) => {
                Err(Code::InvalidParams.error(format!("{} has no prompts", self.instance)))
            }
        }
    }
}

pub(super) fn with_stray(mut error: Error, stray: Option<String>) -> Error {
    if matches!(error.code, Code::Timeout | Code::OutcomeUnknown) {
        error.message.extend(stray.map(|stray| format!("; it sent only {stray}")));
    }
    error
}
