//! Publishes statistics to the `metrics` crate's recorder. Tasks pay nothing for it.

use std::sync::Arc;
use std::time::Duration;

use metrics::{
    Unit, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
};

use super::Pools;
use super::set::PoolSet;
use super::ticker::Ticker;
use crate::error::ConfigError;
use crate::pool::Pool;
use crate::stats::{Histogram, Stats};
use crate::util::sync::lock;

/// A recorder takes times one by one. Beyond this many at once, they are thinned evenly.
const MOST_TIMES: u64 = 100_000;

impl Pools {
    /// [Publishes](Self::publish_metrics) now and every second, until these pools are dropped.
    /// Install the recorder first.
    pub fn export_metrics(&self) -> Result<(), ConfigError> {
        self.publish_metrics();
        let set = Arc::clone(&self.0.set);
        let exporter =
            Ticker::start("brimful-metrics", Duration::from_secs(1), move || publish(&set))?;
        let _earlier = lock(&self.0.exporter).replace(exporter);
        Ok(())
    }

    /// Publishes every pool's statistics, and how reloads have gone, through the `metrics` crate.
    pub fn publish_metrics(&self) {
        publish(&self.0.set);
    }
}

fn publish(set: &PoolSet) {
    set.all().iter().for_each(Pool::publish_metrics);
    let reloads = lock(&set.reloads).clone();
    describe_counter!("brimful_reloads_total", "Reloads of the config, by result.");
    counter!("brimful_reloads_total", "result" => "succeeded").absolute(reloads.succeeded);
    counter!("brimful_reloads_total", "result" => "failed").absolute(reloads.failed);
    describe_gauge!("brimful_last_reload_successful", "0 if the last reload was refused, else 1.");
    let successful = reloads.last.is_none_or(|(_, result)| result.is_ok());
    gauge!("brimful_last_reload_successful").set(f64::from(successful));
}

impl Pool {
    /// Publishes this pool's statistics through the `metrics` crate, labelled with its name.
    pub fn publish_metrics(&self) {
        let (stats, new) = {
            let mut published = lock(&self.inner().published);
            let stats = self.stats();
            let earlier = published.replace(stats.clone()).unwrap_or_default();
            (stats.clone(), stats.since(&earlier))
        };
        let series = Series(Arc::clone(self.inner().name()));
        series.load(self, &stats);
        series.counts(&stats);
        series.times("brimful_queue_wait_seconds", "How long tasks were queued.", &new.queue_wait);
        series.times("brimful_run_time_seconds", "How long tasks ran.", &new.run_time);
    }
}

/// The series of the pool with this name.
struct Series(Arc<str>);

impl Series {
    fn load(&self, pool: &Pool, stats: &Stats) {
        let plan = pool.inner().plan();
        let capacity = plan.settings.queue_capacity;
        for (name, help, value) in [
            ("brimful_threads", "Threads in the pool.", stats.threads),
            ("brimful_peak_threads", "The most threads so far.", stats.peak_threads),
            ("brimful_core_threads", "The core_threads setting.", plan.settings.core_threads),
            ("brimful_max_threads", "The max_threads setting.", plan.settings.max_threads),
            ("brimful_active_tasks", "Tasks that are running.", stats.active),
            ("brimful_queued_tasks", "Tasks that are queued.", stats.queued),
            ("brimful_queue_capacity_tasks", "The queue_capacity setting.", capacity),
            (
                "brimful_queue_remaining_tasks",
                "Room in the queue.",
                capacity.saturating_sub(stats.queued),
            ),
            ("brimful_waiting_callers", "Callers in line for room.", stats.waiting),
        ] {
            self.gauge(name, help, value as f64);
        }
        if let Some(backlog) = stats.backlog {
            let age = backlog.longest_wait.unwrap_or(backlog.oldest).as_secs_f64();
            let due = backlog.pending.saturating_sub(backlog.delayed);
            self.gauge("brimful_backlog_jobs", "Stored jobs that are due or running.", due as f64);
            self.gauge(
                "brimful_delayed_jobs",
                "Stored jobs that are due later.",
                backlog.delayed as f64,
            );
            self.gauge(
                "brimful_backlog_age_seconds",
                "The longest that a stored job has been due.",
                age,
            );
            self.gauge(
                "brimful_dead_jobs",
                "Stored jobs that need an operator.",
                backlog.dead as f64,
            );
        }
    }

    fn counts(&self, stats: &Stats) {
        macro_rules! by_label {
            ($name:literal, $help:literal, $label:literal: $($field:ident)*) => {
                describe_counter!($name, $help);
                $(counter!($name, "pool" => self.0.clone(), $label => stringify!($field)).absolute(stats.$field);)*
            };
        }
        by_label!("brimful_submissions_total", "Submissions, by where the task went.",
            "placement": accepted ran_on_caller stored duplicates discarded rejected);
        by_label!("brimful_tasks_total", "Accepted and replayed tasks, by how they ended.",
            "fate": completed failed panicked evicted expired cancelled returned);
        for (name, help, value) in [
            ("brimful_replayed_jobs_total", "Jobs taken from the store.", stats.replayed),
            ("brimful_lost_jobs_total", "Accepted jobs that could not be saved.", stats.lost_jobs),
            ("brimful_store_errors_total", "Calls to the store that failed.", stats.store_errors),
            ("brimful_policy_panics_total", "Panics in policies.", stats.policy_panics),
        ] {
            describe_counter!(name, help);
            counter!(name, "pool" => self.0.clone()).absolute(value);
        }
    }

    fn gauge(&self, name: &'static str, help: &'static str, value: f64) {
        describe_gauge!(name, help);
        gauge!(name, "pool" => self.0.clone()).set(value);
    }

    fn times(&self, name: &'static str, help: &'static str, new: &Histogram) {
        describe_histogram!(name, Unit::Seconds, help);
        let series = histogram!(name, "pool" => self.0.clone());
        let one_in = new.count().div_ceil(MOST_TIMES);
        let mut carried = 0;
        for (time, count) in new.iter() {
            carried += count;
            series.record_many(time, (carried / one_in) as usize);
            carried %= one_in;
        }
    }
}
