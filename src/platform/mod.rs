//! Everything that differs between systems: locks, the clock, process identity, watching.
//!
//! Each system has one module, here called `sys`, with the same functions. The other modules
//! build portable types on it. This layer knows nothing of instances or leases.

mod bell;
mod changes;
mod clock;
pub mod files;
#[cfg(feature = "harness")]
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), path = "no_fork.rs")]
mod fork;
mod fork_terms;
#[cfg(unix)]
mod guard;
#[cfg(unix)]
mod kill_switch;
mod life_lock;
mod lineage;
mod lock;
#[cfg(not(target_os = "linux"))]
mod not_linux;
mod process;
mod size_cap;
mod stamp;
mod suspend;
mod tail;
#[cfg(test)]
mod tests;
mod tether;
pub mod volume;
#[cfg(feature = "harness")]
mod watch;

#[cfg(target_os = "linux")]
#[path = "linux.rs"]
mod sys;
#[cfg(target_os = "macos")]
#[path = "macos.rs"]
mod sys;
#[cfg(windows)]
#[path = "windows/mod.rs"]
mod sys;
#[cfg(unix)]
mod unix;

pub use bell::{Bell, BellPort};
pub use changes::{Changes, changed_at};
pub use clock::{Moment, boot, unix_time};
#[cfg(feature = "harness")]
pub use fork::{FORK_OBSTACLE, Fork, Frozen};
pub use fork_terms::{Age, Unfit};
pub use life_lock::LifeLock;
pub use lineage::Lineage;
pub use lock::{FileLock, Probe};
pub use process::{Life, Process, Stop};
pub use size_cap::SizeCap;
pub use stamp::Stamp;
#[cfg(feature = "harness")]
pub use sys::find_program;
pub use sys::{
    Interrupts, Listener, allow_many_files, borrowed_home, commands_in, crash_name, detach, dial,
    exit_code, guard_if_asked, is_out_of_descriptors, own_program, parent_pid, take_name,
    widen_stdout,
};
pub use tail::Tail;
pub use tether::{Attachment, Tether};
#[cfg(feature = "harness")]
pub use watch::Watch;

/// Whether games here can draw on an X server.
pub const DRAWS_WITH_X11: bool = cfg!(target_os = "linux");

/// Whether a loopback port can be bound while another program listens on it at every address.
pub const BINDS_BESIDE_LISTENERS: bool = !cfg!(target_os = "linux");

/// The variable from which programs derive the folder for a user's saved data.
pub const DATA_HOME_VARIABLE: &str = if cfg!(windows) {
    "APPDATA"
} else if cfg!(target_os = "macos") {
    "HOME"
} else {
    "XDG_DATA_HOME"
};

/// Where they then look, below the folder that it names.
pub const DATA_IN_HOME: &str =
    if cfg!(target_os = "macos") { "Library/Application Support" } else { "" };

pub fn default_registry_dir() -> Option<std::path::PathBuf> {
    // Games go by `HOME` or `USERPROFILE`. The system is asked if an MCP client has stripped that.
    Some(std::env::home_dir()?.join(sys::REGISTRY_IN_HOME))
}

/// Whether a child could open a window.
pub fn has_display() -> bool {
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    !DRAWS_WITH_X11 || ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(is_set)
}

/// How many files this process may have open, where that is limited.
pub fn open_file_limit() -> Option<u64> {
    #[cfg(unix)]
    return rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    None
}
