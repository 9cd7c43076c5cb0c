//! A process's etcd lease, which takes its keys away when it ends or falls silent.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::etcd::Etcd;
use super::replies::LeaseId;
use crate::error::Error;

pub const TTL: Duration = Duration::from_secs(5);
const RENEW_EVERY: Duration = Duration::from_millis(1250);
const RETRY_AFTER: Duration = Duration::from_millis(250);
const ALARMS_EVERY: Duration = Duration::from_secs(5);

pub struct Presence {
    etcd: Arc<Etcd>,
    pub standing: watch::Receiver<Standing>,
    _keeping: JoinSet<()>,
}

#[derive(Clone, Default)]
pub struct Standing {
    /// `None` while there is none. Once it has changed, the keys have to be put again.
    pub lease: Option<LeaseId>,
    /// Why the last grant or renewal has failed.
    failure: Option<Error>,
    /// Whoever only waits writes nothing, and would not learn otherwise that nobody can.
    alarm: Option<Error>,
}

impl Standing {
    pub fn fault(&self) -> Option<Error> {
        self.failure.clone().or_else(|| self.alarm.clone())
    }
}

impl Presence {
    pub fn begin(etcd: &Arc<Etcd>) -> Self {
        let ((tell, standing), mut keeping) = (watch::channel(Standing::default()), JoinSet::new());
        keeping.spawn(keep(Arc::clone(etcd), tell.clone()));
        keeping.spawn(look_for_alarms(Arc::clone(etcd), tell));
        Self { etcd: Arc::clone(etcd), standing, _keeping: keeping }
    }

    /// Takes the keys away now, if etcd answers soon.
    pub async fn end(&self) {
        let Some(lease) = self.standing.borrow().lease else { return };
        let _ = tokio::time::timeout(Duration::from_secs(1), self.etcd.revoke(lease)).await;
    }
}

async fn keep(etcd: Arc<Etcd>, standing: watch::Sender<Standing>) {
    let mut lease = None;
    loop {
        let outcome = match lease {
            Some(id) => etcd.renew(id).await.map(|stands| stands.then_some(id)),
            None => etcd.grant(TTL).await.map(Some),
        };
        let pause = match outcome {
            Ok(Some(_)) => RENEW_EVERY,
            Ok(None) => Duration::ZERO,
            Err(_) => RETRY_AFTER,
        };
        lease = outcome.as_ref().map_or(lease, |now| *now);
        standing.send_modify(|it| (it.lease, it.failure) = (lease, outcome.err()));
        tokio::time::sleep(pause).await;
    }
}

async fn look_for_alarms(etcd: Arc<Etcd>, standing: watch::Sender<Standing>) {
    loop {
        let is_raised = standing.borrow().alarm.is_some();
        tokio::time::sleep(if is_raised { RETRY_AFTER * 4 } else { ALARMS_EVERY }).await;
        // If it does not answer, the renewal says so.
        if let Ok(alarm) = etcd.alarm().await {
            standing.send_modify(|it| it.alarm = alarm);
        }
    }
}
