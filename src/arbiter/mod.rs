//! The only caller of the lease store: typed requests in, typed answers out.
//!
//! An [`Arbiter`] is a handle on one registry. Each request becomes a job for the process's one
//! [`worker`] thread, which does the file work, and tries again later when it meets a held lock. So
//! a caller only ever awaits, and a lock that is stuck holds up nothing that does not need it.
//!
//! A request is dropped if its caller stops waiting before it has run, except one that gives
//! something back. That can be posted from a `Drop`, and is tried until it has happened. If it
//! meets an I/O error, a caller that waits is told the cause, and the attempts go on without it.

mod worker;

use std::path::PathBuf;
use std::sync::Arc;

use worker::{Retry, SharedStore};
pub use worker::{finish, flush, is_own_thread, on_own_thread, settle};

use crate::error::{Code, Error, Result};
use crate::lease::{self, Acted, Action, Activity, Fault, Handle, Known, Lease, Lock, Operation};
use crate::lease::{Change, Condition, Demand, Outcome, Progress, Restart, Store, Usage, Waiter};
use crate::platform::{Moment, Process, Stamp};
use crate::registry::{Identity, Instance, Registry};

#[derive(Clone, Debug)]
pub struct Arbiter {
    store: Arc<SharedStore>,
    table: Arc<PathBuf>,
}

/// Instances that a caller has listed, so that a step need not list them again.
#[derive(Clone, Debug)]
pub struct Listing {
    pub instances: Arc<[Instance]>,
    /// Otherwise they are only those that the caller could be granted.
    pub is_whole: bool,
}

/// What a waiter learns from a look.
pub enum Seen {
    Progress(Progress),
    /// A frozen process keeps the table locked.
    Frozen(Error),
}

impl Arbiter {
    /// `own` is this process.
    pub fn new(registry: &Registry, own: Process) -> Self {
        Self { store: SharedStore::of(registry, own), table: lease::table_path(registry).into() }
    }

    /// Of the table: take it before a look, to see afterwards whether another would be news.
    pub fn stamp(&self) -> Stamp {
        Stamp::of(&self.table)
    }

    pub fn is_unchanged_since(&self, stamp: Stamp) -> bool {
        stamp.is_current(&self.table)
    }

    /// Joins the queue, or looks again.
    pub async fn look(&self, waiter: &Waiter, listing: &Listing) -> Result<Seen> {
        let (waiter, Listing { instances, is_whole }) = (waiter.clone(), listing.clone());
        let looked = self.store.submit(None, Retry::WhileAwaited, move |store| {
            store.show_life();
            let known = if is_whole { Known::All(&instances) } else { Known::Some(&instances) };
            match lease::look(store, &waiter, known) {
                // Apart from the worker's own errors, since a full queue is `Busy` too.
                Err(Fault::Failed(error)) => Ok(Err(error)),
                looked => Ok(Ok(Seen::Progress(looked?.0))),
            }
        });
        looked.await.unwrap_or_else(|error| match error.code {
            Code::Busy => Ok(Seen::Frozen(error)),
            _ => Err(error),
        })
    }

    /// The lease that `handle` names, as the table has it now.
    pub async fn granted(&self, handle: &Handle) -> Result<Option<Lease>> {
        let handle = handle.clone();
        self.read(move |store| Ok(store.lease(&handle)?)).await
    }

    pub async fn lease_on(&self, instance: Process) -> Result<Option<Lease>> {
        self.read(move |store| Ok(store.lease_on(instance)?)).await
    }

    /// Since when the first in the queue has waited.
    pub async fn first_waiter(&self) -> Result<Option<Moment>> {
        self.read(Store::first_waiter).await
    }

    /// Why `handle` names no lease.
    pub async fn explain_loss(&self, handle: &Handle) -> Error {
        let handle = handle.clone();
        self.read(move |store| store.explain_loss(&handle)).await.unwrap_or_else(|error| error)
    }

    /// Whether `lease` stands, once its instances are up to date and their gates are set right.
    pub async fn stands(&self, lease: &Lease) -> Result<bool> {
        let (instances, handle) = (Vec::from_iter(lease.processes()), lease.handle().clone());
        let stands = move |store: &mut Store| {
            // By its handle too, since a restart may have given it other instances.
            let look = Operation::Confirm { instances: instances.clone(), lease: handle.clone() };
            Ok(lease::step(store, &look, Known::Some(&[]))?.table.lease(&handle).is_some())
        };
        self.store.submit(Some(Lock::Table), Retry::WhileAwaited, stands).await
    }

    /// Gives up a lease or a place in the queue, whether or not the answer is awaited. That says
    /// whether there was a lease, or why the first attempt failed.
    pub fn release(&self, handle: &Handle) -> impl Future<Output = Result<bool>> + use<> {
        self.give_back(Operation::Release(handle.clone()), handle.clone())
    }

    /// [`Arbiter::release`] of what no command has run under, so that no pool resets it.
    pub fn return_unused(&self, handle: &Handle) -> impl Future<Output = Result<bool>> + use<> {
        self.give_back(Operation::Return(handle.clone()), handle.clone())
    }

    /// [`Arbiter::release`], ending the lease as the death of its holder would.
    pub fn abandon(&self, handle: &Handle) -> impl Future<Output = Result<bool>> + use<> {
        self.give_back(Operation::Abandon(handle.clone()), handle.clone())
    }

    fn give_back(
        &self,
        operation: Operation,
        handle: Handle,
    ) -> impl Future<Output = Result<bool>> + use<> {
        let step = move |store: &mut Store| match lease::step(store, &operation, Known::Some(&[])) {
            // Or each request that a read-only registry refuses would leave a job behind for ever.
            Err(Fault::Failed(_)) if !store.knows(&handle)? => Ok(false),
            outcome => Ok(outcome?.ended().any(|lease| *lease.handle() == handle)),
        };
        self.store.submit(Some(Lock::Table), Retry::UntilDone, step)
    }

    /// Frees `instance` by force, mutation included. Returns the lease that this ended, and what
    /// the next holder will be told of a mutation.
    pub async fn break_lease(
        &self,
        instance: &Instance,
        by: &str,
    ) -> Result<(Option<Lease>, Option<String>)> {
        let operation = Operation::Break { instance: instance.process, by: by.into() };
        let instance = [instance.clone()];
        let step = move |store: &mut Store| {
            let outcome = lease::step(store, &operation, Known::Some(&instance))?;
            let process = instance[0].process;
            let notice = outcome.activity.get(&process).and_then(|it| it.notice.clone());
            Ok((outcome.ended().find(|lease| lease.covers(process)).cloned(), notice))
        };
        self.store.submit(Some(Lock::Table), Retry::WhileAwaited, step).await
    }

    /// Takes one step of a restart. False if the instance is in no lease that this concerns.
    pub async fn restart(&self, step: Restart) -> Result<bool> {
        let operation = Operation::Restart(step);
        let step = move |store: &mut Store| {
            let Outcome { changes, table, .. } = lease::step(store, &operation, Known::Some(&[]))?;
            let stands = |it: &Change| matches!(it, Change::Reseated(it, _) if table.lease(it.handle()).is_some());
            Ok(changes.iter().any(stands))
        };
        self.store.submit(Some(Lock::Table), Retry::UntilDone, step).await
    }

    /// Offers an instance that has just been published to whoever waits for it.
    pub fn offer(&self, instance: &Instance) {
        let (look, instance) = (Operation::Look(vec![instance.process]), [instance.clone()]);
        let step =
            move |store: &mut Store| lease::step(store, &look, Known::Some(&instance)).map(drop);
        drop(self.store.submit(Some(Lock::Table), Retry::UntilDone, step));
    }

    /// How an instance stands now.
    pub async fn condition(&self, instance: &Instance) -> Result<Condition> {
        let (process, instance) = (instance.process, [instance.clone()]);
        let read = move |store: &mut Store| {
            // Nobody may be waiting to notice, and the replacement is best begun now.
            if store.condition(&instance[0])?.is_out_of_date {
                lease::step(store, &Operation::Look(vec![process]), Known::Some(&instance))?;
            }
            store.condition(&instance[0])
        };
        self.read(read).await
    }

    /// The spare slots that the queue calls for.
    pub async fn demand(&self) -> Result<Vec<Demand>> {
        self.read(Store::demand).await
    }

    /// Whether a request in the queue could use `coming`, which is not running now.
    pub async fn is_awaited(&self, coming: &Identity) -> Result<bool> {
        let coming = coming.clone();
        self.read(move |store| store.is_awaited(&coming)).await
    }

    /// For a supervisor, before it launches anything. Lets other PID namespaces see this process
    /// end, and begins the table, since a pooled instance that is older than that is reset.
    pub fn show_life(&self) {
        let show = |store: &mut Store| {
            store.show_life();
            lease::begin_table(store)
        };
        drop(self.store.submit(None, Retry::Briefly, show));
    }

    /// Changes one instance's activity. An [`Action::Leave`] happens whether or not it is awaited.
    pub fn act(
        &self,
        (instance, identity): (Process, &Identity),
        action: Action,
    ) -> impl Future<Output = Result<Acted>> + use<> {
        let retry =
            if matches!(action, Action::Leave(_)) { Retry::UntilDone } else { Retry::WhileAwaited };
        let identity = identity.clone();
        let act = move |store: &mut Store| {
            if matches!(action, Action::Enter(..) | Action::Adopt(_)) {
                store.show_life();
            }
            match (lease::act(store, (instance, &identity), &action), &action) {
                // As in `give_back`: a command that never entered has nothing to leave.
                (Err(Fault::Failed(error)), Action::Leave(leaving)) => {
                    let record = store.activity(instance)?;
                    let is_over = !record.has(&leaving.id);
                    is_over.then_some(Acted { outcome: Ok(None), record }).ok_or(error.into())
                }
                (acted, _) => acted,
            }
        };
        self.store.submit(Some(Lock::Record(instance)), retry, act)
    }

    /// Notes whether `instance` has just left a harmless request unanswered.
    pub fn note_silence(&self, instance: &Instance, silent: bool) {
        let (process, identity) = (instance.process, instance.identity().clone());
        let note = move |store: &mut Store| {
            if silent || store.activity(process)?.silent_at.is_some() {
                lease::act(store, (process, &identity), &Action::NoteSilence(silent))?;
            }
            Ok(())
        };
        drop(self.store.submit(None, Retry::Briefly, note));
    }

    pub async fn activity(&self, instance: Process) -> Result<Activity> {
        self.read(move |store| Ok(store.activity(instance)?)).await
    }

    /// The usage of each of `live`, which are all the instances there are. It sweeps up the dead.
    pub async fn overview(&self, live: &[Instance]) -> Result<Vec<Usage>> {
        let live = live.to_vec();
        self.read(move |store| store.overview(&live)).await
    }

    /// Each that is held, by its name, and whether its lease has no instance.
    pub async fn resources(&self) -> Result<Vec<(String, lease::Holding, bool)>> {
        self.read(Store::resources).await
    }

    /// Removes what dead clients have left behind.
    pub async fn tidy(&self) {
        let tidy = |store: &mut Store| {
            store.forget_the_dead();
            store.forget_resources();
            Ok(())
        };
        let _ = self.read(tidy).await;
    }

    /// Who keeps the table locked, in words.
    pub async fn table_locker(&self) -> String {
        let frozen = |store: &mut Store| Ok(crate::registry::frozen(&store.path_of(Lock::Table)));
        self.read(frozen).await.unwrap_or_else(|error| error).message
    }

    /// Fails, naming the process, if `lock` stays held.
    pub async fn check_lock(&self, lock: Lock) -> Result<()> {
        self.store.submit(Some(lock), Retry::WhileAwaited, move |store| store.try_lock(lock)).await
    }

    /// Has `work` done before any later command of this process can begin, without waiting for it.
    pub fn post(&self, work: impl Fn() + Send + 'static) {
        let work = move |_: &mut Store| {
            work();
            Ok(())
        };
        drop(self.store.submit(None, Retry::Briefly, work));
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl FnMut(&mut Store) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        self.store.submit(None, Retry::WhileAwaited, work).await
    }
}
