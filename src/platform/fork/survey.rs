//! What a stopped process has that a copy would share with it, or would lose.

use std::fs::{self, Metadata};
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::platform::Unfit;
use crate::platform::unix::as_pid;

/// They signal their threads by id, and the C library has the original's ids in a copy.
const RUNTIMES: [&str; 4] = ["libcoreclr", "libmonosgen", "libmono-", "libjvm"];
/// Those with which other runtimes, such as Go's, stop their threads: these, and from 34 on.
const THREAD_SIGNALS: [i32; 4] = [libc::SIGURG, libc::SIGUSR2, libc::SIGXCPU, libc::SIGPWR];
/// They have no state, or are a person's gamepads, which every launch would hear as well.
const SHARED_DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/input/", "/dev/hidraw"];

/// A descriptor that a copy must open anew, or it would share the position in the file.
pub struct OpenFile {
    pub number: u64,
    pub path: PathBuf,
    pub flags: i32,
    pub offset: u64,
}

impl OpenFile {
    pub fn output(number: u64, path: PathBuf) -> Self {
        Self { number, path, flags: libc::O_WRONLY, offset: 0 }
    }

    pub fn is_written(&self) -> bool {
        self.flags & libc::O_ACCMODE != libc::O_RDONLY
    }
}

/// A line of `/proc/PID/maps`.
pub struct Mapping {
    pub range: std::ops::Range<u64>,
    pub is_writable: bool,
    is_shared: bool,
    pub path: String,
}

pub fn mappings(pid: u32) -> io::Result<Vec<Mapping>> {
    let parse = |line: &str| {
        let fields: Vec<_> = line.splitn(6, ' ').collect();
        let (start, end) = fields.first()?.split_once('-')?;
        Some(Mapping {
            range: u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?,
            is_writable: fields.get(1)?.contains('w'),
            is_shared: fields.get(1)?.contains('s'),
            path: fields.get(5).map_or("", |path| path.trim_start()).into(),
        })
    };
    let table = fs::read(format!("/proc/{pid}/maps"))?;
    let rows = String::from_utf8_lossy(&table).lines().map(parse).collect::<Option<_>>();
    rows.ok_or_else(|| io::ErrorKind::InvalidData.into())
}

pub fn check_memory(pid: u32) -> Result<(), Unfit> {
    for Mapping { path, is_shared, is_writable, .. } in mappings(pid)? {
        let name = path.rsplit('/').next().unwrap_or_default();
        if RUNTIMES.iter().any(|runtime| name.starts_with(runtime)) {
            return Err(Unfit::Lasting(format!("its runtime, {name}, would not survive a fork")));
        } else if is_shared && is_writable {
            return Err(Unfit::Lasting(format!("it has shared memory ({path})")));
        }
    }
    let caught = number_in(&format!("/proc/{pid}/status"), "SigCgt:", 16)?;
    match THREAD_SIGNALS.into_iter().chain(34..=64).find(|it| caught >> (it - 1) & 1 == 1) {
        Some(signal) => Err(Unfit::Lasting(format!(
            "it handles signal {signal}, like a runtime that would not survive a fork"
        ))),
        None => Ok(()),
    }
}

/// Those to open anew, besides its output. It fails for one that can be neither opened nor shared.
pub fn open_files(pid: u32) -> Result<Vec<OpenFile>, Unfit> {
    let mut files = Vec::new();
    for found in fs::read_dir(format!("/proc/{pid}/fd"))? {
        let link = found?.path();
        let number = link.file_name().and_then(|name| name.to_str()?.parse().ok());
        let number: u64 = number.ok_or(io::Error::from(io::ErrorKind::InvalidData))?;
        let (path, file) = (fs::read_link(&link)?, link.metadata()?);
        if [1, 2].contains(&number) || is_inherited(number, &path)? {
            continue;
        }
        let facts = format!("/proc/{pid}/fdinfo/{number}");
        let what = if file.file_type().is_socket() {
            match is_to_the_system(pid, number, &link)? {
                true => continue,
                false => "a socket".into(),
            }
        } else if is_shareable(&path, &file) {
            continue;
        } else if !path.is_absolute() || !(file.is_file() || file.is_dir()) || file.nlink() == 0 {
            path.display().to_string()
        } else if fs::read_to_string(&facts)?.contains("\nlock:") {
            format!("a lock on {}", path.display())
        } else {
            let (flags, offset) = (number_in(&facts, "flags:", 8)?, number_in(&facts, "pos:", 10)?);
            files.push(OpenFile { number, path, flags: flags as i32, offset });
            continue;
        };
        return Err(Unfit::Lasting(format!("it has {what} open")));
    }
    Ok(files)
}

/// Whether it comes from whoever started us, so that every launch shares it too.
fn is_inherited(number: u64, path: &Path) -> io::Result<bool> {
    let is_ours = fs::read_link(format!("/proc/self/fd/{number}")).is_ok_and(|it| it == path);
    let flags = || number_in(&format!("/proc/self/fdinfo/{number}"), "flags:", 8);
    Ok(is_ours && flags()? as i32 & libc::O_CLOEXEC == 0)
}

/// An engine's watch for gamepads is inotify where there is no udev.
fn is_shareable(path: &Path, file: &Metadata) -> bool {
    let path = path.to_string_lossy();
    let is_device = file.file_type().is_char_device();
    path == "anon_inode:inotify"
        || (is_device && SHARED_DEVICES.iter().any(|it| path.starts_with(it)))
}

/// Whether it leads to udev or D-Bus, where an engine hears of gamepads even without a window.
fn is_to_the_system(pid: u32, number: u64, link: &Path) -> io::Result<bool> {
    let mut protocol = [0; 32];
    rustix::fs::getxattr(link, "system.sockprotoname", &mut protocol)?;
    if !protocol.starts_with(b"UNIX") {
        return Ok(protocol.starts_with(b"NETLINK"));
    }
    let process = pidfd_open(as_pid(pid).ok_or(io::ErrorKind::NotFound)?, PidfdFlags::empty())?;
    let socket = UnixStream::from(pidfd_getfd(process, number as i32, PidfdGetfdFlags::empty())?);
    let Ok(peer) = socket.peer_addr() else { return Ok(false) };
    let path = peer.as_pathname().map(|path| path.as_os_str().as_bytes());
    let path = path.or(peer.as_abstract_name()).unwrap_or_default();
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    Ok(matches!(name, b"bus" | b"system_bus_socket") || name.starts_with(b"dbus-"))
}

fn number_in(path: &str, label: &str, radix: u32) -> io::Result<u64> {
    let text = fs::read(path)?;
    let parse = |line: &str| u64::from_str_radix(line.strip_prefix(label)?.trim(), radix).ok();
    let found = String::from_utf8_lossy(&text).lines().find_map(parse);
    found.ok_or_else(|| io::ErrorKind::InvalidData.into())
}
