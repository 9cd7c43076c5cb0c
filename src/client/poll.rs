//! Waiting for what another process does, by looking again and again.

use std::time::Duration;

use super::Progress;
use crate::platform::Moment;

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

pub struct Poll<'a> {
    until: Moment,
    progress: Progress<'a>,
    told: String,
    pause: Duration,
}

impl<'a> Poll<'a> {
    pub fn new(limit: Duration, progress: Progress<'a>) -> Self {
        Self { until: Moment::now() + limit, progress, told: String::new(), pause: FIRST_PAUSE }
    }

    /// Says what it waits for, and pauses. False if the time is up.
    pub async fn again(&mut self, awaited: impl std::fmt::Display) -> bool {
        if self.until <= Moment::now() {
            return false;
        }
        let news = format!("waiting for {awaited}");
        if news != self.told {
            (self.progress)(&news);
            self.told = news;
        }
        tokio::time::sleep(self.pause).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 5 / 4);
        true
    }
}
