//! The little of etcd that a farm needs, through its JSON gateway.
//!
//! A request that fails is tried on each other endpoint. Every one here is safe to repeat.

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::TryStreamExt;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::{Request, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::AsyncRead;
use tokio::sync::watch;
use tokio_util::io::StreamReader;

use super::endpoint::{Endpoint, Sender};
use crate::error::{Code, Result};
use crate::sync::lock;
use crate::text;
use crate::wire::MESSAGE_LIMIT;
use crate::wire::lines::LineReader;

const PATIENCE: Duration = Duration::from_secs(3);
/// How many connections a process has at once, besides its watches.
const MOST_AT_ONCE: usize = 8;

pub struct Etcd {
    endpoints: Vec<Endpoint>,
    /// How often an endpoint has failed. It also says which is in use.
    failures: watch::Sender<usize>,
    /// Each with the number of failures at the time when it was made.
    idle: Mutex<Vec<(usize, Sender)>>,
    room: tokio::sync::Semaphore,
}

/// A key as it is stored.
pub struct Stored {
    pub key: String,
    value: Vec<u8>,
    pub created: i64,
    pub modified: i64,
    pub lease: i64,
}

/// On which etcd lease a key is put.
#[derive(Clone, Copy)]
pub enum Tenant {
    Lease(i64),
    Unchanged,
}

/// 64-bit numbers come as strings, and zero is left out.
pub fn number(value: &Value) -> i64 {
    value.as_str().and_then(|text| text.parse().ok()).or(value.as_i64()).unwrap_or(0)
}

fn encoded(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// The keys that begin with `prefix`, which is ASCII.
fn below(prefix: &str) -> Value {
    json!({"key": encoded(prefix), "range_end": encoded([prefix.as_bytes(), &[0xff]].concat())})
}

impl Stored {
    pub fn of(kv: &Value) -> Self {
        let bytes =
            |it: &Value| BASE64_STANDARD.decode(it.as_str().unwrap_or("")).unwrap_or_default();
        Self {
            key: text::lossy(&bytes(&kv["key"])).into(),
            value: bytes(&kv["value"]),
            created: number(&kv["create_revision"]),
            modified: number(&kv["mod_revision"]),
            lease: number(&kv["lease"]),
        }
    }

    /// `None` for what another release, or something else, has written.
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.value).ok()
    }
}

impl Etcd {
    pub fn new(urls: &str) -> Result<Self> {
        let (endpoints, room) =
            (Endpoint::parse_all(urls)?, tokio::sync::Semaphore::new(MOST_AT_ONCE));
        Ok(Self { endpoints, failures: watch::Sender::new(0), idle: Mutex::default(), room })
    }

    /// What is under `prefix`, and the revision as of which.
    pub async fn range(&self, prefix: &str) -> Result<(Vec<Stored>, i64)> {
        let found = self.call("kv/range", &below(prefix)).await?;
        let stored = found["kvs"].as_array().into_iter().flatten().map(Stored::of).collect();
        Ok((stored, number(&found["header"]["revision"])))
    }

    /// Puts `value`, provided that the key was last `modified` at that revision; 0 if it was absent.
    pub async fn swap(
        &self,
        key: &str,
        modified: i64,
        value: &impl Serialize,
        on: Tenant,
    ) -> Result<bool> {
        let unchanged =
            json!({"key": encoded(key), "target": "MOD", "mod_revision": modified.to_string()});
        let swap =
            json!({"compare": [unchanged], "success": [{"request_put": putting(key, value, on)}]});
        Ok(self.call("kv/txn", &swap).await?["succeeded"] == true)
    }

    pub async fn put(&self, key: &str, value: &impl Serialize, lease: i64) -> Result<()> {
        self.call("kv/put", &putting(key, value, Tenant::Lease(lease))).await.map(drop)
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        self.call("kv/deleterange", &json!({"key": encoded(key)})).await.map(drop)
    }

    /// The changes under `prefix` after `revision`, a message a line. `stale` changes once the
    /// endpoint that sends them has failed another request.
    pub async fn watch(
        &self,
        prefix: &str,
        revision: i64,
    ) -> Result<(LineReader<impl AsyncRead + Unpin + use<>>, watch::Receiver<usize>)> {
        let (mut stale, mut watched) = (self.failures.subscribe(), below(prefix));
        let endpoint = self.endpoint(*stale.borrow_and_update());
        watched["start_revision"] = (revision + 1).to_string().into();
        let request = json!({"create_request": watched});
        let opened =
            async { endpoint.post(&mut endpoint.connect().await?, "watch", &request).await };
        let body = endpoint.in_time(opened).await?.into_body().into_data_stream();
        Ok((LineReader::new(StreamReader::new(body.map_err(io::Error::other))), stale))
    }

    /// Each endpoint's own word on whether it can serve.
    pub async fn check_each(&self) -> Vec<Result<String>> {
        let request = json!({"key": encoded("gmcp")});
        let check = async |endpoint: &Endpoint| {
            let asked =
                async { endpoint.ask(&mut endpoint.connect().await?, "kv/range", &request).await };
            endpoint.in_time(asked).await.map(|_| format!("{} answers", endpoint.authority))
        };
        futures_util::future::join_all(self.endpoints.iter().map(check)).await
    }

    fn endpoint(&self, failures: usize) -> &Endpoint {
        &self.endpoints[failures % self.endpoints.len()]
    }

    pub async fn call(&self, method: &str, request: &Value) -> Result<Value> {
        let (_room, mut faults) = (self.room.acquire().await, Vec::new());
        for _ in &self.endpoints {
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
        let all = Vec::from_iter(faults.iter().map(|fault| fault.message.clone())).join("; ");
        let mut fault = faults.swap_remove(0);
        fault.message = all;
        Err(fault)
    }

    async fn call_once(&self, failures: usize, method: &str, request: &Value) -> Result<Value> {
        let endpoint = self.endpoint(failures);
        lock(&self.idle).retain(|(made, sender)| *made == failures && !sender.is_closed());
        let kept = lock(&self.idle).pop();
        let mut sender = match kept {
            Some((_, sender)) => sender,
            None => endpoint.connect().await?,
        };
        let answer = endpoint.ask(&mut sender, method, request).await?;
        lock(&self.idle).push((failures, sender));
        Ok(answer)
    }
}

fn putting(key: &str, value: &impl Serialize, on: Tenant) -> Value {
    let mut put = json!({"key": encoded(key), "value": encoded(json!(value).to_string())});
    match on {
        Tenant::Lease(lease) => put["lease"] = lease.to_string().into(),
        Tenant::Unchanged => put["ignore_lease"] = true.into(),
    }
    put
}

impl Endpoint {
    async fn in_time<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let silence = || io::Error::other(format!("no answer within {}", text::duration(PATIENCE)));
        tokio::time::timeout(PATIENCE, step).await.map_err(|_| self.fault(&silence()))?
    }

    async fn post(&self, on: &mut Sender, path: &str, body: &Value) -> Result<Response<Incoming>> {
        let request = Request::post(format!("/v3/{path}")).header("host", &self.authority);
        // A member that is cut off from its leader then says so, and does not go on with old data.
        let request = request.header("grpc-metadata-hasleader", "true");
        let request = request.body(Full::from(body.to_string())).map_err(|it| self.fault(&it))?;
        on.ready().await.map_err(|cause| self.fault(&cause))?;
        on.send_request(request).await.map_err(|cause| self.fault(&cause))
    }

    async fn ask(&self, on: &mut Sender, method: &str, body: &Value) -> Result<Value> {
        let response = self.post(on, method, body).await?;
        let status = response.status();
        let body = Limited::new(response.into_body(), MESSAGE_LIMIT).collect().await;
        let body = body.map_err(|cause| self.fault(&*cause))?.to_bytes();
        let answer = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        if status.is_success() && (answer["header"].is_object() || answer["result"].is_object()) {
            return Ok(answer);
        }
        let said = answer["message"].as_str().or(answer["error"]["message"].as_str());
        let shown = said.map_or_else(|| text::excerpt(&body), Into::into);
        let message = format!("etcd at {} answered {status}: {shown}", self.authority);
        Err(match said {
            // It has understood, and another member would say the same.
            Some(_) if status.is_client_error() && status.as_u16() != 408 => {
                Code::CommandFailed.error(message).hint("see etcd's own log")
            }
            Some(_) => Code::Unreachable.error(message).hint("check the health of its cluster"),
            None => Code::Unreachable
                .error(message)
                .hint("check the farm's URL; it needs etcd 3.4 or later, with its JSON gateway"),
        })
    }
}
