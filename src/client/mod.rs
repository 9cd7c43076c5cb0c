//! Driving an instance under a lease.
//!
//! A [`Context`] is what a whole process has in common, and a [`Client`] is one holder with its
//! memory. A request first takes its [`Place`] among the client's others. A command then finds its
//! [`Target`] ([`choose`]), gets a lease ([`acquire`]) and a [`turn`] on the instance, opens a
//! [`connection`], makes an [`editor`] ready, and goes out ([`send`]); [`call`] has these steps.
//! What a client holds, it gives back by dropping it: a [`Held`] lease, or a turn.

mod acquire;
mod call;
mod choose;
mod connection;
mod dial;
mod discover;
mod editor;
mod held;
mod invocation;
mod listing;
mod mutation;
mod nearby;
mod order;
mod orphans;
mod playtest;
mod reach;
mod scope;
mod send;
mod turn;
mod waiting;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use acquire::{Ask, AskedAs, Wait, could_deadlock};
pub use choose::Target;
pub use held::Held;
pub use invocation::{Invocation, Limit, read_only};
pub use listing::Listed;
pub use order::{Place, Role};

use crate::arbiter::Arbiter;
use crate::error::{Error, Result};
use crate::lease::{Fence, Handle, Lease, Need};
use crate::platform::{Moment, Process};
use crate::registry::{Instance, Registry};
use crate::settings::Settings;
use crate::wire::{Author, Catalog, Wire};

/// Told, in a sentence, what a slow step is waiting for.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);

/// What clients in a process have in common.
#[derive(Clone, Debug)]
pub struct Context {
    pub registry: Registry,
    pub arbiter: Arbiter,
    settings: Arc<Mutex<Arc<Settings>>>,
    pub process: Process,
    /// The repositories whose games have been looked for.
    searched: Arc<Mutex<HashSet<PathBuf>>>,
}

impl Context {
    pub fn new(registry: Registry, settings: Settings) -> Result<Self> {
        let process =
            Process::current().map_err(|it| Error::system("identify this process", &it))?;
        let arbiter = Arbiter::new(&registry, process);
        let (settings, searched) = (Arc::new(Mutex::new(settings.into())), Arc::default());
        Ok(Self { registry, arbiter, settings, process, searched })
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Changes them for this context and its clones.
    pub fn set_settings(&self, settings: Settings) {
        *self.settings.lock().unwrap_or_else(PoisonError::into_inner) = settings.into();
    }

    /// Unlike a clone, this has settings of its own.
    pub fn apart(&self) -> Self {
        Self { settings: Arc::new(Mutex::new(self.settings())), ..self.clone() }
    }

    /// Whether the death of `process` is proved.
    pub fn is_dead(&self, process: Process) -> bool {
        self.registry.is_dead(process)
    }
}

/// One client: a run of `gmcp call`, or an MCP session. Its leases end when it is dropped.
pub struct Client {
    pub context: Context,
    /// What others see as the holder.
    name: String,
    /// Whether it stays with the first instance that it reaches, as an agent's session does.
    pub attaches: bool,
    /// Whether a command may have an elastic pool start a copy.
    pub summons: bool,
    /// Set for an agent. To an editor, all other clients are one.
    pub author: Option<Author>,
    memory: Mutex<Memory>,
    arrivals: Arc<order::Arrivals>,
}

/// The connections come before the leases, so that they close before the next holder opens its own.
#[derive(Default)]
struct Memory {
    /// The instance that it stays with.
    attached: Option<Instance>,
    /// That instance has ended, and the client no longer expects it back.
    is_given_up: bool,
    instances: HashMap<Process, InstanceState>,
    /// The explicit leases that its commands use without being told. A lost one stays, so that
    /// they fail, until the client asks again.
    explicit: Vec<Held>,
    /// A request that timed out: what for, its place in the queue, and when it left.
    place: Option<(Vec<Need>, Moment, Moment)>,
    /// For its next result.
    notices: Vec<String>,
}

/// What a client keeps for one instance.
#[derive(Default)]
struct InstanceState {
    idle: Vec<Box<dyn Wire>>,
    /// A turn under it shares it, so that letting go of it never cuts a command short.
    implicit: Option<Arc<Held>>,
    /// Held while asking for `implicit`, so that parallel commands do not queue behind each other.
    asking: Arc<tokio::sync::Mutex<()>>,
    last_fence: Option<Fence>,
    scene: Option<String>,
    /// As it was listed for the last connection. Its address can move.
    dialled: Option<Instance>,
    port_checked_at: Option<Moment>,
    catalog: Option<Arc<Catalog>>,
    /// It has just been launched, and has until then for its first answer.
    starting_until: Option<Moment>,
}

impl Client {
    pub fn new(context: Context, name: &str) -> Self {
        let (memory, arrivals) = Default::default();
        Self {
            context,
            name: short(name),
            attaches: true,
            summons: true,
            author: None,
            memory,
            arrivals,
        }
    }

    /// A client named for what it is and for this process.
    pub fn unnamed(context: Context, what: &str) -> Self {
        let name = format!("{} (pid {})", short(what), context.process.pid);
        Self { name, ..Self::new(context, "") }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_state<T>(&self, of: &Instance, use_it: impl FnOnce(&mut InstanceState) -> T) -> T {
        use_it(self.memory().instances.entry(of.process).or_default())
    }

    /// Stays with `instance` from now on, and lets go of the implicit lease on any other.
    pub fn attach(&self, instance: &Instance) {
        let mut memory = self.memory();
        memory.attached = Some(instance.clone());
        memory.is_given_up = false;
        for (process, state) in &mut memory.instances {
            if *process != instance.process {
                state.implicit = None;
            }
        }
        self.forget_the_dead(&mut memory);
    }

    /// Goes to the instance that `leader` is attached to, and starts in the same scene.
    pub fn follow(&self, leader: &Self) {
        let Some(instance) = leader.attached() else { return };
        let scene = leader.with_state(&instance, |state| state.scene.clone());
        self.attach(&instance);
        self.with_state(&instance, |state| state.scene = state.scene.take().or(scene));
    }

    /// Whether it may still expect its instance to come back, if that has ended.
    pub fn has_hope(&self) -> bool {
        !self.memory().is_given_up
    }

    pub fn give_up_hope(&self) {
        self.memory().is_given_up = true;
    }

    fn forget_the_dead(&self, memory: &mut Memory) {
        memory.instances.retain(|&process, _| !self.context.is_dead(process));
    }

    /// Uses `held` for later commands on its instances, in place of any lease that was lost.
    pub fn remember(&self, held: Held) {
        let mut memory = self.memory();
        memory.explicit.retain(|old| !old.lease().processes().any(|it| held.lease().covers(it)));
        memory.explicit.push(held);
        self.forget_the_dead(&mut memory);
    }

    /// The explicit leases that it remembers, lost ones too.
    pub fn remembered(&self) -> Vec<Lease> {
        self.memory().explicit.iter().map(|held| held.lease().clone()).collect()
    }

    /// The remembered lease that `handle` names, with its instances.
    pub fn recall(&self, handle: &Handle) -> Option<(Lease, Vec<Instance>)> {
        let memory = self.memory();
        let held = memory.explicit.iter().find(|held| held.lease().handle() == handle)?;
        Some((held.lease().clone(), held.instances().to_vec()))
    }

    /// Stops using a remembered lease, and hands it over.
    pub fn forget(&self, handle: &Handle) -> Option<Held> {
        self.memory().explicit.extract_if(.., |held| held.lease().handle() == handle).next()
    }

    /// Lets go of its implicit leases, and says how many there were.
    pub fn yield_implicit(&self) -> usize {
        self.memory().instances.values_mut().filter_map(|state| state.implicit.take()).count()
    }

    /// Closes its connections and gives back its leases, as dropping it would.
    pub fn close(&self) {
        *self.memory() = Memory::default();
    }

    /// What it has not been told yet. A successful call takes these into its answer.
    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.memory().notices)
    }

    pub fn notify(&self, notice: String) {
        let notices = &mut self.memory().notices;
        if !notices.contains(&notice) {
            notices.push(notice);
        }
    }
}

/// Names are copied into small records and narrow tables.
fn short(name: &str) -> String {
    name.chars().take(100).collect()
}
