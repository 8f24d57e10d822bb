//! How long the store's thread leaves a failing store alone.

use std::time::{Duration, Instant};

pub(super) const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(640);

/// When to try again, after one or more failures in a row.
#[derive(Clone, Copy)]
pub(super) struct Backoff {
    pub(super) until: Instant,
    pause: Duration,
}

impl Backoff {
    pub(super) fn first() -> Self {
        Self::of(FIRST_PAUSE)
    }

    /// The back-off after one more failure.
    pub(super) fn next(self) -> Self {
        Self::of((self.pause * 2).min(LONGEST_PAUSE))
    }

    fn of(pause: Duration) -> Self {
        Self { until: Instant::now() + pause, pause }
    }
}
