//! How fast a pool's tasks are going, as its workers publish it for those who take no lock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam::utils::CachePadded;

use crate::util::clock::{Nanos, now};
use crate::wait::backoff::{TINY_TASK, WORK_PER_WAKE};

/// Only estimates depend on it.
#[derive(Default)]
pub(super) struct Pace {
    /// Zero until a task has ended.
    typical_run_time: CachePadded<AtomicU64>,
    last_started_at: CachePadded<AtomicU64>,
}

impl Pace {
    pub(super) fn note_start(&self, at: Nanos) {
        self.last_started_at.store(at, Relaxed);
    }

    /// Small changes are left out, as each write costs every reader a cache miss.
    pub(super) fn note_typical_run_time(&self, time: Nanos) {
        if self.typical_run_time().abs_diff(time) > time / 4 {
            self.typical_run_time.store(time, Relaxed);
        }
    }

    #[inline]
    pub(super) fn typical_run_time(&self) -> Nanos {
        self.typical_run_time.load(Relaxed)
    }

    #[inline]
    pub(super) fn has_tiny_tasks(&self) -> bool {
        (1..TINY_TASK).contains(&self.typical_run_time())
    }

    /// How long a task would wait behind `queued` others. If nothing has started for longer than a
    /// typical task takes, the running ones are expected to take that much longer again.
    pub(super) fn expected_wait(&self, queued: usize, threads: usize) -> Nanos {
        let (typical, last_started_at) =
            (self.typical_run_time(), self.last_started_at.load(Relaxed));
        let age = if last_started_at == 0 { 0 } else { now().saturating_sub(last_started_at) };
        (queued as u64 + 1).saturating_mul(typical) / threads.max(1) as u64
            + age.saturating_sub(typical)
    }

    /// How many free places are worth waking a blocked thread for. Half the queue keeps the workers
    /// busy while it refills the other half.
    pub(super) fn places_per_wake(&self, threads: usize, queue_capacity: usize) -> usize {
        let places = (WORK_PER_WAKE * threads as u64).checked_div(self.typical_run_time());
        (places.unwrap_or(1) as usize).min(queue_capacity / 2).max(1)
    }
}
