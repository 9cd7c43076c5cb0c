//! Knowing a child's descendants after they have left both its process group and its tree.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};

use super::sys;

#[derive(Clone, Serialize, Deserialize)]
pub struct Strays {
    /// What the child is given, and only its descendants can have.
    pub mark: usize,
    /// If set, those that run another program do not count.
    pub program: Option<OsString>,
}

impl Strays {
    pub fn new() -> Self {
        // Neither small nor all ones, so that it is no limit that anyone would set.
        Self { mark: (RandomState::new().hash_one(()) as usize >> 1) | 1 << 30, program: None }
    }

    pub fn include(&self, pid: u32) -> bool {
        let runs = |program: &OsString| sys::program_of(pid).is_some_and(|it| it == *program);
        sys::has_mark(pid, self.mark) && self.program.as_ref().is_none_or(runs)
    }
}
