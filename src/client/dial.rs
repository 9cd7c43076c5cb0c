//! Connecting to an instance wherever it listens now, and to no other process.

use std::time::Duration;

use super::{Contact, reach};
use crate::engines;
use crate::error::{Code, Error, Result};
use crate::platform::{Listener, Moment, Process};
use crate::registry::{Instance, Registry};
use crate::sync::lock;
use crate::wire::Wire;

/// Reading the kernel's table of sockets takes longer than a command, so a burst asks once.
const TRUSTED_FOR: Duration = Duration::from_millis(500);

impl Contact<'_> {
    /// Connects, unless the instance has closed its port and another process has taken it.
    pub(super) async fn dial(&self) -> Result<Box<dyn Wire>> {
        let mut instance = self.last_dialled();
        if !self.context.registry.is_unchanged_since(instance.listed) {
            instance = self.list_again().await?;
        }
        if !instance.has_endpoint() {
            return Err(Code::InvalidParams
                .error(format!("{instance} takes no commands, as its protocol is none"))
                .hint("hold it with `gmcp exec` or a lease, and drive it by your own means"));
        }
        let (now, checked) = (Moment::now(), lock(&self.state).port_checked_at);
        let checked = checked.filter(|_| !engines::manner(&instance).reloads);
        // Any other shows by its answer whether it is the instance meant.
        if !instance.entry.can_be_asked() && checked.is_none_or(|at| at + TRUSTED_FOR < now) {
            if instance.entry.shares_network() == Some(false) {
                return Err(reach::unreachable(&instance));
            }
            if let Some(stranger) = self.stranger_on_port(&instance).await? {
                let (pid, address) = (stranger.pid, instance.address());
                return Err(Code::Unreachable
                    .error(format!("another process (pid {pid}) now has its port, {address}"))
                    .hint("restart that instance, or choose another from `gmcp ls`"));
            }
            lock(&self.state).port_checked_at = Some(now);
        }
        engines::check_port(&instance)?;
        let wire = engines::dial(&instance).await?;
        // It may have changed hands in between.
        engines::check_port(&instance).map(|()| wire)
    }

    /// After a failure to connect: whether the instance has moved, or has left its port and so may
    /// yet. A reload does either.
    pub(super) async fn is_away(&self) -> Result<bool> {
        let (dialled, listed) = (self.last_dialled(), self.list_again().await?);
        // If this proves it dead, the next attempt says so.
        if !self.context.ask_the_doubtful(&mut vec![listed.clone()], |_| true).await.is_empty() {
            return Ok(false);
        }
        // An instance that never reloads has one try at its port.
        let manner = engines::manner(&listed);
        let may_get_it_back = manner.reloads || !manner.must_hold_port;
        Ok((listed.control(), &listed.entry.token) != (dialled.control(), &dialled.entry.token)
            || !Listener::is_on(listed.address().port()).map_err(no_ports)?
            || (may_get_it_back && self.stranger_on_port(&listed).await?.is_some()))
    }

    /// Lists the instance anew. An endpoint that an engine announces in files of its own can come
    /// or move with no change to the registry.
    pub(super) async fn follow_endpoints(&self) -> Result<()> {
        let was_dialled = lock(&self.state).dialled.is_some();
        if was_dialled { self.list_again().await.map(drop) } else { Ok(()) }
    }

    fn last_dialled(&self) -> Instance {
        lock(&self.state).dialled.get_or_insert_with(|| self.instance.clone()).clone()
    }

    /// As the registry has it now; as it was, if it has no entry at the moment.
    async fn list_again(&self) -> Result<Instance> {
        let (known, live) = (self.last_dialled(), self.context.live().await?);
        let Some(listed) = live.into_iter().find(|it| it.process == known.process) else {
            return Ok(known);
        };
        let mut state = lock(&self.state);
        state.port_checked_at.take_if(|_| listed.address() != known.address());
        Ok(state.dialled.insert(listed).clone())
    }

    async fn stranger_on_port(&self, listed: &Instance) -> Result<Option<Process>> {
        let listed = listed.clone();
        self.context.files(move |context| stranger_on_port(&context.registry, &listed)).await
    }
}

fn stranger_on_port(registry: &Registry, instance: &Instance) -> Result<Option<Process>> {
    let listeners = Listener::on(instance.address().port()).map_err(no_ports)?;
    if listeners.is_empty() || instance.process.tree_holds(&listeners).map_err(no_ports)? {
        return Ok(None);
    }
    if instance.entry.slot.is_some() || instance.entry.held_port {
        return Process::oldest_holding(&listeners).map_err(no_ports);
    }
    // A port may always have been a proxy's. Then only another instance there is a stranger.
    let others = registry.list()?.into_iter().filter(|it| it.address() == instance.address());
    Process::holding(&listeners, &Vec::from_iter(others.map(|it| it.process))).map_err(no_ports)
}

pub fn no_ports(cause: std::io::Error) -> Error {
    Error::system("list the ports", &cause)
}
