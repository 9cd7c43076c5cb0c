//! JSON-RPC 2.0 messages, for the protocols that are built on it.

use serde_json::{Value, json};

use super::lines;
use crate::error::{Code, Error, Result};
use crate::text;

pub const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;

/// The `error` of a response.
pub struct Fault {
    pub code: i64,
    pub message: String,
}

impl From<Fault> for Error {
    fn from(Fault { code, message }: Fault) -> Self {
        let listed = "`gmcp commands` lists what it offers";
        match code {
            METHOD_NOT_FOUND => Code::CommandFailed.error(message).hint(listed),
            INVALID_PARAMS => Code::InvalidParams.error(message).hint(listed),
            _ => Code::CommandFailed.error(format!("{message} (JSON-RPC error {code})")),
        }
    }
}

/// A request and its id. The id is a string, as Godot turns numbers into floats, and never
/// repeats, as Blazium discards the reply to one that any client has used before.
pub fn request(method: &str, params: Value) -> (String, Value) {
    let id = text::random(16);
    let mut request = notification(method, params);
    request["id"] = id.as_str().into();
    (id, request)
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

/// What a response says; an error if it is no response.
pub fn outcome(mut response: Value) -> Result<Result<Value, Fault>> {
    if let Some(message) = response["error"]["message"].as_str() {
        let code = response["error"]["code"].as_f64().unwrap_or_default() as i64;
        return Ok(Err(Fault { code, message: message.into() }));
    }
    match response.get_mut("result") {
        Some(result) => Ok(Ok(result.take())),
        None => Err(lines::unexpected(&response, "a JSON-RPC response")),
    }
}
