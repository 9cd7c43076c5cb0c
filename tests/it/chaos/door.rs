//! How many clients may be asking for a lease or holding one.
//!
//! In a rush all may, and the queue is long. Otherwise they take turns, so that the queue is
//! often empty and instances often free: those are other paths, and cheaper ones.

use std::sync::{Condvar, Mutex};

const AT_ONCE_WHEN_CALM: u64 = 12;

#[derive(Default)]
pub struct Door {
    counts: Mutex<Counts>,
    changed: Condvar,
}

#[derive(Default)]
struct Counts {
    came: u64,
    left: u64,
    rush: bool,
}

impl Door {
    pub fn set_rush(&self, rush: bool) {
        if std::mem::replace(&mut self.counts.lock().unwrap().rush, rush) != rush {
            self.changed.notify_all();
        }
    }

    /// Leaves, if the caller was inside, and waits its turn to come in.
    pub fn pass(&self, was_inside: bool) {
        let mut counts = self.counts.lock().unwrap();
        counts.left += u64::from(was_inside);
        counts.came += 1;
        self.changed.notify_all();
        let ticket = counts.came;
        let is_full = |it: &mut Counts| !it.rush && ticket > it.left + AT_ONCE_WHEN_CALM;
        drop(self.changed.wait_while(counts, is_full));
    }
}
