//! Keeping a lease for a holder that sends nothing itself.

use std::time::Duration;

use crate::env::from_millis;
use crate::error::{Code, Error};
use crate::platform::Moment;
use crate::protocol::{Grant, Handler, Renew};

/// Often enough to notice `lease break` soon, whatever the TTL.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Renews until another client gets the lease, and calls `stands` each time that none has. The end
/// of its instances is no such loss.
pub async fn keep(session: &dyn Handler, grant: &Grant, stands: &(dyn Fn() + Sync)) -> Error {
    let (quarter, mut has_ended) = (from_millis(grant.ttl_ms) / 4, false);
    stands();
    loop {
        tokio::time::sleep(quarter.min(LONGEST_PAUSE)).await;
        let (asked, renew) = (Moment::now(), Renew { lease: Some(grant.lease.clone()) });
        let fault = if has_ended { None } else { session.ask(renew, &|_| ()).await.err() };
        match fault {
            Some(lost) if lost.code == Code::LeaseLost => return lost,
            Some(ended) if ended.code == Code::InstanceGone => has_ended = true,
            // That is said of an instance without an entry, after its lease has been renewed.
            Some(error) if error.code != Code::Unreachable => {
                tracing::info!("cannot renew the lease: {error}");
                continue;
            }
            _ => {}
        }
        // A late answer says little of how the lease stands now.
        if Moment::now().since(asked) <= quarter {
            stands();
        }
    }
}
