//! macOS: process facts from `sysctl` and libproc, exits from kqueue.

use std::ffi::{c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::time::Duration;

use listeners::{Protocol, SocketState};
use rustix::event::kqueue::{Event, EventFilter, EventFlags, ProcessEvents, kevent, kqueue};

pub use super::not_linux::*;
pub use super::unix::*;

pub const REGISTRY_IN_HOME: &str = "Library/Application Support/gmcp";

/// An application has the system start its successor, which so inherits nothing to be known by.
pub fn program_of(_: u32) -> Option<PathBuf> {
    None
}

/// No inherited number can be read from another process here.
pub fn set_mark(_: &mut std::process::Command, _: Option<usize>) {}

pub fn has_mark(_: u32, _: usize) -> bool {
    false
}

pub fn awake_time() -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is writable. The call fails only for a clock that does not exist.
    unsafe { libc::clock_gettime(libc::CLOCK_UPTIME_RAW, &mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// From the boot's UUID, because `kern.boottime` moves when the date is set.
pub fn boot() -> u32 {
    let mut id = [0_u8; 64];
    let (name, mut length) = (c"kern.bootsessionuuid", id.len());
    // SAFETY: `id` has room for `length` bytes. On failure it stays zero, which gives boot 0.
    unsafe {
        libc::sysctlbyname(name.as_ptr(), id.as_mut_ptr().cast(), &mut length, null_mut(), 0)
    };
    str::from_utf8(&id[..8]).ok().and_then(|start| u32::from_str_radix(start, 16).ok()).unwrap_or(0)
}

/// The start of `struct kinfo_proc` from `<sys/sysctl.h>`, which the libc crate leaves out.
#[repr(C)]
struct KernelProcess {
    start: libc::timeval,
    _pointers: [usize; 2],
    flags: c_int,
    state: u8,
    _rest: [u8; 611],
}

const _: () = assert!(size_of::<KernelProcess>() == 648);

/// Microseconds since 1970, as the date was then. It asks `sysctl` because libproc tells no start
/// time of another user's process, and a root daemon may have taken over a dead game's pid.
pub fn start_of(pid: u32) -> io::Result<Option<u64>> {
    /// The kernel's flag for a process on its way out, which can take a large game a while.
    const EXITING: c_int = 0x2000;
    let Some(pid) = as_pid(pid) else {
        return Ok(None);
    };
    let mut name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, pid.as_raw_pid()];
    let (mut found, mut size) =
        (MaybeUninit::<KernelProcess>::zeroed(), size_of::<KernelProcess>());
    // SAFETY: `found` has room for `size` bytes, and any bytes make a valid `KernelProcess`.
    let found = unsafe {
        let into = found.as_mut_ptr().cast();
        if libc::sysctl(name.as_mut_ptr(), 4, into, &mut size, null_mut(), 0) != 0 {
            return Err(io::Error::last_os_error());
        }
        found.assume_init()
    };
    let running = size != 0 && u32::from(found.state) != libc::SZOMB && found.flags & EXITING == 0;
    Ok(running.then(|| found.start.tv_sec as u64 * 1_000_000 + found.start.tv_usec as u64))
}

pub fn start_as_unix_time(start: u64) -> f64 {
    start as f64 / 1e6
}

/// Each running pid with its parent's.
pub fn parents() -> io::Result<Vec<(u32, u32)>> {
    // SAFETY: without a buffer the call only counts.
    let count = unsafe { libc::proc_listallpids(null_mut(), 0) };
    // With room for those that start in between.
    let mut pids: Vec<c_int> = vec![0; usize::try_from(count).unwrap_or(0) + 256];
    let size = size_of_val(pids.as_slice()) as c_int;
    // SAFETY: `pids` has room for `size` bytes.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size) };
    if count <= 0 {
        return Err(io::Error::last_os_error());
    }
    pids.truncate(count as usize);
    Ok(pids.into_iter().filter_map(|pid| Some((pid as u32, parent_of(pid)?))).collect())
}

fn parent_of(pid: c_int) -> Option<u32> {
    const SIZE: c_int = size_of::<libc::proc_bsdshortinfo>() as c_int;
    let mut found = MaybeUninit::<libc::proc_bsdshortinfo>::zeroed();
    let into: *mut c_void = found.as_mut_ptr().cast();
    // SAFETY: `found` has room for `SIZE` bytes, and holds only integers.
    unsafe {
        let written = libc::proc_pidinfo(pid, libc::PROC_PIDT_SHORTBSDINFO, 0, into, SIZE);
        (written == SIZE).then(|| found.assume_init().pbsi_ppid)
    }
}

/// A kqueue is itself readable once it has an event, so the runtime can wait for it.
pub fn watch_exit(pid: u32) -> io::Result<impl Future<Output = ()> + Send> {
    let pid = as_pid(pid).ok_or(io::ErrorKind::InvalidInput)?;
    let exit = EventFilter::Proc { pid, flags: ProcessEvents::EXIT };
    let changes = [Event::new(exit, EventFlags::ADD, null_mut())];
    let (queue, no_events): (_, &mut [Event]) = (kqueue()?, &mut []);
    // SAFETY: the event names a pid, and no descriptor that could be closed.
    unsafe { kevent(&queue, &changes, no_events, Some(Duration::ZERO)) }?;
    when_readable(queue)
}

impl Listener {
    /// Only this user's can be seen.
    pub fn on(port: u16) -> io::Result<Vec<Self>> {
        let sockets = listeners::get_all().map_err(|cause| io::Error::other(cause.to_string()))?;
        let listening = sockets.into_iter().filter(|it| {
            (it.protocol, it.state, it.socket.port()) == (Protocol::TCP, SocketState::Listen, port)
        });
        let found = listening.map(|it| Self {
            address: SocketAddr::new(it.socket.ip().to_canonical(), port),
            pid: it.process.pid,
        });
        Ok(found.collect())
    }
}
