//! One start of one copy, while it is put together.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use super::{Plan, Port};
use crate::platform::{Process, SizeCap};
use crate::registry::StartingSaves;
use crate::registry::{Address, Endpoint, Entry, InstanceId, Launch, Origin, Ports, Registry};

pub struct Start {
    pub plan: Plan,
    pub copy: u16,
    pub launch: Launch,
    pub env: BTreeMap<String, OsString>,
    /// Endpoints besides the control one, which the launcher knows better than the instance.
    pub endpoints: BTreeMap<String, Endpoint>,
    /// Reserved until the child has ended.
    pub ports: Vec<Port>,
    /// Those of them that the plan names.
    pub named_ports: Ports,
    /// Set by an engine that serves an endpoint of its own, and knows nothing of gmcp.
    pub adapter: Option<Box<dyn Adapter>>,
    /// Bounds the files that the engine itself logs to, until the child has ended.
    pub log_cap: Option<SizeCap>,
    /// The sources that it starts from.
    pub origin: Option<Origin>,
    pub saves: StartingSaves,
    pub registry: Registry,
    pub slot: InstanceId,
}

impl Start {
    /// Keeps `port` for the child, and gives its number.
    pub fn reserve(&mut self, port: Port) -> u16 {
        let number = port.number;
        self.ports.push(port);
        number
    }

    /// A file that lasts as long as the slot.
    pub fn file(&self, ending: &str) -> PathBuf {
        self.registry.slot_file(&self.slot, ending)
    }
}

/// Says who listens on one port.
pub type Lookup<'a> = &'a dyn Fn(u16) -> io::Result<Sighting>;

/// Says for a child what it cannot say itself: where it listens, and how to talk to it.
pub trait Adapter {
    /// Looks for the child on `port`, or wherever it may have moved.
    fn look(&mut self, port: u16, on: Lookup<'_>) -> io::Result<Sighting> {
        on(port)
    }

    /// Whether the child is still being built, so that its time to listen has not begun.
    fn is_building(&mut self) -> bool {
        false
    }

    /// Whether its project may have gmcp's addon as well, which must not take the engine's port.
    fn hides_port(&self) -> bool {
        true
    }

    /// Completes the entry of a child that has been found.
    fn describe(&self, entry: &mut Entry);
}

/// Who listens where a child should.
pub enum Sighting {
    Own(Process, Address),
    Foreign,
    NotYet,
}
