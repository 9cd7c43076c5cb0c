//! Telling a former holder what became of its lease.

use super::store::Store;
use super::table::Handle;
use crate::error::{Code, Error};
use crate::registry::{Cause, Event, EventKind};

impl Store {
    /// Why `handle` names no lease, as far as the journal remembers.
    pub fn explain_loss(&self, handle: &Handle) -> Error {
        let tag = Some(handle.tag());
        let is_end = |event: &Event| matches!(event.event, EventKind::Loss | EventKind::Release);
        let events = self.registry.read_journal().read();
        let Some(Event { instance: Some(instance), cause, detail: Some(why), .. }) =
            events.into_iter().rfind(|event| event.lease == tag && is_end(event))
        else {
            return Code::LeaseLost
                .error(format!("no lease in {} has this handle", self.registry.dir().display()))
                .hint("check the handle, or acquire a new lease");
        };
        let error = match cause {
            Some(Cause::InstanceEnded) => {
                Code::InstanceGone.error(format!("{instance} has ended, and its lease with it"))
            }
            _ => Code::LeaseLost.error(format!("the lease on {instance} is over: {why}")),
        };
        error.hint("acquire a new lease; the game may have changed since")
    }
}
