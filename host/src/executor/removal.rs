//! The ways that a queued task ends without running: cancellation, eviction and [expiry](super::expiry).
//!
//! A task's destructor is user code, which may submit to this pool or drop its last handle. So the
//! task's place is dealt with first, and the task is dropped after.

use std::sync::atomic::Ordering::Relaxed;

use super::Executor;
use super::admission::{Place, Source};
use super::queue::Entry;
use super::roster::Refusal;
use crate::error::TaskError;
use crate::stats::Count;
use crate::task::{Claim, Lost, Task};
use crate::util::sync::thread;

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
    pub(super) fn hold(&mut self, task: Task, why: Lost) {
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
}
