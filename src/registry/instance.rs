//! One process, one instance, however many entries name it.

use std::collections::HashMap;
use std::fmt;
use std::time::SystemTime;

use super::{Address, Endpoint, Entry, Identity, InstanceId, Kind, Protocol, Resource};
use crate::platform::{Listener, Process, Stamp};

/// A process that was alive when it was listed. Leases and records are kept by `process`.
#[derive(Clone, Debug)]
pub struct Instance {
    pub entry: Entry,
    pub process: Process,
    /// The ids of its other entries.
    pub aliases: Vec<InstanceId>,
    /// It is in another PID namespace and holds no lock, so only its answer shows that it lives.
    pub unproven: bool,
    /// Of the registry, when it was listed.
    pub listed: Stamp,
}

impl Instance {
    pub fn new(entry: Entry, process: Process) -> Self {
        Self { entry, process, aliases: Vec::new(), unproven: false, listed: Stamp::Unsure }
    }

    pub fn identity(&self) -> &Identity {
        &self.entry.identity
    }

    pub fn id(&self) -> &InstanceId {
        &self.entry.identity.id
    }

    pub fn control(&self) -> &Endpoint {
        &self.entry.endpoints.control
    }

    pub fn address(&self) -> Address {
        self.control().address
    }

    pub fn has_endpoint(&self) -> bool {
        self.entry.has_endpoint()
    }

    /// Whether it has to be asked before it is shown as usable, or chosen.
    pub fn is_in_doubt(&self) -> bool {
        self.unproven || self.entry.shares_network() == Some(false)
    }

    pub fn answers_to(&self, id: &str) -> bool {
        self.id().as_str() == id || self.aliases.iter().any(|alias| alias.as_str() == id)
    }

    /// Whether `word` is one of its ids, or the start of its own.
    pub fn starts_id(&self, word: &str) -> bool {
        self.answers_to(word) || self.id().as_str().starts_with(word)
    }

    /// Takes from another entry of this process whatever this one does not say.
    fn absorb(&mut self, other: Entry) {
        self.aliases.push(other.identity.id.clone());
        if self.identity().kind == Kind::default() {
            self.entry.identity.kind = other.identity.kind;
        }
        let Entry { identity, guessed, .. } = &mut self.entry;
        let is_guess = |fact| guessed.iter().any(|guess| guess == fact);
        identity.project.take_if(|_| is_guess("project") && other.identity.project.is_some());
        if is_guess("name") && !other.identity.name.is_empty() {
            identity.name.clear();
        }
        self.entry.fill_from(other);
    }
}

impl Entry {
    pub fn has_endpoint(&self) -> bool {
        self.endpoints.control.protocol != Protocol::NONE
    }

    /// Takes the control endpoint and its secret from `newer`, which describes the same process.
    pub fn move_to(&mut self, newer: &Self) {
        self.endpoints.control.clone_from(&newer.endpoints.control);
        self.token.clone_from(&newer.token);
        self.token_path = newer.token_path.clone().or(self.token_path.take());
    }

    /// Takes from `other`, which describes the same process, whatever this one does not say.
    pub fn fill_from(&mut self, other: Self) {
        let (own, theirs) = (&mut self.endpoints, other.endpoints);
        if own.control.address == theirs.control.address {
            // The process knows its own secret, and what it speaks, better than a launcher does.
            if self.token.is_none() && (other.token.is_some() || other.token_path.is_some()) {
                own.control = theirs.control;
                self.token = other.token;
                self.token_path = self.token_path.take().or(other.token_path);
            }
        } else {
            let (token, token_path) = (other.token, other.token_path);
            let endpoint = Endpoint { token, token_path, ..theirs.control };
            own.others.entry(endpoint.protocol.to_string()).or_insert(endpoint);
        }
        for (name, endpoint) in theirs.others {
            own.others.entry(name).or_insert(endpoint);
        }
        for (key, value) in other.identity.labels {
            self.identity.labels.entry(key).or_insert(value);
        }
        if self.identity.name.is_empty() {
            self.identity.name = other.identity.name;
        }
        if self.settings == Default::default() {
            self.settings = other.settings;
        }
        self.identity.project = self.identity.project.take().or(other.identity.project);
        self.engine = self.engine.take().or(other.engine);
        self.addon_version = self.addon_version.take().or(other.addon_version);
        self.errors = self.errors.or(other.errors);
        self.waits |= other.waits;
        self.start_errors = self.start_errors.take().or(other.start_errors);
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Resource::is_key(self.process) {
            true => write!(f, "the resource {}", crate::text::printable(&self.identity().name)),
            false => self.identity().fmt(f),
        }
    }
}

/// Merges the entries of each process into one instance. A supervisor's entry leads, then one
/// that can check a fence, then the oldest, so that every reader shows the same id.
pub(super) fn merge(
    mut found: Vec<Instance>,
    written_at: impl Fn(&InstanceId) -> Option<SystemTime>,
) -> Vec<Instance> {
    let rank = |it: &Instance| (it.entry.slot.is_none(), it.entry.token.is_none());
    found.sort_by(|a, b| {
        let by_age = a.entry.started_at.total_cmp(&b.entry.started_at);
        rank(a).cmp(&rank(b)).then(by_age).then_with(|| a.id().cmp(b.id()))
    });
    let mut places = HashMap::new();
    let mut merged: Vec<(Instance, Vec<Entry>)> = Vec::with_capacity(found.len());
    for instance in found {
        match *places.entry(instance.process).or_insert(merged.len()) {
            place if place < merged.len() => merged[place].1.push(instance.entry),
            _ => merged.push((instance, Vec::new())),
        }
    }
    let join = |(mut instance, others): (Instance, Vec<Entry>)| {
        if let Some(newer) = moved_to(&instance.entry, &others, &written_at) {
            instance.entry.move_to(&newer);
        }
        others.into_iter().for_each(|other| instance.absorb(other));
        instance
    };
    let mut merged: Vec<_> = merged.into_iter().map(join).collect();
    merged.sort_by_cached_key(|it| (natural(&it.identity().name), it.id().clone()));
    merged
}

/// The entry to dial in place of `leader`. A process that reloads may publish a new one, with a new
/// port or token, and leave the old behind.
fn moved_to(
    leader: &Entry,
    others: &[Entry],
    written_at: impl Fn(&InstanceId) -> Option<SystemTime>,
) -> Option<Entry> {
    let own = &leader.endpoints.control;
    let is_rival = |other: &&Entry| {
        let theirs = &other.endpoints.control;
        let has_new_token = leader.token.is_some() && other.token.is_some();
        theirs.protocol == own.protocol && (theirs.address != own.address || has_new_token)
    };
    // One that cannot be looked up is not passed over for an older entry.
    let may_listen =
        |it: &Entry| Listener::is_on(it.endpoints.control.address.port()).unwrap_or(true);
    let mut entries = Vec::from_iter(others.iter().filter(is_rival));
    if entries.is_empty() {
        return None;
    }
    entries.push(leader);
    // The best is asked first, since it is slow to learn that nothing listens on a port.
    entries.sort_by_cached_key(|entry| (entry.token.is_some(), written_at(&entry.identity.id)));
    let best = entries.iter().rfind(|entry| may_listen(entry)).or(entries.last())?;
    (best.identity.id != leader.identity.id).then(|| Entry::clone(best))
}

/// Sorts `game-2` before `game-10`.
fn natural(name: &str) -> (String, u64) {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    (stem.into(), name[stem.len()..].parse().unwrap_or(0))
}
