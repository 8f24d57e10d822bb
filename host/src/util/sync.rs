//! The executor's one path to threads and atomics. The loom models put their own module here.

use std::ops::RangeInclusive;
pub(crate) use std::sync::Mutex;
pub(crate) use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, fence};
use std::time::Instant;
pub(crate) use std::{thread, thread_local};

pub(crate) use crate::util::poison::lock;

/// Whether threads spin or nap before they wait in earnest. Correctness never depends on it.
pub(crate) const LINGERS: bool = true;

/// From 16 KiB, below which the two ends of a ring disturb each other's caches, to 256 KiB.
pub(crate) const RING_SIZES: RangeInclusive<usize> = 256..=4096;

/// Does nothing. The model checker knows `SeqCst` only in fences, so its version is one,
/// and it would not notice if that write, or the read after it, were weakened.
#[inline(always)]
pub(crate) fn after_seq_cst_write() {}

/// An `UnsafeCell` whose every use the model checker can see.
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(value.into())
    }

    #[inline(always)]
    pub(crate) fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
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
