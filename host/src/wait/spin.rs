//! A short spin before parking, for as long as it pays.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use crate::util::sync::{LINGERS, thread};

/// How a spin begins: so many polls, so many pauses apart.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub(crate) polls: u32,
    pub(crate) pauses: u32,
}

/// Then come polls that offer the core to another thread, about 30 µs if none wants it.
const YIELDS: u32 = 64;
/// After this many fruitless spins in a row, one wait in 2^this spins.
const MOST_MISSES: u8 = 9;

/// In pauses, about 25 µs.
const LONGEST_STAND: u32 = 1024;
const CLASH_AGAIN: Duration = Duration::from_micros(40);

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
    pub(crate) fn spin<T>(&mut self, pace: Pace, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
        if let Some(found) = poll() {
            return Some(found);
        }
        if !self.should_spin() {
            return None;
        }
        for round in 0..pace.polls + YIELDS {
            if round < pace.polls {
                pause(pace.pauses);
            } else {
                thread::yield_now();
            }
            if let Some(found) = poll() {
                self.learn(true);
                return Some(found);
            }
        }
        self.learn(false);
        None
    }

    pub(crate) fn should_spin(&mut self) -> bool {
        let skips = self.skips;
        self.skips = skips.saturating_sub(1);
        LINGERS && skips == 0
    }

    pub(crate) fn learn(&mut self, spin_paid: bool) {
        self.misses = if spin_paid { 0 } else { (self.misses + 1).min(MOST_MISSES) };
        self.skips = (1u16 << self.misses).saturating_sub(2);
    }
}

/// Lends the spinner with which this thread waits for results.
pub(crate) fn with_spinner<T>(body: impl FnOnce(&mut Spinner) -> T) -> T {
    std::thread_local!(static SPINNER: RefCell<Spinner> = const { RefCell::new(Spinner::new()) });
    SPINNER.with_borrow_mut(body)
}

/// Idles for some tens of nanoseconds, `times` times, touching no shared memory.
#[inline]
pub(crate) fn pause(times: u32) {
    for _ in 0..times {
        std::hint::spin_loop();
    }
}

/// Leaves a contested cache line to the other thread for a while.
///
/// Two threads that take turns at a line do a tenth of what one does alone. The pause starts at a
/// fraction of a microsecond, and doubles for as long as the next clash follows at once.
#[cold]
pub(crate) fn stand_back() {
    std::thread_local!(static LAST: Cell<Option<(Instant, u32)>> = const { Cell::new(None) });
    if LINGERS {
        let recent = LAST.get().filter(|(ended, _)| ended.elapsed() < CLASH_AGAIN);
        let pauses = recent.map_or(8, |(_, pauses)| (pauses * 2).min(LONGEST_STAND));
        pause(pauses);
        LAST.set(Some((Instant::now(), pauses)));
    }
}
