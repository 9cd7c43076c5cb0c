//! What an engine can tell the rest of gmcp. Every part is optional.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::{BoxFuture, LocalBoxFuture};
use serde_json::Value;

use super::Preset;
use crate::error::{Error, Result};
use crate::plan::{Plan, Port, Start};
use crate::registry::{Address, Filter, Instance, Kind, Protocol, Registry, Unusable};
use crate::wire::Wire;
use crate::wire::mcp::Quirks;

/// Every engine is asked about everything, and answers only for what it knows as its own.
pub struct Engine {
    // Finding it.
    /// Adds to `live` the instances that announce themselves outside gmcp's registry.
    pub discover: fn(&Registry, live: &mut Vec<Instance>) -> Unusable,
    /// Whether an instance may announce itself in a file below `folder`.
    pub announces_in: fn(folder: &Path) -> bool,
    /// The ports that its own variables tell a client to dial; an error if any is misset.
    pub pins: fn() -> Result<Vec<Pin>>,
    /// The settings that it reads from the environment, but for its program and its project.
    pub variables: &'static [&'static str],
    /// Where `endpoint` is for what the filter means, if that is more than reading an entry.
    pub resolve: fn(endpoint: &str, &Filter, live: &[Instance]) -> Option<Result<Address>>,

    // Its projects.
    /// The file that makes a folder the root of a project.
    pub marker: Option<&'static str>,
    /// A variable of its own that names the project.
    pub project_variable: Option<&'static str>,
    pub installer: Option<&'static Installer>,
    /// What `gmcp doctor` should say of these instances and projects.
    pub examine: fn(live: &[Instance], projects: &BTreeSet<&PathBuf>) -> Vec<Complaint>,

    // Launching it.
    pub preset: Option<&'static Preset>,
    /// Fills in what the command line says: the protocol, the kind and the project.
    pub recognise: fn(&mut Plan),
    /// What the command starts, and on which project.
    pub opens: fn(&Plan) -> Option<(Kind, PathBuf)>,
    /// Whether an editor runs on `project`, though it may not be listed.
    pub has_editor: fn(project: &Path) -> Result<bool>,
    /// How long it may take to listen, if that is longer than usual.
    pub start_limit: fn(&Plan) -> Option<Duration>,
    /// A launch of the project in `root` that suits tests, filled in from the plan.
    pub test_pool: fn(root: &Path, &Plan) -> Option<Result<Plan>>,
    /// Does what the project needs before it can start, such as importing it.
    pub prepare_project: fn(Preparation<'_>) -> LocalBoxFuture<'_, Result<()>>,
    /// The ports for one start, unless any one will do. `warn` is told of a wait.
    pub reserve_ports: for<'a> fn(&'a Plan, warn: &'a dyn Fn(String)) -> Reserving<'a>,
    /// Adds the flags and variables that tell it where to listen.
    pub prepare: fn(&mut Start) -> Result<()>,
    /// What to check when it never listens.
    pub start_hint: fn(&Plan) -> Option<&'static str>,

    // Talking to it.
    /// The protocols that only it speaks.
    pub protocols: &'static [Protocol],
    pub manner: fn(&Instance) -> Option<Manner>,
    pub dial: fn(&Instance) -> Option<Dialling<'_>>,
    /// How its MCP server, which has this `serverInfo.name`, differs from any other.
    pub quirks: fn(server: &str) -> Option<&'static Quirks>,
}

impl Engine {
    pub const NONE: Self = Self {
        discover: |_, _| Vec::new(),
        announces_in: |_| false,
        pins: || Ok(Vec::new()),
        variables: &[],
        resolve: |_, _, _| None,
        marker: None,
        project_variable: None,
        installer: None,
        examine: |_, _| Vec::new(),
        preset: None,
        recognise: |_| (),
        opens: |_| None,
        has_editor: |_| Ok(false),
        start_limit: |_| None,
        test_pool: |_, _| None,
        prepare_project: |_| Box::pin(async { Ok(()) }),
        reserve_ports: |_, _| Box::pin(async { Ok(None) }),
        prepare: |_| Ok(()),
        start_hint: |_| None,
        protocols: &[],
        manner: |_| None,
        dial: |_| None,
        quirks: |_| None,
    };
}

pub type Reserving<'a> = LocalBoxFuture<'a, Result<Option<Reserved>>>;
pub type Dialling<'a> = BoxFuture<'a, Result<Box<dyn Wire>>>;

pub fn dialling<'a, W: Wire + 'static>(
    dial: impl Future<Output = Result<W>> + Send + 'a,
) -> Dialling<'a> {
    Box::pin(async { Ok(Box::new(dial.await?) as Box<dyn Wire>) })
}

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
