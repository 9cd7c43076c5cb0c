//! A [`Storage`] in memory, with a clock that only the history moves.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::lease::Activity;
use crate::lease::storage::{Fault, Lock, Storage};
use crate::lease::table::Table;
use crate::platform::{BellPort, Moment, Process};
use crate::registry::{Event, Identity, Instance};

#[derive(Default)]
pub struct Memory {
    pub now: Moment,
    pub dead: BTreeSet<u32>,
    pub live: Vec<Instance>,
    pub coming: Vec<Identity>,
    /// Of those that were not there from the start.
    pub published: BTreeMap<Process, Moment>,
    pub table: Table,
    pub records: BTreeMap<Process, Activity>,
    /// Rises whenever the table or `live` changes, as a file's stamp does.
    pub version: u64,
    pub locks_taken: u64,
    /// The instances whose record a frozen process keeps locked.
    pub frozen: BTreeSet<Process>,
    pub(super) locks_held: Rc<Cell<usize>>,
}

pub struct Held<T>(T, Rc<Cell<usize>>);

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        self.1.set(self.1.get() - 1);
    }
}

impl Memory {
    pub fn at(now: Moment) -> Self {
        Self { now, ..Self::default() }
    }

    pub fn publish(&mut self, instance: Instance) {
        self.published.insert(instance.process, self.now);
        self.live.push(instance);
    }

    fn lock<T>(&mut self, what: T) -> Held<T> {
        self.locks_taken += 1;
        self.locks_held.set(self.locks_held.get() + 1);
        Held(what, Rc::clone(&self.locks_held))
    }
}

impl Storage for Memory {
    type TableLock = Held<()>;
    type RecordLock = Held<Process>;

    fn now(&self) -> Moment {
        self.now
    }

    fn published_at(&self, instance: &Instance) -> Moment {
        self.published.get(&instance.process).copied().unwrap_or_default()
    }

    fn is_dead(&self, process: Process) -> bool {
        self.dead.contains(&process.pid)
    }

    fn list(&self) -> Result<Vec<Instance>, Fault> {
        assert_eq!(self.locks_held.get(), 0, "the registry was listed under a lock");
        Ok(self.live.clone())
    }

    fn coming(&self, _: &[Instance]) -> Result<Vec<Identity>, Fault> {
        assert_eq!(self.locks_held.get(), 0, "the slots were listed under a lock");
        Ok(self.coming.clone())
    }

    fn read_table(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    fn table(&self) -> &Table {
        &self.table
    }

    fn lock_table(&mut self) -> Result<Held<()>, Fault> {
        assert_eq!(self.locks_held.get(), 0, "the table was locked after a record");
        Ok(self.lock(()))
    }

    fn write_table(&mut self, _: &Held<()>, change: impl FnOnce(&mut Table)) -> Result<(), Fault> {
        self.version += 1;
        change(&mut self.table);
        Ok(())
    }

    fn read_record(&mut self, instance: Process) -> Result<Option<Activity>, Fault> {
        let record = self.records.get(&instance).cloned().unwrap_or_default();
        Ok(Some(record).filter(|_| !self.frozen.contains(&instance)))
    }

    fn lock_record(&mut self, instance: Process) -> Result<(Held<Process>, Activity), Fault> {
        Ok((self.lock(instance), self.records.get(&instance).cloned().unwrap_or_default()))
    }

    fn write_record(&mut self, lock: &mut Held<Process>, record: &Activity) -> Result<(), Fault> {
        self.records.insert(lock.0, record.clone());
        Ok(())
    }

    fn locker(&self, _: Lock) -> String {
        "a frozen process".into()
    }

    fn journal(&mut self, _: &[Event]) {}

    fn ring(&mut self, _: Process, _: BellPort) {
        assert_eq!(self.locks_held.get(), 0, "a bell was rung under a lock");
    }
}
