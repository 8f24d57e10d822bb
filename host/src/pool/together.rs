//! Closing several pools at once.

use std::sync::Arc;
use std::time::Instant;

use super::Pool;

/// Puts pools that were shut down together in the order in which to wait for them. A pool acts on
/// its `shutdown_timeout` only while it is waited for, so the shortest comes first.
pub(crate) fn sort_for_closing(pools: &mut [Pool]) {
    pools.sort_by_cached_key(|pool| pool.inner().shutdown_timeout());
}

/// Drops these handles. The pools that this closes are shut down at once, so that none has to wait
/// for another before its `shutdown_timeout` begins.
pub(crate) fn drop_together(mut pools: Vec<Pool>) {
    // The tasks of the pools that one round closes may have held the other handles to some more.
    loop {
        let mut closing: Vec<_> = pools.extract_if(.., |pool| is_last_handle(pool)).collect();
        if closing.is_empty() {
            return;
        }
        let now = Instant::now();
        for pool in &closing {
            pool.inner().dropped_at.get_or_init(|| now);
            pool.shutdown();
        }
        sort_for_closing(&mut closing);
        closing.into_iter().for_each(drop);
    }
}

fn is_last_handle(pool: &Pool) -> bool {
    Arc::strong_count(&pool.0) == 1
        && pool.0._owner.as_ref().is_some_and(|owner| Arc::strong_count(owner) == 1)
}
