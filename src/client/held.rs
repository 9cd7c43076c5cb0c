//! A lease in hand: renewing it, and giving it back.

use std::time::Duration;

use serde_json::{Value, json};

use super::Context;
use crate::error::{Code, Error, Result};
use crate::lease::{Handle, Lease, Request, Store};
use crate::platform::{Process, patiently, patiently_blocking};
use crate::registry::Instance;

/// Releases a handle when dropped, whether it is still queued or has been granted.
#[derive(Debug)]
pub(super) struct Claim {
    leases: Store,
    handle: Option<Handle>,
}

impl Claim {
    pub fn new(leases: &Store, handle: &Handle) -> Self {
        Self { leases: leases.clone(), handle: Some(handle.clone()) }
    }

    pub fn disarm(&mut self) {
        self.handle = None;
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(handle) = &self.handle
            && let Err(error) =
                patiently_blocking(|| self.leases.step(Request::Release(handle), None))
        {
            tracing::warn!("a lease is left to its TTL or its process's end: {error}");
        }
    }
}

/// A granted lease, released when this is dropped.
#[derive(Debug)]
#[must_use]
pub struct Held {
    pub(super) lease: Lease,
    pub(super) instances: Vec<Instance>,
    pub(super) claim: Claim,
}

impl Held {
    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    /// In the order asked.
    pub fn instances(&self) -> &[Instance] {
        &self.instances
    }

    /// Leaves the lease standing, for whoever has its handle.
    pub fn leave_standing(mut self) {
        self.claim.disarm();
    }

    /// The grant as `gmcp lease acquire --json` prints it.
    pub fn to_json(&self) -> Value {
        let lease = &self.lease;
        let seat = |it: &Instance| {
            let name = &it.facts().name;
            json!({"id": it.id(), "name": name, "address": it.address(), "fence": lease.fence})
        };
        let instances: Vec<_> = self.instances.iter().map(seat).collect();
        json!({"lease": lease.handle(), "ttl_ms": lease.ttl_ms, "instances": instances})
    }
}

impl Context {
    /// The lease that `handle` names, or why there is none.
    pub fn lease(&self, handle: &Handle) -> Result<Lease> {
        let lease = self.leases.holders()?.lease(handle).cloned();
        match lease {
            Some(lease) if lease.terms.tied_to.is_some_and(Process::is_dead) => {
                patiently_blocking(|| self.confirm(&lease)).map(|()| lease)
            }
            Some(lease) => Ok(lease),
            None => Err(self.leases.explain_loss(handle)),
        }
    }

    /// Asks the table whether `lease` stands, which also sets its gates right.
    pub(super) fn confirm(&self, lease: &Lease) -> Result<()> {
        if self.stands(lease)? { Ok(()) } else { Err(self.leases.explain_loss(lease.handle())) }
    }

    pub(super) fn stands(&self, lease: &Lease) -> Result<bool> {
        let seats: Vec<_> = lease.processes().collect();
        Ok(self.leases.step(Request::Look(&seats), None)?.table.lease(lease.handle()).is_some())
    }

    /// Restarts the TTL.
    pub async fn renew(&self, lease: &Lease) -> Result<()> {
        let renew_seats = || {
            let mut renewed = false;
            for seat in lease.seats.iter().filter(|seat| !seat.process.is_dead()) {
                let record = (seat.process, &seat.facts);
                if self.leases.update(record, |it, now| it.renew(lease.fence, now))?.is_err() {
                    return Ok(false);
                }
                renewed = true;
            }
            Ok(renewed)
        };
        if patiently(renew_seats).await? {
            return Ok(());
        }
        patiently(|| self.confirm(lease)).await?;
        patiently(renew_seats).await.map(drop)
    }

    /// Renews `lease` until another client gets it. The end of its instances is no such loss.
    pub async fn keep(&self, lease: &Lease) -> Error {
        // Often enough to notice `lease break` soon, whatever the TTL.
        let every = (lease.ttl() / 4).min(Duration::from_millis(250));
        while !lease.processes().all(Process::is_dead) {
            tokio::time::sleep(every).await;
            match self.renew(lease).await {
                Err(lost) if lost.code == Code::LeaseLost => return lost,
                Err(error) => tracing::info!("cannot renew the lease: {error}"),
                Ok(()) => {}
            }
        }
        std::future::pending().await
    }

    pub async fn release(&self, handle: &Handle) -> Result<()> {
        let standing = patiently(|| self.leases.step(Request::Release(handle), None)).await?;
        if standing.ended.iter().any(|lease| lease.handle() == handle) {
            return Ok(());
        }
        // A lease that ended with its game was never anyone else's.
        Some(self.leases.explain_loss(handle))
            .filter(|it| it.code == Code::LeaseLost)
            .map_or(Ok(()), Err)
    }

    /// Frees `instance` by force, mutation included. Returns the lease that this ended.
    pub async fn break_lease(&self, instance: &Instance, by: &str) -> Result<Option<Lease>> {
        let request = Request::Break { instance: instance.process, by };
        let live = self.registry.list()?;
        let standing = patiently(|| self.leases.step(request, Some(&live))).await?;
        Ok(standing.ended.into_iter().find(|lease| lease.covers(instance.process)))
    }
}
