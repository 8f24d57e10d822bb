//! What the tasks of one trial write down. Its size does not depend on how many there are.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::stream::Stream;

/// A trial of up to this many tasks also says which of them ran.
pub(super) const MOST_NAMED: u64 = 64;

/// Times to three significant figures, with an exact mean.
pub(super) struct Times {
    nanos: hdrhistogram::Histogram<u64>,
    sum: Duration,
    max: Duration,
}

impl Times {
    fn new() -> Self {
        let nanos =
            hdrhistogram::Histogram::new_with_max(u64::MAX / 2, 3).expect("the bounds are valid");
        Self { nanos, sum: Duration::ZERO, max: Duration::ZERO }
    }

    fn record(&mut self, time: Duration) {
        self.nanos.saturating_record(time.as_nanos() as u64);
        (self.sum, self.max) = (self.sum + time, self.max.max(time));
    }

    pub(super) fn count(&self) -> u64 {
        self.nanos.len()
    }

    /// The mean, P50, P95 and P99 in seconds, if there are any times.
    pub(super) fn summary(&self) -> [Option<f64>; 4] {
        let count = self.count();
        let rank = |percent: u64| {
            // The middle of the rank, so that rounding cannot move it to the next.
            let quantile = ((percent * count).div_ceil(100) as f64 - 0.5) / count as f64;
            Duration::from_nanos(self.nanos.value_at_quantile(quantile)).min(self.max).as_secs_f64()
        };
        if count == 0 {
            return [None; 4];
        }
        [self.sum.as_secs_f64() / count as f64, rank(50), rank(95), rank(99)].map(Some)
    }
}

/// The tasks that ran to their end. Their times count from when they were due.
pub(super) struct Served {
    pub(super) wait: Times,
    pub(super) total: Times,
    pub(super) last_end: Option<Instant>,
    pub(super) ids: Vec<usize>,
    pub(super) streams: Vec<StreamServed>,
}

/// The tasks of one stream that ran to their end.
pub(super) struct StreamServed {
    pub(super) total: Times,
    pub(super) in_time: u64,
    deadline: Option<Duration>,
}

pub(super) struct Ledger {
    served: Mutex<Served>,
    pub(super) offered: AtomicU64,
    /// Tasks that have been accepted and have not ended, and the most there have been.
    in_pool: AtomicI64,
    peak_in_pool: AtomicI64,
}

impl Ledger {
    pub(super) fn new(streams: &[Stream]) -> Self {
        let streams = streams
            .iter()
            .map(|it| StreamServed { total: Times::new(), in_time: 0, deadline: it.deadline })
            .collect();
        let served = Served {
            wait: Times::new(),
            total: Times::new(),
            last_end: None,
            ids: Vec::new(),
            streams,
        };
        Self { served: served.into(), offered: 0.into(), in_pool: 0.into(), peak_in_pool: 0.into() }
    }

    pub(super) fn served(&self) -> MutexGuard<'_, Served> {
        self.served.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn serve(
        &self,
        stream: usize,
        id: u64,
        due: Instant,
        started: Instant,
        ended: Instant,
    ) {
        let mut served = self.served();
        served.wait.record(started - due);
        served.total.record(ended - due);
        let stream = &mut served.streams[stream];
        stream.total.record(ended - due);
        stream.in_time += u64::from(stream.deadline.is_none_or(|deadline| ended - due <= deadline));
        served.last_end = served.last_end.max(Some(ended));
        if id <= MOST_NAMED {
            served.ids.push(id as usize);
        }
    }

    /// Notes that a call has returned. Its task is in the pool unless it has also left.
    pub(super) fn enter(&self) {
        self.offered.fetch_add(1, Relaxed);
        self.peak_in_pool.fetch_max(self.in_pool.fetch_add(1, Relaxed) + 1, Relaxed);
    }

    /// Notes that a task has run or been dropped.
    pub(super) fn leave(&self) {
        self.in_pool.fetch_sub(1, Relaxed);
    }

    pub(super) fn peak_in_pool(&self) -> usize {
        self.peak_in_pool.load(Relaxed) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_nearest_rank() {
        let mut times = Times::new();
        for (count, millis) in [(5, 500), (5, 1000), (5, 1500), (4, 2000), (1, 2100)] {
            (0..count).for_each(|_| times.record(Duration::from_millis(millis)));
        }
        let hundredths = times.summary().map(|seconds| (seconds.unwrap() * 100.0).floor());
        assert_eq!(hundredths, [125.0, 100.0, 200.0, 210.0]);
    }
}
