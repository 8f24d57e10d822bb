//! How many jobs to claim: one for each free thread, and about 100 ms of work beyond them.
//!
//! Claiming ahead keeps threads busy across a commit. Claiming further would keep jobs from idle
//! peers. The work ahead is judged twice, and the lower figure counts: from how long jobs take, and
//! from how many tasks have lately finished, which falls to nothing when handlers hang.

use crate::util::clock::{MILLISECOND, Nanos};

const WORK_AHEAD: Nanos = 100 * MILLISECOND;
/// The most jobs to hold beyond the threads, however quick they are.
const MOST_AHEAD: usize = 2048;

/// The pool, as far as claiming cares.
#[derive(Clone, Copy)]
pub(super) struct Capacity {
    pub(super) max_threads: usize,
    pub(super) queued: usize,
    pub(super) queue_capacity: usize,
    /// The pool's `queue_timeout`, or `NEVER`.
    pub(super) queue_timeout: Nanos,
}

/// How quickly the pool gets through its work.
#[derive(Default)]
pub(super) struct Pace {
    /// A moving average of how long claimed jobs run.
    run_time: Option<Nanos>,
    /// When the present period began. Each lasts at least [`WORK_AHEAD`].
    period_began: Nanos,
    /// The pool's count of finished tasks at that moment.
    finished_before: u64,
    /// How many claimed jobs have finished since.
    jobs_finished: u64,
    /// How many tasks of any kind finished in the last period, scaled to [`WORK_AHEAD`].
    last_rate: u64,
    /// Whether some of those were fresh work.
    fresh_work_finished: bool,
}

impl Pace {
    pub(super) fn record(&mut self, ran: Nanos) {
        self.jobs_finished += 1;
        self.run_time = Some(self.run_time.map_or(ran, |mean| mean - mean / 8 + ran / 8));
    }

    /// Begins a new period if it is time to. `finished` gives the pool's count of finished tasks.
    pub(super) fn advance(&mut self, now: Nanos, finished: impl FnOnce() -> u64) {
        let length = now - self.period_began;
        if length >= WORK_AHEAD {
            let before = std::mem::replace(&mut self.finished_before, finished());
            let tasks = self.finished_before.saturating_sub(before);
            self.last_rate = tasks.saturating_mul(WORK_AHEAD) / length;
            self.fresh_work_finished = tasks > self.jobs_finished;
            (self.period_began, self.jobs_finished) = (now, 0);
        }
    }

    /// How many claimed jobs may wait for a thread, given that `unstarted` do.
    pub(super) fn ahead(&self, pool: &Capacity, unstarted: usize) -> usize {
        let work = WORK_AHEAD.min(pool.queue_timeout / 2).saturating_mul(pool.max_threads as u64);
        let by_run_time = self.run_time.map_or(0, |run_time| work / run_time.max(1));
        // Doubling lets the claims of an idle pool grow to their size within a few commits.
        let by_progress = 2 * self.last_rate.max(self.jobs_finished);
        // Half of the queue is left to fresh work.
        let by_room = pool.queue_capacity.div_ceil(2).min(MOST_AHEAD);
        // Fresh work that keeps every thread busy must not starve the backlog.
        let is_crowded_out =
            self.fresh_work_finished && (pool.queued > unstarted || pool.queue_capacity == 0);
        (by_run_time.min(by_progress).min(by_room as u64) as usize).max(is_crowded_out.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::clock::NEVER;

    const POOL: Capacity =
        Capacity { max_threads: 4, queued: 0, queue_capacity: 1024, queue_timeout: NEVER };

    /// The pace after one period in which four threads ran jobs of this length.
    fn after_jobs_of(run_time: Nanos) -> Pace {
        let (mut pace, jobs) = (Pace::default(), 4 * 10 * WORK_AHEAD / run_time);
        (0..jobs).for_each(|_| pace.record(run_time));
        pace.advance(10 * WORK_AHEAD, || jobs);
        pace
    }

    #[test]
    fn about_100_ms_of_work_is_claimed_ahead() {
        assert_eq!(Pace::default().ahead(&POOL, 0), 0, "before any job has run");
        for (millis, ahead) in [(1000, 0), (200, 2), (10, 40), (1, 400)] {
            assert_eq!(after_jobs_of(millis * MILLISECOND).ahead(&POOL, 0), ahead, "{millis} ms");
        }
        assert_eq!(after_jobs_of(MILLISECOND / 100).ahead(&POOL, 0), 512, "half of the queue");
    }

    #[test]
    fn a_pool_that_finishes_nothing_claims_nothing_ahead() {
        let mut pace = after_jobs_of(MILLISECOND);
        let finished = pace.finished_before;
        pace.advance(11 * WORK_AHEAD, || finished);
        assert_eq!(pace.ahead(&Capacity { queued: 9, ..POOL }, 0), 0);
    }
}
