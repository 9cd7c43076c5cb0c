//! Asking for a lease.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use super::Lease;
use super::background::{attend, finish};
use crate::client::Context;
use crate::env::from_millis;
use crate::error::{Code, Error, Result};
use crate::protocol::{self, Acquire, Handler, Peer, Wish};
use crate::registry::{Resource, Selector};
use crate::remote::{Choice, Hosts, Venue};
use crate::settings::Settings;
use crate::sync::lock;
use crate::{engines, text};

/// What to lease. It can be used any number of times.
///
/// Unless told otherwise it takes any one free instance of the project around the working
/// directory, and reads the environment and `gmcp.toml` as the command line does.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Request {
    asked: Acquire,
    resources: Vec<String>,
    holder: Option<String>,
    ttl: Option<Duration>,
    command_timeout: Option<Duration>,
    registry: Option<PathBuf>,
    choice: Option<Choice>,
}

/// So that a process has one link to each host, however many tests it runs. A link has the command
/// timeout of its client.
type Links = HashMap<(Choice, Option<Duration>), Hosts>;
static LINKS: LazyLock<Mutex<Links>> = LazyLock::new(Mutex::default);

impl Request {
    /// Any one instance of the current project.
    pub fn new() -> Self {
        Self::default()
    }

    /// Which instances will do.
    pub fn selector(self, selector: Selector) -> Self {
        Self { asked: Acquire { selector, ..self.asked }, ..self }
    }

    /// How many of them; all or none.
    pub fn count(self, count: usize) -> Self {
        Self { asked: Acquire { count: Some(count), ..self.asked }, ..self }
    }

    /// Adds `count` instances that match `selector` to a mixed grant, which is all or none and in
    /// the order asked. What `selector` leaves open is taken from [`Request::selector`].
    ///
    /// ```
    /// use gmcp::{Selector, harness::Request};
    ///
    /// let a_match = Request::new()
    ///     .need(1, Selector::new().label("role", "server"))
    ///     .need(2, Selector::new().label("role", "client"));
    /// ```
    pub fn need(mut self, count: usize, selector: Selector) -> Self {
        self.asked.needs.push(Wish { count: Some(count), selector });
        self
    }

    /// Adds a named thing to the same all-or-none grant, such as a port that the game has built
    /// in. Nobody else who asks for that name runs meanwhile. It needs no declaring.
    pub fn resource(mut self, name: impl Into<String>) -> Self {
        self.resources.push(name.into());
        self
    }

    /// Has each game's saves start as a copy of this folder. That takes a restart.
    pub fn saves(self, folder: impl Into<PathBuf>) -> Self {
        Self { asked: Acquire { saves: Some(folder.into()), ..self.asked }, ..self }
    }

    /// Takes a game whatever it was started from, in place of failing with [`Code::WrongBuild`].
    pub fn any_build(self) -> Self {
        Self { asked: Acquire { any_build: true, ..self.asked }, ..self }
    }

    /// The name that others see. The default is the thread's, which in a test is the test's.
    pub fn holder(self, name: impl Into<String>) -> Self {
        Self { holder: Some(name.into()), ..self }
    }

    /// How long this process may be frozen, as in a debugger, before a waiter gets the instances.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(bounded(ttl)), ..self }
    }

    /// How long to wait, also for instances to appear. Without it there is no limit, but too few
    /// live instances are an error at once.
    ///
    /// Always set it when asking while another lease is held, or two holders can deadlock.
    pub fn wait(self, wait: Duration) -> Self {
        Self { asked: Acquire { wait_ms: Some(text::millis(wait)), ..self.asked }, ..self }
    }

    /// How long each command may take. The default is what the command declares, or 10 seconds.
    pub fn command_timeout(self, timeout: Duration) -> Self {
        Self { command_timeout: Some(bounded(timeout)), ..self }
    }

    /// The registry folder, in place of `GMCP_REGISTRY_DIR` or the user's.
    pub fn registry(self, folder: impl Into<PathBuf>) -> Self {
        Self { registry: Some(folder.into()), ..self }
    }

    /// Leases on another machine, in place of `GMCP_REMOTE` or `GMCP_FARM`: one that `gmcp remote
    /// add` has named, or `ssh://[USER@]HOST[:PORT]`.
    pub fn remote(self, remote: impl Into<String>) -> Self {
        Self { choice: Some(Choice::Remote(remote.into())), ..self }
    }

    /// Leases on any host of the farm that has its etcd at these URLs, joined with commas.
    pub fn farm(self, urls: impl Into<String>) -> Self {
        Self { choice: Some(Choice::Farm(urls.into())), ..self }
    }

    /// Waits for the lease, first come, first served.
    ///
    /// # Errors
    ///
    /// [`Code::NoInstance`] if too few instances match, and [`Code::Busy`], naming the holder, if
    /// the wait ends first.
    pub fn acquire(&self) -> Result<Lease> {
        finish(self.acquire_async())
    }

    /// [`Request::acquire`] for async code. Dropping the future leaves the queue.
    pub async fn acquire_async(&self) -> Result<Lease> {
        if [self.ttl, self.command_timeout].contains(&Some(Duration::ZERO)) {
            let error = Code::InvalidParams.error("a TTL or a command timeout is less than 1ms");
            return Err(error.hint("leave it out for the default"));
        }
        let resources = self.resources.iter().map(|name| Resource::parse(name));
        let resources = resources.collect::<Result<_, _>>().map_err(|cause| {
            Code::InvalidParams.error(cause).hint("use a short name, such as \"udp-8910\"")
        })?;
        let request =
            Acquire { ttl_ms: protocol::millis(self.ttl), resources, ..self.asked.clone() };
        let session = self.session()?;
        let grant = attend(session.ask(request, &super::guard::progress)).await?;
        Lease::keep(session, grant)
    }

    fn session(&self) -> Result<Arc<dyn Handler>> {
        let mut settings = Settings::read(self.asked.selector.project.as_deref())?;
        settings.command_timeout = self.command_timeout.or(settings.command_timeout);
        let choice = match &self.choice {
            None if self.registry.is_none() => Choice::of_environment()?,
            given => given.clone(),
        };
        let link = |choice| {
            let (hosts, mut links) = (Hosts::new(&choice, &settings)?, lock(&LINKS));
            Ok::<_, Error>(links.entry((choice, settings.command_timeout)).or_insert(hosts).clone())
        };
        let hosts = choice.map(link).transpose()?;
        let context = Context::new(engines::open_registry(self.registry.clone())?, settings)?;
        let venue = Venue::new(hosts, context);
        Ok(venue.open(match &self.holder {
            Some(name) => Peer::program(name),
            None => Peer::unnamed(std::thread::current().name().unwrap_or("thread")),
        }))
    }
}

/// Whole milliseconds, and safe to add to a clock.
fn bounded(span: Duration) -> Duration {
    from_millis(text::millis(span))
}
