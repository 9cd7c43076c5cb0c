//! A command's turn: its lease, and its line in the instance's activity record.

use std::time::Duration;

use super::{Ask, Client, Context, Progress, Target, Wait};
use crate::error::{Code, Error, Result};
use crate::lease::{Activity, Blocked, Command, CommandId, Fence, Lease, Mutation, Need, Purpose};
use crate::platform::{Moment, Process, patiently, patiently_blocking};
use crate::registry::{Facts, Filter, Instance};

/// Lets the record outlast the timeout that it stands for.
const SLACK: Duration = Duration::from_millis(200);

/// What a command asks of its turn.
#[derive(Clone, Copy)]
pub(super) struct Want<'a> {
    pub name: &'a str,
    /// It may run without the lease while nobody has asked for one.
    pub lease_optional: bool,
    pub alone: bool,
    /// How long it may take, for one that is not `alone`. That saves extending its turn.
    pub timeout: Duration,
    pub until: Moment,
}

/// While this exists the lease's TTL stands still, and the lease stays where it is.
pub(super) struct Turn {
    context: Context,
    instance: (Process, Facts),
    command: Command,
    lease: Option<Lease>,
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
    pub fn alone(name: &'a str, until: Moment) -> Self {
        Self { name, lease_optional: false, alone: true, timeout: Duration::ZERO, until }
    }
}

impl Client {
    /// Waits for the lease, if the target has none, and then for the instance's last mutation.
    pub(super) async fn take_turn(
        &self,
        target: &Target,
        mut want: Want<'_>,
        progress: Progress<'_>,
    ) -> Result<Turn> {
        let instance = &target.instance;
        let span = want.timeout.max(self.context.settings.connect_timeout());
        let mut pause = Duration::from_millis(1);
        loop {
            let lease = match &target.lease {
                Some(lease) => Some(lease.clone()),
                None if want.lease_optional => self.kept_implicit(instance),
                None => Some(self.implicit(instance, want.until, progress).await?),
            };
            let command = Command {
                id: CommandId::random(),
                name: super::short(want.name),
                holder: lease.as_ref().map_or(&self.name, |lease| &lease.terms.holder).clone(),
                sender: self.context.process,
                fence: lease.as_ref().map(|lease| lease.fence),
                alone: want.alone,
                until: Moment::now() + span + SLACK,
                mutation: None,
            };
            let record = (instance.process, instance.facts());
            let enter = |activity: &mut Activity, now| {
                activity.enter(&command, now)?;
                let notice = activity.notice.take_if(|_| command.fence.is_some());
                Ok(Activity { notice, ..activity.clone() })
            };
            let obstacle =
                match (patiently(|| self.context.leases.update(record, enter)).await?, lease) {
                    (Ok(activity), lease) => {
                        return Ok(self.begin(instance, command, lease, activity));
                    }
                    (Err(Blocked::Behind(other)), lease) => {
                        let own = lease.map(|lease| lease.fence);
                        if other.is_orphan()
                            && self.ask_after_orphan(instance, Some(own), Some(want.until)).await
                        {
                            continue;
                        }
                        format!("{instance} is busy with {:?} of {}", other.name, other.holder)
                    }
                    (Err(Blocked::Gate), None) => {
                        want.lease_optional = false;
                        continue;
                    }
                    (Err(Blocked::Gate), Some(lease)) => {
                        if self.recheck(target, &lease).await? {
                            continue;
                        }
                        format!("{instance} is about to pass to another client")
                    }
                };
            if instance.process.is_dead() {
                return Err(self.context.gone(instance.facts()));
            }
            if want.until <= Moment::now() {
                let hint = "try again or wait longer; `gmcp lease break` frees it by force";
                return Err(Code::Busy.error(obstacle).hint(hint));
            }
            if pause == Duration::from_millis(32) {
                progress(&format!("waiting: {obstacle}"));
            }
            tokio::time::sleep(pause.min(want.until.left())).await;
            pause = (pause * 2).min(Duration::from_millis(50));
        }
    }

    /// Makes sure that this client has the instance now, in order to end it.
    pub async fn take_over(&self, target: &Target) -> Result<()> {
        // Not alone: a mutation of its own that hangs is a good reason to end a game.
        let want = Want { alone: false, ..Want::alone("stop", Moment::now()) };
        self.take_turn(target, want, &|_| ()).await.map(drop)
    }

    /// The gate was shut, so asks the table. True if it is worth trying again at once.
    async fn recheck(&self, target: &Target, lease: &Lease) -> Result<bool> {
        if target.lease.is_some() {
            return patiently(|| self.context.confirm(lease)).await.map(|()| true);
        }
        if patiently(|| self.context.stands(lease)).await? {
            let gate = self.context.leases.activity(target.instance.process).gate;
            return Ok(gate.closes_at.is_none_or(|at| Moment::now() < at));
        }
        let is_lost = |held: &mut super::Held| held.lease.fence == lease.fence;
        let lost = self.with_tie(&target.instance, |tie| tie.implicit.take_if(is_lost));
        lost.into_iter().for_each(super::Held::leave_standing);
        Ok(true)
    }

    pub(super) fn kept_implicit(&self, instance: &Instance) -> Option<Lease> {
        self.with_tie(instance, |tie| tie.implicit.as_ref().map(|held| held.lease.clone()))
    }

    async fn implicit(
        &self,
        instance: &Instance,
        until: Moment,
        progress: Progress<'_>,
    ) -> Result<Lease> {
        let asking = self.with_tie(instance, |tie| tie.asking.clone());
        // Past its wait, a command asks for itself, and so learns who is in the way.
        let _one_at_a_time = tokio::time::timeout(until.left(), asking.lock()).await;
        if let Some(lease) = self.kept_implicit(instance) {
            return Ok(lease);
        }
        let ask = Ask {
            needs: vec![Need { filter: Filter::only(instance), count: 1 }],
            purpose: Purpose::Implicit,
            ttl: None,
            tied_to: Some(self.context.process),
            wait: Wait::ForTurnUpTo(until.left()),
        };
        let held = self.queue_for(ask, progress).await.map_err(|error| match error.code {
            Code::NoInstance => self.context.gone(instance.facts()),
            _ => error,
        })?;
        let lease = held.lease.clone();
        self.with_tie(instance, |tie| tie.implicit = Some(held));
        Ok(lease)
    }

    fn begin(
        &self,
        instance: &Instance,
        command: Command,
        lease: Option<Lease>,
        seen: Activity,
    ) -> Turn {
        if let Some(own) = command.fence {
            self.tell_who_drove(instance, &seen, own);
        }
        seen.notice.into_iter().for_each(|notice| self.notify(notice));
        let scene = seen.scene.filter(|_| lease.is_some());
        Turn {
            context: self.context.clone(),
            instance: (instance.process, instance.facts().clone()),
            scene_found: scene.clone(),
            scene,
            force: seen.force,
            forced: false,
            heard: false,
            command,
            lease,
        }
    }

    /// Tells a displaced client who has held the instance since it did. `own` is its present fence.
    pub(super) fn tell_who_drove(&self, instance: &Instance, seen: &Activity, own: Fence) {
        // A holder that is still there may go on driving, so it stays news.
        let past = seen.drivers.iter().map(|it| it.0).rfind(|&it| Some(it) != seen.gate.fence);
        let told =
            self.with_tie(instance, |tie| tie.last_fence.replace(own.max(past.unwrap_or(own))));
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

    /// Asks the instance whether a mutation that nobody listens for is over, and clears it if so.
    /// `own` is the asker's fence if it is about to run a command; a waiter has none yet.
    pub(super) async fn ask_after_orphan(
        &self,
        instance: &Instance,
        own: Option<Option<Fence>>,
        until: Option<Moment>,
    ) -> bool {
        const AT_LEAST: Duration = Duration::from_millis(250);
        const AT_MOST: Duration = Duration::from_secs(1);
        let record = (instance.process, instance.facts());
        let adopted = self.context.leases.update(record, |it, _| it.adopt(self.context.process));
        let Ok(Some(command)) = adopted else {
            return false;
        };
        // Above the orphan's, so that its request can never run if it is still in a buffer.
        let fence = own.unwrap_or(command.fence.map(|fence| Fence(fence.0.saturating_add(1))));
        let patience =
            until.map_or(AT_MOST, Moment::left).clamp(AT_LEAST, AT_MOST).min(command.until.left());
        let mut turn =
            self.begin(instance, Command { fence: None, ..command }, None, Activity::default());
        let status =
            async { self.dial_for_status(instance).await?.status(fence.map(|it| it.0)).await };
        let idle = matches!(tokio::time::timeout(patience, status).await, Ok(Ok(it)) if !it.busy);
        if idle {
            turn.answered();
        }
        idle
    }
}

impl Turn {
    pub fn fence(&self) -> Option<u64> {
        self.command.fence.map(|fence| fence.0)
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
        let record = (self.instance.0, &self.instance.1);
        let enter =
            || self.context.leases.update(record, |activity, now| activity.enter(&next, now));
        let mut entered = patiently(enter).await?;
        if let (Err(Blocked::Gate), Some(lease)) = (&entered, &self.lease) {
            patiently(|| self.context.confirm(lease)).await?;
            entered = patiently(enter).await?;
        }
        entered.map_err(|_| overtaken(&self.instance.1))?;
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
        let Command { id, fence, mutation, .. } = &self.command;
        let end = |activity: &mut Activity, now| {
            if mutation.is_some() {
                // The TTL has stood still until now.
                fence.map(|fence| activity.renew(fence, now));
                return activity.abandon(id);
            }
            if activity.commands.iter().any(|running| running.id == *id) {
                activity.force &= !self.forced;
            }
            activity.leave(id, now);
            if fence.is_some() && activity.gate.fence == *fence && self.scene != self.scene_found {
                activity.scene.clone_from(&self.scene);
            }
            if self.heard {
                activity.silent_at = None;
            }
        };
        let record = (self.instance.0, &self.instance.1);
        if let Err(error) = patiently_blocking(|| self.context.leases.update(record, end)) {
            tracing::warn!("a command is left to the watchdog: {error}");
        }
    }
}

fn overtaken(instance: &Facts) -> Error {
    Code::Busy
        .error(format!("this command stalled before it was sent, and lost its turn on {instance}"))
        .hint("nothing ran; try again")
}
