//! The requests. A field's comment is what an agent reads of the tool argument of that name.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{DEFAULT_WAIT, Request, Wants, Wish, invalid};
use crate::client::Wait;
use crate::env::from_millis;
use crate::error::{Code, Result};
use crate::json::Json;
use crate::lease::Handle;
use crate::plan::{Clock, Display};
use crate::platform::Process;
use crate::record::RecordId;
use crate::registry::{ErrorPolicy, Labels, Resource, Selector};
use crate::settings::no_paths;

/// In one request. Each is renewed on its own.
const MOST_RESOURCES: usize = 64;

/// A span of time that is not zero.
pub type Millis = NonZero<u64>;

pub fn millis(span: Option<Duration>) -> Option<Millis> {
    span.map(|span| NonZero::new(crate::text::millis(span)).unwrap_or(NonZero::<u64>::MIN))
}

pub fn span(millis: Option<Millis>) -> Option<Duration> {
    millis.map(|millis| from_millis(millis.get()))
}

/// Gives each request the same derives, and refuses fields that it does not have.
macro_rules! requests {
    ($($request:item)*) => {$(
        #[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        $request
    )*};
}

requests! {
    /// The instances that match, in any project.
    pub struct List {
        #[serde(flatten)]
        pub selector: Selector,
    }

    /// Finds the project's game or editor, or launches it. An agent then stays with it.
    #[serde(default)]
    pub struct Connect {
        #[serde(flatten)]
        pub selector: Selector,
        /// A private copy that nobody else drives; yours again if it runs
        pub own: bool,
        /// Start it afresh to load edits. It keeps its saves and your lease
        pub restart: bool,
        /// For a restart: the handle from lease_acquire. Default: this session's
        #[serde(skip_serializing_if = "Option::is_none")]
        pub lease: Option<Handle>,
        /// End an editor though others' work is lost
        pub force: bool,
        /// The port of a game that is not in the registry
        pub port: Option<NonZero<u16>>,
        /// "virtual" launches it to draw without a desktop
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(with = "Option<String>")]
        pub display: Option<Display>,
        /// How long a launch may take
        pub timeout_ms: Option<Millis>,
    }

    /// Ends what gmcp has started, unless that would destroy another's work.
    #[serde(default)]
    pub struct Stop {
        #[serde(flatten)]
        pub selector: Selector,
        /// Handle from lease_acquire. Default: this session's
        pub lease: Option<Handle>,
        pub all: bool,
        /// End an editor though others' work is lost
        pub force: bool,
    }

    /// Starts an instance afresh, in its place in the lease and with its saves.
    #[serde(default)]
    pub struct Restart {
        #[serde(flatten)]
        pub selector: Selector,
        pub lease: Option<Handle>,
        /// A folder of which its saves are to be a copy instead.
        pub saves: Option<PathBuf>,
        pub force: bool,
        pub timeout_ms: Option<Millis>,
    }

    /// Waits for a lease on all that it asks for.
    #[serde(default)]
    pub struct Acquire {
        #[serde(flatten)]
        pub selector: Selector,
        /// How many instances; all or none. Default 1
        pub count: Option<usize>,
        pub needs: Vec<Wish>,
        pub resources: BTreeSet<Resource>,
        /// How long you may stay silent. Default 120000
        pub ttl_ms: Option<Millis>,
        /// How long to wait for the lease. Default 30000
        pub wait_ms: Option<u64>,
        /// The link renews it.
        pub keep: bool,
        /// It outlasts the connection and its process.
        pub detached: bool,
        /// A folder of which each game's saves start as a copy.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub saves: Option<PathBuf>,
        /// Each game is restarted with this clock, unless it has it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub clock: Option<Clock>,
        /// The same for a seed.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub seed: Option<i64>,
        /// Names what the holder does first with each game, unless that is granted as `started`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub start: Option<String>,
        /// What a fault does to the verdict, in place of what the game's profile says.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub errors: Option<ErrorPolicy>,
        /// Regular expressions for errors that fail nothing, besides the profile's.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub allow_errors: Vec<String>,
        /// Whatever a game was started from, it will do.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        pub any_build: bool,
        /// Those of the caller's checkout, on another machine. A game must have one of them.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub builds: Vec<String>,
        /// Names a grant that a farm has had kept, in place of a turn in the queue.
        pub offer: Option<String>,
        /// The process whose death ends it, in place of the session's own.
        #[serde(skip)]
        pub anchor: Option<Process>,
    }

    /// Says that a game has been through `start`, so that later ones can be forked from there.
    pub struct KeepStart {
        pub lease: Handle,
        pub instance: String,
        /// As in `acquire`. One name must never stand for two different things.
        pub start: String,
    }

    /// Restarts the TTL.
    pub struct Renew {
        /// Handle from lease_acquire. Default: this session's
        pub lease: Option<Handle>,
    }

    /// Fails if the lease is over, saying why.
    pub struct Check {
        pub lease: Handle,
    }

    /// Once this has said that it waits for a lock, it happens even if it is cancelled.
    pub struct Release {
        /// Handle from lease_acquire. Default: this session's
        pub lease: Option<Handle>,
        /// As the death of its holder would, so that a pool replaces its games.
        #[serde(default)]
        pub abandon: bool,
    }

    /// Frees by force a resource, or else the instance that is selected.
    pub struct Break {
        #[serde(flatten)]
        pub selector: Selector,
        pub resource: Option<Resource>,
    }

    /// Runs one of an instance's commands.
    pub struct Call {
        /// A name from game_connect or commands_list
        pub command: String,
        /// The command's arguments
        #[serde(default, skip_serializing_if = "Json::is_null")]
        #[schemars(with = "Option<Map<String, Value>>")]
        pub args: Json,
        /// More of them as text, each to be read as the type that the command declares.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub words: BTreeMap<String, String>,
        #[serde(flatten)]
        pub selector: Selector,
        /// Handle from lease_acquire. Default: this session's
        pub lease: Option<Handle>,
        /// In an editor, the scene to work in. Default: your last
        pub scene: Option<String>,
        /// How long to wait for the lease. Default 30000
        pub wait_ms: Option<u64>,
        /// How long the command may take
        pub timeout_ms: Option<Millis>,
        /// The instance's end counts as the reply.
        #[serde(default)]
        pub expect_exit: bool,
        /// A command that is not declared read-only is refused.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub read_only: bool,
        /// A bystander's read. It takes no lease, wakes no game, and is in no record.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub watching: bool,
    }

    pub struct Commands {
        #[serde(flatten)]
        pub selector: Selector,
    }

    /// The prompt with this name, or else the list, of the instance that a command would reach.
    pub struct Prompts {
        pub name: Option<String>,
        #[serde(default)]
        pub arguments: Map<String, Value>,
    }

    pub struct Logs {
        #[serde(flatten)]
        pub selector: Selector,
        /// Only from the grant with this fence to the next.
        pub fence: Option<u64>,
        /// Only so many lines from its end.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub last: Option<usize>,
        #[serde(default)]
        pub follow: bool,
    }

    /// What goes on besides the instances.
    pub struct Machine {
        /// It spares a listing.
        #[serde(default)]
        pub only_resources: bool,
    }

    pub struct Records {}

    pub struct ReadRecord {
        pub id: RecordId,
        /// The `end` of an earlier answer, for only what has been added since.
        #[serde(default)]
        pub from: u64,
    }

    /// The sources of a game that matches.
    pub struct Files {
        #[serde(flatten)]
        pub selector: Selector,
        /// Of a pool, those that its next copy would get.
        #[serde(default)]
        pub now: bool,
    }

    /// What has gone wrong in a lease's games, and has not been said before.
    pub struct Verdict {
        pub lease: Handle,
        /// The folder for the evidence of a failure.
        pub report: Option<PathBuf>,
        /// The test has failed by itself.
        #[serde(default)]
        pub failed: bool,
    }

    /// What one game has logged that the lease answers for.
    pub struct Errors {
        pub lease: Handle,
        /// An id, unless the lease has one game.
        pub instance: Option<String>,
        #[serde(default)]
        pub warnings: bool,
    }

    /// Starts games for tests. They are private, and end with this process.
    #[serde(default)]
    pub struct Pool {
        pub project: Option<PathBuf>,
        pub profile: Option<String>,
        pub count: Option<u16>,
        pub max: Option<u16>,
        pub clock: Option<Clock>,
        pub seed: Option<i64>,
        pub display: Option<Display>,
        /// Each has a window on the desktop.
        pub headed: bool,
        /// Those of an earlier pool, to add to that.
        pub labels: Labels,
        /// Only if the project has no game, and then on demand, for `count` workers.
        pub auto: bool,
    }

    /// What may have spoilt a test in the pools that match.
    pub struct Warnings {
        #[serde(flatten)]
        pub selector: Selector,
    }

    pub struct Events {
        #[serde(flatten)]
        pub selector: Selector,
        /// Unix seconds.
        pub since: Option<f64>,
        pub until: Option<f64>,
        #[serde(default)]
        pub follow: bool,
    }
}

impl Acquire {
    pub fn wants(&self) -> Result<Wants> {
        let needs = match (self.count, self.needs.as_slice()) {
            (Some(_), [_, ..]) => return Err(invalid("count", "give each need its own")),
            (Some(0), []) if !self.resources.is_empty() => Vec::new(),
            (count, []) => vec![Wish { count, selector: self.selector.clone() }],
            (None, needs) => needs.iter().map(|need| need.within(&self.selector)).collect(),
        };
        if needs.iter().any(|need| need.count == Some(0)) {
            let hint = "give a number above 0, or ask for a resource alone";
            return Err(invalid("count", "0 asks for nothing").hint(hint));
        }
        if self.resources.len() > MOST_RESOURCES {
            let message = format!("a request is limited to {MOST_RESOURCES} resources");
            return Err(Code::InvalidParams.error(message).hint("let one name stand for several"));
        }
        Ok(Wants { needs, resources: self.resources.clone(), builds: self.builds.clone() })
    }

    pub fn wait(&self, is_agents: bool) -> Wait {
        match self.wait_ms {
            Some(millis) => Wait::UpTo(from_millis(millis)),
            None if is_agents => Wait::ForTurnUpTo(DEFAULT_WAIT),
            None => Wait::ForTurn,
        }
    }
}

impl Call {
    pub fn new(command: impl Into<String>, args: impl Into<Json>) -> Self {
        Self { command: command.into(), args: args.into(), ..Self::default() }
    }
}

impl Release {
    pub fn of(lease: &Handle) -> Self {
        Self { lease: Some(lease.clone()), abandon: false }
    }
}

impl Request {
    pub(super) fn with_args(mut self, params: &Json) -> Result<Self> {
        if let Self::Call(call) = &mut self {
            call.args = match params.get("args") {
                args if args.is_object() => args,
                args if args.is_null() => Json::empty_object(),
                _ => return Err(invalid("args", r#"it must be an object, such as {"x": 3}"#)),
            };
        }
        Ok(self)
    }

    pub fn selector(&mut self) -> Option<&mut Selector> {
        match self {
            Self::List(List { selector })
            | Self::Connect(Connect { selector, .. })
            | Self::Stop(Stop { selector, .. })
            | Self::Restart(Restart { selector, .. })
            | Self::Files(Files { selector, .. })
            | Self::Acquire(Acquire { selector, .. })
            | Self::Break(Break { selector, .. })
            | Self::Call(Call { selector, .. })
            | Self::Commands(Commands { selector })
            | Self::Logs(Logs { selector, .. })
            | Self::Warnings(Warnings { selector })
            | Self::Events(Events { selector, .. }) => Some(selector),
            Self::Machine(_) | Self::Records(_) | Self::ReadRecord(_) => None,
            Self::Renew(_) | Self::Check(_) | Self::Release(_) | Self::Prompts(_) => None,
            Self::Verdict(_) | Self::Errors(_) | Self::Pool(_) | Self::KeepStart(_) => None,
        }
    }

    /// The handle that it presents.
    pub fn lease(&mut self) -> Option<&mut Handle> {
        match self {
            Self::Stop(Stop { lease, .. })
            | Self::Connect(Connect { lease, .. })
            | Self::Restart(Restart { lease, .. })
            | Self::Renew(Renew { lease })
            | Self::Release(Release { lease, .. })
            | Self::Call(Call { lease, .. }) => lease.as_mut(),
            Self::Check(Check { lease })
            | Self::KeepStart(KeepStart { lease, .. })
            | Self::Verdict(Verdict { lease, .. })
            | Self::Errors(Errors { lease, .. }) => Some(lease),
            _ => None,
        }
    }

    /// Fails if it would let one machine choose what another runs or dials.
    pub fn check_may_travel(&mut self) -> Result<()> {
        let mut projects = Vec::from_iter(self.selector().and_then(|it| it.project.clone()));
        if let Self::Acquire(Acquire { saves: Some(_), .. })
        | Self::Restart(Restart { saves: Some(_), .. }) = self
        {
            let error =
                Code::InvalidParams.error("saves: a folder means nothing on another machine");
            return Err(error.hint("give a profile there `saves`, and select its games by label"));
        } else if let Self::Pool(Pool { auto: false, .. }) = self {
            return Err(super::no_pool_elsewhere());
        } else if let Self::Connect(Connect { port: Some(_), .. }) = self {
            let error = Code::InvalidParams.error("a port means nothing on another machine");
            return Err(error.hint("select by name or by label"));
        } else if let Self::Acquire(Acquire { needs, .. }) = self {
            projects.extend(needs.iter().filter_map(|it| it.selector.project.clone()));
        }
        projects.first().map_or(Ok(()), |path| Err(no_paths(path)))
    }
}
