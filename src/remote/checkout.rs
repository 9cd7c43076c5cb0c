//! The builds of the client's own checkout, with which those on other machines are compared.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::build::Manifest;
use crate::client::Context;
use crate::engines;
use crate::error::Result;
use crate::protocol::SourceList;
use crate::registry::{Scope, Sources};
use crate::settings::{Settings, games_in};
use crate::text;

/// Of one repository.
const MOST_GAMES: usize = 20;

/// The files of each game that could be started here, by build.
#[derive(Default)]
pub struct Checkout(BTreeMap<String, Arc<Manifest>>);

impl Checkout {
    /// Empty outside a project.
    pub fn read(context: &Context, sources: &[Sources]) -> Result<Self> {
        let read = sources.iter().map(|it| context.builds.read(it)).collect::<Result<Vec<_>>>()?;
        let known = read.into_iter().filter(|(_, manifest)| !manifest.shared.is_empty());
        Ok(Self(known.map(|(reading, manifest)| (reading.build, manifest)).collect()))
    }

    /// Those of the project's games, and of each of their profiles.
    pub fn sources(settings: &Settings) -> Result<Vec<Sources>> {
        let mut projects = vec![settings.clone()];
        if let Some(Scope::Worktree(root)) = settings.scope(&[]) {
            for game in games_in(&root).take(MOST_GAMES) {
                projects.push(settings.read_again(Some(&game), &settings.working_dir)?);
            }
        }
        let mut all = Vec::new();
        for project in &projects {
            let plans = project.profiles.iter().map(|(name, it)| project.plan_of(name, it));
            all.extend(plans.filter_map(|plan| engines::sources(&plan)));
            all.extend(engines::sources_in(&project.root));
        }
        Ok(all)
    }

    pub fn builds(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    pub fn would_refuse(&self, build: &str) -> bool {
        !self.0.is_empty() && !self.0.contains_key(build)
    }

    /// How a game on `host` differs from the game here that is most like it.
    pub fn difference(&self, host: &str, there: &SourceList) -> String {
        let theirs = &there.manifest.shared;
        let alike = |own: &&Arc<Manifest>| {
            own.shared.iter().filter(|(path, it)| theirs.get(*path) == Some(it)).count()
        };
        let difference =
            self.0.values().max_by_key(alike).and_then(|it| it.difference_from(&there.manifest));
        let difference =
            difference.unwrap_or("its sources there have changed since it started".into());
        let (name, project) = (&there.name, there.project.display());
        text::printable(&format!(
            "{name} on {host}, from {project}, has another build: {difference}"
        ))
    }
}
