//! Exact capacity, from two counters that only rise.
//!
//! `granted` counts every place that was ever free: the queue's capacity, each thread started with
//! no task, each task that ended. `taken` counts every place that was ever taken: by a task, by a
//! thread that retired with it, by a queue that shrank. A place is free while `taken < granted`.
//!
//! Submitters raise `taken` and workers raise `granted`, each on its own cache line. As `granted`
//! only rises, an old reading of it is safe to admit by, so submitters keep one beside `taken` and
//! cross to the workers' line only when the pool looks full.
//!
//! Each counter shares its word with some [`Signs`]. A compare-and-swap on `taken` therefore fails
//! if the pool closed or lost its last thread in between, and whoever raises `granted` learns in
//! the same step whether a waiter needs the place. Nothing here relies on the order of two words.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crossbeam::utils::CachePadded;

use crate::util::sync::{AtomicBool, AtomicU64};
use crate::wait::stand_back;

/// What the roster wants those who do not take its lock to know. Only the lock's holder posts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Signs {
    /// No more tasks are admitted.
    pub(super) closed: bool,
    /// The next task starts a thread, whatever is free.
    pub(super) below_core: bool,
    /// The next task starts a thread, unless one is idle.
    pub(super) eager: bool,
    /// The next task starts a thread, if no place is free.
    pub(super) can_grow: bool,
    /// Free places belong to the waiters.
    pub(super) line: bool,
    /// There are more threads than `max_threads`.
    pub(super) surplus: bool,
}

/// A count above a set of signs.
#[derive(Clone, Copy)]
pub(super) struct Word(u64);

impl Word {
    const CLOSED: u64 = 1;
    const BELOW_CORE: u64 = 1 << 1;
    const EAGER: u64 = 1 << 2;
    const CAN_GROW: u64 = 1 << 3;
    const LINE: u64 = 1 << 4;
    const SURPLUS: u64 = 1 << 5;
    /// The 58 bits above the signs last for 90 years at a hundred million tasks a second.
    const ONE: u64 = 1 << 6;

    fn new(count: u64, signs: Signs) -> Self {
        let bit = |on: bool, bit: u64| if on { bit } else { 0 };
        Self(
            (count * Self::ONE)
                | bit(signs.closed, Self::CLOSED)
                | bit(signs.below_core, Self::BELOW_CORE)
                | bit(signs.eager, Self::EAGER)
                | bit(signs.can_grow, Self::CAN_GROW)
                | bit(signs.line, Self::LINE)
                | bit(signs.surplus, Self::SURPLUS),
        )
    }

    #[inline]
    pub(super) fn count(self) -> u64 {
        self.0 / Self::ONE
    }

    #[inline]
    pub(super) fn signs(self) -> Signs {
        Signs {
            closed: self.0 & Self::CLOSED != 0,
            below_core: self.0 & Self::BELOW_CORE != 0,
            eager: self.0 & Self::EAGER != 0,
            can_grow: self.0 & Self::CAN_GROW != 0,
            line: self.0 & Self::LINE != 0,
            surplus: self.0 & Self::SURPLUS != 0,
        }
    }

    /// Whether any free place may be taken with no more thought.
    #[inline]
    fn is_plain(self) -> bool {
        self.0 & (Self::CLOSED | Self::BELOW_CORE | Self::EAGER | Self::LINE) == 0
    }
}

/// What a submitter finds without the lock.
pub(super) enum Take {
    /// A place. No other task gets this ticket, and tickets rise.
    Ticket(u64),
    Full,
    Closed,
    /// A thread may have to start, or waiters go first.
    AskRoster,
}

struct Door {
    taken: AtomicU64,
    /// Some earlier count of `granted`.
    known_granted: AtomicU64,
}

/// Reads acquire and changes release, so that whoever sees a sign also sees what led to it.
pub(super) struct Places {
    door: CachePadded<Door>,
    granted: CachePadded<AtomicU64>,
    /// A copy of that sign, which workers read before each `grant` without fetching its line twice.
    surplus: CachePadded<AtomicBool>,
}

impl Places {
    pub(super) fn new(free: usize, signs: Signs) -> Self {
        let taken = AtomicU64::new(Word::new(0, signs).0);
        Self {
            door: Door { taken, known_granted: AtomicU64::new(0) }.into(),
            surplus: AtomicBool::new(signs.surplus).into(),
            granted: AtomicU64::new(Word::new(free as u64, signs).0).into(),
        }
    }

    /// The common case, on the submitters' own cache line. `None` decides nothing.
    #[inline(always)]
    pub(super) fn take_quickly(&self) -> Option<u64> {
        loop {
            let taken = self.taken();
            if !taken.is_plain() || taken.count() >= self.door.known_granted.load(Relaxed) {
                return None;
            }
            if self.advance(taken, Word(taken.0 + Word::ONE)) {
                return Some(taken.count());
            }
            stand_back();
        }
    }

    /// Takes a place if that needs no lock.
    #[inline(always)]
    pub(super) fn take(&self, queue_capacity: usize) -> Take {
        loop {
            // `granted` is read second, so if it shows no room, there was none at the first read.
            let (taken, granted) = (self.taken(), self.granted());
            let (signs, free) = (taken.signs(), granted.saturating_sub(taken.count()));
            if signs.closed {
                return Take::Closed;
            }
            if free == 0 && !signs.can_grow {
                return Take::Full;
            }
            let none_idle = free <= queue_capacity as u64;
            if free == 0 || signs.below_core || signs.line || (signs.eager && none_idle) {
                return Take::AskRoster;
            }
            self.door.known_granted.store(granted, Relaxed);
            if self.advance(taken, Word(taken.0 + Word::ONE)) {
                return Take::Ticket(taken.count());
            }
        }
    }

    /// For the lock's holder: takes a place if more than `leaving` are free, and posts `signs` to
    /// submitters in the same step.
    pub(super) fn take_leaving(&self, leaving: usize, signs: Signs) -> bool {
        loop {
            let taken = self.taken();
            if self.granted() <= taken.count() + leaving as u64 {
                return false;
            }
            if self.advance(taken, Word::new(taken.count() + 1, signs)) {
                return true;
            }
        }
    }

    /// Takes places whether or not they are free. Tasks that end pay off the debt.
    pub(super) fn seize(&self, places: usize) {
        self.door.taken.fetch_add(places as u64 * Word::ONE, AcqRel);
    }

    /// Frees places, and returns the new `granted`.
    #[inline]
    pub(super) fn grant(&self, places: usize) -> Word {
        let step = places as u64 * Word::ONE;
        Word(self.granted.fetch_add(step, AcqRel) + step)
    }

    /// For the lock's holder: posts the signs to submitters and workers.
    pub(super) fn post(&self, signs: Signs) {
        if self.has_surplus() != signs.surplus {
            self.surplus.store(signs.surplus, Relaxed);
        }
        for word in [&self.door.taken, &*self.granted] {
            let repost =
                |old| Some(Word::new(Word(old).count(), signs).0).filter(|&new| new != old);
            let _ = word.fetch_update(AcqRel, Acquire, repost);
        }
    }

    #[inline]
    pub(super) fn has_surplus(&self) -> bool {
        self.surplus.load(Relaxed)
    }

    /// How many places are free; negative while a shrunken queue is over its capacity.
    #[inline]
    pub(super) fn free(&self) -> i64 {
        let taken = self.taken().count();
        self.granted().wrapping_sub(taken).cast_signed()
    }

    #[inline]
    pub(super) fn taken(&self) -> Word {
        Word(self.door.taken.load(Acquire))
    }

    #[inline]
    pub(super) fn granted(&self) -> u64 {
        Word(self.granted.load(Acquire)).count()
    }

    #[inline(always)]
    fn advance(&self, from: Word, to: Word) -> bool {
        self.door.taken.compare_exchange(from.0, to.0, AcqRel, Acquire).is_ok()
    }
}
