//! A lease in hand: renewing it, and giving it back.

use std::time::Duration;

use super::{Context, Progress};
use crate::arbiter::Arbiter;
use crate::error::{Code, Result};
use crate::lease::{Action, Handle, Lease};
use crate::registry::Instance;

/// Releases a handle when dropped, whether it is still queued or has been granted.
#[derive(Debug)]
pub(super) struct Claim {
    arbiter: Arbiter,
    handle: Option<Handle>,
    /// Until a client has been handed it, no command can have run under it.
    pub is_handed_over: bool,
}

impl Claim {
    pub fn new(arbiter: &Arbiter, handle: &Handle) -> Self {
        Self { arbiter: arbiter.clone(), handle: Some(handle.clone()), is_handed_over: false }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        match &self.handle {
            Some(handle) if self.is_handed_over => drop(self.arbiter.release(handle)),
            Some(handle) => drop(self.arbiter.return_unused(handle)),
            None => {}
        }
    }
}

/// A granted lease, released when this is dropped.
#[derive(Debug)]
#[must_use]
pub struct Held {
    pub lease: Lease,
    /// In the order asked.
    pub instances: Vec<Instance>,
    pub(super) claim: Claim,
}

impl Held {
    /// Nothing will run under it, so giving it back will change nothing about its instances.
    pub fn for_no_command(mut self) -> Self {
        self.claim.is_handed_over = false;
        self
    }

    /// Leaves the lease standing, for whoever has its handle.
    pub fn leave_standing(self) {
        drop(self.standing());
    }

    /// Dropping it will not give it back.
    pub(super) fn standing(mut self) -> Self {
        self.claim.handle = None;
        self
    }
}

impl Context {
    /// The lease that `handle` names, or why there is none.
    pub async fn lease(&self, handle: &Handle) -> Result<Lease> {
        let Some(lease) = self.arbiter.granted(handle).await? else {
            return Err(self.arbiter.explain_loss(handle).await);
        };
        if lease.terms.tied_to.is_some_and(|holder| holder != self.process && self.is_dead(holder))
        {
            self.confirm(&lease).await?;
        }
        Ok(lease)
    }

    /// Asks the table whether `lease` stands, which also sets its gates right.
    pub(super) async fn confirm(&self, lease: &Lease) -> Result<()> {
        match self.arbiter.stands(lease).await? {
            true => Ok(()),
            false => Err(self.arbiter.explain_loss(lease.handle()).await),
        }
    }

    /// Restarts the TTL, after asking the instances in other namespaces whether they still live.
    pub async fn renew(&self, lease: &Lease) -> Result<()> {
        if !lease.instances().iter().any(|seat| seat.process.is_foreign()) {
            return self.hold_on(lease).await;
        }
        let mut live = self.live().await?;
        self.ask_the_doubtful(&mut live, |instance| lease.covers(instance.process)).await;
        // Also if it has no entry, as it may only be reloading.
        self.hold_on(lease).await?;
        let lease = self.lease(lease.handle()).await?;
        let is_restarting = lease.is_restarting(|it| self.is_dead(it));
        match lease.instances() {
            [first, ..] if !live.iter().any(|it| lease.covers(it.process)) && !is_restarting => {
                self.seated(first, &live).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Restarts the TTL.
    pub async fn hold_on(&self, lease: &Lease) -> Result<()> {
        if !self.renew_seats(lease).await? {
            self.confirm(lease).await?;
            // A restart may have given it another process.
            self.renew_seats(&self.lease(lease.handle()).await?).await?;
        }
        Ok(())
    }

    /// False if a gate is shut, or every instance has ended.
    async fn renew_seats(&self, lease: &Lease) -> Result<bool> {
        let mut renewed = false;
        for seat in lease.seats.iter().filter(|seat| !self.is_dead(seat.process)) {
            let acted =
                self.arbiter.act((seat.process, &seat.identity), Action::Renew(lease.fence));
            if acted.await?.outcome.is_err() {
                return Ok(false);
            }
            renewed = true;
        }
        Ok(renewed)
    }

    /// Returns once the lease has been released. That happens even if the future is dropped.
    pub async fn release(&self, handle: &Handle, progress: Progress<'_>) -> Result<()> {
        let mut released = std::pin::pin!(self.arbiter.release(handle));
        let was_held = match tokio::time::timeout(Duration::from_secs(1), &mut released).await {
            Ok(was_held) => was_held,
            Err(_) => {
                progress(&format!("waiting to release: {}", self.arbiter.table_locker().await));
                released.await
            }
        };
        if was_held? {
            return Ok(());
        }
        match self.arbiter.explain_loss(handle).await {
            lost if lost.code == Code::LeaseLost => Err(lost),
            // A lease that ended with its game was never anyone else's.
            _ => Ok(()),
        }
    }
}
