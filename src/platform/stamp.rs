//! Telling that a file or a folder is unchanged, without reading it.

use std::path::Path;
use std::time::{Duration, SystemTime};

/// A file system's clock moves in ticks, so a second change within this may leave no trace.
const TICK: Duration = Duration::from_millis(20);

/// Take it before reading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stamp {
    /// It had only just changed, or could not be examined.
    #[default]
    Unsure,
    Missing,
    Changed(SystemTime),
}

impl Stamp {
    pub fn of(path: &Path) -> Self {
        let age = |at: SystemTime| at.elapsed().unwrap_or_else(|ahead| ahead.duration());
        match path.metadata().and_then(|found| found.modified()) {
            Ok(at) if age(at) > TICK => Self::Changed(at),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Self::Missing,
            _ => Self::Unsure,
        }
    }

    pub fn is_current(self, path: &Path) -> bool {
        self != Self::Unsure && self == Self::of(path)
    }
}
