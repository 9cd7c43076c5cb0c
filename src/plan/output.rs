//! Reading what the children of a slot have printed.

use std::path::PathBuf;

use crate::platform::Tail;
use crate::registry::{InstanceId, Registry};
use crate::text;

/// The older file, then the newer.
pub fn log_files(registry: &Registry, slot: &InstanceId) -> [PathBuf; 2] {
    ["1.log", "log"].map(|ending| registry.slot_file(slot, ending))
}

/// A game's output without its colours, and with nothing left that a terminal would act on.
pub fn shown(bytes: &[u8]) -> String {
    let plain = anstream::adapter::strip_str(&String::from_utf8_lossy(bytes)).to_string();
    text::printable_lines(&plain)
}

/// Reads a slot's log from its start, and then whatever is added.
pub struct LogReader(Tail);

impl LogReader {
    pub fn new(registry: &Registry, slot: &InstanceId) -> Self {
        Self(Tail::new(log_files(registry, slot)))
    }

    /// What has been written since the last call.
    pub fn read(&mut self) -> String {
        shown(&self.0.read())
    }
}
