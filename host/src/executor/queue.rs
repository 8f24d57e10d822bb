//! A first-in, first-out queue that never refuses, and whose memory follows what it holds.
//!
//! Tasks go through a ring of modest size, which takes no lock. When that is full they go to the *spill*,
//! behind a lock, and so does every later task until the spill is empty again. The spill drains into
//! the ring, so everything in the ring is older than everything in the spill.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

use crossbeam::utils::CachePadded;

use super::ring::Ring;
use crate::stats::Stamp;
use crate::task::Task;
use crate::util::sync::{AtomicBool, LINGERS, Mutex, RING_SIZES, fence, lock, thread};
use crate::wait::pause;

const LARGEST_RING: usize = *RING_SIZES.end();
/// How many entries the spill keeps room for, once it has needed them.
const KEPT_SPILL: usize = 4096;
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

impl Entry {
    #[inline(always)]
    fn of((task, note): (Task, u64)) -> Self {
        Self { task, stamp: Stamp::from_bits(note) }
    }
}

pub(super) struct Queue {
    ring: Ring<Task>,
    /// Whether the spill holds tasks. It is cleared, with `Release`, only once they are in the
    /// ring, so whoever acquires it before looking at the ring misses no task on its way over.
    spilled: AtomicBool,
    spill: CachePadded<Mutex<VecDeque<Entry>>>,
    /// A hint, which nothing relies on.
    tiny_tasks: CachePadded<std::sync::atomic::AtomicBool>,
}

impl Queue {
    pub(super) fn new(places: usize) -> Self {
        Self {
            ring: Ring::new(places.next_power_of_two().clamp(*RING_SIZES.start(), LARGEST_RING)),
            spilled: AtomicBool::new(false),
            tiny_tasks: CachePadded::default(),
            spill: Mutex::new(VecDeque::new()).into(),
        }
    }

    /// Returns whether the spill has grown, and so will need a [trim](Self::trim).
    ///
    /// The task is made [in place](Ring::push), as copying a freshly written one stalls the processor.
    #[inline(always)]
    pub(super) fn push(&self, stamp: Stamp, task: impl FnOnce() -> Task) -> bool {
        if self.spilled.load(Acquire) {
            return self.push_to_spill(Entry { task: task(), stamp });
        }
        (self.ring.push(stamp.to_bits(), task))
            .is_err_and(|task| self.push_past_full_ring(Entry { task: task(), stamp }))
    }

    #[cold]
    fn push_past_full_ring(&self, entry: Entry) -> bool {
        self.let_workers_catch_up();
        if self.spilled.load(Acquire) {
            return self.push_to_spill(entry);
        }
        self.push_to_ring(entry).is_err_and(|entry| self.push_to_spill(entry))
    }

    fn push_to_ring(&self, Entry { task, stamp }: Entry) -> Result<(), Entry> {
        self.ring.push(stamp.to_bits(), || task).map_err(|task| Entry { task: task(), stamp })
    }

    #[inline]
    fn pop_from_ring(&self) -> Option<Entry> {
        self.ring.pop().map(Entry::of)
    }

    /// Workers take half a ring of tiny tasks in less time than spilling them would cost.
    fn let_workers_catch_up(&self) {
        if LINGERS && self.has_tiny_tasks() {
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
    fn push_to_spill(&self, entry: Entry) -> bool {
        let (grew, len) = self.with_spill(|spill| {
            let room = spill.capacity();
            spill.push_back(entry);
            (spill.capacity() > room.max(KEPT_SPILL), spill.len())
        });
        // Pairs with the fences in `idle` and `expiry`, as the ring's `SeqCst` write does.
        fence(SeqCst);
        if len % 64 == 0 {
            self.let_workers_catch_up();
        }
        grew
    }

    /// Gives the oldest task to `consume`, if it is ready in the ring.
    #[inline(always)]
    pub(super) fn poll_ring<R>(&self, consume: impl FnOnce(Entry) -> R) -> Option<R> {
        self.ring.poll(|task, note| consume(Entry::of((task, note))))
    }

    /// Like [`pop`](Self::pop), but only a spill makes it disturb the submitters or wait for one.
    #[inline(always)]
    pub(super) fn poll(&self) -> Option<Entry> {
        self.poll_ring(|entry| entry).or_else(|| self.pop_if_spilled())
    }

    /// The oldest task. While tasks move to the ring this can miss them; `is_empty` cannot.
    #[inline]
    pub(super) fn pop(&self) -> Option<Entry> {
        self.pop_from_ring().or_else(|| self.pop_if_spilled())
    }

    /// As [`Ring::fetch_if_ready`].
    pub(super) fn fetch_if_ready(&self, count: u64) -> bool {
        self.ring.fetch_if_ready(count)
    }

    #[inline(always)]
    fn pop_if_spilled(&self) -> Option<Entry> {
        if self.spilled.load(Acquire) { self.pop_from_spill() } else { None }
    }

    #[inline(never)]
    fn pop_from_spill(&self) -> Option<Entry> {
        self.with_spill(|spill| {
            // Another worker may have refilled the ring while this one waited for the lock.
            if let Some(older) = self.pop_from_ring() {
                return Some(older);
            }
            let oldest = spill.pop_front();
            for _ in 0..REFILL.min(spill.len()) {
                if let Some(Err(entry)) = spill.pop_front().map(|entry| self.push_to_ring(entry)) {
                    spill.push_front(entry);
                    break;
                }
            }
            oldest
        })
    }

    /// The oldest task, if its stamp is `wanted`. In a race it may miss the task.
    pub(super) fn pop_if(&self, wanted: impl Fn(Stamp) -> bool) -> Option<Entry> {
        self.with_spill(|spill| {
            if self.ring.is_empty() {
                return spill.pop_front_if(|entry| wanted(entry.stamp));
            }
            let wanted = |note| wanted(Stamp::from_bits(note));
            self.ring.poll_if(wanted, |task, note| Entry::of((task, note)))
        })
    }

    pub(super) fn oldest_stamp(&self) -> Option<Stamp> {
        self.with_spill(|spill| {
            self.ring.first_note().map(Stamp::from_bits).or_else(|| Some(spill.front()?.stamp))
        })
    }

    /// Takes out the tasks that `wanted` picks, oldest first. The rest keep their order.
    ///
    /// A worker that looks at just this moment can miss them, so the caller wakes one after.
    pub(super) fn extract(&self, wanted: impl Fn(&Task) -> bool) -> VecDeque<Entry> {
        let taken = self.with_spill(|spill| {
            self.spilled.store(true, Release);
            let all = std::iter::from_fn(|| self.pop_from_ring()).chain(spill.drain(..));
            let (taken, kept) = all.partition(|entry| wanted(&entry.task));
            *spill = kept;
            taken
        });
        // As in `push_to_spill`, since the rest have just been put there.
        fence(SeqCst);
        taken
    }

    /// Whether the spill has more memory than an idle pool should keep.
    pub(super) fn is_swollen(&self) -> bool {
        self.with_spill(|spill| spill.capacity() > KEPT_SPILL)
    }

    /// Frees the spill's memory, if little of it is in use.
    pub(super) fn trim(&self) {
        self.with_spill(|spill| {
            if spill.len() < spill.capacity() / 4 {
                spill.shrink_to((spill.len() * 2).max(KEPT_SPILL));
            }
        });
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.spilled.load(Acquire) && self.ring.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.with_spill(|spill| spill.len() + self.ring.len())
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
