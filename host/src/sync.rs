//! The executor's one path to threads and atomics. The loom models put their own module here.

use std::sync::PoisonError;
pub(crate) use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, fence};
pub(crate) use std::sync::{Mutex, MutexGuard};
use std::time::Instant;
pub(crate) use std::{thread, thread_local};

pub(crate) use crossbeam::queue::ArrayQueue;

/// Whether threads spin or nap before they wait in earnest. Correctness never depends on it.
pub(crate) const LINGERS: bool = true;

/// Locks a mutex. No user code runs under ours, so poison carries no news.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Parks this thread, which may wake early. Returns `false`, unparked, once the deadline has passed.
pub(crate) fn park_until(deadline: Option<Instant>) -> bool {
    match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
        None => thread::park(),
        Some(left) if left.is_zero() => return false,
        Some(left) => thread::park_timeout(left),
    }
    true
}
