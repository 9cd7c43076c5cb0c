//! What a selector means here, given the working directory, the settings and the port pins.

use super::{Context, reach};
use crate::engines::Pin;
use crate::error::{Code, Error, Result};
use crate::lease::Need;
use crate::platform::{Listener, Process};
use crate::registry::{Address, Endpoint, Entry, Filter, Identity, Instance};
use crate::registry::{Protocol, Selector};
use crate::settings::scope_of;

impl Context {
    /// What `selector` means here: the project settings and the port pins are applied, and what
    /// cannot be reached is left out.
    pub async fn filter(&self, selector: &Selector, live: &mut Vec<Instance>) -> Result<Filter> {
        let mut filter = self.scoped_anew(selector, live)?;
        let applies = |pin: &Pin| selector.kind.is_none_or(|wanted| wanted == pin.kind);
        let pins: Vec<_> = self.settings().pins.iter().copied().filter(applies).collect();
        if pins.is_empty() || selector.instance.is_some() || !selector.labels.is_empty() {
            self.leave_out_unreachable(&mut [&mut filter], live).await;
            return Ok(filter);
        }
        let mut pinned = Vec::new();
        for &pin in &pins {
            pinned.push(self.pinned(pin, &filter, live).await);
        }
        *live = self.registry.list()?;
        let (found, faults): (Vec<_>, Vec<_>) = pinned.into_iter().partition(Result::is_ok);
        if found.len() > 1 {
            let variables = Vec::from_iter(pins.iter().map(|pin| pin.variable)).join(" and ");
            return Err(Code::Ambiguous
                .error(format!("both {variables} name a live instance"))
                .hint("say which with --kind or --instance"));
        }
        let first = found.into_iter().chain(faults).next();
        first.map_or(Ok(filter), |instance| Ok(Filter::only(&instance?)))
    }

    /// What a request for so many of each selector means here.
    pub async fn needs(
        &self,
        wanted: &[(usize, Selector)],
        live: &mut Vec<Instance>,
    ) -> Result<Vec<Need>> {
        if let [(1, selector)] = wanted {
            return Ok(vec![Need { filter: self.filter(selector, live).await?, count: 1 }]);
        }
        let mut needs = Vec::new();
        for (count, selector) in wanted {
            needs.push(Need { filter: self.scoped_anew(selector, live)?, count: *count });
        }
        let mut filters: Vec<_> = needs.iter_mut().map(|need| &mut need.filter).collect();
        self.leave_out_unreachable(&mut filters, live).await;
        Ok(needs)
    }

    /// [`Context::filter`] without the pins, which name one instance. An id means the same
    /// everywhere, and a name is looked up in the current project first.
    pub fn scoped(&self, selector: &Selector, live: &[Instance]) -> Filter {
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
            return Filter { scope: Some(settings.narrow(scope_of(project))), ..anywhere };
        }
        let is_id = |word: &String| live.iter().any(|instance| instance.answers_to(word));
        if selector.instance.as_ref().is_some_and(is_id) {
            return anywhere;
        }
        let at_home = Filter { scope: settings.scope(live), ..anywhere.clone() };
        match &selector.instance {
            Some(word) if at_home.scope.is_some() && self.crosses(word, &at_home, live) => anywhere,
            _ => at_home,
        }
    }

    /// Whether `word` is to be looked up in every project, since it means nothing in this one.
    fn crosses(&self, word: &str, at_home: &Filter, live: &[Instance]) -> bool {
        let has_slot = || self.registry.slots().iter().any(|slot| at_home.admits(&slot.identity));
        if !at_home.places(live).is_empty() || has_slot() {
            return false;
        }
        let (settings, anywhere) = (self.settings(), Filter { scope: None, ..at_home.clone() });
        let is_profile = settings.profiles.contains_key(word);
        let is_fair_game = |it: &&Instance| it.starts_id(word) || it.identity().project.is_none();
        match anywhere.select(live).as_slice() {
            [] => !is_profile && !settings.keeps_to_project,
            found => !settings.keeps_to_project || (!is_profile && found.iter().all(is_fair_game)),
        }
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
        if let Some(instance) =
            self.on_port(port, Identity { kind, project, ..Identity::named("") }, live).await?
        {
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
        let listeners =
            Listener::on(port).map_err(|cause| Error::system("list the ports", &cause))?;
        let Some((listener, address)) =
            listeners.iter().find_map(|it| Some((it, Address::of(it)?)))
        else {
            return Ok(None);
        };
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
        self.registry
            .add(Entry::new(identity, owner, Endpoint::new(Protocol::Ndjson, address)))
            .await
            .map(Some)
    }

    /// The one instance that `selector` means.
    pub async fn find(&self, selector: &Selector) -> Result<Instance> {
        let mut live = self.registry.list_named(selector.instance.as_deref())?;
        let filter = self.filter(selector, &mut live).await?;
        if let Ok(found) = filter.one(&live) {
            return Ok(found.clone());
        }
        // The error offers every instance to choose from.
        let live = if selector.instance.is_some() { self.registry.list()? } else { live };
        filter.one(&live).cloned().map_err(|error| self.explain_lack(error, &filter, &live))
    }

    /// `error`, or the reason why too little matches `filter` if there is a better one to give.
    pub fn explain_lack(&self, error: Error, filter: &Filter, live: &[Instance]) -> Error {
        let anywhere = Filter { except: Vec::new(), ..filter.clone() };
        match anywhere.select(live).into_iter().find(|it| filter.except.contains(&it.process)) {
            Some(left_out) if error.code == Code::NoInstance => reach::unreachable(left_out),
            _ => self.registry.blame_crash(error, filter),
        }
    }

    /// The instance that is `process`, or the news of its end.
    pub(super) fn seated(
        &self,
        identity: &Identity,
        process: Process,
        live: &[Instance],
    ) -> Result<Instance> {
        match live.iter().find(|instance| instance.process == process) {
            Some(instance) => Ok(instance.clone()),
            None if self.is_dead(process) => Err(self.gone(identity)),
            None if process.is_foreign() => Err(Code::Unreachable
                .error(format!("{identity} has left the registry, and has probably ended"))
                .hint("if it is only reloading, try again; otherwise acquire a new lease")),
            None => Err(Code::Unreachable
                .error(format!(
                    "{identity} is running, but its registry entry is missing or damaged"
                ))
                .hint("try again: a publisher writes its entry again within moments")),
        }
    }

    /// The error for an instance that has ended, naming its successor if it has one.
    pub fn gone(&self, ended: &Identity) -> Error {
        let live = self.registry.list().unwrap_or_default();
        let follows = |it: &&Instance| {
            let identity = it.identity();
            (&identity.name, identity.kind, &identity.project)
                == (&ended.name, ended.kind, &ended.project)
        };
        match live
            .iter()
            .filter(follows)
            .max_by(|a, b| a.entry.started_at.total_cmp(&b.entry.started_at))
        {
            Some(next) => Code::InstanceGone
                .error(format!("{ended} has ended; its successor is {next}"))
                .hint(format!("connect to {} to go on; its state is not the same", next.id())),
            None => Code::InstanceGone
                .error(format!("{ended} has ended"))
                .hint("start it again and connect; `gmcp logs` shows its last output"),
        }
    }
}
