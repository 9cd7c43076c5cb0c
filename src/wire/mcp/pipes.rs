//! MCP over a child's standard input and output, shared by any number of callers.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Quirks, Transport};
use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::sync::lock;
use crate::wire::lines::{self, LineReader};
use crate::wire::{Failure, Refusal, jsonrpc, loose_json};

/// Each may read to the end of the line, so only a limit keeps the time linear.
const FALSE_STARTS: usize = 32;

/// Dropping it closes the child's input.
pub struct Pipes {
    /// One task writes, so that a caller who gives up cannot leave half a line behind.
    outbox: mpsc::UnboundedSender<Vec<u8>>,
    inbox: Arc<Inbox>,
    /// For a server that takes one request at a time.
    turn: Option<Arc<Semaphore>>,
    _tasks: JoinSet<()>,
}

#[derive(Default)]
struct Inbox {
    /// The requests without a response, by id.
    callers: Mutex<HashMap<String, Caller>>,
    tools_changed: Notify,
    /// The child's output has ended.
    closed: CancellationToken,
}

/// The right to have a request under way, at a server that takes one at a time.
type Turn = OwnedSemaphorePermit;

struct Caller {
    respond: oneshot::Sender<Result<Json>>,
    /// Kept until the response comes, whether or not the caller still waits.
    turn: Option<Turn>,
}

impl Pipes {
    /// `log` gets whatever is not a message, such as an engine's banner.
    pub fn new(
        mut input: ChildStdin,
        output: ChildStdout,
        mut log: impl FnMut(&[u8]) + Send + 'static,
    ) -> Self {
        let (outbox, mut unsent) = mpsc::unbounded_channel::<Vec<u8>>();
        let inbox = Arc::<Inbox>::default();
        let mut tasks = JoinSet::new();
        tasks.spawn(async move {
            while let Some(line) = unsent.recv().await
                && input.write_all(&line).await.is_ok()
            {}
        });
        let (arrivals, responses) = (Arc::clone(&inbox), outbox.clone());
        tasks.spawn(async move {
            let mut lines = LineReader::new(output);
            while let Some(line) = lines.next().await.transpose() {
                let (messages, printed) = match line {
                    Ok(line) => sift(crate::text::lossy(&line).as_bytes()),
                    Err(error) => {
                        // The id is lost with the line, but only one request can be under way.
                        arrivals.give_up(|_, caller| caller.turn.is_some());
                        (Vec::new(), format!("gmcp: {error}\n").into())
                    }
                };
                messages.into_iter().for_each(|message| arrivals.deliver(message, &responses));
                if !printed.trim_ascii().is_empty() {
                    log(&printed);
                    let printed = String::from_utf8_lossy(&printed);
                    arrivals.give_up(|id, _| is_response(&printed, id));
                }
            }
            arrivals.closed.cancel();
            lock(&arrivals.callers).clear();
        });
        Self { outbox, inbox, turn: None, _tasks: tasks }
    }

    /// Returns when the server says that its tools have changed, or has said so since last asked.
    pub async fn tools_changed(&self) {
        self.inbox.tools_changed.notified().await;
    }

    pub async fn closed(&self) {
        self.inbox.closed.cancelled().await;
    }

    pub fn is_closed(&self) -> bool {
        self.inbox.closed.is_cancelled()
    }

    fn post(&self, request: &Json, turn: Option<Turn>) -> Result<oneshot::Receiver<Result<Json>>> {
        let line = lines::encode_ascii(request)?;
        let (respond, response) = oneshot::channel();
        let id = request.get("id").as_string().unwrap_or_default();
        let caller = Caller { respond, turn };
        let mut callers = lock(&self.inbox.callers);
        // Under the lock, so that no caller is added after the last has been told.
        if self.is_closed() {
            return Err(ended());
        }
        callers.insert(id, caller);
        self.outbox.send(line).map_err(|_| ended())?;
        Ok(response)
    }

    /// Returns once the child has read all that was sent. Each ping wakes a reader that has
    /// stalled on the line before.
    async fn drain(&self) -> Result<()> {
        let mut patience = Duration::from_millis(100);
        loop {
            let response = self.post(&jsonrpc::request("ping", json!({})).1, None)?;
            if let Ok(response) = tokio::time::timeout(patience, response).await {
                return response.map(drop).map_err(|_| ended());
            }
            patience *= 2;
        }
    }
}

#[async_trait]
impl Transport for Pipes {
    async fn exchange(&self, request: &Json) -> Result<Json, Failure> {
        let turn = match &self.turn {
            Some(turn) => Arc::clone(turn).acquire_owned().await.ok(),
            None => None,
        };
        let response = self.post(request, turn);
        let response = response.map_err(|error| Failure::Refused(Refusal::Final, error))?;
        response.await.unwrap_or_else(|_| Err(ended())).map_err(Failure::Broken)
    }

    async fn tell(&self, message: &Json) -> Result<()> {
        self.outbox.send(lines::encode_ascii(message)?).map_err(|_| ended())?;
        if self.turn.is_some() {
            self.drain().await?;
        }
        Ok(())
    }

    fn agree(&mut self, _: &Value, quirks: &'static Quirks) {
        self.turn = quirks.one_at_a_time.then(|| Arc::new(Semaphore::new(1)));
    }
}

impl Inbox {
    fn deliver(&self, message: Json, outbox: &mpsc::UnboundedSender<Vec<u8>>) {
        if let Some(response) = super::response_to(&message) {
            let _ = lines::encode_ascii(&response).map(|line| outbox.send(line));
        } else if message.get("method") == "notifications/tools/list_changed" {
            self.tools_changed.notify_one();
        } else if let Some(id) = message.get("id").as_string()
            && let Some(caller) = lock(&self.callers).remove(&id)
        {
            let _ = caller.respond.send(Ok(message));
        }
    }

    /// Fails the callers whose response has come and cannot be read.
    fn give_up(&self, is_meant: impl Fn(&str, &Caller) -> bool) {
        for (_, caller) in lock(&self.callers).extract_if(|id, caller| is_meant(id, caller)) {
            let error = Code::ProtocolError
                .error("the server's reply could not be read")
                .hint("the command may have run; `gmcp logs` shows what the server sent");
            let _ = caller.respond.send(Err(error));
        }
    }
}

fn ended() -> Error {
    lines::lost(&io::Error::other("the server has closed its standard output"))
}

/// The messages in `line`, and the rest of it: a game prints to the same pipe, on the same line.
fn sift(line: &[u8]) -> (Vec<Json>, Vec<u8>) {
    let (mut messages, mut printed) = (Vec::new(), Vec::new());
    let (mut rest, mut false_starts) = (line, 0);
    while false_starts < FALSE_STARTS
        && let Some(start) = (0..rest.len()).find(|&at| opens_object(&rest[at..]))
    {
        let found = loose_json::leading(&rest[start..]);
        let (value, length) = found.unwrap_or((Json::default(), 1));
        if !value.get("jsonrpc").is_null() {
            printed.extend(&rest[..start]);
            messages.push(value);
        } else {
            printed.extend(&rest[..start + length]);
            false_starts += usize::from(value.is_null());
        }
        rest = &rest[start + length..];
    }
    printed.extend(rest);
    (messages, printed)
}

/// Whether `printed` is the remains of the response to `id`. A server may also log an id while it
/// works on the request.
fn is_response(printed: &str, id: &str) -> bool {
    let has = |word| printed.contains(&format!("\"{word}\""));
    has(id) && (has("result") || has("error"))
}

fn opens_object(text: &[u8]) -> bool {
    text.strip_prefix(b"{").is_some_and(|inside| inside.trim_ascii_start().starts_with(b"\""))
}
