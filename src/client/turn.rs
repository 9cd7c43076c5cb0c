//! A command's turn: its lease, and its line in the instance's activity record.

use std::sync::Arc;
use std::time::Duration;

use super::orphans::Questions;
use super::{Ask, Client, Context, Held, Progress, Target};
use crate::error::{Code, Error, Result};
use crate::lease::{Action, Activity, Blocked, Command, CommandId, Fence, Lease};
use crate::lease::{Leaving, Mutation, Purpose, Ticket};
use crate::platform::{Bell, Moment, Process};
use crate::registry::{Identity, Instance};
use crate::wire::LeaseKind;

/// Lets the record outlast the timeout that it stands for.
const SLACK: Duration = Duration::from_millis(200);
/// A command in line is rung when its turn comes, except by gmcp 0.1, or by a sender that died.
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// How often a command tries again without a pause, and past its wait, when an obstacle seems gone.
const TRIES_AT_ONCE: u8 = 8;

/// What a command asks of its turn.
#[derive(Clone, Copy)]
pub(super) struct Want<'a> {
    pub name: &'a str,
    /// It may run without the lease while nobody has asked for one.
    pub lease_optional: bool,
    pub alone: bool,
    /// How long the turn lasts unless it is extended.
    pub span: Duration,
    pub arrived: Moment,
    pub until: Moment,
}

/// While this exists the lease's TTL stands still, and the lease stays where it is.
pub(super) struct Turn {
    context: Context,
    instance: (Process, Identity),
    command: Command,
    lease: Option<Lease>,
    /// Keeps that lease from being released, if it is implicit.
    pub implicit: Option<Arc<Held>>,
    /// The scene that an earlier command under this lease opened or named.
    pub scene: Option<String>,
    /// `scene` as the turn began, so that a read beside a mutation does not put that back.
    scene_found: Option<String>,
    pub force: bool,
    /// Whether a mutation that carried `force` has been answered.
    forced: bool,
    /// Whether the instance has answered during this turn.
    heard: bool,
}

impl<'a> Want<'a> {
    /// Under the lease, and with no other command running.
    pub fn alone(name: &'a str, span: Duration, until: Moment) -> Self {
        Self { name, lease_optional: false, alone: true, span, arrived: Moment::now(), until }
    }
}

impl Client {
    /// Waits for the lease, if the target has none, and then for the commands that came before.
    pub(super) async fn take_turn(
        &self,
        target: &Target,
        mut want: Want<'_>,
        progress: Progress<'_>,
    ) -> Result<Turn> {
        let instance = &target.instance;
        let command = Command {
            id: CommandId::random(),
            name: super::short(want.name),
            holder: self.name.clone(),
            sender: self.context.process,
            fence: None,
            alone: want.alone,
            until: Moment::default(),
            mutation: None,
        };
        // It exists before it has begun, so that dropping this future leaves the record.
        let mut turn = Turn::new(&self.context, instance, command);
        let (mut bell, mut pause) = (None::<Bell>, Duration::from_millis(1));
        let (mut tries_at_once, mut questions) = (0..TRIES_AT_ONCE, Questions::default());
        loop {
            turn.implicit = match &target.lease {
                Some(_) => None,
                None if want.lease_optional => self.kept_implicit(instance),
                None => {
                    Some(questions.during(self.implicit(instance, want.until, progress)).await?)
                }
            };
            turn.lease =
                target.lease.as_ref().or(turn.implicit.as_deref().map(Held::lease)).cloned();
            let ticket = Ticket { arrived: want.arrived, bell: bell.as_ref().and_then(Bell::port) };
            let (obstacle, seems_gone) = match (turn.enter(want.span, ticket).await?, &turn.lease) {
                (Ok(record), _) => return Ok(self.begin(instance, turn, record)),
                (Err(Blocked::Behind(other)), _) => {
                    let (own, until) = (Some(turn.command.fence), Some(want.until));
                    let is_over = other.is_orphan()
                        && questions.ask(self, vec![instance.clone()], own, until).await;
                    (
                        format!("{instance} is busy with {:?} of {}", other.name, other.holder),
                        is_over,
                    )
                }
                (Err(Blocked::Gate), None) => {
                    want.lease_optional = false;
                    continue;
                }
                (Err(Blocked::Gate), Some(lease)) => {
                    let is_open = self.recheck(target, lease).await?;
                    (format!("{instance} is about to pass to another client"), is_open)
                }
            };
            // A lease outlives one of several instances, whose gate is then never opened again.
            if self.context.is_dead(instance.process) {
                return Err(self.context.gone(instance.identity()));
            }
            if seems_gone && tries_at_once.next().is_some() {
                continue;
            }
            if want.until <= Moment::now() {
                let hint = "try again or wait longer; `gmcp lease break` frees it by force";
                return Err(Code::Busy.error(obstacle).hint(hint));
            }
            if pause == Duration::from_millis(32) {
                progress(&format!("waiting: {obstacle}"));
            }
            tokio::select! {
                _ = bell.get_or_insert_with(Bell::new).wait(pause.min(want.until.left())) => {}
                true = questions.any_is_idle() => {}
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Makes sure that this client has the instance now, in order to end it.
    pub async fn take_over(&self, target: &Target) -> Result<()> {
        // Not alone: a mutation of its own that hangs is a good reason to end a game.
        let want = Want { alone: false, ..Want::alone("stop", Duration::ZERO, Moment::now()) };
        self.take_turn(target, want, &|_| ()).await.map(drop)
    }

    /// The gate was shut, so asks the table. True if it is worth trying again at once.
    async fn recheck(&self, target: &Target, lease: &Lease) -> Result<bool> {
        if target.lease.is_some() {
            return self.context.confirm(lease).await.map(|()| true);
        }
        if self.context.arbiter.stands(lease).await? {
            let gate = self.context.arbiter.activity(target.instance.process).await?.gate;
            return Ok(gate.closes_at.is_none_or(|at| Moment::now() < at));
        }
        let is_lost = |held: &mut Arc<Held>| held.lease.fence == lease.fence;
        self.with_state(&target.instance, |state| state.implicit.take_if(is_lost));
        Ok(true)
    }

    pub(super) fn kept_implicit(&self, instance: &Instance) -> Option<Arc<Held>> {
        self.with_state(instance, |state| state.implicit.clone())
    }

    async fn implicit(
        &self,
        instance: &Instance,
        until: Moment,
        progress: Progress<'_>,
    ) -> Result<Arc<Held>> {
        let asking = self.with_state(instance, |state| state.asking.clone());
        // Past its wait, a command asks for itself, and so learns who is in the way.
        let _one_at_a_time = tokio::time::timeout(until.left(), asking.lock()).await;
        if let Some(lease) = self.kept_implicit(instance) {
            return Ok(lease);
        }
        let ask = Ask::only(instance, Purpose::Implicit, until.left(), &self.context);
        let held = self.queue_for(ask, progress).await.map_err(|error| match error.code {
            Code::NoInstance => self.context.gone(instance.identity()),
            _ => error,
        })?;
        Ok(self.with_state(instance, |state| state.implicit.insert(held.into()).clone()))
    }

    fn begin(&self, instance: &Instance, mut turn: Turn, record: Activity) -> Turn {
        if let Some(own) = turn.command.fence {
            self.tell_who_drove(instance, &record, own);
            turn.scene_found.clone_from(&record.scene);
            turn.scene = record.scene;
        }
        if let Some(notice) = record.notice {
            self.notify(notice);
        }
        turn.force = record.force;
        turn
    }

    /// Tells a displaced client who has held the instance since it did. `own` is its present fence.
    pub(super) fn tell_who_drove(&self, instance: &Instance, seen: &Activity, own: Fence) {
        // A holder that is still there may go on driving, so it stays news.
        let past = seen.drivers.iter().map(|it| it.0).rfind(|&it| Some(it) != seen.gate.fence);
        let told =
            self.with_state(instance, |it| it.last_fence.replace(own.max(past.unwrap_or(own))));
        let is_news = |fence: Fence| told.is_some_and(|told| fence > told) && fence != own;
        let others =
            seen.drivers.iter().filter(|(fence, name)| is_news(*fence) && *name != self.name);
        let mut others: Vec<_> = others.map(|(_, name)| name.as_str()).collect();
        others.dedup();
        if !others.is_empty() {
            let others = others.join(", ");
            self.notify(format!(
                "{others} drove {instance} since your last command, so its state may have changed"
            ));
        }
    }
}

impl Turn {
    fn new(context: &Context, instance: &Instance, command: Command) -> Self {
        let (context, instance) =
            (context.clone(), (instance.process, instance.identity().clone()));
        let (lease, implicit, scene, scene_found, force, forced, heard) = Default::default();
        Self {
            context,
            instance,
            command,
            lease,
            implicit,
            scene,
            scene_found,
            force,
            forced,
            heard,
        }
    }

    /// Takes over the mutation of `instance` that nobody listens for, and gives its fence too.
    /// Unless the turn is [`answered`](Self::answered), it leaves an orphan again.
    pub async fn adopt_orphan(
        context: &Context,
        instance: &Instance,
    ) -> Option<(Self, Option<Fence>)> {
        // A task of its own, or a cancellation now would leave the orphan adopted and unattended.
        let (context, of) = (context.clone(), instance.clone());
        let adopted = tokio::spawn(async move {
            let adopt = Action::Adopt(context.process);
            let acted = context.arbiter.act((of.process, of.identity()), adopt).await.ok()?;
            let mut orphan = acted.outcome.ok()??;
            let fence = orphan.fence.take();
            Some((Self::new(&context, &of, orphan), fence))
        });
        adopted.await.ok()?
    }

    async fn act(&self, action: Action) -> Result<Result<Activity, Blocked>> {
        let acted = self.context.arbiter.act((self.instance.0, &self.instance.1), action).await?;
        Ok(acted.outcome.map(|_| acted.record))
    }

    async fn enter(&mut self, span: Duration, ticket: Ticket) -> Result<Result<Activity, Blocked>> {
        self.command.until = Moment::now() + span + SLACK;
        self.command.fence = self.lease.as_ref().map(|lease| lease.fence);
        if let Some(lease) = &self.lease {
            self.command.holder.clone_from(&lease.terms.holder);
        }
        self.act(Action::Enter(self.command.clone(), ticket)).await
    }

    pub fn fence(&self) -> Option<u64> {
        self.command.fence.map(|fence| fence.0)
    }

    pub fn lease_kind(&self) -> Option<LeaseKind> {
        match self.lease.as_ref()?.terms.purpose {
            Purpose::Explicit => Some(LeaseKind::Explicit),
            Purpose::Maintenance => Some(LeaseKind::Reset),
            Purpose::Implicit => None,
        }
    }

    /// Checks that the lease still stands, and keeps the turn for `span` more.
    pub async fn extend(&mut self, span: Duration) -> Result<()> {
        let until = Moment::now() + span;
        if !self.command.alone && until <= self.command.until {
            // Such a read needs no lease, so losing that since the turn began changes nothing.
            return Ok(());
        }
        self.advance(until + SLACK, None).await
    }

    /// The last check before a mutation is sent. From here on it keeps its place until it is
    /// answered or `deadline` has passed, whatever becomes of this process.
    pub async fn arm(&mut self, timeout: Duration, deadline: Duration) -> Result<()> {
        let now = Moment::now();
        let mutation = Mutation { sent_at: now, overdue_at: now + timeout, orphaned: false };
        self.advance(now + deadline, Some(mutation)).await
    }

    async fn advance(&mut self, until: Moment, mutation: Option<Mutation>) -> Result<()> {
        let next = Command { until, mutation, ..self.command.clone() };
        let mut advanced = self.act(Action::Advance(next.clone())).await?;
        if let (Err(Blocked::Gate), Some(lease)) = (&advanced, &self.lease) {
            self.context.confirm(lease).await?;
            advanced = self.act(Action::Advance(next.clone())).await?;
        }
        advanced.map_err(|_| overtaken(&self.instance.1))?;
        self.command = next;
        Ok(())
    }

    /// The instance has answered, so nothing of this turn is running in it.
    pub fn answered(&mut self) {
        self.heard = true;
        self.forced |= self.command.mutation.take().is_some() && self.force;
    }

    /// The mutation certainly did not run.
    pub fn unsent(&mut self) {
        self.command.mutation = None;
    }

    /// How long until the watchdog fires.
    pub fn left(&self) -> Duration {
        self.command.until.left()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let leaving = Leaving {
            id: self.command.id.clone(),
            fence: self.command.fence,
            unanswered: self.command.mutation.is_some(),
            forced: self.forced,
            heard: self.heard,
            scene: (self.scene != self.scene_found).then(|| self.scene.take()),
        };
        let instance = (self.instance.0, &self.instance.1);
        // Otherwise it never got as far as the record.
        if self.command.until != Moment::default() {
            drop(self.context.arbiter.act(instance, Action::Leave(leaving)));
        }
    }
}

fn overtaken(instance: &Identity) -> Error {
    Code::Busy
        .error(format!("this command stalled before it was sent, and lost its turn on {instance}"))
        .hint("nothing ran; try again")
}
