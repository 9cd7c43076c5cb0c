//! A copy of the keys under one prefix, kept current by a watch.
//!
//! Whenever the watch fails, the keys are read anew. So compaction, a restart and a restored
//! snapshot are all the same case.
//!
//! A watch can also fail in silence, as when a firewall forgets it. The gateway takes no request
//! for progress on an open watch, and etcd's own notices come every ten minutes. So the copy is
//! compared with etcd whenever its watch has been quiet for a while.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::etcd::Etcd;
use super::replies::{LeaseId, Range, Revision, Stored};
use crate::error::{Error, Result};
use crate::platform::Moment;

const RETRY_AFTER: Duration = Duration::from_millis(250);
const LONGEST_QUIET: Duration = Duration::from_secs(5);

pub type Mirror<T> = watch::Receiver<View<T>>;

pub struct View<T> {
    /// By the rest of the key.
    pub entries: HashMap<String, Entry<T>>,
    /// The keys whose value cannot be read, each with the revision that wrote it.
    pub unreadable: HashMap<String, Revision>,
    /// False until the first reading, and from a failure to the next.
    pub is_current: bool,
    pub fault: Option<Error>,
}

#[derive(Clone)]
pub struct Entry<T> {
    pub value: T,
    pub created: Revision,
    pub modified: Revision,
    pub lease: LeaseId,
    /// When this process first saw the key.
    pub seen: Moment,
}

/// It is kept current for as long as anyone has it.
pub fn mirror<T: DeserializeOwned + Send + Sync + 'static>(
    etcd: &Arc<Etcd>,
    prefix: String,
) -> Mirror<T> {
    let (entries, unreadable) = Default::default();
    let (view, mirror) =
        watch::channel(View { entries, unreadable, is_current: false, fault: None });
    let etcd = Arc::clone(etcd);
    tokio::spawn(async move {
        loop {
            let fault = tokio::select! {
                outcome = follow(&etcd, &prefix, &view) => outcome.err(),
                () = view.closed() => return,
            };
            view.send_modify(|view| (view.is_current, view.fault) = (false, fault));
            tokio::time::sleep(RETRY_AFTER).await;
        }
    });
    mirror
}

/// Returns `Ok` if the watch has ended, and reading anew may be all that it takes.
async fn follow<T: DeserializeOwned>(
    etcd: &Etcd,
    prefix: &str,
    view: &watch::Sender<View<T>>,
) -> Result<()> {
    let Range { header, kvs: stored, .. } = etcd.range(prefix).await?;
    let (mut changes, mut revision) = (etcd.watch(prefix, header.revision).await?, header.revision);
    view.send_modify(|view| {
        let mut before = std::mem::take(&mut view.entries);
        view.unreadable.clear();
        for stored in &stored {
            view.entries.extend(before.remove_entry(stored.key.strip_prefix(prefix).unwrap_or("")));
            view.put(prefix, stored);
        }
        (view.is_current, view.fault) = (true, None);
    });
    loop {
        let count = view.borrow().count();
        let missed_something = async move {
            loop {
                tokio::time::sleep(LONGEST_QUIET).await;
                if !etcd.is_unchanged(prefix, revision, count).await? {
                    return Ok(());
                }
            }
        };
        let changed = tokio::select! {
            biased;
            changed = changes.next() => changed?,
            outcome = missed_something => return outcome,
        };
        let Some(changed) = changed else { return Ok(()) };
        if let Some(last) = changed.last() {
            revision = last.modified;
            view.send_modify(|view| changed.iter().for_each(|it| view.put(prefix, it)));
        }
    }
}

impl<T: DeserializeOwned> View<T> {
    fn count(&self) -> usize {
        self.entries.len() + self.unreadable.len()
    }

    fn put(&mut self, prefix: &str, stored: &Stored) {
        let Some(name) = stored.key.strip_prefix(prefix) else { return };
        let before = self.entries.remove(name).filter(|before| before.created == stored.created);
        let Stored { created, modified, lease, .. } = *stored;
        let seen = before.map_or_else(Moment::now, |before| before.seen);
        let entry = stored.read().map(|value| Entry { value, created, modified, lease, seen });
        match entry.is_none() && !stored.is_deleted() {
            true => self.unreadable.insert(name.into(), modified),
            false => self.unreadable.remove(name),
        };
        self.entries.extend(entry.map(|entry| (name.into(), entry)));
    }
}
