//! What a lease request asks for, in a form that means the same on any machine.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Code, Error, Result};
use crate::lease::Need;
use crate::registry::{Filter, Identity, Kind, Resource, Selector};

/// So many instances that match: one, unless it says otherwise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wish {
    pub count: Option<usize>,
    #[serde(flatten)]
    pub selector: Selector,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wants {
    pub needs: Vec<Wish>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub resources: BTreeSet<Resource>,
    /// Each game must have one of these, unless there are none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub builds: Vec<String>,
}

impl Wish {
    /// What it leaves open is taken from `shared`.
    pub(super) fn within(&self, shared: &Selector) -> Self {
        let (own, shared) = (self.selector.clone(), shared.clone());
        let selector = Selector {
            instance: own.instance.or(shared.instance),
            project: own.project.or(shared.project),
            kind: own.kind.or(shared.kind),
            labels: shared.labels.into_iter().chain(own.labels).collect(),
        };
        Self { count: self.count, selector }
    }
}

impl Wants {
    pub fn one(selector: &Selector) -> Self {
        Self { needs: vec![Wish { count: None, selector: selector.clone() }], ..Self::default() }
    }

    /// So many of each selector.
    pub fn counted(&self) -> Vec<(usize, Selector)> {
        self.needs.iter().map(|wish| (wish.count.unwrap_or(1), wish.selector.clone())).collect()
    }

    /// In any project.
    pub fn needs(&self) -> Vec<Need> {
        let need = |(count, selector): (usize, Selector)| Need {
            filter: Filter { skips_private: true, ..selector.everywhere() },
            count,
        };
        self.counted().into_iter().map(need).collect()
    }
}

impl std::fmt::Display for Wants {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let needs = self.needs().into_iter().map(|need| need.to_string());
        let all = Vec::from_iter(needs.chain(self.resources.iter().map(ToString::to_string)));
        f.write_str(&all.join(" and "))
    }
}

/// Whether a game with `build` will do for a checkout that has `builds`. One of whose sources
/// nothing is known has to be asked for, by more than being there.
pub fn accepts(builds: &[String], need: &Filter, build: Option<&str>) -> bool {
    let is_named =
        need.instance.is_some() || !need.labels.is_empty() || need.kind == Some(Kind::Editor);
    builds.is_empty() || build.map_or(is_named, |build| builds.iter().any(|own| own == build))
}

pub fn wrong_host(message: impl Into<String>) -> Error {
    Code::WrongBuild.error(message).hint(
        "copy your checkout to the host, as docs/farm.md shows, or take what it has with \
         --any-build (GMCP_ANY_BUILD=1)",
    )
}

/// A client on another machine has no working directory here to say which project it means, and
/// pools of many projects are called `tests`. So only a label may match games of several.
pub fn check_one_project<'a>(
    needs: &[Need],
    games: impl Iterator<Item = &'a Identity> + Clone,
) -> Result<()> {
    for need in needs.iter().filter(|need| need.filter.labels.is_empty()) {
        let meant = games.clone().filter(|game| need.filter.admits(game));
        let projects: BTreeSet<_> = meant.filter_map(|game| game.project.as_deref()).collect();
        if projects.len() > 1 {
            let projects = projects.iter().take(8).map(|project| project.display().to_string());
            let projects = Vec::from_iter(projects).join(", ");
            return Err(Code::Ambiguous
                .error(format!("games of several projects match: {projects}"))
                .hint("say which, by a label or by a name that only its pool has"));
        }
    }
    Ok(())
}
