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
use super::queue::Entry;
use super::state::Queue;
use super::threads::{Signal, Sleeper, WorkerSlot, current};
use super::{Executor, upkeep};
use crate::stats::{Counter, Timing};
use crate::task::cancel::{PoolContext, run_with_deadline};
use crate::task::{Ending, Lost, Notice, Outcome, Task};
use crate::util::clock::{NEVER, Nanos, now};
use crate::util::sync::REAL_TIME;
use crate::wait::backoff::{GOOD_BATCH, HOLD_WAKERS, Spinner, TIME_TO_SUBMIT, TINY_TASK, pause};
use crate::wait::wake;

/// How soon a thread that a permit has kept past its time tries to retire again.
const RETIRE_AGAIN: Duration = Duration::from_millis(10);

/// A task that a worker has taken.
struct Taken {
    entry: Entry,
    /// What its lane has been charged, if it came from one.
    charge: Option<Charge>,
    expires_at: Nanos,
}

impl Taken {
    #[inline(always)]
    fn plain(entry: Entry) -> Self {
        Self { entry, charge: None, expires_at: NEVER }
    }
}

/// How a task went, until the pool has been told.
struct Ended {
    outcome: Outcome,
    charge: Option<Charge>,
    /// When it was queued, started and ended, if it was timed and did run.
    times: Option<[Nanos; 3]>,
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
        executor.context.run(|| worker.work(first.map(Taken::plain)));
        worker.release_wakers();
        current::belong_to(executor.address(), false);
        run_hook(executor, "on_thread_stop", executor.hooks.on_stop.as_deref());
        executor.exit_thread(number);
    }

    /// Runs tasks until it retires.
    fn work(&mut self, first: Option<Taken>) {
        let mut next = first.or_else(|| self.wait_for_task(self.executor.lock()));
        while let Some(taken) = next {
            let mut ending = Ending::default();
            let ended = match taken.entry.header.stamp.time() {
                Some(queued_at) => self.run_timed(taken, queued_at, &mut ending),
                None => self.run_untimed_tasks(taken.entry, &mut ending),
            };
            next = self.end(&ended, ending);
        }
    }

    /// The loop for a flood, in which few tasks are timed. It gives the last task's end.
    #[inline(never)]
    fn run_untimed_tasks(&self, first: Entry, ending: &mut Ending) -> Ended {
        let (executor, slot) = (self.executor, self.slot);
        let (mut header, mut task) = (first.header, Some(first.task));
        loop {
            task.as_ref().inspect(|task| slot.begin(&header, task.task_type(), 0));
            let ended =
                Ended { outcome: Task::run_from(&mut task, ending), charge: None, times: None };
            slot.end();
            if !self.is_quiet(&ended, ending) || executor.places.needs_lock() {
                return ended;
            }
            let mut outgoing = executor.outgoing.lock();
            if executor.places.is_due_after_next() {
                return ended;
            }
            let Some(next) = outgoing.pop_untimed(&mut task) else { return ended };
            let _ = executor.places.free(&outgoing);
            slot.count_completion();
            header = next;
        }
    }

    /// Whether there is nobody to tell of a task's end, and nothing to log.
    #[inline(always)]
    fn is_quiet(&self, ended: &Ended, ending: &Ending) -> bool {
        self.is_plain_completion(ended.outcome, ending)
            && ending.notice.is_none()
            && self.holds_wakers_since.is_none()
    }

    #[inline(always)]
    fn is_plain_completion(&self, outcome: Outcome, ending: &Ending) -> bool {
        outcome == Outcome::Completed && !ending.was_cancelled && !self.executor.is_cancelled()
    }

    /// Frees the place of a task that has ended, and takes the next. `None` means that it has retired.
    #[inline(always)]
    fn end(&mut self, ended: &Ended, ending: Ending) -> Option<Taken> {
        let executor = self.executor;
        if ended.charge.is_some() || executor.places.needs_lock() {
            return self.end_under_lock(ended, ending);
        }
        let is_quiet = self.is_quiet(ended, &ending);
        let mut outgoing = executor.outgoing.lock();
        let must_serve = executor.places.free(&outgoing);
        if is_quiet && !must_serve {
            self.slot.count_completion();
        } else {
            drop(outgoing);
            if must_serve {
                drop(executor.lock());
            }
            self.report(ended, ending);
            outgoing = executor.outgoing.lock();
        }
        let next = outgoing.pop();
        drop(outgoing);
        next.map(Taken::plain).or_else(|| self.refill())
    }

    #[inline(never)]
    fn run_timed(&mut self, taken: Taken, queued_at: Nanos, ending: &mut Ending) -> Ended {
        let Taken { entry: Entry { header, task }, charge, expires_at } = taken;
        let started_at = now();
        if started_at >= expires_at {
            ending.notice = task.abandon(Lost::Expired);
            return Ended { outcome: Outcome::Expired, charge, times: None };
        }
        self.slot.begin(&header, task.task_type(), started_at);
        if charge.is_none() {
            self.executor.pace.note_start(started_at);
        }
        let outcome = run_with_deadline(header.deadline, || task.run(ending));
        let ended_at = now();
        self.slot.end();
        ending.was_cancelled |= ended_at >= header.deadline;
        if header.stamp.weight() > 0 {
            let (waited, ran) = (started_at.saturating_sub(queued_at), ended_at - started_at);
            self.run_time.record(ran);
            self.executor.pace.note_typical_run_time(self.run_time.typical());
            let timing = Timing { waited, ran, weight: header.stamp.weight() };
            self.slot.note_timing(timing, &self.executor.counters);
        }
        Ended { outcome, charge, times: Some([queued_at, started_at, ended_at]) }
    }

    /// Counts a task whose place is free, and then tells whoever waits for it.
    #[inline(always)]
    fn report(&mut self, ended: &Ended, mut ending: Ending) {
        self.count(ended.outcome, &ending);
        if ending.notice.is_some() || self.holds_wakers_since.is_some() {
            self.notify(ending.notice.take(), ended.times.map(|[.., ended_at]| ended_at));
        }
    }

    #[inline(always)]
    fn count(&self, outcome: Outcome, ending: &Ending) {
        if self.is_plain_completion(outcome, ending) {
            self.slot.count_completion();
        } else {
            self.executor.count_ending(outcome, ending);
        }
    }

    /// Makes a task's result visible. Waking a caller for each short task would cost as much as the
    /// task, so while plenty more are queued, their wakers are held back and then woken together.
    /// If the next task turns out to be long, the timer wakes them.
    #[inline(never)]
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

    /// Frees the place of a task that has ended, and takes the next. `None` means that it has retired.
    #[inline(never)]
    fn end_under_lock(&mut self, ended: &Ended, ending: Ending) -> Option<Taken> {
        let mut pool = self.executor.lock();
        pool.places().free_under_lock();
        if let Some((lanes, charge)) = pool.lanes().zip(ended.charge) {
            lanes.finish(charge, ended.times);
            (ended.outcome == Outcome::Expired).then(|| lanes.note_expiry(charge.lane()));
        }
        let is_surplus = pool.has_surplus();
        // With nobody to tell and nothing to log, one hold of the lock serves for both tasks.
        if !is_surplus && ending.notice.is_none() && ended.outcome == Outcome::Completed {
            self.count(ended.outcome, &ending);
            return self.wait_for_task(pool);
        }
        if is_surplus {
            pool.threads.retire_one();
        }
        drop(pool);
        self.report(ended, ending);
        if is_surplus { None } else { self.wait_for_task(self.executor.lock()) }
    }

    /// For a worker that has emptied the outgoing half of the plain queue.
    #[inline(never)]
    fn refill(&mut self) -> Option<Taken> {
        // Catching up with a flood of tiny tasks would cost its submitter a cache miss for each.
        if self.last_batch > 1 && self.executor.pace.has_tiny_tasks() {
            let wanted = (self.executor.places.queue_capacity() / 2).min(GOOD_BATCH);
            pause(wanted.saturating_sub(self.last_batch) as Nanos * TIME_TO_SUBMIT);
        }
        self.wait_for_task(self.executor.lock())
    }

    /// `None` means that the worker has retired.
    fn wait_for_task(&mut self, mut pool: Locked<'a>) -> Option<Taken> {
        let (mut may_spin, mut idle_since, mut has_timed_out) = (true, None, false);
        loop {
            pool.assign_quietly();
            pool = self.wake_successor(pool);
            if let Some(taken) = self.take_task(&mut pool) {
                return Some(taken);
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
                pool.threads.retire_one();
                return None;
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
        if !pool.idle.needs_searcher() || pool.tasks_for_workers() < 2 {
            return pool;
        }
        pool.announce_tasks(1);
        pool.idle.start_searching();
        drop(pool);
        let mut pool = self.executor.lock();
        pool.idle.stop_searching();
        pool
    }

    /// Takes a task, and passes on the duty to search if it leaves another. That cannot wait until
    /// the task has run, since it may never end.
    fn take_task(&mut self, pool: &mut Locked<'a>) -> Option<Taken> {
        pool.assign_quietly();
        let (taken, left) = match &mut pool.queue {
            Queue::Fifo(fifo) => fifo.pop().map(|(entry, left)| (Taken::plain(entry), left))?,
            Queue::Lanes(lanes) => {
                let (entry, charge, expires_at) = lanes.pop_assigned()?;
                (Taken { entry, charge: Some(charge), expires_at }, lanes.assigned())
            }
        };
        self.last_batch = left + 1;
        pool.announce_tasks(left);
        Some(taken)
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
