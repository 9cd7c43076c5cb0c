//! One command, in the hands of the game.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use base64::Engine;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::sync::mpsc::OwnedPermit;

use crate::json::Json;
use crate::wire::ndjson::{ReplyLine, RequestLine};

/// A command to answer. It may be kept, or sent to another thread, and answered later; a
/// mutation counts as running until then. Dropping it answers with an error.
#[derive(Debug)]
pub struct Call {
    pub(super) request: RequestLine,
    pub(super) pending: Option<Arc<()>>,
    /// Set by `gmcp.cancel`.
    pub(super) withdrawn: Arc<AtomicBool>,
    /// Lives for as long as the caller's connection.
    connection: Weak<()>,
    /// Room for the answer, so that answering never blocks the game.
    answer: Option<OwnedPermit<ReplyLine>>,
}

impl Call {
    pub(super) fn new(
        request: RequestLine,
        connection: Weak<()>,
        answer: OwnedPermit<ReplyLine>,
    ) -> Self {
        Self { request, pending: None, withdrawn: Arc::default(), connection, answer: Some(answer) }
    }

    /// Whether its caller has cancelled, timed out or died. A command that waits before it acts
    /// should then fail without acting.
    pub fn is_cancelled(&self) -> bool {
        self.is_withdrawn() || self.connection.strong_count() == 0
    }

    pub(super) fn is_withdrawn(&self) -> bool {
        self.withdrawn.load(Ordering::Relaxed)
    }

    /// The command's name.
    pub fn command(&self) -> &str {
        &self.request.command
    }

    /// The fence of the lease that it runs under, if any.
    pub fn fence(&self) -> Option<u64> {
        self.request.fence
    }

    /// All of its arguments.
    pub fn args(&self) -> Map<String, Value> {
        self.request.args.read().unwrap_or_default()
    }

    pub(crate) fn raw_args(&self) -> Json {
        if self.request.args.is_null() { Json::empty_object() } else { self.request.args.clone() }
    }

    /// One argument; ask for an `Option` if it may be left out. The error suits [`Call::fail`].
    pub fn arg<T: DeserializeOwned>(&self, name: &str) -> Result<T, String> {
        let given = self.request.args.fields().filter(|(key, _)| key == name).last();
        match given {
            // The position would be within this one value, which tells the caller nothing.
            Some((_, value)) => value.read().map_err(|cause| {
                let position = format!(" at line {} column {}", cause.line(), cause.column());
                format!("{name}: {}", cause.to_string().trim_end_matches(&position))
            }),
            None => T::deserialize(&Value::Null).map_err(|_| format!("{name} is missing")),
        }
    }

    /// Answers with `data`.
    pub fn reply(self, data: impl Serialize) {
        self.succeed(data, None);
    }

    /// Answers with `data` and the bytes of a PNG file.
    pub fn reply_with_image(self, data: impl Serialize, png: &[u8]) {
        self.succeed(data, Some(base64::prelude::BASE64_STANDARD.encode(png)));
    }

    /// Answers that the command failed.
    pub fn fail(mut self, message: impl Into<String>) {
        self.answer(failure(message.into()));
    }

    /// Like [`Call::fail`], with a code such as `INVALID_PARAMS` and the next step.
    pub fn fail_with(mut self, code: &str, message: impl Into<String>, hint: &str) {
        let (code, hint) = (Json::of(code), Some(hint.into()));
        self.answer(ReplyLine { code, hint, ..failure(message.into()) });
    }

    pub(super) fn refuse(mut self, code: &str, message: &str) {
        let (code, ran) = (Json::of(code), Some(false));
        self.answer(ReplyLine { code, ran, ..failure(message.into()) });
    }

    fn succeed(mut self, data: impl Serialize, image: Option<String>) {
        self.answer(match Json::try_of(&data) {
            Ok(data) => ReplyLine { success: Some(true), data, image, ..ReplyLine::default() },
            Err(cause) => failure(format!("the game's answer is not JSON: {cause}")),
        });
    }

    pub(crate) fn answer(&mut self, line: ReplyLine) {
        // First, so that the caller's next mutation cannot find this one pending.
        self.pending = None;
        if let Some(room) = self.answer.take() {
            room.send(ReplyLine { id: self.request.id.clone(), ..line });
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.answer.is_some() {
            self.answer(failure("the game dropped the command without an answer".into()));
        }
    }
}

pub(super) fn failure(message: String) -> ReplyLine {
    ReplyLine { success: Some(false), error: Json::of(&message), ..ReplyLine::default() }
}
