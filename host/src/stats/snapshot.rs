//! A pool's statistics at one moment.

use brimful_core::store::Gauge;

use super::histogram::Histogram;

/// A pool's load now, and its counts since it started.
///
/// Every task has one fate. At rest:
///
/// ```text
/// submitted = accepted + ran_on_caller + stored + discarded + rejected
/// accepted + replayed = completed + failed + panicked + evicted + expired + cancelled + returned
///                       + active + queued
/// ```
///
/// A call counts once its placement is decided, and a job counts once for each attempt.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// The threads that the pool has.
    pub threads: usize,
    /// The most threads that it has had.
    pub peak_threads: usize,
    /// The tasks that are running.
    pub active: usize,
    /// The tasks that are queued.
    pub queued: usize,
    /// The callers in line for room. A thread joins the line after 1 ms, a future at once.
    pub waiting: usize,

    /// Calls whose placement has been decided.
    pub submitted: u64,
    /// Tasks given to a thread or queued.
    pub accepted: u64,
    /// Tasks run by their submitter, however they ended.
    pub ran_on_caller: u64,
    /// Jobs that went to the store when they were dispatched.
    pub stored: u64,
    /// Tasks that the policy dropped.
    pub discarded: u64,
    /// Tasks given back to their caller.
    pub rejected: u64,

    /// Jobs taken from the store.
    pub replayed: u64,
    /// Tasks that ran to their end.
    pub completed: u64,
    /// Jobs and group tasks that returned an error.
    pub failed: u64,
    /// Tasks that panicked on a worker.
    pub panicked: u64,
    /// Tasks pushed out of the queue by newer ones.
    pub evicted: u64,
    /// Tasks still queued at `queue_timeout`, and jobs still queued when their lease ran out.
    pub expired: u64,
    /// Tasks cancelled before they started.
    pub cancelled: u64,
    /// Queued tasks handed back at shutdown, to the caller or to the store.
    pub returned: u64,

    /// Times that a policy panicked.
    pub policy_panics: u64,
    /// Calls to the store that failed, or in which it refused a job.
    pub store_errors: u64,
    /// Accepted jobs that should have been stored and could not be.
    pub lost_jobs: u64,
    /// The store's backlog, at most about a second old, if the pool has a store that replays.
    pub backlog: Option<Gauge>,

    /// How long the tasks that have run were queued.
    pub queue_wait: Histogram,
    /// How long they ran.
    pub run_time: Histogram,
}

impl Stats {
    /// The counts and histograms between an earlier snapshot and this one, with this one's load.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        macro_rules! subtract {
            ($($count:ident)*) => {
                Self {
                    $($count: self.$count.saturating_sub(earlier.$count),)*
                    queue_wait: self.queue_wait.since(&earlier.queue_wait),
                    run_time: self.run_time.since(&earlier.run_time),
                    ..*self
                }
            };
        }
        subtract!(
            submitted accepted ran_on_caller stored discarded rejected
            replayed completed failed panicked evicted expired cancelled returned
            policy_panics store_errors lost_jobs
        )
    }
}
