//! A task that a pool has handed back.

use std::fmt;
use std::sync::Arc;

use crate::task::cancel::{PoolContext, run_nested};
use crate::task::{Ending, Lost};
use crate::util::clock::NEVER;

/// A task that [`Pool::shutdown_now`](crate::Pool::shutdown_now) handed back. Dropping it resolves
/// its handle as cancelled.
///
/// ```
/// # let pool = brimful::Pool::builder("example").build()?;
/// for task in pool.shutdown_now() {
///     task.run();
/// }
/// # Ok::<(), brimful::Error>(())
/// ```
pub struct Task {
    task: Option<crate::task::Task>,
    pool: Arc<str>,
}

impl Task {
    pub(super) fn new(task: crate::task::Task, pool: &Arc<str>) -> Self {
        Self { task: Some(task), pool: Arc::clone(pool) }
    }

    /// Runs the task on this thread. Its result, or its panic, goes to its handle as usual. The
    /// shutdown does not cancel it, and it no longer has a deadline.
    pub fn run(mut self) {
        let (context, mut ending) = (PoolContext::new(&self.pool), Ending::default());
        self.task.take().map(|task| run_nested(&context, NEVER, || task.run(&mut ending)));
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.task.take().map(|task| task.abandon(Lost::Cancelled));
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}
