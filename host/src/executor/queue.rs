//! A first-in, first-out queue that never refuses, and whose memory follows what it holds.
//!
//! Tasks go through a ring of modest size, which takes no lock. When that is full they go to the *spill*,
//! behind a lock, and so does every later task until the spill is empty again. The spill drains into
//! the ring, so everything in the ring is older than everything in the spill.
//!
//! Only the spill can be looked into. While tasks can expire, all of them stay there.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use crossbeam::utils::CachePadded;

use crate::stats::{Stamp, now};
use crate::sync::{ArrayQueue, AtomicBool, LINGERS, Mutex, lock, thread};
use crate::task::Task;
use crate::wait::pause;

/// 256 KiB.
const LARGEST_RING: usize = 4096;
/// How many tasks move to the ring under one hold of the lock.
const REFILL: usize = 256;
/// In nanoseconds, with the clock's own cost.
const TINY_TASK: u64 = 150;
/// How long a submitter of tiny tasks gives the workers before it starts a spill.
const RING_PATIENCE: Duration = Duration::from_micros(200);

pub(super) struct Entry {
    pub(super) task: Task,
    pub(super) stamp: Stamp,
}

/// What the queue needs of the timer, now that it has one more task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// The task is the oldest that can expire.
    Expiry,
    /// The spill has grown. Shrinking it at every ebb of a flood would cost more than the tasks.
    Trim,
}

pub(super) struct Queue {
    ring: ArrayQueue<Entry>,
    /// Whether the spill holds tasks. It is cleared, with `Release`, only once they are in the
    /// ring, so whoever acquires it before looking at the ring misses no task on its way over.
    spilled: AtomicBool,
    /// Whether tasks can expire. It changes under the lock.
    timed: AtomicBool,
    spill: CachePadded<Mutex<VecDeque<Entry>>>,
    /// A hint, which nothing relies on.
    tiny_tasks: CachePadded<std::sync::atomic::AtomicBool>,
}

impl Queue {
    pub(super) fn new(places: usize) -> Self {
        Self {
            ring: ArrayQueue::new(places.next_power_of_two().min(LARGEST_RING)),
            spilled: AtomicBool::new(false),
            timed: AtomicBool::new(false),
            tiny_tasks: CachePadded::default(),
            spill: Mutex::new(VecDeque::new()).into(),
        }
    }

    /// The entry is made on the spot, as copying a freshly written one stalls the processor.
    #[inline(always)]
    pub(super) fn push(&self, entry: impl FnOnce() -> Entry) -> Option<Need> {
        if self.spilled.load(Acquire) || self.timed.load(Relaxed) {
            return self.push_to_spill(entry());
        }
        match self.ring.push(entry()) {
            Ok(()) => None,
            Err(entry) => self.push_past_full_ring(entry),
        }
    }

    #[cold]
    fn push_past_full_ring(&self, entry: Entry) -> Option<Need> {
        self.let_workers_catch_up();
        if self.spilled.load(Acquire) {
            return self.push_to_spill(entry);
        }
        self.push_to_spill(self.ring.push(entry).err()?)
    }

    /// Workers take half a ring of tiny tasks in less time than spilling them would cost.
    fn let_workers_catch_up(&self) {
        if LINGERS && self.has_tiny_tasks() && !self.timed.load(Relaxed) {
            let give_up = Instant::now() + RING_PATIENCE;
            while self.spilled.load(Relaxed) || self.ring.len() > LARGEST_RING / 2 {
                if Instant::now() >= give_up {
                    // The next task to be timed will tell whether they are still tiny.
                    return self.tiny_tasks.store(false, Relaxed);
                }
                thread::yield_now();
                pause(128);
            }
        }
    }

    /// Whether the last task to be timed took less than it costs two workers to share the queue.
    #[inline]
    pub(super) fn has_tiny_tasks(&self) -> bool {
        self.tiny_tasks.load(Relaxed)
    }

    pub(super) fn note_run_time(&self, nanos: u64) {
        if self.has_tiny_tasks() != (nanos < TINY_TASK) {
            self.tiny_tasks.store(nanos < TINY_TASK, Relaxed);
        }
    }

    #[inline(never)]
    fn push_to_spill(&self, mut entry: Entry) -> Option<Need> {
        let (need, len) = self.with_spill(|spill| {
            let (timed, room) = (self.timed.load(Relaxed), spill.capacity());
            if timed {
                entry.ensure_stamp();
            }
            spill.push_back(entry);
            let grew = (spill.capacity() > room.max(LARGEST_RING)).then_some(Need::Trim);
            (grew.or((timed && spill.len() == 1).then_some(Need::Expiry)), spill.len())
        });
        if len % 64 == 0 {
            self.let_workers_catch_up();
        }
        need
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

    /// Whether the spill has more memory than an idle pool should keep.
    pub(super) fn is_swollen(&self) -> bool {
        self.with_spill(|spill| spill.capacity() > LARGEST_RING)
    }

    /// Frees the spill's memory, if little of it is in use.
    pub(super) fn trim(&self) {
        self.with_spill(|spill| {
            if spill.len() < spill.capacity() / 4 {
                spill.shrink_to((spill.len() * 2).max(LARGEST_RING));
            }
        });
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
