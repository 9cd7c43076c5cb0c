//! One holder of a connection, and what an agent stays with from one request to the next.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use crate::arbiter;
use crate::client::{Caller, Client, Context, Target};
use crate::error::Result;
use crate::lease::Handle;
use crate::platform::Process;
use crate::protocol::{Agent, Span};
use crate::record::Step;
use crate::registry::{Instance, InstanceId, Selector, Slot, Use};
use crate::settings::Root;
use crate::sync::lock;

pub struct Holder {
    pub client: Client,
    /// `None` for the one whose requests give no name.
    pub name: Option<String>,
    pub agent: Option<Agent>,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    /// The instance that an agent stays with.
    pub attached: Option<Instance>,
    /// That instance has ended, and is no longer expected back.
    pub is_given_up: bool,
    /// The project that it has chosen in place of the connection's.
    pub project: Option<PathBuf>,
    /// The client's folder that it has last gone along with.
    pub root: Root,
    pub has_connected: bool,
    pub has_asked_for_a_lease: bool,
    pub own_copies: Vec<Slot>,
    /// For the reply to a client on another machine: the instance that it was about, and its build.
    pub drove: Option<(InstanceId, String)>,
    /// For the reply to a replay.
    pub step: Option<Step>,
    /// For each game, the last of its errors that an agent has been told of.
    pub told_of_errors: HashMap<Process, u64>,
    /// For a shell with a name: the leases that it has from earlier commands, and where this one
    /// has gone.
    pub leases_of_name: Vec<Handle>,
    pub reached: Option<Target>,
    uses: Vec<Use>,
}

impl Holder {
    pub fn new(client: Client, name: Option<String>, agent: Option<Agent>) -> Self {
        Self { client, name, agent, state: Mutex::default() }
    }

    pub fn context(&self) -> &Context {
        &self.client.context
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn span(&self) -> Span {
        self.agent.map_or(Span::Process, |agent| agent.span)
    }

    pub fn is_read_only(&self) -> bool {
        self.agent.is_some_and(|agent| agent.read_only)
    }

    /// Of its explicit leases, lost ones too.
    pub fn handles(&self) -> Vec<Handle> {
        self.client.leases.remembered().into_iter().map(|lease| lease.terms.handle).collect()
    }

    /// Brings up to date the leases in which an instance has been restarted. False if there is
    /// none.
    pub async fn follow_restarts(&self) -> Result<bool> {
        let (context, leases, mut has_any) = (self.context(), &self.client.leases, false);
        for (old, known) in self.handles().iter().filter_map(|handle| leases.recall(handle)) {
            let lease = context.arbiter.granted(old.handle()).await?;
            let Some(lease) = lease.filter(|it| !it.processes().eq(old.processes())) else {
                continue;
            };
            let all = [context.live().await?, known].concat();
            let seated = |seat| all.iter().find(|it| it.process == seat).cloned();
            let instances = Vec::from_iter(lease.processes().filter_map(seated));
            if instances.len() == lease.instances().len() {
                leases.amend(lease, instances);
                has_any = true;
            }
        }
        Ok(has_any)
    }

    pub fn attached(&self) -> Option<Instance> {
        self.state().attached.clone()
    }

    pub fn is_attached_to(&self, instance: &Instance) -> bool {
        self.state().attached.as_ref().is_some_and(|own| own.process == instance.process)
    }

    /// Tells the supervisor of `instance`, if it has one, not to stop it under this holder.
    pub async fn use_instance(&self, instance: &Instance) -> Result<()> {
        let is_new = |_: &_| self.state().uses.iter().all(|it| it.instance != *instance.id());
        let Some(slot) = instance.entry.slot.clone().filter(is_new) else { return Ok(()) };
        // From another PID namespace, only this shows the supervisor when it has gone.
        self.context().arbiter.show_life();
        arbiter::flush().await;
        let id = instance.id().clone();
        let noted = self.context().files(move |it| it.registry.add_user(&slot, it.process, id));
        noted.await.map(|it| self.state().uses.push(it))
    }

    /// Has an agent stay with `instance` from now on.
    pub async fn attach(&self, instance: &Instance) -> Result<()> {
        if self.agent.is_none() {
            return Ok(());
        }
        self.move_to(instance);
        // One that ends with this request has nothing to lose afterwards.
        if self.span() == Span::Request { Ok(()) } else { self.use_instance(instance).await }
    }

    fn move_to(&self, instance: &Instance) {
        let mut state = self.state();
        (state.attached, state.is_given_up) = (Some(instance.clone()), false);
        state.uses.retain(|it| it.instance == *instance.id());
        self.client.leases.yield_implicit(Some(instance.process));
    }

    pub fn detach(&self) {
        let mut state = self.state();
        state.attached = None;
        state.uses.clear();
        self.client.leases.yield_implicit(None);
    }

    /// Goes to the project and the instance of `leader`, and starts in the same scene.
    pub fn follow(&self, leader: &Self) {
        self.state().project.clone_from(&leader.state().project);
        self.state().root.clone_from(&leader.state().root);
        let Some(instance) = leader.attached() else { return };
        self.move_to(&instance);
        let scene = leader.client.contact(&instance).adopt_scene(None);
        self.client.contact(&instance).adopt_scene(scene);
    }

    /// Takes the scene that is open in an editor as its own, unless it has one.
    pub async fn adopt_open_scene(&self, instance: &Instance) -> Result<Option<String>> {
        let contact = self.client.contact(instance);
        let Some(status) = contact.editor_status().await? else { return Ok(None) };
        if status.person_working {
            let news = format!("a person is working in {instance}, and agents can only read");
            self.client.notify(news);
        }
        Ok(contact.adopt_scene(status.scene))
    }

    pub fn note_reached(&self, target: &Target) {
        if self.client.caller == Caller::NamedShell {
            self.state().reached = Some(target.clone());
        }
    }

    /// `instance`, under the explicit lease that this holder has on it.
    pub fn target_of(&self, instance: Instance) -> Target {
        let mut leases = self.client.leases.remembered().into_iter();
        Target { lease: leases.find(|lease| lease.covers(instance.process)), instance }
    }

    /// Tells an agent that it has reached a project which it may not have meant.
    pub fn tell_of_crossing(&self, selector: &Selector, instance: &Instance) {
        if self.agent.is_some() && !self.is_attached_to(instance) {
            let news = self.context().crossing(selector, instance);
            news.into_iter().for_each(|news| self.client.notify(news));
        }
    }
}
