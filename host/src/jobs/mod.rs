//! Jobs: tasks that can be written down, and so can outlive a full pool or a process.
//!
//! A pool with a store has one thread that makes every call to it. Callers and workers leave it
//! their writes, and it claims stored jobs and hands them to the executor as tasks.
//!
//! What a job is:
//!
//! | Module | Holds |
//! |---|---|
//! | [`job`], [`attempt`] | the trait, its error, and one attempt |
//! | [`id`], [`payload`], [`lossless`] | its id and its JSON |
//!
//! What callers and workers do:
//!
//! | Module | Does |
//! |---|---|
//! | [`shared`], [`registry`] | hold a pool's handlers, and the way to its store |
//! | [`handlers`] | calls a handler, and decides what its failure means |
//! | [`in_memory`], [`claimed`] | run a job as a task: straight from its caller, or from the store |
//! | [`run`], [`isolation`] | let a running job be taken back, or run alone |
//! | [`saving`], [`writes`] | make what is stored, and queue it for the store's thread |
//!
//! What the store's thread does:
//!
//! | Module | Does |
//! |---|---|
//! | [`store_thread`], [`engine`], [`backoff`] | start it, and make its exchanges |
//! | [`inserts`], [`changes`] | fill an exchange, and keep what it did not commit |
//! | [`claims`] | makes, renews and ends claims |
//! | [`polling`], [`pace`] | decide when to claim, and how much |

mod attempt;
mod backlog;
mod backoff;
mod changes;
mod claimed;
mod claims;
mod engine;
mod handlers;
mod id;
mod in_memory;
mod inserts;
mod isolation;
mod job;
mod lossless;
mod pace;
mod payload;
mod polling;
mod registry;
mod run;
mod saving;
mod shared;
mod store_thread;
mod writes;

pub(crate) use attempt::{Attempt, Lane};
pub use backlog::Backlog;
pub(crate) use id::new_id;
pub(crate) use in_memory::FreshJob;
pub use job::{Job, JobError};
pub(crate) use payload::Storable;
pub(crate) use saving::Storing;
pub(crate) use shared::Jobs;
pub(crate) use store_thread::StoreThread;
pub(crate) use writes::Inserted;
