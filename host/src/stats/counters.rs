//! The counters and histograms that a pool's threads share.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam::utils::CachePadded;

use super::histogram::Histogram;
use super::loss_log::LossLog;
use super::named_counts::NamedCounts;
use super::snapshot::{Counter, Stats};
use crate::error::Cause;
use crate::util::clock::Nanos;
use crate::util::poison::lock;
use crate::wait::timer::{self, Alarm};

/// After a loss is logged, later ones are summed up this often.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// One task's times, and how many tasks it stands for.
pub(crate) struct Timing {
    pub(crate) waited: Nanos,
    pub(crate) ran: Nanos,
    pub(crate) weight: u64,
}

/// The commonest events, admission and completion, are mostly counted by the executor instead.
pub(crate) struct Counters {
    pool: Arc<str>,
    counts: CachePadded<[AtomicU64; Counter::ALL.len()]>,
    refusals: NamedCounts,
    /// By the policy's name, so that a policy's counts go on through reloads.
    verdicts: Mutex<BTreeMap<String, Arc<NamedCounts>>>,
    log: LossLog,
    /// Queue waits and run times.
    times: CachePadded<Mutex<[Histogram; 2]>>,
}

impl Counters {
    pub(crate) fn new(pool: &str) -> Arc<Self> {
        let (counts, refusals, verdicts, log, times) = Default::default();
        Arc::new(Self { pool: pool.into(), counts, refusals, verdicts, log, times })
    }

    pub(crate) fn pool(&self) -> &Arc<str> {
        &self.pool
    }

    #[inline]
    pub(crate) fn add(&self, counter: Counter, count: u64) {
        self.counts[counter as usize].fetch_add(count, SeqCst);
    }

    pub(crate) fn get(&self, counter: Counter) -> u64 {
        self.counts[counter as usize].load(SeqCst)
    }

    /// Counts a loss and logs it.
    #[inline]
    pub(crate) fn lose(self: &Arc<Self>, counter: Counter, label: Option<&str>, why: &dyn Display) {
        self.add(counter, 1);
        self.log_loss(counter, label, why);
    }

    #[inline]
    pub(crate) fn reject(self: &Arc<Self>, label: Option<&str>, cause: &Cause) {
        self.refusals.add(cause.name());
        self.lose(Counter::Rejected, label, cause);
    }

    /// Logs a counted loss, if it is the first of its kind in a while. The rest are summed up later.
    #[inline]
    pub(crate) fn log_loss(
        self: &Arc<Self>,
        counter: Counter,
        label: Option<&str>,
        why: &dyn Display,
    ) {
        if !self.log.is_muted(counter) {
            self.log.report_first(&self.pool, counter, label, why, || self.plan_summary());
        }
    }

    /// Logs the losses that have not been logged yet.
    pub(crate) fn summarise(self: &Arc<Self>) {
        self.log.report_sums(&self.pool, |counter| self.get(counter), || self.plan_summary());
    }

    fn plan_summary(self: &Arc<Self>) -> Option<Alarm> {
        let counters = Arc::downgrade(self);
        let summarise = move || _ = counters.upgrade().inspect(Self::summarise);
        Alarm::set(Instant::now() + LOG_INTERVAL, timer::action(summarise))
    }

    /// Notes the tenant to name in the next report of refusals.
    pub(crate) fn note_heaviest_tenant(&self, tenant: &Arc<str>) {
        self.log.note_heaviest_tenant(tenant);
    }

    /// Where to count the verdicts of the policy with this name.
    pub(crate) fn verdicts_of(&self, policy: &str) -> Arc<NamedCounts> {
        Arc::clone(lock(&self.verdicts).entry(policy.to_owned()).or_default())
    }

    /// Moves a worker's timings into the histograms.
    pub(crate) fn record_times(&self, timings: &mut Vec<Timing>) {
        let mut times = lock(&self.times);
        for Timing { waited, ran, weight } in timings.drain(..) {
            times[0].record(waited, weight);
            times[1].record(ran, weight);
        }
    }

    /// All but the plain counts, which the executor [reads](Self::read_counts) along with its own.
    pub(crate) fn snapshot(&self) -> Stats {
        let [queue_wait, run_time] = lock(&self.times).clone();
        let verdicts = (lock(&self.verdicts).iter())
            .map(|(policy, counts)| (policy.clone(), counts.snapshot()))
            .collect();
        let refusals = self.refusals.snapshot();
        Stats { queue_wait, run_time, verdicts, refusals, ..Stats::default() }
    }

    pub(crate) fn read_counts(&self, stats: &mut Stats) {
        Counter::ALL.iter().for_each(|&counter| *counter.field(stats) = self.get(counter));
    }
}
