//! Streamable HTTP: one POST a message, answered in JSON or as server-sent events.
//!
//! A stream of events that ends before its reply is resumed with a GET.

use std::io::{self, Write};
use std::num::NonZero;
use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use http_body_util::BodyExt;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue, LOCATION};
use hyper::http::uri::PathAndQuery;
use hyper::{Response, StatusCode};
use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};
use url::{Position, Url};

use super::{Quirks, Transport};
use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::registry::Endpoint;
use crate::text::excerpt;
use crate::wire::http::{Body, Server, collect, unusable};
use crate::wire::{Failure, Refusal, jsonrpc, lines, loose_json};

const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";
const MOST_REDIRECTS: usize = 5;
/// How often in a row a stream is resumed without a new event, and how often that may fail.
const MOST_RESUMES: u32 = 120;
const MOST_FAILED_RESUMES: u32 = 3;

pub struct Transfer {
    server: Server,
    published_path: PathAndQuery,
    /// Where the first message was answered, after any redirects.
    path: OnceLock<PathAndQuery>,
    session: OnceLock<HeaderValue>,
    conflict_is_not_taken: bool,
}

/// What is kept of a stream of events from one connection to the next.
struct Stream {
    events: SseDecoder,
    /// How long the server wants to be left before it is resumed.
    retry: Duration,
}

fn is_stream(response: &Response<Body>) -> bool {
    let kind = response.headers().get(CONTENT_TYPE);
    kind.is_some_and(|kind| kind.as_bytes().to_ascii_lowercase().starts_with(b"text/event-stream"))
}

impl Transfer {
    pub fn new(endpoint: &Endpoint, token: Option<String>) -> Result<Self> {
        let path = endpoint.path.as_deref().unwrap_or("/mcp");
        let path = path.parse().ok().filter(|_| path.starts_with('/'));
        let mut server = Server::new(endpoint.address, token)?;
        // Without both, some servers answer an empty 202 and still run the tool.
        let both = HeaderValue::from_static("application/json, text/event-stream");
        server.headers.insert(ACCEPT, both);
        Ok(Self {
            server,
            published_path: path.ok_or_else(|| unusable("path", endpoint.address))?,
            path: OnceLock::new(),
            session: OnceLock::new(),
            conflict_is_not_taken: false,
        })
    }

    fn path(&self) -> &PathAndQuery {
        self.path.get().unwrap_or(&self.published_path)
    }

    fn in_session(&self) -> Server {
        let mut server = self.server.clone();
        if let Some(session) = self.session.get() {
            server.headers.insert(SESSION, session.clone());
        }
        server
    }

    async fn post(&self, message: &Json) -> Result<Response<Body>, Failure> {
        let (server, mut path) = (self.in_session(), self.path().clone());
        let mut response = server.send(path.clone(), Some(message)).await?;
        // Only the first message is ever sent again. It is `initialize`, which changes nothing.
        for _ in 0..MOST_REDIRECTS {
            match self.redirect(&path, &response).filter(|_| self.path.get().is_none()) {
                Some(next) => path = next,
                None => break,
            }
            response = server.send(path.clone(), Some(message)).await?;
        }
        self.path.get_or_init(|| path);
        if let Some(session) = response.headers().get(SESSION) {
            self.session.get_or_init(|| session.clone());
        }
        if response.status().is_success() {
            return Ok(response);
        }
        Err(self.rejection(response).await)
    }

    /// Where `response` sends a request for `path`, if that is on the same address.
    fn redirect(&self, path: &PathAndQuery, response: &Response<Body>) -> Option<PathAndQuery> {
        let (own, location) = (self.server.address, response.headers().get(LOCATION)?);
        let from = Url::parse(&format!("http://{own}{path}")).ok()?;
        let to = from.join(location.to_str().ok()?).ok()?;
        let is_here = to.scheme() == "http"
            && format!("{}:{}", to.host_str()?, to.port_or_known_default()?).parse() == Ok(own);
        let path = to[Position::BeforePath..Position::AfterQuery].parse().ok();
        path.filter(|_| is_here && response.status().is_redirection())
    }

    async fn rejection(&self, response: Response<Body>) -> Failure {
        let status = response.status();
        let location = response.headers().get(LOCATION).map(|to| excerpt(to.as_bytes()));
        let body = collect(response).await.unwrap_or_default();
        let json = loose_json::parse(&body).unwrap_or_default();
        let said = json.get("error").get("message").as_string().unwrap_or_else(|| excerpt(&body));
        let (address, said) = (self.server.address, location.unwrap_or(said));
        let message = format!("http://{address}{} answered {status}: {said}", self.path());
        let error = |code: Code, hint: &str| code.error(&message).hint(hint);
        let refused = |code, hint| Failure::Refused(Refusal::Final, error(code, hint));
        match status {
            StatusCode::CONFLICT if self.conflict_is_not_taken => {
                Failure::Refused(Refusal::NotNow, error(Code::Busy, "nothing ran; send it again"))
            }
            StatusCode::CONFLICT | StatusCode::TOO_MANY_REQUESTS => Failure::Failed(error(
                Code::CommandFailed,
                "it may have run; look at the game's state before sending it again",
            )),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => refused(
                Code::Unreachable,
                "give its bearer token with --token-file when you publish it; \
                 Blazium also takes --mcp-client-id and --mcp-client-secret",
            ),
            StatusCode::NOT_FOUND if self.session.get().is_some() => refused(
                Code::Unreachable,
                "the server has ended the session, and nothing ran; send it again",
            ),
            _ if status.is_redirection() => refused(
                Code::ProtocolError,
                "gmcp follows a redirect only on the same address, as a session begins; \
                 publish the server's own port, and its path with --url-path",
            ),
            _ if status.is_server_error() => {
                Failure::Broken(error(Code::ProtocolError, "see what the server printed"))
            }
            _ => refused(Code::ProtocolError, "check the entry's port and path"),
        }
    }

    /// The reply to the request `id`. That has been sent, so no error here may pass for a refusal.
    async fn follow_stream(&self, body: Body, id: &Json) -> Result<Json> {
        // The body has the limit.
        let events = SseDecoder::with_limit(NonZero::<usize>::MAX);
        let (mut stream, mut body) = (Stream { events, retry: Duration::ZERO }, Ok(body));
        let (mut resumed_from, mut resumes, mut failures) = (None, 0, 0);
        loop {
            failures = if body.is_ok() { 0 } else { failures + 1 };
            let lost = match async { self.read_events(body?, &mut stream, id).await }.await {
                Err(lost) if lost.code == Code::Unreachable => lost,
                reply => return reply,
            };
            let last = stream.events.last_event_id().filter(|last| !last.is_empty());
            let last = last.and_then(|last| HeaderValue::from_bytes(last.as_bytes()).ok());
            resumes = if last == resumed_from { resumes + 1 } else { 1 };
            resumed_from.clone_from(&last);
            let may_resume = resumes <= MOST_RESUMES && failures < MOST_FAILED_RESUMES;
            let Some(last) = last.filter(|_| may_resume) else { return Err(lost) };
            tokio::time::sleep(stream.retry.max(Duration::from_millis(50) * resumes.min(20))).await;
            stream.events.reconnect();
            body = self.resume(last).await;
        }
    }

    async fn resume(&self, last_event: HeaderValue) -> Result<Body> {
        let mut server = self.in_session();
        server.headers.insert("last-event-id", last_event);
        let response = server.send(self.path().clone(), None).await?;
        if response.status().is_success() && is_stream(&response) {
            return Ok(response.into_body());
        }
        let cause = format!("the server answered {} to resuming its stream", response.status());
        Err(lines::lost(&io::Error::other(cause)))
    }

    async fn read_events(&self, body: Body, stream: &mut Stream, id: &Json) -> Result<Json> {
        let mut chunks = body.into_data_stream();
        while let Some(mut chunk) = chunks.next().await.transpose()? {
            while let Some(event) = stream.events.next(&mut chunk) {
                if let Ok(SseEvent::Retry(millis)) = event {
                    stream.retry = Duration::from_millis(millis.into());
                }
                let Ok(SseEvent::Message(event)) = event else { continue };
                // A stream may open with an empty event.
                if event.event != "message" || event.data.trim().is_empty() {
                    continue;
                }
                let message = loose_json::parse(event.data.as_bytes())?;
                match super::response_to(&message) {
                    // Whether the server takes it has no bearing on our own request.
                    Some(response) => drop(self.tell(&response).await),
                    None if message.get("id") == *id => return Ok(message),
                    None => {}
                }
            }
        }
        Err(lines::lost(&io::Error::other("the server ended its stream without a reply")))
    }

    /// Ends the session, without waiting for the answer. It blocks for one write on loopback,
    /// since a task would not outlive a command-line client.
    pub fn hang_up(&self) -> io::Result<()> {
        const LIMIT: Duration = Duration::from_millis(100);
        if self.session.get().is_none() {
            return Ok(());
        }
        let mut request = format!("DELETE {} HTTP/1.1\r\n", self.path()).into_bytes();
        for (name, value) in &self.in_session().headers {
            request.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
        }
        request.extend(b"content-length: 0\r\nconnection: close\r\n\r\n");
        let mut stream =
            std::net::TcpStream::connect_timeout(&self.server.address.socket(), LIMIT)?;
        stream.set_write_timeout(Some(LIMIT))?;
        stream.write_all(&request)
    }
}

#[async_trait]
impl Transport for Transfer {
    async fn exchange(&self, request: &Json) -> Result<Json, Failure> {
        let response = self.post(request).await?;
        if is_stream(&response) {
            let read = self.follow_stream(response.into_body(), &request.get("id")).await;
            return read.map_err(Failure::Broken);
        }
        let status = response.status();
        let body = collect(response).await.map_err(Failure::Broken)?;
        if body.is_empty() {
            return Err(Failure::Broken(lines::broken(format!("{status} and no reply"))));
        }
        let response = loose_json::parse(&body);
        response.and_then(|it| jsonrpc::check_id(request, it)).map_err(Failure::Broken)
    }

    async fn tell(&self, message: &Json) -> Result<()> {
        self.post(message).await.map(drop).map_err(Error::from)
    }

    fn agree(&mut self, initialized: &Value, quirks: &'static Quirks) {
        self.conflict_is_not_taken = quirks.conflict_is_not_taken;
        if let Some(Ok(version)) = initialized["protocolVersion"].as_str().map(str::parse) {
            self.server.headers.insert(VERSION, version);
        }
    }
}
