//! Signals, `/proc` and `ps`.

use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::support::Finished;

/// Sends a signal, such as `STOP`, to a process of this test.
pub fn signal(pid: impl ToString, name: &str) {
    Finished::of(Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &pid.to_string()]))
        .ok();
}

pub fn terminate(pid: &str) {
    signal(pid, "KILL");
}

/// A zombie is not running.
pub fn is_running(pid: impl ToString) -> bool {
    let pid = pid.to_string();
    if cfg!(target_os = "linux") {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status"));
        return status.is_ok_and(|status| !status.contains("State:\tZ"));
    }
    let state = Finished::of(Command::new("ps").args(["-o", "stat=", "-p", &pid])).stdout;
    state.trim().chars().next().is_some_and(|state| state != 'Z')
}

/// Leaves `descriptor` open in the child of `command`, and so in all that it starts.
pub fn pass_down(command: &mut Command, descriptor: RawFd) {
    // SAFETY: `fcntl` is async-signal-safe. It changes only the child's copy of the descriptor.
    unsafe {
        command.pre_exec(move || match libc::fcntl(descriptor, libc::F_SETFD, 0) {
            -1 => Err(std::io::Error::last_os_error()),
            _ => Ok(()),
        });
    }
}

/// In one step.
pub fn swap(one: &Path, other: &Path) {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE).unwrap();
}
