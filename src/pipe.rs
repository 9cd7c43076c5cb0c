//! Standard input and output as a channel of messages, for `serve` and `link`.
//!
//! Each end has a thread, so that a client that stops reading or writing stops nothing else. A
//! client that sends and does not read is soon not read either, which bounds the memory it takes.

use std::io::{self, BufRead, BufWriter, Read, Write};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};

use crate::error::{Code, Error, Result};
use crate::sync::lock;
use crate::wire::MESSAGE_LIMIT;

/// How many requests may be under way at once, and how many answers unwritten.
const UNANSWERED: usize = 64;
/// With those that have stepped aside.
const MOST_REQUESTS: usize = 4096;
/// A request that takes longer is waiting for something, and is no sign of a client that floods.
const STEPS_ASIDE_AFTER: Duration = Duration::from_secs(1);

/// The lines of stdin, each as `prepare` leaves it. One that is over the limit comes in pieces, of
/// which only the last ends in a line end.
pub fn lines<T: Send + 'static>(
    mut prepare: impl FnMut(Vec<u8>) -> T + Send + 'static,
) -> Result<tokio::sync::mpsc::Receiver<T>> {
    let (tell, lines) = tokio::sync::mpsc::channel(1);
    spawn("stdin", move || {
        loop {
            let (mut stdin, mut line) =
                (io::stdin().lock().take(MESSAGE_LIMIT as u64 + 1), Vec::new());
            let has_more = matches!(stdin.read_until(b'\n', &mut line), Ok(1..));
            if !has_more || tell.blocking_send(prepare(line)).is_err() {
                return;
            }
        }
    })?;
    Ok(lines)
}

/// Writes messages to stdout in order, and whole even if the sender is cancelled.
pub struct Outbox<T> {
    messages: mpsc::Sender<(T, oneshot::Sender<io::Result<()>>)>,
    /// Each request under way has a receiver of it.
    unwritten: watch::Sender<usize>,
    room: Arc<Semaphore>,
}

/// A request's share of what may be under way. Keep it until the request has been answered.
pub struct Room {
    is_past_limit: bool,
    permit: Mutex<Option<OwnedSemaphorePermit>>,
    unwritten: watch::Receiver<usize>,
    /// It takes much memory, so it always counts.
    is_large: bool,
}

impl Room {
    pub fn for_request(self, is_large: bool) -> Self {
        Self { is_large, ..self }
    }

    /// A request that ends a wait should be let past this.
    pub fn check_limit(&self) -> Result<()> {
        if !self.is_past_limit {
            return Ok(());
        }
        let error = Code::Busy.error("this connection is at its limit of 4,096 requests under way");
        Err(error.hint("cancel some, or wait for their answers"))
    }

    /// Has later requests read meanwhile, among which may be the release that this one waits for.
    pub fn step_aside(&self) {
        lock(&self.permit).take_if(|_| !self.is_large);
    }

    /// Steps aside if `work` lasts, unless that is for want of a client that reads.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let step_aside = async {
            tokio::time::sleep(STEPS_ASIDE_AFTER).await;
            let _ = self.unwritten.clone().wait_for(|unwritten| *unwritten == 0).await;
            self.step_aside();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            done = work => done,
            never = step_aside => never,
        }
    }
}

impl<T: Serialize + Send + 'static> Outbox<T> {
    pub fn new() -> Result<Self> {
        let (messages, posted) = mpsc::channel::<(T, oneshot::Sender<_>)>();
        let unwritten = watch::Sender::new(0);
        let count = unwritten.clone();
        spawn("stdout", move || {
            for (message, written) in posted {
                let outcome = write_line(&message);
                drop(message);
                count.send_modify(|count| *count -= 1);
                let _ = written.send(outcome);
            }
        })?;
        let room = Arc::new(Semaphore::new(UNANSWERED));
        Ok(Self { messages, unwritten, room })
    }

    /// The message is written whether or not the outcome is awaited.
    pub fn send(&self, message: T) -> impl Future<Output = io::Result<()>> + use<T> {
        let (written, outcome) = oneshot::channel();
        self.unwritten.send_modify(|count| *count += 1);
        // If the thread has gone this drops `written`, which is reported below.
        let _ = self.messages.send((message, written));
        async { outcome.await.map_err(io::Error::other)? }
    }

    pub fn is_backed_up(&self) -> bool {
        *self.unwritten.borrow() >= UNANSWERED
    }

    /// Waits until another request may be read.
    pub async fn room(&self) -> Option<Room> {
        let permit = Arc::clone(&self.room).acquire_owned().await.ok()?;
        let is_room = |unwritten: &usize| *unwritten <= self.room.available_permits();
        let mut unwritten = self.unwritten.subscribe();
        unwritten.wait_for(is_room).await.ok()?;
        let is_past_limit = self.unwritten.receiver_count() > MOST_REQUESTS;
        Some(Room { permit: Some(permit).into(), unwritten, is_past_limit, is_large: false })
    }

    pub async fn drained(&self) {
        let _ = self.unwritten.subscribe().wait_for(|unwritten| *unwritten == 0).await;
    }
}

fn write_line(message: &impl Serialize) -> io::Result<()> {
    let mut stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    serde_json::to_writer(&mut stdout, message)?;
    stdout.write_all(b"\n")?;
    stdout.flush()
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = std::thread::Builder::new().name(name.into()).spawn(work).map(drop);
    thread.map_err(|cause| Error::system(format_args!("start the thread for {name}"), &cause))
}
