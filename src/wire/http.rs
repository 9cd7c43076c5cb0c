//! HTTP on loopback, for the protocols that are built on it.
//!
//! Each request has a connection of its own. On a reused one, a request that meets the server's
//! closing may or may not have run, which is why HTTP libraries resend; here nothing is resent.

use std::io;

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderMap, HeaderValue};
use hyper::http::uri::PathAndQuery;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::task::JoinSet;

use super::{Answer, Failure, MESSAGE_LIMIT, Refusal, lines, loose_json};
use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::registry::Address;
use crate::text::excerpt;

pub type Body = BoxBody<Bytes, Error>;

#[derive(Clone)]
pub struct Server {
    pub address: Address,
    /// Sent with every request.
    pub headers: HeaderMap,
}

impl Server {
    pub fn new(address: Address, token: Option<String>) -> Result<Self> {
        let mut headers = HeaderMap::new();
        headers.extend(address.to_string().parse().ok().map(|host| (HOST, host)));
        if let Some(token) = token {
            let bearer = format!("Bearer {token}").parse();
            headers.insert(AUTHORIZATION, bearer.map_err(|_| unusable("token", address))?);
        }
        Ok(Self { address, headers })
    }

    /// Posts `message` once, or without one gets `path`.
    pub async fn send(
        &self,
        path: PathAndQuery,
        message: Option<&Json>,
    ) -> Result<Response<Body>, Failure> {
        let unsent = |error| Failure::Refused(Refusal::Final, error);
        let body = message.map(lines::encode_ascii).transpose().map_err(unsent)?;
        let mut request = hyper::Request::new(Full::new(Bytes::from(body.unwrap_or_default())));
        *request.uri_mut() = path.into();
        request.headers_mut().clone_from(&self.headers);
        if message.is_some() {
            *request.method_mut() = Method::POST;
            let json = HeaderValue::from_static("application/json");
            request.headers_mut().insert(CONTENT_TYPE, json);
        }
        let stream = super::connect(self.address).await;
        let stream = stream.map_err(|error| Failure::Refused(Refusal::NotThere, error))?;
        let opened = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await;
        let (mut sender, connection) = opened.map_err(|cause| unsent(fault(&cause)))?;
        // It ends by itself once the response is read or dropped.
        tokio::spawn(connection);
        let response = sender.send_request(request).await;
        let response = response.map_err(|cause| Failure::Broken(fault(&cause)))?;
        Ok(response.map(|body| Limited::new(body, MESSAGE_LIMIT).map_err(|it| fault(&*it)).boxed()))
    }

    /// [`Server::send`], for a response in JSON. An error's other text comes as a string.
    pub async fn ask(
        &self,
        path: &'static str,
        message: Option<&Json>,
    ) -> Result<(StatusCode, Json), Failure> {
        let response = self.send(PathAndQuery::from_static(path), message).await?;
        let status = response.status();
        let body = collect(response).await.map_err(Failure::Broken)?;
        match loose_json::parse(&body) {
            Err(_) if !status.is_success() => Ok((status, Json::of(&excerpt(&body)))),
            json => Ok((status, json.map_err(Failure::Broken)?)),
        }
    }
}

/// A command under way, as a task, so that waiting for its answer can be cancelled and resumed.
#[derive(Default)]
pub struct Pending(JoinSet<Result<Answer, Failure>>);

impl Pending {
    pub fn of(command: impl Future<Output = Result<Answer, Failure>> + Send + 'static) -> Self {
        let mut pending = Self::default();
        pending.0.spawn(command);
        pending
    }

    pub async fn answer(&mut self) -> Result<Answer, Failure> {
        let none = || Err(Failure::Broken(Code::ProtocolError.error("no request is under way")));
        self.0.join_next().await.and_then(Result::ok).unwrap_or_else(none)
    }

    pub fn is_over(&self) -> bool {
        self.0.is_empty()
    }
}

pub async fn collect(response: Response<Body>) -> Result<Bytes> {
    Ok(response.into_body().collect().await?.to_bytes())
}

pub fn unusable(what: &str, address: Address) -> Error {
    let message = format!("the {what} of {address} cannot be sent over HTTP");
    Code::InvalidConfig.error(message).hint("correct it in the registry entry")
}

fn fault(cause: &(dyn std::error::Error + 'static)) -> Error {
    match cause.downcast_ref::<hyper::Error>() {
        // Cancelled: the peer spoke, or hung up, before it was asked anything.
        Some(http) if http.is_parse() || http.is_canceled() => {
            lines::broken(format!("something other than HTTP ({http})"))
        }
        _ if cause.is::<LengthLimitError>() => lines::too_long(Code::ProtocolError),
        _ => lines::lost(&io::Error::other(cause.to_string())),
    }
}
