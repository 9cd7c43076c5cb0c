//! The console's server. The page sends the link's own requests, of which this passes on those that
//! only read, and the commands of a lease that it has [taken](control).

mod control;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{
    CACHE_CONTROL, CONTENT_TYPE, HeaderValue, LOCATION, X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS,
};
use hyper::{Method, StatusCode};
use serde_json::json;

use crate::error::{Code, Result};
use crate::json::Json;
use crate::loopback::{Door, Refusal, Response};
use crate::protocol::{self, Call, Handler, Logs, Peer, RecordText, Reply, Request};
use crate::record::{Page, Record};
use crate::registry::{Address, Registry};
use crate::remote::Venue;
use crate::sync::lock;
use crate::text;

const PATH: &str = "/show";
const REQUEST_LIMIT: usize = 1 << 20;

pub struct Console {
    door: Door,
    venue: Venue,
    session: Arc<dyn Handler>,
    /// A path that leads to the page once. Any user can read a browser's command line.
    ticket: Mutex<Option<String>>,
    /// One from a file, which no registry has.
    pub opened: Option<Record>,
}

impl Console {
    pub async fn bind(registry: &Registry, venue: Venue, address: Address) -> Result<Self> {
        let (door, session) =
            (Door::open(registry, address, PATH).await?, venue.open(Peer::unnamed("gmcp show")));
        Ok(Self { door, venue, session, ticket: Mutex::default(), opened: None })
    }

    pub fn url(&self) -> String {
        self.door.url()
    }

    pub fn url_for_once(&self) -> String {
        let path = format!("/once/{}", text::random(32));
        format!("http://{}{}", self.door.address, lock(&self.ticket).insert(path))
    }

    pub async fn serve(self) -> Infallible {
        let console = Arc::new(self);
        let own = Arc::clone(&console);
        let answer = move |request| {
            let console = Arc::clone(&own);
            async move {
                let mut response =
                    console.answer(request).await.unwrap_or_else(|Refusal(status, cause)| {
                        let mut response = respond("text/plain; charset=utf-8", cause);
                        *response.status_mut() = status;
                        response
                    });
                let headers = [
                    (CACHE_CONTROL, "no-store"),
                    (X_FRAME_OPTIONS, "DENY"),
                    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
                ];
                response
                    .headers_mut()
                    .extend(headers.map(|(name, it)| (name, HeaderValue::from_static(it))));
                response
            }
        };
        console.door.serve(answer).await
    }

    async fn answer(&self, request: hyper::Request<Incoming>) -> Result<Response, Refusal> {
        Door::check_origin(&request)?;
        if lock(&self.ticket).take_if(|path| path == request.uri().path()).is_some() {
            let mut response = respond("text/plain", "");
            *response.status_mut() = StatusCode::SEE_OTHER;
            response.headers_mut().extend(self.url().parse().ok().map(|url| (LOCATION, url)));
            return Ok(response);
        }
        self.door.admit(&request)?;
        if request.method() != Method::POST {
            return Ok(respond("text/html; charset=utf-8", Page::Console.html()));
        }
        let body = Limited::new(request.into_body(), REQUEST_LIMIT).collect().await;
        let body = body.ok().and_then(|it| Json::parse(&text::lossy(&it.to_bytes())).ok());
        let body = body.ok_or(Refusal(
            StatusCode::BAD_REQUEST,
            "the request must be JSON, of at most 1 MiB",
        ))?;
        let (method, params) =
            (body.get("method").as_string().unwrap_or_default(), body.get("params"));
        if method == "take_over" {
            return Ok(control::take_over(self.venue.clone(), params));
        }
        let Reply { outcome, asides } = match allowed(&method, &params) {
            Ok(Request::ReadRecord(asked))
                if let Some(own) = self.opened.as_ref().filter(|it| it.head.id == asked.id) =>
            {
                let text = if asked.from == 0 { own.text() } else { String::new() };
                Ok(protocol::Response::ReadRecord(RecordText { text, end: 1 })).into()
            }
            Ok(request) => self.session.handle(None, request, &|_| ()).await,
            Err(refusal) => Err(refusal).into(),
        };
        let (key, value) =
            outcome.map_or_else(|it| ("error", Json::of(&it)), |it| ("result", Json::of(&it)));
        let reply = Json::object([(key, value), ("notices", json!(asides.notices).into())]);
        Ok(respond("application/json", reply.to_string()))
    }
}

fn allowed(method: &str, params: &Json) -> Result<Request> {
    match Request::parse(method, params).transpose()? {
        Some(Request::Call(call)) => Ok(Call { watching: call.lease.is_none(), ..call }.into()),
        Some(Request::Logs(logs)) => Ok(Logs { follow: false, ..logs }.into()),
        Some(
            it @ (Request::List(_)
            | Request::Machine(_)
            | Request::Records(_)
            | Request::ReadRecord(_)),
        ) => Ok(it),
        _ => Err(Code::InvalidParams.error(format!("the console has no method {method:.80}"))),
    }
}

fn respond(kind: &'static str, body: impl Into<bytes::Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()).boxed());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}
