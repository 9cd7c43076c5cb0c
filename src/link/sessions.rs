//! The sessions of one link: its client's own, and one for each connection of a visitor.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::client::Context;
use crate::error::{Code, Result};
use crate::lease::Handle;
use crate::protocol::{Ending, Grant, Handler, Notification, Peer, Reply, Sender, invalid};
use crate::remote::{Hosts, Membership, Venue};
use crate::session::keep;
use crate::settings::{Settings, Visitor};
use crate::sync::lock;

/// Each lasts until its client closes it.
const MOST_SESSIONS: usize = 16_384;

pub struct Sessions {
    context: Context,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Where the games are, unless they are here.
    hosts: Option<Hosts>,
    by_client: HashMap<Option<String>, Arc<dyn Handler>>,
    /// For each lease with `keep`: what stops the link's own renewal, and a lock that is held while
    /// the lease is being released.
    kept: HashMap<Handle, (DropGuard, Arc<tokio::sync::Mutex<()>>)>,
}

impl Sessions {
    pub fn new(context: Context, hosts: Option<Hosts>) -> Self {
        Self { context, state: Mutex::new(State { hosts, ..State::default() }) }
    }

    /// Serves a client on another machine, with the games of this one whatever its settings say.
    pub fn receive(&self, visitor: Visitor) -> Result<()> {
        let mut state = lock(&self.state);
        if self.is_visited() || !state.by_client.is_empty() {
            return Err(invalid("begin", "it is not the first request"));
        }
        visitor.expects.iter().try_for_each(|it| Membership::check(&self.context.registry, it))?;
        state.hosts = None;
        self.context.set_settings(Settings::clone(&self.context.settings()).visited_by(visitor));
        Ok(())
    }

    pub fn is_visited(&self) -> bool {
        self.context.settings().visitor.is_some()
    }

    pub fn of(&self, Sender { client, peer, .. }: &Sender) -> Result<Arc<dyn Handler>> {
        let mut state = lock(&self.state);
        if let Some(known) = state.by_client.get(client) {
            return Ok(Arc::clone(known));
        }
        if state.by_client.len() >= MOST_SESSIONS {
            let error = Code::Busy.error("the link is at its limit of 16,384 clients");
            return Err(error.hint("close those that are done"));
        }
        let venue = Venue::new(state.hosts.clone(), self.context.clone());
        let session = venue.open(peer.clone().unwrap_or_else(|| Peer::unnamed("gmcp link")));
        Ok(Arc::clone(state.by_client.entry(client.clone()).or_insert(session)))
    }

    /// Renews `grant` until it is released, or else is lost.
    pub fn keep(
        &self,
        session: Arc<dyn Handler>,
        grant: Grant,
    ) -> impl Future<Output = Option<Notification>> + use<> {
        let (given_back, releasing) = (CancellationToken::new(), Arc::default());
        let kept = (given_back.clone().drop_guard(), Arc::clone(&releasing));
        lock(&self.state).kept.insert(grant.lease.clone(), kept);
        async move {
            let error = given_back.run_until_cancelled(keep(&*session, &grant, &|| ())).await?;
            drop(releasing.lock().await);
            (!given_back.is_cancelled()).then_some(Notification::Lost { lease: grant.lease, error })
        }
    }

    /// The lease is kept until `release` is done, since that may yet be cancelled.
    pub async fn releasing(&self, lease: &Handle, release: impl Future<Output = Reply>) -> Reply {
        let _releasing = lock(&self.state).kept.get(lease).map(|it| it.1.clone().try_lock_owned());
        let reply = release.await;
        lock(&self.state).kept.remove(lease);
        reply
    }

    pub async fn close(&self, client: String) {
        let closed = lock(&self.state).by_client.remove(&Some(client));
        join_all(closed.iter().map(|session| session.close(Ending::Released))).await;
    }

    pub async fn close_all(&self, ending: Ending) {
        lock(&self.state).kept.clear();
        let all = Vec::from_iter(lock(&self.state).by_client.values().cloned());
        join_all(all.iter().map(|session| session.close(ending))).await;
    }
}
