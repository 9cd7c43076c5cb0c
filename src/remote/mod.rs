//! A connection whose games are on other machines.
//!
//! Each [`Host`] is a command that ends in `gmcp link`. A [`Remote`] sends every request down such
//! a pipe as it is, and the session at the far end decides it. All that is decided here is the
//! route of each [`trip`]. A farm adds etcd, which only says which host to ask.

pub mod book;
mod checkout;
#[cfg(feature = "farm")]
pub mod farm;
mod following;
mod host;
mod hosts;
mod membership;
mod opening;
mod pipe;
mod ssh;
mod trip;
mod visits;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::OnceCell;

pub use checkout::Checkout;
pub use host::Host;
use hosts::secret_of;
pub use hosts::{Choice, Hosts};
pub use membership::Membership;
use pipe::{Pending, Pipe};
pub use ssh::SshAddress;
use trip::Trip;
use visits::Visits;

use crate::client::Context;
use crate::error::Result;
use crate::protocol::{Ending, Handler, Peer, Progress, Release, Reply, Request};
use crate::registry::Sources;
use crate::session::Session;
use crate::sync::lock;
use crate::text;

/// How long a connection that is closing waits to hear that its hosts have let go.
const CLOSE_WITHIN: Duration = Duration::from_secs(2);

/// Where a client's games are.
#[derive(Clone)]
pub enum Venue {
    Here(Context),
    Far(Hosts, Context),
}

impl Venue {
    pub fn new(hosts: Option<Hosts>, context: Context) -> Self {
        match hosts {
            Some(hosts) => Self::Far(hosts, context),
            None => Self::Here(context),
        }
    }

    pub fn open(&self, peer: Peer) -> Arc<dyn Handler> {
        match self {
            Self::Here(context) => Session::open(context, peer),
            Self::Far(hosts, context) => Remote::open(hosts.clone(), context.clone(), peer),
        }
    }
}

pub struct Remote {
    hosts: Hosts,
    /// Of this machine, which has the client's checkout.
    context: Context,
    sources: OnceCell<Arc<[Sources]>>,
    /// The last difference that it was told of: the builds here and there, and the words.
    told: Mutex<Option<(Vec<String>, String)>>,
    /// Tells it from the other connections of this process, which share its pipes.
    id: String,
    peer: Peer,
    visits: Visits,
    /// Those at whose far end it has a session.
    pipes: Mutex<Vec<Arc<Pipe>>>,
    /// For each holder: locked while a request's host is being found, so that no later one passes.
    in_order: Mutex<HashMap<Option<String>, Weak<tokio::sync::Mutex<()>>>>,
}

impl Remote {
    pub fn open(hosts: Hosts, context: Context, peer: Peer) -> Arc<dyn Handler> {
        let (id, (sources, told, visits, pipes, in_order)) = (text::random(12), Default::default());
        Arc::new(Self { hosts, context, sources, told, id, peer, visits, pipes, in_order })
    }

    /// As it stands now. It is empty if any build will do.
    async fn checkout(&self) -> Result<Checkout> {
        if self.context.settings().any_build {
            return Ok(Checkout::default());
        }
        let find = || self.context.files(|it| Checkout::sources(&it.settings()).map(Arc::from));
        let sources = Arc::clone(self.sources.get_or_try_init(find).await?);
        if sources.is_empty() {
            return Ok(Checkout::default());
        }
        self.context.files(move |context| Checkout::read(context, &sources)).await
    }

    fn order_of(&self, holder: Option<&str>) -> Arc<tokio::sync::Mutex<()>> {
        let mut all = lock(&self.in_order);
        all.retain(|_, order| order.strong_count() > 0);
        let own = all.entry(holder.map(Into::into)).or_default();
        let order = own.upgrade().unwrap_or_default();
        *own = Arc::downgrade(&order);
        order
    }

    /// Ends each of its sessions, with their leases. Gives the requests that are worth waiting for.
    fn let_go(&self) -> Vec<Pending> {
        self.visits.clear();
        let close = |pipe: Arc<Pipe>| {
            let mut sent = pipe.ask("close", json!({"client": self.id}).into());
            sent.outlasts_caller = true;
            (pipe.silence() < Host::ANSWERS_WITHIN).then_some(sent)
        };
        lock(&self.pipes).drain(..).filter_map(close).collect()
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.let_go();
    }
}

#[async_trait]
impl Handler for Remote {
    async fn handle(&self, holder: Option<&str>, request: Request, tell: Progress<'_>) -> Reply {
        Trip::new(self, holder, tell).make(request).await
    }

    async fn close(&self, ending: Ending) {
        let leases = if ending == Ending::Abandoned { self.visits.leases() } else { Vec::new() };
        let abandon = |lease| self.handle(None, Release { lease, abandon: true }.into(), &|_| ());
        let closed = async {
            join_all(leases.into_iter().map(Some).map(abandon)).await;
            join_all(self.let_go().into_iter().map(|it| it.answer(&|_| ()))).await
        };
        let _ = tokio::time::timeout(CLOSE_WITHIN, closed).await;
    }
}
