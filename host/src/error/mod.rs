//! Everything that can go wrong.

mod config;
#[cfg(feature = "axum")]
mod http;
mod rejection;

use std::cmp::Reverse;
use std::fmt;

use brimful_core::StoreError;

pub use config::ConfigError;
pub(crate) use config::Errors;
pub use rejection::{Cause, Rejected, Rejection};

use crate::util::text::printable;

/// Any error that a call on a pool can give. `?` converts the others into it, dropping a refused task.
///
/// A group's [`Failures`](crate::Failures) hold your own error type, and do not convert.
///
/// ```
/// fn answer() -> Result<u32, brimful::Error> {
///     let pool = brimful::Pool::builder("example").build()?;
///     Ok(pool.submit(|| 6 * 7)?.join()?)
/// }
/// assert_eq!(answer()?, 42);
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A config, a plugin or a request to change a pool is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A pool refused a task.
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// A task gave no result.
    #[error(transparent)]
    Task(#[from] TaskError),
    /// A pool did not finish closing.
    #[error(transparent)]
    Unfinished(#[from] Unfinished),
    /// A store could not answer an operator's request.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl<F> From<Rejected<F>> for Error {
    fn from(rejected: Rejected<F>) -> Self {
        Self::Rejected(rejected.rejection)
    }
}

/// Why a task that was not refused gave no result.
///
/// ```
/// # let pool = brimful::Pool::builder("example").build()?;
/// let result = pool.submit(|| assert!(1 > 2, "no stock"))?.join();
/// assert_eq!(result, Err(brimful::TaskError::Panicked("no stock".into())));
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TaskError {
    /// It panicked, with this message.
    #[error("the task panicked: {}", printable(.0))]
    Panicked(String),
    /// The pool was full, and its policy dropped the task.
    #[error("the task was discarded, as its pool was full")]
    Discarded,
    /// It gave up its place in the queue to a newer task.
    #[error("the task was evicted from the queue by a newer one")]
    Evicted,
    /// It was still queued at its deadline, or after `queue_timeout`.
    #[error("the task was still queued at its deadline or `queue_timeout`")]
    Expired,
    /// It was cancelled, or handed back by `shutdown_now` and dropped.
    #[error("the task was cancelled before it started")]
    Cancelled,
    /// The wait was for the very task that is waiting, or for something that cannot end before it.
    #[error("a task cannot wait for itself, its own group or its own pool; wait from outside")]
    WaitsForItself,
    /// It was a [group](crate::Group::wait)'s task and failed, and an earlier wait was given the reason.
    #[error("the task failed, and an earlier wait for its group was given the reason")]
    AlreadyReported,
}

/// Why [`Pool::offload`](crate::Pool::offload) gave no result.
///
/// ```
/// async fn price(pool: &brimful::Pool) -> Option<u32> {
///     match pool.offload(|| 6 * 7).await {
///         Ok(price) => Some(price),
///         Err(brimful::OffloadError::Rejected(_)) => None,
///         Err(brimful::OffloadError::Task(error)) => panic!("{error}"),
///     }
/// }
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(thiserror::Error)]
pub enum OffloadError<F> {
    /// The pool refused the task.
    #[error("{0}")]
    Rejected(Rejected<F>),
    /// The pool took the task, which gave no result.
    #[error("{0}")]
    Task(TaskError),
}

impl<F> fmt::Debug for OffloadError<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(rejected) => rejected.fmt(f),
            Self::Task(error) => error.fmt(f),
        }
    }
}

impl<F> From<OffloadError<F>> for Error {
    fn from(error: OffloadError<F>) -> Self {
        match error {
            OffloadError::Rejected(rejected) => rejected.into(),
            OffloadError::Task(error) => error.into(),
        }
    }
}

/// A pool is shut down, but `close` returned before it had finished. Its tasks go on.
///
/// From [`Pools::close`](crate::Pools::close), the counts are totals over all the pools that had not
/// finished, and the name and cause are those of the one with the most unsaved jobs.
///
/// ```
/// # let pool = brimful::Pool::builder("example").build()?;
/// if let Err(unfinished) = pool.close() {
///     eprintln!("{} tasks are still running", unfinished.active);
/// }
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct Unfinished {
    /// The pool's name.
    pub pool: String,
    /// How many tasks were running.
    pub active: usize,
    /// How many tasks were queued.
    pub queued: usize,
    /// How many accepted jobs had yet to reach the store. They are lost if the process ends now.
    pub unsaved_jobs: usize,
    /// Whether `close` did not wait at all, as it was called by one of the pool's own tasks.
    pub on_own_thread: bool,
    /// Whether `close` stopped waiting because the store is full or failing. The pool goes on trying
    /// to save its jobs, and `close` succeeds once it has.
    pub store_failed: bool,
    /// The other pools that had not finished, and are in the counts.
    pub other_pools: Vec<String>,
}

impl Unfinished {
    /// One error that stands for all of these, if there are any.
    pub(crate) fn total(mut errors: Vec<Self>) -> Option<Self> {
        // A task that closes its own pool expects that error, so any other is more worth naming.
        errors.sort_by_key(|error| (Reverse(error.unsaved_jobs), error.on_own_thread));
        errors.into_iter().reduce(|mut total, other| {
            total.active += other.active;
            total.queued += other.queued;
            total.unsaved_jobs += other.unsaved_jobs;
            total.other_pools.push(other.pool);
            total
        })
    }
}

impl fmt::Display for Unfinished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pool, active, queued, unsaved_jobs, .. } = self;
        let why = if self.on_own_thread {
            "a task cannot wait for its own pool; close it from outside"
        } else if self.store_failed {
            "its store is full or failing; mend what the log names, and call `close` again \
             before the process ends"
        } else {
            "`shutdown_timeout` ran out; raise it, or call `await_termination`"
        };
        write!(
            f,
            "pool `{pool}` is shut down with {active} running, {queued} queued and {unsaved_jobs} \
             jobs unsaved, because {why}"
        )?;
        if !self.other_pools.is_empty() {
            let others = self.other_pools.join("`, `");
            write!(f, " (the counts include `{others}`, which did not finish either)")?;
        }
        Ok(())
    }
}
