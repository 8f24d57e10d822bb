//! Chooses the tasks to time. Reading the clock costs more than queueing an empty task does.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use crate::util::poison::lock;
use crate::wait::timer::Alarm;

/// How many tasks of each second are all timed.
const BUDGET: u64 = 100_000;
/// Of the rest, one in this many is timed.
const ONE_IN: u64 = 128;
const SECOND: u64 = 1_000_000_000;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The time, in nanoseconds since the first call.
#[inline]
pub(crate) fn now() -> u64 {
    let elapsed = EPOCH.elapsed();
    elapsed.as_secs() * SECOND + u64::from(elapsed.subsec_nanos())
}

/// When a task was queued, if anybody needs to know, and what it weighs in the histograms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp(u64);

impl Stamp {
    pub(crate) const NONE: Self = Self(0);
    const WEIGHTS: [u64; 4] = [0, 0, 1, ONE_IN];

    /// For a task that is timed only so that it can expire.
    pub(crate) fn unrecorded(at: u64) -> Self {
        Self(at << 2 | 1)
    }

    /// For a task that stands for itself.
    pub(crate) fn exact(at: u64) -> Self {
        Self(at << 2 | 2)
    }

    fn sampled(at: u64) -> Self {
        Self(at << 2 | 3)
    }

    #[inline]
    pub(crate) fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    #[inline]
    pub(crate) fn to_bits(self) -> u64 {
        self.0
    }

    #[inline]
    pub(crate) fn time(self) -> Option<u64> {
        (self != Self::NONE).then_some(self.0 >> 2)
    }

    pub(crate) fn weight(self) -> u64 {
        Self::WEIGHTS[self.0 as usize & 3]
    }
}

/// Stamps tasks by their ticket, a number that rises by one with each.
///
/// Races move a second's edge by a few tasks. They bias nothing: each stamp carries its weight.
pub(crate) struct Sampler {
    /// Tickets below this are all timed.
    timed_below: AtomicU64,
    second_ends: AtomicU64,
    /// The end of the second for which `reopen` is set.
    reopens_at: AtomicU64,
    reopen: Mutex<Option<Alarm>>,
}

impl Sampler {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            timed_below: u64::MAX.into(),
            second_ends: 0.into(),
            reopens_at: 0.into(),
            reopen: Mutex::new(None),
        })
    }

    #[inline]
    pub(crate) fn stamp(self: &Arc<Self>, ticket: u64) -> Stamp {
        let timed_below = self.timed_below.load(Relaxed);
        if ticket > timed_below && !is_chosen(ticket) {
            return Stamp::NONE;
        }
        self.read_clock(ticket, ticket > timed_below)
    }

    fn read_clock(self: &Arc<Self>, ticket: u64, sampling: bool) -> Stamp {
        let (now, ends) = (now(), self.second_ends.load(Relaxed));
        if now >= ends {
            self.second_ends.store(now + SECOND, Relaxed);
            self.timed_below.store(ticket + BUDGET, Relaxed);
        } else if ticket >= self.timed_below.load(Relaxed) && self.reopens_at.load(Relaxed) != ends
        {
            self.reopen_at(ends);
        }
        if sampling { Stamp::sampled(now) } else { Stamp::exact(now) }
    }

    /// If the flood stops, no task may come to notice that the second is over. The timer does.
    #[cold]
    fn reopen_at(self: &Arc<Self>, ends: u64) {
        self.reopens_at.store(ends, Relaxed);
        let sampler = Arc::downgrade(self);
        let alarm = Alarm::set(*EPOCH + Duration::from_nanos(ends), move || {
            if let Some(sampler) = sampler.upgrade().filter(|s| s.second_ends.load(Relaxed) == ends)
            {
                sampler.timed_below.store(u64::MAX, Relaxed);
            }
        });
        *lock(&self.reopen) = alarm;
    }
}

/// A hash, so that no pattern in the work lines up with the choice.
#[inline]
fn is_chosen(ticket: u64) -> bool {
    let mixed = ticket.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) < u64::MAX / ONE_IN
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_is_exact_and_the_rest_is_unbiased() {
        let sampler = Sampler::new();
        assert!((0..BUDGET).all(|ticket| sampler.stamp(ticket).weight() == 1));
        let mut by_phase = [0u64; 4];
        for ticket in BUDGET..BUDGET + 8_000_000 {
            by_phase[ticket as usize % 4] += sampler.stamp(ticket).weight();
        }
        assert!(by_phase.iter().all(|sum| sum.abs_diff(2_000_000) < 80_000), "{by_phase:?}");
    }
}
