//! When to ask the store for jobs.
//!
//! While jobs are thought to be ready, the pool claims whenever it has room. Otherwise it polls, ever
//! more slowly, for the jobs that other instances store and those that fall due.

use std::time::{Duration, Instant};

use brimful_core::store::Rest;

const FASTEST_POLL: Duration = Duration::from_millis(8);
const SLOWEST_POLL: Duration = Duration::from_millis(200);
/// How many of a lone caller's jobs one claim may gather, unless a poll is due first.
const GATHERED: usize = 12;

/// What the next claim is thought to find.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Expected {
    /// This many jobs are known to be ready.
    Jobs(usize),
    /// Any number may be, as when the last claim reached a limit.
    Unknown,
}

impl Expected {
    const NOTHING: Self = Self::Jobs(0);
}

pub(super) struct Polling {
    expected: Expected,
    poll_at: Instant,
    pause: Duration,
}

impl Polling {
    pub(super) fn new() -> Self {
        Self { expected: Expected::NOTHING, poll_at: Instant::now(), pause: FASTEST_POLL }
    }

    /// Notes that a job is about to rest in the store.
    pub(super) fn expect(&mut self, rest: &Rest) {
        match rest.due_in {
            Some(Duration::ZERO) => {
                if let Expected::Jobs(count) = &mut self.expected {
                    *count = count.saturating_add(1);
                }
            }
            Some(delay) if delay < self.pause => {
                self.pause = delay.max(FASTEST_POLL);
                self.poll_at = self.poll_at.min(Instant::now() + self.pause);
            }
            _ => {}
        }
    }

    /// Notes that the next claim may find something.
    pub(super) fn expect_more(&mut self) {
        self.expected = Expected::Unknown;
    }

    pub(super) fn is_due(&self, now: Instant) -> bool {
        self.expected != Expected::NOTHING || now >= self.poll_at
    }

    /// Whether few jobs are expected, and no poll is due.
    pub(super) fn can_wait(&self, now: Instant) -> bool {
        matches!(self.expected, Expected::Jobs(count) if count < GATHERED) && now < self.poll_at
    }

    /// Notes that a claim was due, and the pool had no room. Nothing says when a closure has freed a
    /// thread, so the pool has to look again, though it need not ask the store.
    pub(super) fn found_no_room(&mut self, now: Instant) {
        self.poll_at =
            now + if self.expected == Expected::NOTHING { SLOWEST_POLL } else { FASTEST_POLL };
    }

    /// Notes what a claim found. It was `cut_short` if it reached one of its limits.
    pub(super) fn claimed(&mut self, count: usize, cut_short: bool) {
        self.expected = if cut_short { Expected::Unknown } else { Expected::NOTHING };
        self.pause = if count > 0 { FASTEST_POLL } else { (self.pause * 2).min(SLOWEST_POLL) };
        self.poll_at = Instant::now() + self.pause;
    }

    pub(super) fn next_due(&self) -> Instant {
        self.poll_at
    }
}
