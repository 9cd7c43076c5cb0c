//! The file through which a job speaks to whoever waits for it, now or later.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::platform::files;
use crate::registry::{read_json, write_json};

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub notes: Vec<String>,
    /// The last line of the program that is running.
    pub progress: String,
    pub end: Option<End>,
}

#[derive(Serialize, Deserialize)]
pub enum End {
    Done,
    Stopped,
    /// With a digest of what it began with, so that a later caller can tell whether it holds.
    Failed(Error, Option<u64>),
}

impl Report {
    pub fn read(notes: &Path) -> Result<Self> {
        Ok(read_json(&notes.join("report"), 1 << 20)?.unwrap_or_default())
    }

    pub fn remove(notes: &Path) {
        files::remove(&notes.join("report"));
    }
}

pub struct Reporter {
    path: PathBuf,
    report: RefCell<Report>,
}

impl Reporter {
    pub fn new(notes: &Path) -> Self {
        Self { path: notes.join("report"), report: RefCell::default() }
    }

    pub fn note(&self, note: String) {
        self.change(|it| it.notes.push(note));
    }

    pub fn progress(&self, line: &str) {
        self.change(|it| it.progress = line.into());
    }

    pub fn end(&self, end: End) {
        self.change(|it| it.end = Some(end));
    }

    fn change(&self, change: impl FnOnce(&mut Report)) {
        let mut report = self.report.borrow_mut();
        change(&mut report);
        // It would bring back a folder that was deleted. A report without an end is a failure.
        if self.path.parent().is_some_and(Path::exists) {
            let _ = write_json(&self.path, &*report);
        }
    }
}
