//! Knowing that nothing in many folders has changed, without looking at their files.
//!
//! Linux queues a change before the call that made it returns, so an empty queue is proof. A watcher
//! with a thread of its own, as on the other systems, may not have heard yet. There, and on a file
//! system that another machine can write, the answer is always "perhaps".

use std::fs::Metadata;
use std::path::Path;
use std::time::SystemTime;

#[derive(Debug, Default)]
pub struct Changes {
    #[cfg(target_os = "linux")]
    queue: Option<std::os::fd::OwnedFd>,
    /// Everything that was to be watched since the last look, is.
    is_whole: bool,
}

#[cfg(target_os = "linux")]
impl Changes {
    /// Whether anything may have changed since the last look. If so, what is watched has to be
    /// named again, before it is read.
    pub fn look(&mut self) -> bool {
        use rustix::fs::inotify::{CreateFlags, init};
        let mut may_have_changed = !self.is_whole;
        match &self.queue {
            None => self.queue = init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok(),
            Some(queue) => loop {
                let read = rustix::io::read(queue, &mut [0; 4096]);
                may_have_changed |= read != Err(rustix::io::Errno::AGAIN);
                if read.is_err() {
                    break;
                }
            },
        }
        self.is_whole = self.queue.is_some();
        may_have_changed
    }

    /// A file, or the entries of a folder.
    pub fn watch(&mut self, path: &Path) {
        use rustix::fs::inotify::{WatchFlags as On, add_watch};
        let changes = On::ALL_EVENTS - On::ACCESS - On::OPEN - On::CLOSE_NOWRITE;
        let is_own = |it: super::volume::FileSystem| !it.is_remote && it.name != "FUSE";
        self.is_whole = self.is_whole
            && super::volume::file_system(path).is_ok_and(is_own)
            && self.queue.as_ref().is_some_and(|queue| add_watch(queue, path, changes).is_ok());
    }
}

#[cfg(not(target_os = "linux"))]
impl Changes {
    pub fn look(&mut self) -> bool {
        !self.is_whole
    }

    pub fn watch(&mut self, _: &Path) {}
}

/// When a file was last written or put in its place. A copy or a move may keep an older date.
pub fn changed_at(found: &Metadata) -> SystemTime {
    #[cfg(unix)]
    let placed = {
        use std::os::unix::fs::MetadataExt;
        let span = std::time::Duration::new(found.ctime().max(0) as u64, found.ctime_nsec() as u32);
        Some(SystemTime::UNIX_EPOCH + span)
    };
    #[cfg(not(unix))]
    let placed = found.created().ok().max(found.modified().ok());
    placed.unwrap_or_else(SystemTime::now)
}
