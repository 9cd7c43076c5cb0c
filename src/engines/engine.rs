//! What an engine can tell the rest of gmcp. Every part is optional.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::{BoxFuture, LocalBoxFuture};
use serde_json::Value;

use super::Preset;
use crate::error::{Error, Result};
use crate::plan::{Plan, Port, Start};
use crate::registry::{Address, Filter, Instance, InstanceId, Kind, Protocol, Registry, Unusable};
use crate::wire::Wire;
use crate::wire::mcp::Quirks;

/// Every engine is asked about everything, and answers only for what it knows as its own.
pub trait Engine: Sync {
    // Finding it.

    /// Adds to `live` the instances that announce themselves outside gmcp's registry.
    fn discover(&self, _registry: &Registry, _live: &mut Vec<Instance>) -> Unusable {
        Vec::new()
    }

    /// Whether an instance may announce itself in a file below `folder`.
    fn announces_in(&self, _folder: &Path) -> bool {
        false
    }

    /// The ports that its own variables tell a client to dial; an error if any is misset.
    fn pins(&self) -> Result<Vec<Pin>> {
        Ok(Vec::new())
    }

    /// The settings that it reads from the environment, but for its program and its project.
    fn variables(&self) -> &'static [&'static str] {
        &[]
    }

    /// Where `endpoint` is for what `filter` means, if that is more than reading an entry.
    fn resolve(
        &self,
        _endpoint: &str,
        _filter: &Filter,
        _live: &[Instance],
    ) -> Option<Result<Address>> {
        None
    }

    // Its projects.

    /// The file that makes a folder the root of a project.
    fn marker(&self) -> Option<&'static str> {
        None
    }

    /// A variable of its own that names the project.
    fn project_variable(&self) -> Option<&'static str> {
        None
    }

    fn installer(&self) -> Option<&'static Installer> {
        None
    }

    /// What `gmcp doctor` should say of these instances and projects.
    fn examine(&self, _live: &[Instance], _projects: &BTreeSet<&PathBuf>) -> Vec<Complaint> {
        Vec::new()
    }

    // Launching it.

    fn preset(&self) -> Option<&'static Preset> {
        None
    }

    /// Fills in what the command line says: the protocol, the kind and the project.
    fn recognise(&self, _plan: &mut Plan) {}

    /// What the command starts, and on which project.
    fn opens(&self, _plan: &Plan) -> Option<(Kind, PathBuf)> {
        None
    }

    /// Whether an editor runs on `project`, though it may not be listed.
    fn has_editor(&self, _project: &Path) -> Result<bool> {
        Ok(false)
    }

    /// How long it may take to listen, if that is longer than usual.
    fn start_limit(&self, _plan: &Plan) -> Option<Duration> {
        None
    }

    /// A launch of the project in `root` that suits tests, filled in from `plan`.
    fn test_pool(&self, _root: &Path, _plan: &Plan) -> Option<Result<Plan>> {
        None
    }

    /// Does what the project needs before it can start, such as importing it.
    fn prepare_project<'a>(&self, _launch: Preparation<'a>) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// The ports for one start, unless any one will do. `warn` is told of a wait.
    fn reserve_ports<'a>(
        &self,
        _plan: &'a Plan,
        _warn: &'a dyn Fn(String),
    ) -> LocalBoxFuture<'a, Result<Option<Reserved>>> {
        Box::pin(async { Ok(None) })
    }

    /// Adds the flags and variables that tell it where to listen.
    fn prepare(&self, _start: &mut Start) -> Result<()> {
        Ok(())
    }

    /// What to check when it never listens.
    fn start_hint(&self, _plan: &Plan) -> Option<&'static str> {
        None
    }

    // Talking to it.

    /// The protocols that only it speaks.
    fn protocols(&self) -> Vec<Protocol> {
        Vec::new()
    }

    fn manner(&self, _instance: &Instance) -> Option<Manner> {
        None
    }

    fn dial<'a>(&self, _instance: &'a Instance) -> Option<Dialling<'a>> {
        None
    }

    /// How its MCP server, which has this `serverInfo.name`, differs from any other.
    fn quirks(&self, _server: &str) -> Option<&'static Quirks> {
        None
    }
}

pub type Dialling<'a> = BoxFuture<'a, Result<Box<dyn Wire>>>;

/// What has to be known of an instance before connecting to it.
#[derive(Clone, Copy, Default)]
pub struct Manner {
    /// A connection may cut off another client, or disturb its command.
    pub serves_one: bool,
    /// It cannot say who it is, and others like it compete for its port. Only a listener that its
    /// own process holds is its.
    pub must_hold_port: bool,
    /// It closes its port now and then, and is none the worse for it.
    pub reloads: bool,
}

/// A copy that is about to be started.
#[derive(Clone, Copy)]
pub struct Preparation<'a> {
    pub plan: &'a Plan,
    pub copy: u16,
    pub registry: &'a Registry,
    pub slot: &'a InstanceId,
    /// Is told of whatever takes time.
    pub tell: &'a dyn Fn(String),
}

/// A variable that names the control port of a game or an editor.
#[derive(Clone, Copy, Debug)]
pub struct Pin {
    pub variable: &'static str,
    pub kind: Kind,
    pub port: u16,
}

/// The port that a child is to listen on, and all that are kept for it.
pub struct Reserved {
    pub port: u16,
    pub all: Vec<Port>,
}

impl From<Port> for Reserved {
    fn from(port: Port) -> Self {
        Self { port: port.number, all: vec![port] }
    }
}

/// `gmcp init NAME`.
pub struct Installer {
    pub name: &'static str,
    pub about: &'static str,
    /// Installs into the project around a folder, and reports as JSON and in words.
    pub install: fn(&Path) -> Result<(Value, String)>,
}

/// A finding for `gmcp doctor`.
pub struct Complaint {
    pub check: &'static str,
    /// Otherwise it is a warning.
    pub is_problem: bool,
    pub error: Error,
}
