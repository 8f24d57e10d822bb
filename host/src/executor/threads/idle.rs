//! Workers with nothing to do, and when they are woken.
//!
//! An idle worker is *searching* (it spins, is waking another, or has been woken) or *asleep*. While
//! a task waits for a worker and one is asleep, some worker is searching. Three steps keep that true,
//! all under the pool's lock: whoever adds a task wakes a worker if none is searching; so does a
//! worker that takes a task and leaves another; and a worker sleeps only after finding no task.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Instant;

use crossbeam::utils::CachePadded;

use crate::util::clock::{NEVER, now};
use crate::util::sync::{AtomicBool, park_until, thread};
use crate::wait::backoff::note_wake_time;

/// With this many spinning, the next idle worker goes straight to sleep.
const MOST_SPINNERS: usize = 2;

/// How one worker is woken.
pub(crate) struct Sleeper {
    thread: thread::Thread,
    /// Released by `wake_one` and acquired by `sleep`.
    is_woken: AtomicBool,
    /// Only the estimate of how long a wake-up takes depends on it.
    unparked_at: AtomicU64,
}

impl Sleeper {
    pub(crate) fn for_this_thread() -> Arc<Self> {
        Arc::new(Self {
            thread: thread::current(),
            is_woken: AtomicBool::new(false),
            unparked_at: AtomicU64::new(0),
        })
    }

    /// Sleeps until it is woken, or the deadline.
    pub(crate) fn sleep(&self, deadline: Option<Instant>) {
        self.unparked_at.store(NEVER, Relaxed);
        while !self.is_woken.load(Acquire) {
            if !park_until(deadline) {
                return;
            }
        }
        if let Some(time) = now().checked_sub(self.unparked_at.load(Relaxed)) {
            note_wake_time(time);
        }
    }

    /// Call once the pool's lock is released, or the worker would wake only to wait for it.
    pub(crate) fn unpark(&self) {
        self.unparked_at.store(now(), Relaxed);
        self.thread.unpark();
    }
}

/// What spinning workers watch. It is only a hint: each looks at the queue when its spin ends.
#[derive(Clone, Default)]
pub(crate) struct Signal(Arc<CachePadded<std::sync::atomic::AtomicBool>>);

impl Signal {
    #[inline]
    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Idle {
    searching: usize,
    /// How many of those are spinning, and whether they still have to be signalled.
    spinning: usize,
    owes_signal: bool,
    signal: Signal,
    /// Woken newest first, so that spare workers stay idle long enough to retire.
    sleepers: Vec<Arc<Sleeper>>,
}

impl Idle {
    pub(crate) fn signal(&self) -> Signal {
        self.signal.clone()
    }

    /// Call when tasks are waiting for a worker. Gives a sleeper to unpark, if fewer than
    /// `wanted` workers are searching.
    #[inline(always)]
    pub(crate) fn announce(&mut self, wanted: impl FnOnce() -> usize) -> Option<Arc<Sleeper>> {
        if self.owes_signal {
            self.owes_signal = false;
            self.signal.0.store(true, Relaxed);
        }
        if self.sleepers.is_empty() || (self.searching > 0 && self.searching >= wanted()) {
            return None;
        }
        self.wake_one()
    }

    /// Gives a sleeper to unpark, which now counts as searching.
    pub(crate) fn wake_one(&mut self) -> Option<Arc<Sleeper>> {
        let sleeper = self.sleepers.pop()?;
        sleeper.is_woken.store(true, Release);
        self.searching += 1;
        Some(sleeper)
    }

    pub(crate) fn count(&self) -> usize {
        self.searching + self.sleepers.len()
    }

    pub(crate) fn needs_searcher(&self) -> bool {
        self.searching == 0 && !self.sleepers.is_empty()
    }

    pub(crate) fn start_searching(&mut self) {
        self.searching += 1;
    }

    pub(crate) fn stop_searching(&mut self) {
        self.searching -= 1;
    }

    pub(crate) fn has_room_to_spin(&self) -> bool {
        self.spinning < MOST_SPINNERS
    }

    pub(crate) fn start_spinning(&mut self) {
        (self.searching, self.spinning) = (self.searching + 1, self.spinning + 1);
        self.owes_signal = true;
        self.signal.0.store(false, Relaxed);
    }

    pub(crate) fn stop_spinning(&mut self) {
        (self.searching, self.spinning) = (self.searching - 1, self.spinning - 1);
        self.owes_signal &= self.spinning > 0;
    }

    pub(crate) fn start_sleeping(&mut self, sleeper: &Arc<Sleeper>) {
        sleeper.is_woken.store(false, Relaxed);
        self.sleepers.push(Arc::clone(sleeper));
    }

    /// Returns whether it was woken, rather than having timed out.
    pub(crate) fn stop_sleeping(&mut self, sleeper: &Arc<Sleeper>) -> bool {
        let was_woken = sleeper.is_woken.load(Relaxed);
        if was_woken {
            self.searching -= 1;
        } else {
            self.sleepers.retain(|other| !Arc::ptr_eq(other, sleeper));
        }
        was_woken
    }
}
