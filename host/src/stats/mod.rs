//! What a pool has done and is doing.

mod histogram;
mod sampler;
mod snapshot;
mod tally;

pub use histogram::Histogram;
pub(crate) use sampler::{Sampler, Stamp, now};
pub use snapshot::Stats;
pub(crate) use tally::{Count, Tally, Timed};
