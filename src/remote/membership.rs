//! What a host remembers of its place in a farm, whatever becomes of etcd.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::{Code, Result};
use crate::registry::{Registry, read_json};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    pub id: String,
    pub name: String,
    pub draining: bool,
}

impl Membership {
    pub fn path(registry: &Registry) -> PathBuf {
        registry.dir().join("farm.json")
    }

    pub fn of(registry: &Registry) -> Result<Option<Self>> {
        read_json(&Self::path(registry), 4096)
    }

    /// A remote of the same name, or a wrong `--reach`, may have led a client to another machine.
    pub fn check(registry: &Registry, expected: &str) -> Result<()> {
        match Self::of(registry)?.is_some_and(|own| own.name == expected) {
            true => Ok(()),
            false => Err(Code::Unreachable
                .error("the gmcp that answers there has not joined a farm under that name")
                .hint("check the host's --reach and registry, and any remote of the same name")),
        }
    }
}
