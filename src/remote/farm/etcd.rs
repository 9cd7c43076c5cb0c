//! The little of etcd that a farm needs.
//!
//! A request that fails is tried on each other endpoint. Every one here is safe to repeat.

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::TryStreamExt;
use http_body_util::BodyExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::AsyncRead;
use tokio::sync::watch;
use tokio_util::io::StreamReader;

use super::endpoint::{Endpoint, Sender};
use super::replies::{Changes, Done, Lease, LeaseId, Range, Revision};
use super::replies::{Status, Stored, Streamed, Transaction};
use crate::error::{Code, Error, Result};
use crate::platform::Moment;
use crate::sync::lock;
use crate::wire::lines::LineReader;

/// How many connections a process has at once, besides its watches.
const MOST_AT_ONCE: usize = 8;
/// A firewall may have forgotten a connection that has been idle for longer.
const LONGEST_IDLE: Duration = Duration::from_secs(10);

pub struct Etcd {
    endpoints: Vec<Endpoint>,
    /// How often an endpoint has failed. It also says which is in use.
    failures: watch::Sender<usize>,
    idle: Mutex<Vec<Idle>>,
    room: tokio::sync::Semaphore,
}

struct Idle {
    sender: Sender,
    /// Their number at the time when it was made.
    failures: usize,
    since: Moment,
}

/// On which etcd lease a key is put.
#[derive(Clone, Copy)]
pub enum Tenant {
    Lease(LeaseId),
    Unchanged,
}

pub struct Watch<'a> {
    endpoint: &'a Endpoint,
    lines: LineReader<Box<dyn AsyncRead + Send + Unpin>>,
    failures: watch::Receiver<usize>,
}

fn encoded(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// The keys that begin with `prefix`, which is ASCII.
fn below(prefix: &str) -> Value {
    json!({"key": encoded(prefix), "range_end": encoded([prefix.as_bytes(), &[0xff]].concat())})
}

fn putting(key: &str, value: &str, on: Tenant) -> Value {
    let mut put = json!({"key": encoded(key), "value": encoded(value)});
    match on {
        Tenant::Lease(lease) => put["lease"] = json!(lease),
        Tenant::Unchanged => put["ignore_lease"] = true.into(),
    }
    put
}

impl Etcd {
    pub fn new(urls: &str) -> Result<Self> {
        let (endpoints, room) =
            (Endpoint::parse_all(urls)?, tokio::sync::Semaphore::new(MOST_AT_ONCE));
        Ok(Self { endpoints, failures: watch::Sender::new(0), idle: Mutex::default(), room })
    }

    pub async fn range(&self, prefix: &str) -> Result<Range> {
        self.call("kv/range", &below(prefix)).await
    }

    /// Whether the `count` keys that were under `prefix` at `revision` are as they were, and alone.
    pub async fn is_unchanged(
        &self,
        prefix: &str,
        revision: Revision,
        count: usize,
    ) -> Result<bool> {
        let mut newer = below(prefix);
        (newer["min_mod_revision"], newer["keys_only"]) = (json!(revision.next()), true.into());
        let found: Range = self.call("kv/range", &newer).await?;
        // The revision of an etcd that was wiped or restored has gone back.
        Ok(found.kvs.is_empty() && found.count == count && revision <= found.header.revision)
    }

    /// Puts `value`, provided that the key was last `modified` at that revision. Says whether the
    /// key has that value now.
    pub async fn swap(
        &self,
        key: &str,
        modified: Revision,
        value: &impl Serialize,
        on: Tenant,
    ) -> Result<bool> {
        let value = json!(value).to_string();
        let swap = json!({
            "compare": [{"key": encoded(key), "target": "MOD", "mod_revision": modified}],
            "success": [{"request_put": putting(key, &value, on)}],
            "failure": [{"request_range": {"key": encoded(key)}}],
        });
        // A try whose reply was lost may have won, so even a lone endpoint is asked again. The
        // comparison then fails on our own write, which the value shows.
        let done: Transaction = self.try_to(self.endpoints.len().max(2), "kv/txn", &swap).await?;
        let is_ours = |found: Stored| {
            found.value == value.as_bytes()
                && !matches!(on, Tenant::Lease(lease) if lease != found.lease)
        };
        let found = done.responses.into_iter().filter_map(|step| step.response_range);
        Ok(done.succeeded || found.flat_map(|it| it.kvs).any(is_ours))
    }

    pub async fn put(&self, key: &str, value: &impl Serialize, lease: LeaseId) -> Result<()> {
        let put = putting(key, &json!(value).to_string(), Tenant::Lease(lease));
        self.call::<Done>("kv/put", &put).await.map(drop)
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        self.call::<Done>("kv/deleterange", &json!({"key": encoded(key)})).await.map(drop)
    }

    pub async fn grant(&self, ttl: Duration) -> Result<LeaseId> {
        Ok(self.call::<Lease>("lease/grant", &json!({"TTL": ttl.as_secs()})).await?.id)
    }

    /// False if it has lapsed.
    pub async fn renew(&self, lease: LeaseId) -> Result<bool> {
        let renewed: Streamed<Lease> = self.call("lease/keepalive", &json!({"ID": lease})).await?;
        Ok(renewed.result.ttl > 0)
    }

    pub async fn revoke(&self, lease: LeaseId) -> Result<()> {
        self.call::<Done>("lease/revoke", &json!({"ID": lease})).await.map(drop)
    }

    /// Why the cluster takes no writes, if it knows. One that is full still reads and renews.
    pub async fn alarm(&self) -> Result<Option<Error>> {
        let status: Status = self.call("maintenance/status", &json!({})).await?;
        Ok(status.errors.first().map(|said| self.endpoint(*self.failures.borrow()).alarm(said)))
    }

    /// The changes under `prefix` after `revision`.
    pub async fn watch(&self, prefix: &str, revision: Revision) -> Result<Watch<'_>> {
        let (mut failures, mut watched) = (self.failures.subscribe(), below(prefix));
        let endpoint = self.endpoint(*failures.borrow_and_update());
        watched["start_revision"] = json!(revision.next());
        let request = json!({"create_request": watched});
        let opened =
            async { endpoint.post(&mut endpoint.connect().await?, "watch", &request).await };
        let body = endpoint.in_time(opened).await?.into_data_stream().map_err(io::Error::other);
        Ok(Watch { endpoint, lines: LineReader::new(Box::new(StreamReader::new(body))), failures })
    }

    /// Each endpoint's own word on whether it can serve.
    pub async fn check_each(&self) -> Vec<Result<String>> {
        let request = json!({"key": encoded("gmcp")});
        let check = async |endpoint: &Endpoint| {
            let asked =
                async { endpoint.ask(&mut endpoint.connect().await?, "kv/range", &request).await };
            endpoint.in_time(asked).await.map(|_: Done| format!("{} answers", endpoint.authority))
        };
        futures_util::future::join_all(self.endpoints.iter().map(check)).await
    }

    fn endpoint(&self, failures: usize) -> &Endpoint {
        &self.endpoints[failures % self.endpoints.len()]
    }

    async fn call<T: DeserializeOwned>(&self, method: &str, request: &Value) -> Result<T> {
        self.try_to(self.endpoints.len(), method, request).await
    }

    async fn try_to<T: DeserializeOwned>(
        &self,
        tries: usize,
        method: &str,
        request: &Value,
    ) -> Result<T> {
        let (_room, mut faults) = (self.room.acquire().await, Vec::new());
        for _ in 0..tries {
            let failures = *self.failures.borrow();
            match self.endpoint(failures).in_time(self.call_once(failures, method, request)).await {
                Err(error) if error.code != Code::CommandFailed => faults.push(error),
                outcome => return outcome,
            }
            self.failures.send_if_modified(|now| {
                let is_first = *now == failures;
                *now += usize::from(is_first);
                is_first
            });
        }
        faults.dedup_by(|a, b| a.message == b.message);
        let all = Vec::from_iter(faults.iter().map(|fault| fault.message.clone())).join("; ");
        let mut fault = faults.swap_remove(0);
        fault.message = all;
        Err(fault)
    }

    async fn call_once<T: DeserializeOwned>(
        &self,
        failures: usize,
        method: &str,
        request: &Value,
    ) -> Result<T> {
        let (endpoint, now) = (self.endpoint(failures), Moment::now());
        lock(&self.idle).retain(|it| {
            it.failures == failures && now < it.since + LONGEST_IDLE && !it.sender.is_closed()
        });
        let kept = lock(&self.idle).pop();
        let mut sender = match kept {
            Some(idle) => idle.sender,
            None => endpoint.connect().await?,
        };
        let answer = endpoint.ask(&mut sender, method, request).await?;
        lock(&self.idle).push(Idle { sender, failures, since: Moment::now() });
        Ok(answer)
    }
}

impl Watch<'_> {
    /// The next keys that have changed. `None` once its connection has ended, its revision has been
    /// compacted, or its endpoint has failed another request.
    pub async fn next(&mut self) -> Result<Option<Vec<Stored>>> {
        let line = tokio::select! {
            line = self.lines.next() => line,
            _ = self.failures.changed() => return Ok(None),
        };
        let Ok(Some(line)) = line else { return Ok(None) };
        let Changes { events, canceled, cancel_reason } =
            self.endpoint.read::<Streamed<_>>(&line)?.result;
        match cancel_reason.filter(|reason| !reason.is_empty()) {
            Some(reason) => Err(self.endpoint.alarm(&reason)),
            None => Ok((!canceled).then(|| events.into_iter().map(|it| it.kv).collect())),
        }
    }
}
