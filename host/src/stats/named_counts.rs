//! Counts by a name from a small, fixed set, such as a refusal's cause.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// More than there are causes or verdicts.
const MOST_NAMES: usize = 32;

/// Each name takes the first free slot when it is first counted, so counting takes no lock.
#[derive(Default)]
pub(crate) struct NamedCounts([(OnceLock<&'static str>, AtomicU64); MOST_NAMES]);

impl NamedCounts {
    #[inline]
    pub(crate) fn add(&self, name: &'static str) {
        let slot = self.0.iter().find(|(known, _)| *known.get_or_init(|| name) == name);
        slot.expect("there is a slot for every name").1.fetch_add(1, Relaxed);
    }

    pub(super) fn snapshot(&self) -> BTreeMap<&'static str, u64> {
        self.0.iter().map_while(|(name, count)| Some((*name.get()?, count.load(Relaxed)))).collect()
    }
}
