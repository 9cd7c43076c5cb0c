//! The JSON-RPC envelope of the link's messages.

use serde::Deserialize;

use crate::error::{Code, Error};
use crate::json::Json;
use crate::text;
use crate::wire::jsonrpc::{Fault, INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND};

const PARSE_ERROR: i64 = -32700;
/// As in the Language Server Protocol.
const CANCELLED: i64 = -32800;
/// Any failure of gmcp's or of a game's, which `data.code` tells apart.
const FAILED: i64 = -32000;
/// Ids are kept and repeated, so they must be small.
const LONGEST_ID: usize = 256;

pub struct Incoming {
    /// `null` in a notification.
    pub id: Json,
    pub method: String,
    /// An object.
    pub params: Json,
}

impl Incoming {
    /// `None` for a blank line. A fault comes with the id to answer it under.
    pub fn parse(line: &[u8]) -> Result<Option<Self>, (Json, Fault)> {
        if text::decode(line).is_ok_and(|text| text.trim_ascii().is_empty()) {
            return Ok(None);
        }
        let message = text::decode(line).and_then(|text| Json::parse(&text)).map_err(|cause| {
            let fault = refusal(PARSE_ERROR, &format!("the line is not JSON: {cause}"));
            (id_of(line), fault)
        })?;
        let (id, params) = (message.get("id"), message.get("params"));
        if id.is_object() || id.is_array() || id.text().len() > LONGEST_ID {
            return Err((Json::default(), invalid_request("an id is a number or a short string")));
        }
        let Some(method) = message.get("method").as_string() else {
            let cause = "a request is one object, with a method; there are no batches";
            return Err((id, invalid_request(cause)));
        };
        match params {
            _ if params.is_null() => Ok(Some(Self { id, method, params: Json::empty_object() })),
            _ if params.is_object() => Ok(Some(Self { id, method, params })),
            _ => Err((id, refusal(INVALID_PARAMS, "params is not an object"))),
        }
    }
}

/// Of a line that is refused only for a value in it, such as half a surrogate pair.
fn id_of(line: &[u8]) -> Json {
    #[derive(Deserialize)]
    struct Envelope {
        id: Json,
    }
    let id = serde_json::from_slice::<Envelope>(line).map(|envelope| envelope.id);
    id.ok().filter(|id| id.text().len() <= LONGEST_ID).unwrap_or_default()
}

fn fault(code: i64, error: &Error) -> Fault {
    Fault { code, message: error.message.clone(), data: Json::of(error) }
}

fn refusal(code: i64, cause: &str) -> Fault {
    fault(code, &Code::InvalidParams.error(cause).hint("see docs/link.md"))
}

pub fn invalid_request(cause: &str) -> Fault {
    refusal(INVALID_REQUEST, cause)
}

pub fn no_method(method: &str) -> Fault {
    refusal(METHOD_NOT_FOUND, &format!("there is no method {}", text::excerpt(method.as_bytes())))
}

pub fn cancelled() -> Fault {
    let error = Code::Game("CANCELLED".into())
        .error("the request was cancelled")
        .hint("a command that was waiting will not run; one that was sent may have");
    fault(CANCELLED, &error)
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        fault(if error.code == Code::InvalidParams { INVALID_PARAMS } else { FAILED }, &error)
    }
}
