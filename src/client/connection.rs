//! Connections to an instance, and what is known of its commands.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::turn::Want;
use super::{Client, Progress, Target};
use crate::error::{Code, Error, Result};
use crate::lease::Lease;
use crate::platform::Moment;
use crate::registry::{Instance, Record, read_json, write_json};
use crate::wire::{self, Catalog, Connections, MESSAGE_LIMIT, Wire};
use crate::{engines, text};

/// How many idle connections a client keeps to one instance.
const KEPT_IDLE: usize = 4;

impl Client {
    /// What the instance offers. A game that serves one client is asked once, under the lease.
    pub async fn catalog(
        &self,
        target: &Target,
        wait: Duration,
        progress: Progress<'_>,
    ) -> Result<Arc<Catalog>> {
        let (instance, until) = (&target.instance, Moment::now() + wait);
        let mut was_away = false;
        loop {
            let outcome = self.catalog_now(target, until, progress).await;
            let is_unreachable = outcome.as_ref().is_err_and(|it| it.code == Code::Unreachable);
            if !is_unreachable || !engines::manner(instance).reloads || until <= Moment::now() {
                return outcome;
            }
            // If it was away, it may have come back since the attempt.
            let is_away = self.is_away(instance).await;
            match (std::mem::replace(&mut was_away, is_away), is_away) {
                (false, false) => return outcome,
                (false, true) => progress(&format!("waiting for {instance} to listen again")),
                _ => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    }

    async fn catalog_now(
        &self,
        target: &Target,
        until: Moment,
        progress: Progress<'_>,
    ) -> Result<Arc<Catalog>> {
        let instance = &target.instance;
        let starting_until = self.with_state(instance, |state| state.starting_until.take());
        let patience = self.patience(None).max(starting_until.map_or(Duration::ZERO, Moment::left));
        match self.known_catalog(instance) {
            _ if !instance.has_endpoint() => Ok(Arc::default()),
            Some(known) if known.connections == Connections::One => Ok(known),
            None if engines::manner(instance).serves_one => {
                let had_lease = self.kept_implicit(instance).is_some();
                let catalog = self.greet_alone(target, patience, until, progress).await;
                self.with_state(instance, |state| state.implicit.take_if(|_| !had_lease));
                catalog
            }
            _ => self.greet_freely(instance, patience).await,
        }
    }

    /// A game may go on loading after it has opened its port.
    pub fn allow_for_start(&self, instance: &Instance, until: Moment) {
        self.with_state(instance, |state| state.starting_until = Some(until));
    }

    /// Asks a harmless question on a new connection. Silence is noted, as for any request.
    pub async fn probe(&self, instance: &Instance, patience: Duration) -> Result<()> {
        let known = self.known_catalog(instance);
        self.greeted(instance, None, known.as_deref(), patience).await.map(drop)
    }

    /// How long a step that changes nothing may take, before a command with this `timeout`.
    pub(super) fn patience(&self, timeout: Option<Duration>) -> Duration {
        /// A short timeout is meant for the command, and must leave time to connect.
        const AT_LEAST: Duration = Duration::from_secs(1);
        let of_command = timeout.map(|timeout| timeout.max(AT_LEAST));
        self.context.settings().connect_timeout.max(of_command).unwrap_or(Duration::from_secs(5))
    }

    pub(super) fn known_catalog(&self, instance: &Instance) -> Option<Arc<Catalog>> {
        self.with_state(instance, |state| {
            if state.catalog.is_none() {
                let path = self.context.registry.record(Record::Commands, instance.process);
                state.catalog = read_json(&path, MESSAGE_LIMIT as u64).map(Arc::new);
            }
            state.catalog.clone()
        })
    }

    pub(super) async fn greet_alone(
        &self,
        target: &Target,
        patience: Duration,
        until: Moment,
        progress: Progress<'_>,
    ) -> Result<Arc<Catalog>> {
        // An editor that reloads may be importing, and then lists its commands only after that.
        let scan = self.context.settings().scan_idle_timeout(&target.instance);
        let reloads = engines::manner(&target.instance).reloads;
        let patience = if reloads { patience.max(scan) } else { patience };
        let want = Want::alone("list_commands", patience, until);
        let _turn = self.take_turn(target, want, progress).await?;
        match self.known_catalog(&target.instance) {
            Some(cached_meanwhile) => Ok(cached_meanwhile),
            None => self.greet_freely(&target.instance, patience).await,
        }
    }

    pub(super) async fn greet_freely(
        &self,
        instance: &Instance,
        patience: Duration,
    ) -> Result<Arc<Catalog>> {
        self.follow_endpoints(instance);
        let (wire, catalog) = self.greeted(instance, self.idle(instance), None, patience).await?;
        self.keep_idle(instance, wire, &catalog);
        Ok(catalog)
    }

    /// While a new holder may connect, learns the commands for the clients that then may not.
    pub(super) async fn cache_catalog(&self, instance: &Instance, lease: &Lease) {
        if engines::manner(instance).serves_one && self.known_catalog(instance).is_none() {
            let target = Target { instance: instance.clone(), lease: Some(lease.clone()) };
            let greeting = self.greet_alone(&target, self.patience(None), Moment::now(), &|_| ());
            let _ = tokio::time::timeout(Duration::from_millis(500), greeting).await;
        }
    }

    /// A connection that is ready for a command, and the catalog as of that connection.
    pub(super) async fn connect(
        &self,
        instance: &Instance,
        known: Arc<Catalog>,
        patience: Duration,
    ) -> Result<(Box<dyn Wire>, Arc<Catalog>)> {
        match self.idle(instance) {
            Some(wire) => Ok((wire, known)),
            None if known.connections == Connections::One => {
                Ok((self.in_time(instance, patience, self.dial(instance)).await?, known))
            }
            None => self.greeted(instance, None, Some(&known), patience).await,
        }
    }

    /// A new connection on which to ask for the status; the caller limits the time.
    pub(super) async fn dial_for_status(&self, instance: &Instance) -> Result<Box<dyn Wire>> {
        let mut wire = self.dial(instance).await?;
        match self.known_catalog(instance) {
            Some(known) if known.connections == Connections::One => {}
            Some(known) => drop(wire.greet_again(&known).await?),
            None => drop(wire.greet().await?),
        }
        Ok(wire)
    }

    async fn greeted(
        &self,
        instance: &Instance,
        open: Option<Box<dyn Wire>>,
        known: Option<&Catalog>,
        patience: Duration,
    ) -> Result<(Box<dyn Wire>, Arc<Catalog>)> {
        let mut wire = match open {
            Some(wire) => wire,
            None => self.in_time(instance, patience, self.dial(instance)).await?,
        };
        let greeting = match known {
            Some(known) => wire.greet_again(known),
            None => wire.greet(),
        };
        let greeting = self.in_time(instance, patience, greeting).await;
        let mut catalog = greeting.map_err(|error| with_stray(error, wire.stray()))?;
        let meant = |name: &String| catalog.find(name).map_or(name, |spec| &spec.name).clone();
        let chosen = instance.entry.access.iter().map(|(name, &it)| (meant(name), it)).collect();
        wire::override_access(&mut catalog.commands, &chosen);
        if self.known_catalog(instance).is_none_or(|known| *known != catalog) {
            // Only a cache: without it the next client asks again.
            let _ = write_json(
                &self.context.registry.record(Record::Commands, instance.process),
                &catalog,
            );
        }
        self.context.arbiter.note_silence(instance, false);
        let catalog = Arc::new(catalog);
        self.with_state(instance, |state| state.catalog = Some(Arc::clone(&catalog)));
        Ok((wire, catalog))
    }

    fn idle(&self, instance: &Instance) -> Option<Box<dyn Wire>> {
        self.with_state(instance, |state| {
            let listed = state.dialled.as_ref().unwrap_or(instance);
            state.idle.retain_mut(|wire| wire.is_open() && !wire.is_outdated(listed));
            state.idle.pop()
        })
    }

    /// Keeps a connection on which no answer is outstanding, if the instance allows.
    pub(super) fn keep_idle(&self, instance: &Instance, wire: Box<dyn Wire>, catalog: &Catalog) {
        if catalog.connections == Connections::Many {
            self.with_state(instance, |state| {
                state.idle.truncate(KEPT_IDLE - 1);
                state.idle.push(wire);
            });
        }
    }

    /// Limits a step that changes nothing, and explains its failure.
    pub(super) async fn in_time<T>(
        &self,
        instance: &Instance,
        limit: Duration,
        step: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        match tokio::time::timeout(limit, step).await {
            Ok(Err(error)) if matches!(error.code, Code::Unreachable | Code::ProtocolError) => {
                Err(self.explain(instance, error).await)
            }
            Ok(done) => done,
            Err(_) => {
                self.context.arbiter.note_silence(instance, true);
                Err(silent(instance, limit, "the timeout or CONNECT_TIMEOUT_MS"))
            }
        }
    }

    /// Says whose connection broke, or that the instance has ended.
    pub(super) async fn explain(&self, instance: &Instance, mut error: Error) -> Error {
        if self.ends_within(instance, Duration::from_millis(100)).await {
            return self.context.gone(instance.identity());
        }
        error.message = format!("{instance}: {}", error.message);
        error
    }

    /// The instance's prompts, as the result of MCP's `prompts/list`.
    pub async fn prompts(&self, instance: &Instance) -> Result<Value> {
        match self.shared_connection(instance).await? {
            Some(mut wire) => self.in_time(instance, self.patience(None), wire.prompts()).await,
            None => Ok(serde_json::json!({"prompts": []})),
        }
    }

    /// One prompt, as the result of MCP's `prompts/get`.
    pub async fn prompt(
        &self,
        instance: &Instance,
        name: &str,
        arguments: Map<String, Value>,
    ) -> Result<Value> {
        match self.shared_connection(instance).await? {
            Some(mut wire) => {
                self.in_time(instance, self.patience(None), wire.prompt(name, arguments)).await
            }
            None => Err(Code::InvalidParams.error(format!("{instance} has no prompts"))),
        }
    }

    /// A connection outside any turn; `None` if there is none to be had without cutting off another.
    pub async fn shared_connection(&self, instance: &Instance) -> Result<Option<Box<dyn Wire>>> {
        let known = self.known_catalog(instance);
        let serves_one = known.as_ref().map(|it| it.connections == Connections::One);
        let serves_one = serves_one.unwrap_or_else(|| engines::manner(instance).serves_one);
        if serves_one || !instance.has_endpoint() {
            return Ok(None);
        }
        let (open, patience) = (self.idle(instance), self.patience(None));
        Ok(Some(self.greeted(instance, open, known.as_deref(), patience).await?.0))
    }

    /// A dying process closes its sockets a moment before the kernel calls it dead.
    pub(super) async fn ends_within(&self, instance: &Instance, span: Duration) -> bool {
        let ended = async {
            if !instance.process.is_foreign() {
                return instance.process.exited().await;
            }
            while !self.context.is_dead(instance.process) {
                let mut live = self.context.registry.list().unwrap_or_default();
                self.context.ask_the_doubtful(&mut live, |it| it.process == instance.process).await;
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(span, ended).await.is_ok()
    }
}

pub(super) fn silent(instance: &Instance, limit: Duration, setting: &str) -> Error {
    let cause = match instance.entry.display {
        Some(_) => "on a virtual display a 3D frame can take seconds; choose a simpler renderer",
        None => "it may be loading, or at a breakpoint; try again",
    };
    Code::Timeout
        .error(format!(
            "{instance} did not answer within {}; nothing was changed",
            text::duration(limit)
        ))
        .hint(format!("{cause}, or raise {setting}"))
}

pub(super) fn with_stray(mut error: Error, stray: Option<String>) -> Error {
    if let Some(stray) =
        stray.filter(|_| matches!(error.code, Code::Timeout | Code::OutcomeUnknown))
    {
        error.message += &format!("; it sent only {stray}");
    }
    error
}
