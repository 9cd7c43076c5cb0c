//! How much of a caller lasts from one request to the next, and the lease that a name keeps.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::held::Claim;
use super::{Ask, Client, Held, Progress};
use crate::error::Result;
use crate::lease::{Lease, Purpose};
use crate::registry::{Instance, Kind};

/// An agent thinks between its calls.
pub const AGENT_TTL: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caller {
    /// It is remembered for as long as it is connected.
    #[default]
    Connection,
    /// One request over HTTP, which may be anyone's.
    Request,
    /// A command line without a name. All of them count as one.
    Shell,
    /// A command line that is remembered by its name.
    NamedShell,
}

impl Client {
    /// The implicit lease that an earlier command of its name has left on `instance`.
    pub async fn kept_lease(&self, instance: &Instance) -> Result<Option<Lease>> {
        if self.caller != Caller::NamedShell {
            return Ok(None);
        }
        let lease = self.context.arbiter.lease_on(instance.process).await?;
        Ok(lease.filter(|Lease { terms, .. }| {
            terms.purpose == Purpose::Implicit
                && terms.tied_to.is_none()
                && terms.holder == self.name
        }))
    }

    /// Takes that lease in hand, if there is one.
    pub async fn resume_kept(&self, instance: &Instance) -> Result<Option<Arc<Held>>> {
        let held = self.kept_lease(instance).await?.map(|lease| {
            let claim = Claim::new(&self.context.arbiter, lease.handle());
            Held { lease, instances: vec![instance.clone()], claim }.standing()
        });
        Ok(held.map(|held| self.leases.keep_implicit(instance, held)))
    }

    /// Waits for an implicit lease on an instance of this `kind`. A name's outlasts its command.
    pub async fn queue_implicit(&self, ask: Ask, kind: Kind, tell: Progress<'_>) -> Result<Held> {
        if self.caller != Caller::NamedShell {
            return ask.queue(self, tell).await;
        }
        // Others share an editor, and its scene is remembered without the lease.
        let usual = (kind != Kind::Editor).then_some(AGENT_TTL);
        let ask = Ask { ttl: self.context.settings().lease_ttl.or(usual), tied_to: None, ..ask };
        ask.queue(self, tell).await.map(Held::standing)
    }

    /// Returns once another command of its name, which runs beside this one, has got the lease.
    pub(super) async fn await_kept(&self, instance: &Instance) -> Result<Arc<Held>> {
        loop {
            tokio::time::sleep(Duration::from_millis(50)).await;
            if let Some(held) = self.resume_kept(instance).await? {
                return Ok(held);
            }
        }
    }
}
