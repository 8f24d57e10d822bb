//! What the integration tests and the benchmarks share.

pub mod built;
pub mod child;
pub mod gate;
pub mod process;
