//! One JSON value a line, bounded in both directions.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use super::MESSAGE_LIMIT;
use crate::error::{Code, Error, Result};
use crate::json::{self, Json};
use crate::text::excerpt;

/// Reads lines, and never holds more than the limit of one.
pub struct LineReader<R> {
    source: BufReader<R>,
    /// Kept here, so that a cancelled read loses nothing.
    partial: Vec<u8>,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(source: R) -> Self {
        Self { source: BufReader::with_capacity(64 << 10, source), partial: Vec::new() }
    }

    pub fn source(&mut self) -> &mut R {
        self.source.get_mut()
    }

    /// The next line that is not blank; `None` at a clean end. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        loop {
            let room = (MESSAGE_LIMIT + 1).saturating_sub(self.partial.len()) as u64;
            let mut source = (&mut self.source).take(room);
            source.read_until(b'\n', &mut self.partial).await.map_err(|cause| lost(&cause))?;
            let line = std::mem::take(&mut self.partial);
            match line.last() {
                Some(b'\n') if line.trim_ascii().is_empty() => {}
                Some(b'\n') => return Ok(Some(line)),
                Some(_) if line.len() > MESSAGE_LIMIT => return Err(too_long(Code::ProtocolError)),
                Some(_) => return Err(broken(format!("half a line, {}", excerpt(&line)))),
                None => return Ok(None),
            }
        }
    }

    /// The start of a line that has not ended yet.
    pub fn unfinished(&self) -> Option<String> {
        (!self.partial.is_empty()).then(|| format!("half a line, {}", excerpt(&self.partial)))
    }
}

pub fn parse<T: DeserializeOwned>(line: &[u8]) -> Result<T> {
    serde_json::from_slice(line).map_err(|cause| {
        let (line, fault) = (excerpt(line), json::fault(line, &cause));
        broken(format!("{line}, which is not the JSON expected: {fault}"))
    })
}

/// A part of a message that gmcp has to read whole.
pub fn tree(part: &Json) -> Result<serde_json::Value> {
    part.tree().map_err(|cause| broken(format!("an answer that gmcp has to read, but {cause}")))
}

/// `message` as a line.
pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)
        .map_err(|cause| Code::InvalidParams.error(format!("cannot write JSON: {cause}")))?;
    if line.len() > MESSAGE_LIMIT {
        return Err(too_long(Code::InvalidParams));
    }
    line.push(b'\n');
    Ok(line)
}

/// Like [`encode`], with every other character escaped: some engines decode their input a
/// chunk at a time, and would garble a character that straddles two.
pub fn encode_ascii(message: &Json) -> Result<Vec<u8>> {
    let mut line = Vec::new();
    for unit in message.text().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => line.push(byte),
            _ => line.extend(format!("\\u{unit:04x}").bytes()),
        }
        if line.len() > MESSAGE_LIMIT {
            return Err(too_long(Code::InvalidParams));
        }
    }
    line.push(b'\n');
    Ok(line)
}

/// What a reader of frames that have their length in front has given.
pub fn frame<T>(read: Option<io::Result<T>>) -> Result<T> {
    let read = read.unwrap_or_else(|| Err(io::Error::other("it was closed without a reply")));
    read.map_err(|cause| match cause.kind() {
        io::ErrorKind::InvalidData => too_long(Code::ProtocolError),
        _ => lost(&cause),
    })
}

pub fn too_long(code: Code) -> Error {
    code.error("a message is over the limit of 64 MiB").hint("ask for less at a time")
}

/// The other side sent `what`, which breaks the protocol.
pub fn broken(what: String) -> Error {
    let hint = "check that this port speaks the protocol in its registry entry";
    Code::ProtocolError.error(format!("received {what}")).hint(hint)
}

/// The other side sent `message` where `expected` was due.
pub fn unexpected(message: &Json, expected: &str) -> Error {
    broken(format!("{} in place of {expected}", excerpt(message.text().as_bytes())))
}

pub fn lost(cause: &io::Error) -> Error {
    let hint = "`gmcp ls` shows whether it still runs, and `gmcp logs` what it printed";
    Code::Unreachable.error(format!("the connection was lost: {cause}")).hint(hint)
}
