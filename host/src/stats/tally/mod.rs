//! The counters and histograms that a pool's threads share.

mod losses;

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use crossbeam::utils::CachePadded;

use super::histogram::Histogram;
use super::snapshot::Stats;
use crate::util::poison::lock;
use losses::Log;

/// A shared counter. The commonest events, admission and completion, are mostly counted elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Count {
    Accepted,
    RanOnCaller,
    Stored,
    Discarded,
    Rejected,
    Replayed,
    Completed,
    Failed,
    Panicked,
    Evicted,
    Expired,
    Cancelled,
    Returned,
    PolicyPanics,
    StoreErrors,
    LostJobs,
}

const COUNTS: usize = Count::LostJobs as usize + 1;

/// One task's times, in nanoseconds, and how many tasks it stands for.
pub(crate) struct Timed {
    pub(crate) waited: u64,
    pub(crate) ran: u64,
    pub(crate) weight: u64,
}

pub(crate) struct Tally {
    pool: Arc<str>,
    counts: CachePadded<[AtomicU64; COUNTS]>,
    /// For each count, whether it has been logged within the interval.
    hushed: [AtomicBool; COUNTS],
    log: Mutex<Log>,
    /// Queue waits and run times.
    times: CachePadded<Mutex<[Histogram; 2]>>,
}

impl Tally {
    pub(crate) fn new(pool: &str) -> Arc<Self> {
        Arc::new(Self {
            pool: pool.into(),
            counts: Default::default(),
            hushed: Default::default(),
            log: Default::default(),
            times: Default::default(),
        })
    }

    pub(crate) fn pool(&self) -> &Arc<str> {
        &self.pool
    }

    /// Adds to a count, and returns what it was.
    #[inline]
    pub(crate) fn add(&self, count: Count, n: u64) -> u64 {
        self.counts[count as usize].fetch_add(n, SeqCst)
    }

    /// Moves a worker's notes into the histograms.
    pub(crate) fn record_times(&self, notes: &mut Vec<Timed>) {
        let mut times = lock(&self.times);
        for Timed { waited, ran, weight } in notes.drain(..) {
            times[0].record(waited, weight);
            times[1].record(ran, weight);
        }
    }

    /// The shared counts and the histograms, to which the executor adds its own figures.
    pub(crate) fn snapshot(&self) -> Stats {
        let [queue_wait, run_time] = lock(&self.times).clone();
        Stats {
            threads: 0,
            peak_threads: 0,
            active: 0,
            queued: 0,
            waiting: 0,
            submitted: 0,
            accepted: self.get(Count::Accepted),
            ran_on_caller: self.get(Count::RanOnCaller),
            stored: self.get(Count::Stored),
            discarded: self.get(Count::Discarded),
            rejected: self.get(Count::Rejected),
            replayed: self.get(Count::Replayed),
            completed: self.get(Count::Completed),
            failed: self.get(Count::Failed),
            panicked: self.get(Count::Panicked),
            evicted: self.get(Count::Evicted),
            expired: self.get(Count::Expired),
            cancelled: self.get(Count::Cancelled),
            returned: self.get(Count::Returned),
            policy_panics: self.get(Count::PolicyPanics),
            store_errors: self.get(Count::StoreErrors),
            lost_jobs: self.get(Count::LostJobs),
            backlog: None,
            queue_wait,
            run_time,
        }
    }

    pub(crate) fn get(&self, count: Count) -> u64 {
        self.counts[count as usize].load(SeqCst)
    }
}
