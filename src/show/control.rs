//! Taking over: an ordinary lease, which lasts for as long as the page reads one response.
//!
//! That has a line of JSON for each thing that happens: `waiting`, then `lease`, and at the end
//! `error`.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::error::{Code, Result};
use crate::json::Json;
use crate::loopback::Response;
use crate::protocol::{Acquire, Agent, Break, Connect, Ending, Handler, List, Peer, Renew, Span};
use crate::registry::Selector;
use crate::remote::Venue;

const TTL_MS: u64 = 10_000;
const RENEW_EVERY: Duration = Duration::from_secs(1);
/// A person can give up by themselves.
const WAIT_MS: u64 = 24 * 3600 * 1000;

#[derive(Deserialize)]
struct Wish {
    instance: String,
    /// That of the lease which the person has agreed to break.
    fence: Option<u64>,
}

pub fn take_over(venue: Venue, params: Json) -> Response {
    let (lines, to_send) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        // As an agent, it keeps the game as it is, where a pool would give a test a fresh one.
        let agent = Some(Agent { read_only: false, span: Span::Session });
        let session = venue.open(Peer { agent, ..Peer::program("a person in gmcp show") });
        let tell = |line: Value| drop(lines.send(Bytes::from(format!("{line}\n"))));
        tokio::select! {
            Err(error) = hold(&*session, &params, &tell) => tell(json!({"error": error})),
            () = lines.closed() => {}
        }
        session.close(Ending::Released).await;
    });
    let body = stream::unfold(to_send, async |mut lines| {
        Some((Ok(Frame::data(lines.recv().await?)), lines))
    });
    let mut response = Response::new(StreamBody::new(body).boxed());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/x-ndjson"));
    response
}

async fn hold(
    session: &dyn Handler,
    params: &Json,
    tell: &(dyn Fn(Value) + Sync),
) -> Result<Infallible> {
    let wish: Wish = params.read().map_err(|it| Code::InvalidParams.error(it.to_string()))?;
    let (selector, waiting) =
        (Selector::new().instance(wish.instance), |news: &str| tell(json!({"waiting": news})));
    let rows = session.send(List { selector: selector.clone() }, &waiting).await.outcome?.instances;
    let row = rows.first().ok_or_else(|| Code::InstanceGone.error("the game has ended"))?;
    session
        .send(Connect { selector: selector.clone(), ..Connect::default() }, &waiting)
        .await
        .outcome?;
    // A later holder has not been named to the person, and is waited for.
    if row.usage.lease.as_ref().is_some_and(|lease| Some(lease.fence.0) == wish.fence) {
        session
            .send(Break { selector: selector.clone(), resource: None }, &waiting)
            .await
            .outcome?;
    }
    let (ttl_ms, wait_ms) = (TTL_MS.try_into().ok(), Some(WAIT_MS));
    let request = Acquire { selector, ttl_ms, wait_ms, any_build: true, ..Acquire::default() };
    let grant = session.send(request, &waiting).await.outcome?;
    loop {
        // Each line also shows whether the page is still there.
        tell(json!({"lease": grant.lease, "instance": grant.instances.first().map(|it| &it.id)}));
        tokio::time::sleep(RENEW_EVERY).await;
        session.send(Renew { lease: Some(grant.lease.clone()) }, &|_| ()).await.outcome?;
    }
}
