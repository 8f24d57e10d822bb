//! The result of one trial.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::clock::is_interrupted;
use super::ledger::{Ledger, MOST_NAMED, StreamServed};
use super::stream::StreamRow;
use super::timeline::Timeline;
use super::workload::{Offer, Workload};
use crate::rehearsal::{Rehearsal, chain_name};

/// What one submitter saw.
#[derive(Default)]
pub(super) struct Calls {
    pub(super) stream: usize,
    pub(super) offered: u64,
    pub(super) refused: u64,
    pub(super) held: Duration,
    /// Tasks that the generator itself submitted late.
    pub(super) late: u64,
    pub(super) on_caller: Vec<usize>,
}

/// Times are in seconds, of the tasks that completed, and are absent if none did.
#[derive(serde::Serialize)]
pub(super) struct Row {
    pub(super) policy: String,
    pub(super) core_threads: usize,
    pub(super) max_threads: usize,
    pub(super) queue_capacity: usize,
    pub(super) offered: u64,
    /// Includes `ran_on_caller`. With the counts after that, it adds up to `offered`.
    pub(super) completed: u64,
    pub(super) ran_on_caller: u64,
    pub(super) rejected: u64,
    pub(super) discarded: u64,
    pub(super) evicted: u64,
    pub(super) expired: u64,
    pub(super) stored: u64,
    pub(super) unfinished: u64,
    pub(super) rejected_percent: f64,
    pub(super) unserved_percent: f64,
    pub(super) elapsed_seconds: f64,
    pub(super) completed_per_second: f64,
    pub(super) peak_threads: usize,
    pub(super) peak_queue: usize,
    pub(super) callers_held_seconds: f64,
    pub(super) wait_mean_seconds: Option<f64>,
    pub(super) wait_p50_seconds: Option<f64>,
    pub(super) wait_p95_seconds: Option<f64>,
    pub(super) wait_p99_seconds: Option<f64>,
    pub(super) total_mean_seconds: Option<f64>,
    pub(super) total_p50_seconds: Option<f64>,
    pub(super) total_p95_seconds: Option<f64>,
    pub(super) total_p99_seconds: Option<f64>,
    pub(super) generator_fell_behind: bool,
    pub(super) interrupted: bool,
    pub(super) meets_target: Option<bool>,
    pub(super) recommended: Option<bool>,
    /// These tasks are also in one of the other counts.
    pub(super) forwarded: u64,
    /// Whether the pool was tried as one plain queue.
    pub(super) baseline: bool,
    #[serde(skip)]
    pub(super) streams: Vec<StreamRow>,
    /// The tasks that completed, and those of them that ran on a caller, if they are few.
    #[serde(skip)]
    pub(super) named: Option<[Vec<usize>; 2]>,
    #[serde(skip)]
    pub(super) timeline: Timeline,
}

impl Row {
    pub(super) fn new(
        rehearsal: &Rehearsal,
        workload: &Workload,
        ledger: &Ledger,
        calls: Vec<Calls>,
        timeline: Timeline,
        began: Instant,
        baseline: bool,
    ) -> Self {
        let (settings, stats) = (&rehearsal.info.settings, rehearsal.pool.stats());
        let (mut served, offered) = (ledger.served(), ledger.offered.load(Relaxed));
        let sum = |count: fn(&Calls) -> u64| calls.iter().map(count).sum::<u64>();
        let (completed, rejected) = (served.total.count(), sum(|calls| calls.refused));
        // A task that was forwarded may have expired in another pool.
        let expired = rehearsal.pools.all().iter().map(|pool| pool.stats().expired).sum();
        let lost = rejected + stats.discarded + stats.evicted + expired + stats.stored;
        let percent = |part: u64| 100.0 * part as f64 / offered.max(1) as f64;
        let worked = served.last_end.map_or(Duration::ZERO, |end| end - began);
        let elapsed = match workload.offer {
            _ if is_interrupted() || completed == 0 => began.elapsed(),
            Offer::AtRate { duration, .. } => worked.max(duration),
            Offer::AtOnce(_) => worked,
        };
        let ([wait_mean, wait_p50, wait_p95, wait_p99], [mean, p50, p95, p99]) =
            (served.wait.summary(), served.total.summary());
        served.ids.sort_unstable();
        let mut on_caller: Vec<_> =
            calls.iter().flat_map(|calls| calls.on_caller.clone()).collect();
        on_caller.sort_unstable();
        Self {
            policy: chain_name(&rehearsal.info),
            core_threads: settings.core_threads,
            max_threads: settings.max_threads,
            queue_capacity: settings.queue_capacity,
            offered,
            completed,
            ran_on_caller: stats.ran_on_caller,
            rejected,
            discarded: stats.discarded,
            evicted: stats.evicted,
            expired,
            stored: stats.stored,
            unfinished: offered - completed - lost,
            rejected_percent: percent(rejected),
            unserved_percent: percent(offered - completed),
            elapsed_seconds: elapsed.as_secs_f64(),
            completed_per_second: completed as f64 / elapsed.as_secs_f64(),
            peak_threads: stats.peak_threads,
            peak_queue: (ledger.peak_in_pool().saturating_sub(stats.peak_threads))
                .min(settings.queue_capacity),
            callers_held_seconds: calls.iter().map(|calls| calls.held.as_secs_f64()).sum(),
            wait_mean_seconds: wait_mean,
            wait_p50_seconds: wait_p50,
            wait_p95_seconds: wait_p95,
            wait_p99_seconds: wait_p99,
            total_mean_seconds: mean,
            total_p50_seconds: p50,
            total_p95_seconds: p95,
            total_p99_seconds: p99,
            // Any more would move the P99.
            generator_fell_behind: percent(sum(|calls| calls.late)) > 1.0,
            interrupted: is_interrupted(),
            meets_target: None,
            recommended: None,
            forwarded: stats.forwarded,
            baseline,
            streams: stream_rows(workload, &served.streams, &calls),
            named: matches!(workload.offer, Offer::AtOnce(..=MOST_NAMED))
                .then(|| [served.ids.clone(), on_caller]),
            timeline,
        }
    }

    pub(super) fn setting(&self) -> String {
        let plain = if self.baseline { ", as a plain queue" } else { "" };
        format!("{}, {} threads, queue {}{plain}", self.policy, self.threads(), self.queue_capacity)
    }

    /// `core_threads`, and `max_threads` if that is more.
    pub(super) fn threads(&self) -> String {
        match (self.core_threads, self.max_threads) {
            (core, max) if core == max => max.to_string(),
            (core, max) => format!("{core}-{max}"),
        }
    }
}

fn stream_rows(workload: &Workload, served: &[StreamServed], calls: &[Calls]) -> Vec<StreamRow> {
    let named = workload.streams.iter().enumerate().filter(|_| workload.has_named_streams());
    let rows = named.map(|(index, stream)| {
        let (served, calls) = (&served[index], calls.iter().filter(|calls| calls.stream == index));
        let offered: u64 = calls.clone().map(|calls| calls.offered).sum();
        let refused = calls.map(|calls| calls.refused).sum();
        let [_, p50, _, p99] = served.total.summary();
        StreamRow {
            stream: stream.name.clone(),
            stream_offered: offered,
            in_time: served.in_time,
            late: served.total.count() - served.in_time,
            refused,
            dropped: offered - served.total.count() - refused,
            in_time_percent: 100.0 * served.in_time as f64 / offered.max(1) as f64,
            stream_p50_seconds: p50,
            stream_p99_seconds: p99,
        }
    });
    rows.collect()
}
