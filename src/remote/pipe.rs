//! One run of a remote's command, and the requests that are under way on it.
//!
//! A request is written once. When the pipe breaks, each learns whether it had been written.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdin;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::opening::{self, Output};
use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::platform::Moment;
use crate::protocol::{Progress, Reply};
use crate::settings::Visitor;
use crate::sync::lock;
use crate::wire::jsonrpc::Message;
use crate::wire::lines;

/// The far end says something every second. After this many without, the pipe is broken.
const SILENT_SECONDS: u32 = 15;

pub struct Pipe {
    name: String,
    outbox: UnboundedSender<Outgoing>,
    last_id: AtomicU64,
    opened: Moment,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: HashMap<u64, Open>,
    /// For each request for a lease that was cancelled, its client.
    unwanted: HashMap<u64, Json>,
    broken: Option<Error>,
    /// When the far end has last sent a message, from its greeting on.
    heard: Option<Moment>,
}

struct Open {
    news: UnboundedSender<News>,
    is_written: bool,
}

/// A line, and the id of its request if that may be withdrawn before it is written.
type Outgoing = (Option<u64>, Vec<u8>);

pub enum News {
    Progress(String),
    /// The parameters of a notification with more of what is being followed.
    More(Json),
    Answer(Reply<Json>),
    /// With whether the request had been written.
    Broken(Error, bool),
}

/// A request under way. Dropping it cancels it.
pub struct Pending {
    pipe: Arc<Pipe>,
    id: u64,
    news: UnboundedReceiver<News>,
    /// What it would do, if that is something which must not be done twice.
    pub changes: Option<String>,
    /// The client that it asks a lease for, which must give back one that comes too late.
    pub granting_to: Option<Json>,
    /// It is carried out even if this is dropped.
    pub outlasts_caller: bool,
}

impl Pipe {
    /// Requests may be made at once. They are written when the far end has answered.
    pub fn open(name: &str, command: Result<Vec<String>>, visitor: Visitor) -> Arc<Self> {
        let (outbox, posted) = unbounded_channel();
        let (last_id, state) = Default::default();
        let opened = Moment::now();
        let pipe = Arc::new(Self { name: name.into(), outbox, last_id, opened, state });
        let (own, name) = (Arc::downgrade(&pipe), pipe.name.clone());
        tokio::spawn(async move {
            let ran = async { run(&own, &name, &command?, &visitor, posted).await };
            let Err(error) = ran.await else { return };
            own.upgrade().inspect(|pipe| pipe.break_with(&error));
        });
        pipe
    }

    pub fn fault(&self) -> Option<Error> {
        lock(&self.state).broken.clone()
    }

    /// For how long gmcp at the far end has said nothing.
    pub fn silence(&self) -> Duration {
        Moment::now().since(lock(&self.state).heard.unwrap_or(self.opened))
    }

    #[cfg(feature = "farm")]
    pub fn was_greeted(&self) -> bool {
        lock(&self.state).heard.is_some()
    }

    #[cfg(feature = "farm")]
    pub fn no_answer(&self) -> Error {
        let (name, seconds) = (&self.name, self.silence().as_secs());
        Code::Unreachable
            .error(format!("{name} has not answered for {seconds}s"))
            .hint("wait longer if it is only slow; `gmcp doctor` tries each host")
    }

    /// Requests reach the far end in the order of these calls.
    pub fn ask(self: &Arc<Self>, method: &str, params: Json) -> Pending {
        let (id, (tell, news)) =
            (self.last_id.fetch_add(1, Ordering::Relaxed) + 1, unbounded_channel());
        let mut state = lock(&self.state);
        match (lines::encode(&Message::request(Json::of(&id), method, params)), &state.broken) {
            (Err(error), _) => drop(tell.send(News::Answer(Err(error).into()))),
            (_, Some(error)) => drop(tell.send(News::Broken(error.clone(), false))),
            (Ok(line), None) => {
                state.open.insert(id, Open { news: tell, is_written: false });
                let _ = self.outbox.send((Some(id), line));
            }
        }
        let (changes, granting_to, outlasts_caller) = Default::default();
        Pending { pipe: Arc::clone(self), id, news, changes, granting_to, outlasts_caller }
    }

    /// A request whose answer nobody wants.
    fn tell(&self, method: &str, params: Json) {
        let line = lines::encode(&Message::notification(method, params));
        let _ = line.map(|line| self.outbox.send((None, line)));
    }

    fn deliver(&self, message: &Json) {
        let (params, mut state) = (message.get("params"), lock(&self.state));
        state.heard = Some(Moment::now());
        if let Ok(id) = message.get("id").read::<u64>() {
            let (error, result) = (message.get("error"), message.get("result"));
            let (body, is_error) =
                if error.is_null() { (result, false) } else { (error.get("data"), true) };
            let asides = body.read().unwrap_or_default();
            let outcome = match is_error {
                true => Err(body.read().unwrap_or_else(|_| lines::unexpected(&error, "an error"))),
                false => Ok(body),
            };
            let news = News::Answer(Reply { outcome, asides });
            match (state.open.remove(&id), state.unwanted.remove(&id)) {
                (Some(open), _) => drop(open.news.send(news)),
                (None, client) => client.into_iter().for_each(|client| self.disown(&news, client)),
            }
        } else if let Some(open) = params.get("id").read().ok().and_then(|id| state.open.get(&id)) {
            let progress = params.get("message").as_string();
            let _ = open.news.send(progress.map_or(News::More(params), News::Progress));
        }
    }

    /// Gives back a lease that was granted just as its request was cancelled.
    fn disown(&self, news: &News, client: Json) {
        if let News::Answer(Reply { outcome: Ok(grant), .. }) = news {
            self.tell("release", Json::object([("lease", grant.get("lease")), ("client", client)]));
        }
    }

    fn break_with(&self, error: &Error) {
        let mut state = lock(&self.state);
        state.broken = Some(error.clone());
        for (_, open) in state.open.drain() {
            let _ = open.news.send(News::Broken(error.clone(), open.is_written));
        }
    }
}

/// Returns `Ok` once nobody has the pipe any more. The end of its input then ends the command.
async fn run(
    pipe: &Weak<Pipe>,
    name: &str,
    command: &[String],
    visitor: &Visitor,
    posted: UnboundedReceiver<Outgoing>,
) -> Result<()> {
    let silence = Arc::new(AtomicU32::new(0));
    let heard = Arc::clone(&silence);
    let (mut process, mut input, mut output) =
        opening::start(name, command, move || heard.store(0, Ordering::Relaxed))?;
    let outcome = async {
        process.greet(&mut input, &mut output, visitor).await?;
        pipe.upgrade().inspect(|pipe| lock(&pipe.state).heard = Some(Moment::now()));
        let what = tokio::select! {
            Ok(()) = write(pipe, input, posted) => return Ok(()),
            () = read(pipe, output) => {
                process.finish().await;
                "has ended".into()
            }
            () = fall_silent(&silence) => format!("has been silent for {SILENT_SECONDS}s"),
        };
        Err(Code::Unreachable
            .error(format!("the link to {name} {what}{}", process.last_words()))
            .hint("try again; the next request makes a new one"))
    };
    outcome.await.inspect_err(|_| drop(process.child.start_kill()))
}

async fn write(
    pipe: &Weak<Pipe>,
    mut input: ChildStdin,
    mut posted: UnboundedReceiver<Outgoing>,
) -> std::io::Result<()> {
    while let Some((id, line)) = posted.recv().await {
        let mark =
            |id| lock(&pipe.upgrade()?.state).open.get_mut(&id).map(|open| open.is_written = true);
        if id.is_none_or(|id| mark(id).is_some()) {
            input.write_all(&line).await?;
        }
    }
    Ok(())
}

async fn read(pipe: &Weak<Pipe>, mut output: Output) {
    while let Ok(Some(line)) = output.next().await {
        if let Some((pipe, message)) = pipe.upgrade().zip(opening::message_in(&line)) {
            pipe.deliver(&message);
        }
    }
}

/// It counts seconds in which this process ran, so that waking from Ctrl-Z breaks nothing.
async fn fall_silent(seconds: &AtomicU32) {
    while seconds.fetch_add(1, Ordering::Relaxed) < SILENT_SECONDS {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

impl Pending {
    pub async fn next(&mut self) -> News {
        let over = Code::ProtocolError.error("the request has been answered");
        self.news.recv().await.unwrap_or_else(|| News::Answer(Err(over).into()))
    }

    pub async fn answer(mut self, progress: Progress<'_>) -> Reply<Json> {
        loop {
            return match self.next().await {
                News::Progress(news) => {
                    progress(&news);
                    continue;
                }
                News::More(_) => continue,
                News::Answer(reply) => {
                    Reply { outcome: reply.outcome.map_err(|error| self.of_host(error)), ..reply }
                }
                News::Broken(error, true) if let Some(what) = &self.changes => {
                    let unknown = format!("{what:?} was sent once and may have run: {error}");
                    let hint = "look at the game's state before sending it again";
                    Err(Code::OutcomeUnknown.error(unknown).hint(hint)).into()
                }
                News::Broken(error, _) => Err(error).into(),
            };
        }
    }

    /// Says where, unless these are a game's own words.
    pub fn of_host(&self, mut error: Error) -> Error {
        if matches!(error.code.exit_status(), 3 | 4) {
            error.message = format!("on {}: {}", self.pipe.name, error.message);
        }
        error
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if self.outlasts_caller {
            return;
        }
        let mut state = lock(&self.pipe.state);
        if state.open.remove(&self.id).is_some_and(|open| open.is_written) {
            state.unwanted.extend(self.granting_to.clone().map(|client| (self.id, client)));
            self.pipe.tell("cancel", Json::object([("id", Json::of(&self.id))]));
        }
        while let Some((news, client)) = self.news.try_recv().ok().zip(self.granting_to.clone()) {
            self.pipe.disown(&news, client);
        }
    }
}
