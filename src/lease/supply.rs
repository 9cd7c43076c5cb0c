//! What a step has to find out before it takes the lock: the instances there are, and will be.

use std::borrow::Cow;

use super::part::needs_listing;
use super::rules::Operation;
use super::storage::{Fault, Storage};
use super::table::{Table, Waiter};
use crate::registry::{Identity, Instance};

/// The instances that the caller has listed already.
#[derive(Clone, Copy, Debug)]
pub enum Known<'a> {
    /// At least those that the operation could be granted.
    Some(&'a [Instance]),
    All(&'a [Instance]),
}

pub struct Supply<'a> {
    pub live: Cow<'a, [Instance]>,
    /// Whether `live` are all that there are.
    pub lists_all: bool,
    /// `None` if it was not read, as it matters only to a large request.
    pub coming: Option<Vec<Identity>>,
}

impl<'a> Supply<'a> {
    /// As much as `operation` needs, going by the table as it was last read.
    pub fn of(
        storage: &impl Storage,
        operation: &Operation,
        known: Known<'a>,
    ) -> Result<Self, Fault> {
        let (live, lists_all): (Cow<'_, _>, _) = match known {
            Known::All(live) => (live.into(), true),
            Known::Some(some) if !needs_listing(storage.table(), operation, some) => {
                (some.into(), false)
            }
            Known::Some(_) => (storage.list()?.into(), true),
        };
        let is_needed = lists_all && has_large_request(storage.table(), operation);
        Ok(Self { coming: is_needed.then(|| storage.coming(&live)).transpose()?, live, lists_all })
    }

    /// False if `table` has changed in a way that calls for more.
    pub fn is_enough_for(&self, table: &Table, operation: &Operation) -> bool {
        match self.lists_all {
            true => self.coming.is_some() || !has_large_request(table, operation),
            false => !needs_listing(table, operation, &self.live),
        }
    }

    pub fn known(&self) -> Known<'_> {
        if self.lists_all { Known::All(&self.live) } else { Known::Some(&self.live) }
    }
}

fn has_large_request(table: &Table, operation: &Operation) -> bool {
    matches!(operation, Operation::Ask(waiter) if waiter.is_large())
        || table.queue.iter().any(Waiter::is_large)
}
