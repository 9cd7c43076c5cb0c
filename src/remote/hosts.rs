//! Which other machines a client uses, and which of them a request is for.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Host;
#[cfg(feature = "farm")]
use super::farm::Farm;
use crate::client::Wait;
use crate::env;
use crate::error::{Code, Result};
use crate::lease::Handle;
use crate::protocol::{Acquire, Progress};
use crate::registry::Selector;
use crate::settings::{Settings, Visitor, no_paths};

/// What the user has asked for in place of this machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Choice {
    Remote(String),
    Farm(String),
}

impl Choice {
    pub const REMOTE: &str = "GMCP_REMOTE";
    pub const FARM: &str = "GMCP_FARM";

    pub fn of_environment() -> Result<Option<Self>> {
        let word = |name| env::parsed(name, |word| Ok(word.to_owned()));
        match (word(Self::REMOTE)?, word(Self::FARM)?) {
            (Some(_), Some(_)) => Err(Code::InvalidConfig
                .error("both GMCP_REMOTE and GMCP_FARM are set")
                .hint("unset one, or choose with --remote or --farm")),
            (remote, farm) => Ok(remote.map(Self::Remote).or(farm.map(Self::Farm))),
        }
    }
}

#[derive(Clone)]
pub enum Hosts {
    One(Arc<Host>),
    #[cfg(feature = "farm")]
    Farm(Arc<Farm>),
}

/// Asks a host for the lease: for the offer with this id, or else through its own queue.
pub type Take<'a, T> = &'a (dyn Fn(Arc<Host>, Option<String>) -> BoxFuture<'a, Result<T>> + Sync);

#[cfg_attr(not(feature = "farm"), allow(unused_variables))]
impl Hosts {
    /// It connects to nothing yet.
    pub fn new(choice: &Choice, settings: &Settings) -> Result<Self> {
        if let Some(project) = &settings.project {
            return Err(no_paths(project));
        }
        let visitor = settings.as_visitor();
        match choice {
            Choice::Remote(word) => {
                let lease =
                    visitor.lease.as_deref().map(|it| secret_of(&it.into()).as_str().into());
                Ok(Self::One(Arc::new(Host::new(word, word, Visitor { lease, ..visitor })?)))
            }
            #[cfg(feature = "farm")]
            Choice::Farm(urls) => Ok(Self::Farm(Arc::new(Farm::new(urls, visitor)?))),
            #[cfg(not(feature = "farm"))]
            Choice::Farm(_) => Err(Code::InvalidConfig
                .error("this gmcp was built without the feature `farm`")
                .hint("build it with that feature, or use a remote")),
        }
    }

    pub async fn all(&self) -> Result<Vec<Arc<Host>>> {
        match self {
            Self::One(host) => Ok(vec![Arc::clone(host)]),
            #[cfg(feature = "farm")]
            Self::Farm(farm) => farm.all().await,
        }
    }

    /// The host of the one instance that `selector` means. `own` are those that the client is on.
    pub async fn find(&self, selector: &Selector, own: &[Arc<Host>]) -> Result<Arc<Host>> {
        match self {
            Self::One(host) => Ok(Arc::clone(host)),
            #[cfg(feature = "farm")]
            Self::Farm(farm) => farm.find(selector, own).await,
        }
    }

    /// The host that has granted `lease`.
    pub fn of_lease(&self, lease: &Handle) -> Result<Arc<Host>> {
        match self {
            Self::One(host) => Ok(Arc::clone(host)),
            #[cfg(feature = "farm")]
            Self::Farm(farm) => farm.of_lease(lease),
        }
    }

    /// The handle for a client of a lease that `host` has granted. In a farm it says where that is,
    /// so that any process can use the lease while etcd is away.
    pub fn handle(&self, host: &Host, secret: &Handle) -> Handle {
        match self.is_farm() {
            true => format!("{}@{}", secret.as_str(), host.word).as_str().into(),
            false => secret.clone(),
        }
    }

    pub fn is_farm(&self) -> bool {
        !matches!(self, Self::One(_))
    }

    /// Has `take` ask the host that is to serve `request`.
    pub async fn place<T>(
        &self,
        (request, wait, holder): (&Acquire, Wait, &str),
        take: Take<'_, T>,
        progress: Progress<'_>,
    ) -> Result<T> {
        match self {
            Self::One(host) => take(Arc::clone(host), None).await,
            #[cfg(feature = "farm")]
            Self::Farm(farm) => farm.place(request, wait, holder, take, progress).await,
        }
    }

    /// For a process that is about to end.
    pub async fn leave(&self) {
        #[cfg(feature = "farm")]
        if let Self::Farm(farm) = self {
            farm.leave().await;
        }
    }
}

/// A handle as its host knows it.
pub fn secret_of(lease: &Handle) -> Handle {
    lease.as_str().split('@').next().unwrap_or_default().into()
}
