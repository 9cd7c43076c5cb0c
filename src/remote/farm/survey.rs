//! What a person asks of a farm: how it stands, and that a host drain.

use std::time::Duration;

use serde::Serialize;

use super::Farm;
use super::records::{Game, HOSTS, Holding, Member, ORDERS, QUEUE, Ticket, USAGE};
use crate::error::{Code, Error, Result};
use crate::platform::Moment;

const ORDER_LIMIT: Duration = Duration::from_secs(15);

#[derive(Serialize)]
pub struct Survey {
    pub hosts: Vec<Surveyed>,
    /// First come, first.
    pub queue: Vec<Waiter>,
    /// Why etcd takes no writes, so that no request can be placed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alarm: Option<Error>,
}

#[derive(Serialize)]
pub struct Surveyed {
    pub name: String,
    pub reach: String,
    pub draining: bool,
    pub games: Vec<Game>,
    /// As of up to a second ago.
    pub holders: Vec<Holding>,
}

#[derive(Serialize)]
pub struct Waiter {
    pub holder: String,
    pub wants: String,
    /// The one that has made it an offer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

impl Farm {
    pub async fn survey(&self) -> Result<Survey> {
        let (members, mut usage, queue, alarm) = tokio::try_join!(
            self.read::<Member>(HOSTS),
            self.read(USAGE),
            self.etcd.range(QUEUE),
            self.etcd.alarm()
        )?;
        let mut tickets = queue.kvs;
        let surveyed = |(name, Member { reach, draining, games, .. })| Surveyed {
            holders: usage.remove(&name).unwrap_or_default(),
            name,
            reach,
            draining,
            games,
        };
        tickets.sort_by_key(|stored| stored.created);
        let waiter = |Ticket { holder, wants, claim, .. }| Waiter {
            holder,
            wants: wants.to_string(),
            host: claim.map(|claim| claim.host),
        };
        let queue = tickets.iter().filter_map(|stored| stored.read()).map(waiter).collect();
        Ok(Survey { hosts: members.into_iter().map(surveyed).collect(), queue, alarm })
    }

    /// Returns once the host has saved it.
    pub async fn set_draining(&self, name: &str, draining: bool) -> Result<()> {
        let (key, until) = (format!("{HOSTS}{name}"), Moment::now() + ORDER_LIMIT);
        loop {
            let stored = self.etcd.range(&key).await?.kvs.into_iter().find(|it| it.key == key);
            let (member, lease) =
                stored.and_then(|it| Some((it.read::<Member>()?, it.lease))).ok_or_else(|| {
                    let hint = "`gmcp farm ls` lists them";
                    Code::NoInstance.error(format!("the farm has no host {name:?}")).hint(hint)
                })?;
            if member.draining == draining {
                return Ok(());
            }
            if until <= Moment::now() {
                let hint = "see what `gmcp farm join` says there";
                return Err(Code::Timeout.error(format!("{name} has not taken note")).hint(hint));
            }
            // On the host's own lease, so that no later run of it finds an old order.
            self.etcd.put(&format!("{ORDERS}{name}"), &draining, lease).await?;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
