//! Where each holder of a remote connection has something that its later requests depend on.

use std::sync::{Arc, Mutex};

use super::{Host, Pipe};
use crate::error::{Code, Error, Result};
use crate::lease::Handle;
use crate::registry::Selector;
use crate::sync::lock;

/// One run of one host's command.
#[derive(Clone)]
pub struct Route {
    pub host: Arc<Host>,
    pub pipe: Arc<Pipe>,
}

#[derive(Clone)]
pub struct Visit {
    holder: Option<String>,
    /// Its far end remembers the holder's instance and leases.
    pub route: Route,
    /// Whether `connect` chose this host, and not the farm.
    pub is_chosen: bool,
    /// Each with what it was asked for by.
    pub leases: Vec<(Handle, Selector)>,
}

/// The latest is at the end.
#[derive(Default)]
pub struct Visits(Mutex<Vec<Visit>>);

impl Route {
    pub fn to(host: Arc<Host>) -> Self {
        Self { pipe: host.pipe(), host }
    }

    /// For a holder that had something at its far end, which a broken pipe has taken with it.
    pub fn unless_broken(self) -> Result<Self> {
        self.loss().map_or(Ok(self), Err)
    }

    pub fn loss(&self) -> Option<Error> {
        self.pipe.fault().map(|fault| {
            Code::LeaseLost
                .error(format!("your instance and leases there are lost, as {fault}"))
                .hint("connect or acquire a lease again, and read the game's state afresh")
        })
    }
}

impl Visits {
    /// With `inherits`, a subagent that has been nowhere is where its parent is, without its leases.
    pub fn of(&self, holder: Option<&str>, inherits: bool) -> Vec<Visit> {
        let all = lock(&self.0);
        let of = |holder| all.iter().filter(move |it| it.holder.as_deref() == holder).cloned();
        match Vec::from_iter(of(holder)) {
            own if own.is_empty() && inherits => {
                of(None).map(|visit| Visit { leases: Vec::new(), ..visit }).collect()
            }
            own => own,
        }
    }

    /// Over which `lease` was granted.
    pub fn route_of(&self, lease: &Handle) -> Option<Route> {
        let has_it = |visit: &&Visit| visit.leases.iter().any(|(own, _)| own == lease);
        lock(&self.0).iter().find(has_it).map(|visit| visit.route.clone())
    }

    pub fn leases(&self) -> Vec<Handle> {
        lock(&self.0).iter().flat_map(|visit| &visit.leases).map(|it| it.0.clone()).collect()
    }

    /// Notes that `holder` is on that host now, and has `change` add what it has there.
    pub fn note(&self, holder: Option<&str>, route: &Route, change: impl FnOnce(&mut Visit)) {
        let mut all = lock(&self.0);
        let is_earlier = |it: &mut Visit| {
            it.holder.as_deref() == holder && it.route.host.word == route.host.word
        };
        let earlier = all.extract_if(.., is_earlier).last();
        let (holder, route) = (holder.map(Into::into), route.clone());
        let fresh = Visit { holder, route, is_chosen: false, leases: Vec::new() };
        let same_pipe = earlier.filter(|it| Arc::ptr_eq(&it.route.pipe, &fresh.route.pipe));
        all.push(same_pipe.unwrap_or(fresh));
        all.last_mut().map(change);
    }

    /// Forgets the leases that `is_over`. Only an agent has anything else on a host.
    pub fn forget(&self, is_agents: bool, is_over: impl Fn(&Handle) -> bool) {
        let mut all = lock(&self.0);
        all.iter_mut().for_each(|visit| visit.leases.retain(|(lease, _)| !is_over(lease)));
        all.retain(|visit| is_agents || !visit.leases.is_empty());
    }

    pub fn clear(&self) {
        lock(&self.0).clear();
    }
}
