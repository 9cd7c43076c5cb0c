//! Serving any number of clients over Streamable HTTP, on loopback.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use rmcp::RoleServer;
use rmcp::model::ProtocolVersion;
use rmcp::service::RequestContext;
use rmcp::transport::common::http_header::{
    EVENT_STREAM_MIME_TYPE, HEADER_MCP_PROTOCOL_VERSION, HEADER_SESSION_ID,
};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::CancellationToken;

use super::Server;
use super::http_sessions::{Sessions, Visit};
use super::large::{LARGE, lift};
use crate::error::Result;
use crate::json::Json;
use crate::loopback::{Door, Refusal, Response};
use crate::protocol::Span;
use crate::registry::Address;
use crate::wire::MESSAGE_LIMIT;
use crate::wire::jsonrpc::{Fault, INVALID_REQUEST, Message};

/// How long a session outlives its last request or stream. Its leases lapse by their TTL long
/// before, so this only bounds memory, and can be kind to an agent whose user is at lunch.
const SESSION_IDLE: Duration = Duration::from_secs(3600);

/// A bound port, not yet served.
pub struct HttpServer(Arc<Router>);

struct Router {
    door: Door,
    bound: Sessions,
    sessions: StreamableHttpService<Server, LocalSessionManager>,
    sessionless: StreamableHttpService<Server, NeverSessionManager>,
}

/// What a handler has to know of the HTTP request that it answers.
#[derive(Clone)]
pub(super) struct Exchange {
    /// Cancelled once no answer can reach the caller.
    pub closed: CancellationToken,
    /// Whether notifications may come before the answer.
    pub streams: bool,
    visit: Option<Visit>,
}

impl Exchange {
    pub fn of(request: &RequestContext<RoleServer>) -> Option<&Self> {
        request.extensions.get::<Parts>()?.extensions.get()
    }

    /// Its session has asked for a lease, and so has more to lose than others.
    pub fn note_lease(&self) {
        self.visit.iter().for_each(Visit::note_lease);
    }
}

impl HttpServer {
    pub async fn bind(server: Server, address: Address) -> Result<Self> {
        let door = Door::open(&server.context.registry, address, "/mcp").await?;
        Ok(Self(Arc::new(Router::new(server, door))))
    }

    pub fn url(&self) -> String {
        self.0.door.url()
    }

    pub async fn serve(self) -> Infallible {
        let own = Arc::clone(&self.0);
        let answer = move |request| {
            let router = Arc::clone(&own);
            async move { router.answer(request).await.unwrap_or_else(refuse) }
        };
        self.0.door.serve(answer).await
    }
}

impl Router {
    fn new(server: Server, door: Door) -> Self {
        // The door has checked Host and Origin by the time that these see a request.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(MESSAGE_LIMIT);
        let mut manager = LocalSessionManager::default();
        manager.session_config.keep_alive = Some(SESSION_IDLE);
        let manager = Arc::new(manager);
        let factory = |span| {
            let server = server.clone();
            move || Ok(server.for_another_client(span))
        };
        Self {
            door,
            bound: Sessions::new(manager.clone()),
            sessions: StreamableHttpService::new(factory(Span::Session), manager, config.clone()),
            sessionless: StreamableHttpService::new(
                factory(Span::Request),
                Arc::default(),
                config.with_legacy_session_mode(false).with_json_response(true),
            ),
        }
    }

    async fn visit(&self, headers: &HeaderMap) -> Option<Visit> {
        self.bound.visit(headers.get(HEADER_SESSION_ID)?.to_str().ok()?).await
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response, Refusal> {
        self.door.admit(&request)?;
        let mut request = without_bulk(request).await?;
        let (closed, streams) = (CancellationToken::new(), accepts_stream(&request));
        let on_close = closed.clone().drop_guard();
        let mut visit = self.visit(request.headers()).await;
        request.extensions_mut().insert(Exchange { closed, streams, visit: visit.clone() });
        let response = if belongs_to_session(&request) {
            self.sessions.handle(request).await
        } else {
            // rmcp insists on both types, even where it will answer in plain JSON.
            let both = HeaderValue::from_static("application/json, text/event-stream");
            request.headers_mut().insert(ACCEPT, both);
            self.sessionless.handle(request).await
        };
        if visit.is_none() && response.headers().contains_key(HEADER_SESSION_ID) {
            visit = self.visit(response.headers()).await;
            self.bound.make_room().await;
        }
        // hyper drops the body when the caller hangs up. rmcp would let a session's call go on, for
        // the caller to resume, and a queued command would then run with nobody listening.
        let keep_guard = move |frame| {
            let _alive = (&on_close, &visit);
            frame
        };
        Ok(response.map(|body| body.map_frame(keep_guard).boxed()))
    }
}

/// As a JSON-RPC error, since some clients parse the body whatever the status.
fn refuse(Refusal(status, cause): Refusal) -> Response {
    tracing::info!("refused a request: {cause}");
    let refusal = Message::response(Json::default(), Err(Fault::new(INVALID_REQUEST, cause)));
    let mut response = Response::new(Full::from(Json::of(&refusal).to_string()).boxed());
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if status == StatusCode::UNAUTHORIZED {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

/// Moves the bulk of a large request from its body to its extensions.
async fn without_bulk(
    request: Request<Incoming>,
) -> Result<Request<Either<Incoming, Full<Bytes>>>, Refusal> {
    let length = request.body().size_hint().exact();
    if length.is_some_and(|length| !(LARGE as u64..=MESSAGE_LIMIT as u64).contains(&length)) {
        return Ok(request.map(Either::Left));
    }
    let (mut parts, body) = request.into_parts();
    let Ok(body) = Limited::new(body, MESSAGE_LIMIT).collect().await else {
        let cause = "the request is cut short, or over the limit of 64 MiB";
        return Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, cause));
    };
    let mut body = body.to_bytes();
    if let Some((rest, lifted)) = lift(&body) {
        parts.extensions.insert(lifted);
        body = rest.into();
    }
    Ok(Request::from_parts(parts, Either::Right(body.into())))
}

fn accepts_stream<B>(request: &Request<B>) -> bool {
    let mut accepted = request.headers().get_all(ACCEPT).iter().flat_map(HeaderValue::to_str);
    accepted.any(|types| types.to_ascii_lowercase().contains(EVENT_STREAM_MIME_TYPE))
}

/// Sessions are gone from MCP 2026-07-28, and a client that takes only JSON keeps none.
fn belongs_to_session<B>(request: &Request<B>) -> bool {
    let headers = request.headers();
    let version = headers.get(HEADER_MCP_PROTOCOL_VERSION).and_then(|it| it.to_str().ok());
    version.is_none_or(|version| version < ProtocolVersion::V_2026_07_28.as_str())
        && (headers.contains_key(HEADER_SESSION_ID)
            || request.method() != Method::POST
            || accepts_stream(request))
}
