//! The log of a pool's losses: the first of each kind at once, and then sums.

use std::fmt::{Display, Write};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use brimful_core::abi::panics::contain;

use super::snapshot::Counter;
use crate::util::poison::lock;
use crate::util::text::{clipped, printable};
use crate::wait::timer::Alarm;

const LOSSES: &[Counter] = &[
    Counter::Rejected,
    Counter::Discarded,
    Counter::Evicted,
    Counter::Expired,
    Counter::Failed,
    Counter::Panicked,
    Counter::PolicyPanics,
    Counter::HookPanics,
    Counter::StoreErrors,
    Counter::LostJobs,
    Counter::DeadJobs,
];

#[derive(Default)]
pub(super) struct LossLog {
    /// For each counter, whether its losses are being left for the next summary.
    muted: [AtomicBool; Counter::ALL.len()],
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// How much of each count has been logged.
    reported: [u64; Counter::ALL.len()],
    heaviest_tenant: Option<Arc<str>>,
    summary: Option<Alarm>,
}

impl LossLog {
    /// Ask after counting the loss. Both that and this are `SeqCst`, as are their partners in
    /// `report_sums`, so either the summary sees the count or this sees that the muting is over.
    #[inline]
    pub(super) fn is_muted(&self, counter: Counter) -> bool {
        self.muted[counter as usize].load(SeqCst)
    }

    pub(super) fn note_heaviest_tenant(&self, tenant: &Arc<str>) {
        lock(&self.progress).heaviest_tenant = Some(Arc::clone(tenant));
    }

    #[cold]
    pub(super) fn report_first(
        &self,
        pool: &str,
        counter: Counter,
        label: Option<&str>,
        why: &dyn Display,
        plan_summary: impl FnOnce() -> Option<Alarm>,
    ) {
        if self.muted[counter as usize].swap(true, SeqCst) {
            return;
        }
        let mut progress = lock(&self.progress);
        progress.reported[counter as usize] += 1;
        if progress.summary.is_none() {
            progress.summary = plan_summary();
        }
        drop(progress);
        let _ = contain(|| {
            let (name, why) = (counter.name(), printable(&clipped(&why.to_string(), 1000)));
            tracing::warn!(target: "brimful", pool, label = label.map(shown), "{name}=1: {why}");
        });
    }

    /// Logs the losses that have not been logged yet. Kinds that had none are no longer muted.
    pub(super) fn report_sums(
        &self,
        pool: &str,
        count: impl Fn(Counter) -> u64,
        plan_summary: impl FnOnce() -> Option<Alarm>,
    ) {
        let mut line = String::new();
        let mut progress = lock(&self.progress);
        for &counter in LOSSES {
            let reported = &mut progress.reported[counter as usize];
            if count(counter) <= *reported {
                self.muted[counter as usize].store(false, SeqCst);
            }
            let new = count(counter).saturating_sub(*reported);
            if new > 0 {
                *reported += new;
                let _ = write!(line, "{}={new} ", counter.name());
            }
        }
        progress.summary = if line.is_empty() { None } else { plan_summary() };
        let heaviest_tenant = progress.heaviest_tenant.take().as_deref().map(shown);
        drop(progress);
        if !line.is_empty() {
            let _ = contain(|| {
                tracing::warn!(target: "brimful", pool, heaviest_tenant, "{line}since the last report");
            });
        }
    }
}

fn shown(name: &str) -> String {
    printable(&clipped(name, 100))
}
