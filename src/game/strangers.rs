//! Bounds what the connections that have not shown the token hold, all together.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use tokio_util::sync::CancellationToken;

/// The token may come last in a line of 64 MiB.
const MOST_BYTES: usize = 128 << 20;

/// Oldest first.
#[derive(Default)]
pub struct Strangers(Mutex<Vec<Weak<Stranger>>>);

/// Counts for as long as it exists.
#[derive(Default)]
pub struct Stranger {
    bytes: AtomicUsize,
    pub evicted: CancellationToken,
}

impl Strangers {
    pub fn enter(&self) -> Arc<Stranger> {
        let mut all = crate::sync::lock(&self.0);
        let stranger = Arc::default();
        all.retain(|it| it.strong_count() > 0);
        all.push(Arc::downgrade(&stranger));
        stranger
    }

    /// Past the limit the oldest go, so that those who stall cannot keep a newcomer out.
    pub fn charge(&self, stranger: &Stranger, bytes: usize) {
        stranger.bytes.fetch_add(bytes, Ordering::Relaxed);
        let all = crate::sync::lock(&self.0);
        let mut total = 0_usize;
        for each in all.iter().rev().filter_map(Weak::upgrade) {
            let held = each.bytes.load(Ordering::Relaxed);
            total = total.saturating_add(held);
            if total > MOST_BYTES && held > 0 {
                each.evicted.cancel();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_the_oldest_that_hold_anything_go() {
        let strangers = Strangers::default();
        let [silent, old, admitted, young, new] = [(); 5].map(|()| strangers.enter());
        let evicted = || [&silent, &old, &young, &new].map(|it| it.evicted.is_cancelled());
        strangers.charge(&admitted, 60 << 20);
        drop(admitted);
        strangers.charge(&old, 60 << 20);
        strangers.charge(&young, 60 << 20);
        assert_eq!(evicted(), [false; 4]);
        strangers.charge(&new, 60 << 20);
        assert_eq!(evicted(), [false, true, false, false]);
    }
}
