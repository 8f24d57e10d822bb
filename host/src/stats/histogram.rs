//! A distribution of times.

use std::{fmt, time::Duration};

/// Longer times, of about 13 days, are recorded as this.
const LONGEST_NANOS: u64 = 1 << 50;

/// The times that tasks took, each percentile within 1% of the nearest-rank value.
///
/// The first 100,000 tasks of each second are all timed. Of the rest one in 128 is, at random, and
/// counts 128 times. An empty histogram reads zero throughout.
#[derive(Clone)]
pub struct Histogram {
    nanos: hdrhistogram::Histogram<u64>,
    sum: u128,
    max: u64,
}

impl Histogram {
    /// How many tasks it describes.
    pub fn count(&self) -> u64 {
        self.nanos.len()
    }

    /// The mean.
    pub fn mean(&self) -> Duration {
        let mean = self.sum.checked_div(self.count().into()).unwrap_or(0);
        Duration::from_nanos(mean.try_into().unwrap_or(u64::MAX))
    }

    /// The time that `percent` of tasks, from 0 to 100, did not exceed.
    pub fn percentile(&self, percent: f64) -> Duration {
        // Rounding must not push an exact rank, such as 7% of 100, up to the next.
        let quantile = (percent / 100.0 * (1.0 - 1e-12)).clamp(0.0, 1.0);
        Duration::from_nanos(self.nanos.value_at_quantile(quantile).min(self.max))
    }

    /// The median.
    pub fn p50(&self) -> Duration {
        self.percentile(50.0)
    }

    /// The 95th percentile.
    pub fn p95(&self) -> Duration {
        self.percentile(95.0)
    }

    /// The 99th percentile.
    pub fn p99(&self) -> Duration {
        self.percentile(99.0)
    }

    /// The longest time.
    pub fn max(&self) -> Duration {
        Duration::from_nanos(self.max)
    }

    /// Each distinct time, shortest first, with how many tasks took it.
    #[cfg(feature = "metrics")]
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Duration, u64)> {
        self.nanos.iter_recorded().map(|bucket| {
            let middle = self.nanos.median_equivalent(bucket.value_iterated_to());
            (Duration::from_nanos(middle.min(self.max)), bucket.count_at_value())
        })
    }

    pub(super) fn record(&mut self, nanos: u64, weight: u64) {
        self.nanos.saturating_record_n(nanos, weight);
        self.sum += u128::from(nanos) * u128::from(weight);
        self.max = self.max.max(nanos);
    }

    /// What has been added since `earlier`; nothing, if that is not an earlier state of this one.
    pub(super) fn since(&self, earlier: &Self) -> Self {
        let mut nanos = self.nanos.clone();
        if nanos.subtract(&earlier.nanos).is_err() || nanos.is_empty() {
            return Self::default();
        }
        Self { max: nanos.max().min(self.max), sum: self.sum.saturating_sub(earlier.sum), nanos }
    }
}

impl Default for Histogram {
    fn default() -> Self {
        let nanos = hdrhistogram::Histogram::new_with_max(LONGEST_NANOS, 2);
        Self { nanos: nanos.expect("the bounds are valid"), sum: 0, max: 0 }
    }
}

impl fmt::Debug for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Histogram")
            .field("count", &self.count())
            .field("mean", &self.mean())
            .field("p50", &self.p50())
            .field("p95", &self.p95())
            .field("p99", &self.p99())
            .field("max", &self.max())
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_near(measured: Duration, nanos: u64) {
        let error = measured.as_nanos().abs_diff(nanos.into());
        assert!(error * 100 <= nanos.into(), "{measured:?} is not {nanos} ns");
    }

    #[test]
    fn percentiles_are_nearest_rank() {
        let mut times = Histogram::default();
        for (count, millis) in [(5, 500), (5, 1000), (5, 1500), (4, 2000), (1, 2100)] {
            times.record(millis * 1_000_000, count);
        }
        assert_near(times.p95(), 2_000_000_000);
        assert_eq!(times.p99(), Duration::from_millis(2100));
        assert_eq!(times.mean(), Duration::from_millis(1255));
    }

    #[test]
    fn an_interval_matches_its_sorted_values() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut times = Histogram::default();
        times.record(1 << 45, 3);
        for size in [1, 2, 100, 1000] {
            let earlier = times.clone();
            let mut values: Vec<u64> =
                (0..size).map(|_| random.u64(..) >> random.u8(24..60)).collect();
            values.iter().for_each(|&nanos| times.record(nanos, 1));
            values.sort_unstable();
            let interval = times.since(&earlier);
            for percent in 1..=100 {
                let rank = (percent * size as usize).div_ceil(100);
                assert_near(interval.percentile(percent as f64), values[rank - 1]);
            }
            assert_near(interval.max(), values[values.len() - 1]);
            assert_eq!(interval.count(), size);
        }
    }
}
