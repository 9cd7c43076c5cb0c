//! The leases that one client has in hand.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::Held;
use crate::lease::{Fence, Handle, Lease, Need};
use crate::platform::{Moment, Process};
use crate::registry::Instance;
use crate::sync::lock;

/// How soon a retry has to come to keep its place in the queue.
const PLACE_KEPT_FOR: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Leases {
    /// Its commands use these without being told. A lost one stays, so that they fail, until the
    /// client asks again.
    explicit: Mutex<Vec<Held>>,
    implicit: Mutex<HashMap<Process, Implicit>>,
    timed_out: Mutex<Option<TimedOut>>,
}

/// What a client has on an instance that it drives without having asked for a lease.
#[derive(Default)]
pub(super) struct Implicit {
    /// A turn under it shares it, so that letting go of it never cuts a command short.
    pub held: Option<Arc<Held>>,
    /// Locked while asking for it, so that parallel commands do not queue behind each other.
    pub asking: Arc<tokio::sync::Mutex<()>>,
    /// The last grant that the client has had, or has been told of.
    pub last_fence: Option<Fence>,
}

/// A request that left the queue without a grant.
struct TimedOut {
    needs: Vec<Need>,
    since: Moment,
    left_at: Moment,
}

impl Leases {
    /// Uses `held` for later commands on its instances, in place of any lease that was lost.
    pub fn remember(&self, held: Held) {
        let mut explicit = lock(&self.explicit);
        explicit.retain(|old| !old.lease.processes().any(|it| held.lease.covers(it)));
        explicit.push(held);
    }

    /// The explicit ones, lost ones too.
    pub fn remembered(&self) -> Vec<Lease> {
        lock(&self.explicit).iter().map(|held| held.lease.clone()).collect()
    }

    pub fn remembers_any(&self) -> bool {
        !lock(&self.explicit).is_empty()
    }

    pub fn remembers(&self, handle: &Handle) -> bool {
        lock(&self.explicit).iter().any(|held| held.lease.handle() == handle)
    }

    /// The one that `handle` names, with its instances.
    pub fn recall(&self, handle: &Handle) -> Option<(Lease, Vec<Instance>)> {
        let explicit = lock(&self.explicit);
        let held = explicit.iter().find(|held| held.lease.handle() == handle)?;
        Some((held.lease.clone(), held.instances.clone()))
    }

    /// Takes note that a restart has given one other instances.
    pub fn amend(&self, lease: Lease, instances: Vec<Instance>) {
        let mut explicit = lock(&self.explicit);
        if let Some(held) = explicit.iter_mut().find(|held| held.lease.handle() == lease.handle()) {
            (held.lease, held.instances) = (lease, instances);
        }
    }

    /// Stops using one, and hands it over.
    pub fn forget(&self, handle: &Handle) -> Option<Held> {
        lock(&self.explicit).extract_if(.., |held| held.lease.handle() == handle).next()
    }

    pub(super) fn on<T>(&self, instance: &Instance, use_it: impl FnOnce(&mut Implicit) -> T) -> T {
        use_it(lock(&self.implicit).entry(instance.process).or_default())
    }

    pub(super) fn implicit(&self, instance: &Instance) -> Option<Arc<Held>> {
        self.on(instance, |implicit| implicit.held.clone())
    }

    pub fn last_fence(&self, instance: &Instance) -> Option<Fence> {
        self.on(instance, |implicit| implicit.last_fence)
    }

    pub fn set_last_fence(&self, instance: &Instance, fence: Option<Fence>) {
        self.on(instance, |implicit| implicit.last_fence = fence);
    }

    pub fn keep_implicit(&self, instance: &Instance, held: Held) -> Arc<Held> {
        self.on(instance, |implicit| implicit.held.insert(held.into()).clone())
    }

    /// Lets go of the implicit ones, except on `but`, and says how many those were.
    pub fn yield_implicit(&self, but: Option<Process>) -> usize {
        let mut all = lock(&self.implicit);
        let others = all.iter_mut().filter(|(process, _)| Some(**process) != but);
        others.filter_map(|(_, implicit)| implicit.held.take()).count()
    }

    pub(super) fn forget_instance(&self, ended: Process) {
        lock(&self.implicit).remove(&ended);
    }

    pub(super) fn clear(&self) {
        lock(&self.implicit).clear();
        lock(&self.explicit).clear();
    }

    pub(super) fn keep_place(&self, needs: Vec<Need>, since: Moment) {
        *lock(&self.timed_out) = Some(TimedOut { needs, since, left_at: Moment::now() });
    }

    /// A prompt retry keeps its place.
    pub(super) fn take_place(&self, needs: &[Need]) -> Option<Moment> {
        let (last, now) = (lock(&self.timed_out).take(), Moment::now());
        let is_retry = |it: &TimedOut| it.needs == needs && now < it.left_at + PLACE_KEPT_FOR;
        last.filter(is_retry).map(|it| it.since)
    }
}
