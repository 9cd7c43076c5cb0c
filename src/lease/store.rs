//! The [`Storage`] that every process shares: files in the registry, under kernel locks.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use super::activity::Activity;
use super::condition::Condition;
use super::demand::{Demand, demand};
use super::record::{self, LockedRecord};
use super::step::begin_table;
use super::storage::{Fault, Lock, Storage};
use super::table::{Handle, Lease, Purpose, Table, Waiter};
use super::table_file::TableFile;
use crate::error::{Code, Error, FileContext, Result};
use crate::platform::{BellPort, FileLock, Life, LifeLock, Moment, Probe, Process, files};
use crate::registry::{self, Cause, Event, EventKind, Identity, Instance, Record, Registry};
use crate::registry::{Resource, warn_skipped};

/// How long a record stays locked before steps go on without it.
const FROZEN_AFTER: Duration = Duration::from_millis(50);
/// So many files of processes are a reason to remove those that nothing needs.
const MANY_PROCESSES: usize = 256;

#[derive(Debug)]
pub struct Store {
    pub(super) registry: Registry,
    own: Process,
    file: TableFile,
    life_lock: Option<LifeLock>,
    /// Since when every attempt to lock a record has failed.
    locked_since: HashMap<Process, Moment>,
}

impl Store {
    /// `own` is this process.
    pub fn new(registry: Registry, own: Process) -> Self {
        let (file, locked_since) = (TableFile::new(&registry), HashMap::new());
        Self { registry, own, file, life_lock: None, locked_since }
    }

    pub fn path_of(&self, lock: Lock) -> PathBuf {
        match lock {
            Lock::Table => self.registry.dir().join("leases.lock"),
            Lock::Record(instance) => self.registry.record(Record::Activity, instance),
        }
    }

    /// Lets clients in other PID namespaces see this process die. Without it they wait for the TTL.
    pub fn show_life(&mut self) {
        if self.life_lock.as_ref().is_some_and(LifeLock::is_in_place) {
            return;
        }
        let folder = self.registry.processes_dir();
        let taken = LifeLock::take(&folder, self.own);
        self.life_lock =
            taken.inspect_err(|it| tracing::debug!("no life lock: {it}")).ok().flatten();
        if files::list(&folder).is_ok_and(|all| all.len() > MANY_PROCESSES) {
            self.forget_the_dead();
        }
    }

    /// Removes the proofs of death that are old, and that no lease or waiter depends on.
    pub fn forget_the_dead(&mut self) {
        let mut paths = files::list(&self.registry.processes_dir()).unwrap_or_default();
        paths.retain(|it| registry::is_stale(it) && matches!(FileLock::probe(it), Ok(Probe::Free)));
        if paths.is_empty() || self.file.read().is_err() {
            return;
        }
        let Table { leases, queue, .. } = self.file.table();
        let of_leases = leases.iter().flat_map(|it| it.processes().chain(it.terms.tied_to));
        let of_waiters =
            queue.iter().flat_map(|it| it.terms.tied_to.into_iter().chain([it.process]));
        let named: BTreeSet<Process> = of_leases.chain(of_waiters).collect();
        for path in paths {
            if registry::process_of(&path).is_none_or(|process| !named.contains(&process)) {
                files::remove(&path);
            }
        }
    }

    /// Removes the records of the resources that nobody holds or waits for.
    pub fn forget_resources(&mut self) {
        let mut recorded = self.registry.recorded(Record::Activity);
        recorded.retain(|&process| Resource::is_key(process));
        if recorded.is_empty() || self.file.read().is_err() {
            return;
        }
        let table = self.file.table();
        let wanted = table.queue.iter().flat_map(Waiter::resources);
        let wanted: BTreeSet<_> = wanted.map(|resource| resource.key()).collect();
        recorded.retain(|key| !wanted.contains(key) && table.lease_on(*key).is_none());
        recorded.into_iter().for_each(|key| files::remove(&self.path_of(Lock::Record(key))));
    }

    /// The lease that `handle` names, as the table has it now.
    pub fn lease(&mut self, handle: &Handle) -> Result<Option<Lease>> {
        self.file.read()?;
        Ok(self.file.table().lease(handle).cloned())
    }

    pub fn lease_on(&mut self, instance: Process) -> Result<Option<Lease>> {
        self.file.read()?;
        Ok(self.file.table().lease_on(instance).cloned())
    }

    /// Whether `handle` names a lease or a waiter.
    pub fn knows(&mut self, handle: &Handle) -> Result<bool> {
        Ok(self.lease(handle)?.is_some() || self.file.table().place_of(handle).is_some())
    }

    /// Why `handle` names no lease, as far as the journal remembers.
    pub fn explain_loss(&mut self, handle: &Handle) -> Result<Error, Fault> {
        let tag = Some(handle.tag());
        let is_end = |event: &Event| matches!(event.event, EventKind::Loss | EventKind::Release);
        let find = |store: &Self| {
            let events = store.registry.read_journal().read();
            events.into_iter().rfind(|event| event.lease == tag && is_end(event))
        };
        let mut end = find(self);
        if end.is_none() {
            // A step writes the journal after the table, and only then lets go of the lock.
            if let Err(locked @ Fault::Locked(_)) = self.lock_table() {
                return Err(locked);
            }
            end = find(self);
        }
        let Some(Event { instance: Some(instance), cause, detail: Some(why), .. }) = end else {
            return Ok(Code::LeaseLost
                .error(format!("no lease in {} has this handle", self.registry.dir().display()))
                .hint("check the handle, or acquire a new lease"));
        };
        let error = match cause {
            Some(Cause::InstanceEnded) => {
                Code::InstanceGone.error(format!("{instance} has ended, and its lease with it"))
            }
            _ => Code::LeaseLost.error(format!("the lease on {instance} is over: {why}")),
        };
        Ok(error.hint("acquire a new lease; the game may have changed since"))
    }

    /// Reads the table, and replaces it if it is damaged, which ends every lease. Returns how.
    pub(super) fn repair_table(&mut self) -> Result<Option<String>, Fault> {
        self.file.read()?;
        let Some(damage) = self.file.damage.clone() else { return Ok(None) };
        begin_table(self).map(|()| Some(damage))
    }

    /// Fails for a damaged table, which says nothing of who waits: they have yet to join again.
    fn read_intact_table(&mut self) -> Result<(), Fault> {
        let Some(damage) = self.repair_table()? else { return Ok(()) };
        let message = format!("the lease table was damaged, and has been replaced: {damage}");
        Err(Code::IoError.error(message).hint("try again").into())
    }

    pub fn condition(&mut self, instance: &Instance) -> Result<Condition, Fault> {
        self.read_intact_table()?;
        let (table, activity) = (self.file.table(), self.activity(instance.process)?);
        let is_dead = |process| self.is_dead(process);
        Ok(Condition::of(instance, table, &activity, Moment::now(), &is_dead))
    }

    /// The spare slots that the queue calls for.
    pub fn demand(&mut self) -> Result<Vec<Demand>, Fault> {
        self.read_intact_table()?;
        let table = self.file.table();
        if table.queue.is_empty() {
            return Ok(Vec::new());
        }
        let live = self.registry.list()?;
        let mut vacant = self.registry.vacancies(&live)?;
        vacant.retain(|slot| slot.refills);
        let mut ready = BTreeSet::new();
        for process in live.iter().map(|instance| instance.process) {
            let is_ready = match table.lease_on(process) {
                Some(lease) => lease.terms.purpose == Purpose::Maintenance,
                None => {
                    let activity = self.activity(process)?;
                    activity.mutation().is_none() && activity.silent_at.is_none()
                }
            };
            ready.extend(is_ready.then_some(process));
        }
        Ok(demand(self.waiters(), &live, &vacant, |instance| ready.contains(&instance.process)))
    }

    /// Whether a request in the queue could use `coming`, which is not running now.
    pub fn is_awaited(&mut self, coming: &Identity) -> Result<bool, Fault> {
        self.read_intact_table()?;
        Ok(self.waiters().flat_map(Waiter::instance_needs).any(|need| need.filter.admits(coming)))
    }

    /// The queue as last read, without those who have died or given up.
    fn waiters(&self) -> impl Iterator<Item = &Waiter> {
        let now = Moment::now();
        let waits =
            move |it: &&Waiter| it.until.is_none_or(|at| now < at) && !self.is_dead(it.process);
        self.file.table().queue.iter().filter(waits)
    }

    /// The record as time and death have left it, for display: nothing is created or written.
    pub fn activity(&self, instance: Process) -> Result<Activity> {
        let path = self.path_of(Lock::Record(instance));
        // A write is over in microseconds.
        let read = (0..3).find_map(|_| record::peek(&path).transpose()).transpose()?;
        let mut activity = read.unwrap_or_else(|| self.lost_record(instance));
        activity.expire(Moment::now(), &|process| self.is_dead(process));
        Ok(activity)
    }

    fn lost_record(&self, instance: Process) -> Activity {
        // A resource runs no commands, and could not be asked about one.
        match Resource::is_key(instance) {
            true => Activity { active_at: Moment::now(), ..Activity::default() },
            false => Activity::lost(Moment::now(), self.own),
        }
    }

    /// Fails with [`Fault::Locked`] if `lock` is held.
    pub fn try_lock(&mut self, lock: Lock) -> Result<(), Fault> {
        let path = self.path_of(lock);
        let exists = path.try_exists().at("examine", &path)?;
        if exists && FileLock::try_take(&path).at("lock", &path)?.is_none() {
            return Err(Fault::Locked(lock));
        }
        Ok(())
    }
}

impl Storage for Store {
    type TableLock = FileLock;
    type RecordLock = LockedRecord;

    fn now(&self) -> Moment {
        Moment::now()
    }

    fn published_at(&self, instance: &Instance) -> Moment {
        Moment::of_date(instance.entry.started_at)
    }

    fn is_dead(&self, process: Process) -> bool {
        process != self.own && self.registry.is_dead(process)
    }

    fn list(&self) -> Result<Vec<Instance>, Fault> {
        Ok(self.registry.list()?)
    }

    fn coming(&self, live: &[Instance]) -> Result<Vec<Identity>, Fault> {
        Ok(self.registry.coming(live)?)
    }

    fn read_table(&mut self) -> Result<(), Fault> {
        Ok(self.file.read()?)
    }

    fn table(&self) -> &Table {
        self.file.table()
    }

    fn lock_table(&mut self) -> Result<FileLock, Fault> {
        let path = self.path_of(Lock::Table);
        FileLock::try_take(&path).at("lock", &path)?.ok_or(Fault::Locked(Lock::Table))
    }

    fn write_table(
        &mut self,
        lock: &FileLock,
        change: impl FnOnce(&mut Table),
    ) -> Result<(), Fault> {
        if !lock.is_at(&self.path_of(Lock::Table)) {
            // The folder was deleted under us, and another process may be granting from a new one.
            return Err(Fault::Raced);
        }
        Ok(self.file.write(change)?)
    }

    fn read_record(&mut self, instance: Process) -> Result<Option<Activity>, Fault> {
        let locked_since = self.locked_since.get(&instance);
        let seems_frozen = locked_since.is_some_and(|&since| since + FROZEN_AFTER < Moment::now());
        if !seems_frozen && let Some(record) = record::peek(&self.path_of(Lock::Record(instance)))?
        {
            return Ok(Some(record));
        }
        match self.lock_record(instance) {
            Err(Fault::Locked(_)) if seems_frozen => Ok(None),
            locked => Ok(Some(locked?.1)),
        }
    }

    fn lock_record(&mut self, instance: Process) -> Result<(LockedRecord, Activity), Fault> {
        let path = self.path_of(Lock::Record(instance));
        let Some(mut locked) = LockedRecord::try_open(path.clone())? else {
            self.locked_since.entry(instance).or_insert_with(Moment::now);
            return Err(Fault::Locked(Lock::Record(instance)));
        };
        self.locked_since.remove(&instance);
        let record = match locked.read()? {
            Ok(record) => record,
            Err(damage) => {
                warn_skipped(&path, &damage);
                let lost = self.lost_record(instance);
                locked.write(&lost)?;
                lost
            }
        };
        Ok((locked, record))
    }

    fn write_record(&mut self, lock: &mut LockedRecord, activity: &Activity) -> Result<(), Fault> {
        Ok(lock.write(activity)?)
    }

    fn locker(&self, lock: Lock) -> String {
        registry::locked_by(&self.path_of(lock))
    }

    fn journal(&mut self, events: &[Event]) {
        let as_meant = |event: &Event| match (event.cause, &event.instance) {
            (Some(Cause::InstanceEnded), Some(it)) if self.registry.was_stopped(&it.id) => {
                let detail = Some("its holder stopped it".into());
                Event { event: EventKind::Release, detail, ..event.clone() }
            }
            _ => event.clone(),
        };
        self.registry.journal(&Vec::from_iter(events.iter().map(as_meant)));
    }

    fn ring(&mut self, sleeper: Process, bell: BellPort) {
        if sleeper == self.own || sleeper.life() == Life::Alive {
            bell.ring();
        }
    }
}
