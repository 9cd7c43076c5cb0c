//! Keeping one slot filled: start an instance, attend to it, and start another.

use std::cell::Cell;
use std::rc::Rc;

use super::Report;
use super::log::Log;
use super::orders::Orders;
use super::rules::{self, Aftermath, Evidence, Next, Policy, Reason, Run, State, Status};
use super::setup::Setup;
use super::shelf::Shelf;
use super::supervisor::Supervision;
use super::template::Template;
use crate::client::Held;
use crate::error::{Code, Error, Result};
use crate::lease::{LeasedInstance, Restart};
use crate::platform::{self, Moment, Process};
use crate::registry::{Entry, Event, EventKind, Instance, InstanceId, Order, Slot};
use crate::text;
use crate::verdict::{End, Ending};

pub struct SlotSupervisor<'a> {
    pub shared: Supervision<'a>,
    pub copy: u16,
    pub slot: Slot,
    pub state: State,
    pub orders: Rc<Orders<'a>>,
    pub log: Log,
    /// The supervisor's own lease on the instance.
    pub reservation: Option<Held>,
    /// What was last said of its errors, so that each relaunch does not say it again.
    pub told_of_errors: Option<String>,
    /// For a copy that runs on demand: whether the cap keeps its pool from growing now.
    pub is_capped: Option<&'a Cell<bool>>,
    /// From a holder's restart until the next instance is published.
    pub restart: Option<Restarting>,
    /// A holder has given the instance saves, a clock or a seed, which no reset would take away.
    pub has_holders_setup: bool,
    /// The latest that it has published.
    pub instance: Option<Instance>,
    pub templates: Shelf<Template>,
}

/// What a restart carries over.
pub struct Restarting {
    pub old: Instance,
    pub setup: Setup,
}

/// How a run ended, with the error if it gave no instance.
pub struct Outcome(pub Run, pub Option<Error>);

pub const STOPPED: Outcome = Outcome(Run::Ended(Reason::Stopped), None);

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self(if error.code == Code::IoError { Run::Refused } else { Run::Failed }, Some(error))
    }
}

impl<'a> SlotSupervisor<'a> {
    pub fn new(
        shared: Supervision<'a>,
        copy: u16,
        slot: Slot,
        is_capped: Option<&'a Cell<bool>>,
    ) -> Self {
        let orders = Rc::new(Orders::new(shared, slot.identity.id.clone()));
        let slot = Slot { bell: orders.bell.port(), ..slot };
        let name = text::printable(&slot.identity.name);
        let prefix = if shared.plan.most_copies() > 1 { format!("[{name}] ") } else { "".into() };
        let log = Log::new(&shared.context.registry, &slot.identity.id, shared.echo, prefix);
        let state = State::new(Policy::of(shared.plan, is_capped.is_some()), Moment::now());
        let (reservation, told_of_errors) = (None, None);
        let (restart, has_holders_setup) = (None, false);
        Self {
            shared,
            copy,
            slot,
            state,
            orders,
            log,
            reservation,
            told_of_errors,
            is_capped,
            restart,
            has_holders_setup,
            instance: None,
            templates: Shelf::new(),
        }
    }

    /// Keeps one of the copies that always run. Returns its last exit status.
    pub async fn keep(shared: Supervision<'a>, copy: u16) -> Result<i32> {
        let (registry, mut own) =
            (&shared.context.registry, Self::new(shared, copy, shared.new_slot(copy), None));
        let outcome = own.refill().await.map(Option::unwrap_or_default);
        if matches!(outcome, Ok(0)) {
            registry.remove_slot(&own.slot.identity.id);
        } else {
            // A launch that never worked has been reported to whoever asked for it.
            let crashed_at = own.state.has_been_live.then(platform::unix_time);
            let failure = outcome.as_ref().err().map(gist);
            failure.iter().for_each(|cause| own.log.note(cause));
            let _ = registry.write_slot(&Slot { failed: true, crashed_at, failure, ..own.slot });
        }
        outcome
    }

    /// Returns the last exit status, or 0 after a stop; `None` if the slot is only to stand by.
    pub async fn refill(&mut self) -> Result<Option<i32>> {
        let registry = &self.shared.context.registry;
        registry.write_slot(&self.slot)?;
        loop {
            self.state.note_start(Moment::now());
            let Outcome(run, error) = self.run_once().await.unwrap_or_else(|no_run| no_run);
            if !matches!(run, Run::Ended(Reason::Restarted))
                && let Some(Restarting { old, .. }) = self.restart.take()
            {
                self.slot.failure = error.as_ref().map(gist);
                let _ = self.shared.context.arbiter.restart(Restart::GiveUp(old.process)).await;
            }
            let name = self.slot.identity.name.clone();
            let error = error.unwrap_or_else(|| {
                let Run::Exited { status, .. } = run else {
                    return Code::LaunchFailed.error(format!("{name} was ended"));
                };
                self.tell(format!("{name} {status}"));
                Code::LaunchFailed.error(format!("{name} {status}{}", self.log.take_last_output()))
            });
            let refusal = match run {
                Run::Ended(_) => None,
                _ => registry.write_slot(&self.slot).err(),
            };
            let (is_wanted, is_disturbed) = (self.is_wanted().await, refusal.is_some());
            let seen = Aftermath { run, is_wanted, is_disturbed };
            let pause = match self.state.after(seen, Moment::now()) {
                Next::Start => continue,
                Next::StandBy => return Ok(None),
                Next::Finish { status } => return Ok(Some(status)),
                Next::Fail => return Err(error),
                Next::CrashLoop => {
                    self.log.note("crash loop: not restarting");
                    let runs = format!("{} short runs in a row", rules::CRASH_LOOP);
                    let error = Code::LaunchFailed.error(format!("crash loop, {runs}: {error}"));
                    return Err(error.hint("fix the crash; `gmcp logs` has the whole log"));
                }
                Next::BackOff(pause) => {
                    if !matches!(run, Run::Exited { .. }) {
                        self.warn(gist(&error));
                    }
                    self.tell(format!("restarting {name} in {}", text::duration(pause)));
                    pause
                }
                Next::Retry(pause) => {
                    let cause = refusal.or(matches!(run, Run::Refused).then_some(error));
                    cause.iter().for_each(|it| self.note_failure(it, "until that passes", true));
                    pause
                }
                Next::AwaitProgram(pause) => {
                    let how_long = format!("for {}", text::duration(rules::MISSING_FOR));
                    self.note_failure(&error, &how_long, false);
                    pause
                }
            };
            if self.orders.unless_stopped(tokio::time::sleep(pause)).await.is_none() {
                return Ok(Some(0));
            }
        }
    }

    /// Tells those who wait why the slot is empty, and whether it is worth their waiting on.
    fn note_failure(&mut self, error: &Error, how_long: &str, refills: bool) {
        if self.slot.failure.replace(gist(error)).is_none() {
            self.warn(format!("{}; trying again {how_long}", gist(error)));
        }
        self.slot.refills = refills;
        let _ = self.shared.context.registry.write_slot(&self.slot);
    }

    pub fn tell(&self, note: String) {
        self.log.note(&note);
        (self.shared.report)(Report::Note(note));
    }

    /// Also into the journal, as nobody reads the log of a pool that seems to work.
    pub fn warn(&self, warning: String) {
        let event = Event::new(EventKind::Warning, Some(&self.slot.identity));
        self.shared.context.registry.journal(&[Event { detail: Some(warning.clone()), ..event }]);
        let _ = self.shared.context.registry.add_warning(&self.slot.identity.id, &warning);
        self.tell(format!("warning: {warning}"));
    }

    async fn run_once(&mut self) -> Result<Outcome, Outcome> {
        let (mut running, entry) = self.start().await?;
        let run = match self.pass_on_lease(&entry).await {
            Ok(true) => self.attend(&mut running, entry).await,
            Ok(false) => Ok(Run::Ended(Reason::Used)),
            Err(error) => Err(error),
        };
        let status = match (&run, &self.instance) {
            (Ok(Run::Exited { status, .. }), _) => Some(*status),
            (_, Some(instance)) if instance.process.is_dead() => Some(running.status().await),
            _ => None,
        };
        running.end().await;
        // Those were ended for having no holder.
        if !matches!(run, Ok(Run::Ended(Reason::Used | Reason::Idle))) {
            self.note_ending(match status {
                Some(Status::Known(code)) => End::Status(code),
                Some(Status::Unknown | Status::Unreported) => End::Unknown,
                None => End::Stopped,
            });
        }
        (self.reservation, self.instance) = (None, None);
        // Now that it is dead, its lease and its records can go, and its waiters learn of it.
        let context = self.shared.context;
        if let Ok(live) = context.live().await {
            let _ = context.arbiter.overview(&live).await;
        }
        context.tidy().await;
        Ok(Outcome(run?, None))
    }

    /// Leaves for its holder's verdict how the instance has ended.
    pub fn note_ending(&self, end: End) {
        let (Some(instance), registry) = (&self.instance, &self.shared.context.registry) else {
            return;
        };
        let output = self.log.conclude(registry, &self.slot.identity.id, instance.id());
        if end == End::Overdue || registry.has_accounts() {
            let _ = Ending::new(end, &output).write(registry, instance.id());
        }
    }

    /// Gives the successor in a restart its place in the lease, before anyone else can see it.
    /// False if that lease has ended, and the pool's next holder would find its saves.
    async fn pass_on_lease(&mut self, entry: &Entry) -> Result<bool> {
        self.has_holders_setup &= self.restart.is_some();
        let Some(Restarting { old, setup }) = self.restart.take() else { return Ok(true) };
        self.has_holders_setup |= setup.departs_from(self.shared.plan);
        let (context, plan) = (self.shared.context, self.shared.plan);
        let new = Instance::new(
            self.as_published(entry.clone()),
            entry.process.unwrap_or(context.process),
        );
        let (processes, successor) = ([old.process, new.process], LeasedInstance::of(&new).into());
        let step = Restart::Finish { processes, successor, now: Moment::now() };
        Ok(context.arbiter.restart(step).await? || plan.reset.is_none())
    }

    /// Whether anybody is left to start another instance for.
    pub async fn is_wanted(&self) -> Evidence {
        let arbiter = &self.shared.context.arbiter;
        match self.has_client().await {
            Evidence::No => arbiter.is_awaited(&self.slot.identity).await.into(),
            known => known,
        }
    }

    /// Whether the client that launched it is still there, or another is connected to it.
    pub async fn has_client(&self) -> Evidence {
        let (registry, id) = (&self.shared.context.registry, &self.slot.identity.id);
        match self.shared.plan.owner {
            Some(owner) if owner.is_dead() || registry.take_order(id, Order::Disown) => {
                self.has_user(None, Some(owner)).await
            }
            _ => Evidence::Yes,
        }
    }

    pub async fn has_user(&self, on: Option<InstanceId>, but: Option<Process>) -> Evidence {
        let (id, context) = (self.slot.identity.id.clone(), self.shared.context);
        context.files(move |it| it.registry.has_user(&id, on.as_ref(), but)).await.into()
    }
}

/// An error without the output that it quotes, which the log has already.
pub fn gist(error: &Error) -> String {
    let first = error.message.lines().next().unwrap_or_default();
    first.trim_end_matches(super::log::LAST_OUTPUT).chars().take(1000).collect()
}
