//! What a [`step`](super::step) needs of the place where the state is kept.

use super::activity::Activity;
use super::table::Table;
use crate::error::Error;
use crate::platform::{BellPort, Moment, Process};
use crate::registry::{Event, Identity, Instance};

/// Take the table's before a record's, never after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    Table,
    /// An instance's activity record.
    Record(Process),
}

/// Why a step did not happen.
#[derive(Debug, derive_more::From)]
pub enum Fault {
    /// Another process holds this. Try again.
    Locked(Lock),
    /// Something changed while the step was being decided. Try again.
    Raced,
    #[from]
    Failed(Error),
}

/// No method waits. A lock is held until the value that stands for it is dropped.
pub trait Storage {
    type TableLock;
    type RecordLock;

    fn now(&self) -> Moment;

    /// When `instance` was first published.
    fn published_at(&self, instance: &Instance) -> Moment;

    fn is_dead(&self, process: Process) -> bool;

    /// The live instances. It is never called under a lock.
    fn list(&self) -> Result<Vec<Instance>, Fault>;

    /// What is not in `live`, and is being started or could be. It is never called under a lock.
    fn coming(&self, live: &[Instance]) -> Result<Vec<Identity>, Fault>;

    /// Brings [`Storage::table`] up to date.
    fn read_table(&mut self) -> Result<(), Fault>;

    fn table(&self) -> &Table;

    fn lock_table(&mut self) -> Result<Self::TableLock, Fault>;

    fn write_table(
        &mut self,
        lock: &Self::TableLock,
        change: impl FnOnce(&mut Table),
    ) -> Result<(), Fault>;

    /// A record as it stands, which may be a moment out of date; `None` if a frozen process has it.
    fn read_record(&mut self, instance: Process) -> Result<Option<Activity>, Fault>;

    fn lock_record(&mut self, instance: Process) -> Result<(Self::RecordLock, Activity), Fault>;

    fn write_record(&mut self, lock: &mut Self::RecordLock, record: &Activity)
    -> Result<(), Fault>;

    /// Who holds `lock`, in words.
    fn locker(&self, lock: Lock) -> String;

    fn journal(&mut self, events: &[Event]);

    /// Tells `sleeper` to look again. It is never called under a lock.
    fn ring(&mut self, sleeper: Process, bell: BellPort);
}
