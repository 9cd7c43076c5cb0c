//! What a game was started from, as its entry and its slot record that.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::platform::Moment;

/// Which files make up a game.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Sources {
    pub root: PathBuf,
    /// The engine that picks them out of `root`.
    pub engine: Option<String>,
    /// Those of the profile. One that starts with `!` leaves files out.
    pub globs: Vec<String>,
    /// Those that the command names.
    pub files: Vec<PathBuf>,
}

/// Sources, and the UDP port on which a supervisor that watches them says how they stand.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watched {
    #[serde(flatten)]
    pub sources: Sources,
    pub port: Option<u16>,
}

/// How sources stood at one time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// A digest of them, which is the same on any machine.
    pub build: String,
    /// The same with the files that only this machine has. It names their list in `builds`.
    pub state: String,
    /// From before they were read.
    pub at: Moment,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    #[serde(flatten)]
    pub watched: Watched,
    #[serde(flatten)]
    pub reading: Reading,
}

impl Sources {
    /// Whether finding them takes a walk through folders.
    pub fn is_searched(&self) -> bool {
        self.engine.is_some() || !self.globs.is_empty()
    }
}
