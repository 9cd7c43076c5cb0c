//! Locks between the threads of one process.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic on another thread must not keep this one from giving back what it holds.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
