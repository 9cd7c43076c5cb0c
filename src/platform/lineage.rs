//! Knowing a program's successor: the copy of itself that it starts just before it exits.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::{Process, sys, unix_time};

/// How many seconds before its end a program may start its successor.
const HANDS_OVER_WITHIN: f64 = 2.0;

/// What a successor has in common with a process. It can be read only while that process lives.
pub struct Lineage {
    process: Process,
    program: Option<PathBuf>,
    output: Option<PathBuf>,
}

impl Lineage {
    pub fn of(process: Process) -> Self {
        Self { process, program: sys::program_of(process.pid), output: sys::output_of(process.pid) }
    }

    /// For a process that has just ended. Unix gives an orphan another parent at once, so there the
    /// successor is known by the pipe that it has inherited.
    pub async fn successor(&self) -> Option<Process> {
        let lately = unix_time() - HANDS_OVER_WITHIN;
        // One that is missed would be ended, so this waits until the processes can be listed.
        loop {
            match self.started_after(lately) {
                Ok(heir) => return heir,
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }

    fn started_after(&self, lately: f64) -> io::Result<Option<Process>> {
        if self.program.is_none() || Process::find_visible(self.process.pid)? == Some(self.process)
        {
            return Ok(None);
        }
        let parents = sys::parents()?;
        let mut heirs = Process::matching(|pid| {
            let has_output = || self.output.is_some() && sys::output_of(pid) == self.output;
            (parents.contains(&(pid, self.process.pid)) || has_output())
                && sys::program_of(pid) == self.program
        })?;
        heirs.retain(|it| it.start > self.process.start && it.started_at() > lately);
        Ok(heirs.into_iter().min_by_key(|heir| heir.start))
    }
}
