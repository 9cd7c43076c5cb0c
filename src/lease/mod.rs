//! Who may drive which instance.
//!
//! [`rules`] and [`activity`] are pure: state, a request and the time go in, and new state comes
//! out. [`store`] and [`record`] apply them to the files that every process shares.

mod activity;
mod announce;
mod matching;
mod overview;
mod record;
mod rules;
#[cfg(test)]
mod simulation;
mod store;
mod table;
mod table_file;

pub use activity::{Activity, Blocked, Command, CommandId, Mutation};
pub use matching::can_satisfy;
pub use overview::{State, Usage};
pub use rules::Request;
pub use store::{Standing, Store};
pub use table::{Fence, Handle, Lease, Need, Purpose, Terms, Upkeep, Waiter};
