//! What etcd's JSON gateway answers. It leaves out every field that is zero, false or empty.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};

use crate::text;

/// Counts the changes to the whole store. The default, 0, is that of a key which is absent.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Revision(#[serde(with = "quoted")] i64);

impl Revision {
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// Of an etcd lease. The default is that of a key on none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaseId(#[serde(with = "quoted")] i64);

/// Each reply must have one, so that another server's JSON is not taken for an empty answer.
#[derive(Deserialize)]
pub struct Header {
    #[serde(default)]
    pub revision: Revision,
}

/// A reply of which only the success matters.
#[derive(Deserialize)]
pub struct Done {
    #[serde(rename = "header")]
    _header: Header,
}

/// A key as it is stored. In the event of its deletion it has only `key` and `modified`.
#[derive(Deserialize)]
pub struct Stored {
    #[serde(deserialize_with = "decoded_text")]
    pub key: String,
    #[serde(default, deserialize_with = "decoded")]
    pub value: Vec<u8>,
    #[serde(default, rename = "create_revision")]
    pub created: Revision,
    #[serde(rename = "mod_revision")]
    pub modified: Revision,
    #[serde(default)]
    pub lease: LeaseId,
}

impl Stored {
    /// `None` for what another release, or something else, has written.
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.value).ok()
    }

    pub fn is_deleted(&self) -> bool {
        self.created == Revision::default()
    }
}

#[derive(Deserialize)]
pub struct Range {
    pub header: Header,
    #[serde(default)]
    pub kvs: Vec<Stored>,
    /// Of all keys in the range, also those that a filter or a limit has left out.
    #[serde(default, with = "quoted")]
    pub count: usize,
}

#[derive(Deserialize)]
pub struct Transaction {
    #[serde(rename = "header")]
    _header: Header,
    #[serde(default)]
    pub succeeded: bool,
    #[serde(default)]
    pub responses: Vec<Step>,
}

#[derive(Deserialize)]
pub struct Step {
    pub response_range: Option<Found>,
}

#[derive(Deserialize)]
pub struct Found {
    #[serde(default)]
    pub kvs: Vec<Stored>,
}

#[derive(Deserialize)]
pub struct Lease {
    #[serde(rename = "ID")]
    pub id: LeaseId,
    /// In seconds; none are left once it has lapsed.
    #[serde(default, rename = "TTL", with = "quoted")]
    pub ttl: i64,
}

#[derive(Deserialize)]
pub struct Status {
    #[serde(rename = "header")]
    _header: Header,
    /// The cluster's alarms, such as `memberID:1 alarm:NOSPACE`, and the lack of a leader.
    #[serde(default)]
    pub errors: Vec<String>,
}

/// One message of a method that streams.
#[derive(Deserialize)]
pub struct Streamed<T> {
    pub result: T,
}

#[derive(Deserialize)]
pub struct Changes {
    #[serde(default)]
    pub events: Vec<Event>,
    #[serde(default)]
    pub canceled: bool,
    /// There is none after a compaction.
    pub cancel_reason: Option<String>,
}

#[derive(Deserialize)]
pub struct Event {
    pub kv: Stored,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Refusal {
    Plain { message: String },
    Streamed { error: Box<Refusal> },
}

impl Refusal {
    pub fn message(self) -> String {
        match self {
            Self::Plain { message } => message,
            Self::Streamed { error } => error.message(),
        }
    }
}

fn decoded<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(from)?).map_err(Error::custom)
}

fn decoded_text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(text::lossy(&decoded(from)?).into())
}

/// A 64-bit number is written as a string.
mod quoted {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(number: &impl Display, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(number)
    }

    pub fn deserialize<'de, D, T>(from: D) -> Result<T, D::Error>
    where
        D: Deserializer<'de>,
        T: FromStr<Err: Display>,
    {
        String::deserialize(from)?.parse().map_err(Error::custom)
    }
}
