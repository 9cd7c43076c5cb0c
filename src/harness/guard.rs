//! A lease in hand, and the instances that it covers.

use std::fmt;
use std::net::SocketAddr;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use tokio::task::AbortHandle;

use super::background::{attend, finish, runtime};
use crate::arbiter;
use crate::error::{Code, Result};
use crate::json::Json;
use crate::lease::Handle;
use crate::protocol::{Call, Check, Ending, Grant, Granted, Handler, Restart, Verdict};
use crate::registry::Selector;
use crate::session;
use crate::wire::Reply;

/// The exclusive right to drive some instances. It renews itself until it is dropped.
///
/// Once it is lost, to `gmcp lease break` or because this process was frozen for longer than the
/// TTL, calls fail with [`Code::LeaseLost`]. It is never taken again silently.
///
/// # Panics
///
/// When it is dropped, if one of its games has logged an error, crashed or hung. That fails the
/// test. [`Lease::finish`] returns the same as an error.
#[must_use = "the lease is released when this is dropped"]
pub struct Lease {
    renewal: AbortHandle,
    instances: Vec<Instance>,
    session: Arc<dyn Handler>,
    grant: Grant,
    /// For the evidence, until the verdict has been given.
    report: Option<PathBuf>,
}

/// One game or editor of a [`Lease`].
pub struct Instance {
    session: Arc<dyn Handler>,
    lease: Handle,
    granted: Granted,
}

// Their state changes only within their own calls, which a caller's panic cannot interrupt.
impl UnwindSafe for Lease {}
impl RefUnwindSafe for Lease {}
impl UnwindSafe for Instance {}
impl RefUnwindSafe for Instance {}

/// A test may end its process next, so this sees the release through, unless that meets a lock
/// that stays held. Then it goes on in the background.
impl Drop for Lease {
    fn drop(&mut self) {
        let is_failing = std::thread::panicking();
        let verdict = finish(self.judge(is_failing));
        self.renewal.abort();
        let _ = finish(attend(async {
            self.session.close(Ending::Released).await;
            arbiter::settle().await;
            Ok(())
        }));
        match verdict {
            // Its calls say so, and the test may have expected that.
            Err(lost) if lost.code == Code::LeaseLost => eprintln!("gmcp: no verdict: {lost}"),
            Err(failure) if is_failing => eprintln!("{failure}"),
            Err(failure) => panic!("{failure}"),
            Ok(()) => {}
        }
    }
}

impl Lease {
    pub(super) fn keep(session: Arc<dyn Handler>, grant: Grant, report: PathBuf) -> Result<Self> {
        let (renewer, kept) = (Arc::clone(&session), grant.clone());
        let renewal =
            runtime()?.spawn(async move { session::keep(&*renewer, &kept, &|| ()).await });
        let instance = |granted: &Granted| Instance {
            session: Arc::clone(&session),
            lease: grant.lease.clone(),
            granted: granted.clone(),
        };
        let instances = grant.instances.iter().map(instance).collect();
        let (renewal, report) = (renewal.abort_handle(), Some(report));
        Ok(Self { renewal, instances, session, grant, report })
    }

    /// Gives the verdict on its games, and releases it.
    ///
    /// # Errors
    ///
    /// [`Code::CommandFailed`], with the report, if a game has logged an error, crashed or hung.
    pub fn finish(mut self) -> Result<()> {
        finish(self.judge(false))
    }

    async fn judge(&mut self, failed: bool) -> Result<()> {
        let report @ Some(_) = self.report.take() else { return Ok(()) };
        let verdict = Verdict { lease: self.grant.lease.clone(), report, failed };
        let judged = attend(self.session.ask(verdict, &progress)).await?;
        judged.warnings.iter().for_each(|warning| eprintln!("gmcp: warning: {warning}"));
        if judged.reports.is_empty() {
            Ok(())
        } else {
            Err(Code::CommandFailed.error(judged.text()))
        }
    }

    /// A secret with which any process acts as the holder, as in `gmcp call --lease`.
    pub fn handle(&self) -> &str {
        self.grant.lease.as_str()
    }

    /// A number that is higher for every later grant.
    pub fn fence(&self) -> u64 {
        self.grant.fence.0
    }

    /// In the order asked.
    pub fn instances(&self) -> &[Instance] {
        &self.instances
    }

    /// [`Instance::call`] on its only instance. With several it is [`Code::Ambiguous`].
    pub fn call(&self, command: &str, args: impl Serialize) -> Result<Reply> {
        self.only()?.call(command, args)
    }

    /// [`Instance::call_to_exit`] on its only instance.
    pub fn call_to_exit(&self, command: &str, args: impl Serialize) -> Result<Reply> {
        self.only()?.call_to_exit(command, args)
    }

    /// [`Lease::call`] for async code.
    pub async fn call_async(&self, command: &str, args: impl Serialize) -> Result<Reply> {
        self.only()?.call_async(command, args).await
    }

    /// [`Instance::restart`] of its only instance.
    pub fn restart(&mut self) -> Result<()> {
        self.only()?;
        self.instances.iter_mut().try_for_each(Instance::restart)
    }

    /// For [`Instance::restart`].
    pub fn instances_mut(&mut self) -> &mut [Instance] {
        &mut self.instances
    }

    /// Fails if the lease is over, saying why. Calls check for themselves; this is for a test
    /// that talks to [`Instance::address`] on its own.
    pub fn check(&self) -> Result<()> {
        finish(attend(self.session.ask(Check { lease: self.grant.lease.clone() }, &progress)))
            .map(drop)
    }

    fn only(&self) -> Result<&Instance> {
        match self.instances.as_slice() {
            [only] => Ok(only),
            several => Err(Code::Ambiguous
                .error(format!("the lease covers {} instances", several.len()))
                .hint("call one of `instances()`")),
        }
    }
}

impl Instance {
    /// Its id in the registry, which is new at every launch.
    pub fn id(&self) -> &str {
        self.granted.id.as_str()
    }

    /// Such as `arena-2`.
    pub fn name(&self) -> &str {
        &self.granted.name
    }

    /// The machine that it runs on, unless that is this one.
    pub fn host(&self) -> Option<&str> {
        self.granted.host.as_deref()
    }

    /// Where it listens. On another machine it cannot be dialled, and the port is 0.
    pub fn address(&self) -> SocketAddr {
        self.granted.address.socket()
    }

    /// One of the further ports that its profile's `ports` gave it.
    pub fn port(&self, name: &str) -> Option<u16> {
        self.granted.ports.get(name).copied()
    }

    /// Ends the game as a player would, and starts it again with the same saves, under the same
    /// lease. It then has another [`id`](Self::id). gmcp must have started it.
    pub fn restart(&mut self) -> Result<()> {
        finish(self.restart_async())
    }

    /// [`Instance::restart`] for async code.
    pub async fn restart_async(&mut self) -> Result<()> {
        let (selector, lease) = (Selector::new().instance(self.id()), Some(self.lease.clone()));
        let restart = Restart { selector, lease, ..Restart::default() };
        self.granted = attend(self.session.ask(restart, &progress)).await?.instance;
        Ok(())
    }

    /// Runs one command. `args` is anything that becomes a JSON object, or `()` for none.
    ///
    /// # Errors
    ///
    /// [`Code::CommandFailed`] or [`Code::Game`] if the game said no. After
    /// [`Code::OutcomeUnknown`] a mutation may have run; it is never sent twice.
    pub fn call(&self, command: &str, args: impl Serialize) -> Result<Reply> {
        finish(self.call_async(command, args))
    }

    /// [`Instance::call`] for async code. A mutation whose future is dropped after it was sent
    /// keeps the instance until the game answers.
    pub async fn call_async(&self, command: &str, args: impl Serialize) -> Result<Reply> {
        self.send(command, args, false).await
    }

    /// Runs a command that ends the game, and returns once it has gone. That end is then no fault,
    /// unless it is a crash.
    pub fn call_to_exit(&self, command: &str, args: impl Serialize) -> Result<Reply> {
        finish(self.send(command, args, true))
    }

    async fn send(&self, command: &str, args: impl Serialize, expect_exit: bool) -> Result<Reply> {
        let args = Json::try_of(&args).and_then(|args| match args {
            _ if args.is_object() => Ok(args),
            _ if args.is_null() => Ok(Json::empty_object()),
            _ => Err(format!("they are {}", crate::text::excerpt(args.text().as_bytes()))),
        });
        let args = args.map_err(|cause| {
            Code::InvalidParams
                .error(format!("the arguments of {command:?} are not a JSON object: {cause}"))
                .hint(r#"pass a struct, a map, json!({"x": 3}), or () for none"#)
        })?;
        let (selector, lease) = (Selector::new().instance(self.id()), Some(self.lease.clone()));
        let call = Call { selector, lease, expect_exit, ..Call::new(command, args) };
        attend(async {
            let reply = self.session.send(call, &progress).await;
            let notices = reply.asides.notices.clone();
            Ok(Reply { notices, ..reply.telling(progress)?.parse()? })
        })
        .await
    }
}

pub(super) fn progress(news: &str) {
    tracing::info!("{news}");
}

/// Without the handle, which is a secret.
impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lease = f.debug_struct("Lease");
        lease.field("fence", &self.fence()).field("instances", &self.instances);
        lease.finish_non_exhaustive()
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut instance = f.debug_struct("Instance");
        instance.field("id", &self.id()).field("name", &self.name());
        instance.field("address", &self.address()).finish()
    }
}
