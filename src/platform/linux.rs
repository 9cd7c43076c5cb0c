//! Linux: process facts from `/proc`, exits from pidfds.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::process::{PidfdFlags, Resource, Rlimit, pidfd_open, setrlimit};
use rustix::time::{ClockId, clock_gettime};

use super::process::if_visible;
pub use super::unix::*;

pub const REGISTRY_IN_HOME: &str = ".local/state/gmcp";

/// Renames `draft` to `path`. Over an existing file, ext4 and btrfs would first start writing the
/// draft to disk, which takes several times as long as the rest; an exchange is spared that.
pub fn replace(draft: &Path, path: &Path) -> io::Result<()> {
    if renameat_with(CWD, draft, CWD, path, RenameFlags::EXCHANGE).is_err() {
        // There is nothing at `path` yet, or the file system cannot exchange.
        return fs::rename(draft, path);
    }
    super::files::remove(draft);
    Ok(())
}

/// If stdout is a pipe, lets it hold more: each time it fills, both sides have to be woken.
pub fn widen_stdout() {
    let _ = rustix::pipe::fcntl_setpipe_size(io::stdout(), 512 << 10);
}

/// Starts the very program that is running, even if its file has been replaced or removed since.
pub fn own_program() -> io::Result<Command> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(std::env::args_os().next().unwrap_or_default());
    Ok(command)
}

/// For a process from [`own_program`], which `top` and `pgrep` would otherwise know as `exe`.
pub fn take_name(name: &str) {
    if fs::read("/proc/self/comm").is_ok_and(|present| present == b"exe\n") {
        let _ = fs::write("/proc/self/comm", name);
    }
}

/// The command line of each process whose working directory is `folder`.
pub fn commands_in(folder: &Path) -> io::Result<Vec<Vec<OsString>>> {
    let mut commands = Vec::new();
    for pid in pids()? {
        if if_visible(fs::read_link(format!("/proc/{pid}/cwd")))?.is_some_and(|it| it == folder)
            && let Some(words) = if_visible(fs::read(format!("/proc/{pid}/cmdline")))?
        {
            let words = words.split(|&byte| byte == 0);
            commands.push(words.map(|word| OsString::from_vec(word.into())).collect());
        }
    }
    Ok(commands)
}

pub fn program_of(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

/// The pipe that is its standard output, if that is one.
pub fn output_of(pid: u32) -> Option<PathBuf> {
    let output = fs::read_link(format!("/proc/{pid}/fd/1")).ok()?;
    output.to_str()?.starts_with("pipe:").then_some(output)
}

/// Gives `command` a number that all its descendants inherit, whatever their parent, session and
/// environment become. It is the limit on file locks, which Linux has ignored since 2.4.25.
pub fn set_mark(command: &mut Command, mark: Option<usize>) {
    let limit = Rlimit { current: mark.map(|mark| mark as u64), maximum: None };
    // Where a hard limit forbids it, the child's group and tree are still ended.
    let set = move || setrlimit(Resource::Locks, limit).or(Ok(()));
    // SAFETY: `setrlimit` is a plain system call, and the closure allocates nothing.
    unsafe { command.pre_exec(set) };
}

/// False for a process that has ended or is another user's, the only ways in which this fails.
pub fn has_mark(pid: u32, mark: usize) -> bool {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is writable, and a null new limit only reads the present one.
    unsafe { libc::prlimit(pid as i32, libc::RLIMIT_LOCKS, std::ptr::null(), &mut limit) };
    limit.rlim_cur == mark as libc::rlim_t
}

pub fn awake_time() -> Duration {
    clock(ClockId::Monotonic)
}

fn clock(id: ClockId) -> Duration {
    clock_gettime(id).try_into().unwrap_or_default()
}

pub fn boot() -> u32 {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    id.get(..8).and_then(|start| u32::from_str_radix(start, 16).ok()).unwrap_or(0)
}

pub fn pid_namespace() -> u32 {
    fs::metadata("/proc/self/ns/pid").map_or(0, |link| link.ino() as u32)
}

pub fn network_namespace() -> u32 {
    fs::metadata("/proc/self/ns/net").map_or(0, |link| link.ino() as u32)
}

/// The pid and the command line of whoever holds the lock on `path`.
pub fn locker(path: &Path) -> Option<(u32, Vec<String>)> {
    let inode = format!(":{}", path.metadata().ok()?.ino());
    let locks = fs::read_to_string("/proc/locks").ok()?;
    let pid_of = |row: &str| match row.split_ascii_whitespace().collect::<Vec<_>>()[..] {
        [_, "FLOCK", _, _, pid, file, ..] if file.ends_with(&inode) => pid.parse::<u32>().ok(),
        _ => None,
    };
    // The row's device is not the one that `stat` gives on every file system.
    let wanted = path.canonicalize().ok()?;
    let pid =
        locks.lines().filter_map(pid_of).find(|&pid| has_open(pid, &wanted).is_ok_and(|it| it))?;
    let words = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    Some((pid, String::from_utf8_lossy(&words).split_terminator('\0').map(Into::into).collect()))
}

fn has_open(pid: u32, what: &Path) -> io::Result<bool> {
    let mut open = if_visible(fs::read_dir(format!("/proc/{pid}/fd")))?.into_iter().flatten();
    Ok(open.any(|it| it.and_then(|it| fs::read_link(it.path())).is_ok_and(|to| to == what)))
}

struct Stat {
    parent: u32,
    start: u64,
}

/// One read of `/proc/PID/stat`: a listing does this for every entry. `None` unless it is running.
fn stat(pid: u32) -> io::Result<Option<Stat>> {
    /// The kernel's flag for a process on its way out, which can take a large game a while.
    const EXITING: u64 = 0x4;
    let mut line = [0; 1024];
    let length = match File::open(format!("/proc/{pid}/stat")).and_then(|mut f| f.read(&mut line)) {
        Ok(length) => length,
        Err(cause) if matches!(cause.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) => {
            return Ok(None);
        }
        Err(cause) => return Err(cause),
    };
    // The name before the last parenthesis may hold any byte.
    let rest = line[..length].rsplit(|&byte| byte == b')').next().unwrap_or_default();
    let fields: Vec<_> =
        str::from_utf8(rest).unwrap_or_default().split_ascii_whitespace().collect();
    let number = |index: usize| {
        let field = fields.get(index).and_then(|field| field.parse::<u64>().ok());
        field.ok_or(io::ErrorKind::InvalidData)
    };
    let running = !matches!(fields.first(), Some(&"Z" | &"X")) && number(6)? & EXITING == 0;
    Ok(running.then_some(Stat { parent: number(1)? as u32, start: number(19)? }))
}

pub fn start_of(pid: u32) -> io::Result<Option<u64>> {
    Ok(stat(pid)?.map(|stat| stat.start))
}

pub fn start_as_unix_time(start: u64) -> f64 {
    let booted_at = super::unix_time() - clock(ClockId::Boottime).as_secs_f64();
    booted_at + start as f64 / rustix::param::clock_ticks_per_second() as f64
}

/// Far quicker than [`parents`]. Some may have ended.
pub fn pids() -> io::Result<Vec<u32>> {
    let pid = |found: fs::DirEntry| found.file_name().to_str()?.parse().ok();
    fs::read_dir("/proc")?.filter_map(|found| found.map(pid).transpose()).collect()
}

/// Each running pid with its parent's.
pub fn parents() -> io::Result<Vec<(u32, u32)>> {
    let mut all = Vec::new();
    for pid in pids()? {
        all.extend(if_visible(stat(pid))?.flatten().map(|stat| (pid, stat.parent)));
    }
    Ok(all)
}

pub fn watch_exit(pid: u32) -> io::Result<impl Future<Output = ()> + Send> {
    let pid = as_pid(pid).ok_or(io::ErrorKind::InvalidInput)?;
    when_readable(pidfd_open(pid, PidfdFlags::empty())?)
}

/// A listening TCP socket, found without connecting to it.
pub struct Listener {
    pub address: SocketAddr,
    inode: u64,
}

impl Listener {
    pub fn on(port: u16) -> io::Result<Vec<Self>> {
        listeners(port)?.collect()
    }

    /// Far quicker than [`Listener::on`] where there is one, as it need not read to the end.
    pub fn is_on(port: u16) -> io::Result<bool> {
        Ok(listeners(port)?.next().transpose()?.is_some())
    }

    pub fn is_held_by(&self, pid: u32) -> io::Result<bool> {
        has_open(pid, format!("socket:[{}]", self.inode).as_ref())
    }
}

/// The kernel lists listeners first. To find the row after them it searches its whole table of
/// connections, which takes milliseconds, so this reads no further ahead than one row.
fn listeners(port: u16) -> io::Result<impl Iterator<Item = io::Result<Listener>>> {
    const ROW: usize = 150;
    // A machine without IPv6 has no table for it.
    let tables = [Some(File::open("/proc/net/tcp")?), if_visible(File::open("/proc/net/tcp6"))?];
    let all = tables.into_iter().flatten().flat_map(|table| {
        let rows = BufReader::with_capacity(ROW, table).lines().skip(1);
        rows.map_while(|row| row.map(|row| parse_listener(&row)).transpose())
    });
    Ok(all.filter(move |it| !it.as_ref().is_ok_and(|it| it.address.port() != port)))
}

fn parse_listener(row: &str) -> Option<Listener> {
    const LISTENING: &str = "0A";
    let fields: Vec<_> = row.split_ascii_whitespace().collect();
    let (host, port) =
        fields.get(1).filter(|_| fields.get(3) == Some(&LISTENING))?.split_once(':')?;
    let mut octets = Vec::new();
    for word in host.as_bytes().chunks(8) {
        octets.extend(u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok()?.to_ne_bytes());
    }
    let host = match <[u8; 4]>::try_from(octets) {
        Ok(v4) => IpAddr::from(v4),
        Err(v6) => IpAddr::from(<[u8; 16]>::try_from(v6).ok()?).to_canonical(),
    };
    let address = SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?);
    Some(Listener { address, inode: fields.get(9)?.parse().ok()? })
}
