//! The thread that runs the arbiter's jobs, in order, and parks those that meet a held lock.

use std::cell::Cell;
use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::oneshot;

use crate::error::{Code, Error, Result};
use crate::lease::{Fault, Lock, Store, table_path};
use crate::platform::Process;
use crate::registry::{self, Registry};

/// How long a lock is met before its holder is taken to be frozen.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// The same while the table keeps changing, which shows that others get the lock.
const PATIENCE_IN_A_CROWD: Duration = Duration::from_secs(60);
/// Between attempts.
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

thread_local! {
    /// This thread serves nobody else, so it may do a job itself.
    #[allow(clippy::missing_const_for_thread_local, reason = "on Windows it misses the const")]
    static IS_OWN_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// How many jobs have been submitted and are not done.
static UNDONE: AtomicUsize = AtomicUsize::new(0);
/// Keeps the last store, since a test that has released a lease soon takes another.
static LAST_DESK: Mutex<Option<Arc<Desk>>> = Mutex::new(None);

/// One registry's store, which only the worker touches.
#[derive(Debug)]
pub struct Desk {
    registry: Registry,
    store: Mutex<Store>,
}

/// Whether a job outlasts its caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Insist {
    No,
    /// Until a lock seems frozen.
    Briefly,
    /// Until it has happened.
    Yes,
}

pub enum Failure {
    Frozen(Error),
    Failed(Error),
}

/// The answer to a job that has been submitted.
pub struct Pending<T>(oneshot::Receiver<Result<T, Failure>>);

impl<T> Pending<T> {
    pub async fn outcome(self) -> Result<T, Failure> {
        self.0.await.unwrap_or_else(|_| {
            let error = Code::IoError.error("the thread that keeps the leases is not running");
            Err(Failure::Failed(error.hint("raise the limits on threads and memory")))
        })
    }

    pub async fn answer(self) -> Result<T> {
        self.outcome().await.map_err(|(Failure::Frozen(error) | Failure::Failed(error))| error)
    }
}

/// A request with its caller, whatever it answers.
trait Work: Send {
    /// Answers the caller, unless it has to be tried again.
    fn attempt(&mut self, store: &mut Store) -> Option<Fault>;

    fn give_up(&mut self, error: Error);

    fn is_awaited(&self) -> bool;
}

struct Asked<T, F> {
    work: F,
    caller: Option<oneshot::Sender<Result<T, Failure>>>,
}

impl<T, F> Asked<T, F> {
    fn answer(&mut self, outcome: Result<T, Failure>) {
        if let Some(Err(Err(Failure::Failed(error)))) =
            self.caller.take().map(|it| it.send(outcome))
        {
            tracing::warn!("something is left to its TTL or the watchdog: {error}");
        }
    }
}

impl<T: Send, F: FnMut(&mut Store) -> Result<T, Fault> + Send> Work for Asked<T, F> {
    fn attempt(&mut self, store: &mut Store) -> Option<Fault> {
        match (self.work)(store) {
            Ok(answer) => self.answer(Ok(answer)),
            Err(Fault::Failed(error)) => self.answer(Err(Failure::Failed(error))),
            Err(passing) => return Some(passing),
        }
        None
    }

    fn give_up(&mut self, error: Error) {
        self.answer(Err(Failure::Frozen(error)));
    }

    fn is_awaited(&self) -> bool {
        self.caller.as_ref().is_some_and(|caller| !caller.is_closed())
    }
}

struct Job {
    desk: Arc<Desk>,
    work: Box<dyn Work>,
    /// The lock that it needs. It does not overtake an earlier job that is parked on that.
    lock: Option<Lock>,
    /// Its last attempt met the table's lock.
    was_locked_out: bool,
    insist: Insist,
    submitted: Instant,
    /// When the table was last written, and when this job first saw that.
    traffic: (Option<SystemTime>, Instant),
    /// Last, so that it counts until the rest has been dropped.
    _undone: Undone,
}

enum Message {
    Job(Job),
    /// Answered once every earlier job is done, or has been parked for this long.
    Flush(Duration, oneshot::Sender<()>),
}

static WORKER: OnceLock<mpsc::Sender<Message>> = OnceLock::new();

/// If the thread cannot be started the message is dropped, which its caller hears of.
fn send(message: Message) {
    let start = || {
        let (sender, inbox) = mpsc::channel();
        let _ = std::thread::Builder::new().name("arbiter".into()).spawn(move || run(&inbox));
        sender
    };
    let _ = WORKER.get_or_init(start).send(message);
}

impl Desk {
    /// The one for this folder, which the whole process shares.
    pub fn of(registry: &Registry, own: Process) -> Arc<Self> {
        static DESKS: Mutex<Vec<Weak<Desk>>> = Mutex::new(Vec::new());
        let mut desks = DESKS.lock().unwrap_or_else(PoisonError::into_inner);
        desks.retain(|desk| desk.strong_count() > 0);
        let mut open = desks.iter().filter_map(Weak::upgrade);
        open.find(|desk| desk.registry.dir() == registry.dir()).unwrap_or_else(|| {
            let store = Mutex::new(Store::new(registry.clone(), own));
            let desk = Arc::new(Self { registry: registry.clone(), store });
            desks.push(Arc::downgrade(&desk));
            *LAST_DESK.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::clone(&desk));
            desk
        })
    }

    pub fn submit<T: Send + 'static>(
        self: &Arc<Self>,
        lock: Option<Lock>,
        insist: Insist,
        work: impl FnMut(&mut Store) -> Result<T, Fault> + Send + 'static,
    ) -> Pending<T> {
        let (caller, answer) = oneshot::channel();
        let (desk, work) = (Arc::clone(self), Box::new(Asked { work, caller: Some(caller) }));
        let (submitted, is_next) = (Instant::now(), UNDONE.fetch_add(1, SeqCst) == 0);
        let (traffic, was_locked_out) = ((None, submitted), false);
        let mut job =
            Job { desk, work, lock, was_locked_out, insist, submitted, traffic, _undone: Undone };
        if !(is_next && IS_OWN_THREAD.get()) || job.must_wait(&mut Vec::new()) {
            send(Message::Job(job));
        }
        Pending(answer)
    }
}

/// Runs `work`, during which a job that has nothing to wait for is done at once on this thread.
/// Waking the worker and being woken by it take longer than most jobs.
pub fn on_own_thread<T>(work: impl FnOnce() -> T) -> T {
    let before = IS_OWN_THREAD.replace(true);
    let outcome = work();
    IS_OWN_THREAD.set(before);
    outcome
}

pub fn is_own_thread() -> bool {
    IS_OWN_THREAD.get()
}

pub async fn flush(patience: Duration) {
    if UNDONE.load(SeqCst) > 0 {
        let (tell, told) = oneshot::channel();
        send(Message::Flush(patience, tell));
        let _ = told.await;
    }
}

pub fn forget_last_desk() {
    *LAST_DESK.lock().unwrap_or_else(PoisonError::into_inner) = None;
}

fn run(inbox: &mpsc::Receiver<Message>) {
    let mut queue = VecDeque::new();
    loop {
        let youngest = queue.iter().rev().find_map(|message| match message {
            Message::Job(job) => Some(job.submitted.elapsed()),
            Message::Flush(..) => None,
        });
        // Ever more slowly, or a crowd that retries keeps the holder from running.
        let pause = youngest.map(|age| (age / 2).clamp(Duration::from_micros(30), LONGEST_PAUSE));
        match inbox.recv_timeout(pause.unwrap_or(Duration::MAX)) {
            Ok(message) => queue.extend([message].into_iter().chain(inbox.try_iter())),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        queue = work_through(queue);
    }
}

/// Returns what is still to do.
fn work_through(queue: VecDeque<Message>) -> VecDeque<Message> {
    let (mut parked, mut held) = (VecDeque::new(), Vec::new());
    let mut last_parked: Option<Instant> = None;
    for message in queue {
        match message {
            Message::Job(mut job) => {
                if job.must_wait(&mut held) {
                    last_parked = Some(job.submitted);
                    parked.push_back(Message::Job(job));
                }
            }
            Message::Flush(patience, _)
                if last_parked.is_some_and(|at| at.elapsed() < patience) =>
            {
                parked.push_back(message);
            }
            Message::Flush(_, caller) => drop(caller.send(())),
        }
    }
    parked
}

/// Counts in [`UNDONE`].
struct Undone;

impl Drop for Undone {
    fn drop(&mut self) {
        UNDONE.fetch_sub(1, SeqCst);
    }
}

impl Job {
    /// Tries it, unless it needs one of the locks that were `held` a moment ago.
    fn must_wait(&mut self, held: &mut Vec<(Arc<Desk>, Lock)>) -> bool {
        if self.insist == Insist::No && !self.work.is_awaited() {
            return false;
        }
        let desk = Arc::clone(&self.desk);
        let store = &mut *desk.store.lock().unwrap_or_else(PoisonError::into_inner);
        let is_held =
            |lock: &Lock| held.iter().any(|it| Arc::ptr_eq(&it.0, &desk) && it.1 == *lock);
        let lock = match self.lock.filter(is_held) {
            Some(lock) => lock,
            None => match self.attempt(store) {
                None => return false,
                Some(Fault::Locked(lock)) => {
                    held.push((Arc::clone(&desk), lock));
                    lock
                }
                Some(_) => Lock::Table,
            },
        };
        if self.insist == Insist::Yes || self.has_patience(lock, &table_path(&desk.registry)) {
            return true;
        }
        self.work.give_up(registry::frozen(&store.path_of(lock)));
        false
    }

    fn attempt(&mut self, store: &mut Store) -> Option<Fault> {
        // A step lists the registry before it asks for the lock. On a busy machine, a crowd that
        // did so at every retry would leave the lock's holder no time to finish.
        let is_still_locked =
            self.was_locked_out && matches!(store.try_lock(Lock::Table), Err(Fault::Locked(_)));
        let fault = match is_still_locked {
            true => Some(Fault::Locked(Lock::Table)),
            false => self.work.attempt(store),
        };
        self.was_locked_out = matches!(fault, Some(Fault::Locked(Lock::Table)));
        fault
    }

    /// A lock that keeps changing hands has no frozen holder: the job has only been unlucky.
    fn has_patience(&mut self, lock: Lock, table: &Path) -> bool {
        if lock == Lock::Table && self.submitted.elapsed() > LONGEST_PAUSE {
            let written = table.metadata().and_then(|table| table.modified()).ok();
            if written != self.traffic.0 {
                self.traffic = (written, Instant::now());
            }
        }
        self.traffic.1.elapsed() < PATIENCE && self.submitted.elapsed() < PATIENCE_IN_A_CROWD
    }
}
