//! A distribution of times.

use std::{fmt, time::Duration};

/// Longer times, of about 13 days, are recorded as this.
const LONGEST_NANOS: u64 = (1 << 50) - 1;
/// Each power of two is split into 128 buckets, so each is under 1% wide.
const PRECISION_BITS: u8 = 7;

/// The times that tasks took, each percentile within 1% of the nearest-rank value.
///
/// The first 100,000 tasks of each second are all timed. Of the rest one in 128 is, at random, and
/// counts 128 times. An empty histogram reads zero throughout.
///
/// [`Stats`](crate::Stats) has an example.
#[derive(Clone)]
pub struct Histogram {
    nanos: histogram::Histogram,
    count: u64,
    sum: u128,
    max: u64,
}

impl Histogram {
    /// How many tasks it describes.
    pub fn count(&self) -> u64 {
        self.count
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
        Duration::from_nanos(upper_bound(&self.nanos, quantile).min(self.max))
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
        self.nanos.iter().filter(|bucket| bucket.count() > 0).map(|bucket| {
            let middle = bucket.start().midpoint(bucket.end());
            (Duration::from_nanos(middle.min(self.max)), bucket.count())
        })
    }

    pub(super) fn record(&mut self, nanos: u64, weight: u64) {
        self.nanos.add(nanos.min(LONGEST_NANOS), weight).expect("the time is within the bounds");
        self.count += weight;
        self.sum += u128::from(nanos) * u128::from(weight);
        self.max = self.max.max(nanos);
    }

    /// What has been added since `earlier`; nothing, if that is not an earlier state of this one.
    pub(super) fn since(&self, earlier: &Self) -> Self {
        match self.nanos.checked_sub(&earlier.nanos) {
            Ok(nanos) => Self {
                count: self.count - earlier.count,
                sum: self.sum.saturating_sub(earlier.sum),
                max: upper_bound(&nanos, 1.0).min(self.max),
                nanos,
            },
            Err(_) => Self::default(),
        }
    }
}

/// The top of the bucket that holds a quantile, or zero if there are no times.
fn upper_bound(nanos: &histogram::Histogram, quantile: f64) -> u64 {
    nanos.quantile_bucket(quantile).ok().flatten().map_or(0, |bucket| bucket.end())
}

impl Default for Histogram {
    fn default() -> Self {
        let nanos = histogram::Histogram::new(PRECISION_BITS, LONGEST_NANOS.count_ones() as u8);
        Self { nanos: nanos.expect("the bounds are valid"), count: 0, sum: 0, max: 0 }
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
