//! What is left of a process that has ended: its supervisor's word, and its own.

use serde::{Deserialize, Serialize};

use super::Logged;
use crate::error::Result;
use crate::platform::files;
use crate::registry::{Instance, InstanceId, Registry, read_json, write_json};

const FILE_LIMIT: u64 = 32 << 20;
/// Of a longer output, so much of its start and of its end is kept.
const OUTPUT_KEPT: usize = 128 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub end: End,
    /// Since its last grant. A slot's log goes with the slot.
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    /// By itself, with this status.
    Status(i32),
    /// By itself, and nobody knows more.
    Unknown,
    /// At gmcp's hand.
    Stopped,
    /// At gmcp's hand, since it had been asked to close and did not.
    Overdue,
}

/// What a game leaves as it ends, when it can no longer be asked.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LastWords {
    pub crashed: bool,
    pub errors: Vec<Logged>,
}

impl Ending {
    pub fn new(end: End, output: &str) -> Self {
        let Some(cut) = output.len().checked_sub(2 * OUTPUT_KEPT) else {
            return Self { end, output: output.into() };
        };
        let first = &output[..output.floor_char_boundary(OUTPUT_KEPT)];
        let last = &output[output.floor_char_boundary(OUTPUT_KEPT + cut)..];
        Self { end, output: format!("{first}\n[gmcp] {cut} bytes are left out\n{last}") }
    }

    pub fn write(&self, registry: &Registry, id: &InstanceId) -> Result<()> {
        write_json(&registry.ending_file(id, "json"), self)
    }

    pub fn read(registry: &Registry, id: &InstanceId) -> Result<Option<Self>> {
        read_json(&registry.ending_file(id, "json"), FILE_LIMIT)
    }

    /// With the last words.
    pub fn remove(registry: &Registry, id: &InstanceId) {
        ["json", "errors.json"].iter().for_each(|it| files::remove(&registry.ending_file(id, it)));
    }
}

impl LastWords {
    pub fn read(registry: &Registry, of: &Instance) -> Result<Option<Self>> {
        let ids = [of.id()].into_iter().chain(&of.aliases);
        let read = ids.map(|id| read_json(&registry.ending_file(id, "errors.json"), FILE_LIMIT));
        read.filter_map(Result::transpose).next().transpose()
    }
}
