//! A worker: it runs tasks, searches for more, sleeps and retires.
//!
//! It leaves only by taking a place away:
//!
//! - A surplus worker that ends a task keeps that task's place.
//! - An idle worker takes a free place, and only while there are fewer tasks than threads. So the
//!   last thread cannot leave a task behind, not even one that is admitted and not yet queued. The
//!   same step posts the signs, so the next submitter knows to start a thread.
//!
//! Shutdown needs no more: each idle worker tries to leave, and wakes the next as it does.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Executor;
use super::idle::Sleeper;
use super::queue::Entry;
use super::roster::Desk;
use crate::error::TaskError;
use crate::stats::{Count, Timed, now};
use crate::task::{Claim, Lost, Notice, Outcome};
use crate::util::sync::{LINGERS, lock, thread};
use crate::wait::{Mode, Pace, Spinner, drive, stand_back};

/// With this many searching, the next idle worker goes straight to sleep.
const MOST_SPINNERS: u64 = 2;
/// How soon a thread that was kept past its time, by a reserved place, tries to retire again.
const RETIRE_AGAIN: Duration = Duration::from_millis(10);

/// How many tasks in a row a worker runs before it may step aside for another.
const TURN: u64 = 6;
const SEARCH_PACE: Pace = Pace { polls: 64, pauses: 1 };

pub(super) struct Worker<'a> {
    executor: &'a Executor,
    desk: &'a Desk,
    sleeper: Arc<Sleeper>,
    spinner: Spinner,
    /// The count of granted places after this worker's last task.
    granted: u64,
    /// How many tasks other workers ended between this one's last two.
    ended_by_others: u64,
    searches: u8,
}

/// What an idle worker does next.
enum Plan {
    Leave,
    Sleep(Option<Instant>),
}

impl<'a> Worker<'a> {
    pub(super) fn new(executor: &'a Executor, desk: &'a Desk) -> Self {
        Self {
            executor,
            desk,
            sleeper: Sleeper::for_this_thread(),
            spinner: Spinner::new(),
            granted: 0,
            searches: 0,
            ended_by_others: 0,
        }
    }

    /// Runs tasks until it retires.
    pub(super) fn work(mut self) {
        drive(self.desk.briefed.wait(Mode::Blocking, None));
        let mut next = lock(&self.desk.first).take();
        while next.is_none_or(|entry| self.run(entry))
            && let Some(in_flood) = self.drain_ring()
        {
            next = self.executor.queue.poll().or_else(|| self.search(in_flood));
            if next.is_none() {
                return;
            }
        }
    }

    /// Runs tasks while the ring has one ready, and returns whether it had any. `None` means that
    /// the worker has retired.
    #[inline(never)]
    fn drain_ring(&mut self) -> Option<bool> {
        let queue = &self.executor.queue;
        let mut streak = 0u64;
        while let Some(stays) = queue.poll_ring(|entry| self.run(entry)) {
            if !stays {
                return None;
            }
            streak += 1;
            // One worker alone drains tiny tasks faster than two. The one that has been at it longer
            // steps aside, and offers its core.
            if LINGERS && self.ended_by_others > 0 && streak >= TURN && queue.has_tiny_tasks() {
                thread::yield_now();
                stand_back();
                streak = 1;
            }
        }
        Some(streak > 0)
    }

    /// Runs one task, and returns whether the worker stays.
    #[inline(always)]
    fn run(&mut self, mut entry: Entry) -> bool {
        let executor = self.executor;
        if let Claim::Dead { holds_place } = entry.task.claim() {
            self.desk.busy.store(false, Relaxed);
            executor.dead.fetch_sub(1, Relaxed);
            return !holds_place || self.vacate();
        }
        self.desk.busy.store(true, Relaxed);
        let mut notice = None;
        let outcome = match executor.expiry.queued_at(entry.stamp) {
            None => entry.task.run(executor.context(), &mut notice),
            Some(queued_at) => self.run_timed(entry, queued_at, &mut notice),
        };
        self.desk.busy.store(false, Relaxed);
        let stays = self.vacate();
        if outcome == Outcome::Completed {
            self.desk.completed.store(self.desk.completed.load(Relaxed) + 1, Relaxed);
        } else {
            executor.count_outcome(outcome);
        }
        // Whoever sees the count finds the place free, and whoever gets the notice finds both.
        stays
    }

    #[inline(never)]
    fn run_timed(
        &self,
        Entry { task, stamp }: Entry,
        queued_at: u64,
        notice: &mut Option<Notice>,
    ) -> Outcome {
        let executor = self.executor;
        let started = now();
        let waited = started.saturating_sub(queued_at);
        if executor.expiry.timeout().is_some_and(|timeout| waited > timeout) {
            *notice = task.abandon(Lost::Expired, executor.context());
            return Outcome::Expired;
        }
        let outcome = task.run(executor.context(), notice);
        if stamp.weight() > 0 {
            let ran = now() - started;
            executor.queue.note_run_time(ran);
            self.desk.note_times(Timed { waited, ran, weight: stamp.weight() }, &executor.tally);
        }
        outcome
    }

    /// Frees the place of the task that ended, or leaves with it. Returns whether the worker stays.
    #[inline(always)]
    fn vacate(&mut self) -> bool {
        if self.executor.places.has_surplus() && self.leave_if_surplus() {
            return false;
        }
        let granted = self.executor.free_place().count();
        self.ended_by_others = granted - std::mem::replace(&mut self.granted, granted) - 1;
        true
    }

    #[cold]
    fn leave_if_surplus(&self) -> bool {
        self.executor.with_roster(|roster, _| {
            let surplus = roster.signs().surplus;
            roster.threads -= usize::from(surplus);
            surplus
        })
    }

    /// Waits for a task. `None` means that the worker has retired.
    #[inline(never)]
    fn search(&mut self, in_flood: bool) -> Option<Entry> {
        let Executor { idle, queue, lobby, .. } = self.executor;
        lobby.call_next();
        // While none is asleep there is none to wake, and nobody needs to know of a search.
        let mut others = (!idle.is_nobody_asleep()).then(|| idle.start_searching());
        let mut found = None;
        if others.is_none_or(|others| others < MOST_SPINNERS) {
            let others_in_flood = self.ended_by_others > 8 && queue.has_tiny_tasks();
            // A worker that keeps up with a flood sees one task at a time, so now and then it checks.
            self.searches = self.searches.wrapping_add(1);
            if in_flood || others_in_flood || self.searches == 0 {
                self.executor.await_batch_of_tasks();
            }
            found = self.spinner.spin(SEARCH_PACE, || queue.poll());
        }
        let mut idle_since = None;
        while found.is_none() {
            others.get_or_insert_with(|| idle.start_searching());
            if !self.sleep(&mut idle_since) {
                break;
            }
            found = queue.pop();
        }
        if others.is_none() {
            return found;
        }
        idle.stop_searching(|| queue.is_empty());
        found
    }

    /// Sleeps until there may be a task. Returns `false` if the worker has retired instead.
    fn sleep(&self, idle_since: &mut Option<Instant>) -> bool {
        let Executor { idle, queue, .. } = self.executor;
        // It lies down before it reads the roster, so any later change to that wakes it.
        idle.lie_down(&self.sleeper);
        let mut timed_out = false;
        let stays = loop {
            if !queue.is_empty() {
                break true;
            }
            match self.plan(idle_since, timed_out) {
                Plan::Leave => break false,
                Plan::Sleep(deadline) if self.sleeper.sleep(deadline) => break true,
                Plan::Sleep(_) => timed_out = true,
            }
        };
        idle.get_up(&self.sleeper);
        stays
    }

    fn plan(&self, idle_since: &mut Option<Instant>, timed_out: bool) -> Plan {
        self.executor.with_roster(|roster, _| {
            let expires = roster.lets_threads_expire();
            let may_leave = roster.closed || roster.signs().surplus || (expires && timed_out);
            let (spare, after) =
                (roster.settings.queue_capacity, roster.signs_with(roster.threads - 1));
            if may_leave && self.executor.places.take_leaving(spare, after) {
                roster.taken_otherwise += 1;
                roster.threads -= 1;
                return Plan::Leave;
            }
            Plan::Sleep(match (expires, timed_out) {
                (false, _) => None,
                (true, true) => Some(Instant::now() + RETIRE_AGAIN),
                (true, false) => idle_since
                    .get_or_insert_with(Instant::now)
                    .checked_add(roster.settings.keep_alive),
            })
        })
    }
}

impl Executor {
    /// Counts the end of a run.
    #[cold]
    pub(crate) fn count_outcome(&self, outcome: Outcome) {
        match outcome {
            Outcome::Completed => _ = self.tally.add(Count::Completed, 1),
            Outcome::Failed => self.tally.lose(Count::Failed, None, &"a task returned an error"),
            Outcome::Panicked => self.tally.lose(Count::Panicked, None, &"a task panicked"),
            Outcome::Expired => self.tally.lose(Count::Expired, None, &TaskError::Expired),
        }
    }
}
