//! Copying a running program with all its threads, on x86-64 Linux.
//!
//! [`trace`] stops a process and has it copy itself, [`survey`] finds what a copy would share with
//! it, and [`uptime`] keeps a copy from ageing.

mod child;
mod survey;
mod trace;
mod uptime;

use std::io::{self, PipeWriter};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::mpsc;

use rustix::process::{Pid, Resource, Rlimit, prlimit, setpgid};
use tokio::sync::oneshot;

pub use child::Fork;
use survey::OpenFile;
use trace::Stopped;
use uptime::Uptime;

use super::{Age, Process, Tether, Unfit};

/// Why this system cannot fork, if so.
pub const FORK_OBSTACLE: Option<&str> = None;

/// A copy of a process that never runs itself. It ends when this is dropped, or when we end.
pub struct Frozen {
    /// Only the thread that has attached to a process may trace it.
    tracer: mpsc::Sender<Job>,
}

struct Job {
    outputs: [PipeWriter; 2],
    group: u32,
    mark: Option<usize>,
    done: oneshot::Sender<io::Result<Fork>>,
}

/// What the tracer's thread has.
struct Image {
    copy: Stopped,
    files: Vec<OpenFile>,
    uptime: Uptime,
    child: Fork,
}

impl Frozen {
    /// Stops `process` for a moment, to copy it. `meanwhile` is given the files that it is writing.
    pub async fn copy_of<T: Send + 'static>(
        process: Process,
        age: Age,
        meanwhile: impl FnOnce(Vec<PathBuf>) -> Result<T, Unfit> + Send + 'static,
    ) -> Result<(Self, T), Unfit> {
        let ((tracer, jobs), (done, made)) = (mpsc::channel::<Job>(), oneshot::channel());
        let trace = move || match Image::of(process, &age, meanwhile) {
            Ok((image, value)) => {
                let _ = done.send(Ok(value));
                for Job { outputs, group, mark, done } in jobs {
                    let _ = done.send(image.fork(outputs, group, mark));
                }
            }
            Err(unfit) => drop(done.send(Err(unfit))),
        };
        std::thread::Builder::new().name("tracer".into()).spawn(trace)?;
        Ok((Self { tracer }, made.await.map_err(io::Error::other)??))
    }

    /// A running copy in `tether`, which prints into `outputs`. It opens each file again by its path.
    pub async fn fork(&self, tether: &mut Tether, outputs: [PipeWriter; 2]) -> io::Result<Fork> {
        let ((group, mark), (done, forked)) = (tether.group.membership(), oneshot::channel());
        let _ = self.tracer.send(Job { outputs, group, mark, done });
        let fork = forked.await.map_err(io::Error::other)??;
        tether.adopt(fork.process);
        Ok(fork)
    }
}

impl Image {
    fn of<T>(
        process: Process,
        age: &Age,
        meanwhile: impl FnOnce(Vec<PathBuf>) -> Result<T, Unfit>,
    ) -> Result<(Self, T), Unfit> {
        let original = Stopped::seize(process.pid).map_err(|cause| match cause.kind() {
            io::ErrorKind::PermissionDenied | io::ErrorKind::Unsupported => {
                Unfit::Lasting(format!("ptrace is denied here ({cause})"))
            }
            _ => cause.into(),
        })?;
        survey::check_memory(process.pid)?;
        let (files, uptime) = (survey::open_files(process.pid)?, Uptime::find(process.pid, age)?);
        let written = files.iter().filter(|file| file.is_written());
        let value = meanwhile(written.map(|file| file.path.clone()).collect())?;
        let (copy, child) = original.copy()?;
        // The end of the original's tether must pass it by, and that of its pipes must come.
        join(&child, child.process.pid, None)?;
        for number in [1, 2] {
            copy.reopen(&OpenFile::output(number, "/dev/null".into()))?;
        }
        Ok((Self { copy, files, uptime, child }, value))
    }

    fn fork(&self, outputs: [PipeWriter; 2], group: u32, mark: Option<usize>) -> io::Result<Fork> {
        let program = std::fs::metadata(format!("/proc/{}/exe", self.child.process.pid))?;
        if program.nlink() == 0 {
            return Err(io::Error::other("its program has been replaced"));
        }
        let (copy, child) = self.copy.copy()?;
        join(&child, group, mark)?;
        for (number, pipe) in (1..).zip(&outputs) {
            let path = format!("/proc/{}/fd/{}", std::process::id(), pipe.as_raw_fd());
            copy.reopen(&OpenFile::output(number, path.into()))?;
        }
        self.files.iter().try_for_each(|file| copy.reopen(file))?;
        self.uptime.restore(child.process.pid)?;
        copy.run().map(|()| child)
    }
}

/// Gives it the process group and the mark by which a tether knows its own.
fn join(child: &Fork, group: u32, mark: Option<usize>) -> io::Result<()> {
    let pid = Pid::from_raw(child.process.pid as i32);
    // A hard limit that forbids this has kept the original's mark from being set, too.
    let limit = Rlimit { current: mark.map(|mark| mark as u64), maximum: None };
    let _ = prlimit(pid, Resource::Locks, limit);
    Ok(setpgid(pid, Pid::from_raw(group as i32))?)
}
