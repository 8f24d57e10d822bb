//! Every spin in the library, and every number that tunes one.
//!
//! Going to sleep and being woken costs each side several microseconds, so a thread that expects
//! its answer sooner than that first spins. These rules keep that harmless on a busy machine:
//!
//! - A spin is bounded by the clock, to about what sleeping would have cost.
//! - A thread whose spins have not paid stops spinning, and only tries again now and then.
//! - Few threads spin at once, and none does with one usable CPU.
//! - No thread yields. Beside a computing thread, a yield gives away milliseconds.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::util::clock::{MICROSECOND, MILLISECOND, Nanos, now};
use crate::util::sync::REAL_TIME;

/// The bounds of a spin. Between them it follows [`WAKE_TIME`].
const SHORTEST_SPIN: Nanos = 8 * MICROSECOND;
const LONGEST_SPIN: Nanos = 50 * MICROSECOND;
/// A spin that is shorter than this is not worth counting among the spinners.
const UNCOUNTED_SPIN: Nanos = MICROSECOND;
/// After this many fruitless spins in a row, one wait in 2^this spins.
const MOST_MISSES: u8 = 8;

/// The pauses between tries for a lock, which come to 4 µs. Each try takes the lock's cache line
/// from its holder, so two threads do more by taking long turns than by alternating.
const LOCK_PAUSES: [Nanos; 4] = [250, 500, 1_000, 2_250];

/// If that fails it sleeps, and tries again after this long in case it has missed its wake-up.
pub(super) const RETRY_LOCK: Nanos = 200 * MICROSECOND;

/// Tasks shorter than this take less time than handing each from one core to another.
pub(crate) const TINY_TASK: Nanos = 250;
/// A worker that finds fewer tiny tasks than this has caught up with their submitter. It pauses for
/// as long as the rest take to submit, since each visit to the submitters' lock stalls them.
pub(crate) const GOOD_BATCH: usize = 384;
pub(crate) const TIME_TO_SUBMIT: Nanos = 15;

/// How long a worker with a backlog of short tasks may gather the wake-ups for their results.
pub(crate) const HOLD_WAKERS: Nanos = 400 * MICROSECOND;
/// How often the timer meanwhile wakes what a long task has left waiting. That costs 1% of a core.
pub(crate) const RELEASE_WAKERS: Nanos = 2 * MILLISECOND;

/// A submitter that has caught up with the workers of short tasks spins for this many places.
pub(crate) const PLACES_PER_SPIN: usize = 128;
/// Between looks it pauses this long for each of them, since a look costs the workers a cache miss.
pub(crate) const LOOK_PER_PLACE: Nanos = 3;

/// Beyond the first, a sleeping worker is woken for each this much work that is waiting.
pub(crate) const WORK_PER_WORKER: Nanos = 20 * MICROSECOND;

/// A blocked thread is woken once there is room for this much work, and not for every place.
pub(crate) const WORK_PER_WAKE: Nanos = 250 * MICROSECOND;
/// If that much room does not come, it takes what there is after this long.
pub(crate) const NAP: Nanos = MILLISECOND;

static CPUS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
/// How many threads of the process are spinning. A quarter of the CPUs may, and always two.
static SPINNERS: AtomicUsize = AtomicUsize::new(0);

/// The median time from waking a worker to its running. It is a few microseconds on bare metal, and
/// over twenty on a virtual machine.
static WAKE_TIME: AtomicU64 = AtomicU64::new(SHORTEST_SPIN);

/// Moves the estimate a small step towards `time`, so that a few slow wake-ups do not count.
pub(crate) fn note_wake_time(time: Nanos) {
    let median = WAKE_TIME.load(Relaxed);
    let moved = if time > median { median + median / 32 } else { median - median / 32 };
    WAKE_TIME.store(moved.clamp(MICROSECOND, LONGEST_SPIN), Relaxed);
}

/// A caller and a worker that both spin spare two wake-ups for each task.
fn spin_limit() -> Nanos {
    (2 * WAKE_TIME.load(Relaxed)).clamp(SHORTEST_SPIN, LONGEST_SPIN)
}

/// Whether something that should take `time` is likely to come within a spin.
pub(crate) fn is_within_a_spin(time: Nanos) -> bool {
    time <= spin_limit()
}

/// Whether a thread can spin beside this many that have work to do, and keep none of them waiting.
pub(crate) fn has_spare_cpu(busy_threads: usize) -> bool {
    busy_threads < *CPUS
}

#[inline]
fn spinning_can_help() -> bool {
    REAL_TIME && *CPUS > 1
}

/// Remembers whether one thread's spins have been paying.
#[derive(Clone, Copy)]
pub(crate) struct Spinner {
    misses: u8,
    skips: u16,
}

impl Spinner {
    pub(crate) const fn new() -> Self {
        Self { misses: 0, skips: 0 }
    }

    /// Spins until `is_ready`, if that has been worth it, and returns whether it is.
    #[inline]
    pub(crate) fn spin(&mut self, is_ready: impl Fn() -> bool) -> bool {
        is_ready() || (self.wants_to_spin() && self.spin_now(is_ready))
    }

    /// Whether to spin for this wait. If so, call [`spin_now`](Self::spin_now).
    pub(crate) fn wants_to_spin(&mut self) -> bool {
        let skips = self.skips;
        self.skips = skips.saturating_sub(1);
        skips == 0 && spinning_can_help()
    }

    pub(crate) fn spin_now(&mut self, is_ready: impl Fn() -> bool) -> bool {
        let paid = spin(is_ready);
        self.misses = if paid { 0 } else { (self.misses + 1).min(MOST_MISSES) };
        self.skips = (1u16 << self.misses).saturating_sub(2);
        paid
    }
}

/// Spins for something that a caller waits for, with the calling thread's own [`Spinner`].
pub(crate) fn spin_as_caller(is_ready: impl Fn() -> bool) -> bool {
    thread_local!(static SPINNER: Cell<Spinner> = const { Cell::new(Spinner::new()) });
    let mut spinner = SPINNER.get();
    let is_ready = spinner.spin(is_ready);
    SPINNER.set(spinner);
    is_ready
}

/// Spins once, whatever came of earlier spins, and returns whether `is_ready`.
pub(crate) fn spin(is_ready: impl Fn() -> bool) -> bool {
    if !spinning_can_help() {
        return is_ready();
    }
    spin_for(UNCOUNTED_SPIN, &is_ready) || spin_up_to(spin_limit() - UNCOUNTED_SPIN, is_ready)
}

/// Like [`spin`], for something whose time is known. It returns at once if it may not spin.
pub(crate) fn spin_up_to(limit: Nanos, is_ready: impl Fn() -> bool) -> bool {
    let is_allowed = SPINNERS.fetch_add(1, Relaxed) < (*CPUS / 4).max(2) && spinning_can_help();
    let ready = if is_allowed { spin_for(limit, is_ready) } else { is_ready() };
    SPINNERS.fetch_sub(1, Relaxed);
    ready
}

/// Idles for a moment, touching no shared memory.
pub(crate) fn pause(time: Nanos) {
    if spinning_can_help() {
        spin_for(time, || false);
    }
}

fn spin_for(limit: Nanos, is_ready: impl Fn() -> bool) -> bool {
    let give_up_at = now() + limit;
    while !is_ready() {
        if now() >= give_up_at {
            return false;
        }
        std::hint::spin_loop();
    }
    true
}

/// Tries for a lock that was taken, for a few microseconds.
pub(super) fn try_between_pauses<G>(try_lock: impl Fn() -> Option<G>) -> Option<G> {
    let try_after = |time| {
        pause(time);
        try_lock()
    };
    spinning_can_help().then(|| LOCK_PAUSES.into_iter().find_map(try_after)).flatten()
}
