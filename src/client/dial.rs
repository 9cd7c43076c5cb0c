//! Connecting to an instance wherever it listens now, and to no other process.

use std::time::Duration;

use super::{Client, reach};
use crate::engines;
use crate::error::{Code, Result};
use crate::platform::{Listener, Moment, Process};
use crate::registry::Instance;
use crate::wire::Wire;

/// Reading the kernel's table of sockets takes longer than a command, so a burst asks once.
const TRUSTED_FOR: Duration = Duration::from_millis(500);

impl Client {
    /// Connects, unless the instance has closed its port and another process has taken it.
    pub(super) async fn dial(&self, instance: &Instance) -> Result<Box<dyn Wire>> {
        let mut instance = self.last_dialled(instance);
        if !self.context.registry.is_unchanged_since(instance.listed) {
            instance = self.list_again(instance);
        }
        if !instance.has_endpoint() {
            return Err(Code::InvalidParams
                .error(format!("{instance} takes no commands, as its protocol is none"))
                .hint("hold it with `gmcp exec` or a lease, and drive it by your own means"));
        }
        let now = Moment::now();
        let checked = self.with_state(&instance, |state| state.port_checked_at);
        let checked = checked.filter(|_| !engines::manner(&instance).reloads);
        // Any other shows by its answer whether it is the instance meant.
        if !instance.entry.can_be_asked() && checked.is_none_or(|at| at + TRUSTED_FOR < now) {
            if instance.entry.shares_network() == Some(false) {
                return Err(reach::unreachable(&instance));
            }
            if let Some(stranger) = self.stranger_on_port(&instance) {
                let (pid, address) = (stranger.pid, instance.address());
                return Err(Code::Unreachable
                    .error(format!("another process (pid {pid}) now has its port, {address}"))
                    .hint("restart that instance, or choose another from `gmcp ls`"));
            }
            self.with_state(&instance, |state| state.port_checked_at = Some(now));
        }
        engines::check_port(&instance)?;
        let wire = engines::dial(&instance).await?;
        // It may have changed hands in between.
        engines::check_port(&instance).map(|()| wire)
    }

    /// After a failure to connect: whether the instance has moved, or has left its port and so may
    /// yet. A reload does either.
    pub(super) async fn is_away(&self, instance: &Instance) -> bool {
        let dialled = self.last_dialled(instance);
        let listed = self.list_again(dialled.clone());
        if listed.is_in_doubt() {
            // If this proves it dead, the next attempt says so.
            let unreachable =
                self.context.ask_the_doubtful(&mut vec![listed.clone()], |_| true).await;
            if !unreachable.is_empty() {
                return false;
            }
        }
        (listed.control(), &listed.entry.token) != (dialled.control(), &dialled.entry.token)
            || Listener::is_on(listed.address().port()).is_ok_and(|listens| !listens)
            || self.stranger_on_port(&listed).is_some() && !is_lost_for_good(&listed)
    }

    /// Lists `instance` anew. An endpoint that an engine announces in files of its own can come or
    /// move with no change to the registry.
    pub(super) fn follow_endpoints(&self, instance: &Instance) {
        if self.with_state(instance, |state| state.dialled.is_some()) {
            self.list_again(self.last_dialled(instance));
        }
    }

    fn last_dialled(&self, instance: &Instance) -> Instance {
        self.with_state(instance, |state| {
            state.dialled.get_or_insert_with(|| instance.clone()).clone()
        })
    }

    /// `known` as the registry has it now; as it was, if it has no entry at the moment.
    fn list_again(&self, known: Instance) -> Instance {
        let live = self.context.registry.list().unwrap_or_default();
        let Some(listed) = live.into_iter().find(|it| it.process == known.process) else {
            return known;
        };
        self.with_state(&known, |state| {
            state.port_checked_at.take_if(|_| listed.address() != known.address());
            state.dialled.insert(listed).clone()
        })
    }

    fn stranger_on_port(&self, instance: &Instance) -> Option<Process> {
        let listeners = Listener::on(instance.address().port()).ok()?;
        let listens = |it: &Process| matches!(Process::holding(&listeners, &[*it]), Ok(Some(_)));
        if listeners.is_empty() || instance.process.tree_holds(&listeners).ok()? {
            return None;
        }
        if instance.entry.slot.is_some() || instance.entry.held_port {
            return Process::all().ok()?.into_iter().find(listens);
        }
        // A port may always have been a proxy's. Then only another instance there is a stranger.
        let live = self.context.registry.list().ok()?.into_iter();
        live.filter(|it| it.address() == instance.address()).map(|it| it.process).find(listens)
    }
}

/// An instance that never reloads has one try at its port.
fn is_lost_for_good(instance: &Instance) -> bool {
    let manner = engines::manner(instance);
    manner.must_hold_port && !manner.reloads
}
