//! Publishes statistics to the `metrics` crate's recorder. Tasks pay nothing for it.
//!
//! Counters are given what is new since the last time, and not their totals. So a series goes on
//! rising when a pool is built again under the same name.

use std::sync::Arc;
use std::time::Duration;

use metrics::{
    Label, Unit, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
};

use super::registry::Registry;
use super::ticker::Ticker;
use super::{BacklogStatus, Pools};
use crate::config::settings::Settings;
use crate::error::ConfigError;
use crate::pool::Pool;
use crate::stats::{Histogram, LabelStats, Stats};
use crate::util::poison::lock;

/// A recorder takes times one by one. Beyond this many at once, they are thinned evenly.
const MOST_TIMES: u64 = 100_000;

/// Bucket bounds in seconds, from 100 µs to 5 minutes, that suit brimful's two histograms.
///
/// A Prometheus recorder that has no buckets publishes summaries, which cannot be added up across
/// instances.
pub const METRIC_BUCKETS: [f64; 18] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5,
    5.0, 15.0, 60.0, 300.0,
];

impl Pools {
    /// [Publishes](Self::publish_metrics) now and every second, until these pools are dropped.
    /// Install the recorder first. It must be one for version 0.25 of `metrics`.
    ///
    /// ```
    /// # let pools = brimful::Pools::from_toml("[pools.api]")?;
    /// pools.export_metrics()?;
    /// # Ok::<(), brimful::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If no thread can be started.
    pub fn export_metrics(&self) -> Result<(), ConfigError> {
        self.publish_metrics();
        let registry = Arc::clone(&self.0.set.registry);
        let exporter =
            Ticker::start("brimful-metrics", Duration::from_secs(1), move || publish(&registry))?;
        let _earlier = lock(&self.0.exporter).replace(exporter);
        Ok(())
    }

    /// Publishes every pool's statistics, and how reloads have gone, through the `metrics` crate.
    pub fn publish_metrics(&self) {
        publish(&self.0.set.registry);
    }
}

fn publish(registry: &Registry) {
    registry.all().iter().for_each(Pool::publish_metrics);
    let mut published = lock(&registry.published_reloads);
    let (reloads, series) = (registry.reloads(), Series(Vec::new()));
    let [succeeded, failed] =
        std::mem::replace(&mut *published, [reloads.succeeded, reloads.failed]);
    let new = [("succeeded", reloads.succeeded - succeeded), ("failed", reloads.failed - failed)];
    series.counters("brimful_reloads_total", "Reloads of the config, by result.", "result", new);
    let successful = reloads.last.is_none_or(|(_, result)| result.is_ok());
    series.gauge(
        "brimful_last_reload_successful",
        "0 if the last reload was refused, else 1.",
        successful.into(),
    );
}

impl Pool {
    /// Publishes this pool's statistics through the `metrics` crate, labelled with its name.
    pub fn publish_metrics(&self) {
        let (total, new) = {
            let mut published = lock(&self.inner().published);
            let total = self.stats();
            let earlier = published.replace(total.clone()).unwrap_or_default();
            let new = total.since(&earlier);
            (total, new)
        };
        let series = Series(Vec::new()).with("pool", self.name());
        series.load(&self.inner().plan().settings, &new);
        series.counts(&new);
        series.times("brimful_queue_wait_seconds", "How long tasks were queued.", &new.queue_wait);
        series.times("brimful_run_time_seconds", "How long tasks ran.", &new.run_time);
        for (name, new) in &new.labels {
            series.with("label", name).label(new, &total.labels[name]);
        }
    }
}

/// Publishes series that have these labels.
struct Series(Vec<Label>);

/// Pairs the names of some fields with their values.
macro_rules! fields {
    ($stats:expr; $($field:ident)*) => { [$((stringify!($field), $stats.$field),)*] };
}

impl Series {
    fn with(&self, key: &'static str, value: &str) -> Self {
        Self(self.0.iter().cloned().chain([Label::new(key, value.to_owned())]).collect())
    }

    fn load(&self, settings: &Settings, stats: &Stats) {
        let capacity = settings.queue_capacity;
        for (name, help, value) in [
            ("brimful_threads", "Threads in the pool.", stats.threads),
            ("brimful_peak_threads", "The most threads so far.", stats.peak_threads),
            ("brimful_core_threads", "The core_threads setting.", settings.core_threads),
            ("brimful_max_threads", "The max_threads setting.", settings.max_threads),
            ("brimful_active_tasks", "Tasks that are running.", stats.active),
            ("brimful_queued_tasks", "Tasks that are queued.", stats.queued),
            ("brimful_queue_capacity_tasks", "The queue_capacity setting.", capacity),
            (
                "brimful_queue_remaining_tasks",
                "Room in the queue.",
                capacity.saturating_sub(stats.queued),
            ),
            ("brimful_waiting_callers", "Callers in line for room.", stats.waiting),
            ("brimful_stuck_tasks", "Tasks running for longer than stuck_after.", stats.stuck),
        ] {
            self.gauge(name, help, value as f64);
        }
        let oldest = stats.oldest_running.as_secs_f64();
        self.gauge("brimful_oldest_running_seconds", "The age of the oldest running task.", oldest);
        if let Some(backlog) = stats.backlog.as_ref().map(BacklogStatus::of) {
            for (name, help, value) in [
                (
                    "brimful_backlog_jobs",
                    "Stored jobs that are due or running.",
                    backlog.pending as f64,
                ),
                (
                    "brimful_backlog_age_seconds",
                    "The longest that a stored job has been due.",
                    backlog.age_seconds,
                ),
                ("brimful_delayed_jobs", "Stored jobs that are due later.", backlog.delayed as f64),
                ("brimful_dead_jobs", "Stored jobs that need an operator.", backlog.dead as f64),
            ] {
                self.gauge(name, help, value);
            }
        }
    }

    fn counts(&self, new: &Stats) {
        let placements =
            fields!(new; accepted ran_on_caller stored duplicates forwarded discarded rejected);
        self.counters(
            "brimful_submissions_total",
            "Submissions, by where the task went.",
            "placement",
            placements,
        );
        let fates = fields!(new; completed failed panicked evicted expired cancelled returned);
        self.counters(
            "brimful_tasks_total",
            "Accepted and replayed tasks, by how they ended.",
            "fate",
            fates,
        );

        // Prometheus misses the rise of a series that does not start from zero, so the causes of
        // overload are published before they happen.
        let overloads = ["full", "over_share", "too_late"].map(|cause| (cause, 0));
        let causes = overloads.into_iter().chain(new.refusals.clone());
        self.counters("brimful_refusals_total", "Rejected tasks, by cause.", "cause", causes);
        for (policy, verdicts) in &new.verdicts {
            let series = self.with("policy", policy);
            series.counters(
                "brimful_verdicts_total",
                "What each policy answered.",
                "verdict",
                verdicts.clone(),
            );
        }
        for (name, help, value) in [
            (
                "brimful_ended_cancelled_tasks_total",
                "Tasks cancelled as they ran.",
                new.ended_cancelled,
            ),
            ("brimful_replayed_jobs_total", "Jobs taken from the store.", new.replayed),
            ("brimful_lost_jobs_total", "Accepted jobs that could not be saved.", new.lost_jobs),
            ("brimful_store_errors_total", "Calls to the store that failed.", new.store_errors),
            ("brimful_policy_panics_total", "Panics in policies.", new.policy_panics),
            ("brimful_hook_panics_total", "Panics in thread hooks.", new.hook_panics),
        ] {
            self.counter(name, help, value);
        }
    }

    fn label(&self, new: &LabelStats, total: &LabelStats) {
        self.gauge("brimful_label_active_tasks", "A label's running tasks.", new.active as f64);
        self.gauge("brimful_label_queued_tasks", "A label's queued tasks.", new.queued as f64);
        let events = fields!(new; accepted rejected finished expired);
        self.counters(
            "brimful_label_tasks_total",
            "What happened to a label's tasks.",
            "event",
            events,
        );
        // A counter is a whole number. Going by the totals keeps the fractions from being lost.
        let millis =
            |new: Duration, total: Duration| (total.as_millis() - (total - new).as_millis()) as u64;
        let (ran, waited) =
            (millis(new.run_time, total.run_time), millis(new.queue_wait, total.queue_wait));
        self.counter("brimful_label_run_milliseconds_total", "How long a label's tasks ran.", ran);
        self.counter("brimful_label_wait_milliseconds_total", "How long they were queued.", waited);
    }

    fn counter(&self, name: &'static str, help: &'static str, new: u64) {
        describe_counter!(name, help);
        counter!(name, self.0.clone()).increment(new);
    }

    /// One counter for each value of the label `key`.
    fn counters(
        &self,
        name: &'static str,
        help: &'static str,
        key: &'static str,
        new: impl IntoIterator<Item = (&'static str, u64)>,
    ) {
        new.into_iter().for_each(|(value, new)| self.with(key, value).counter(name, help, new));
    }

    fn gauge(&self, name: &'static str, help: &'static str, value: f64) {
        describe_gauge!(name, help);
        gauge!(name, self.0.clone()).set(value);
    }

    fn times(&self, name: &'static str, help: &'static str, new: &Histogram) {
        describe_histogram!(name, Unit::Seconds, help);
        let series = histogram!(name, self.0.clone());
        let one_in = new.count().div_ceil(MOST_TIMES);
        let mut carried = 0;
        for (time, count) in new.iter() {
            carried += count;
            series.record_many(time, (carried / one_in) as usize);
            carried %= one_in;
        }
    }
}
