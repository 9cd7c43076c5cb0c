//! Who may drive which instance.
//!
//! The [`Table`](table::Table) has every lease and the queue, and each instance has an
//! [`Activity`] with its commands in flight. [`rules`] and [`activity`] say how they change, and
//! are pure: state, a request and the time go in, and new state comes out. [`step`] applies the
//! rules to the [`part`] of the table that an [`Operation`] concerns, through a
//! [`Storage`](storage::Storage). [`Store`] is that storage on disk; the simulation has another.
//!
//! Nothing here waits. A held lock is a [`Fault`], and the arbiter tries again.

mod activity;
mod announce;
mod condition;
mod demand;
mod matching;
mod outlook;
mod overview;
mod part;
mod record;
mod rules;
#[cfg(test)]
pub mod simulation;
mod step;
mod storage;
mod store;
mod table;
mod table_file;

pub use activity::{Action, Activity, Blocked, Command, CommandId, Leaving, Mutation, Ticket};
pub use condition::Condition;
pub use demand::Demand;
pub use matching::can_satisfy;
pub use outlook::Outlook;
pub use overview::{Holding, State, Usage};
pub use rules::{Change, Operation, Restart};
pub use step::{Acted, Known, Outcome, Progress, act, begin_table, look, step};
pub use storage::{Fault, Lock};
pub use store::Store;
pub use table::{Fence, Handle, Lease, LeasedInstance, Maintenance, Need, Purpose, Terms, Waiter};
pub use table_file::table_path;
