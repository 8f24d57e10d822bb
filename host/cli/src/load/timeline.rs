//! A pool's load through one trial, in bounded memory.

use std::time::Duration;

use brimful::Stats;

const MOST_POINTS: usize = 256;

/// The mean queue depth and thread count over spans of time, which double when there are too many.
#[derive(Default)]
pub(super) struct Timeline {
    /// Sums of seconds, queued tasks and threads, and how many samples are in them.
    spans: Vec<[f64; 4]>,
    doublings: i32,
}

impl Timeline {
    pub(super) fn add(&mut self, at: Duration, stats: &Stats) {
        let add = |a: [f64; 4], b: &[f64; 4]| std::array::from_fn(|at| a[at] + b[at]);
        let sample = [at.as_secs_f64(), stats.queued as f64, stats.threads as f64, 1.0];
        match self.spans.last_mut() {
            Some(last) if last[3] < 2f64.powi(self.doublings) => *last = add(*last, &sample),
            _ => self.spans.push(sample),
        }
        if self.spans.len() > MOST_POINTS {
            self.spans = self.spans.chunks(2).map(|pair| pair.iter().fold([0.0; 4], add)).collect();
            self.doublings += 1;
        }
    }

    /// Seconds, queued tasks and threads.
    pub(super) fn points(&self) -> impl Iterator<Item = [f64; 3]> {
        self.spans
            .iter()
            .map(|&[seconds, queued, threads, n]| [seconds / n, queued / n, threads / n])
    }
}
