//! Chooses the tasks to time. Reading the clock costs more than queueing an empty task does.

use crate::util::clock::{Nanos, SECOND, now};

/// How many tasks of each second are all timed.
const BUDGET: u64 = 100_000;
/// Of the rest, one in this many is timed.
const ONE_IN: u64 = 128;

/// When a task was queued, if anybody needs to know, and what it weighs in the histograms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp(u64);

impl Stamp {
    pub(crate) const NONE: Self = Self(0);
    /// Indexed by the two low bits, which are below the time.
    const WEIGHTS: [u64; 4] = [0, 0, 1, ONE_IN];

    /// Gives a time to a task that has none, and needs one only so that it can expire.
    pub(crate) fn or_unrecorded(self, now: Nanos) -> Self {
        if self == Self::NONE { Self(now << 2 | 1) } else { self }
    }

    fn exact(at: Nanos) -> Self {
        Self(at << 2 | 2)
    }

    fn sampled(at: Nanos) -> Self {
        Self(at << 2 | 3)
    }

    #[inline]
    pub(crate) fn time(self) -> Option<Nanos> {
        (self != Self::NONE).then_some(self.0 >> 2)
    }

    /// How many tasks this one stands for.
    pub(crate) fn weight(self) -> u64 {
        Self::WEIGHTS[self.0 as usize & 3]
    }
}

/// Each stamp carries its own weight, so it biases nothing when the budget is renewed.
pub(crate) struct Sampler {
    budget: u64,
    renewed_at: Nanos,
}

impl Sampler {
    pub(crate) fn new() -> Self {
        Self { budget: BUDGET, renewed_at: now() }
    }

    /// `number` rises by one with each task.
    #[inline(always)]
    pub(crate) fn stamp(&mut self, number: u64, now: impl FnOnce() -> Nanos) -> Stamp {
        if self.budget > 0 {
            self.budget -= 1;
            Stamp::exact(now())
        } else if is_chosen(number) {
            Stamp::sampled(now())
        } else {
            Stamp::NONE
        }
    }

    /// Call at least once a second while there are tasks.
    pub(crate) fn renew(&mut self, now: Nanos) {
        if now >= self.renewed_at + SECOND {
            *self = Self { budget: BUDGET, renewed_at: now };
        }
    }
}

/// A hash, so that no pattern in the work lines up with the choice.
#[inline]
fn is_chosen(number: u64) -> bool {
    let mixed = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) < u64::MAX / ONE_IN
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_is_exact_and_the_rest_is_unbiased() {
        let mut sampler = Sampler::new();
        assert!((0..BUDGET).all(|ticket| sampler.stamp(ticket, now).weight() == 1));
        let mut by_phase = [0u64; 4];
        for ticket in BUDGET..BUDGET + 8_000_000 {
            by_phase[ticket as usize % 4] += sampler.stamp(ticket, now).weight();
        }
        assert!(by_phase.iter().all(|sum| sum.abs_diff(2_000_000) < 80_000), "{by_phase:?}");
    }
}
