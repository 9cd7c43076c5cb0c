//! One exchange with an endpoint's JSON gateway, and what each way of failing means.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::{Request, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::endpoint::{Endpoint, Sender};
use super::replies::Refusal;
use crate::error::{Code, Error, Result};
use crate::text;
use crate::wire::MESSAGE_LIMIT;

const ANSWERS_WITHIN: Duration = Duration::from_secs(3);
const NO_SPACE: &str = "database space exceeded";

impl Endpoint {
    pub async fn in_time<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let silence = format!("no answer within {}", text::duration(ANSWERS_WITHIN));
        let outcome = tokio::time::timeout(ANSWERS_WITHIN, step).await;
        outcome.map_err(|_| self.fault(&io::Error::other(silence)))?
    }

    /// The body of its answer, unless that is a refusal.
    pub async fn post(&self, on: &mut Sender, method: &str, body: &Value) -> Result<Incoming> {
        let request = Request::post(format!("/v3/{method}")).header("host", &self.authority);
        // A member that is cut off from its leader then says so, and does not go on with old data.
        let request = request.header("grpc-metadata-hasleader", "true");
        let request = request.body(Full::from(body.to_string())).map_err(|it| self.fault(&it))?;
        on.ready().await.map_err(|cause| self.fault(&cause))?;
        let response = on.send_request(request).await.map_err(|cause| self.fault(&cause))?;
        match response.status() {
            status if status.is_success() => Ok(response.into_body()),
            status => Err(self.refusal(status, &self.whole(response.into_body()).await?)),
        }
    }

    pub async fn ask<T: DeserializeOwned>(
        &self,
        on: &mut Sender,
        method: &str,
        body: &Value,
    ) -> Result<T> {
        self.read(&self.whole(self.post(on, method, body).await?).await?)
    }

    async fn whole(&self, body: Incoming) -> Result<Bytes> {
        let body = Limited::new(body, MESSAGE_LIMIT).collect().await;
        Ok(body.map_err(|cause| self.fault(&*cause))?.to_bytes())
    }

    /// A stream that has begun well may go on with a refusal.
    pub fn read<T: DeserializeOwned>(&self, message: &[u8]) -> Result<T> {
        serde_json::from_slice(message).map_err(|_| self.refusal(StatusCode::OK, message))
    }

    /// `CommandFailed` if it has understood, and another member would say the same.
    fn refusal(&self, status: StatusCode, body: &[u8]) -> Error {
        let answered = |said: &str| format!("etcd at {} answered {status}: {said}", self.authority);
        let Ok(said) = serde_json::from_slice(body).map(Refusal::message) else {
            return Code::Unreachable
                .error(answered(&text::excerpt(body)))
                .hint("check the farm's URL; it needs etcd 3.4 or later, with its JSON gateway");
        };
        if said.contains(NO_SPACE) {
            return self.full();
        }
        if status.is_client_error() && status != StatusCode::REQUEST_TIMEOUT {
            return Code::CommandFailed.error(answered(&said)).hint("see etcd's own log");
        }
        // The gateway is a client of its own server, and these are its words and not the server's.
        // They differ from one release to the next, and from one try to the next.
        let is_gateways =
            status == StatusCode::SERVICE_UNAVAILABLE && !said.contains("etcdserver:");
        Code::Unreachable.error(answered(&said)).hint(if is_gateways && self.has_tls() {
            "unless it is stopping, etcd refuses its own JSON gateway, which shows --cert-file as \
             a client's certificate: that needs the usage clientAuth beside serverAuth, and an \
             issuer in --trusted-ca-file"
        } else {
            "check the health of its cluster"
        })
    }

    /// For one of the errors in a member's status.
    pub fn alarm(&self, said: &str) -> Error {
        if said.contains("NOSPACE") {
            return self.full();
        }
        let message = format!("etcd at {} reports: {}", self.authority, said.trim());
        Code::Unreachable.error(message).hint("check the health of its cluster")
    }

    fn full(&self) -> Error {
        Code::CommandFailed.error(format!("etcd at {} is full: {NO_SPACE}", self.authority)).hint(
            "run `etcdctl compact --physical REVISION`, `etcdctl defrag --cluster` and \
             `etcdctl alarm disarm`, and start etcd with --auto-compaction-retention 1h",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::super::replies::{Changes, Done, Lease, Range, Streamed, Transaction};
    use super::*;

    fn endpoint() -> Endpoint {
        Endpoint::parse_all("http://127.0.0.1:1").unwrap().remove(0)
    }

    fn fault<T: DeserializeOwned>(reply: &str) -> String {
        endpoint().read::<T>(reply.as_bytes()).err().expect(reply).message
    }

    #[test]
    fn a_reply_that_cannot_be_read_is_no_empty_one() {
        for reply in ["{}", "[]", "<html>", r#"{"header":{"revision":"x"}}"#] {
            for said in [fault::<Done>, fault::<Range>, fault::<Transaction>, fault::<Lease>] {
                assert!(said(reply).contains(&text::excerpt(reply.as_bytes())));
            }
        }
        fault::<Range>(r#"{"header":{},"kvs":[{"key":"no base64","mod_revision":"2"}]}"#);
        fault::<Streamed<Lease>>(r#"{"result":{"ID":"7","TTL":"soon"}}"#);
    }

    #[test]
    fn a_refusal_in_a_stream_is_passed_on() {
        let refusal = r#"{"error":{"code":14,"message":"etcdserver: no leader"}}"#;
        assert!(fault::<Streamed<Changes>>(refusal).ends_with("etcdserver: no leader"));
    }
}
