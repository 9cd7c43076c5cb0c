//! Signalling the processes of a chaos run, and looking at them from outside.

use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Mutex;
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::*;

/// The place of one child at a time. A child is signalled only until it is reaped, so its pid
/// cannot have passed to a stranger.
#[derive(Default)]
pub struct Place {
    /// It leads a process group, as a shell's job does.
    pub child: Mutex<Option<Child>>,
    /// The child is `unshare`, and gmcp is below it in a PID namespace of its own.
    pub is_contained: bool,
    /// When a client began what it is doing.
    pub busy_since: Mutex<Option<Instant>>,
}

impl Place {
    pub fn pid(&self) -> Option<u32> {
        let mut child = self.child.lock().unwrap();
        child.as_mut().and_then(|it| it.try_wait().unwrap().is_none().then(|| it.id()))
    }

    /// False if there was no process to signal. A container is signalled whole.
    pub fn signal(&self, signal: Signal) -> bool {
        let send = if self.is_contained { kill_process_group } else { kill_process };
        let mut child = self.child.lock().unwrap();
        let Some(child) = child.as_mut() else { return false };
        child.try_wait().unwrap().is_none() && send(Pid::from_child(child), signal).is_ok()
    }

    /// The running child of its gmcp whose program is called `name`.
    pub fn child_called(&self, name: &str) -> Option<u32> {
        let top = self.pid()?;
        let gmcp = if self.is_contained { children(top).first()?.0 } else { top };
        children(gmcp).into_iter().find(|it| it.1.ends_with(name)).map(|it| it.0)
    }

    /// The state and the command line of the child and of its descendants.
    pub fn describe(&self) -> String {
        fn family(pid: u32) -> Vec<u32> {
            [pid].into_iter().chain(children(pid).into_iter().flat_map(|it| family(it.0))).collect()
        }
        let pids = Vec::from_iter(self.pid().into_iter().flat_map(family).map(|it| it.to_string()));
        Finished::of(Command::new("ps").args(["-o", "pid,stat,args", "-p", &pids.join(",")])).stdout
    }

    /// Waits for the child's end, without keeping faults from it meanwhile.
    pub fn reap(&self) {
        while self.pid().is_some() {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    }
}

pub fn send(pid: u32, signal: Signal) -> bool {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).is_ok()
}

fn proc_file(pid: u32, name: &str) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default()
}

/// Linux only.
pub fn is_stopped(pid: u32) -> bool {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut states = threads.flat_map(|it| std::fs::read_to_string(it.path().join("status")));
    states.all(|status| ["State:\tT", "State:\tZ"].iter().any(|state| status.contains(state)))
}

/// The files that `pid` keeps locked. Linux only.
pub fn locked_files(pid: u32) -> Vec<PathBuf> {
    let open = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    open.filter(|it| {
        proc_file(pid, &format!("fdinfo/{}", it.file_name().display())).contains("lock:")
    })
    .flat_map(|it| std::fs::read_link(it.path()))
    .collect()
}

/// The running children of `parent`, with their names.
fn children(parent: u32) -> Vec<(u32, String)> {
    if cfg!(target_os = "linux") {
        let pids = proc_file(parent, &format!("task/{parent}/children"));
        let pids = pids.split_whitespace().map(|pid| pid.parse().unwrap());
        let named = |pid| (pid, proc_file(pid, "comm").trim().into());
        return pids.filter(|&pid| is_running(pid)).map(named).collect();
    }
    let all = Finished::of(Command::new("ps").args(["-axo", "ppid=,pid=,stat=,comm="])).stdout;
    let child = |row: &str| match Vec::from_iter(row.split_whitespace())[..] {
        [of, pid, state, .., name] if of == parent.to_string() && !state.starts_with('Z') => {
            Some((pid.parse().unwrap(), name.into()))
        }
        _ => None,
    };
    all.lines().filter_map(child).collect()
}
