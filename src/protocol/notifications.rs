//! What the link says besides its responses.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::error::Error;
use crate::json::Json;
use crate::lease::Handle;
use crate::registry::Event;
use crate::wire::jsonrpc::Message;

/// An `id` is that of the request which it is about.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "method", content = "params", rename_all = "lowercase")]
pub enum Notification {
    Hello {
        link: u32,
        gmcp: &'static str,
        pid: u32,
    },
    /// So that a visitor can tell a long wait from a pipe that has failed in silence.
    Alive {},
    Progress {
        id: Json,
        message: String,
    },
    Lost {
        lease: Handle,
        #[schemars(with = "Value")]
        error: Error,
    },
    Lines {
        id: Json,
        lines: Vec<String>,
    },
    Events {
        id: Json,
        #[schemars(with = "Vec<Value>")]
        events: Vec<Event>,
    },
}

impl From<Notification> for Message {
    fn from(notification: Notification) -> Self {
        let tagged = Json::of(&notification);
        let method = tagged.get("method").as_string().unwrap_or_default();
        Self::notification(&method, tagged.get("params"))
    }
}
