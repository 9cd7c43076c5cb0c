//! What an engine can tell the rest of gmcp. Every part is optional.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, LocalBoxFuture};
use serde_json::Value;

use super::Preset;
use super::suite::Suite;
use crate::error::{Error, Result};
use crate::plan::{Plan, Port, Start};
use crate::registry::{Address, Entry, Filter, Instance, Kind, Protocol, Registry};
use crate::registry::{Sources, Unusable};
use crate::verdict::Logged;
use crate::wire::Wire;
use crate::wire::mcp::Quirks;

/// Every engine is asked about everything, and answers only for what it knows as its own.
pub struct Engine {
    // Finding it.
    /// Adds to `live` the instances that announce themselves outside gmcp's registry.
    pub discover: fn(&Registry, live: &mut Vec<Instance>) -> Unusable,
    /// Whether an instance may announce itself in a file below `folder`.
    pub announces_in: fn(folder: &Path) -> bool,
    /// Whether a game of `project` is in the registry however it was started.
    pub publishes_itself: fn(project: &Path) -> bool,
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
    /// The tests that run inside the project in `root`, started as the plan says.
    pub suite: fn(root: &Path, &Plan) -> Option<Result<Suite>>,

    // Its sources.
    pub source_rule: Option<&'static SourceRule>,
    /// Those of the project in a folder, if that is one of its own.
    pub sources_in: fn(PathBuf) -> Option<Sources>,
    /// The default of a profile's `sources`.
    pub globs: fn(&Plan) -> &'static [&'static str],
    /// Those of a game that says what it is.
    pub sources_of: fn(&Entry) -> Option<Sources>,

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
    /// What stands in for the `default` profile of the project in `root`, filled in from the plan.
    pub built_in: fn(root: &Path, &Plan) -> Option<Result<Plan>>,
    /// Set for a game that is known to keep its saves where the system's variable says.
    pub game: fn(&Plan) -> Option<Game>,
    /// Where the game's saves are, if that is not `data` itself.
    pub saves_in: fn(&Plan, data: &Path) -> Option<Result<PathBuf>>,
    /// Does what the project needs before it can start, such as importing it.
    pub prepare_project: fn(Preparation<'_>) -> LocalBoxFuture<'_, Result<()>>,
    /// The ports for one start, unless any one will do. `warn` is told of a wait.
    pub reserve_ports: for<'a> fn(&'a Plan, warn: &'a dyn Fn(String)) -> Reserving<'a>,
    /// Adds the flags and variables that tell it where to listen.
    pub prepare: fn(&mut Start) -> Result<()>,
    /// What to check when it never listens.
    pub start_hint: fn(&Plan) -> Option<&'static str>,

    /// Whether a save called `name`, or a command's arguments, could bring a script into one of its
    /// games.
    pub holds_code: fn(name: &str, &[u8]) -> bool,
    /// The errors and warnings in what one of its games has printed.
    pub errors_in: fn(&Entry, output: &str) -> Option<Vec<Logged>>,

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
        publishes_itself: |_| false,
        pins: || Ok(Vec::new()),
        variables: &[],
        resolve: |_, _, _| None,
        marker: None,
        project_variable: None,
        installer: None,
        examine: |_, _| Vec::new(),
        suite: |_, _| None,
        source_rule: None,
        sources_in: |_| None,
        globs: |_| &[],
        sources_of: |_| None,
        preset: None,
        recognise: |_| (),
        opens: |_| None,
        has_editor: |_| Ok(false),
        start_limit: |_| None,
        built_in: |_, _| None,
        game: |_| None,
        saves_in: |_, _| None,
        prepare_project: |_| Box::pin(async { Ok(()) }),
        reserve_ports: |_, _| Box::pin(async { Ok(None) }),
        prepare: |_| Ok(()),
        start_hint: |_| None,
        holds_code: |_, _| false,
        errors_in: |_, _| None,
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

/// What a command line says of the game that it starts.
pub struct Game {
    /// On the user's desktop.
    pub has_window: bool,
    pub sources: Option<Sources>,
}

/// How an engine picks a game's sources out of its project.
pub struct SourceRule {
    pub name: &'static str,
    /// A folder with this file is another project.
    pub marker: Option<&'static str>,
    /// What finds the clues in a file's text, if it can have any. They are kept until it changes.
    pub clues_in: fn(path: &str) -> Option<FindClues>,
    pub choose: fn(paths: &BTreeSet<String>, Clues<'_>) -> Result<Chosen>,
    pub habits: fn(root: &Path, sources: &BTreeSet<String>) -> Result<Habits>,
}

/// What a game's code says of it that bears on a fork.
#[derive(Default)]
pub struct Habits {
    /// A script that writes into the project's folder.
    pub saves_in_project: Option<String>,
    /// The files that may seed its random numbers.
    pub seeds_in: Vec<String>,
}

/// Something that one file says of others. Only its engine knows what.
pub type Clue = u32;
pub type FindClues = fn(text: &str) -> Vec<Clue>;
/// Those of a file; `None` if it cannot be opened.
pub type Clues<'a> = &'a mut dyn FnMut(&str) -> Result<Option<Vec<Clue>>>;
pub type Chosen = Vec<(String, Reach)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Every checkout of one build has the same.
    Shared,
    /// Each machine makes its own. A change makes a game stale, but is no other build.
    Local,
}

/// A copy that is about to be started.
#[derive(Clone, Copy)]
pub struct Preparation<'a> {
    pub plan: &'a Plan,
    pub copy: u16,
    pub registry: &'a Registry,
    /// The files that make up the game, if those are known.
    pub sources: Option<&'a Arc<BTreeSet<String>>>,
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
