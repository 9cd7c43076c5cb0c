//! Instances as they are shown: the entry without its secret, and how each is being used.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Context, Target};
use crate::error::{Code, Error, Result};
use crate::lease::{Handle, State, Usage};
use crate::registry::{Address, Entry, Filter, Instance, InstanceId, Kind, Origin, Selector};
use crate::verdict::{self, Allowed};

/// Its value is the id of the editor.
const PLAYTEST_OF: &str = "playtest-of";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    #[serde(flatten)]
    pub entry: Entry,
    pub address: Address,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<InstanceId>,
    #[serde(flatten)]
    pub usage: Usage,
    /// A digest of the sources that it was started from, where those are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    /// Whether they have changed since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stale: Option<bool>,
    /// It has logged an error as it started, which `allow_errors` does not cover.
    #[serde(default)]
    pub broken: bool,
    /// Unless it runs on this machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

impl Context {
    /// The live instances that match.
    pub async fn listing(&self, filter: &Filter) -> Result<Vec<Listed>> {
        let mut live = self.live().await?;
        let is_meant = |it: &Instance| filter.may_match(it.process, it.identity(), &it.aliases);
        let unreachable = self.ask_the_doubtful(&mut live, is_meant).await;
        let mut usages = self.arbiter.overview(&live).await?;
        for (instance, usage) in live.iter().zip(&mut usages) {
            if unreachable.contains(&instance.process) {
                usage.state = State::Unreachable;
            }
        }
        let mut places = filter.places(&live).into_iter().peekable();
        let rows = live.into_iter().zip(usages).enumerate();
        let rows = rows.filter(|(place, _)| places.next_if_eq(place).is_some());
        let rows = Vec::from_iter(rows.map(|(_, row)| row));
        let mut rows = self.files(|context| Ok(context.rows_of(rows))).await?;
        // On a visitor's machine, these ports would be some other program's.
        for row in rows.iter_mut().filter(|_| self.settings().visitor.is_some()) {
            row.address = row.address.with_port(0);
            row.entry.endpoints.control.address = row.address;
            row.entry.endpoints.others.clear();
        }
        Ok(rows)
    }

    fn rows_of(&self, instances: Vec<(Instance, Usage)>) -> Vec<Listed> {
        // The copies of a pool share theirs.
        let mut states = HashMap::new();
        let mut build_of = |instance: &Instance| {
            let Some(Origin { watched, reading }) = self.builds.origin(instance)? else {
                return Ok(None);
            };
            let now =
                states.entry(watched.sources.clone()).or_insert_with(|| self.builds.ask(&watched));
            Ok::<_, Error>(Some((reading.build, now.clone()?.state != reading.state)))
        };
        let listed = |(instance, usage): (Instance, Usage)| {
            let unknown = |error: &_| tracing::warn!("{instance} may run an old build: {error}");
            let (build, stale) = build_of(&instance).inspect_err(unknown).ok().flatten().unzip();
            let (address, Instance { entry, aliases, .. }) = (instance.address(), instance);
            let (token, token_path, launch_token, origin) = Default::default();
            let entry = Entry { token, token_path, launch_token, origin, ..entry };
            let rules = self.settings().rules_for(&entry, &Default::default());
            let broken = Allowed::is_broken(&entry, &rules);
            Listed { entry, address, aliases, usage, build, stale, broken, host: None }
        };
        instances.into_iter().map(listed).collect()
    }

    /// One instance as it is shown.
    pub async fn listed(&self, instance: &Instance) -> Result<Listed> {
        match self.listing(&Filter::only(instance)).await?.pop() {
            Some(row) => Ok(row),
            None => Err(self.gone(instance.identity()).await),
        }
    }

    /// The one instance that `selector` means, for a command that does not have to reach it.
    pub async fn find_listed(&self, selector: &Selector) -> Result<Instance> {
        match self.find(selector).await {
            Err(unreachable) if unreachable.code == Code::Unreachable => {
                let (filters, live) = self.survey(vec![selector.clone()], None).await?;
                let listed = filters[0].one(&live).ok().filter(|it| it.is_in_doubt());
                listed.cloned().ok_or(unreachable)
            }
            found => found,
        }
    }

    /// Fails if a playtest of `editor`, which `what` would end, has a holder other than `own`.
    pub async fn spare_playtests(&self, editor: &Target, own: &str, what: &str) -> Result<()> {
        let (live, Target { instance, lease }) = (self.live().await?, editor);
        let children =
            instance.process.tree().map_err(|it| Error::system("list the processes", &it))?;
        let is_playtest = |game: &Instance| {
            let says_so = game.identity().labels.get(PLAYTEST_OF);
            game.identity().kind == Kind::Game
                && game.process != instance.process
                && (says_so.is_some_and(|id| instance.answers_to(id))
                    || children.contains(&game.process))
        };
        let mut leases = Vec::from_iter(lease.clone());
        if let Some(inherited) = &self.settings().inherited_lease {
            leases.extend(self.lease(&Handle::from(inherited.as_str())).await);
        }
        let is_own = |name: &str| name == own || leases.iter().any(|it| it.terms.holder == name);
        let usages = live.iter().zip(self.arbiter.overview(&live).await?);
        for (playtest, usage) in usages.filter(|(game, _)| is_playtest(game)) {
            if let Some(lease) = usage.lease.filter(|it| it.left_ms > 0 && !is_own(&it.holder)) {
                let holder = lease.holder;
                return Err(Code::Game("OTHERS_WORK".into())
                    .error(format!("{what} would end the playtest {playtest}, held by {holder}"))
                    .hint(r#"try again once it is released; "force": true ends it all the same"#));
            }
        }
        Ok(())
    }

    /// Removes what dead processes have left behind.
    pub async fn tidy(&self) {
        let registry = self.registry.clone();
        let tidy = move || {
            let _ = verdict::sweep(&registry);
            registry.tidy();
        };
        let _ = tokio::task::spawn_blocking(tidy).await;
        self.arbiter.tidy().await;
    }
}
