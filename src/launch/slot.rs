//! Keeping one slot filled: start an instance, attend to it, and start another.

use std::cell::Cell;
use std::time::Duration;

use super::attend::Ended;
use super::log::Log;
use super::running::{Running, StartFailure};
use super::supervisor::Supervision;
use super::{Report, start};
use crate::engines::{self, Preparation};
use crate::error::{Code, Error, Result};
use crate::platform::{self, Bell, Listener, Moment};
use crate::registry::{Entry, Event, EventKind, Order, Publication, Slot};
use crate::text;

/// A run shorter than this is a crash on the way up.
const STEADY_AFTER: Duration = Duration::from_secs(10);
/// So many of those in a row are a crash loop.
const CRASH_LOOP: u32 = 5;
const FIRST_BACK_OFF: Duration = Duration::from_millis(100);
/// How long a pool waits for a program that has gone missing, as one does while it is rebuilt.
const MISSING_FOR: Duration = Duration::from_secs(600);

pub struct SlotSupervisor<'a> {
    pub shared: Supervision<'a>,
    pub copy: u16,
    pub slot: Slot,
    bell: Bell,
    /// Whether the bell has rung since this was last reset, whoever heard it.
    pub was_rung: Cell<bool>,
    pub log: Log,
    pub has_been_live: bool,
    /// What was last said of its errors, so that each relaunch does not say it again.
    pub told_of_errors: Option<String>,
    /// For a copy that runs on demand: whether the cap keeps its pool from growing now.
    pub is_capped: Option<&'a Cell<bool>>,
}

/// Why a slot is not filled again.
pub enum Vacated {
    /// With its last exit status, or 0 if it was stopped.
    ForGood(i32),
    /// Nobody has needed it for a while.
    Idle,
}

/// Why no instance came of a start.
enum NotStarted {
    Stopped,
    /// Its program could not even be run.
    NoProgram(Error),
    Failed(Error),
}

impl From<Error> for NotStarted {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl<'a> SlotSupervisor<'a> {
    pub fn new(shared: Supervision<'a>, copy: u16, slot: Slot) -> Self {
        let bell = Bell::new();
        let slot = Slot { bell: bell.port(), ..slot };
        let name = text::printable(&slot.identity.name);
        let prefix = if shared.plan.most_copies() > 1 { format!("[{name}] ") } else { "".into() };
        let log = Log::new(&shared.context.registry, &slot.identity.id, shared.echo, prefix);
        let (was_rung, has_been_live, told_of_errors, is_capped) = Default::default();
        Self { shared, copy, slot, bell, was_rung, log, has_been_live, told_of_errors, is_capped }
    }

    /// Keeps one of the copies that always run. Returns its last exit status.
    pub async fn keep(shared: Supervision<'a>, copy: u16) -> Result<i32> {
        let (registry, mut own) =
            (&shared.context.registry, Self::new(shared, copy, shared.new_slot(copy)));
        let outcome = own.refill().await.map(|vacated| match vacated {
            Vacated::ForGood(status) => status,
            Vacated::Idle => 0,
        });
        if matches!(outcome, Ok(0)) {
            registry.remove_slot(&own.slot.identity.id);
        } else {
            // A launch that never worked has been reported to whoever asked for it.
            let crashed_at = own.has_been_live.then(platform::unix_time);
            let failure = outcome.as_ref().err().map(gist);
            failure.iter().for_each(|cause| own.log.note(cause));
            let _ = registry.write_slot(&Slot { failed: true, crashed_at, failure, ..own.slot });
        }
        outcome
    }

    pub async fn refill(&mut self) -> Result<Vacated> {
        self.shared.context.registry.write_slot(&self.slot)?;
        let (mut crashes, mut last_ended) = (0, Moment::now());
        loop {
            let began = Moment::now();
            let ended = self.run_once().await;
            let name = self.slot.identity.name.clone();
            if ended.is_ok() {
                last_ended = Moment::now();
            }
            let cause = match ended {
                Ok(Ended::Stopped) | Err(NotStarted::Stopped) => return Ok(Vacated::ForGood(0)),
                Ok(Ended::Idle) => return Ok(Vacated::Idle),
                Ok(Ended::ToRelaunch) => {
                    crashes = 0;
                    continue;
                }
                Ok(Ended::Exited(exit)) => {
                    let exited = format!("{name} {exit}");
                    self.tell(exited.clone());
                    if !exit.is_followed(self.shared.plan) {
                        return Ok(Vacated::ForGood(exit.code()));
                    }
                    if exit.leased {
                        crashes = 0;
                        continue;
                    }
                    exited + &self.log.take_last_output()
                }
                // What has never worked is a mistake in the command, and no crash.
                Err(NotStarted::NoProgram(error) | NotStarted::Failed(error))
                    if !self.has_been_live || !self.shared.plan.refills() =>
                {
                    return Err(error);
                }
                Err(NotStarted::NoProgram(error)) if self.waits_for_program(last_ended) => {
                    match self.wait_for_program(&error, last_ended).await {
                        true => continue,
                        false => return Ok(Vacated::ForGood(0)),
                    }
                }
                Err(NotStarted::NoProgram(error) | NotStarted::Failed(error)) => {
                    self.warn(gist(&error));
                    error.message
                }
            };
            if self.is_unwanted().await {
                return Ok(Vacated::ForGood(0));
            }
            crashes = if Moment::now().since(began) < STEADY_AFTER { crashes + 1 } else { 1 };
            if crashes == CRASH_LOOP {
                self.log.note("crash loop: not restarting");
                return Err(Code::LaunchFailed
                    .error(format!("crash loop, {CRASH_LOOP} short runs in a row: {cause}"))
                    .hint("fix the crash; `gmcp logs` has the whole log"));
            }
            let pause = FIRST_BACK_OFF * 2u32.pow(crashes - 1);
            self.tell(format!("restarting {name} in {}", text::duration(pause)));
            if tokio::time::timeout(pause, self.asked_to_stop()).await.is_ok() {
                return Ok(Vacated::ForGood(0));
            }
        }
    }

    /// A copy that runs on demand gives its permit back instead.
    fn waits_for_program(&self, since: Moment) -> bool {
        self.shared.plan.is_pool()
            && self.is_capped.is_none()
            && Moment::now() < since + MISSING_FOR
    }

    /// Pauses before the next try; false if it is asked to stop meanwhile.
    async fn wait_for_program(&mut self, error: &Error, since: Moment) -> bool {
        // Requests wait out a short gap. After that they had better be told.
        if self.slot.failure.is_none() && Moment::now().since(since) > Duration::from_secs(1) {
            self.warn(format!("{}; trying again for {}", gist(error), text::duration(MISSING_FOR)));
            (self.slot.failure, self.slot.refills) = (Some(gist(error)), false);
            let _ = self.shared.context.registry.write_slot(&self.slot);
        }
        let paused = tokio::time::timeout(Publication::CHECK_EVERY, self.asked_to_stop());
        paused.await.is_err() && !self.is_unwanted().await
    }

    pub fn tell(&self, note: String) {
        self.log.note(&note);
        (self.shared.report)(Report::Note(note));
    }

    /// Also into the journal, as nobody reads the log of a pool that seems to work.
    pub fn warn(&self, warning: String) {
        let event = Event::new(EventKind::Warning, Some(&self.slot.identity));
        self.shared.context.registry.journal(&[Event { detail: Some(warning.clone()), ..event }]);
        self.tell(format!("warning: {warning}"));
    }

    async fn run_once(&mut self) -> Result<Ended, NotStarted> {
        let (mut running, entry) = self.start().await?;
        let ended = self.attend(&mut running, entry).await;
        running.end().await;
        // Now that it is dead, its lease and its records can go, and its waiters learn of it.
        let context = self.shared.context;
        let _ = context.arbiter.overview(&context.registry.list().unwrap_or_default()).await;
        context.tidy().await;
        Ok(ended?)
    }

    /// Starts the child and waits until it listens.
    async fn start(&self) -> Result<(Running, Entry), NotStarted> {
        let (plan, registry) = (self.shared.plan, &self.shared.context.registry);
        let (slot, mut ports_tried) = (&self.slot.identity.id, 0);
        loop {
            let prepared = async {
                let (copy, tell) = (self.copy, &|news| self.tell(news));
                engines::prepare_project(Preparation { plan, copy, registry, slot, tell }).await?;
                let port = engines::reserve_ports(plan, tell).await?;
                registry.restore_slot(&self.slot)?;
                let mut start = start::prepare(plan, self.copy, port, slot, registry)?;
                let display = super::display::provide(&mut start).await?;
                Ok::<_, Error>((start, display))
            };
            let (start, display) =
                self.unless_stopped(prepared).await.ok_or(NotStarted::Stopped)??;
            let mut running =
                Running::spawn(start, display, &self.log).map_err(NotStarted::NoProgram)?;
            let fault = match self.unless_stopped(running.listening()).await {
                // The folder was deleted, perhaps with the child's report in it.
                Some(Ok(entry)) if entry.token.is_none() && registry.slot(slot).is_none() => {
                    running.end().await;
                    continue;
                }
                Some(Ok(entry)) => return Ok((running, entry)),
                Some(Err(fault)) => Some(fault),
                None => None,
            };
            let port = running.start.launch.port;
            running.end().await;
            let fault = fault.ok_or(NotStarted::Stopped)?;
            ports_tried += 1;
            // A program that is not gmcp can take the port between our choice and the child's bind.
            let taken = Listener::is_on(port).unwrap_or(false);
            if !taken || ports_tried == 3 {
                let fault = if taken { StartFailure::PortTaken } else { fault };
                return Err(fault
                    .into_error(&self.slot.identity.name, port, plan, &self.log)
                    .into());
            }
        }
    }

    /// `None` if the slot is told to stop before `work` is done.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.asked_to_stop() => None,
            done = work => Some(done),
        }
    }

    async fn asked_to_stop(&self) {
        while !self.should_stop() {
            self.rest().await;
        }
    }

    pub async fn rest(&self) {
        let rung = self.shared.stop.run_until_cancelled(self.bell.wait(Publication::CHECK_EVERY));
        self.was_rung.set(rung.await == Some(true) || self.was_rung.get());
    }

    pub fn should_stop(&self) -> bool {
        self.shared.stop.is_cancelled()
            || self.shared.context.registry.take_order(&self.slot.identity.id, Order::Stop)
    }

    /// Whether nobody is left to start another instance for.
    async fn is_unwanted(&self) -> bool {
        let arbiter = &self.shared.context.arbiter;
        self.has_lost_its_client()
            && !arbiter.is_awaited(&self.slot.identity).await.unwrap_or(false)
    }

    /// Whether the client that launched it has gone, and no other is connected to it.
    pub fn has_lost_its_client(&self) -> bool {
        self.shared.plan.owner.is_some_and(|owner| owner.is_dead())
            && !self.shared.context.registry.may_have_user(&self.slot.identity.id)
    }
}

/// An error without the output that it quotes, which the log has already.
pub fn gist(error: &Error) -> String {
    let first = error.message.lines().next().unwrap_or_default();
    first.trim_end_matches(super::log::LAST_OUTPUT).chars().take(1000).collect()
}
