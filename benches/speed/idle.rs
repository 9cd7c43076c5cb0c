//! What waiting costs.

use std::time::Duration;

use crate::Result;
use crate::queue::Queue;
use crate::report::{Goal, Row};
use crate::usage::cpu_time;

/// Long enough for the last in the queue to look once.
const WINDOW: Duration = Duration::from_secs(61);

pub fn rows() -> Result<Vec<Row>> {
    let queue = Queue::new(256)?;
    let spent = || queue.waiter_pids().into_iter().map(cpu_time).sum::<Option<Duration>>();
    let used = spent().and_then(|before| {
        std::thread::sleep(WINDOW);
        spent()?.checked_sub(before)
    });
    Ok(vec![Row::new(
        ("256 idle waiters, processor time", used.map(Into::into)),
        ("the time that passed", Some(WINDOW.into())),
        Goal::Percent(2.0),
    )])
}
