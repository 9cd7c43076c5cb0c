//! The sources of a game, with a digest of each.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::platform::Moment;
use crate::registry::Reading;
use crate::text;

/// By path, from the root and with `/` on every system.
type Digests = BTreeMap<String, u64>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Manifest {
    pub shared: Digests,
    /// What each machine makes or installs for itself.
    #[serde(default)]
    pub local: Digests,
}

impl Manifest {
    pub fn reading(&self, at: Moment) -> Reading {
        Reading { build: digest_of(&self.shared), state: digest_of(self), at }
    }

    /// What has happened to its files since, on one machine.
    pub fn change_to(&self, now: &Self) -> Option<String> {
        let words = ["has changed", "was deleted", "was added"];
        tell(&self.shared, &now.shared, words).or_else(|| tell(&self.local, &now.local, words))
    }

    /// How the files on another machine differ from these.
    pub fn difference_from(&self, there: &Self) -> Option<String> {
        tell(&self.shared, &there.shared, ["differs", "is missing there", "is only there"])
    }
}

/// Names one file, and counts the rest. A file that both have says the most.
fn tell(
    one: &Digests,
    other: &Digests,
    [unlike, only_one, only_other]: [&str; 3],
) -> Option<String> {
    let changed = one.iter().filter(|(path, own)| other.get(*path).is_some_and(|it| it != *own));
    let lacking = |of: &Digests, path: &String| !of.contains_key(path);
    let mut all = (changed.map(|(path, _)| (path, unlike)))
        .chain(one.keys().filter(|it| lacking(other, it)).map(|path| (path, only_one)))
        .chain(other.keys().filter(|it| lacking(one, it)).map(|path| (path, only_other)));
    let (path, how) = all.next()?;
    let path = text::printable(path);
    Some(match all.count() {
        0 => format!("{path} {how}"),
        more => format!("{path} {how} (and {more} more)"),
    })
}

pub fn digest_of(value: &impl Serialize) -> String {
    format!("{:016x}", xxh3_64(crate::json::Json::of(value).text().as_bytes()))
}
