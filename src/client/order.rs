//! Keeping one client's requests in the order in which they arrived.
//!
//! A request waits only for earlier ones, and only for those that concern one of its instances.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;

use super::Progress;
use crate::error::{Code, Result};
use crate::platform::{Moment, Process};
use crate::sync::lock;

/// How long a command that has been sent holds back a request that may run beside it. A read may
/// watch a long mutation, or wait for what a later one does, so neither waits for the other's end.
/// Time does not show that it has begun; see [`Place::joins_a_command`].
const HEAD_START: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A command that needs a turn to itself, or whose class is not known yet.
    Write,
    Read,
    /// A read outside any lease. It does not wait for a command that waits for another client.
    FreeRead,
    /// It may change which instance and which lease the client's later commands mean.
    Acquire,
    Release,
    /// It may change which instance they mean, to any.
    Connect,
    /// It waits for no other request, and none waits for it.
    Aside,
}

#[derive(Clone)]
enum Stage {
    Ready,
    /// It waits for another client, in these words.
    Queued(String),
    Sent(Moment),
}

struct Arrival {
    role: Role,
    name: String,
    /// `None` until they are known.
    instances: Option<Vec<Process>>,
    stage: Stage,
    /// Since when no earlier request of its client has held it back.
    since: Moment,
}

/// A client's requests that are under way.
#[derive(Default)]
pub struct Arrivals {
    all: Mutex<BTreeMap<u64, Arrival>>,
    changed: Notify,
}

/// A request's place among them, until this is dropped.
pub struct Place {
    arrivals: Arc<Arrivals>,
    number: u64,
}

impl Arrivals {
    /// Call this before the request's first `await`.
    pub fn arrive(self: &Arc<Self>, role: Role, name: &str) -> Place {
        let mut all = lock(&self.all);
        let number = all.last_key_value().map_or(0, |(last, _)| last + 1);
        let (name, since) = (super::short(name), Moment::now());
        all.insert(number, Arrival { role, name, instances: None, stage: Stage::Ready, since });
        Place { arrivals: Arc::clone(self), number }
    }
}

impl Role {
    fn is_command(self) -> bool {
        matches!(self, Self::Write | Self::Read | Self::FreeRead)
    }
}

impl Arrival {
    fn shares_an_instance(&self, later: &Self) -> bool {
        match (&self.instances, &later.instances) {
            (Some(own), Some(theirs)) => own.iter().any(|instance| theirs.contains(instance)),
            _ => self.role != Role::Connect,
        }
    }

    /// Until when it holds back a later request, if it is a command on the same instance.
    fn holds_back(&self, later: &Self) -> Option<Moment> {
        use Role::{FreeRead, Read, Write};
        match (self.role, &self.stage, later.role) {
            _ if !self.role.is_command() || !self.shares_an_instance(later) => None,
            (Read | FreeRead, _, Read | FreeRead) | (_, Stage::Queued(_), FreeRead) => None,
            (Write, _, Write) | (_, Stage::Ready | Stage::Queued(_), _) => Some(Moment::NEVER),
            (_, Stage::Sent(at), _) => Some(*at + HEAD_START),
        }
    }
}

impl Place {
    pub fn concerns(&self, instances: Vec<Process>) {
        self.change(|own| own.instances = Some(instances));
    }

    /// Its place in the queue, which does not depend on how long its files took to read.
    pub fn since(&self) -> Option<Moment> {
        lock(&self.arrivals.all).get(&self.number).map(|own| own.since)
    }

    pub fn set_role(&self, role: Role) {
        self.change(|own| own.role = role);
    }

    /// Tells `progress`, and the requests behind this one, that it waits for another client.
    pub fn mark_queued(&self, news: &str, progress: Progress<'_>) {
        self.change(|own| own.stage = Stage::Queued(news.into()));
        progress(news);
    }

    /// The name of an earlier command on its instance that waits for the lease.
    pub(super) fn queued_ahead(&self) -> Option<String> {
        let is_queued = |earlier: &Arrival, own: &Arrival| {
            let waits = earlier.role == Role::Write && matches!(earlier.stage, Stage::Queued(_));
            (waits && earlier.shares_an_instance(own)).then_some(Moment::NEVER)
        };
        self.first_in_the_way(is_queued).map(|(_, name, _)| name)
    }

    /// Whether it is about to run beside an earlier command that has not been answered. The two
    /// have a connection each, and a game that has stalled may read either first.
    pub(super) fn joins_a_command(&self) -> bool {
        let is_sent = |it: &Arrival, own: &Arrival| it.holds_back(own).and(Some(Moment::NEVER));
        self.first_in_the_way(is_sent).is_some()
    }

    /// Whether an earlier request for a lease is under way.
    pub fn follows_an_acquire(&self) -> bool {
        self.first_in_the_way(|it, _| (it.role == Role::Acquire).then_some(Moment::NEVER)).is_some()
    }

    pub(super) fn mark_ready(&self) {
        self.change(|own| own.stage = Stage::Ready);
    }

    pub(super) fn mark_sent(&self) {
        self.change(|own| own.stage = Stage::Sent(Moment::now()));
    }

    fn change(&self, change: impl FnOnce(&mut Arrival)) {
        lock(&self.arrivals.all).entry(self.number).and_modify(change);
        self.arrivals.changed.notify_waiters();
    }

    /// Waits for the earlier requests that decide which instance the client is attached to.
    pub async fn after_attaching(&self, until: Moment, progress: Progress<'_>) -> Result<()> {
        let attaches = |earlier: &Arrival| matches!(earlier.role, Role::Acquire | Role::Connect);
        self.wait(until, progress, |it, _| attaches(it).then_some(Moment::NEVER)).await
    }

    /// Waits for the earlier requests that decide which lease the client has on its instances.
    /// One that has been given a handle waits only for releases.
    pub async fn after_leasing(
        &self,
        has_handle: bool,
        until: Moment,
        progress: Progress<'_>,
    ) -> Result<()> {
        let holds_back = |earlier: &Arrival, own: &Arrival| {
            let matters = match earlier.role {
                Role::Acquire if own.role == Role::Release => {
                    !has_handle && !matches!(earlier.stage, Stage::Queued(_))
                }
                Role::Acquire => !has_handle,
                role => role == Role::Release,
            };
            (matters && earlier.shares_an_instance(own)).then_some(Moment::NEVER)
        };
        self.wait(until, progress, holds_back).await
    }

    /// Waits for the earlier commands on its instances.
    pub async fn after_commands(&self, until: Moment, progress: Progress<'_>) -> Result<()> {
        self.wait(until, progress, Arrival::holds_back).await
    }

    /// `holds_back` says until when an earlier request stands before this one.
    async fn wait(
        &self,
        until: Moment,
        progress: Progress<'_>,
        holds_back: impl Fn(&Arrival, &Arrival) -> Option<Moment>,
    ) -> Result<()> {
        // A request that will not wait for other clients still lets the one before it start.
        let until = until.max(Moment::now() + 2 * HEAD_START);
        let mut told = None;
        loop {
            let changed = self.arrivals.changed.notified();
            let Some((passes_at, name, stage)) = self.first_in_the_way(&holds_back) else {
                return Ok(());
            };
            let news = if let Stage::Queued(news) = stage { Some(news) } else { None };
            if until <= Moment::now() {
                let why = news.map(|news| format!(", {news}")).unwrap_or_default();
                return Err(Code::Busy
                    .error(format!("this client is busy with its earlier {name:?}{why}"))
                    .hint("nothing ran; try again or wait longer"));
            }
            if let Some(news) = news.filter(|news| told.as_ref() != Some(news)) {
                progress(told.insert(news));
            }
            let _ = tokio::time::timeout(passes_at.min(until).left(), changed).await;
            lock(&self.arrivals.all).entry(self.number).and_modify(|it| it.since = Moment::now());
        }
    }

    fn first_in_the_way(
        &self,
        holds_back: impl Fn(&Arrival, &Arrival) -> Option<Moment>,
    ) -> Option<(Moment, String, Stage)> {
        let (all, now) = (lock(&self.arrivals.all), Moment::now());
        let own = all.get(&self.number)?;
        all.range(..self.number).find_map(|(_, earlier)| {
            let passes_at = holds_back(earlier, own).filter(|&at| now < at)?;
            Some((passes_at, earlier.name.clone(), earlier.stage.clone()))
        })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        lock(&self.arrivals.all).remove(&self.number);
        self.arrivals.changed.notify_waiters();
    }
}
