//! `game_connect`: attach to the project's game or editor, adopt it, or launch it.

use std::hash::{Hash, Hasher};
use std::path::Path;
use std::time::Duration;

use super::control::{Force, restart};
use super::detach;
use super::wanted::{plan_for, settings_of_game};
use crate::client::{Client, Progress, read_only};
use crate::error::{Code, FileContext, Result};
use crate::plan::{Plan, Port};
use crate::platform::{FileLock, Moment, files};
use crate::registry::{Filter, Identity, Instance, Kind, Scope, Selector, Slot, frozen};
use crate::settings::Settings;
use crate::{engines, text};

/// A game's first start can take far longer than a connection.
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(40);
const POLL: Duration = Duration::from_millis(50);
/// The label by which a client finds its own copy.
pub const OWNER: &str = "owner";
const COPY_OF: &str = "copy-of";

#[derive(Clone, Debug, Default)]
pub struct Connect {
    pub selector: Selector,
    /// Asks for a private copy, and is its owner's id.
    pub owner: Option<String>,
    pub restart: bool,
    pub force: Force,
    pub port: Option<u16>,
    pub timeout: Option<Duration>,
    /// Nothing may be launched or stopped.
    pub read_only: bool,
}

/// One request on its way.
struct Connecting<'a> {
    client: &'a Client,
    request: &'a Connect,
    settings: &'a Settings,
    /// What would be launched, which matters only if nothing is found.
    plan: Result<Plan>,
    timeout: Duration,
    progress: Progress<'a>,
}

/// The instance to attach to, and whether it was launched for this.
pub async fn connect(
    client: &Client,
    request: &Connect,
    progress: Progress<'_>,
) -> Result<(Instance, bool)> {
    let (context, selector, own) = (&client.context, &request.selector, client.context.settings());
    let given = match &selector.project {
        Some(project) => &own.read_again(Some(project), &own.working_dir)?,
        None => &*own,
    };
    let of_game = settings_of_game(given, &context.registry.list()?);
    let settings = of_game.as_deref().unwrap_or(given);
    let plan = of_game.as_ref().map_err(Clone::clone);
    let plan = plan.and_then(|it| plan_for(it, selector.instance.as_deref(), selector.kind));
    // Clients give up on a tool after 60 s, so only the caller's own timeout may be longer.
    let of_profile = plan.as_ref().ok().and_then(|plan| Some(plan.timeout?.min(LAUNCH_TIMEOUT)));
    let timeout =
        request.timeout.or(of_profile).or(settings.connect_timeout).unwrap_or(LAUNCH_TIMEOUT);
    let mut connecting = Connecting { client, request, settings, plan, timeout, progress };
    if let Some(editor) = connecting.await_own_editor().await? {
        return Ok((editor, false));
    }
    let mut hasher = std::hash::DefaultHasher::new();
    settings.root.hash(&mut hasher);
    // Two agents that start together must end up on one game, and neither may adopt a game that
    // the other has started and not yet published.
    let path = context.registry.dir().join(format!("launch-{:016x}.lock", hasher.finish()));
    let until = Moment::now() + timeout;
    let lock = wait_for_lock(&path, until, progress).await?;
    // Waiting for another's launch counts against this one's time.
    connecting.timeout = timeout.min(until.left() + Duration::from_secs(1));
    let found = connecting.find_or_launch().await;
    if let Ok((instance, is_launched)) = &found {
        if *is_launched {
            client.allow_for_start(instance, until);
        }
        instance.entry.slot.iter().for_each(|it| context.registry.add_user(it, context.process));
        client.tell_of_crossing(selector, instance);
    }
    files::remove(&path);
    drop(lock);
    found
}

impl Connecting<'_> {
    async fn find_or_launch(&self) -> Result<(Instance, bool)> {
        let Self { client, request, timeout, progress, .. } = *self;
        let mut found = self.find().await;
        let is_lacking =
            found.as_ref().map_or_else(|it| it.code == Code::NoInstance, Option::is_none);
        if is_lacking {
            if let Some(started) = self.summon().await? {
                return Ok((started, true));
            }
            self.await_starts().await?;
            found = self.find().await;
        }
        let found = match found? {
            None => self.editor_in_the_way().await?,
            found => found,
        };
        match found {
            Some(instance) if !request.restart => Ok((instance, false)),
            _ if request.read_only => Err(read_only("the game would have to be launched")),
            Some(old) => Ok((restart(client, old, request.force, timeout, progress).await?, true)),
            None => Ok((self.launch().await?, true)),
        }
    }

    async fn summon(&self) -> Result<Option<Instance>> {
        let Self { client, request, timeout, progress, .. } = *self;
        if request.owner.is_some() {
            return Ok(None);
        }
        client.summon(&request.selector, Moment::now() + timeout, progress).await
    }

    /// Waits for what a supervisor is starting already, as between two runs in a pool.
    async fn await_starts(&self) -> Result<()> {
        let Self { client, request, timeout, progress, .. } = *self;
        if request.owner.is_some() || request.port.is_some() {
            return Ok(());
        }
        let (context, until, mut is_told) = (&client.context, Moment::now() + timeout, false);
        loop {
            let mut live = context.registry.list()?;
            let vacant = context.registry.vacancies(&live);
            let filter = context.filter(&request.selector, &mut live).await?;
            let is_meant =
                |it: &&Slot| !it.is_spare() && it.failure.is_none() && filter.admits(&it.identity);
            let Some(Slot { identity: Identity { name, .. }, .. }) = vacant.iter().find(is_meant)
            else {
                return Ok(());
            };
            if until <= Moment::now() {
                return Err(Code::Timeout
                    .error(format!("{name} is still starting after {}", text::duration(timeout)))
                    .hint("try again; `gmcp logs` shows how far it has come"));
            }
            if !std::mem::replace(&mut is_told, true) {
                progress(&format!("waiting for {name} to start"));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn find(&self) -> Result<Option<Instance>> {
        let Self { client, request, settings, .. } = *self;
        let (context, selector) = (&client.context, &request.selector);
        let mut live = context.registry.list()?;
        if let Some(owner) = &request.owner {
            let plan = self.plan.as_ref().map_err(Clone::clone)?;
            let (kind, project) = engines::opens(plan);
            let own = Selector::new().project(project).kind(kind).label(OWNER, owner);
            let own = own.label(COPY_OF, plan.name.as_deref().unwrap_or_default()).everywhere();
            return Ok(own.select(&live).pop().cloned());
        }
        let (project, kind) = (Some(settings.root.clone()), selector.kind.unwrap_or_default());
        let unregistered = Identity { project, kind, ..Identity::named("") };
        if let Some(port) = request.port.filter(|_| selector.instance.is_none()) {
            return context.on_port(port, unregistered, &live).await;
        }
        if let Some(leased) = client.inherited(selector, Moment::now()).await? {
            return Ok(Some(leased.instance));
        }
        let is_live = |own: &Instance| live.iter().any(|it| it.process == own.process);
        let restarts_own = request.restart && *selector == Selector::new();
        if let Some(own) = client.attached().filter(|own| restarts_own && is_live(own)) {
            return Ok(Some(own));
        }
        let filter = context.filter(selector, &mut live).await?;
        // Its own private copy is among those that it may stay with, unless it names another.
        let with_own = Filter { skips_private: selector.instance.is_some(), ..filter.clone() };
        let is_own =
            |it: &&Instance| client.attached().is_some_and(|own| own.process == it.process);
        if let Some(own) = with_own.select(&live).into_iter().find(is_own) {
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
                if is_known || kind == Kind::Editor || Port::is_reserved(settings.game_port) {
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
        let Self { client, request, .. } = *self;
        let Some(old) = client.attached().filter(|it| client.context.is_dead(it.process)) else {
            return Ok(None);
        };
        let (Identity { kind, project, name, private, .. }, selector) =
            (old.identity(), &request.selector);
        let Some(project) = project.as_deref().filter(|_| *kind == Kind::Editor && !private) else {
            return Ok(None);
        };
        let is_plain = selector.kind.is_none() && selector.instance.is_none();
        let is_its_profile = self
            .plan
            .as_ref()
            .is_ok_and(|plan| engines::opens(plan) == (Kind::Editor, project.into()));
        let is_meant = selector.kind != Some(Kind::Game)
            && selector
                .instance
                .iter()
                .all(|it| old.answers_to(it) || it == name || is_its_profile)
            && selector.project.iter().all(|it| crate::settings::scope_of(it).holds(Some(project)))
            && request.owner.is_none()
            && request.port.is_none();
        if !is_meant || !(client.has_hope() || is_plain) {
            return Ok(None);
        }
        let limit = if client.has_hope() { self.timeout } else { Duration::ZERO };
        if let Some(editor) = self.await_editor(project, limit, || Ok(true)).await? {
            return self.shared(editor).map(Some);
        }
        client.give_up_hope();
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
        let shown = project.display();
        match self.await_editor(&project, self.timeout, is_starting).await? {
            Some(editor) => self.shared(editor).map(Some),
            None if is_starting()? => Err(Code::Timeout
                .error(format!(
                    "an editor is open on {shown}, and was not listed within {}",
                    text::duration(self.timeout)
                ))
                .hint(
                    "try again if it is importing; otherwise have the gmcp plugin enabled in it",
                )),
            None => Ok(None),
        }
    }

    /// `editor`, unless it or the one asked for is to be private.
    fn shared(&self, editor: Instance) -> Result<Instance> {
        if editor.identity().private || self.request.owner.is_some() {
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
        let (until, mut is_told) = (Moment::now() + limit, false);
        loop {
            let live = self.client.context.registry.list()?;
            let found = editors.select(&live).pop();
            if found.is_some() || until <= Moment::now() || !may_come()? {
                return Ok(found.cloned());
            }
            if !std::mem::replace(&mut is_told, true) {
                (self.progress)(&format!("waiting for the editor of {}", project.display()));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn launch(&self) -> Result<Instance> {
        let Self { client, request, settings, progress, .. } = *self;
        let is_named = self.plan.as_ref().is_ok_and(|plan| plan.name.is_some());
        let is_offered = settings.project.is_some() && (is_named || self.plan.is_err());
        if settings.visitor.is_some() && !is_offered {
            return Err(Code::NoInstance
                .error("no such game is running on that host, and it has no profile to start")
                .hint("start a game there, or give its `gmcp link` a --project with a gmcp.toml"));
        }
        let (context, mut plan) = (&client.context, self.plan.clone()?.checked()?);
        let is_game = engines::opens(&plan).0 == Kind::Game;
        let game_port = (is_game && request.owner.is_none()).then_some(settings.game_port);
        if let Some(owner) = &request.owner {
            plan.labels.insert(OWNER.into(), owner.clone());
            let profile = plan.name.take();
            plan.labels.insert(COPY_OF.into(), profile.clone().unwrap_or_default());
            plan = Plan {
                // Under the profile's name, others would reach it by that.
                name: Some(format!("{}.{}", profile.as_deref().unwrap_or("own"), text::random(4))),
                private: Some(vec![OWNER.into()]),
                private_data: is_game || plan.private_data,
                // One copy, which keeps its state from one lease to the next.
                count: None,
                max: None,
                idle_timeout: None,
                reset: None,
                ..plan
            };
        }
        plan.port = request.port.or(game_port).filter(|_| plan.most_copies() == 1);
        (plan.on_demand, plan.timeout) = (true, Some(self.timeout));
        plan.owner = Some(context.process);
        progress(&format!("launching {}", plan.program().display()));
        let launched = detach(context, &plan, progress).await?;
        launched.warning.into_iter().for_each(|warning| client.notify(warning.into()));
        let first = context.registry.list()?.into_iter().find(|it| launched.ids.contains(it.id()));
        let first = match first {
            None if plan.copies() == 0 => self.summon().await?,
            first => first,
        };
        first.ok_or_else(|| context.gone(&plan.identity(1, None)))
    }
}

async fn wait_for_lock(path: &Path, until: Moment, progress: Progress<'_>) -> Result<FileLock> {
    let mut told = false;
    loop {
        match FileLock::try_keep(path).at("lock", path)? {
            Some(lock) => return Ok(lock),
            None if until <= Moment::now() => return Err(frozen(path)),
            None => {}
        }
        if !std::mem::replace(&mut told, true) {
            progress("waiting for another client's launch of this project");
        }
        tokio::time::sleep(POLL).await;
    }
}
