//! A process, named so that no other can ever be mistaken for it.

use std::collections::HashMap;
use std::io;
use std::str::FromStr;
use std::sync::LazyLock;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{Listener, sys};

/// A pid and what tells its users apart. Written `pid-start-boot-namespace`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, derive_more::Display,
)]
#[display("{pid}-{start}-{boot}-{namespace}")]
// Neither way goes through a `String`: the lease table names two processes for every waiter.
#[derive(SerializeDisplay, DeserializeFromStr)]
pub struct Process {
    pub pid: u32,
    /// When it started, in the kernel's own units, which no change of the date moves.
    pub start: u64,
    /// Zero where `start` alone differs between boots.
    pub boot: u32,
    /// The PID namespace; zero where there are none.
    pub namespace: u32,
}

/// What the kernel says of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Alive,
    Dead,
    /// It is in another PID namespace, or the kernel could not be asked.
    Unknown,
}

/// How firmly to end a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Ask,
    Kill,
}

/// This boot and this PID namespace. On Windows a start is a date, which needs no boot.
static HERE: LazyLock<(u32, u32)> =
    LazyLock::new(|| (if cfg!(windows) { 0 } else { sys::boot() }, sys::pid_namespace()));

impl Process {
    pub fn current() -> io::Result<Self> {
        Self::find(std::process::id())?.ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    /// The running process that has `pid` now. A zombie is not running.
    pub fn find(pid: u32) -> io::Result<Option<Self>> {
        // First, so that a lack of descriptors is an error here, and not a wrong `HERE` for life.
        let start = sys::start_of(pid)?;
        let (boot, namespace) = *HERE;
        Ok(start.map(|start| Self { pid, start, boot, namespace }))
    }

    /// Stands for a process in another PID namespace; `start` only has to tell it from others.
    pub fn foreign(pid: u32, start: u64, namespace: u32) -> Self {
        Self { pid, start, boot: HERE.0, namespace }
    }

    /// The PID namespace of this process; zero where there are none.
    pub fn own_namespace() -> u32 {
        HERE.1
    }

    /// The network namespace of this process; zero where there are none.
    pub fn own_network() -> u32 {
        static NETWORK: LazyLock<u32> = LazyLock::new(sys::network_namespace);
        *NETWORK
    }

    /// Whether it is in another PID namespace, so that the kernel says nothing of it.
    pub fn is_foreign(self) -> bool {
        self.namespace != HERE.1
    }

    pub fn life(self) -> Life {
        if self.boot != HERE.0 {
            return Life::Dead;
        }
        if self.is_foreign() {
            return Life::Unknown;
        }
        match sys::start_of(self.pid) {
            Ok(Some(start)) if start == self.start => Life::Alive,
            Ok(_) => Life::Dead,
            Err(_) => Life::Unknown,
        }
    }

    /// Whether its death is verified.
    pub fn is_dead(self) -> bool {
        self.life() == Life::Dead
    }

    /// When it started, in Unix seconds by today's clock.
    pub fn started_at(self) -> f64 {
        sys::start_as_unix_time(self.start)
    }

    /// Returns once it is dead: at once where the kernel will say so, else by polling.
    pub async fn exited(self) {
        // Watch first and verify second, so that the watch cannot be on a later user of the pid.
        let exit = sys::watch_exit(self.pid);
        if let (Ok(exit), Life::Alive) = (exit, self.life()) {
            exit.await;
        }
        while !self.is_dead() {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    }

    /// The processes that can be seen and are wanted, by their pid.
    pub(super) fn matching(is_wanted: impl Fn(u32) -> bool) -> io::Result<Vec<Self>> {
        let wanted = sys::pids()?.into_iter().filter(|&pid| is_wanted(pid));
        wanted.filter_map(|pid| Self::find_visible(pid).transpose()).collect()
    }

    pub(super) fn find_visible(pid: u32) -> io::Result<Option<Self>> {
        Ok(if_visible(Self::find(pid))?.flatten())
    }

    /// This process and its descendants, parents first; nothing if it is dead.
    pub fn tree(self) -> io::Result<Vec<Self>> {
        let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
        for (pid, parent) in sys::parents()? {
            children.entry(parent).or_default().push(pid);
        }
        let mut tree = Vec::from_iter(Self::find_visible(self.pid)?.filter(|it| *it == self));
        let mut next = 0;
        while let Some(&parent) = tree.get(next) {
            for pid in children.remove(&parent.pid).unwrap_or_default() {
                // A child older than its parent belongs to an earlier user of the parent's pid.
                tree.extend(Self::find_visible(pid)?.filter(|child| child.start >= parent.start));
            }
            next += 1;
        }
        Ok(tree)
    }

    /// The first of `candidates` that has one of `listeners` open.
    pub fn holding(listeners: &[Listener], candidates: &[Self]) -> io::Result<Option<Self>> {
        for candidate in candidates {
            for listener in listeners {
                if listener.is_held_by(candidate.pid)? {
                    return Ok(Some(*candidate));
                }
            }
        }
        Ok(None)
    }

    /// Of all that have one of `listeners` open. The others may have inherited it.
    pub fn oldest_holding(listeners: &[Listener]) -> io::Result<Option<Self>> {
        let mut all = if listeners.is_empty() { Vec::new() } else { Self::matching(|_| true)? };
        all.sort_by_key(|process| process.start);
        Self::holding(listeners, &all)
    }

    /// Whether it or one of its descendants has one of `listeners` open.
    pub fn tree_holds(self, listeners: &[Listener]) -> io::Result<bool> {
        Ok(Self::holding(listeners, &[self])?.is_some()
            || Self::holding(listeners, &self.tree()?)?.is_some())
    }

    /// On Windows, does what the close button does, and says whether there was one.
    pub fn close_windows(self) -> bool {
        self.life() == Life::Alive && sys::close_windows(self.pid)
    }

    /// Signals it, but only if it is verified to be the same process still.
    pub fn stop(self, how: Stop) {
        if self.life() == Life::Alive {
            sys::stop(self.pid, how);
        }
    }
}

/// `None` for a process that has ended or is closed to us. Our own want of means is an error.
pub(super) fn if_visible<T>(read: io::Result<T>) -> io::Result<Option<T>> {
    match read {
        Err(it) if sys::is_out_of_descriptors(&it) || it.kind() == io::ErrorKind::OutOfMemory => {
            Err(it)
        }
        read => Ok(read.ok()),
    }
}

impl FromStr for Process {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.splitn(4, '-');
        let mut parse = || {
            Some(Self {
                pid: parts.next()?.parse().ok()?,
                start: parts.next()?.parse().ok()?,
                boot: parts.next()?.parse().ok()?,
                namespace: parts.next()?.parse().ok()?,
            })
        };
        parse().ok_or_else(|| format!("{text:?} is not pid-start-boot-namespace"))
    }
}
