//! Access classes, which an instance declares over the wire or has in its entry.

use serde::{Deserialize, Serialize};

/// What a command may touch, which decides whether it needs the lease.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Access {
    /// Changes nothing; needs no lease.
    Read,
    /// Changes nothing, but depends on the open scene; needs the lease.
    SceneRead,
    /// Touches only files; needs the lease only while another client holds an explicit one.
    FileWrite,
    /// Anything else.
    #[default]
    Write,
}

impl Access {
    pub(crate) fn is_mutation(self) -> bool {
        matches!(self, Self::Write | Self::FileWrite)
    }
}

impl std::fmt::Display for Access {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
