//! What the integration tests and the benchmarks share.

pub mod built;
pub mod child;
pub mod gate;
pub mod process;
pub mod scripted;

/// Compiles and runs the code in the docs.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/using.md")]
#[doc = include_str!("../../docs/service.md")]
#[doc = include_str!("../../docs/spawn-blocking.md")]
#[doc = include_str!("../../docs/sharing.md")]
#[doc = include_str!("../../docs/configuration.md")]
#[doc = include_str!("../../docs/batches.md")]
#[doc = include_str!("../../docs/testing.md")]
#[doc = include_str!("../../docs/monitoring.md")]
#[doc = include_str!("../../docs/jobs.md")]
#[doc = include_str!("../../docs/writing-a-policy.md")]
struct Docs;
