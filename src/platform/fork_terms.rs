//! What goes into a fork and comes out of one, on any system.

use std::io;
use std::ops::Range;
use std::time::Instant;

/// How long a program has said that it has been running.
#[allow(dead_code, reason = "only a system that forks reads it")]
pub struct Age {
    pub micros: u64,
    /// From the question to the answer.
    pub told: Range<Instant>,
}

/// Why a process has not been copied.
#[derive(Debug, derive_more::Display)]
pub enum Unfit {
    /// The next launch would be no different.
    Lasting(String),
    Passing(String),
}

impl From<io::Error> for Unfit {
    fn from(cause: io::Error) -> Self {
        Self::Passing(cause.to_string())
    }
}
