//! The format of a record, which `registry_spec.md` describes: one JSON object to a line.

use std::ops::Not;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Saves;
use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::lease::Handle;
use crate::registry::{Instance, InstanceId, Kind};
use crate::wire::Episode;
use crate::{platform, text};

const VERSION: u32 = 1;
/// Larger arguments and answers are left out, but for a digest.
const LARGEST_VALUE: usize = 64 << 10;

/// It is a file's name too, and goes by the same rules as an instance's id.
pub type RecordId = InstanceId;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Record(Head),
    /// One more in a seat that has had one is a restart.
    Game(Box<Game>),
    Step(Box<Step>),
    Verdict(Outcome),
    /// The record is full, and has no later steps.
    Cut {},
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    pub version: u32,
    pub id: RecordId,
    pub holder: String,
    /// Unix seconds.
    pub at: f64,
    /// Otherwise it is a run of implicit leases.
    pub explicit: bool,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Game {
    /// Its place in the lease, from 0.
    pub seat: usize,
    pub id: InstanceId,
    pub name: String,
    pub kind: Kind,
    pub project: Option<PathBuf>,
    pub engine: Option<String>,
    /// It has gmcp's addon, and so can be stepped.
    pub addon: bool,
    pub build: Option<String>,
    pub stepped: bool,
    pub seed: Option<i64>,
    pub saves: Saves,
    /// The record of what had been done in it before.
    pub after: Option<RecordId>,
    /// What its pool had last done to it.
    pub reset: Option<Reset>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reset {
    pub command: String,
    pub args: Json,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    pub seat: usize,
    /// Unix seconds.
    pub at: f64,
    pub took_ms: f64,
    pub command: String,
    /// Null if they were too large.
    pub args: Json,
    pub scene: Option<String>,
    #[serde(skip_serializing_if = "Not::not")]
    pub mutation: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub expect_exit: bool,
    #[serde(skip_serializing_if = "Json::is_null")]
    pub data: Json,
    /// In place of data that was too large.
    pub digest: Option<String>,
    pub error: Option<Error>,
    /// The errors that the game had logged lately.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub logged: Vec<Episode>,
    pub trace: Option<Trace>,
}

/// What gmcp's addon says of a command.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Trace {
    /// The physics frames in which it began and ended.
    pub frames: [u64; 2],
    /// The file of the scene in which it began.
    pub scene: Option<String>,
    /// A digest of the game's state after it.
    pub state: Option<String>,
    /// The snapshot after it, as `{text, size}`.
    pub screen: Option<Json>,
    /// Its arguments with queries that hold in any run, in place of refs and made-up paths.
    pub args: Option<Json>,
    /// Set while it runs in step with others: the ids that its peers have drawn, in their order.
    pub peers: Option<Vec<u32>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// Unix seconds.
    pub at: f64,
    /// Also if only the test itself has.
    pub failed: bool,
    pub failures: Vec<String>,
    pub warnings: Vec<String>,
}

/// A record as it has been read.
#[derive(Clone, Debug)]
pub struct Record {
    pub head: Head,
    /// Those after the first.
    pub lines: Vec<Line>,
    /// How many could not be read, as after a full disk.
    pub damaged: usize,
}

/// A row of `gmcp records`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub id: RecordId,
    pub holder: String,
    pub commands: usize,
    /// `passed` or `failed` if it was judged; else `errors` if a step shows a fault.
    pub verdict: Option<String>,
    pub at: f64,
    /// When it was last added to.
    pub until: f64,
    pub name: String,
    pub project: Option<PathBuf>,
    pub instances: Vec<InstanceId>,
    /// Unless it is on this machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

impl Head {
    pub fn new(id: RecordId, holder: &str, explicit: bool) -> Self {
        Self { version: VERSION, id, holder: holder.into(), at: platform::unix_time(), explicit }
    }

    /// Any process with the handle arrives at it, and it does not give the handle away.
    pub fn id_of(lease: &Handle) -> RecordId {
        RecordId::digest(xxh3_64(lease.as_str().as_bytes()))
    }
}

impl Game {
    /// It reads the saves that `instance` was started with.
    pub fn of(instance: &Instance, seat: usize) -> Self {
        let (entry, identity) = (&instance.entry, instance.identity().clone());
        Self {
            seat,
            id: identity.id,
            name: identity.name,
            kind: identity.kind,
            project: identity.project,
            engine: entry.engine.clone(),
            addon: entry.is_addons_game(),
            build: entry.origin.as_ref().map(|origin| origin.reading.build.clone()),
            stepped: entry.stepped,
            seed: entry.seed,
            saves: Saves::of(entry.saves.as_ref(), entry.started_at),
            after: None,
            reset: None,
        }
    }
}

impl Step {
    /// Without what is too large to keep.
    pub fn bounded(mut self) -> Self {
        let is_large = |value: &Json| value.text().len() > LARGEST_VALUE;
        if is_large(&self.data) {
            self.digest = Some(format!("{:016x}", xxh3_64(self.data.text().as_bytes())));
            self.data = Json::default();
        }
        if is_large(&self.args) {
            self.args = Json::default();
        }
        if let Some(Trace { args, screen, .. }) = &mut self.trace {
            [args, screen].into_iter().for_each(|part| drop(part.take_if(|it| is_large(it))));
        }
        self.error.iter_mut().for_each(|it| it.message = format!("{:.4000}", it.message));
        self
    }

    /// Whether the game has logged errors, or has ended or hung instead of answering.
    pub fn shows_a_fault(&self) -> bool {
        let is_silence = |it: &Error| matches!(it.code, Code::InstanceGone | Code::OutcomeUnknown);
        !self.logged.is_empty() || self.error.as_ref().is_some_and(is_silence)
    }

    /// Those that mean the same in another run.
    pub fn lasting_args(&self) -> &Json {
        self.trace.as_ref().and_then(|trace| trace.args.as_ref()).unwrap_or(&self.args)
    }

    pub fn peers(&self) -> Option<&[u32]> {
        self.trace.as_ref()?.peers.as_deref()
    }

    pub fn frames_passed(&self) -> Option<u64> {
        self.trace.as_ref().map(|Trace { frames: [began, ended], .. }| ended.saturating_sub(*began))
    }
}

impl Record {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let refuse = |cause: &str| Code::InvalidParams.error(cause);
        let text = text::decode(bytes).unwrap_or_else(|_| text::lossy(bytes));
        let mut lines = text.lines().filter(|line| !line.trim().is_empty());
        let first = Json::parse(lines.next().unwrap_or_default()).unwrap_or_default().get("record");
        if let Some(version) = first.get("version").as_f64().filter(|&it| it > VERSION.into()) {
            let cause = format!("it has format version {version}, and this gmcp reads {VERSION}");
            return Err(refuse(&cause).hint("upgrade gmcp"));
        }
        let not_one =
            |_| refuse("it is no record").hint("`gmcp records` lists those that there are");
        let head = first.read().map_err(not_one)?;
        let (mut read, mut damaged) = (Vec::new(), 0);
        lines.for_each(|line| match serde_json::from_str(line) {
            Ok(line) => read.push(line),
            Err(_) => damaged += 1,
        });
        Ok(Self { head, lines: read, damaged })
    }

    /// The first in each seat.
    pub fn games(&self) -> Vec<&Game> {
        let mut games: Vec<&Game> = Vec::new();
        for line in &self.lines {
            if let Line::Game(game) = line
                && game.seat == games.len()
            {
                games.push(game);
            }
        }
        games
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.lines
            .iter()
            .filter_map(|it| if let Line::Step(step) = it { Some(&**step) } else { None })
    }

    pub fn is_cut(&self) -> bool {
        self.lines.iter().any(|line| matches!(line, Line::Cut {}))
    }

    /// As it would be in a file.
    pub fn text(&self) -> String {
        let head = Line::Record(self.head.clone());
        [&head].into_iter().chain(&self.lines).map(|it| format!("{}\n", Json::of(it))).collect()
    }
}
