//! Reconfiguring and shutting down.

use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Instant;

use super::Executor;
use super::roster::Roster;
use crate::config::settings::Settings;
use crate::stats::Count;
use crate::task::{Claim, Lost, Task};
use crate::util::sync::lock;
use crate::wait::Mode;

impl Executor {
    /// Applies settings as one change. A queue that shrinks below its length keeps its tasks.
    pub(crate) fn configure(&self, settings: &Settings) {
        self.with_roster(|roster, wakers| {
            let old = std::mem::replace(&mut roster.settings, settings.clone());
            self.sizes.core_threads.store(settings.core_threads, Relaxed);
            self.sizes.max_threads.store(settings.max_threads, Relaxed);
            self.sizes.queue_capacity.store(settings.queue_capacity, Relaxed);
            self.expiry.set_timeout(settings.queue_timeout);

            let fewer = old.queue_capacity.saturating_sub(settings.queue_capacity);
            self.places.seize(fewer);
            roster.taken_otherwise += fewer as u64;
            self.places.grant(settings.queue_capacity.saturating_sub(old.queue_capacity));

            while self.wants_another_thread(roster) && self.start_free_thread(roster).is_ok() {}
            self.serve_line(roster, wakers);
        });
        self.plan_sweep();
        self.idle.wake_all();
    }

    /// Whether to start a thread with no task of its own: to prestart, or for a queued task.
    fn wants_another_thread(&self, roster: &Roster) -> bool {
        let (signs, settings) = (roster.signs(), &roster.settings);
        let tasks_wait = self.places.free() < settings.queue_capacity as i64;
        let prestarts = settings.prestart && roster.threads < settings.core_threads;
        !signs.closed && (prestarts || (tasks_wait && (signs.below_core || signs.eager)))
    }

    /// Admits no more tasks, and turns the waiters away.
    pub(crate) fn shut_down(&self) {
        let (uncollected, deserted) = self.with_roster(|roster, wakers| {
            roster.closed = true;
            // Posted first, so that no waiter hears of the shutdown before submitters can see it.
            self.places.post(roster.signs());
            self.serve_line(roster, wakers);
            (std::mem::take(&mut roster.answers), roster.members.is_empty())
        });
        // A future that is never polled again must not keep the pool open.
        uncollected.into_values().flatten().for_each(|()| drop(self.held_place()));
        self.idle.wake_all();
        if deserted {
            self.terminate();
        }
    }

    /// Takes the queued tasks out, oldest first. They are claimed, and theirs to run or abandon.
    pub(crate) fn take_queued(&self) -> Vec<Task> {
        let mut tasks = Vec::new();
        self.remove_queued(|_| true, |task| tasks.push(task));
        tasks
    }

    /// Abandons the queued jobs, which sends them to their store.
    pub(crate) fn return_queued_jobs(&self) {
        let abandon = |job: Task| drop(job.abandon(Lost::Cancelled, self.context()));
        self.remove_queued(Task::is_storable, abandon);
    }

    fn remove_queued(&self, wanted: impl Fn(&Task) -> bool, mut take: impl FnMut(Task)) {
        let entries = self.queue.extract(wanted);
        self.idle.announce_task();
        for mut entry in entries {
            let claim = self.claim(&mut entry);
            if claim == Claim::Live {
                self.tally.add(Count::Returned, 1);
                take(entry.task);
            }
            if claim != (Claim::Dead { holds_place: false }) {
                self.free_unused_place();
            }
        }
    }

    pub(super) fn terminate(&self) {
        self.tally.summarise();
        self.terminated.set();
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.places.taken().signs().closed
    }

    /// Whether the pool is shut down and every thread has run its stop hook.
    pub(crate) fn is_terminated(&self) -> bool {
        self.terminated.is_set()
    }

    /// Has `waker` woken at termination. There is room for one such watcher.
    pub(crate) fn watch_termination(&self, waker: &Waker) {
        self.terminated.watch(0, waker);
    }

    /// Returns whether the pool terminated in time.
    pub(crate) async fn await_termination(&self, mode: Mode, deadline: Option<Instant>) -> bool {
        let terminated = self.terminated.wait(mode, deadline).await;
        // With no limit to keep, also wait for the threads' thread-local destructors.
        if terminated && mode == Mode::Blocking && deadline.is_none() {
            let departed = std::mem::take(&mut lock(&self.roster).departed);
            departed.into_iter().for_each(|thread| drop(thread.join()));
        }
        terminated
    }
}
