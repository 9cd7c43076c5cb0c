//! Choosing instances without guessing.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Identity, Instance, InstanceId, Kind, Labels, Resource, Scope, canonical};
use crate::error::{Code, Error, Result};
use crate::platform::Process;

/// A shorter start of an id could be the name of an instance that has just ended.
const SHORTEST_PREFIX: usize = 3;

/// Which instances are meant. Unless it names an instance or a project, it is limited to the
/// project around the working directory, if there is one.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "harness", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Selector {
    /// Id or name; to connect, also a profile. Default: the connected instance
    pub(crate) instance: Option<String>,
    /// The game project's folder
    pub(crate) project: Option<PathBuf>,
    /// game, or editor to change scenes
    #[cfg_attr(feature = "harness", schemars(with = "Option<String>"))]
    pub(crate) kind: Option<Kind>,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub(crate) labels: Labels,
}

impl Selector {
    /// Any instance of the current project.
    pub fn new() -> Self {
        Self::default()
    }

    /// By id, the start of an id, a name, or the name of a pool.
    #[must_use]
    pub fn instance(self, id_or_name: impl Into<String>) -> Self {
        Self { instance: Some(id_or_name.into()), ..self }
    }

    /// By the project's folder.
    #[must_use]
    pub fn project(self, folder: impl Into<PathBuf>) -> Self {
        Self { project: Some(folder.into()), ..self }
    }

    /// Only games, or only editors.
    #[must_use]
    pub fn kind(self, kind: Kind) -> Self {
        Self { kind: Some(kind), ..self }
    }

    /// Only instances with this label. Several must all match.
    #[must_use]
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Exactly what was said, wherever it was said: for listings.
    pub(crate) fn everywhere(&self) -> Filter {
        Filter {
            instance: self.instance.clone(),
            scope: self.project.as_deref().map(|project| Scope::Project(canonical(project))),
            kind: self.kind,
            labels: self.labels.clone(),
            ..Filter::default()
        }
    }
}

/// A [`Selector`] that means the same in every process, so that it can wait in the queue.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    pub instance: Option<String>,
    pub scope: Option<Scope>,
    pub kind: Option<Kind>,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// Only this process, whatever its entries are called.
    pub process: Option<Process>,
    /// Those that the asker cannot reach, though another client may.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<Process>,
    /// Leaves out the private instances that it does not name outright.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub skips_private: bool,
    /// `instance` names no private instance outright, as it stands for a profile or a pool.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub names_shared: bool,
    /// The private instances with this label are the asker's, and match as any other does.
    pub owner_of: Option<(String, String)>,
}

/// How well a word names an instance; a better way hides the worse ones.
#[derive(PartialEq, Eq, PartialOrd, Ord, Clone, Copy)]
enum Naming {
    Id,
    Name,
    Pool,
    IdPrefix,
}

impl Filter {
    pub fn only(instance: &Instance) -> Self {
        Self { process: Some(instance.process), ..Self::default() }
    }

    /// The places in `live` of the instances that match.
    pub fn places(&self, live: &[Instance]) -> Vec<usize> {
        let naming = |it: &Instance| match &self.instance {
            Some(word) if it.answers_to(word) => Some(Naming::Id),
            _ => self.naming(it.identity()),
        };
        let fits = |it: &Instance| self.allows(it.process) && self.describes(it.identity());
        // A name that a private instance shares with one that is not means the other.
        let yields = |it: &Instance| self.instance.is_some() && self.is_not_owner_of(it.identity());
        let rank = |it: &Instance| {
            naming(it).filter(|_| fits(it)).map(|way| (way != Naming::Id, yields(it), way))
        };
        let named = || live.iter().map(rank).enumerate();
        let best = named().filter_map(|(_, naming)| naming).min();
        named().filter(|&(_, naming)| best.is_some() && naming == best).map(|(at, _)| at).collect()
    }

    pub fn select<'a>(&self, live: &'a [Instance]) -> Vec<&'a Instance> {
        self.places(live).into_iter().map(|place| &live[place]).collect()
    }

    /// Whether an instance would match if it were the only one. A better name can still hide it.
    pub fn may_match(&self, process: Process, identity: &Identity, aliases: &[InstanceId]) -> bool {
        let is_alias = |word: &str| aliases.iter().any(|alias| alias.as_str() == word);
        self.allows(process)
            && (self.naming(identity).is_some() || self.instance.as_deref().is_some_and(is_alias))
            && self.describes(identity)
    }

    /// Whether it could match `process`, of which nothing else is known.
    pub fn allows(&self, process: Process) -> bool {
        self.process.map_or(!Resource::is_key(process), |only| only == process)
            && !self.except.contains(&process)
    }

    /// Whether something that is not running now, or no longer, matches.
    pub fn admits(&self, identity: &Identity) -> bool {
        self.process.is_none() && self.naming(identity).is_some() && self.describes(identity)
    }

    /// The one instance that matches.
    pub fn one<'a>(&self, live: &'a [Instance]) -> Result<&'a Instance> {
        match self.select(live).as_slice() {
            [only] => Ok(only),
            [] => Err(self.too_few(1, live)),
            several => Err(Code::Ambiguous
                .error(format!("{} instances match{self}: {}", several.len(), roll(several)))
                .hint("name one with --instance (over MCP: `instance`), or take a lease on any")),
        }
    }

    /// The error for fewer than `wanted` matches.
    pub fn too_few(&self, wanted: usize, live: &[Instance]) -> Error {
        let message = match self.places(live).len() {
            0 => format!("no live instance matches{self}"),
            found => format!("{wanted} instances are needed, and only {found} live match{self}"),
        };
        let start = "start one with `gmcp run -- COMMAND`";
        Code::NoInstance.error(message).hint(match live {
            [] => start.into(),
            _ => format!("{start}, or choose from: {}", roll(&Vec::from_iter(live))),
        })
    }

    fn naming(&self, identity: &Identity) -> Option<Naming> {
        let Some(word) = self.instance.as_deref() else { return Some(Naming::Id) };
        let copy_of = identity.name.rsplit_once('-').filter(|(_, n)| n.parse::<u32>().is_ok());
        let starts_id = word.len() >= SHORTEST_PREFIX && identity.id.as_str().starts_with(word);
        let ways = [
            (identity.id.as_str() == word, Naming::Id),
            (identity.name == word, Naming::Name),
            (copy_of.is_some_and(|(pool, _)| pool == word), Naming::Pool),
            (starts_id, Naming::IdPrefix),
        ];
        ways.into_iter().find_map(|(holds, naming)| holds.then_some(naming))
    }

    fn describes(&self, identity: &Identity) -> bool {
        let in_scope = |scope: &Scope| scope.holds(identity.project.as_deref());
        self.scope.as_ref().is_none_or(in_scope)
            && self.kind.is_none_or(|kind| kind == identity.kind)
            && self.labels.iter().all(|(key, value)| identity.labels.get(key) == Some(value))
            && ((self.instance.is_some() && !self.names_shared) || !self.is_not_owner_of(identity))
    }

    /// Whether `identity` is private, and this has none of the labels that its owner selects by.
    fn is_not_owner_of(&self, identity: &Identity) -> bool {
        let has_label = || identity.named_by.iter().any(|key| self.labels.contains_key(key));
        let is_own = |(key, value): &(String, String)| identity.labels.get(key) == Some(value);
        self.skips_private && identity.private && !has_label() && !self.owner_of.iter().any(is_own)
    }
}

/// Each condition, after a space; nothing if there is none.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.instance.iter().try_for_each(|word| write!(f, " {word:?}"))?;
        self.process.iter().try_for_each(|process| write!(f, " pid {}", process.pid))?;
        self.kind.iter().try_for_each(|kind| write!(f, " kind {kind}"))?;
        self.labels.iter().try_for_each(|(key, value)| write!(f, " {key}={value}"))?;
        self.scope.iter().try_for_each(|scope| write!(f, " in project {scope}"))
    }
}

fn roll(instances: &[&Instance]) -> String {
    const SHOWN: usize = 32;
    let name = |it: &&Instance| match it.identity().private {
        true => format!("{it}, which is private"),
        false => it.to_string(),
    };
    let mut names: Vec<_> = instances.iter().take(SHOWN).map(name).collect();
    names.extend((instances.len() > SHOWN).then(|| "…".into()));
    names.join(", ")
}

/// Parses `KEY=VALUE`.
pub fn parse_label(text: &str) -> Result<(String, String), String> {
    match text.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
        Some((key, value)) if !key.is_empty() => Ok((key.into(), value.into())),
        _ => Err(format!("the label {text:?} is not KEY=VALUE, such as role=server")),
    }
}
