//! A worker thread's whole life: it runs tasks, spins, sleeps and retires.
//!
//! It retires only while the pool has a thread to spare, so the last thread cannot leave a task
//! behind, not even one that has a permit and is not queued yet. Shutdown needs no more than that:
//! each idle worker retires when it can, and the next is woken as it does.

use std::sync::Arc;
use std::time::{Duration, Instant};

use brimful_core::abi::panics::contain;

use super::admission::{Serve, serve_waiters};
use super::lanes::{Charge, RunTime};
use super::locked::Locked;
use super::queue::{Entry, Header};
use super::state::Queue;
use super::threads::{Signal, Sleeper, WorkerSlot, current};
use super::{Executor, upkeep};
use crate::stats::{Counter, Timing};
use crate::task::cancel::{PoolContext, run_with_deadline};
use crate::task::{Ending, Lost, Notice, Outcome, Task, TaskType};
use crate::util::clock::{NEVER, Nanos, now};
use crate::util::sync::REAL_TIME;
use crate::wait::backoff::{GOOD_BATCH, HOLD_WAKERS, Spinner, TIME_TO_SUBMIT, TINY_TASK, pause};
use crate::wait::wake;

/// How soon a thread that a permit has kept past its time tries to retire again.
const RETIRE_AGAIN: Duration = Duration::from_millis(10);

/// A worker's task, from when it is taken until the pool has heard how it went. It is filled in
/// place, since moving it from step to step would take longer than a tiny task does.
struct Taken {
    header: Header,
    /// `None` once it has run, and so also once the worker has retired.
    task: Option<Task>,
    /// What its lane has been charged, if it came from one.
    charge: Option<Charge>,
    expires_at: Nanos,
    /// When it was queued, started and ended, if it was timed and did run.
    times: Option<[Nanos; 3]>,
    ending: Ending,
}

impl Taken {
    fn none() -> Self {
        let (header, ending) = (Header::plain(0), Ending::default());
        Self { header, task: None, charge: None, expires_at: NEVER, times: None, ending }
    }

    #[inline(always)]
    fn fill(&mut self, (header, task): Entry) {
        (self.header, self.task) = (header, Some(task));
    }
}

pub(super) struct Worker<'a> {
    executor: &'a Executor,
    slot: &'a WorkerSlot,
    sleeper: Arc<Sleeper>,
    signal: Signal,
    spinner: Spinner,
    run_time: RunTime,
    /// How many tasks it last found queued.
    last_batch: usize,
    holds_wakers_since: Option<Nanos>,
}

impl<'a> Worker<'a> {
    pub(super) fn live(executor: &'a Executor, number: u64, slot: &'a Arc<WorkerSlot>) {
        current::belong_to(executor.address(), true);
        current::set_slot(slot);
        run_hook(executor, "on_thread_start", executor.hooks.on_start.as_deref());
        let mut pool = executor.lock();
        let first = pool.threads.take_first_task(number);
        let mut worker = Self {
            executor,
            slot,
            sleeper: Sleeper::for_this_thread(),
            signal: pool.idle.signal(),
            spinner: Spinner::new(),
            run_time: RunTime::default(),
            last_batch: 0,
            holds_wakers_since: None,
        };
        drop(pool);
        executor.context.run(|| worker.work(first));
        worker.release_wakers();
        current::belong_to(executor.address(), false);
        run_hook(executor, "on_thread_stop", executor.hooks.on_stop.as_deref());
        executor.exit_thread(number);
    }

    /// Runs tasks until it retires.
    fn work(&mut self, first: Option<Entry>) {
        let taken = &mut Taken::none();
        match first {
            Some(entry) => taken.fill(entry),
            None => self.wait_for_task(self.executor.lock(), taken),
        }
        while let Some(task_type) = taken.task.as_ref().map(Task::task_type) {
            (taken.times, taken.ending.was_cancelled) = (None, false);
            let outcome = match taken.header.stamp.time() {
                Some(queued_at) => self.run_timed(taken, task_type, queued_at),
                None => self.run(taken, task_type, 0),
            };
            if taken.charge.is_some() || self.executor.places.needs_lock() {
                self.end_under_lock(taken, outcome);
            } else {
                self.end_without_lock(taken, outcome);
            }
        }
    }

    #[inline(always)]
    fn run(&self, taken: &mut Taken, task_type: &'static TaskType, started_at: Nanos) -> Outcome {
        self.slot.begin(&taken.header, task_type, started_at);
        let outcome = Task::run_from(&mut taken.task, &mut taken.ending);
        self.slot.end();
        outcome
    }

    #[inline(never)]
    fn run_timed(
        &mut self,
        taken: &mut Taken,
        task_type: &'static TaskType,
        queued_at: Nanos,
    ) -> Outcome {
        let (Header { stamp, deadline, .. }, started_at) = (taken.header, now());
        if started_at >= taken.expires_at {
            taken.ending.notice = taken.task.take().and_then(|task| task.abandon(Lost::Expired));
            return Outcome::Expired;
        }
        if taken.charge.is_none() {
            self.executor.pace.note_start(started_at);
        }
        let outcome = run_with_deadline(deadline, || self.run(taken, task_type, started_at));
        let ended_at = now();
        taken.ending.was_cancelled |= ended_at >= deadline;
        taken.times = Some([queued_at, started_at, ended_at]);
        if stamp.weight() > 0 {
            let (waited, ran) = (started_at.saturating_sub(queued_at), ended_at - started_at);
            self.run_time.record(ran);
            self.executor.pace.note_typical_run_time(self.run_time.typical());
            let timing = Timing { waited, ran, weight: stamp.weight() };
            self.slot.note_timing(timing, &self.executor.counters);
        }
        outcome
    }

    /// Frees the place of a plain queue's task, and takes the next. With nobody to tell and nothing to
    /// log, one hold of the outgoing half's lock serves for both.
    #[inline(always)]
    fn end_without_lock(&mut self, taken: &mut Taken, outcome: Outcome) {
        let executor = self.executor;
        let is_quiet = self.is_quiet(taken, outcome);
        let mut outgoing = executor.outgoing.lock();
        let must_serve = executor.places.free(&outgoing);
        if is_quiet && !must_serve {
            self.slot.count_completion();
        } else {
            drop(outgoing);
            if must_serve {
                drop(executor.lock());
            }
            self.report(taken, outcome);
            outgoing = executor.outgoing.lock();
        }
        outgoing.pop_into(&mut taken.header, &mut taken.task);
        drop(outgoing);
        if taken.task.is_none() {
            self.refill(taken);
        }
    }

    /// The same under the pool's lock, for a pool with lanes or surplus threads. It may retire instead.
    #[inline(never)]
    fn end_under_lock(&mut self, taken: &mut Taken, outcome: Outcome) {
        let mut pool = self.executor.lock();
        pool.places().free_under_lock();
        if let Some((lanes, charge)) = pool.lanes().zip(taken.charge.take()) {
            lanes.finish(charge, taken.times);
            (outcome == Outcome::Expired).then(|| lanes.note_expiry(charge.lane()));
        }
        if pool.has_surplus() {
            pool.threads.retire_one();
            drop(pool);
            return self.report(taken, outcome);
        }
        if self.is_quiet(taken, outcome) {
            self.slot.count_completion();
        } else {
            drop(pool);
            self.report(taken, outcome);
            pool = self.executor.lock();
        }
        self.wait_for_task(pool, taken);
    }

    /// Whether a task's end needs no more than counting.
    #[inline(always)]
    fn is_quiet(&self, taken: &Taken, outcome: Outcome) -> bool {
        self.has_simply_completed(taken, outcome) && !self.has_somebody_to_tell(taken)
    }

    #[inline(always)]
    fn has_simply_completed(&self, taken: &Taken, outcome: Outcome) -> bool {
        outcome == Outcome::Completed
            && !taken.ending.was_cancelled
            && !self.executor.is_cancelled()
    }

    #[inline(always)]
    fn has_somebody_to_tell(&self, taken: &Taken) -> bool {
        taken.ending.notice.is_some() || self.holds_wakers_since.is_some()
    }

    /// Counts a task whose place is free, and then tells whoever waits for it.
    #[inline(never)]
    fn report(&mut self, taken: &mut Taken, outcome: Outcome) {
        if self.has_simply_completed(taken, outcome) {
            self.slot.count_completion();
        } else {
            self.executor.count_ending(outcome, &taken.ending);
        }
        if self.has_somebody_to_tell(taken) {
            self.notify(taken.ending.notice.take(), taken.times.map(|[.., ended_at]| ended_at));
        }
    }

    /// Makes a task's result visible. Waking a caller for each short task would cost as much as the
    /// task, so while plenty more are queued, their wakers are held back and then woken together.
    /// If the next task turns out to be long, the timer wakes them.
    fn notify(&mut self, notice: Option<Notice>, ended_at: Option<Nanos>) {
        let executor = self.executor;
        let is_short = (TINY_TASK..HOLD_WAKERS / 2).contains(&executor.pace.typical_run_time());
        let has_plenty = || executor.places.held() > 2 * executor.places.threads();
        if !(REAL_TIME && is_short && has_plenty()) {
            self.release_wakers();
            return drop(notice);
        }
        let now = ended_at.unwrap_or_else(now);
        if notice.is_some_and(|notice| self.slot.hold_wakers(notice)) {
            self.holds_wakers_since = Some(now);
            if !upkeep::watch_held_wakers(executor) {
                return self.release_wakers();
            }
        }
        if self.holds_wakers_since.is_some_and(|since| now >= since + HOLD_WAKERS) {
            self.release_wakers();
        }
    }

    fn release_wakers(&mut self) {
        if self.holds_wakers_since.take().is_some() {
            self.slot.take_held_wakers().for_each(wake);
        }
    }

    /// For a worker that has emptied the outgoing half of the plain queue.
    #[inline(never)]
    fn refill(&mut self, taken: &mut Taken) {
        // Catching up with a flood of tiny tasks would cost its submitter a cache miss for each.
        if self.last_batch > 1 && self.executor.pace.has_tiny_tasks() {
            let wanted = (self.executor.places.queue_capacity() / 2).min(GOOD_BATCH);
            pause(wanted.saturating_sub(self.last_batch) as Nanos * TIME_TO_SUBMIT);
        }
        self.wait_for_task(self.executor.lock(), taken);
    }

    /// Fills `taken`, unless the worker retires.
    fn wait_for_task(&mut self, mut pool: Locked<'a>, taken: &mut Taken) {
        let (mut may_spin, mut idle_since, mut has_timed_out) = (true, None, false);
        loop {
            pool.assign_quietly();
            if pool.idle.needs_searcher() && pool.tasks_for_workers() > 1 {
                pool = self.wake_successor(pool);
            }
            if self.take_task(&mut pool, taken).is_some() {
                return;
            }
            if self.holds_wakers_since.take().is_some() {
                pool.later.wakers.extend(self.slot.take_held_wakers());
            }
            if !pool.waiters.is_empty() {
                serve_waiters(&mut pool, Serve::AtLeastOne);
            }
            let expires = pool.settings.retire_core_threads
                || pool.threads.count() > pool.settings.core_threads;
            let should_retire =
                pool.is_winding_down() || pool.has_surplus() || (expires && has_timed_out);
            if should_retire && pool.has_thread_to_spare() {
                return pool.threads.retire_one();
            }
            if std::mem::take(&mut may_spin)
                && pool.idle.has_room_to_spin()
                && self.spinner.wants_to_spin()
            {
                pool.idle.start_spinning();
                drop(pool);
                self.spinner.spin_now(|| self.signal.is_raised());
                pool = self.executor.lock();
                pool.idle.stop_spinning();
                continue;
            }
            let wake_at = match (expires, has_timed_out) {
                (false, _) => None,
                (true, true) => Some(Instant::now() + RETIRE_AGAIN),
                (true, false) => idle_since
                    .get_or_insert_with(Instant::now)
                    .checked_add(pool.settings.keep_alive),
            };
            pool.idle.start_sleeping(&self.sleeper);
            drop(pool);
            self.sleeper.sleep(wake_at);
            pool = self.executor.lock();
            has_timed_out = !pool.idle.stop_sleeping(&self.sleeper);
        }
    }

    /// Wakes the next searcher before it takes a task, if it would have to afterwards. The system often
    /// gives this very core to the thread that is woken, and the task would then be stuck here.
    fn wake_successor(&self, mut pool: Locked<'a>) -> Locked<'a> {
        pool.announce_tasks(1);
        pool.idle.start_searching();
        drop(pool);
        let mut pool = self.executor.lock();
        pool.idle.stop_searching();
        pool.assign_quietly();
        pool
    }

    /// Takes a task, and passes on the duty to search if it leaves another. That cannot wait until
    /// the task has run, since it may never end.
    fn take_task(&mut self, pool: &mut Locked<'a>, taken: &mut Taken) -> Option<()> {
        let left = match &mut pool.queue {
            Queue::Fifo(fifo) => fifo.pop_into(&mut taken.header, &mut taken.task),
            Queue::Lanes(lanes) => {
                let (entry, charge, expires_at) = lanes.pop_assigned()?;
                taken.fill(entry);
                (taken.charge, taken.expires_at) = (Some(charge), expires_at);
                lanes.assigned()
            }
        };
        taken.task.as_ref()?;
        self.last_batch = left + 1;
        pool.announce_tasks(left);
        Some(())
    }
}

fn run_hook(executor: &Executor, name: &str, hook: Option<&(dyn Fn() + Send + Sync)>) {
    let Some(hook) = hook else { return };
    // A hook is not a task, so it sees the pool's name and is never cancelled.
    if let Err(panic) = PoolContext::new(executor.counters.pool()).run(|| contain(hook)) {
        executor.counters.lose(
            Counter::HookPanics,
            None,
            &format_args!("`{name}` panicked: {panic}"),
        );
    }
}
