//! The [`Table`] on disk: `leases.json`, and beside it the backlog of a long queue.
//!
//! A waiter for one instance gets nothing while another waits ahead of it with the same request.
//! So behind the queue's front such waiters are filed apart, and a release, which is what everyone
//! is waiting for, neither reads nor writes them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::table::{Backlog, Handle, Table, Waiter};
use crate::error::{Code, FileContext, Result};
use crate::platform::files;
use crate::registry::{FORMAT, Registry, warn_skipped, write_json};
use crate::text;

const LIMIT: u64 = 64 << 20;
/// How many waiters stay in `leases.json` itself.
pub const FRONT: usize = 16;

pub struct TableFile<'a>(pub &'a Registry);

impl TableFile<'_> {
    fn path(&self) -> PathBuf {
        self.0.dir().join("leases.json")
    }

    fn backlog_path(&self, file: u8) -> PathBuf {
        self.0.dir().join(format!("leases.{file}.json"))
    }

    /// The table without its backlog. It needs no lock, as it is only ever replaced whole.
    pub fn read(&self) -> Result<Table> {
        let path = self.path();
        // A power cut can leave it empty, and has ended every lease.
        let Some(bytes) = read(&path)? else {
            return Ok(Table::default());
        };
        let table = text::parse_json::<Table>(&bytes);
        let version =
            table.as_ref().map(|table| table.version.into()).ok().or_else(|| {
                text::parse_json::<serde_json::Value>(&bytes).ok()?["version"].as_u64()
            });
        if let Some(newer) = version.filter(|&version| version > FORMAT.into()) {
            // Granting from an empty table would give a second client the same instances.
            let message = format!("{} has format version {newer}", path.display());
            return Err(Code::InvalidConfig.error(message).hint("upgrade this gmcp"));
        }
        Ok(table.inspect_err(|cause| warn_skipped(&path, cause)).unwrap_or_default())
    }

    /// Completes the queue of `table`. False if its backlog is missing or damaged.
    pub fn add_backlog(&self, table: &mut Table) -> Result<bool> {
        let Some(backlog) = table.backlog.as_mut() else {
            return Ok(true);
        };
        backlog.leaders.clear();
        let path = self.backlog_path(backlog.file);
        let parsed = read(&path)?.map(|bytes| text::parse_json::<Vec<Waiter>>(&bytes));
        let waiters = parsed.and_then(|it| it.inspect_err(|cause| warn_skipped(&path, cause)).ok());
        Ok(waiters.map(|waiters| table.queue.extend(waiters)).is_some())
    }

    /// Replaces the table in one rename. A new backlog goes first, into whichever of two files
    /// the old table does not name, so being killed in between changes nothing.
    pub fn write(&self, table: &mut Table) -> Result<()> {
        table.version = FORMAT;
        if table.backlog.as_ref().is_some_and(|unread| !unread.leaders.is_empty()) {
            return write_json(&self.path(), table);
        }
        let old = table.backlog.take().map(|backlog| backlog.file);
        let Some(leaders) = leaders(&table.queue) else {
            write_json(&self.path(), table)?;
            old.iter().flat_map(|_| [0, 1]).for_each(|it| files::remove(&self.backlog_path(it)));
            return Ok(());
        };
        let (file, waiters) = (u8::from(old == Some(0)), table.queue.split_off(FRONT));
        table.backlog = Some(Backlog { file, leaders });
        write_json(&self.backlog_path(file), &waiters)?;
        write_json(&self.path(), table)?;
        table.queue.extend(waiters);
        Ok(())
    }
}

/// `None` if it is missing, empty or far larger than any table.
fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match files::read(path, LIMIT) {
        Err(cause) if cause.kind() == std::io::ErrorKind::FileTooLarge => {
            warn_skipped(path, &cause.to_string());
            Ok(None)
        }
        read => Ok(read.at("read", path)?.filter(|bytes| !bytes.is_empty())),
    }
}

/// For each request behind the front, the last like it in the front; `None` if one has none.
fn leaders(queue: &[Waiter]) -> Option<Vec<Handle>> {
    let (front, back) = queue.split_at_checked(FRONT).filter(|(_, back)| !back.is_empty())?;
    let leader = |waiter: &Waiter| {
        // A request for several keeps instances while it waits, so it matters wherever it is.
        let wants_one = matches!(waiter.needs.as_slice(), [need] if need.count == 1);
        front.iter().rposition(|ahead| wants_one && ahead.asks_as(waiter))
    };
    let places: BTreeSet<_> = back.iter().map(leader).collect::<Option<_>>()?;
    Some(places.into_iter().map(|place| front[place].terms.handle.clone()).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::lease::{Request, Store};
    use crate::platform::Moment;
    use crate::properties::{busy_registry, seeded, waiter};

    fn names(table: &Table) -> Vec<&str> {
        table.queue.iter().map(|waiter| waiter.terms.holder.as_str()).collect()
    }

    fn crowd(store: &Store, live: &[crate::registry::Instance]) {
        for number in 0..2 * FRONT {
            store.step(Request::Ask(&waiter(&number.to_string())), Some(live)).unwrap();
        }
    }

    #[test]
    fn a_release_leaves_the_backlog_unread() {
        let folder = tempfile::tempdir().unwrap();
        let (_, store, live) = busy_registry(folder.path());
        crowd(&store, &live);
        let standing = store.step(Request::Release(&"holder".into()), Some(&live)).unwrap();
        assert_eq!(standing.table.queue.len(), FRONT - 1);
        assert_eq!(store.table().unwrap().queue.len(), 2 * FRONT);
    }

    #[test]
    fn a_lost_backlog_ends_no_lease_and_has_the_front_join_again() {
        let folder = tempfile::tempdir().unwrap();
        let (registry, store, live) = busy_registry(folder.path());
        crowd(&store, &live);
        let file = store.holders().unwrap().backlog.unwrap().file;
        std::fs::write(TableFile(&registry).backlog_path(file), "[{").unwrap();
        let standing = store.step(Request::Ask(&waiter("waiter")), Some(&live)).unwrap();
        assert!(standing.joined && standing.table.lease(&"holder".into()).is_some());
        assert_eq!(names(&standing.table), ["waiter"]);
    }

    proptest! {
        #![proptest_config(seeded(48))]

        /// Some have given up by their turn, so that a release can use up the whole front.
        #[test]
        fn a_long_queue_is_served_in_order(
            kinds in prop::collection::vec((0..3_usize, prop::bool::weighted(0.7)), FRONT..60),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let (registry, store, live) = busy_registry(folder.path());
            let (mut table, mut expected) = (store.table().unwrap(), vec!["waiter".to_owned()]);
            for (number, (kind, gave_up)) in kinds.into_iter().enumerate() {
                let mut waiter = waiter(&number.to_string());
                let name = [None, Some("game"), Some("arène")][kind];
                waiter.needs[0].filter.instance = name.map(Into::into);
                waiter.until = gave_up.then_some(Moment(0));
                expected.extend((!gave_up).then(|| number.to_string()));
                table.queue.push(waiter);
            }
            TableFile(&registry).write(&mut table).unwrap();
            let mut served = vec!["holder".to_owned()];
            for _ in 0..expected.len() {
                let holder = served[served.len() - 1].as_str().into();
                let table = store.step(Request::Release(&holder), Some(&live)).unwrap().table;
                served.extend(table.leases.into_iter().map(|lease| lease.terms.holder));
            }
            assert_eq!(served[1..], expected);
            assert!(!folder.path().join("leases.0.json").exists());
        }
    }
}
