//! Starting instances and supervising them.
//!
//! A [`supervisor`] runs one plan. Each copy has a [`slot`] that starts it again and again, and
//! [`attend`]s to each instance that is [`running`] there, with its [`log`] and its
//! [`maintenance`]. Those only look and do: the pure [`rules`] decide. In an elastic pool the
//! [`spares`] stay empty until the queue calls for them. A pool's instances are [`forks`] of a
//! [`template`] where they can be.

mod attend;
mod detach;
mod display;
mod forks;
mod host;
mod log;
mod maintenance;
mod orders;
mod rules;
mod running;
mod saves;
mod setup;
mod shelf;
#[cfg(test)]
mod simulation;
mod slot;
mod spares;
mod start;
mod starting;
mod stop;
mod supervisor;
mod task;
mod template;
mod work;

pub use detach::{detach, supervise_detached};
pub use forks::KeepOrder;
pub use host::host;
pub use log::{Echo, mark_grant, of_process, under_lease};
pub use setup::Setup;
pub use stop::{not_ours, slot_for_logs, slots_to_stop, stop};
pub use supervisor::{Report, supervise};
pub use task::Task;
pub use work::Work;
