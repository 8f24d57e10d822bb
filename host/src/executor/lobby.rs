//! Where a thread spends its first millisecond of waiting for room.
//!
//! Under a flood a place is freed every few nanoseconds, and a wake-up for each would cost a
//! thousand times the task. So a blocked thread first waits for a *batch* of places, by spinning and
//! then by napping, and competes for them as a newcomer. Every nap has a deadline, so nothing here
//! is needed for correctness, and no ordering is stronger than `Relaxed`.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use crossbeam::utils::CachePadded;

use crate::util::sync::{Mutex, lock, park_until, thread};

pub(super) struct Lobby {
    /// The count of granted places at which to wake the first napper.
    wake_at: CachePadded<AtomicU64>,
    nappers: CachePadded<Mutex<VecDeque<Napper>>>,
}

struct Napper {
    thread: thread::Thread,
    wake_at: u64,
}

impl Default for Lobby {
    fn default() -> Self {
        Self { wake_at: AtomicU64::new(u64::MAX).into(), nappers: CachePadded::default() }
    }
}

impl Lobby {
    /// Parks until `batch` more places than `granted()` have been granted, or the deadline.
    pub(super) fn nap(
        &self,
        granted: u64,
        batch: u64,
        deadline: Instant,
        ready: impl Fn() -> bool,
    ) {
        let thread = thread::current();
        let id = thread.id();
        self.change(|nappers| {
            let after = nappers.back().map_or(granted, |last| last.wake_at.max(granted));
            nappers.push_back(Napper { thread, wake_at: after + batch });
        });
        if !ready() {
            park_until(Some(deadline));
        }
        self.change(|nappers| nappers.retain(|napper| napper.thread.id() != id));
    }

    /// Call with each new count of granted places.
    #[inline(always)]
    pub(super) fn offer(&self, granted: u64) {
        if granted >= self.wake_at.load(Relaxed) {
            self.wake_first();
        }
    }

    /// Call when the queue has run dry, so that no batch is on its way.
    #[inline]
    pub(super) fn call_next(&self) {
        self.offer(u64::MAX - 1);
    }

    #[cold]
    fn wake_first(&self) {
        if let Some(napper) = self.change(VecDeque::pop_front) {
            napper.thread.unpark();
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut VecDeque<Napper>) -> T) -> T {
        let mut nappers = lock(&self.nappers);
        let result = change(&mut nappers);
        self.wake_at.store(nappers.front().map_or(u64::MAX, |first| first.wake_at), Relaxed);
        result
    }
}
