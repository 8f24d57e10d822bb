//! A first-in, first-out queue that never refuses, and whose memory follows what it holds.
//!
//! Tasks go through a lock-free ring of modest size. When that is full they go to the *spill*,
//! behind a lock, and so does every later task until the spill is empty again. The spill drains into
//! the ring, so everything in the ring is older than everything in the spill.
//!
//! Only the spill can be looked into. While tasks can expire, all of them stay there.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam::utils::CachePadded;

use crate::stats::{Stamp, now};
use crate::sync::{ArrayQueue, AtomicBool, Mutex, lock};
use crate::task::Task;

/// 256 KiB.
const LARGEST_RING: usize = 4096;
/// How many tasks move to the ring under one hold of the lock.
const REFILL: usize = 256;

pub(super) struct Entry {
    pub(super) task: Task,
    pub(super) stamp: Stamp,
}

pub(super) struct Queue {
    ring: ArrayQueue<Entry>,
    /// Whether the spill holds tasks. It is cleared, with `Release`, only once they are in the
    /// ring, so whoever acquires it before looking at the ring misses no task on its way over.
    spilled: AtomicBool,
    /// Whether tasks can expire. It changes under the lock.
    timed: AtomicBool,
    spill: CachePadded<Mutex<VecDeque<Entry>>>,
}

impl Queue {
    pub(super) fn new(places: usize) -> Self {
        Self {
            ring: ArrayQueue::new(places.next_power_of_two().min(LARGEST_RING)),
            spilled: AtomicBool::new(false),
            timed: AtomicBool::new(false),
            spill: Mutex::new(VecDeque::new()).into(),
        }
    }

    /// Returns whether this is now the first task that can expire.
    #[inline(always)]
    pub(super) fn push(&self, entry: Entry) -> bool {
        if self.spilled.load(Acquire) || self.timed.load(Relaxed) {
            return self.push_to_spill(entry);
        }
        self.ring.push(entry).is_err_and(|entry| self.push_to_spill(entry))
    }

    #[inline(never)]
    fn push_to_spill(&self, mut entry: Entry) -> bool {
        self.with_spill(|spill| {
            let timed = self.timed.load(Relaxed);
            if timed {
                entry.ensure_stamp();
            }
            spill.push_back(entry);
            timed && spill.len() == 1
        })
    }

    /// The oldest task. While tasks move to the ring this can miss them; `is_empty` cannot.
    #[inline(always)]
    pub(super) fn pop(&self) -> Option<Entry> {
        match self.ring.pop() {
            None if self.spilled.load(Acquire) => self.pop_from_spill(),
            found => found,
        }
    }

    #[inline(never)]
    fn pop_from_spill(&self) -> Option<Entry> {
        self.with_spill(|spill| {
            // Another worker may have refilled the ring while this one waited for the lock.
            if let Some(older) = self.ring.pop() {
                return Some(older);
            }
            let oldest = spill.pop_front();
            for _ in 0..if self.timed.load(Relaxed) { 0 } else { REFILL.min(spill.len()) } {
                if let Some(Err(entry)) = spill.pop_front().map(|entry| self.ring.push(entry)) {
                    spill.push_front(entry);
                    break;
                }
            }
            oldest
        })
    }

    /// The oldest task that can expire, if it was queued before `time`.
    pub(super) fn pop_older_than(&self, time: u64) -> Option<Entry> {
        let is_older = |entry: &mut Entry| entry.stamp.time().is_some_and(|at| at < time);
        self.with_spill(|spill| spill.pop_front_if(is_older))
    }

    /// When the oldest task that can expire was queued.
    pub(super) fn oldest_time(&self) -> Option<u64> {
        self.with_spill(|spill| spill.front()?.stamp.time())
    }

    /// Sets whether tasks can expire. Those that were not timed count as queued now.
    pub(super) fn set_timed(&self, timed: bool) {
        self.with_spill(|spill| {
            if !self.timed.swap(timed, Relaxed) && timed {
                self.empty_ring_into(spill);
                spill.iter_mut().for_each(Entry::ensure_stamp);
            }
        });
    }

    /// Takes out the tasks that `wanted` picks, oldest first. The rest keep their order.
    pub(super) fn extract(&self, wanted: impl Fn(&Task) -> bool) -> VecDeque<Entry> {
        self.with_spill(|spill| {
            self.empty_ring_into(spill);
            let (taken, kept) = spill.drain(..).partition(|entry| wanted(&entry.task));
            *spill = kept;
            taken
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.spilled.load(Acquire) && self.ring.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.with_spill(|spill| spill.len() + self.ring.len())
    }

    /// A worker that looks at just this moment can miss these tasks, so the caller wakes one after.
    fn empty_ring_into(&self, spill: &mut VecDeque<Entry>) {
        self.spilled.store(true, Release);
        let older: Vec<Entry> = std::iter::from_fn(|| self.ring.pop()).collect();
        older.into_iter().rev().for_each(|entry| spill.push_front(entry));
    }

    fn with_spill<T>(&self, change: impl FnOnce(&mut VecDeque<Entry>) -> T) -> T {
        let mut spill = lock(&self.spill);
        let result = change(&mut spill);
        if spill.capacity() > LARGEST_RING && spill.len() < spill.capacity() / 8 {
            let room = (spill.len() * 2).max(LARGEST_RING);
            spill.shrink_to(room);
        }
        if self.spilled.load(Relaxed) == spill.is_empty() {
            self.spilled.store(!spill.is_empty(), Release);
        }
        result
    }
}

impl Entry {
    fn ensure_stamp(&mut self) {
        if self.stamp == Stamp::NONE {
            self.stamp = Stamp::unrecorded(now());
        }
    }
}
