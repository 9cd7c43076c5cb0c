//! Starting instances and supervising them.
//!
//! A [`supervisor`] runs one plan. Each copy has a [`slot`] that starts it again and again, and
//! [`attend`]s to each instance that is [`running`] there, with its [`log`] and its [`maintenance`].
//! Those only look and do: the pure [`rules`] decide. In an elastic pool the [`spares`] stay empty
//! until the queue calls for them.

mod attend;
mod detach;
mod display;
mod host;
mod log;
mod maintenance;
mod orders;
mod rules;
mod running;
mod saves;
#[cfg(test)]
mod simulation;
mod slot;
mod spares;
mod start;
mod stop;
mod supervisor;
mod work;

pub use detach::{detach, supervise_detached};
pub use host::host;
pub use log::{Echo, mark_grant, under_lease};
pub use saves::ask_for_saves;
pub use stop::{not_ours, slot_for_logs, slots_to_stop, stop};
pub use supervisor::{Report, supervise};
pub use work::Work;
