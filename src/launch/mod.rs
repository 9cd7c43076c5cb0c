//! Starting instances and supervising them: `gmcp run`, `stop`, `logs` and `game_connect`.

mod connect;
mod detach;
mod engines;
mod exit;
mod godot;
mod keeper;
mod log;
mod plan;
mod port;
mod running;
mod start;
mod stop;
mod supervisor;
mod upkeep;
mod words;

pub use connect::{Connect, connect, stop_as_client};
pub use detach::{detach, supervise_detached};
pub use engines::{Engine, host};
pub use log::{Echo, LogReader, mark_grant, under_lease};
pub use plan::Plan;
pub use running::cannot_start;
pub use stop::{slot_for_logs, slots_to_stop, stop};
pub use supervisor::{Report, supervise};
