//! One request on its way to an instance, and the one loop in which it is tried again.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::orphans::{Asker, Questions};
use super::turn::{Turn, Want};
use super::{Ask, Caller, Client, Contact, Held, Progress};
use crate::arbiter;
use crate::error::{Code, Error, Result};
use crate::lease::{Action, Activity, Blocked, Command, Fence, Lease, Purpose, Ticket};
use crate::platform::{Bell, Moment};
use crate::registry::Instance;

/// A command in line is rung when its turn comes, except by a sender that died.
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// After the instance itself has said "not now", or has taken no connection.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(20);
/// How often it tries again without a pause, and past its wait, when an obstacle seems gone.
const TRIES_AT_ONCE: u8 = 8;

/// An instance, and the explicit lease on it that the client has presented or remembers.
#[derive(Clone, Debug)]
pub struct Target {
    pub instance: Instance,
    pub lease: Option<Lease>,
}

pub struct Errand<'a> {
    pub(super) client: &'a Client,
    pub(super) target: &'a Target,
    pub(super) contact: Contact<'a>,
    pub(super) progress: Progress<'a>,
    arrived: Moment,
    /// The end of its wait for the lease, for its turn and for the instance to listen.
    pub(super) until: Moment,
    /// It has tried to do without the lease, and may not.
    pub(super) needs_lease: bool,
    /// Keeps its place among the instance's commands from one attempt to the next.
    in_line: Option<Turn>,
    bell: Option<Bell>,
    pause: Duration,
    tries_at_once: Range<u8>,
    was_away: bool,
}

/// Why an attempt gave no answer. After all but the last, nothing has run.
#[derive(derive_more::From)]
pub(super) enum Setback {
    /// It went by something that has turned out otherwise.
    Again,
    /// The command of another sender comes first.
    Behind(Box<Command>),
    /// The lease is changing hands. The flag says that this seems to be over.
    Gate(bool),
    NotNow(Error),
    NoConnection(Error),
    #[from]
    Final(Error),
}

impl Setback {
    /// For an error from before anything was sent.
    pub fn early(error: Error) -> Self {
        if error.code == Code::Unreachable { Self::NoConnection(error) } else { Self::Final(error) }
    }
}

impl<'a> Errand<'a> {
    /// For a request that `arrived` at that moment, and may `wait` so long from then.
    pub fn new(
        client: &'a Client,
        target: &'a Target,
        arrived: Moment,
        wait: Duration,
        progress: Progress<'a>,
    ) -> Self {
        Self {
            client,
            target,
            contact: client.contact(&target.instance),
            progress,
            arrived,
            until: arrived + wait,
            needs_lease: false,
            in_line: None,
            bell: None,
            pause: Duration::from_millis(1),
            tries_at_once: 0..TRIES_AT_ONCE,
            was_away: false,
        }
    }

    /// One that waits for nobody.
    pub fn at_once(client: &'a Client, target: &'a Target) -> Self {
        Self::new(client, target, Moment::now(), Duration::ZERO, &|_| ())
    }

    /// Makes sure that the client has the instance now, in order to end it.
    pub async fn take_over(self) -> Result<()> {
        // Not alone: a mutation of its own that hangs is a good reason to end a game.
        let want = Want { alone: false, ..Want::alone("stop", Duration::ZERO) };
        self.persist(|errand| errand.take_turn(want, errand.progress).boxed()).await.map(drop)
    }

    /// Repeats `attempt` until it has succeeded, has failed for good, or the wait is over.
    pub(super) async fn persist<T>(
        mut self,
        attempt: impl for<'e> Fn(&'e mut Self) -> BoxFuture<'e, Result<T, Setback>>,
    ) -> Result<T> {
        let (context, instance) = (&self.client.context, &self.target.instance);
        let mut questions = Questions::default();
        loop {
            let setback = match questions.during(attempt(&mut self)).await {
                Ok(done) => return Ok(done),
                Err(setback) => setback,
            };
            let (error, seems_gone) = match setback {
                Setback::Again => continue,
                Setback::Final(error) => return Err(error),
                Setback::NotNow(error) => (error, false),
                Setback::NoConnection(error) => (self.check_is_away(error).await?, false),
                Setback::Gate(seems_gone) => {
                    (busy(format!("{instance} is about to pass to another client")), seems_gone)
                }
                Setback::Behind(other) => {
                    let asker = Asker::Command(self.in_line.as_ref().and_then(Turn::fence));
                    let orphans = Vec::from_iter(other.is_orphan().then(|| instance.clone()));
                    let what = format!("{:?} of {}", other.name, other.holder);
                    let is_over = questions.ask(self.client, orphans, asker, Some(self.until));
                    (busy(format!("{instance} is busy with {what}")), is_over.await)
                }
            };
            // A lease outlives one of several instances, whose gate is then never opened again.
            if context.is_dead(instance.process) {
                return Err(context.gone(instance.identity()).await);
            }
            if seems_gone && self.tries_at_once.next().is_some() {
                continue;
            }
            if self.until <= Moment::now() {
                return Err(error);
            }
            tokio::select! {
                () = self.rest(&error) => {}
                true = questions.any_is_idle() => {}
            }
        }
    }

    async fn rest(&mut self, obstacle: &Error) {
        if self.in_line.is_none() {
            return tokio::time::sleep(PAUSE_AFTER_REFUSAL).await;
        }
        if self.pause == Duration::from_millis(32) {
            (self.progress)(&format!("waiting: {obstacle}"));
        }
        let pause = self.pause.min(self.until.left());
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        self.bell.get_or_insert_with(Bell::new).wait(pause).await;
    }

    /// Fails with `error` unless the instance is reloading, and there is time to wait for it.
    async fn check_is_away(&mut self, error: Error) -> Result<Error> {
        let (context, instance) = (&self.client.context, &self.target.instance);
        // If it was away, it may have come back since the attempt.
        let is_away = self.contact.is_away().await?;
        let was_away = std::mem::replace(&mut self.was_away, is_away);
        let has_waited_enough = self.arrived < self.until && self.until <= Moment::now();
        if has_waited_enough || !(is_away || was_away) {
            // One in another network namespace may answer other clients well enough.
            if !instance.is_in_doubt() {
                context.arbiter.note_silence(instance, true);
                arbiter::flush().await;
            }
            return Err(error);
        }
        if !was_away && Moment::now() < self.until {
            (self.progress)(&format!("waiting for {instance} to listen again"));
        }
        self.touch_implicit().await;
        if let Some(lease) = &self.target.lease {
            context.hold_on(lease).await?;
        }
        Ok(error)
    }

    /// Gets the lease, if the target has none, and then enters the instance's record. `queued`
    /// hears of a wait for the lease.
    pub(super) async fn take_turn(
        &mut self,
        want: Want<'_>,
        queued: Progress<'_>,
    ) -> Result<Turn, Setback> {
        let (client, Target { instance, lease }) = (self.client, self.target);
        let kept = self.in_line.take().filter(|turn| turn.is_for(want));
        let mut turn = kept.unwrap_or_else(|| Turn::new(client, instance, want));
        turn.implicit = match lease {
            Some(_) => None,
            None if want.lease_optional && !self.needs_lease => client.leases.implicit(instance),
            None => Some(self.implicit_lease(queued).await?),
        };
        let lease = lease.as_ref().or(turn.implicit.as_deref().map(|it| &it.lease)).cloned();
        let bell = self.bell.as_ref().and_then(Bell::port);
        let entered = turn.enter(lease, want.span, Ticket { arrived: self.arrived, bell });
        let setback = match (entered.await?, &turn.lease) {
            (Ok(record), _) => {
                turn.fence().inspect(|&own| self.tell_who_drove(&record, own));
                record.notice.into_iter().for_each(|notice| client.notify(notice));
                return Ok(turn);
            }
            (Err(Blocked::Behind(other)), _) => Setback::Behind(other),
            (Err(Blocked::Gate), Some(lease)) => Setback::Gate(self.ask_the_table(lease).await?),
            (Err(Blocked::Gate), None) => {
                self.needs_lease = true;
                Setback::Again
            }
        };
        self.in_line = Some(turn);
        Err(setback)
    }

    /// After the gate was shut to `lease`: whether it is worth trying again at once.
    async fn ask_the_table(&self, lease: &Lease) -> Result<bool> {
        let (context, instance) = (&self.client.context, &self.target.instance);
        if self.target.lease.is_some() {
            return context.confirm(lease).await.map(|()| true);
        }
        if context.arbiter.stands(lease).await? {
            let gate = context.arbiter.activity(instance.process).await?.gate;
            return Ok(gate.closes_at.is_none_or(|at| Moment::now() < at));
        }
        let is_lost = |held: &mut Arc<Held>| held.lease.fence == lease.fence;
        self.client.leases.on(instance, |implicit| implicit.held.take_if(is_lost));
        Ok(true)
    }

    async fn implicit_lease(&self, queued: Progress<'_>) -> Result<Arc<Held>> {
        let (Client { context, leases, .. }, instance) = (self.client, &self.target.instance);
        let asking = leases.on(instance, |implicit| implicit.asking.clone());
        // Past its wait, a command asks for itself, and so learns who is in the way.
        let _one_at_a_time = tokio::time::timeout(self.until.left(), asking.lock()).await;
        if let Some(held) = leases.implicit(instance) {
            return Ok(held);
        }
        if let Some(held) = self.client.resume_kept(instance).await? {
            return Ok(held);
        }
        let ask = Ask::only(instance, Purpose::Implicit, self.until.left(), context);
        let is_named = self.client.caller == Caller::NamedShell;
        let granted = tokio::select! {
            biased;
            granted = self.client.queue_implicit(ask, instance.identity().kind, queued) => granted,
            kept = self.client.await_kept(instance), if is_named => return kept,
        };
        match granted {
            Ok(held) => Ok(leases.keep_implicit(instance, held)),
            Err(error) if error.code != Code::NoInstance => Err(error),
            Err(_) => Err(context.gone(instance.identity()).await),
        }
    }

    /// A command that needed no lease still restarts the TTL, or learns that the lease has moved.
    pub(super) async fn touch_implicit(&self) {
        let (Client { context, leases, .. }, instance) = (self.client, &self.target.instance);
        let seat = (instance.process, instance.identity());
        if let Some(fence) = leases.implicit(instance).map(|held| held.lease.fence)
            && let Ok(acted) = context.arbiter.act(seat, Action::Renew(fence)).await
            && acted.outcome.is_err()
        {
            self.tell_who_drove(&acted.record, fence);
        }
    }

    /// Tells a displaced client who has held the instance since it did. `own` is its present fence.
    fn tell_who_drove(&self, seen: &Activity, own: Fence) {
        let (client, instance) = (self.client, &self.target.instance);
        // A holder that is still there may go on driving, so it stays news.
        let past = seen.drivers.iter().map(|it| it.0).rfind(|&it| Some(it) != seen.gate.fence);
        let told =
            client.leases.on(instance, |it| it.last_fence.replace(own.max(past.unwrap_or(own))));
        let is_news = |fence: Fence| told.is_some_and(|told| fence > told) && fence != own;
        let others =
            seen.drivers.iter().filter(|(fence, name)| is_news(*fence) && *name != client.name);
        let mut others: Vec<_> = others.map(|(_, name)| name.as_str()).collect();
        others.dedup();
        if !others.is_empty() {
            let others = others.join(", ");
            client.notify(format!(
                "{others} drove {instance} since your last command, so its state may have changed"
            ));
        }
    }
}

fn busy(obstacle: String) -> Error {
    let hint = "try again or wait longer; `gmcp lease break` frees it by force";
    Code::Busy.error(obstacle).hint(hint)
}
