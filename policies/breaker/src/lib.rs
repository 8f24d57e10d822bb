//! The `breaker` policy: patient with a burst, fast to fail under lasting overload.
//!
//! Overflows less than `quiet` apart are one *episode*. For the first `after` of an episode the next
//! policy decides; from then on every overflow is rejected.
//!
//! A task that is only over its own share says nothing about the pool as a whole. It neither starts
//! nor prolongs an episode, so one tenant cannot trip the breaker for the others.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use brimful_core::{Overflow, Period, PolicyError, Reason, RejectionPolicy, Setup, Verdict};

#[derive(serde::Deserialize)]
#[serde(default)]
struct Options {
    after: Period,
    quiet: Period,
}

impl Default for Options {
    fn default() -> Self {
        Self { after: Period(Duration::from_secs(5)), quiet: Period(Duration::from_secs(1)) }
    }
}

struct Breaker {
    options: Options,
    /// The times below are in nanoseconds since this.
    created: Instant,
    /// When the episode starts to reject.
    trips_at: AtomicU64,
    /// When the episode ends, unless another task overflows first.
    ends_at: AtomicU64,
}

impl Breaker {
    fn decide_at(&self, now: Duration) -> Verdict {
        let nanos = |later: Duration| now.saturating_add(later).as_nanos().try_into();
        let [now, trips_at, ends_at] = [Duration::ZERO, self.options.after.0, self.options.quiet.0]
            .map(|later| nanos(later).unwrap_or(u64::MAX));
        if now >= self.ends_at.load(Ordering::Acquire) {
            self.trips_at.fetch_max(trips_at, Ordering::Relaxed);
        }
        // Release, with the Acquire above: whoever sees this episode's end also sees its start.
        self.ends_at.fetch_max(ends_at, Ordering::Release);
        if now >= self.trips_at.load(Ordering::Relaxed) { Verdict::Reject } else { Verdict::Next }
    }
}

impl RejectionPolicy for Breaker {
    type Options = Options;

    fn new(options: Options, _: &Setup) -> Result<Self, PolicyError> {
        if options.quiet.0.is_zero() {
            let remedy = "at zero the breaker would never trip; use a time such as \"1s\"";
            return Err(PolicyError::in_option("quiet", remedy));
        }
        Ok(Self { options, created: Instant::now(), trips_at: 0.into(), ends_at: 0.into() })
    }

    fn decide(&self, overflow: &Overflow) -> Verdict {
        match overflow.reason() {
            Reason::OverShare => Verdict::Next,
            _ => self.decide_at(self.created.elapsed()),
        }
    }

    fn settings(&self) -> String {
        format!("after {}, quiet {}", self.options.after, self.options.quiet)
    }
}

brimful_core::export_policy!("breaker", Breaker);

#[cfg(test)]
mod tests {
    use super::*;

    /// The times, in milliseconds, at which overflows at these times are rejected.
    fn rejected(times: impl IntoIterator<Item = u64>) -> Vec<u64> {
        let breaker = Breaker::new(Options::default(), &Setup::new("test")).unwrap();
        let rejects = |&at: &u64| breaker.decide_at(Duration::from_millis(at)) == Verdict::Reject;
        times.into_iter().filter(rejects).collect()
    }

    #[test]
    fn trips_once_overflow_has_lasted() {
        assert_eq!(rejected((1000..=7000).step_by(500)), [6000, 6500, 7000]);
    }

    #[test]
    fn a_tenant_over_its_share_does_not_trip_it() {
        let policy = brimful_core::testing::Harness::new(POLICY, "after = '0s'").unwrap();
        let ask = |reason| policy.decide(&Overflow::new("test").with_reason(reason));
        assert_eq!(ask(Reason::OverShare), Verdict::Next);
        assert_eq!(ask(Reason::Full), Verdict::Reject);
    }

    #[test]
    fn separate_bursts_never_trip_it() {
        assert_eq!(rejected((0..20_000).step_by(1000)), [0u64; 0]);
    }

    #[test]
    fn only_a_quiet_spell_resets_it() {
        let times = (0..=5000).step_by(500).chain([5999, 6999, 7500]);
        assert_eq!(rejected(times), [5000, 5999]);
    }
}
