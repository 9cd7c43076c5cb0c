//! What another process has used, from Linux's `/proc`. Elsewhere these give `None`.

use std::fs;
use std::time::Duration;

use crate::report::Figure;

/// The most memory that it has had resident.
pub fn peak_memory(pid: u32) -> Option<Figure> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(Figure::Bytes(first_number(line)? * 1024))
}

/// Of all its threads, to the nanosecond. Clock ticks would round an idle process down to none.
pub fn cpu_time(pid: u32) -> Option<Duration> {
    let of_thread = |thread: std::io::Result<fs::DirEntry>| {
        let line = fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
        first_number(&line).map(Duration::from_nanos)
    };
    fs::read_dir(format!("/proc/{pid}/task")).ok()?.map(of_thread).sum()
}

fn first_number(line: &str) -> Option<u64> {
    line.split_whitespace().next()?.parse().ok()
}
