//! What recent tasks say about the next ones.

use crate::util::clock::{MICROSECOND, NEVER, Nanos};

/// How many tasks an estimate remembers. At 400 tasks a second, it follows a tenfold change in a
/// quarter of a second, and varies by a fifth for exponential run times.
const MEMORY: u64 = 16;

/// A moving average of run times, and of their distance from it.
#[derive(Clone, Copy, Default)]
pub(crate) struct RunTime {
    mean: Nanos,
    deviation: Nanos,
    samples: u64,
}

impl RunTime {
    pub(crate) fn record(&mut self, time: Nanos) {
        let distance = if self.samples == 0 { 0 } else { time.abs_diff(self.mean) };
        self.samples = (self.samples + 1).min(MEMORY);
        let blend = |old: Nanos, new: Nanos| match self.samples {
            MEMORY => old - old / MEMORY + new / MEMORY,
            samples => old - old / samples + new / samples,
        };
        (self.mean, self.deviation) = (blend(self.mean, time), blend(self.deviation, distance));
    }

    /// Before any task has ended, this is too short to refuse one, but not zero, so that tasks
    /// still add up.
    pub(crate) fn typical(&self) -> Nanos {
        if self.samples == 0 { MICROSECOND } else { self.mean.max(1) }
    }

    /// A time that few tasks exceed.
    pub(super) fn generous(&self) -> Nanos {
        self.mean + 2 * self.deviation
    }

    /// A first guess for other tasks, which their own times soon outweigh.
    pub(super) fn as_guess(&self) -> Self {
        Self { samples: self.samples.min(1), ..*self }
    }
}

/// Tells a burst from lasting overload, for one queue.
#[derive(Clone, Copy)]
pub(super) struct Pressure {
    not_empty_since: Nanos,
    has_lost_a_task: bool,
}

impl Pressure {
    pub(super) const NONE: Self = Self { not_empty_since: NEVER, has_lost_a_task: false };

    pub(super) fn observe(&mut self, is_empty: bool, now: Nanos) {
        if is_empty {
            *self = Self::NONE;
        } else {
            self.not_empty_since = self.not_empty_since.min(now);
        }
    }

    /// Notes that a task was too late, or expired.
    pub(super) fn note_loss(&mut self) {
        self.has_lost_a_task = self.not_empty_since != NEVER;
    }

    /// A queue that is merely busy, and serves all its tasks in time, is not overloaded.
    pub(super) fn has_lasted(&self, time: Nanos, now: Nanos) -> bool {
        self.has_lost_a_task && now.saturating_sub(self.not_empty_since) >= time
    }
}
