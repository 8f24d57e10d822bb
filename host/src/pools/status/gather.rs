//! Makes the status report.

use std::path::Path;
use std::time::{Duration, Instant};

use brimful_core::store::Gauge;

use super::report::{
    BacklogStatus, ConfigState, ConfigStatus, LabelStatus, Percentiles, PoolStatus, Recent, Status,
    TaskStatus, TenantStatus,
};
use crate::config::Parsed;
use crate::config::settings::Settings;
use crate::error::ConfigError;
use crate::pool::Pool;
use crate::pools::registry::Registry;
use crate::stats::{Histogram, Stats};
use crate::util::file_stamp::FileStamp;
use crate::util::poison::lock;

/// How many tenants and running tasks of each pool are listed.
const MOST_LISTED: usize = 10;
/// Rates over less time than this would be mostly noise.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) fn gather(registry: &Registry) -> Status {
    let reloads = registry.reloads();
    let (state, error) = match &registry.file {
        Some(file) => file_state(registry, file),
        None => (ConfigState::NoFile, None),
    };
    Status {
        pid: std::process::id(),
        uptime_seconds: registry.started.elapsed().as_secs_f64(),
        config: ConfigStatus {
            file: registry.file.as_ref().map(|file| file.display().to_string()),
            state,
            errors: error
                .iter()
                .flat_map(ConfigError::all)
                .map(|error| error.to_string())
                .collect(),
            reloads_succeeded: reloads.succeeded,
            reloads_failed: reloads.failed,
        },
        pools: registry.all().iter().map(|pool| pool_status(registry, pool)).collect(),
    }
}

fn file_state(registry: &Registry, file: &Path) -> (ConfigState, Option<ConfigError>) {
    let now = FileStamp::of(file);
    let loaded = lock(&registry.loaded);
    let digest = match &loaded.refused {
        Some((stamp, error)) if *stamp == now => {
            return (ConfigState::Refused, Some(error.clone()));
        }
        _ if loaded.in_force.source.stamp == now => return (ConfigState::InForce, None),
        _ => loaded.in_force.source.digest,
    };
    drop(loaded);
    match Parsed::from_file(file, registry.section.as_deref()) {
        Ok(parsed) if parsed.source.digest == digest => (ConfigState::InForce, None),
        parsed => (ConfigState::Edited, parsed.err()),
    }
}

/// The pool's load now, with its counts since an earlier reading, and the time since then.
fn take_reading(registry: &Registry, pool: &Pool) -> (Stats, Duration) {
    let mut readings = lock(&registry.readings);
    let (now, stats) = (Instant::now(), pool.stats());
    let at_start = || std::array::from_fn(|_| (registry.started, Stats::default()));
    let [older, newer] = readings.entry(pool.name().to_owned()).or_insert_with(at_start);
    if now - newer.0 >= SHORTEST_INTERVAL {
        *older = std::mem::replace(newer, (now, stats.clone()));
    }
    (stats.since(&older.1), now - older.0)
}

fn pool_status(registry: &Registry, pool: &Pool) -> PoolStatus {
    let (info, (stats, interval)) = (pool.info(), take_reading(registry, pool));
    let tenants = pool.heaviest_tenants(MOST_LISTED).into_iter().map(|load| TenantStatus {
        name: load.tenant,
        active: load.active,
        queued: load.queued,
        work_seconds: load.work.as_secs_f64(),
    });
    let running = pool.running().into_iter().take(MOST_LISTED).map(|task| TaskStatus {
        thread: task.thread,
        age_seconds: task.age.as_secs_f64(),
        is_stuck: task.age >= info.settings.stuck_after,
        label: task.label,
        tenant: task.tenant,
        source: task.source.to_string(),
    });
    PoolStatus {
        name: info.name.clone(),
        policies: info.policies.iter().map(|policy| policy.name.clone()).collect(),
        is_shutdown: pool.is_shutdown(),
        threads: stats.threads,
        max_threads: info.settings.max_threads,
        active: stats.active,
        queued: stats.queued,
        queue_capacity: info.settings.queue_capacity,
        waiting: stats.waiting,
        stuck: stats.stuck,
        recent: recent(&stats, interval),
        labels: labels(&stats, &info.settings),
        tenants: tenants.collect(),
        running: running.collect(),
        backlog: stats.backlog.as_ref().map(BacklogStatus::of),
    }
}

fn recent(stats: &Stats, interval: Duration) -> Recent {
    let percentiles = |times: &Histogram| Percentiles {
        p50_seconds: times.p50().as_secs_f64(),
        p99_seconds: times.p99().as_secs_f64(),
        max_seconds: times.max().as_secs_f64(),
    };
    let refused = stats.refusals.iter().filter(|(_, count)| **count > 0);
    Recent {
        seconds: interval.as_secs_f64(),
        submitted: stats.submitted,
        finished: stats.completed + stats.failed + stats.panicked,
        failed: stats.failed + stats.panicked,
        refused: refused.map(|(cause, count)| (cause.to_string(), *count)).collect(),
        expired: stats.expired,
        dropped: stats.discarded + stats.evicted,
        diverted: stats.ran_on_caller + stats.stored + stats.forwarded,
        queue_wait: percentiles(&stats.queue_wait),
        run_time: percentiles(&stats.run_time),
    }
}

fn labels(stats: &Stats, settings: &Settings) -> Vec<LabelStatus> {
    let labels = settings.labels.iter().map(|(name, table)| {
        let counts = stats.labels.get(name).copied().unwrap_or_default();
        LabelStatus {
            name: name.clone(),
            weight: table.weight,
            max_running: table.max_running,
            active: counts.active,
            queued: counts.queued,
            finished: counts.finished,
            refused: counts.rejected,
            expired: counts.expired,
            queue_wait_seconds: counts.queue_wait.as_secs_f64(),
            run_seconds: counts.run_time.as_secs_f64(),
        }
    });
    labels.collect()
}

impl BacklogStatus {
    /// Delayed jobs are not backlog, so they count towards neither its size nor its age.
    pub(crate) fn of(gauge: &Gauge) -> Self {
        Self {
            pending: gauge.pending.saturating_sub(gauge.delayed),
            delayed: gauge.delayed,
            dead: gauge.dead,
            age_seconds: gauge.longest_wait.unwrap_or(gauge.oldest).as_secs_f64(),
        }
    }
}
