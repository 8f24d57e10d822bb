//! A short spin before parking, for as long as it pays.

use crate::sync::{LINGERS, thread};

/// Polls with a pause between, about 3 µs in all.
const PAUSES: u32 = 64;
/// Then polls that offer the core to another thread, about 30 µs if none wants it.
const YIELDS: u32 = 64;
/// After this many fruitless spins in a row, one wait in 2^this spins.
const MOST_MISSES: u8 = 9;

/// Remembers whether spinning has been paying off. Parking and waking cost tens of microseconds,
/// which a busy thread should not pay; a thread that sees a task now and then should not spin.
#[derive(Clone, Copy)]
pub(crate) struct Spinner {
    misses: u8,
    skips: u16,
}

impl Spinner {
    pub(crate) const fn new() -> Self {
        Self { misses: 0, skips: 0 }
    }

    /// Polls at least once, and for a while if that has been worth it.
    #[inline]
    pub(crate) fn spin<T>(&mut self, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
        if let Some(found) = poll() {
            return Some(found);
        }
        if !LINGERS || self.skips > 0 {
            self.skips = self.skips.saturating_sub(1);
            return None;
        }
        for round in 0..PAUSES + YIELDS {
            if round < PAUSES {
                pause(1);
            } else {
                thread::yield_now();
            }
            if let Some(found) = poll() {
                self.misses = 0;
                return Some(found);
            }
        }
        self.misses = (self.misses + 1).min(MOST_MISSES);
        self.skips = (1 << self.misses) - 2;
        None
    }
}

/// Idles for some tens of nanoseconds, `times` times, touching no shared memory.
#[inline]
pub(crate) fn pause(times: u32) {
    for _ in 0..times {
        std::hint::spin_loop();
    }
}
