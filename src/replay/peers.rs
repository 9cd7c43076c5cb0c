//! The ids of multiplayer peers, which are drawn anew in each run.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::json::Json;
use crate::record::Step;

static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\d+").expect("the pattern is fixed"));

/// For each id in the record, the one that stands for it in the replay.
#[derive(Default)]
pub struct Peers(BTreeMap<String, String>);

impl Peers {
    pub fn learn(&mut self, recorded: &Step, replayed: &Step) {
        let pairs =
            recorded.peers().into_iter().flatten().zip(replayed.peers().unwrap_or_default());
        for (then, now) in pairs {
            self.0.insert(then.to_string(), now.to_string());
        }
    }

    /// `recorded`, with the replay's ids.
    pub fn translate(&self, recorded: &Step) -> Step {
        if self.0.is_empty() {
            return recorded.clone();
        }
        let now = |then: &Captures<'_>| self.0.get(&then[0]).map_or(&then[0], |it| it).to_owned();
        let translated = serde_json::from_str(&NUMBER.replace_all(Json::of(recorded).text(), now));
        translated.unwrap_or_else(|_| recorded.clone())
    }
}
