//! The log of a pool's losses: the first of each kind at once, and then sums.

use std::fmt::{Display, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use brimful_core::abi::panics::contain;

use super::{COUNTS, Count, Tally};
use crate::util::poison::lock;
use crate::util::text::{clipped, printable};
use crate::wait::timer::Alarm;

/// After a loss is logged, later ones are summed up this often.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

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

#[derive(Default)]
pub(super) struct Log {
    /// How much of each count has been logged.
    reported: [u64; COUNTS],
    summary: Option<Alarm>,
}

impl Tally {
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
}
