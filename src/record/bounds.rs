//! Which records may stay. Those of failures are kept longest.

use std::time::Duration;

const DAY: Duration = Duration::from_secs(24 * 3600);
const KEPT_FOR: Duration = DAY.saturating_mul(7);
const FAILURES_KEPT_FOR: Duration = DAY.saturating_mul(30);
const MOST_RECORDS: usize = 1000;
const MOST_BYTES: u64 = 256 << 20;
/// At this size a record takes no more steps.
pub const FULL_AT: u64 = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Facts {
    /// Since it was last added to.
    pub age: Duration,
    pub bytes: u64,
    pub has_failed: bool,
}

/// The places of those to remove. Failures have the first claim on half of the room; were it all,
/// they could leave none for what is being recorded now.
pub fn surplus(records: &[Facts]) -> Vec<usize> {
    let mut left = Vec::from_iter(0..records.len());
    left.sort_by_key(|&place| records[place].age);
    let (mut count, mut bytes) = (0, 0);
    for (only_failures, share) in [(true, 2), (false, 1)] {
        left.retain(|&place| {
            let Facts { age, bytes: own, has_failed } = records[place];
            let stays = (has_failed || !only_failures)
                && age < if has_failed { FAILURES_KEPT_FOR } else { KEPT_FOR }
                && count < MOST_RECORDS / share
                && bytes + own <= MOST_BYTES / share as u64;
            if stays {
                (count, bytes) = (count + 1, bytes + own);
            }
            !stays
        });
    }
    left
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts(hours: u64, bytes: u64, has_failed: bool) -> Facts {
        Facts { age: Duration::from_secs(hours * 3600), bytes, has_failed }
    }

    #[test]
    fn a_failure_stays_for_a_month_and_any_other_for_a_week() {
        let all = [(6, false), (8, false), (29, true), (31, true)];
        assert_eq!(surplus(&all.map(|(days, has_failed)| facts(days * 24, 1, has_failed))), [1, 3]);
    }

    #[test]
    fn an_old_failure_outlasts_newer_passes_and_failures_never_take_all_the_room() {
        let passes = (0..1000).map(|hours| facts(hours / 10, 1, false));
        assert_eq!(surplus(&Vec::from_iter(passes.chain([facts(150, 1, true)]))), [999]);
        let failures = (1..=20).map(|hours| facts(hours, FULL_AT, true));
        let all = Vec::from_iter([facts(0, FULL_AT, false)].into_iter().chain(failures));
        assert_eq!(surplus(&all), [16, 17, 18, 19, 20]);
    }
}
