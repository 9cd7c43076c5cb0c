//! JSON-RPC 2.0 messages, for the link and for the protocols of engines.

use serde::Serialize;

use super::lines;
use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::text;

pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;

/// The `error` of a response.
#[derive(Serialize)]
pub struct Fault {
    pub code: i64,
    pub message: String,
    #[serde(skip_serializing_if = "Json::is_null")]
    pub data: Json,
}

/// One message. Its parts are copied only as it is written.
#[derive(Serialize)]
pub struct Message {
    jsonrpc: &'static str,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body {
    Request { method: String, params: Json, id: Json },
    Notification { method: String, params: Json },
    Success { id: Json, result: Json },
    Failure { id: Json, error: Fault },
}

impl Message {
    fn new(body: Body) -> Self {
        Self { jsonrpc: "2.0", body }
    }

    pub fn request(id: Json, method: &str, params: Json) -> Self {
        Self::new(Body::Request { method: method.into(), params, id })
    }

    pub fn notification(method: &str, params: Json) -> Self {
        Self::new(Body::Notification { method: method.into(), params })
    }

    pub fn response(id: Json, outcome: Result<Json, Fault>) -> Self {
        Self::new(match outcome {
            Ok(result) => Body::Success { id, result },
            Err(error) => Body::Failure { id, error },
        })
    }
}

impl Fault {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: Json::default() }
    }
}

impl From<Fault> for Error {
    fn from(Fault { code, message, .. }: Fault) -> Self {
        let listed = "`gmcp commands` lists what it offers";
        match code {
            METHOD_NOT_FOUND => Code::CommandFailed.error(message).hint(listed),
            INVALID_PARAMS => Code::InvalidParams.error(message).hint(listed),
            _ => Code::CommandFailed.error(format!("{message} (JSON-RPC error {code})")),
        }
    }
}

/// A request and its id. The id is a string, as some engines turn numbers into floats, and never
/// repeats, as some discard the reply to one that any client has used before.
pub fn request(method: &str, params: impl Into<Json>) -> (String, Json) {
    let id = text::random(16);
    let request = Json::of(&Message::request(Json::of(&id), method, params.into()));
    (id, request)
}

/// Makes sure that `response`, the only one on its connection, answers `request`. An error has no
/// id if the server could not read ours.
pub fn check_id(request: &Json, response: Json) -> Result<Json> {
    match response.get("id") {
        id if id == request.get("id") || id.is_null() => Ok(response),
        _ => Err(lines::unexpected(&response, "the reply to our request")),
    }
}

pub fn notification(method: &str, params: impl Into<Json>) -> Json {
    Json::of(&Message::notification(method, params.into()))
}

/// What a response says; an error if it is no response.
pub fn outcome(response: &Json) -> Result<Result<Json, Fault>> {
    let error = response.get("error");
    if let Some(message) = error.get("message").as_string() {
        let code = error.get("code").as_f64().unwrap_or_default() as i64;
        return Ok(Err(Fault::new(code, message)));
    }
    match response.fields().filter(|(key, _)| key == "result").last() {
        Some((_, result)) => Ok(Ok(result)),
        None => Err(lines::unexpected(response, "a JSON-RPC response")),
    }
}
