//! A command's turn: its lease, and its line in the instance's activity record.

use std::sync::Arc;
use std::time::Duration;

use super::{Client, Context, Held};
use crate::error::{Code, Error, Result};
use crate::lease::{Action, Activity, Blocked, Command, CommandId, Fence, Lease};
use crate::lease::{Leaving, Mutation, Purpose, Ticket};
use crate::platform::{Moment, Process};
use crate::registry::{Identity, Instance};
use crate::wire::LeaseKind;

/// Lets the record outlast the timeout that it stands for.
const SLACK: Duration = Duration::from_millis(200);

/// What a command asks of its turn.
#[derive(Clone, Copy)]
pub(super) struct Want<'a> {
    pub name: &'a str,
    /// It may run without the lease while nobody has asked for one.
    pub lease_optional: bool,
    pub alone: bool,
    /// How long the turn lasts unless it is extended.
    pub span: Duration,
}

/// While this exists the lease's TTL stands still, and the lease stays where it is.
pub(super) struct Turn {
    context: Context,
    instance: (Process, Identity),
    command: Command,
    pub lease: Option<Lease>,
    /// Keeps that lease from being released, if it is implicit.
    pub implicit: Option<Arc<Held>>,
    /// The scene that an earlier command under this lease opened or named.
    pub scene: Option<String>,
    /// `scene` as the turn began, so that a read beside a mutation does not put that back.
    found: Option<String>,
    pub force: bool,
    /// Whether a mutation that carried `force` has been answered.
    forced: bool,
    /// Whether the instance has answered during this turn.
    heard: bool,
}

impl<'a> Want<'a> {
    /// Under the lease, and with no other command running.
    pub fn alone(name: &'a str, span: Duration) -> Self {
        Self { name, lease_optional: false, alone: true, span }
    }
}

impl Turn {
    /// It exists before it has begun, so that dropping it also leaves the line.
    pub fn new(client: &Client, instance: &Instance, want: Want<'_>) -> Self {
        let command = Command {
            id: CommandId::random(),
            name: super::short(want.name),
            holder: client.name.clone(),
            sender: client.context.process,
            fence: None,
            alone: want.alone,
            until: Moment::default(),
            mutation: None,
        };
        Self::of(&client.context, instance, command)
    }

    pub fn is_for(&self, want: Want<'_>) -> bool {
        self.command.alone == want.alone && self.command.name == super::short(want.name)
    }

    fn of(context: &Context, instance: &Instance, command: Command) -> Self {
        let (context, instance) =
            (context.clone(), (instance.process, instance.identity().clone()));
        let (lease, implicit, scene, found, force, forced, heard) = Default::default();
        Self { context, instance, command, lease, implicit, scene, found, force, forced, heard }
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
            Some((Self::of(&context, &of, orphan), fence))
        });
        adopted.await.ok()?
    }

    async fn act(&self, action: Action) -> Result<Result<Activity, Blocked>> {
        let acted = self.context.arbiter.act((self.instance.0, &self.instance.1), action).await?;
        Ok(acted.outcome.map(|_| acted.record))
    }

    /// Begins under `lease`, or takes a place in line.
    pub async fn enter(
        &mut self,
        lease: Option<Lease>,
        span: Duration,
        ticket: Ticket,
    ) -> Result<Result<Activity, Blocked>> {
        self.command.until = Moment::now() + span + SLACK;
        self.command.fence = lease.as_ref().map(|lease| lease.fence);
        if let Some(lease) = &lease {
            self.command.holder.clone_from(&lease.terms.holder);
        }
        self.lease = lease;
        let entered = self.act(Action::Enter(self.command.clone(), ticket)).await?;
        if let Ok(record) = &entered {
            self.scene = record.scene.clone().filter(|_| self.lease.is_some());
            (self.found, self.force) = (self.scene.clone(), record.force);
        }
        Ok(entered)
    }

    pub fn fence(&self) -> Option<Fence> {
        self.command.fence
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
            scene: (self.scene != self.found).then(|| self.scene.take()),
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
