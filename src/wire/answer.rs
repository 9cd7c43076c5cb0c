//! What a command returned.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::number::whole;
use crate::registry::InstanceId;

/// What a command returned, with its data still as text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "harness", derive(schemars::JsonSchema))]
pub struct Answer {
    #[cfg_attr(feature = "harness", schemars(with = "Value"))]
    pub data: Json,
    #[cfg_attr(feature = "harness", schemars(with = "Vec<Value>"))]
    pub images: Vec<Image>,
    /// The one that gave it, once it has passed through a client.
    #[cfg_attr(feature = "harness", schemars(with = "Option<String>"))]
    pub instance: Option<InstanceId>,
}

impl From<Json> for Answer {
    fn from(data: Json) -> Self {
        Self { data, ..Self::default() }
    }
}

/// What a command returned.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reply {
    /// The game's data.
    pub data: Value,
    /// The pictures that came with it.
    pub images: Vec<Image>,
    /// What the client should know, such as who drove the instance since its last command.
    pub notices: Vec<String>,
}

impl From<Value> for Reply {
    fn from(data: Value) -> Self {
        Self { data, ..Self::default() }
    }
}

impl Answer {
    /// Takes out the screen as text, if `command` has given that. It is hard to read as JSON.
    pub(crate) fn take_screen(&mut self, command: &str) -> Option<String> {
        let field = match command {
            "snapshot" => "text",
            "act" => "snapshot",
            _ => return None,
        };
        let screen = self.data.get(field).as_string().filter(|it| !it.is_empty())?;
        self.data = self.data.without(field);
        Some(screen)
    }

    /// Builds the tree of its data, for a Rust caller.
    pub fn parse(self) -> Result<Reply> {
        let data =
            self.data.read().map_err(|cause| Error::system("read the reply", &cause.into()))?;
        Ok(Reply { data, images: self.images, notices: Vec::new() })
    }
}

/// An error that a game has logged lately, with its repetitions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Episode {
    /// Higher for each later one.
    #[serde(deserialize_with = "whole")]
    pub index: u64,
    pub text: String,
    #[serde(deserialize_with = "whole")]
    pub count: u64,
}

/// A picture from a game.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    #[serde(rename = "image")]
    pub(crate) base64: String,
    pub(crate) mime_type: String,
}

impl Image {
    pub(crate) fn png(base64: String) -> Self {
        Self { base64, mime_type: "image/png".into() }
    }

    /// With the type that its sender has named, if any.
    pub(crate) fn of_type(self, mime_type: Option<String>) -> Self {
        Self { mime_type: mime_type.unwrap_or(self.mime_type), ..self }
    }

    /// Takes the base64 PNG under `key` out of `data`.
    pub(crate) fn take(data: &mut Json, key: &str) -> Option<Self> {
        let base64 = data.get(key).as_string().filter(|base64| !base64.is_empty())?;
        *data = data.without(key);
        Some(Self::png(base64))
    }

    /// The contents of the image file.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        use base64::Engine;
        base64::prelude::BASE64_STANDARD.decode(&self.base64).map_err(|cause| {
            Code::ProtocolError.error(format!("the game's image is not base64: {cause}"))
        })
    }

    /// Such as `image/png`.
    pub fn mime_type(&self) -> &str {
        &self.mime_type
    }
}
