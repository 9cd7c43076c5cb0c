//! A child of ours that we did not start.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::process::{PidfdFlags, Signal, WaitId, WaitIdOptions};
use rustix::process::{pidfd_open, pidfd_send_signal, waitid};

use crate::platform::Process;
use crate::platform::unix::{as_pid, when_readable};

/// Dropping it kills the process.
pub struct Fork {
    pub process: Process,
    handle: OwnedFd,
    status: Option<i32>,
}

impl Fork {
    pub(super) fn of(pid: u32) -> io::Result<Self> {
        let process = Process::find(pid)?.ok_or(io::ErrorKind::NotFound)?;
        let handle = pidfd_open(as_pid(pid).ok_or(io::ErrorKind::NotFound)?, PidfdFlags::empty())?;
        Ok(Self { process, handle, status: None })
    }

    /// Its end, as a shell reports it.
    pub async fn wait(&mut self) -> io::Result<i32> {
        loop {
            if let Some(status) = self.status {
                return Ok(status);
            }
            match self.handle.try_clone().and_then(when_readable) {
                Ok(ended) => ended.await,
                Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
            }
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
            let end = waitid(WaitId::PidFd(self.handle.as_fd()), options)?;
            let signal = end.and_then(|end| end.terminating_signal());
            self.status = end.and_then(|end| end.exit_status()).or(signal.map(|it| 128 + it));
        }
    }
}

impl Drop for Fork {
    fn drop(&mut self) {
        if self.status.is_none()
            && pidfd_send_signal(&self.handle, Signal::KILL).is_ok()
            && let Ok(handle) = self.handle.try_clone()
        {
            // A large process takes a while to go.
            let reap = move || waitid(WaitId::PidFd(handle.as_fd()), WaitIdOptions::EXITED).is_ok();
            let _ = std::thread::Builder::new().name("reaper".into()).spawn(reap);
        }
    }
}
