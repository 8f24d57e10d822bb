//! Runs the executor's own source under loom, which tries every interleaving of a few threads.
//!
//! A lost wake-up or a stranded task shows as a deadlock. By default a run has one preemption;
//! `.ci/run` sets `LOOM_MAX_PREEMPTIONS=2` on a release build, for up to a minute a model.

mod models;
mod sync;

#[path = "../../src"]
#[allow(dead_code, unused_imports, unreachable_pub)]
mod source {
    pub(crate) mod config {
        mod keys;
        pub(crate) mod settings;
    }
    pub(crate) mod error;
    pub(crate) mod executor;
    pub(crate) mod pool {
        pub(crate) mod handle;
    }
    pub(crate) mod stats;
    pub(crate) mod task;
    pub(crate) mod util {
        pub(crate) use crate::sync;
        pub(crate) mod clock;
        pub(crate) mod fork;
        pub(crate) mod poison;
        pub(crate) mod stack;
        pub(crate) mod text;
    }
    pub(crate) mod wait;
}

use source::{config, error, executor, pool, stats, task, util, wait};
