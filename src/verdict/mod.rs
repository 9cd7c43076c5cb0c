//! Whether a lease's games have behaved, from their first frame to their exit status.
//!
//! What a holder does is written into its lease's [`account`]. From that, from what each game has
//! [`logged`] and from how it has ended, the pure rules in [`judge`] find the faults. The
//! [`report`] puts them, and the evidence, before the holder.

mod account;
mod ending;
mod judge;
mod logged;
mod report;
#[cfg(test)]
mod tests;

pub use account::{Account, CallNote, Note, Seat, sweep};
pub use ending::{End, Ending, LastWords};
pub use judge::{ANY_STATUS, Allowed, Case, Fate, Fault, judge};
pub use logged::{Frame, Logged};
pub use report::{Evidence, Finding, Judged, write_up};
