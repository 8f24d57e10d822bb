//! The threads, locks and atomics that the executor's protocols rest on. The loom models put their
//! own module here. Estimates and hints use `std` directly, which keeps the models small.

pub(crate) use std::sync::Mutex;
pub(crate) use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::time::Instant;
pub(crate) use std::{thread, thread_local};

pub(crate) use scoped_tls::scoped_thread_local;
pub(crate) use spin::mutex::{SpinMutex, SpinMutexGuard as SpinGuard};

pub(crate) use super::poison::lock;

/// Whether there is a clock, and so spins, naps and a timer. The model checker has none.
pub(crate) const REAL_TIME: bool = true;

/// The model checker's version waits for the lock, and so never fails.
#[inline(always)]
pub(crate) fn try_spin_lock<T>(mutex: &SpinMutex<T>) -> Option<SpinGuard<'_, T>> {
    mutex.try_lock()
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
