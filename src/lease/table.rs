//! The holders and the queue.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::platform::{BellPort, Moment, Process};
use crate::registry::{Cause, Filter, Identity, Instance, InstanceId, Pool, Resource};
use crate::text;

/// Whoever presents this acts as the holder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String")]
pub struct Handle(String);

impl Handle {
    pub fn random() -> Self {
        Self(text::random(32))
    }

    /// Enough to tell leases apart in the journal, and far too little to act with.
    pub fn tag(&self) -> String {
        self.0.chars().take(8).collect()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for Handle {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<&str> for Handle {
    fn from(text: &str) -> Self {
        Self(text.trim().into())
    }
}

/// Rises with every grant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fence(pub u64);

impl Fence {
    /// A moment before its grant. Grants within one tick of the clock count on ahead of it.
    pub fn granted_after(self) -> Moment {
        Moment(self.0.saturating_sub(100_000))
    }
}

/// Why a lease is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// It was asked for.
    Explicit,
    /// A command came without one.
    Implicit,
    /// A pool's supervisor resets the instance.
    #[serde(rename = "upkeep")]
    Maintenance,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub handle: Handle,
    pub holder: String,
    pub purpose: Purpose,
    /// Its holder was driving the instance already, so a pool treats it as an implicit lease.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continues: bool,
    /// The process whose death ends the lease.
    pub tied_to: Option<Process>,
}

impl Terms {
    /// Whether it goes on from where the last commands have left a pooled instance.
    pub fn takes_as_is(&self) -> bool {
        self.purpose == Purpose::Implicit || self.continues
    }

    pub fn needs_it_fresh(&self) -> bool {
        self.purpose == Purpose::Explicit && !self.continues
    }
}

/// One instance of a lease, or one [`Resource`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeasedInstance {
    #[serde(flatten)]
    pub identity: Identity,
    pub process: Process,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<InstanceId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<Pool>,
    /// The supervisor that is restarting it. While that lives, the lease neither ends nor lapses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restarted_by: Option<Process>,
    /// When it was first seen dead. Its activity has gone with it, and may have lasted until then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Moment>,
}

impl LeasedInstance {
    pub fn of(instance: &Instance) -> Self {
        let (identity, aliases) = (instance.identity().clone(), instance.aliases.clone());
        let (process, pool) = (instance.process, instance.entry.pool);
        Self { identity, process, aliases, pool, restarted_by: None, ended_at: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    #[serde(flatten)]
    pub terms: Terms,
    pub fence: Fence,
    pub ttl_ms: u64,
    pub granted_at: Moment,
    /// The resources, and then the instances in the order asked.
    pub seats: Vec<LeasedInstance>,
}

impl Lease {
    pub const DEFAULT_TTL: Duration = Duration::from_secs(8);

    pub fn handle(&self) -> &Handle {
        &self.terms.handle
    }

    pub fn ttl(&self) -> Duration {
        Duration::from_millis(self.ttl_ms)
    }

    /// Its seats without the resources.
    pub fn instances(&self) -> &[LeasedInstance] {
        &self.seats[self.resources().len()..]
    }

    pub fn resources(&self) -> &[LeasedInstance] {
        &self.seats[..self.seats.partition_point(|seat| Resource::is_key(seat.process))]
    }

    /// Of all its seats.
    pub fn processes(&self) -> impl Iterator<Item = Process> + Clone + '_ {
        self.seats.iter().map(|seat| seat.process)
    }

    pub fn is_restarting(&self, is_dead: impl Fn(Process) -> bool) -> bool {
        self.seats.iter().any(|seat| seat.restarted_by.is_some_and(|it| !is_dead(it)))
    }

    pub fn covers(&self, instance: Process) -> bool {
        self.processes().any(|process| process == instance)
    }
}

/// `count` instances that match `filter`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Need {
    pub filter: Filter,
    pub count: usize,
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(resource) = Resource::of(&self.filter) {
            return resource.fmt(f);
        }
        let plural = if self.count == 1 { "" } else { "s" };
        write!(f, "{} instance{plural}{}", self.count, self.filter)
    }
}

/// A request in the queue. Its grant has the same handle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiter {
    pub terms: Terms,
    /// The resources come first.
    pub needs: Vec<Need>,
    /// Without it, the longest that the granted instances publish, or the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_ms: Option<u64>,
    /// The process that waits.
    pub process: Process,
    pub bell: Option<BellPort>,
    /// Its place in the queue.
    pub since: Moment,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Moment>,
}

impl Waiter {
    pub fn resources(&self) -> impl Iterator<Item = Resource> + '_ {
        self.needs.iter().map_while(|need| Resource::of(&need.filter))
    }

    /// Its needs without the resources.
    pub fn instance_needs(&self) -> &[Need] {
        &self.needs[self.resources().count()..]
    }

    /// The places in `live` of whatever it could use.
    pub fn places(&self, live: &[Instance]) -> BTreeSet<usize> {
        self.needs.iter().flat_map(|need| need.filter.places(live)).collect()
    }

    /// Whether it could have part of what it asks for, and have to wait for the rest.
    pub fn is_large(&self) -> bool {
        self.needs.len() > 1 || self.needs.iter().any(|need| need.count > 1)
    }

    /// Whether whatever could be granted to one could be granted to the other.
    pub fn asks_as(&self, other: &Self) -> bool {
        let manner = |it: &Self| (it.terms.purpose, it.terms.continues);
        self.needs == other.needs && manner(self) == manner(other)
    }
}

/// `live`, and after them the resources that `waiters` ask for.
pub fn with_resources<'a>(live: &'a [Instance], waiters: &[Waiter]) -> Cow<'a, [Instance]> {
    let resources: BTreeSet<_> = waiters.iter().flat_map(Waiter::resources).collect();
    match resources.is_empty() {
        true => live.into(),
        false => live.iter().cloned().chain(resources.iter().map(Resource::as_instance)).collect(),
    }
}

/// What stands between a pooled instance and its next holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Maintenance {
    /// Commands ran without an explicit lease. More may; an explicit holder gets a reset first.
    Used,
    Reset,
    Recycle,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub version: u32,
    /// The boot whose clock its moments are of; zero if unknown.
    #[serde(default)]
    pub boot: u32,
    /// It knows of nothing that happened before this.
    #[serde(default)]
    pub began: Moment,
    pub last_fence: Fence,
    pub leases: Vec<Lease>,
    pub upkeep: BTreeMap<Process, Maintenance>,
    /// For a resource, the instances of its last lease that have yet to end a command or be reset.
    /// Until then they may be using it, as a game keeps the port on which a test made it host.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lingering: BTreeMap<Process, Vec<Process>>,
    /// First come, first.
    pub queue: Vec<Waiter>,
}

impl Table {
    pub const WAITER_LIMIT: usize = 4096;

    /// What stands for a table that is missing or damaged. It begins when it is written.
    pub fn lost() -> Self {
        Self { began: Moment::NEVER, ..Self::default() }
    }

    /// Whether its deadlines are those of another clock. `now` is from after it was read.
    pub fn is_from_earlier_boot(&self, boot: u32, now: Moment) -> bool {
        let past = [self.began, self.last_fence.granted_after()];
        (self.boot != boot && self.boot != 0 && boot != 0)
            || self.queue.iter().map(|waiter| waiter.since).chain(past).any(|at| at > now)
    }

    pub fn lease(&self, handle: &Handle) -> Option<&Lease> {
        self.leases.iter().find(|lease| lease.handle() == handle)
    }

    pub fn lease_on(&self, instance: Process) -> Option<&Lease> {
        self.leases.iter().find(|lease| lease.covers(instance))
    }

    pub fn place_of(&self, handle: &Handle) -> Option<usize> {
        self.queue.iter().position(|waiter| waiter.terms.handle == *handle)
    }

    /// Puts `waiter` behind everyone who came no later.
    pub fn insert(&mut self, waiter: Waiter) {
        let place = self.queue.partition_point(|other| other.since <= waiter.since);
        self.queue.insert(place, waiter);
    }

    /// The clock keeps fences rising even when this file has been deleted.
    pub fn next_fence(&mut self, now: Moment) -> Fence {
        self.last_fence = Fence(now.0.max(self.last_fence.0 + 1));
        self.last_fence
    }
}

/// Why a lease ended.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Ending {
    #[display("it was released")]
    Released,
    #[display("it was returned unused")]
    Unused,
    #[display("its holder's process ended")]
    HolderDied,
    #[display("its instance ended")]
    InstancesEnded,
    #[display("it was silent past its TTL, and passed to {to}")]
    Lapsed { to: String },
    /// An implicit lease ran out its one more TTL.
    #[display("{by} waited for a whole TTL")]
    Displaced { by: String },
    #[display("it was broken by {by}")]
    Broken { by: String },
}

impl Ending {
    /// `None` for a release.
    pub fn cause(&self) -> Option<Cause> {
        match self {
            Self::Released | Self::Unused => None,
            Self::HolderDied => Some(Cause::HolderDied),
            Self::InstancesEnded => Some(Cause::InstanceEnded),
            Self::Lapsed { .. } => Some(Cause::Lapsed),
            Self::Displaced { .. } => Some(Cause::Displaced),
            Self::Broken { .. } => Some(Cause::Broken),
        }
    }
}
