//! A mutex for what is locked for every task, and mostly held for nanoseconds.
//!
//! An ordinary mutex is released with an atomic swap, to learn whether anyone sleeps on it, and that
//! swap is a third of the cost of a tiny task. This one is released with a plain store, and then
//! looks for sleepers with a plain load. The two can pass a thread that is just going to sleep, so
//! whoever raises the flag for sleepers also tries again by itself, once. From then on every release
//! sees the flag. A thread that is woken takes the lock or raises the flag again, so the others are
//! never forgotten. Only the spin lock inside gives exclusion.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use super::backoff::{RETRY_LOCK, try_between_pauses};
use crate::util::poison::lock;
use crate::util::sync::{SpinGuard, SpinMutex, try_spin_lock};

#[derive(Default)]
#[repr(C)]
pub(crate) struct HotMutex<T> {
    sleepers: Sleepers,
    data: SpinMutex<T>,
}

#[derive(Default)]
struct Sleepers {
    /// Cleared by whoever wakes one, so that a busy holder makes one system call and not thousands.
    needs_waking: AtomicBool,
    count: Mutex<u32>,
    released: Condvar,
}

/// Its fields are dropped in order, so a sleeper is woken after the release.
pub(crate) struct HotGuard<'a, T> {
    data: SpinGuard<'a, T>,
    _wake: WakeOnDrop<'a>,
}

struct WakeOnDrop<'a>(&'a Sleepers);

impl<T> HotMutex<T> {
    pub(crate) fn new(data: T) -> Self {
        Self { sleepers: Sleepers::default(), data: SpinMutex::new(data) }
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> HotGuard<'_, T> {
        let data = try_spin_lock(&self.data).unwrap_or_else(|| self.lock_contended());
        HotGuard { data, _wake: WakeOnDrop(&self.sleepers) }
    }

    #[cold]
    #[inline(never)]
    fn lock_contended(&self) -> SpinGuard<'_, T> {
        let (try_lock, sleepers) = (|| try_spin_lock(&self.data), &self.sleepers);
        if let Some(data) = try_between_pauses(try_lock) {
            return data;
        }
        let mut count = lock(&sleepers.count);
        *count += 1;
        let data = loop {
            let is_first = !sleepers.needs_waking.swap(true, SeqCst);
            if let Some(data) = try_lock() {
                break data;
            }
            if is_first {
                drop(sleepers.released.wait_timeout(count, Duration::from_nanos(RETRY_LOCK)));
            } else {
                drop(sleepers.released.wait(count));
            }
            let data = try_lock().or_else(|| try_between_pauses(try_lock));
            count = lock(&sleepers.count);
            if let Some(data) = data {
                break data;
            }
        };
        *count -= 1;
        sleepers.needs_waking.store(*count > 0, Relaxed);
        data
    }
}

impl Sleepers {
    #[cold]
    #[inline(never)]
    fn wake_one(&self) {
        if self.needs_waking.swap(false, Relaxed) {
            // A thread that has asked to be woken holds this until it is asleep.
            drop(lock(&self.count));
            self.released.notify_one();
        }
    }
}

impl Drop for WakeOnDrop<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // It costs nothing, and leaves only the processor's few nanoseconds in which to miss a sleeper.
        compiler_fence(SeqCst);
        if self.0.needs_waking.load(Relaxed) {
            self.0.wake_one();
        }
    }
}

impl<T> Deref for HotGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.data
    }
}

impl<T> DerefMut for HotGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.data
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn threads_that_sleep_on_it_all_get_their_turn() {
        // The model checker's build has this test too, and its locks work only inside a model.
        if !crate::util::sync::REAL_TIME {
            return;
        }
        let mutex = HotMutex::new(0);
        let held = mutex.lock();
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..10_000).for_each(|_| *mutex.lock() += 1));
            }
            while *lock(&mutex.sleepers.count) < 8 {
                thread::yield_now();
            }
            drop(held);
        });
        assert_eq!(*mutex.lock(), 80_000);
        assert_eq!(*lock(&mutex.sleepers.count), 0);
    }
}
