//! The thread that reads and writes a game's sockets, and keeps its entry in place.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{Receiver, Sender};
use tokio::task::JoinSet;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

use super::call::{Call, failure};
use super::listing::Listing;
use super::strangers::Strangers;
use crate::json::Json;
use crate::registry::Publication;
use crate::wire::lines::{self, LineReader};
use crate::wire::ndjson::{CANCEL, ReplyLine, RequestLine};

/// How many commands of one connection may be unanswered before it is no longer read.
const UNANSWERED: usize = 32;
const FIRST_REQUEST_WITHIN: Duration = Duration::from_secs(30);
/// The refusal of a longer line without the token has no id, which its sender might never read.
const ECHOED_WITHOUT_TOKEN: usize = 4 << 10;

pub struct Server {
    stop: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

/// What every connection shares.
struct Shared {
    token: String,
    game: mpsc::Sender<Call>,
    strangers: Strangers,
    stop: CancellationToken,
}

impl Server {
    pub fn start(
        listener: std::net::TcpListener,
        token: String,
        listing: Option<Listing>,
    ) -> io::Result<(Self, mpsc::Receiver<Call>)> {
        listener.set_nonblocking(true)?;
        let (game, incoming) = mpsc::channel();
        let stop = CancellationToken::new();
        let shared =
            Arc::new(Shared { token, game, strangers: Strangers::default(), stop: stop.clone() });
        let (started, start) = mpsc::channel();
        // The runtime is made and dropped on its own thread, as the caller may be inside another.
        let thread = std::thread::Builder::new().name("gmcp".into()).spawn(move || {
            let serve = || {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
                let _ = started.send(Ok(()));
                runtime.block_on(accept(listener, shared, listing));
                Ok(())
            };
            let _ = started.send(serve());
        })?;
        start.recv().map_err(io::Error::other).flatten()?;
        Ok((Self { stop, thread: Some(thread) }, incoming))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.cancel();
        self.thread.take().map(JoinHandle::join);
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>, mut listing: Option<Listing>) {
    let mut connections = JoinSet::new();
    let mut check = tokio::time::interval(Publication::CHECK_EVERY);
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(connections.spawn(converse(stream, Arc::clone(&shared)))),
                // Out of descriptors, most likely; trying again at once would spin.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            },
            Some(_) = connections.join_next() => {}
            _ = check.tick(), if listing.is_some() => listing.iter_mut().for_each(Listing::keep),
            () = shared.stop.cancelled() => break,
        }
    }
    drop((listing, listener));
    // The answer to `quit` is usually still on its way out.
    let _ = tokio::time::timeout(Duration::from_millis(500), connections.join_all()).await;
}

async fn converse(stream: TcpStream, shared: Arc<Shared>) {
    let _ = stream.set_nodelay(true);
    let (source, sink) = stream.into_split();
    let (answers, answered) = tokio::sync::mpsc::channel(UNANSWERED);
    let reading = shared.stop.run_until_cancelled(read(source, answers, &shared));
    tokio::join!(reading, write(sink, answered));
}

/// Reads until the end, or until a line that is not a request with the token.
async fn read(source: OwnedReadHalf, answers: Sender<ReplyLine>, shared: &Shared) -> Option<()> {
    let stranger = shared.strangers.enter();
    let counted = Arc::downgrade(&stranger);
    let mut source = LineReader::new(InspectReader::new(source, |bytes| {
        counted.upgrade().inspect(|it| shared.strangers.charge(it, bytes.len()));
    }));
    let first = stranger.evicted.run_until_cancelled(source.next());
    let mut line = tokio::time::timeout(FIRST_REQUEST_WITHIN, first).await.ok()??.ok()??;
    drop(stranger);
    let (connection, mut unanswered) = (Arc::new(()), Vec::<(Json, Weak<AtomicBool>)>::new());
    loop {
        let mut request: RequestLine = lines::parse(&line).ok()?;
        let is_long = std::mem::take(&mut line).len() > ECHOED_WITHOUT_TOKEN;
        if !request.args.is_object() && !request.args.is_null() {
            return None;
        }
        let authorized = request.token.as_ref() == Some(&shared.token);
        if is_long && !authorized {
            request = RequestLine::default();
        }
        let room = answers.clone().reserve_owned().await.ok()?;
        let call = Call::new(request, Arc::downgrade(&connection), room);
        if !authorized {
            call.refuse("UNAUTHORIZED", "the token is wrong or missing");
            return None;
        }
        unanswered.retain(|(_, withdrawn)| withdrawn.strong_count() > 0);
        if call.command() == CANCEL {
            cancel(call, &unanswered);
        } else {
            unanswered.push((call.request.id.clone(), Arc::downgrade(&call.withdrawn)));
            shared.game.send(call).ok()?;
        }
        line = source.next().await.ok()??;
    }
}

/// On this thread, so that it overtakes a command that the game has not taken yet.
fn cancel(call: Call, unanswered: &[(Json, Weak<AtomicBool>)]) {
    let id = call.request.args.get("id");
    if id.is_null() {
        return call.refuse("INVALID_PARAMS", "gmcp.cancel needs the argument id");
    }
    let meant = unanswered.iter().filter(|(other, _)| other.text() == id.text());
    meant.filter_map(|(_, it)| it.upgrade()).for_each(|it| it.store(true, Ordering::Relaxed));
    call.reply(Json::empty_object());
}

async fn write(mut sink: OwnedWriteHalf, mut answered: Receiver<ReplyLine>) -> Option<()> {
    loop {
        let answer = answered.recv().await?;
        let too_long =
            |error: crate::Error| ReplyLine { id: answer.id.clone(), ..failure(error.message) };
        let line = lines::encode(&answer).or_else(|error| lines::encode(&too_long(error)));
        drop(answer);
        sink.write_all(&line.ok()?).await.ok()?;
    }
}
