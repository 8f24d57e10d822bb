//! Jobs: tasks that can be written down, and so can outlive a full pool or a process.
//!
//! | Module | Job |
//! |---|---|
//! | [`job`] | what a job and its error are, and its JSON |
//! | [`registry`] | the handlers |
//! | [`inbox`] | what waits for the store's thread |
//! | [`desk`] | what a pool's tasks and callers share: the registry and the store |
//! | [`tasks`] | a job in the queue, fresh or replayed |
//! | [`replay`] | when to claim stored jobs, and the leases on them |
//! | [`engine`] | the store's thread, which [`standby`] starts and [`backoff`] paces |

mod backlog;
mod backoff;
mod desk;
mod engine;
mod inbox;
mod job;
mod registry;
mod replay;
mod standby;
mod tasks;

pub use backlog::Backlog;
pub(crate) use desk::Jobs;
pub(crate) use job::{Attempt, Storable};
pub use job::{Job, JobError};
pub(crate) use standby::Standby;
pub(crate) use tasks::Fresh;
