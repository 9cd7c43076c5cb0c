//! How a slot's supervisor hears that it is to stop, or has something to do.

use std::cell::Cell;

use super::supervisor::Supervision;
use crate::platform::Bell;
use crate::registry::{InstanceId, Order, Publication};

pub struct Orders<'a> {
    shared: Supervision<'a>,
    slot: InstanceId,
    pub bell: Bell,
    /// Since this was last cleared, whoever heard it.
    pub was_rung: Cell<bool>,
}

impl<'a> Orders<'a> {
    pub fn new(shared: Supervision<'a>, slot: InstanceId) -> Self {
        Self { shared, slot, bell: Bell::new(), was_rung: Cell::default() }
    }

    /// `None` if the slot is told to stop before `work` is done.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let registry = &self.shared.context.registry;
        let stopped = async {
            while !self.shared.stop.is_cancelled() && !registry.take_order(&self.slot, Order::Stop)
            {
                self.rest().await;
            }
        };
        tokio::select! {
            biased;
            () = stopped => None,
            done = work => Some(done),
        }
    }

    /// Returns when the bell rings, or else soon.
    pub async fn rest(&self) {
        let rung = self.shared.stop.run_until_cancelled(self.bell.wait(Publication::CHECK_EVERY));
        self.was_rung.set(rung.await == Some(true) || self.was_rung.get());
    }
}
