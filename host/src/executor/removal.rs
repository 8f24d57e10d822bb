//! The ways that a queued task ends without running: cancellation, eviction and expiry.
//!
//! A task's destructor is user code, which may submit to this pool or drop its last handle. So the
//! task's place is dealt with first, and the task is dropped after.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Executor;
use super::admission::{Place, Source};
use super::queue::{Entry, Need};
use super::roster::Refusal;
use crate::error::TaskError;
use crate::stats::{Count, now};
use crate::sync::{lock, thread};
use crate::task::{Claim, Lost, Task};
use crate::wait::{after, timer::Alarm};

/// How often a queue that has swollen is looked at.
const TRIM_AFTER: Duration = Duration::from_millis(250);

/// Room for a task that has lost its place. Dropping this abandons it.
pub(crate) struct Doomed<'a> {
    executor: &'a Executor,
    why: Option<Lost>,
    task: Option<Task>,
}

impl<'a> Doomed<'a> {
    #[inline(always)]
    pub(crate) fn nobody(executor: &'a Executor) -> Self {
        Self { executor, why: None, task: None }
    }

    /// A job is abandoned at once: it goes to its store, which stays open while the place is held.
    #[inline(always)]
    fn hold(&mut self, task: Task, why: Lost) {
        self.executor.tally.add(count_of(why), 1);
        self.why = Some(why);
        if task.is_storable() {
            // Serialising is user code, so evictors must not spin for this place meanwhile.
            self.executor.reserved.fetch_add(1, Relaxed);
            task.abandon(why, self.executor.context());
            self.executor.reserved.fetch_sub(1, Relaxed);
        } else {
            self.task = Some(task);
        }
    }

    /// Abandons the task now, if there is one.
    #[inline(always)]
    pub(crate) fn abandon(&mut self) {
        if let Some(why) = self.why.take() {
            self.executor.tally.log_loss(count_of(why), None, &TaskError::from(why));
            self.task.take().map(|task| task.abandon(why, self.executor.context()));
        }
    }
}

impl Drop for Doomed<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.abandon();
    }
}

fn count_of(why: Lost) -> Count {
    if why == Lost::Expired { Count::Expired } else { Count::Evicted }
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
    #[inline]
    pub(crate) fn evict_oldest(&self, victim: &mut Doomed<'_>) -> Result<Place<'_>, Refusal> {
        loop {
            let capacity = self.sizes.queue_capacity.load(Relaxed);
            // With no queue, an entry is a hand-off to a worker that is just waking.
            if let Some(mut entry) = if capacity > 0 { self.queue.pop() } else { None } {
                match self.claim(&mut entry) {
                    Claim::Live => victim.hold(entry.task, Lost::Evicted),
                    Claim::Dead { holds_place: true } => {}
                    Claim::Dead { holds_place: false } => continue,
                }
                return Ok(self.place(Source::Eviction));
            }
            match self.admit() {
                // Some of the queue's places hold tasks that are an instant away from it.
                Err(Refusal::Full) if capacity > self.reserved.load(Relaxed) => thread::yield_now(),
                answer => return answer,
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

    /// In nanoseconds.
    pub(super) fn queue_timeout(&self) -> Option<u64> {
        Some(self.sizes.queue_timeout.load(Relaxed)).filter(|&nanos| nanos > 0)
    }

    /// Sees to it that a sweep is planned in time.
    #[cold]
    pub(super) fn attend_to(&self, need: Need) {
        let mut sweep = lock(&self.sweep);
        // A sweep that is planned already comes before this task can expire.
        if sweep.is_none() || need == Need::Trim {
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
        let expiry = self.queue_timeout().zip(self.queue.oldest_time()).map(|(timeout, oldest)| {
            Duration::from_nanos(oldest.saturating_add(timeout).saturating_sub(now()))
        });
        // No later than a task that is queued from now on could expire.
        let soon =
            self.queue_timeout().map_or(TRIM_AFTER, |t| TRIM_AFTER.min(Duration::from_nanos(t)));
        let trim = self.queue.is_swollen().then_some(soon);
        let at = after(expiry.into_iter().chain(trim).min()?)?;
        let executor = self.me.clone();
        Alarm::set(at, move || {
            executor.upgrade().inspect(|executor| executor.sweep());
        })
    }

    /// Expires the tasks that have been queued too long, and frees memory that a burst left behind.
    fn sweep(&self) {
        self.queue.trim();
        let cutoff = self.queue_timeout().map_or(0, |timeout| now().saturating_sub(timeout));
        while let Some(mut entry) = self.queue.pop_older_than(cutoff) {
            let claim = self.claim(&mut entry);
            let mut expired = Doomed::nobody(self);
            if claim == Claim::Live {
                expired.hold(entry.task, Lost::Expired);
            }
            if claim != (Claim::Dead { holds_place: false }) {
                self.free_unused_place();
            }
        }
        self.replan_sweep();
    }
}
