//! A pool's statistics at one moment, and the one list of its counters.

use std::collections::BTreeMap;
use std::time::Duration;

use brimful_core::store::Gauge;

use super::histogram::Histogram;

/// Declares each counter once: as a field of [`Stats`], and as the [`Counter`] that adds to it.
macro_rules! stats {
    (
        $(#[$attribute:meta])* pub struct Stats { $($other_fields:tt)* }
        counters { $($(#[$doc:meta])* $field:ident: $counter:ident,)* }
    ) => {
        $(#[$attribute])*
        pub struct Stats {
            $($other_fields)*
            $($(#[$doc])* pub $field: u64,)*
        }

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Counter {
            $($counter,)*
        }

        impl Counter {
            pub(super) const ALL: &[Self] = &[$(Self::$counter,)*];

            pub(super) fn name(self) -> &'static str {
                [$(stringify!($field),)*][self as usize]
            }

            pub(super) fn field(self, stats: &mut Stats) -> &mut u64 {
                match self {
                    $(Self::$counter => &mut stats.$field,)*
                }
            }
        }
    };
}

stats! {
    /// A pool's load now, and its counts since it started.
    ///
    /// Every task ends in exactly one way. While no task is starting or ending:
    ///
    /// ```text
    /// submitted = accepted + ran_on_caller + stored + duplicates + forwarded + discarded + rejected
    /// accepted + replayed = completed + failed + panicked + evicted + expired + cancelled + returned
    ///                       + active + queued
    /// ```
    ///
    /// A call counts once its placement is decided, and a job counts once for each attempt.
    ///
    /// ```
    /// # let pool = brimful::Pool::builder("example").build()?;
    /// let before = pool.stats();
    /// pool.submit(|| ())?.join()?;
    /// let lately = pool.stats().since(&before);
    /// assert_eq!(lately.completed, 1);
    /// println!("99% of tasks started within {:?}", lately.queue_wait.p99());
    /// for (label, tasks) in &lately.labels {
    ///     println!("{label}: {} ran for {:?}", tasks.finished, tasks.run_time);
    /// }
    /// # Ok::<(), brimful::Error>(())
    /// ```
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
        /// The callers that are waiting for room.
        pub waiting: usize,
        /// The tasks that have been running for longer than `stuck_after`.
        pub stuck: usize,
        /// The age of the task that has been running longest, or zero.
        pub oldest_running: Duration,
        /// The store's backlog, at most about a second old, if the pool has a store that replays.
        pub backlog: Option<Gauge>,
        /// How long the tasks that have run were queued.
        pub queue_wait: Histogram,
        /// How long they ran.
        pub run_time: Histogram,
        /// The figures of each label that has a table.
        pub labels: BTreeMap<String, LabelStats>,
        /// The rejected tasks, by the [name](crate::Cause::name) of their cause.
        pub refusals: BTreeMap<&'static str, u64>,
        /// For each policy by name, how often it gave each verdict, such as `wait` or `next`.
        pub verdicts: BTreeMap<String, BTreeMap<&'static str, u64>>,
        /// Calls whose placement has been decided.
        pub submitted: u64,
    }

    counters {
        /// Tasks given to a thread or queued.
        accepted: Accepted,
        /// Tasks run by their submitter, however they ended.
        ran_on_caller: RanOnCaller,
        /// Jobs that went to the store when they were dispatched.
        stored: Stored,
        /// Jobs that were not stored because another had their unique key.
        duplicates: Duplicates,
        /// Tasks that the policy gave to another pool, where they count as accepted.
        forwarded: Forwarded,
        /// Tasks that the policy dropped.
        discarded: Discarded,
        /// Tasks given back to their caller.
        rejected: Rejected,

        /// Jobs taken from the store.
        replayed: Replayed,
        /// Tasks that ran to their end.
        completed: Completed,
        /// Jobs and group tasks that returned an error.
        failed: Failed,
        /// Tasks that panicked on a worker.
        panicked: Panicked,
        /// Tasks pushed out of the queue by newer ones.
        evicted: Evicted,
        /// Tasks still queued at their deadline or `queue_timeout`.
        expired: Expired,
        /// Tasks cancelled before they started.
        cancelled: Cancelled,
        /// Queued tasks handed back at shutdown, to the caller or to the store.
        returned: Returned,

        /// Tasks that ran, and were [cancelled](crate::is_cancelled) by the time they ended. Each
        /// also counts as completed, failed or panicked.
        ended_cancelled: EndedCancelled,
        /// Times that a policy panicked.
        policy_panics: PolicyPanics,
        /// Times that a thread's start or stop hook panicked.
        hook_panics: HookPanics,
        /// Calls to the store that failed, or in which it refused a job.
        store_errors: StoreErrors,
        /// Accepted jobs that should have been stored and could not be.
        lost_jobs: LostJobs,
        /// Jobs that this pool has given up as dead.
        jobs_died: DeadJobs,
    }
}

impl Stats {
    /// The counts and histograms between an earlier snapshot and this one, with this one's load.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let (mut since, mut earlier) = (self.clone(), earlier.clone());
        since.submitted = self.submitted.saturating_sub(earlier.submitted);
        for counter in Counter::ALL {
            let count = counter.field(&mut since);
            *count = count.saturating_sub(*counter.field(&mut earlier));
        }
        since.queue_wait = self.queue_wait.since(&earlier.queue_wait);
        since.run_time = self.run_time.since(&earlier.run_time);
        subtract(&mut since.labels, &earlier.labels, LabelStats::subtract);
        subtract_counts(&mut since.refusals, &earlier.refusals);
        subtract(&mut since.verdicts, &earlier.verdicts, subtract_counts);
        since
    }
}

fn subtract<K: Ord, V>(later: &mut BTreeMap<K, V>, earlier: &BTreeMap<K, V>, by: fn(&mut V, &V)) {
    for (key, value) in later {
        earlier.get(key).inspect(|earlier| by(value, earlier));
    }
}

fn subtract_counts(later: &mut BTreeMap<&'static str, u64>, earlier: &BTreeMap<&'static str, u64>) {
    subtract(later, earlier, |count, earlier| *count = count.saturating_sub(*earlier));
}

/// The tasks of one label, since it first had a table.
///
/// [`Stats`] has an example.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LabelStats {
    /// How many are running.
    pub active: usize,
    /// How many are queued.
    pub queued: usize,
    /// How many have been given to a thread or queued, jobs from the store included.
    pub accepted: u64,
    /// How many have been given back to their caller.
    pub rejected: u64,
    /// How many have run on a worker, however they ended.
    pub finished: u64,
    /// How many have expired in the queue.
    pub expired: u64,
    /// How long the finished ones were queued, in all.
    pub queue_wait: Duration,
    /// How long they ran, in all. Weights share this out.
    pub run_time: Duration,
}

impl LabelStats {
    fn subtract(&mut self, earlier: &Self) {
        macro_rules! subtract {
            ($($field:ident)*) => { $(self.$field = self.$field.saturating_sub(earlier.$field);)* };
        }
        subtract!(accepted rejected finished expired queue_wait run_time);
    }
}
