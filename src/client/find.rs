//! What a selector means here, given the working directory, the settings and the port pins.

use super::dial::no_ports;
use super::{Context, reach};
use crate::engines::{self, Pin};
use crate::error::{Code, Error, Result};
use crate::lease::{LeasedInstance, Need};
use crate::platform::{Listener, Process};
use crate::registry::{Address, Endpoint, Entry, Filter, Identity, Instance};
use crate::registry::{Protocol, Scope, Selector};
use crate::settings::{games_in, scope_of};
use crate::sync::lock;

impl Context {
    /// What `selector` means here, and the live instances. The project settings and the port pins
    /// are applied, and what cannot be reached is left out.
    pub async fn filter(&self, selector: &Selector) -> Result<(Filter, Vec<Instance>)> {
        self.filter_among(selector, None).await
    }

    /// With a `word`, the listing may lack the instances that it does not name.
    async fn filter_among(
        &self,
        selector: &Selector,
        word: Option<String>,
    ) -> Result<(Filter, Vec<Instance>)> {
        let (mut filters, mut live) = self.survey(vec![selector.clone()], word).await?;
        let mut filter = filters.remove(0);
        let applies = |pin: &Pin| selector.kind.is_none_or(|wanted| wanted == pin.kind);
        let pins: Vec<_> = self.settings().pins.iter().copied().filter(applies).collect();
        if pins.is_empty() || selector.instance.is_some() || !selector.labels.is_empty() {
            self.leave_out_unreachable(&mut [&mut filter], &mut live).await;
            return Ok((filter, live));
        }
        let mut pinned = Vec::new();
        for &pin in &pins {
            pinned.push(self.pinned(pin, &filter, &live).await);
        }
        let (found, faults): (Vec<_>, Vec<_>) = pinned.into_iter().partition(Result::is_ok);
        if found.len() > 1 {
            let variables = Vec::from_iter(pins.iter().map(|pin| pin.variable)).join(" and ");
            return Err(Code::Ambiguous
                .error(format!("both {variables} name a live instance"))
                .hint("say which with --kind or --instance"));
        }
        let first = found.into_iter().chain(faults).next().transpose()?;
        Ok((first.as_ref().map_or(filter, Filter::only), self.live().await?))
    }

    /// What a request for so many of each selector means here, and the live instances.
    pub async fn needs(&self, wanted: &[(usize, Selector)]) -> Result<(Vec<Need>, Vec<Instance>)> {
        if let [(1, selector)] = wanted {
            let (filter, live) = self.filter(selector).await?;
            return Ok((vec![Need { filter, count: 1 }], live));
        }
        let (counts, selectors): (Vec<_>, _) = wanted.iter().cloned().unzip();
        let (mut filters, mut live) = self.survey(selectors, None).await?;
        self.leave_out_unreachable(&mut Vec::from_iter(&mut filters), &mut live).await;
        let needs = filters.into_iter().zip(counts).map(|(filter, count)| Need { filter, count });
        Ok((needs.collect(), live))
    }

    /// [`Context::scoped`] for each selector, and the live instances, with those that announce
    /// themselves only inside the projects that are meant.
    pub(super) async fn survey(
        &self,
        selectors: Vec<Selector>,
        word: Option<String>,
    ) -> Result<(Vec<Filter>, Vec<Instance>)> {
        self.files(move |context| {
            let look = || {
                let live = context.registry.list_named(word.as_deref())?;
                let filters = selectors.iter().map(|it| context.scoped(it, &live));
                Ok((filters.collect::<Result<Vec<_>>>()?, live))
            };
            let seen = look()?;
            let is_new = |it: &&Filter| context.look_into(it.scope.as_ref());
            if seen.0.iter().filter(is_new).count() > 0 { look() } else { Ok(seen) }
        })
        .await
    }

    /// Has listings include what is announced in the projects that `selector` means.
    pub fn look_around(&self, selector: &Selector) {
        let named = selector.project.as_deref().map(scope_of);
        self.look_into(named.or_else(|| self.settings().scope(&[])).as_ref());
    }

    /// False if there is no new place to look.
    fn look_into(&self, scope: Option<&Scope>) -> bool {
        let settings = self.settings();
        let mut folders = vec![settings.working_dir.clone(), settings.root.clone()];
        folders.extend(scope.map(|scope| scope.root().into()));
        if let Some(Scope::Worktree(root)) = scope
            && lock(&self.searched).insert(root.clone())
        {
            folders.extend(games_in(root));
        }
        folders.retain(|it| engines::announces_in(it) && self.registry.look_in(it.into()));
        !folders.is_empty()
    }

    /// [`Context::filter`] without the pins, which name one instance. An id means the same
    /// everywhere, and a name is looked up in the current project first.
    pub fn scoped(&self, selector: &Selector, live: &[Instance]) -> Result<Filter> {
        let settings = self.settings();
        // To an agent, a profile or a pool means what it could have launched itself.
        let names_one = |word: &String| {
            let is_it = |it: &Instance| it.identity().name == *word || it.starts_id(word);
            !settings.profiles.contains_key(word) && live.iter().any(is_it)
        };
        let names_shared = settings.keeps_to_project
            && selector.instance.as_ref().is_some_and(|it| !names_one(it));
        let owner_of = settings.owner_of.clone();
        let anywhere =
            Filter { skips_private: true, names_shared, owner_of, ..selector.everywhere() };
        if let Some(project) = &selector.project {
            return Ok(Filter { scope: Some(settings.scope_of(project)), ..anywhere });
        }
        let is_id = |word: &String| live.iter().any(|instance| instance.answers_to(word));
        if selector.instance.as_ref().is_some_and(is_id) {
            return Ok(anywhere);
        }
        let at_home = Filter { scope: settings.scope(live), ..anywhere.clone() };
        Ok(match &selector.instance {
            Some(word) if at_home.scope.is_some() && self.crosses(word, &at_home, live)? => {
                anywhere
            }
            _ => at_home,
        })
    }

    /// Whether `word` is to be looked up in every project, since it means nothing in this one.
    fn crosses(&self, word: &str, at_home: &Filter, live: &[Instance]) -> Result<bool> {
        if !at_home.places(live).is_empty()
            || self.registry.slots()?.iter().any(|slot| at_home.admits(&slot.identity))
        {
            return Ok(false);
        }
        let (settings, anywhere) = (self.settings(), Filter { scope: None, ..at_home.clone() });
        let is_profile = settings.profiles.contains_key(word);
        let is_fair_game = |it: &&Instance| it.starts_id(word) || it.identity().project.is_none();
        Ok(match anywhere.select(live).as_slice() {
            [] => !is_profile && !settings.keeps_to_project,
            found => !settings.keeps_to_project || (!is_profile && found.iter().all(is_fair_game)),
        })
    }

    /// What to tell whoever has reached `instance` without having said that its project is meant.
    pub fn crossing(&self, selector: &Selector, instance: &Instance) -> Option<String> {
        let project = instance.identity().project.as_deref()?;
        let is_id = |word: &String| instance.starts_id(word);
        if selector.project.is_some() || selector.instance.as_ref().is_some_and(is_id) {
            return None;
        }
        let (settings, shown) = (self.settings(), project.display());
        match settings.scope(std::slice::from_ref(instance)) {
            Some(home) if selector.instance.is_some() && !home.holds(Some(project)) => {
                Some(format!("{instance} is in the project {shown}, and not in this one, {home}"))
            }
            None if settings.keeps_to_project && settings.visitor.is_none() => Some(format!(
                "this server runs outside any project, and {instance} is in {shown}; if that is \
                 not your game, call game_connect with `project_path`"
            )),
            _ => None,
        }
    }

    async fn pinned(
        &self,
        Pin { variable, kind, port }: Pin,
        within: &Filter,
        live: &[Instance],
    ) -> Result<Instance> {
        let project = within.scope.as_ref().map(|scope| scope.root().into());
        let unregistered = Identity { kind, project, ..Identity::named("") };
        if let Some(instance) = self.on_port(port, unregistered, live).await? {
            return Ok(instance);
        }
        let silent = format!("{variable} is {port}, where nothing listens");
        Err(match (Filter { kind: Some(kind), ..within.clone() }).select(live).first() {
            Some(other) => Code::PortMismatch
                .error(format!("{silent}, but {other} is on port {}", other.address().port()))
                .hint(format!("unset {variable}, or start the {kind} with the same value")),
            None => Code::Unreachable
                .error(silent)
                .hint(format!("start the {kind}, or unset {variable}")),
        })
    }

    /// The instance on `port`. An unregistered listener is published first, as `identity`, so that
    /// leases cover it too.
    pub async fn on_port(
        &self,
        port: u16,
        mut identity: Identity,
        live: &[Instance],
    ) -> Result<Option<Instance>> {
        let is_here = |it: &&Instance| it.entry.shares_network() != Some(false);
        // Any other endpoint with a secret is a second set of commands.
        let has_port = |it: &&Instance| {
            let seconds = it.entry.endpoints.others.values().filter(|it| it.token_path.is_some());
            seconds.chain([it.control()]).any(|endpoint| endpoint.address.port() == port)
        };
        if let Some(known) = live.iter().filter(is_here).find(has_port) {
            return Ok(Some(known.clone()));
        }
        let listeners = Listener::on(port).map_err(no_ports)?;
        let on_loopback = listeners.iter().find_map(|it| Some((it, Address::of(it)?)));
        let Some((listener, address)) = on_loopback else { return Ok(None) };
        let owner = Process::oldest_holding(std::slice::from_ref(listener));
        let Some(owner) = owner.map_err(|cause| Error::system("list the processes", &cause))?
        else {
            return Err(Code::Unreachable
                .error(format!("{address} belongs to a process that this user cannot see"))
                .hint("start the game as this user, or on another port"));
        };
        if identity.name.is_empty() {
            identity.name = format!("port-{port}");
        }
        let entry = Entry::new(identity, owner, Endpoint::new(Protocol::Ndjson, address));
        self.registry.add(entry).await.map(Some)
    }

    /// The one instance that `selector` means.
    pub async fn find(&self, selector: &Selector) -> Result<Instance> {
        let (filter, live) = self.filter_among(selector, selector.instance.clone()).await?;
        if let Ok(found) = filter.one(&live) {
            return Ok(found.clone());
        }
        self.files(move |context| {
            // The error offers every instance to choose from.
            let live = if filter.instance.is_some() { context.registry.list()? } else { live };
            filter.one(&live).cloned().map_err(|error| context.explain_lack(error, &filter, &live))
        })
        .await
    }

    /// `error`, or the reason why too little matches `filter` if there is a better one to give.
    pub fn explain_lack(&self, error: Error, filter: &Filter, live: &[Instance]) -> Error {
        let anywhere = Filter { except: Vec::new(), ..filter.clone() };
        match anywhere.select(live).into_iter().find(|it| filter.except.contains(&it.process)) {
            Some(left_out) if error.code == Code::NoInstance => reach::unreachable(left_out),
            _ => self.registry.blame_crash(error, filter),
        }
    }

    /// The instance that `seat` is, or the news of its end.
    pub async fn seated(&self, seat: &LeasedInstance, live: &[Instance]) -> Result<Instance> {
        let (identity, process) = (&seat.identity, seat.process);
        let unlisted = |how| Code::Unreachable.error(format!("{identity} {how}"));
        match live.iter().find(|instance| instance.process == process) {
            Some(instance) => Ok(instance.clone()),
            None if self.is_dead(process) => Err(self.gone(identity).await),
            None if process.is_foreign() => {
                Err(unlisted("has left the registry, and has probably ended")
                    .hint("if it is only reloading, try again; otherwise acquire a new lease"))
            }
            None => Err(unlisted("is running, but its registry entry is missing or damaged")
                .hint("try again: a publisher writes its entry again within moments")),
        }
    }

    /// The error for an instance that has ended, naming its successor if it has one.
    pub async fn gone(&self, ended: &Identity) -> Error {
        // It has ended either way: the listing only makes for a better hint.
        let live = self.live().await.unwrap_or_default();
        let follows = |it: &&Instance| {
            let Identity { name, kind, project, .. } = it.identity();
            (name, kind, project) == (&ended.name, &ended.kind, &ended.project)
        };
        let successors = live.iter().filter(follows);
        match successors.max_by(|a, b| a.entry.started_at.total_cmp(&b.entry.started_at)) {
            Some(next) => Code::InstanceGone
                .error(format!("{ended} has ended; its successor is {next}"))
                .hint(format!("connect to {} to go on; its state is not the same", next.id())),
            None => Code::InstanceGone
                .error(format!("{ended} has ended"))
                .hint("start it again and connect; `gmcp logs` shows its last output"),
        }
    }
}
