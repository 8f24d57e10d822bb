//! The ways that a queued task ends without running: cancellation, eviction and expiry.
//!
//! A task's destructor is user code, which may submit to this pool or drop its last handle. So the
//! task's place is dealt with first, and the task is dropped after.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Executor;
use super::admission::{Place, Source};
use super::queue::Entry;
use super::roster::Refusal;
use crate::error::TaskError;
use crate::stats::{Count, now};
use crate::sync::{lock, thread};
use crate::task::{Claim, Task};
use crate::wait::{after, timer::Alarm};

/// A task that has lost its place. Dropping this abandons it.
pub(crate) struct Doomed<'a> {
    executor: &'a Executor,
    task: Option<Task>,
    count: Count,
    why: TaskError,
}

impl Drop for Doomed<'_> {
    #[inline]
    fn drop(&mut self) {
        self.executor.tally.log_loss(self.count, None, &self.why);
        if let Some(task) = self.task.take() {
            task.abandon(self.why.clone(), self.executor.context());
        }
    }
}

impl Executor {
    /// Cancels a queued task, if `mark_dead` wins its race with the task's claimer.
    ///
    /// The entry stays in the queue until a worker reaches it. To bound memory, the place is freed
    /// now only while dead entries number less than the places; otherwise the entry holds it.
    pub(crate) fn cancel(&self, mark_dead: impl FnOnce(bool) -> bool) -> bool {
        let places = self.sizes.threads.load(Relaxed) + self.sizes.queue_capacity.load(Relaxed);
        let holds_place = self.dead.fetch_add(1, Relaxed) >= places;
        if !mark_dead(holds_place) {
            self.dead.fetch_sub(1, Relaxed);
            return false;
        }
        self.tally.add(Count::Cancelled, 1);
        if !holds_place {
            self.free_unused_place();
        }
        true
    }

    /// Takes the place of the oldest live task. `Full` means that nothing is queued.
    pub(crate) fn evict_oldest(&self) -> Result<(Place<'_>, Option<Doomed<'_>>), Refusal> {
        loop {
            let capacity = self.sizes.queue_capacity.load(Relaxed);
            // With no queue, an entry is a hand-off to a worker that is just waking.
            if let Some(mut entry) = (capacity > 0).then(|| self.queue.pop()).flatten() {
                let victim = match self.claim(&mut entry) {
                    Claim::Live => Some(self.doom(entry.task, Count::Evicted, TaskError::Evicted)),
                    Claim::Dead { holds_place: true } => None,
                    Claim::Dead { holds_place: false } => continue,
                };
                return Ok((self.place(Source::Eviction), victim));
            }
            match self.admit() {
                // Some of the queue's places hold tasks that are an instant away from it.
                Err(Refusal::Full) if capacity > self.reserved.load(Relaxed) => thread::yield_now(),
                answer => return answer.map(|place| (place, None)),
            }
        }
    }

    /// Claims an entry that was taken from the queue by someone other than a worker.
    #[inline]
    pub(super) fn claim(&self, entry: &mut Entry) -> Claim {
        let claim = entry.task.claim();
        if claim != Claim::Live {
            self.dead.fetch_sub(1, Relaxed);
        }
        claim
    }

    /// A job is abandoned at once: it goes to its store, which stays open while the place is held.
    #[inline]
    fn doom(&self, task: Task, count: Count, why: TaskError) -> Doomed<'_> {
        self.tally.add(count, 1);
        let mut task = Some(task);
        if let Some(job) = task.take_if(|task| task.is_storable()) {
            job.abandon(why.clone(), self.context());
        }
        Doomed { executor: self, task, count, why }
    }

    /// In nanoseconds.
    pub(super) fn queue_timeout(&self) -> Option<u64> {
        Some(self.sizes.queue_timeout.load(Relaxed)).filter(|&nanos| nanos > 0)
    }

    /// Sees to it that a sweep is planned. Call when a task that can expire is first in the queue.
    #[cold]
    pub(super) fn plan_sweep(&self) {
        let mut sweep = lock(&self.sweep);
        if sweep.is_none() {
            *sweep = self.next_sweep();
        }
    }

    /// Plans the next sweep afresh.
    pub(super) fn replan_sweep(&self) {
        let mut sweep = lock(&self.sweep);
        *sweep = self.next_sweep();
    }

    /// With no timer there is no sweep, and tasks expire when a worker reaches them.
    fn next_sweep(&self) -> Option<Alarm> {
        let timeout = self.queue_timeout()?;
        let oldest = self.queue.oldest_time()?;
        let left = oldest.saturating_add(timeout).saturating_sub(now());
        let executor = self.me.clone();
        Alarm::set(after(Duration::from_nanos(left))?, move || {
            executor.upgrade().inspect(|executor| executor.sweep());
        })
    }

    /// Expires the tasks that have been queued too long.
    fn sweep(&self) {
        let cutoff = self.queue_timeout().map_or(0, |timeout| now().saturating_sub(timeout));
        while let Some(mut entry) = self.queue.pop_older_than(cutoff) {
            let claim = self.claim(&mut entry);
            let _doomed = (claim == Claim::Live)
                .then(|| self.doom(entry.task, Count::Expired, TaskError::Expired));
            if claim != (Claim::Dead { holds_place: false }) {
                self.free_unused_place();
            }
        }
        self.replan_sweep();
    }
}
