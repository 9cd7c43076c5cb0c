//! The clock for deadlines, which every process on the machine shares and which skips sleep.

use std::ops::Add;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::sys;

/// Microseconds that the machine has been awake since it booted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(pub u64);

impl Moment {
    pub const NEVER: Self = Self(u64::MAX);

    pub fn now() -> Self {
        Self::default() + sys::awake_time()
    }

    /// When a past date in Unix seconds was. Sleep since then makes it seem earlier.
    pub fn of_date(date: f64) -> Self {
        let age = ((unix_time() - date) * 1e6) as u64;
        Self(Self::now().0.saturating_sub(age))
    }

    /// The time from `earlier` to this moment, or zero.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }

    /// The time left until this moment, or zero.
    pub fn left(self) -> Duration {
        self.since(Self::now())
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(span.as_micros()).unwrap_or(u64::MAX)))
    }
}

/// Differs from one boot to the next, and so says which clock a [`Moment`] is of. Zero if unknown.
pub fn boot() -> u32 {
    static BOOT: LazyLock<u32> = LazyLock::new(sys::boot);
    *BOOT
}

/// The date in Unix seconds. It can step, so it is for people and never for a deadline.
pub fn unix_time() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
