//! Records: what each holder has done, kept for people to read and for gmcp to replay.
//!
//! [`line`] is the format, [`store`] the folder, and [`bounds`] what may stay in it. [`runs`] knows
//! which record a command without an explicit lease belongs to. [`page`] shows records in a
//! browser.

mod bounds;
mod line;
mod page;
mod runs;
mod saves;
mod store;

pub use line::{Game, Head, Line, Outcome, Record, RecordId, Reset, Step, Summary};
pub use page::Page;
pub use runs::Latest;
pub use saves::Saves;
pub use store::Records;
