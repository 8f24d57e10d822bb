//! The status report. Its JSON has the same names as its fields, and times are in seconds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Declares parts of the report. A field that the other end does not know of takes its default,
/// so the command and the service need not be of one version.
macro_rules! report {
    ($($part:item)*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        #[non_exhaustive]
        $part
    )*};
}

report! {
    /// What a program's pools are doing, from [`Pools::status`](crate::Pools::status).
    ///
    /// ```
    /// # let pools = brimful::Pools::from_toml("[pools.api]")?;
    /// let status = pools.status();
    /// if status.config.state == brimful::ConfigState::Refused {
    ///     eprintln!("the last edit was refused: {:?}", status.config.errors);
    /// }
    /// for pool in status.pools {
    ///     println!("{}: {} running, {} queued", pool.name, pool.active, pool.queued);
    ///     println!("lately, 99% started within {} s", pool.recent.queue_wait.p99_seconds);
    ///     for label in pool.labels {
    ///         println!("label {}: {} refused", label.name, label.refused);
    ///     }
    ///     for tenant in pool.tenants {
    ///         println!("tenant {}: {} queued", tenant.name, tenant.queued);
    ///     }
    ///     for task in pool.running.iter().filter(|task| task.is_stuck) {
    ///         println!("{} is stuck in {}", task.thread, task.source);
    ///     }
    ///     if let Some(backlog) = pool.backlog {
    ///         println!("{} jobs are dead", backlog.dead);
    ///     }
    /// }
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub struct Status {
        /// The program's process id.
        pub pid: u32,
        /// How long ago its pools started.
        pub uptime_seconds: f64,
        /// How its config stands.
        pub config: ConfigStatus,
        /// Its pools, in order of name.
        pub pools: Vec<PoolStatus>,
    }

    /// How a program's config stands, in a [`Status`].
    ///
    /// [`Status`] has an example.
    pub struct ConfigStatus {
        /// The file that the program loaded, if any.
        pub file: Option<String>,
        /// Whether that file, as it is now, is in force.
        pub state: ConfigState,
        /// If it was refused or cannot be read, why.
        pub errors: Vec<String>,
        /// How many reloads were applied.
        pub reloads_succeeded: u64,
        /// How many were refused.
        pub reloads_failed: u64,
    }

    /// One pool, in a [`Status`].
    ///
    /// [`Status`] has an example.
    pub struct PoolStatus {
        /// Its name.
        pub name: String,
        /// The names of its policies, in order.
        pub policies: Vec<String>,
        /// Whether it has been shut down.
        pub is_shutdown: bool,
        /// The threads that it has.
        pub threads: usize,
        /// The most that it may have.
        pub max_threads: usize,
        /// The tasks that are running.
        pub active: usize,
        /// The tasks that are queued.
        pub queued: usize,
        /// The most that may be.
        pub queue_capacity: usize,
        /// The callers that are waiting for room.
        pub waiting: usize,
        /// The tasks that have been running for longer than `stuck_after`.
        pub stuck: usize,
        /// What it has done lately.
        pub recent: Recent,
        /// Each label that has a table.
        pub labels: Vec<LabelStatus>,
        /// The ten tenants with the most work running and queued, the heaviest first.
        pub tenants: Vec<TenantStatus>,
        /// The ten tasks that have been running longest, the longest first.
        pub running: Vec<TaskStatus>,
        /// Its stored jobs, if it has a store that replays.
        pub backlog: Option<BacklogStatus>,
    }

    /// What a pool has done since an earlier [`Status`], or since it started.
    ///
    /// The earlier one is at least a second old, so asking every second gives the last second or two.
    ///
    /// [`Status`] has an example.
    pub struct Recent {
        /// How long a time this covers.
        pub seconds: f64,
        /// Calls whose placement was decided.
        pub submitted: u64,
        /// Tasks that ran on a worker, however they ended.
        pub finished: u64,
        /// Those of them that returned an error or panicked.
        pub failed: u64,
        /// Tasks given back to their caller, by the [name](crate::Cause::name) of the cause.
        pub refused: BTreeMap<String, u64>,
        /// Tasks that expired in the queue.
        pub expired: u64,
        /// Tasks that a policy discarded or evicted.
        pub dropped: u64,
        /// Tasks that ran on their caller, were stored or were forwarded.
        pub diverted: u64,
        /// How long the finished tasks were queued.
        pub queue_wait: Percentiles,
        /// How long they ran.
        pub run_time: Percentiles,
    }

    /// A summary of times, in [`Recent`].
    ///
    /// [`Status`] has an example.
    pub struct Percentiles {
        /// The median.
        pub p50_seconds: f64,
        /// The 99th percentile.
        pub p99_seconds: f64,
        /// The longest.
        pub max_seconds: f64,
    }

    /// One label, in a [`PoolStatus`]. Its counts cover the same time as [`Recent`].
    ///
    /// [`Status`] has an example.
    pub struct LabelStatus {
        /// Its name.
        pub name: String,
        /// Its `weight`.
        pub weight: u32,
        /// Its `max_running`.
        pub max_running: Option<usize>,
        /// How many of its tasks are running.
        pub active: usize,
        /// How many are queued.
        pub queued: usize,
        /// How many have finished.
        pub finished: u64,
        /// How many have been refused.
        pub refused: u64,
        /// How many have expired.
        pub expired: u64,
        /// How long the finished ones were queued, in all.
        pub queue_wait_seconds: f64,
        /// How long they ran, in all.
        pub run_seconds: f64,
    }

    /// One tenant, in a [`PoolStatus`].
    ///
    /// [`Status`] has an example.
    pub struct TenantStatus {
        /// Its name, as the program gave it.
        pub name: String,
        /// How many of its tasks are running.
        pub active: usize,
        /// How many are queued.
        pub queued: usize,
        /// About how much thread time all of those take.
        pub work_seconds: f64,
    }

    /// One running task, in a [`PoolStatus`].
    ///
    /// [`Status`] has an example.
    pub struct TaskStatus {
        /// The name of its thread.
        pub thread: String,
        /// How long it has been running.
        pub age_seconds: f64,
        /// Whether that is longer than `stuck_after`.
        pub is_stuck: bool,
        /// The label that it was submitted under.
        pub label: Option<String>,
        /// The tenant that it was submitted for.
        pub tenant: Option<String>,
        /// The function in which the closure was written, or the job's kind and id.
        pub source: String,
    }

    /// A pool's stored jobs, in a [`PoolStatus`].
    ///
    /// [`Status`] has an example.
    pub struct BacklogStatus {
        /// The jobs that are due or running.
        pub pending: u64,
        /// The jobs that are due later, retries included.
        pub delayed: u64,
        /// The jobs that need an operator.
        pub dead: u64,
        /// The longest that a job has been due.
        pub age_seconds: f64,
    }
}

/// Whether a config file, as it is now, is the one in force.
///
/// [`Status`] has an example.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ConfigState {
    /// It is. Edits to comments, or outside the config's section, do not count.
    InForce,
    /// It has been changed, and the program has not reloaded it.
    Edited,
    /// The program tried to reload it, and kept the old config.
    Refused,
    /// The pools did not come from a file.
    #[default]
    NoFile,
}
