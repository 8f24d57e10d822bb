//! The `discard-oldest` policy: the task that has been queued longest gives up its place.

#![forbid(unsafe_code)]

use brimful_core::{NoOptions, Overflow, PolicyError, RejectionPolicy, Setup, Verdict};

struct DiscardOldest;

impl RejectionPolicy for DiscardOldest {
    type Options = NoOptions;

    fn new(_: NoOptions, setup: &Setup) -> Result<Self, PolicyError> {
        if setup.queue_capacity == 0 {
            return Err(PolicyError::new(
                "there is no queue to evict from; raise `queue_capacity` or use \"discard\"",
            ));
        }
        Ok(Self)
    }

    fn decide(&self, _: &Overflow) -> Verdict {
        Verdict::EvictOldest
    }
}

brimful_core::export_policy!("discard-oldest", DiscardOldest);
