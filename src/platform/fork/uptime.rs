//! Keeping the time for which a copy has been frozen out of its uptime.
//!
//! No clock can be set for one process without privileges. But a program counts its uptime from a
//! reading of the clock that it has kept. That is found among its static variables, and moved on.

use std::io;
use std::os::unix::fs::FileExt;
use std::time::Instant;

use rustix::time::{ClockId, clock_gettime};

use super::{survey, trace};
use crate::platform::{Age, Unfit};

/// In microseconds, for the drift between the raw clock and the one behind `Instant`.
const SLACK: u64 = 5000;

pub struct Uptime {
    /// Of the variable.
    address: u64,
    /// As it was frozen, in microseconds.
    frozen_at: u64,
}

impl Uptime {
    pub fn find(pid: u32, age: &Age) -> Result<Self, Unfit> {
        let start_by = |told: Instant| {
            now().saturating_sub(told.elapsed().as_micros() as u64).saturating_sub(age.micros)
        };
        let starts = start_by(age.told.start).saturating_sub(SLACK)..start_by(age.told.end) + SLACK;
        let program = std::fs::read_link(format!("/proc/{pid}/exe"))?;
        let (memory, mut found, mut is_static) = (trace::memory(pid)?, Vec::new(), false);
        for mapping in survey::mappings(pid)? {
            // The variables that start as zero follow the file, in a mapping with no name.
            let is_of_file = mapping.path == program.to_string_lossy();
            if mapping.is_writable && (is_of_file || (is_static && mapping.path.is_empty())) {
                let mut bytes = vec![0; (mapping.range.end - mapping.range.start) as usize];
                memory.read_exact_at(&mut bytes, mapping.range.start)?;
                let values = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
                let placed = mapping.range.step_by(8).zip(values);
                found.extend(placed.filter(|(_, value)| starts.contains(value)));
            }
            is_static = is_of_file;
        }
        // Soon after a boot, an address can look like a time.
        if found.len() > 1 {
            found.retain(|(_, value)| value % 8 != 0);
        }
        match found[..] {
            [(address, start)] => Ok(Self { address, frozen_at: now() - start }),
            _ => Err(Unfit::Lasting("its clock cannot be held while it is parked".into())),
        }
    }

    pub fn restore(&self, pid: u32) -> io::Result<()> {
        trace::memory(pid)?.write_all_at(&(now() - self.frozen_at).to_ne_bytes(), self.address)
    }
}

fn now() -> u64 {
    let time = clock_gettime(ClockId::MonotonicRaw);
    time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1000
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

    use super::*;

    #[test]
    fn only_a_start_that_is_there_exactly_once_is_taken() {
        static STARTS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
        let (asked, began) = (Instant::now(), (now() - 1_000_000) | 1);
        let age = Age { micros: now() - began, told: asked..Instant::now() };
        let find = || Uptime::find(std::process::id(), &age).map(|it| it.address).ok();
        assert_eq!(find(), None);
        STARTS[0].store(began, SeqCst);
        assert_eq!(find(), Some(STARTS[0].as_ptr() as u64));
        STARTS[1].store(began, SeqCst);
        assert_eq!(find(), None);
    }
}
