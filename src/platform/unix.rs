//! What Linux and macOS share: modes, locks and signals.

use std::fs::{DirBuilder, File, Metadata, OpenOptions, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::OnceLock;

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};
use tokio::io::{Interest, unix::AsyncFd};
use tokio::net::TcpStream;
use tokio::signal::unix::{SignalKind, signal};

use super::Stop;
pub use super::guard::{Group, guard_if_asked};

pub fn create_dirs(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Options for a file that only this user can read.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    // Without O_NONBLOCK, opening a FIFO that someone left in the folder would wait for ever.
    options.mode(0o600).custom_flags(libc::O_NONBLOCK);
    options
}

/// The owner, if it is not this user.
pub fn other_owner(folder: &Path) -> Option<String> {
    let owner = folder.metadata().ok()?.uid();
    (owner != rustix::process::geteuid().as_raw()).then(|| format!("uid {owner}"))
}

/// The owner of the home folder, if this is root and `path` is in the home of another, as it is
/// under `sudo -E`.
pub fn borrowed_home(path: &Path) -> Option<String> {
    let home = rustix::process::geteuid().is_root().then(std::env::home_dir)??;
    other_owner(&home).filter(|_| path.starts_with(&home))
}

/// The limit on open files from before [`allow_many_files`].
static INHERITED_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// Raises the soft limit on open files, which is only 256 on macOS. A copy of a game takes ten.
pub fn allow_many_files() {
    /// The most that macOS takes.
    const MANY: u64 = 10_240;
    let inherited = getrlimit(Resource::Nofile);
    let raised = Some(inherited.maximum.unwrap_or(MANY).min(MANY));
    if inherited.current.is_some_and(|current| Some(current) < raised)
        && setrlimit(Resource::Nofile, Rlimit { current: raised, ..inherited }).is_ok()
    {
        let _ = INHERITED_LIMIT.set(inherited);
    }
}

/// Gives `command` the limit that the user set, since a program that uses `select` depends on it.
pub(super) fn restore_file_limit(command: &mut Command) {
    if let Some(&limit) = INHERITED_LIMIT.get() {
        // SAFETY: `setrlimit` is a plain system call, and the closure allocates nothing.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
    }
}

/// A signal is the way to ask here.
pub fn close_windows(_pid: u32) -> bool {
    false
}

/// Whether `path` still names the open `file`.
pub fn is_linked(file: &File, path: &Path) -> bool {
    let identity = |of: io::Result<Metadata>| of.ok().map(|of| (of.dev(), of.ino()));
    identity(file.metadata()).is_some_and(|open| Some(open) == identity(path.metadata()))
}

pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    fs4::FileExt::try_lock(file).map_err(refusal)
}

pub fn try_lock_shared(file: &File) -> Result<(), TryLockError> {
    fs4::FileExt::try_lock_shared(file).map_err(refusal)
}

pub fn unlock(file: &File) -> io::Result<()> {
    fs4::FileExt::unlock(file)
}

fn refusal(refusal: fs4::TryLockError) -> TryLockError {
    match refusal {
        fs4::TryLockError::WouldBlock => TryLockError::WouldBlock,
        fs4::TryLockError::Error(cause) => TryLockError::Error(cause),
    }
}

/// Connects to a loopback address.
pub async fn dial(address: SocketAddr) -> io::Result<TcpStream> {
    TcpStream::connect(address).await
}

/// Whether another process has the file open in a way that will pass.
pub fn is_sharing_violation(_: &io::Error) -> bool {
    false
}

pub fn is_out_of_descriptors(cause: &io::Error) -> bool {
    matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

pub fn parent_pid() -> Option<u32> {
    Some(std::os::unix::process::parent_id())
}

pub(super) fn as_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(i32::try_from(pid).ok()?)
}

pub(super) fn when_readable(source: OwnedFd) -> io::Result<impl Future<Output = ()> + Send> {
    // SAFETY: the `AsyncFd` owns the descriptor, which is never taken out or replaced.
    let source = unsafe { AsyncFd::register_with_interest(source, Interest::READABLE) }?;
    Ok(async move { drop(source.readable().await) })
}

pub fn stop(pid: u32, how: Stop) {
    let signals: &[Signal] = match how {
        // A frozen process can act on the request only once it runs again.
        Stop::Ask => &[Signal::TERM, Signal::CONT],
        Stop::Kill => &[Signal::KILL],
    };
    for &signal in signals {
        as_pid(pid).map(|pid| kill_process(pid, signal));
    }
}

/// A child's end as a shell reports it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
}

/// What has ended a process with this [`exit_code`], if that was no choice of its own.
pub fn crash_name(code: i32) -> Option<String> {
    let signal = code.checked_sub(128).filter(|signal| (1..32).contains(signal))?;
    let name = match signal {
        libc::SIGSEGV => " (SIGSEGV)",
        libc::SIGABRT => " (SIGABRT)",
        libc::SIGILL => " (SIGILL)",
        libc::SIGBUS => " (SIGBUS)",
        libc::SIGFPE => " (SIGFPE)",
        libc::SIGTRAP => " (SIGTRAP)",
        libc::SIGKILL => " (SIGKILL)",
        libc::SIGTERM => " (SIGTERM)",
        _ => "",
    };
    Some(format!("signal {signal}{name}"))
}

/// What to start for `program`, which is to run in `folder`. The system's own search is right.
pub fn find_program(program: &Path, _folder: &Path) -> PathBuf {
    program.into()
}

/// Makes `command` outlive this process, its process group and its terminal, and keep none of
/// the pipes and locks that our own caller left open. Here it always will, so it is true.
pub fn detach(command: &mut Command) -> bool {
    restore_file_limit(command);
    super::sys::set_mark(command, None);
    // A listing, since macOS and Linux before 5.11 have no call that marks a range.
    let open = super::files::list(Path::new("/dev/fd")).unwrap_or_default();
    let numbers = open.iter().filter_map(|path| path.file_name()?.to_str()?.parse().ok());
    let inherited: Vec<RawFd> = numbers.filter(|&number| number > libc::STDERR_FILENO).collect();
    let leave = move || {
        for &number in &inherited {
            // SAFETY: the call takes no pointers, and only fails for a number that is closed.
            unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        Ok(rustix::process::setsid().map(drop)?)
    };
    // SAFETY: `fcntl` and `setsid` are async-signal-safe, and the closure allocates nothing.
    unsafe { command.pre_exec(leave) };
    true
}

/// The requests to end this process. They no longer end it by themselves once this exists.
pub struct Interrupts(Vec<(i32, tokio::signal::unix::Signal)>);

impl Interrupts {
    pub fn new() -> io::Result<Self> {
        // SAFETY: ignoring a signal installs no handler. The old choice reveals `nohup`.
        let under_nohup = unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) } == libc::SIG_IGN;
        let numbers =
            [libc::SIGINT, libc::SIGTERM].into_iter().chain((!under_nohup).then_some(libc::SIGHUP));
        let listen = |number| Ok((number, signal(SignalKind::from_raw(number))?));
        numbers.map(listen).collect::<io::Result<_>>().map(Self)
    }

    /// Waits for one, and gives the exit status that reports it.
    pub async fn next(&mut self) -> i32 {
        let each = self.0.iter_mut().map(|(number, signal)| {
            Box::pin(async {
                signal.recv().await;
                128 + *number
            })
        });
        futures_util::future::select_all(each).await.0
    }
}

const SUSPENDING: [i32; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// Has `handler` hear of job control, unless the program has made its own choice for a signal.
pub fn catch_suspend(handler: extern "C" fn(i32)) {
    for number in SUSPENDING {
        // SAFETY: all zeroes is a valid `sigaction`, and a null action only reads the present one.
        let present = unsafe {
            let mut present: libc::sigaction = std::mem::zeroed();
            libc::sigaction(number, std::ptr::null(), &mut present);
            present.sa_sigaction
        };
        if present == libc::SIG_DFL {
            set_action(number, handler as libc::sighandler_t);
        }
    }
}

/// Stops as the signal would have stopped us, and returns on being resumed. Safe in a handler.
pub fn suspend(number: i32, handler: extern "C" fn(i32)) {
    set_action(number, libc::SIG_DFL);
    // SAFETY: the call takes no pointers, and is async-signal-safe.
    unsafe { libc::raise(number) };
    set_action(number, handler as libc::sighandler_t);
}

fn set_action(number: i32, handler: libc::sighandler_t) {
    // SAFETY: all zeroes is a valid `sigaction`, and the one handler uses only atomics and
    // async-signal-safe calls. Without SA_NODEFER it could not raise its own signal.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_NODEFER | libc::SA_RESTART);
        libc::sigaction(number, &action, std::ptr::null_mut());
    }
}
