//! What a pool has done and is doing. A new statistic starts in [`snapshot`].

mod counters;
mod histogram;
mod loss_log;
mod named_counts;
mod running;
mod sampler;
mod snapshot;

pub(crate) use counters::{Counters, Timing};
pub use histogram::Histogram;
pub(crate) use named_counts::NamedCounts;
pub use running::{RunningTask, TaskSource, TenantLoad};
pub(crate) use sampler::{Sampler, Stamp};
pub(crate) use snapshot::Counter;
pub use snapshot::{LabelStats, Stats};
