//! The thread that runs the arbiter's jobs, in order, and parks those that have to be tried again.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::oneshot;

use crate::error::{Code, Error, Result};
use crate::lease::{Fault, Lock, Store, table_path};
use crate::platform::Process;
use crate::registry::{self, Registry};
use crate::sync;

/// How long a lock is met before its holder is taken to be frozen.
const FROZEN_AFTER: Duration = Duration::from_secs(5);
/// The same while the table keeps changing, which shows that others get the lock.
const STARVED_AFTER: Duration = Duration::from_secs(60);
/// Between attempts at a lock.
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// Between attempts that meet an I/O error. No flush waits longer than this for such a job.
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);

thread_local! {
    /// This thread serves nobody else, so it may do a job itself.
    #[allow(clippy::missing_const_for_thread_local, reason = "on Windows it misses the const")]
    static IS_OWN_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// How many jobs have been submitted and are not done.
static UNDONE: AtomicUsize = AtomicUsize::new(0);
/// Keeps the last store open, since a test that has released a lease soon takes another.
static LAST_STORE: Mutex<Option<Arc<SharedStore>>> = Mutex::new(None);

/// One registry's store, which the whole process shares and only jobs touch.
#[derive(Debug)]
pub struct SharedStore {
    registry: Registry,
    store: Mutex<Store>,
}

/// For how long a job is tried again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    /// While it meets a lock that does not seem frozen, and its caller waits.
    WhileAwaited,
    /// The same, with or without a caller.
    Briefly,
    /// Whatever lock or I/O error it meets.
    UntilDone,
}

/// Leaves its answer, if it succeeds, where its caller will look.
type Work = Box<dyn FnMut(&mut Store) -> Result<(), Fault> + Send>;

struct Job {
    shared: Arc<SharedStore>,
    work: Work,
    /// Is sent the first error. Otherwise it is dropped with the job, which wakes it too.
    caller: Option<oneshot::Sender<Error>>,
    /// The lock that it needs. It does not overtake an earlier job that is parked on that.
    lock: Option<Lock>,
    /// Its last attempt met the table's lock.
    was_locked_out: bool,
    /// When to try again, if its last attempt met an I/O error.
    backoff: Option<Instant>,
    retry: Retry,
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

/// If the thread cannot be started the message is dropped, which its caller hears of.
fn send(message: Message) {
    static WORKER: OnceLock<mpsc::Sender<Message>> = OnceLock::new();
    let start = || {
        let (sender, inbox) = mpsc::channel();
        let _ = std::thread::Builder::new().name("arbiter".into()).spawn(move || run(&inbox));
        sender
    };
    let _ = WORKER.get_or_init(start).send(message);
}

impl SharedStore {
    pub fn of(registry: &Registry, own: Process) -> Arc<Self> {
        static ALL: Mutex<Vec<Weak<SharedStore>>> = Mutex::new(Vec::new());
        let mut all = sync::lock(&ALL);
        all.retain(|shared| shared.strong_count() > 0);
        let mut open = all.iter().filter_map(Weak::upgrade);
        open.find(|shared| shared.registry.dir() == registry.dir()).unwrap_or_else(|| {
            let store = Mutex::new(Store::new(registry.clone(), own));
            let shared = Arc::new(Self { registry: registry.clone(), store });
            all.push(Arc::downgrade(&shared));
            *sync::lock(&LAST_STORE) = Some(Arc::clone(&shared));
            shared
        })
    }

    /// The job is queued at once, and not when its answer is awaited.
    pub fn submit<T: Send + 'static, F: FnMut(&mut Store) -> Result<T, Fault> + Send + 'static>(
        self: &Arc<Self>,
        lock: Option<Lock>,
        retry: Retry,
        mut work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let ((caller, failed), (answer, answered)) = (oneshot::channel(), mpsc::sync_channel(1));
        let (submitted, is_next) = (Instant::now(), UNDONE.fetch_add(1, SeqCst) == 0);
        let mut job = Job {
            shared: Arc::clone(self),
            work: Box::new(move |store| work(store).map(|it| drop(answer.send(it)))),
            caller: Some(caller),
            lock,
            was_locked_out: false,
            backoff: None,
            retry,
            submitted,
            traffic: (None, submitted),
            _undone: Undone,
        };
        if !(is_next && IS_OWN_THREAD.get()) || job.must_wait(&mut Vec::new()) {
            send(Message::Job(job));
        }
        let stopped = || Code::IoError.error("the thread that keeps the leases is not running");
        async move {
            failed.await.map_or(Ok(()), Err)?;
            answered.try_recv().map_err(|_| stopped().hint("raise the thread and memory limits"))
        }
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

/// Returns once everything given back so far has happened, or has been held up for a moment.
pub async fn flush() {
    flush_within(Duration::from_millis(100)).await;
}

/// [`flush`], waiting for a lock as long as any request does.
pub async fn settle() {
    flush_within(FROZEN_AFTER).await;
}

/// For a process that is about to exit: waits for what it has given back, and closes the store.
pub fn finish() {
    pollster::block_on(settle());
    *sync::lock(&LAST_STORE) = None;
}

async fn flush_within(limit: Duration) {
    if UNDONE.load(SeqCst) > 0 {
        let (tell, told) = oneshot::channel();
        send(Message::Flush(limit, tell));
        let _ = told.await;
    }
}

fn run(inbox: &mpsc::Receiver<Message>) {
    let mut queue = Vec::new();
    loop {
        let pauses = queue.iter().map(|message| match message {
            Message::Job(job) => job.pause(),
            Message::Flush(..) => LONGEST_PAUSE,
        });
        match inbox.recv_timeout(pauses.min().unwrap_or(Duration::MAX)) {
            Ok(message) => queue.extend([message].into_iter().chain(inbox.try_iter())),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        queue = work_through(queue);
    }
}

/// Returns what is still to do.
fn work_through(queue: Vec<Message>) -> Vec<Message> {
    let (mut parked, mut held, mut youngest) = (Vec::new(), Vec::new(), Duration::MAX);
    for message in queue {
        match message {
            Message::Job(mut job) => {
                if job.must_wait(&mut held) {
                    let age = job.submitted.elapsed();
                    if job.backoff.is_none() || age < LONGEST_BACKOFF {
                        youngest = age;
                    }
                    parked.push(Message::Job(job));
                }
            }
            Message::Flush(limit, _) if youngest < limit => parked.push(message),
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
    /// Until its next attempt. Ever longer, or a crowd that retries keeps the holder from running.
    fn pause(&self) -> Duration {
        match self.backoff {
            Some(until) => until.saturating_duration_since(Instant::now()),
            None => (self.submitted.elapsed() / 2).clamp(Duration::from_micros(30), LONGEST_PAUSE),
        }
    }

    /// Tries it, unless it needs one of the locks that were `held` a moment ago.
    fn must_wait(&mut self, held: &mut Vec<(Arc<SharedStore>, Lock)>) -> bool {
        let is_awaited = self.caller.as_ref().is_some_and(|caller| !caller.is_closed());
        if self.retry == Retry::WhileAwaited && !is_awaited {
            return false;
        }
        self.backoff.take_if(|until| *until <= Instant::now());
        if self.backoff.is_some() {
            return true;
        }
        let shared = Arc::clone(&self.shared);
        let store = &mut *sync::lock(&shared.store);
        let is_held = |it: &Lock| held.iter().any(|by| Arc::ptr_eq(&by.0, &shared) && by.1 == *it);
        let lock = match self.lock.filter(is_held) {
            Some(lock) => lock,
            None => match self.attempt(store) {
                Ok(()) => return false,
                Err(Fault::Failed(error)) => return self.back_off(error),
                Err(Fault::Raced) => Lock::Table,
                Err(Fault::Locked(lock)) => {
                    held.push((Arc::clone(&shared), lock));
                    lock
                }
            },
        };
        let gives_up = self.retry != Retry::UntilDone && self.seems_frozen(lock);
        if gives_up {
            self.report(registry::frozen(&store.path_of(lock)));
        }
        !gives_up
    }

    fn attempt(&mut self, store: &mut Store) -> Result<(), Fault> {
        // A step lists the registry before it asks for the lock. On a busy machine, a crowd that
        // did so at every retry would leave the lock's holder no time to finish.
        let is_free = if self.was_locked_out { store.try_lock(Lock::Table) } else { Ok(()) };
        let outcome = is_free.and_then(|()| (self.work)(store));
        self.was_locked_out = matches!(outcome, Err(Fault::Locked(Lock::Table)));
        outcome
    }

    /// Reports `error`, and says whether the job is to be tried again.
    fn back_off(&mut self, error: Error) -> bool {
        let may_pass = self.retry == Retry::UntilDone && error.code == Code::IoError;
        let pause = (self.submitted.elapsed() / 2).clamp(LONGEST_PAUSE, LONGEST_BACKOFF);
        self.backoff = Some(Instant::now() + pause);
        self.report(error);
        may_pass
    }

    fn report(&mut self, error: Error) {
        if let Some(Err(unheard)) = self.caller.take().map(|caller| caller.send(error)) {
            tracing::warn!("the leases are not up to date: {unheard}");
        }
    }

    /// A lock that keeps changing hands has no frozen holder: the job has only been unlucky.
    fn seems_frozen(&mut self, lock: Lock) -> bool {
        if lock == Lock::Table && self.submitted.elapsed() > LONGEST_PAUSE {
            let table = table_path(&self.shared.registry).metadata();
            let written = table.and_then(|table| table.modified()).ok();
            if written != self.traffic.0 {
                self.traffic = (written, Instant::now());
            }
        }
        self.traffic.1.elapsed() >= FROZEN_AFTER || self.submitted.elapsed() >= STARVED_AFTER
    }
}
