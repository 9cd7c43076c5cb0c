//! Children that end with us, children that outlive us, and the console's requests to end.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};
use windows_sys::Win32::Foundation::{HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Console::{
    GetStdHandle, STD_ERROR_HANDLE, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation,
    QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, CREATE_SUSPENDED,
    GetCurrentProcess,
};

use super::{checked, owned};
use crate::platform::{Attachment, Process};

// The exit statuses that a Unix shell reports, so that a script needs only one set.
const HUNG_UP: i32 = 129;
const INTERRUPTED: i32 = 130;
pub(super) const KILLED: i32 = 137;
pub(super) const TERMINATED: i32 = 143;

static HAD_CTRL_C: AtomicBool = AtomicBool::new(false);
static CHILD_HEARS_CTRL_C: AtomicBool = AtomicBool::new(false);

/// Whether the console has told our child to end, as it told us.
pub(super) fn was_ctrl_c_shared() -> bool {
    HAD_CTRL_C.load(Ordering::Relaxed) && CHILD_HEARS_CTRL_C.load(Ordering::Relaxed)
}

/// The requests to end this process. They no longer end it by themselves once this exists.
pub struct Interrupts(CtrlC, CtrlBreak, CtrlClose);

impl Interrupts {
    pub fn new() -> io::Result<Self> {
        Ok(Self(ctrl_c()?, ctrl_break()?, ctrl_close()?))
    }

    /// Waits for one, and gives the exit status that reports it.
    pub async fn next(&mut self) -> i32 {
        let status = tokio::select! {
            _ = self.0.recv() => INTERRUPTED,
            _ = self.1.recv() => TERMINATED,
            _ = self.2.recv() => HUNG_UP,
        };
        HAD_CTRL_C.store(true, Ordering::Relaxed);
        status
    }
}

/// What to start for `program`, which is to run in `folder`. The system's own search tries only
/// `.exe`, so it misses `npm.cmd`, and takes a relative path from our folder and not the child's.
#[cfg(feature = "harness")]
pub fn find_program(program: &Path, folder: &Path) -> PathBuf {
    which::which_in(program, std::env::var_os("PATH"), folder).unwrap_or_else(|_| program.into())
}

/// Makes `command` outlive this process and its console. False if our job will not let it go, and
/// is set to end its members.
pub fn detach(command: &mut Command) -> bool {
    keep_standard_handles();
    // Asking to leave a job that forbids it would make the start fail.
    let limits = own_job_limits();
    let may_leave = limits & JOB_OBJECT_LIMIT_BREAKAWAY_OK != 0;
    let leave = if may_leave { CREATE_BREAKAWAY_FROM_JOB } else { 0 };
    // A hidden console, since without any each console program that it starts would open a window.
    command.creation_flags(CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP | leave);
    may_leave
        || limits & JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK != 0
        || limits & JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE == 0
}

/// A child inherits every inheritable handle, whatever its own standard streams are, and whoever
/// reads our output would wait until it ends. `Stdio::inherit` makes copies, so it still works.
fn keep_standard_handles() {
    for stream in [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE] {
        // SAFETY: the calls take no pointers, and fail harmlessly if there is no such stream.
        unsafe { SetHandleInformation(GetStdHandle(stream), HANDLE_FLAG_INHERIT, 0) };
    }
}

const LIMITS_SIZE: u32 = size_of::<JOBOBJECT_EXTENDED_LIMIT_INFORMATION>() as u32;

/// None outside a job.
fn own_job_limits() -> u32 {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    let (class, into) = (JobObjectExtendedLimitInformation, (&raw mut limits).cast());
    // SAFETY: `limits` is of that class and size. The null job stands for our own.
    unsafe { QueryInformationJobObject(null_mut(), class, into, LIMITS_SIZE, null_mut()) };
    limits.BasicLimitInformation.LimitFlags
}

/// A job whose only handle this is. The kernel ends its members when that closes, however we end.
struct Job(OwnedHandle);

impl Job {
    fn new(more_limits: u32) -> io::Result<Self> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | more_limits;
        let (class, from) = (JobObjectExtendedLimitInformation, (&raw const limits).cast());
        // SAFETY: the handle is new, and `limits` is of that class and size.
        unsafe {
            let job = owned(CreateJobObjectW(null(), null()))?;
            checked(SetInformationJobObject(job.as_raw_handle(), class, from, LIMITS_SIZE))?;
            Ok(Self(job))
        }
    }

    fn add(&self, process: HANDLE) -> io::Result<()> {
        // SAFETY: the call takes no pointers, and only fails if a handle is not open.
        checked(unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), process) })
    }
}

/// Puts this process in a job for life, in which its children are then born. Otherwise one that
/// has not yet been added to its [`Group`] when we are killed would stay suspended for ever.
fn join_own_job() {
    static JOB: OnceLock<io::Result<Job>> = OnceLock::new();
    JOB.get_or_init(|| {
        let job = Job::new(JOB_OBJECT_LIMIT_BREAKAWAY_OK)?;
        // SAFETY: the call returns a constant.
        job.add(unsafe { GetCurrentProcess() }).map(|()| job)
    });
}

#[link(name = "ntdll")]
unsafe extern "system" {
    /// The documented way needs the main thread's handle, which `Child` does not give out.
    fn NtResumeProcess(process: HANDLE) -> i32;
}

/// A job that no member can leave: Git Bash starts every program outside a job that allows it.
pub struct Group(Job);

impl Group {
    pub fn new(_held: Option<std::fs::File>) -> io::Result<Self> {
        join_own_job();
        Job::new(0).map(Self)
    }

    /// The pid of a process that lives for as long as any member can. The kernel closes our
    /// handles, and so ends the job, before it reports our own end.
    pub fn anchor(&self) -> u32 {
        std::process::id()
    }

    pub fn spawn(
        &mut self,
        command: &mut tokio::process::Command,
        attachment: Attachment,
    ) -> io::Result<tokio::process::Child> {
        keep_standard_handles();
        // A new process group is deaf to Ctrl-C, so that we decide how its members end.
        let group = if attachment == Attachment::Background { CREATE_NEW_PROCESS_GROUP } else { 0 };
        CHILD_HEARS_CTRL_C.fetch_or(attachment == Attachment::Terminal, Ordering::Relaxed);
        // Suspended, so that it can start nothing before it is in the job.
        let mut child = command.creation_flags(CREATE_SUSPENDED | group).spawn()?;
        let process = child.raw_handle().ok_or(io::ErrorKind::NotFound)?;
        // SAFETY: `child` keeps the handle open.
        let started =
            self.0.add(process).and_then(|()| match unsafe { NtResumeProcess(process) } {
                0.. => Ok(()),
                status => Err(io::Error::other(format!("it stays suspended (status {status:#x})"))),
            });
        if started.is_err() {
            let _ = child.start_kill();
        }
        started.map(|()| child)
    }

    /// A child's successor is in the job already.
    pub fn hold(&self, _process: Process) {}

    /// Nothing strays from a job.
    pub fn hold_strays(&mut self, _like: Option<Process>) {}

    pub fn strays(&self) -> io::Result<Vec<Process>> {
        Ok(Vec::new())
    }

    /// Nothing here suspends us and leaves the child running.
    pub fn vouch(&self, _claim: &str, _span: std::time::Duration) {}

    /// Kills every member, and leaves the anchor alive.
    pub fn clear(&self) {
        // SAFETY: the call takes no pointers, and the handle is ours.
        unsafe { TerminateJobObject(self.0.0.as_raw_handle(), 1) };
    }
}

/// A job needs no guard process.
pub fn guard_if_asked(_is_lost: fn(&str) -> bool) {}
