//! Reading a pair of rotating files from the start, and then whatever is added.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use super::files;

/// Both files are rotated well before this, so only junk is longer.
const LONGEST: u64 = 16 << 20;

pub struct Tail {
    older: Option<PathBuf>,
    newer: PathBuf,
    open: Option<File>,
}

impl Tail {
    pub fn new([older, newer]: [PathBuf; 2]) -> Self {
        Self { older: Some(older), newer, open: None }
    }

    /// What has been written since the last call.
    pub fn read(&mut self) -> Vec<u8> {
        let older = self.older.take().and_then(|path| files::read(&path, LONGEST).ok()?);
        let mut bytes = older.unwrap_or_default();
        // Asked before the last read of the open file, so that none of it is missed.
        if self.open.as_ref().is_none_or(|file| !files::is_linked(file, &self.newer)) {
            self.open.as_ref().map(|file| file.take(LONGEST).read_to_end(&mut bytes));
            self.open = files::options().read(true).open(&self.newer).ok();
        }
        self.open.as_ref().map(|file| file.take(LONGEST).read_to_end(&mut bytes));
        bytes
    }
}
