//! A process's etcd lease, which takes its keys away when it ends or falls silent.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::etcd::{Etcd, number};

pub const TTL: Duration = Duration::from_secs(5);
const RENEW_EVERY: Duration = Duration::from_millis(1250);
const RETRY_AFTER: Duration = Duration::from_millis(250);

pub struct Presence {
    etcd: Arc<Etcd>,
    /// `None` while there is none. Once it has changed, the keys have to be put again.
    pub lease: watch::Receiver<Option<i64>>,
    _keeping: JoinSet<()>,
}

impl Presence {
    pub fn begin(etcd: &Arc<Etcd>) -> Self {
        let ((tell, lease), mut keeping) = (watch::channel(None), JoinSet::new());
        keeping.spawn(keep(Arc::clone(etcd), tell));
        Self { etcd: Arc::clone(etcd), lease, _keeping: keeping }
    }

    /// Takes the keys away now, if etcd answers soon.
    pub async fn end(&self) {
        let Some(lease) = *self.lease.borrow() else { return };
        let request = json!({"ID": lease.to_string()});
        let revoked = self.etcd.call("lease/revoke", &request);
        let _ = tokio::time::timeout(Duration::from_secs(1), revoked).await;
    }
}

async fn keep(etcd: Arc<Etcd>, lease: watch::Sender<Option<i64>>) {
    loop {
        let Ok(granted) = etcd.call("lease/grant", &json!({"TTL": TTL.as_secs()})).await else {
            tokio::time::sleep(RETRY_AFTER).await;
            continue;
        };
        lease.send_replace(Some(number(&granted["ID"])));
        let (renewal, mut pause) = (json!({"ID": granted["ID"]}), RENEW_EVERY);
        loop {
            tokio::time::sleep(pause).await;
            pause = match etcd.call("lease/keepalive", &renewal).await {
                Ok(renewed) if number(&renewed["result"]["TTL"]) <= 0 => break,
                Ok(_) => RENEW_EVERY,
                Err(_) => RETRY_AFTER,
            };
        }
        lease.send_replace(None);
    }
}
