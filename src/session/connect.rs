//! `connect`: attach to the project's game or editor, adopt it, or launch it.

use std::hash::{Hash, Hasher};
use std::path::Path;
use std::time::Duration;

use super::target::Search;
use super::wanted::{plan_for, settings_of_game};
use super::{Holder, builds, restart};
use crate::client::{Context, Errand, Place, Poll, Role, read_only};
use crate::error::{Code, FileContext, Result};
use crate::launch::Setup;
use crate::plan::{Display, Plan, Port};
use crate::platform::{FileLock, Moment, files};
use crate::protocol::{self, Connect, Connected, DEFAULT_WAIT, Progress};
use crate::registry::{Filter, Identity, Instance, Kind, Scope, Selector, Slot, frozen};
use crate::settings::{Occasion, Settings, with_defaults};
use crate::{engines, launch, text};

/// A game's first start can take far longer than a connection.
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(40);
/// The label by which a client finds its own copy.
const OWNER: &str = "owner";
const COPY_OF: &str = "copy-of";

/// One request on its way.
struct Connecting<'a> {
    holder: &'a Holder,
    request: &'a Connect,
    /// For a private copy, the id of its owner.
    owner: Option<&'a str>,
    settings: Settings,
    /// What would be launched, which matters only if nothing is found.
    plan: Result<Plan>,
    timeout: Duration,
    progress: Progress<'a>,
}

pub async fn connect(
    holder: &Holder,
    request: Connect,
    place: &Place,
    progress: Progress<'_>,
) -> Result<Connected> {
    let (client, context) = (&holder.client, holder.context());
    if request.restart {
        place.after_commands(Moment::now() + DEFAULT_WAIT, progress).await?;
    }
    let connecting = Connecting::new(holder, &request, progress).await?;
    let (instance, launched) = match request.lease.as_ref().filter(|_| request.restart) {
        Some(lease) => {
            let old = connecting.search(DEFAULT_WAIT).target(place, Some(lease)).await?;
            let new =
                restart::replace(holder, old, Setup::default(), request.force, connecting.poll())
                    .await?;
            (new.instance, true)
        }
        None => connecting.run().await?,
    };
    check_display(&request, &instance)?;
    for handle in holder.handles() {
        if context.arbiter.granted(&handle).await?.is_none() {
            drop(client.leases.forget(&handle));
        }
    }
    holder.attach(&instance).await?;
    if let Some(errors) = &instance.entry.start_errors {
        client.notify(format!("{instance} {errors}"));
    }
    place.set_role(Role::Aside);
    builds::tell_if_stale(holder, &instance).await;
    let target = holder.target_of(instance);
    let errand = Errand::new(client, &target, Moment::now(), DEFAULT_WAIT, progress);
    let commands = errand.catalog().await?.commands.clone();
    let scene = holder.adopt_open_scene(&target.instance).await?;
    let instance = Box::new(context.listed(&target.instance).await?);
    Ok(Connected { instance, launched, scene, commands })
}

/// A restart keeps the command, so only a new launch can give an instance another display.
fn check_display(request: &Connect, instance: &Instance) -> Result<()> {
    if request.display != Some(Display::Virtual) || instance.entry.display.is_some() {
        return Ok(());
    }
    let is_shared_game = instance.identity().kind == Kind::Game && !request.own;
    let own = if is_shared_game { ", or pass `own` for a copy of your own" } else { "" };
    Err(Code::InvalidParams
        .error(format!("{instance} is running already, without a virtual display"))
        .hint(format!("end it with `gmcp stop` and connect again{own}")))
}

/// The settings of the game that `selector` means, and what would be launched for it.
fn prepare(context: &Context, selector: &Selector) -> Result<(Settings, Result<Plan>)> {
    let own = context.settings();
    let given = match &selector.project {
        Some(project) => &own.read_again(Some(project), &own.working_dir)?,
        None => &*own,
    };
    let of_game = settings_of_game(given, &context.registry.list()?);
    let settings = of_game.as_deref().unwrap_or(given);
    let plan = of_game.as_ref().map_err(Clone::clone);
    let plan = plan.and_then(|it| plan_for(it, selector.instance.as_deref(), selector.kind));
    Ok((settings.clone(), plan))
}

impl<'a> Connecting<'a> {
    async fn new(holder: &'a Holder, request: &'a Connect, progress: Progress<'a>) -> Result<Self> {
        let owner = holder.client.author.as_ref().filter(|_| request.own).map(|it| it.id.as_str());
        if request.own && owner.is_none() {
            return Err(Code::InvalidParams
                .error("there is no session, so nothing says whose copy it would be")
                .hint("pass a `holder` name too"));
        }
        let selector = request.selector.clone();
        let (settings, plan) = holder.context().files(move |it| prepare(it, &selector)).await?;
        let is_virtual = request.display == Some(Display::Virtual);
        let plan = if is_virtual {
            plan.map(|it| engines::drawing_on(it, Display::Virtual))
        } else {
            plan
        };
        // Clients give up on a tool after 60 s, so only the caller's own timeout may be longer.
        let of_profile =
            plan.as_ref().ok().and_then(|plan| Some(plan.timeout?.min(LAUNCH_TIMEOUT)));
        let timeout = protocol::span(request.timeout_ms).or(of_profile);
        let timeout = timeout.or(settings.connect_timeout).unwrap_or(LAUNCH_TIMEOUT);
        Ok(Self { holder, request, owner, settings, plan, timeout, progress })
    }

    fn poll(&self) -> Poll<'a> {
        Poll::new(self.timeout, self.progress)
    }

    fn search(&self, limit: Duration) -> Search<'a> {
        let Self { holder, request, progress, .. } = *self;
        Search { holder, selector: &request.selector, until: Moment::now() + limit, progress }
    }

    /// The instance to attach to, and whether it was launched for this.
    async fn run(mut self) -> Result<(Instance, bool)> {
        if let Some(editor) = self.await_own_editor().await? {
            return Ok((editor, false));
        }
        let (holder, mut hasher) = (self.holder, std::hash::DefaultHasher::new());
        self.settings.root.hash(&mut hasher);
        // Two agents that start together must end up on one game, and neither may adopt a game
        // that the other has started and not yet published.
        let name = format!("launch-{:016x}.lock", hasher.finish());
        let (path, until) =
            (holder.context().registry.dir().join(name), Moment::now() + self.timeout);
        let mut poll = self.poll();
        let lock = loop {
            match FileLock::try_keep(&path).at("lock", &path)? {
                Some(lock) => break lock,
                None if poll.again("another client's launch of this project").await => {}
                None => return Err(frozen(&path)),
            }
        };
        // Waiting for another's launch counts against this one's time.
        self.timeout = self.timeout.min(until.left() + Duration::from_secs(1));
        let found = self.find_or_launch().await;
        files::remove(&path);
        drop(lock);
        let (instance, is_launched) = found?;
        if is_launched {
            holder.client.contact(&instance).allow_for_start(until);
            holder.use_instance(&instance).await?;
        }
        holder.tell_of_crossing(&self.request.selector, &instance);
        Ok((instance, is_launched))
    }

    async fn find_or_launch(&self) -> Result<(Instance, bool)> {
        let (Self { holder, request, .. }, mut poll) = (self, self.poll());
        let found = loop {
            let found = self.find().await;
            let awaited = match &found {
                Ok(Some(instance)) => self.upkeep_of(instance).await?,
                Err(error) if error.code != Code::NoInstance => None,
                _ if let Some(started) = self.summon().await? => return Ok((started, true)),
                _ => match self.starting().await? {
                    Some(name) => Some(format!("{name} to start")),
                    // It may have come up between the two looks.
                    None if matches!(self.find().await, Ok(Some(_))) => continue,
                    None => None,
                },
            };
            let Some(awaited) = awaited else { break found? };
            if !poll.again(&awaited).await {
                let limit = text::duration(self.timeout);
                return Err(Code::Timeout
                    .error(format!("after {limit}, this is still waiting for {awaited}"))
                    .hint("try again; `gmcp logs` shows how far it has come"));
            }
        };
        let found = match found {
            None => self.editor_in_the_way().await?,
            found => found,
        };
        match found {
            Some(instance) if !request.restart => Ok((instance, false)),
            None if holder.is_read_only() => Err(read_only("the game would have to be launched")),
            Some(old) => {
                check_display(request, &old)?;
                let old = holder.target_of(old);
                let new =
                    restart::replace(holder, old, Setup::default(), request.force, self.poll())
                        .await?;
                Ok((new.instance, true))
            }
            None => Ok((self.launch().await?, true)),
        }
    }

    /// What its supervisor is doing with `instance`, if that may be the end of it.
    async fn upkeep_of(&self, instance: &Instance) -> Result<Option<String>> {
        if instance.entry.slot.is_none() {
            return Ok(None);
        }
        // First, so that either the supervisor sees its user or this sees the supervisor's lease.
        self.holder.use_instance(instance).await?;
        let context = self.holder.context();
        let is_in_upkeep = context.arbiter.condition(instance).await?.is_in_upkeep(instance);
        let is_doomed = is_in_upkeep || context.is_dead(instance.process);
        Ok(is_doomed.then(|| format!("{instance} to be reset or replaced")))
    }

    async fn summon(&self) -> Result<Option<Instance>> {
        if self.owner.is_some() { Ok(None) } else { self.search(self.timeout).summon(false).await }
    }

    /// The name of a match that a supervisor is starting already, as between two runs in a pool.
    async fn starting(&self) -> Result<Option<String>> {
        let (context, request) = (self.holder.context(), self.request);
        if self.owner.is_some() || request.port.is_some() {
            return Ok(None);
        }
        let (filter, live) = context.filter(&request.selector).await?;
        let vacant = context.files(move |context| context.registry.vacancies(&live)).await?;
        let is_meant =
            |it: &Slot| !it.is_spare() && it.failure.is_none() && filter.admits(&it.identity);
        Ok(vacant.into_iter().find(is_meant).map(|slot| slot.identity.name))
    }

    async fn find(&self) -> Result<Option<Instance>> {
        let Self { holder, request, settings, .. } = self;
        let (context, selector) = (holder.context(), &request.selector);
        let live = context.live().await?;
        if let Some(owner) = self.owner {
            let plan = self.plan.as_ref().map_err(Clone::clone)?;
            let (kind, project) = engines::opens(plan);
            let own = Selector::new().project(project).kind(kind).label(OWNER, owner);
            let own = own.label(COPY_OF, plan.name.as_deref().unwrap_or_default()).everywhere();
            return Ok(own.select(&live).pop().cloned());
        }
        let (project, kind) = (Some(settings.root.clone()), selector.kind.unwrap_or_default());
        let unregistered = Identity { project, kind, ..Identity::named("") };
        if let Some(port) = request.port.filter(|_| selector.instance.is_none()) {
            return context.on_port(port.get(), unregistered, &live).await;
        }
        if let Some(leased) = self.search(Duration::ZERO).inherited().await? {
            return Ok(Some(leased.instance));
        }
        let is_live = |own: &Instance| live.iter().any(|it| it.process == own.process);
        let restarts_own = request.restart && *selector == Selector::new();
        if let Some(own) = holder.attached().filter(|own| restarts_own && is_live(own)) {
            return Ok(Some(own));
        }
        let (filter, mut live) = context.filter(selector).await?;
        // Its own private copy is among those that it may stay with, unless it names another.
        let with_own = Filter { skips_private: selector.instance.is_some(), ..filter.clone() };
        if let Some(own) = with_own.select(&live).into_iter().find(|it| holder.is_attached_to(it)) {
            return Ok(Some(own.clone()));
        }
        // A profile's name means a launch of it, and not somebody's private one.
        let is_profile = selector.instance.iter().any(|name| settings.profiles.contains_key(name));
        live.retain(|instance| !(is_profile && instance.identity().private));
        match filter.one(&live) {
            Err(none) if none.code == Code::NoInstance && is_profile => Ok(None),
            Err(none) if none.code == Code::NoInstance && selector.instance.is_none() => {
                // One that is registered on that port, or is being launched, is another project's.
                let is_known = live.iter().any(|it| it.address().port() == settings.game_port);
                // A game with the addon would have published itself.
                let is_strangers = is_known || engines::publishes_itself(&settings.root);
                if is_strangers || kind == Kind::Editor || Port::is_reserved(settings.game_port) {
                    return Ok(None);
                }
                context.on_port(settings.game_port, unregistered, &live).await
            }
            found => found.cloned().map(Some),
        }
    }

    /// If the client's editor has ended and is meant again, waits for it to come back: it
    /// restarts to apply a setting, and a person closes it to switch branches.
    async fn await_own_editor(&self) -> Result<Option<Instance>> {
        let Self { holder, request, .. } = *self;
        let Some(old) = holder.attached().filter(|it| holder.context().is_dead(it.process)) else {
            return Ok(None);
        };
        let (Identity { kind, project, name, private, .. }, selector) =
            (old.identity(), &request.selector);
        let Some(project) = project.as_deref().filter(|_| *kind == Kind::Editor && !private) else {
            return Ok(None);
        };
        let is_plain = selector.kind.is_none() && selector.instance.is_none();
        let opens_it = |plan| engines::opens(plan) == (Kind::Editor, project.into());
        let names_it =
            |it: &String| old.answers_to(it) || it == name || self.plan.iter().any(opens_it);
        let is_meant = selector.kind != Some(Kind::Game)
            && selector.instance.iter().all(names_it)
            && selector.project.iter().all(|it| crate::settings::scope_of(it).holds(Some(project)))
            && self.owner.is_none()
            && request.port.is_none();
        let is_expected = !holder.state().is_given_up;
        if !is_meant || !(is_expected || is_plain) {
            return Ok(None);
        }
        let limit = if is_expected { self.timeout } else { Duration::ZERO };
        if let Some(editor) = self.await_editor(project, limit, || Ok(true)).await? {
            return self.shared(editor).map(Some);
        }
        holder.state().is_given_up = true;
        Err(Code::NoInstance.error(format!("{old} has ended, and has not come back")).hint(
            r#"try again if it is still starting; `kind` "editor" launches one, and "game" the game"#,
        ))
    }

    /// The editor that is open on the folder where this would launch a second one.
    async fn editor_in_the_way(&self) -> Result<Option<Instance>> {
        let plan = self.plan.as_ref().map_err(Clone::clone)?;
        let (kind, project) = engines::opens(plan);
        if kind != Kind::Editor || plan.most_copies() > 1 {
            return Ok(None);
        }
        let is_starting = || engines::has_editor(&project);
        let (shown, limit) = (project.display(), text::duration(self.timeout));
        match self.await_editor(&project, self.timeout, is_starting).await? {
            Some(editor) => self.shared(editor).map(Some),
            None if is_starting()? => Err(Code::Timeout
                .error(format!("an editor is open on {shown}, and was not listed within {limit}"))
                .hint("try again if it is importing; otherwise have the gmcp plugin enabled")),
            None => Ok(None),
        }
    }

    /// `editor`, unless it or the one asked for is to be private.
    fn shared(&self, editor: Instance) -> Result<Instance> {
        if editor.identity().private || self.owner.is_some() {
            return Err(Code::Busy
                .error(format!("{editor} has this folder open, and two would overwrite each other"))
                .hint("work in a git worktree of your own, or pass its id to share it"));
        }
        Ok(editor)
    }

    /// An editor of `project`, waited for while `may_come` holds.
    async fn await_editor(
        &self,
        project: &Path,
        limit: Duration,
        may_come: impl Fn() -> Result<bool>,
    ) -> Result<Option<Instance>> {
        let scope = Some(Scope::Project(project.into()));
        let editors = Filter { scope, kind: Some(Kind::Editor), ..Filter::default() };
        let mut poll = Poll::new(limit, self.progress);
        loop {
            let found = editors.select(&self.holder.context().live().await?).pop().cloned();
            let awaited = format!("the editor of {}", project.display());
            if found.is_some() || !may_come()? || !poll.again(awaited).await {
                return Ok(found);
            }
        }
    }

    async fn launch(&self) -> Result<Instance> {
        let Self { holder, request, settings, progress, .. } = self;
        let is_named = self.plan.as_ref().is_ok_and(|plan| plan.name.is_some());
        let is_offered = settings.project.is_some() && (is_named || self.plan.is_err());
        if settings.visitor.is_some() && !is_offered {
            return Err(Code::NoInstance
                .error("no such game is running on that host, and it has no profile to start")
                .hint("start a game there, or give its `gmcp link` a --project with a gmcp.toml"));
        }
        let (context, mut plan) =
            (holder.context(), with_defaults(self.plan.clone()?, Occasion::Other)?);
        let is_game = engines::opens(&plan).0 == Kind::Game;
        let game_port = (is_game && self.owner.is_none()).then_some(settings.game_port);
        if let Some(owner) = self.owner {
            plan.labels.insert(OWNER.into(), owner.into());
            let profile = plan.name.take();
            plan.labels.insert(COPY_OF.into(), profile.clone().unwrap_or_default());
            // Under the profile's name, others would reach it by that.
            plan.name =
                Some(format!("{}.{}", profile.as_deref().unwrap_or("own"), text::random(4)));
            plan.private = Some(vec![OWNER.into()]);
            plan.private_data = is_game.then_some(true).or(plan.private_data);
            // One copy, which keeps its state from one lease to the next.
            (plan.count, plan.max, plan.idle_timeout, plan.reset) = (None, None, None, None);
            plan.is_for_tests = false;
        }
        plan.port = request.port.map(u16::from).or(game_port).filter(|_| plan.most_copies() == 1);
        (plan.on_demand, plan.timeout) = (true, Some(self.timeout));
        plan.owner = Some(context.process);
        progress(&format!("launching {}", plan.program().display()));
        let launched = launch::detach(context, &plan, *progress).await?;
        launched.warning.into_iter().for_each(|warning| holder.client.notify(warning.into()));
        let first = context.live().await?.into_iter().find(|it| launched.ids.contains(it.id()));
        let first = match first {
            None if plan.copies() == 0 => self.summon().await?,
            first => first,
        };
        let Some(first) = first else { return Err(context.gone(&plan.identity(1, None)).await) };
        if let Some(id) = first.entry.slot.clone().filter(|_| self.owner.is_some()) {
            let slot = context.files(move |context| context.registry.slot(&id)).await?;
            holder.state().own_copies.extend(slot);
        }
        Ok(first)
    }
}
