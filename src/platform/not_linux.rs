//! What macOS and Windows share: their answers to what only Linux does or shows.

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use std::fs::rename as replace;

/// A pipe grows by itself on macOS, and on Windows whoever makes it fixes its size.
pub fn widen_stdout() {}

/// After an upgrade this is the new release, so what is said to it must stay understandable.
pub fn own_program() -> io::Result<Command> {
    std::env::current_exe().map(Command::new)
}

/// A process has the name of its file.
pub fn take_name(_: &str) {}

/// Only Linux shows the working directory of another process simply.
pub fn commands_in(_: &Path) -> io::Result<Vec<Vec<OsString>>> {
    Ok(Vec::new())
}

/// A successor inherits nothing on macOS, and on Windows it keeps its parent's pid.
pub fn output_of(_: u32) -> Option<PathBuf> {
    None
}

pub fn pids() -> io::Result<Vec<u32>> {
    Ok(super::sys::parents()?.into_iter().map(|(pid, _)| pid).collect())
}

pub fn pid_namespace() -> u32 {
    0
}

pub fn network_namespace() -> u32 {
    0
}

/// The system does not say who holds a lock.
pub fn locker(_: &Path) -> Option<(u32, Vec<String>)> {
    None
}

/// A listening TCP socket, found without connecting to it.
pub struct Listener {
    pub address: SocketAddr,
    pub(super) pid: u32,
}

impl Listener {
    pub fn is_on(port: u16) -> io::Result<bool> {
        Ok(!Self::on(port)?.is_empty())
    }

    pub fn is_held_by(&self, pid: u32) -> io::Result<bool> {
        Ok(self.pid == pid)
    }
}
