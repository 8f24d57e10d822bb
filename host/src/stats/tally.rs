//! The counters that a pool's threads share, and the log of its losses.

use std::fmt::{Display, Write};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use brimful_core::abi::panics::contain;
use crossbeam::utils::CachePadded;

use super::histogram::Histogram;
use super::snapshot::Stats;
use crate::poison::lock;
use crate::text::{clipped, printable};
use crate::wait::timer::Alarm;

/// After a loss is logged, later ones are summed up this often.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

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

const LOSSES: [(Count, &str); 9] = [
    (Count::Rejected, "rejected"),
    (Count::Discarded, "discarded"),
    (Count::Evicted, "evicted"),
    (Count::Expired, "expired"),
    (Count::Failed, "failed"),
    (Count::Panicked, "panicked"),
    (Count::PolicyPanics, "policy_panics"),
    (Count::StoreErrors, "store_errors"),
    (Count::LostJobs, "lost_jobs"),
];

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

#[derive(Default)]
struct Log {
    /// How much of each count has been logged.
    reported: [u64; COUNTS],
    summary: Option<Alarm>,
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

    /// Counts a loss and logs it.
    #[inline]
    pub(crate) fn lose(self: &Arc<Self>, count: Count, label: Option<&str>, why: &dyn Display) {
        self.add(count, 1);
        self.log_loss(count, label, why);
    }

    /// Logs a counted loss, if it is the first of its kind in a while. The rest are summed up later.
    #[inline]
    pub(crate) fn log_loss(self: &Arc<Self>, count: Count, label: Option<&str>, why: &dyn Display) {
        // SeqCst, with `summarise`: it sees this count, or this sees that the hush is over.
        if !self.hushed[count as usize].load(SeqCst) {
            self.log_first(count, label, why);
        }
    }

    #[cold]
    fn log_first(self: &Arc<Self>, count: Count, label: Option<&str>, why: &dyn Display) {
        if self.hushed[count as usize].swap(true, SeqCst) {
            return;
        }
        let mut log = lock(&self.log);
        log.reported[count as usize] += 1;
        if log.summary.is_none() {
            log.summary = self.summarise_later();
        }
        drop(log);
        let name = LOSSES.iter().find(|(loss, _)| *loss == count).map_or("", |(_, name)| name);
        let _ = contain(|| {
            let why = printable(&clipped(&why.to_string(), 1000));
            let label = label.map(|label| printable(&clipped(label, 100)));
            tracing::warn!(target: "brimful", pool = &*self.pool, label, "{name}=1: {why}");
        });
    }

    fn summarise_later(self: &Arc<Self>) -> Option<Alarm> {
        let tally = Arc::downgrade(self);
        Alarm::set(Instant::now() + LOG_INTERVAL, move || {
            tally.upgrade().inspect(Self::summarise);
        })
    }

    /// Logs the losses that have not been logged yet. Kinds that had none are no longer hushed.
    pub(crate) fn summarise(self: &Arc<Self>) {
        let mut line = String::new();
        let mut log = lock(&self.log);
        for (count, name) in LOSSES {
            let unreported = || self.get(count).saturating_sub(log.reported[count as usize]);
            if unreported() == 0 {
                self.hushed[count as usize].store(false, SeqCst);
            }
            let new = unreported();
            if new > 0 {
                log.reported[count as usize] += new;
                let _ = write!(line, "{name}={new} ");
            }
        }
        log.summary = if line.is_empty() { None } else { self.summarise_later() };
        drop(log);
        if !line.is_empty() {
            let pool = &*self.pool;
            let _ =
                contain(|| tracing::warn!(target: "brimful", pool, "{line}since the last report"));
        }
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
