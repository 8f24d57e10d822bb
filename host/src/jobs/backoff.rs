//! How long the store's thread leaves a failing store alone.

use std::time::{Duration, Instant};

pub(super) const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(640);

/// When to try again, after each failure later.
pub(super) struct Backoff {
    pub(super) until: Option<Instant>,
    pause: Duration,
}

impl Backoff {
    pub(super) const CLEAR: Self = Self { until: None, pause: FIRST_PAUSE };

    pub(super) fn fail(&mut self) {
        self.until = Some(Instant::now() + self.pause);
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
    }

    pub(super) fn is_over(&self, now: Instant) -> bool {
        self.until.is_none_or(|until| now >= until)
    }
}
