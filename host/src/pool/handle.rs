//! The handle that waits for a task's result.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::{Duration, Instant};

use crate::error::TaskError;
use crate::executor::{Executor, TaskId, inline, removal};
use crate::task::Promise;
use crate::wait::backoff::spin_as_caller;
use crate::wait::{Mode, after, drive};

/// A task that will give a `T`. Join it, or await it on any runtime; it always resolves.
///
/// Dropping the handle detaches the task, which still runs.
///
/// ```
/// # let pool = brimful::Pool::builder("example").build()?;
/// let handle = pool.submit(|| 6 * 7)?;
/// assert_eq!(handle.join()?, 42);
/// # Ok::<(), brimful::Error>(())
/// ```
#[must_use = "dropping a handle detaches its task; use `execute` if the result is not needed"]
pub struct TaskHandle<T> {
    promise: Arc<dyn Promise<T>>,
    /// Where the task was queued, which for a forwarded task is another pool. `None` if it never was.
    queued: Option<(Arc<Executor>, TaskId)>,
}

impl<T> TaskHandle<T> {
    #[inline]
    pub(crate) fn new(
        promise: Arc<dyn Promise<T>>,
        queued: Option<(Arc<Executor>, TaskId)>,
    ) -> Self {
        Self { promise, queued }
    }

    /// Blocks until the task has ended.
    ///
    /// On one of the pool's own workers, a task that has not started is run right here, so a pool
    /// whose workers all join their own subtasks does not hang.
    ///
    /// # Errors
    ///
    /// If the task panicked or never ran, or if this is that very task.
    pub fn join(self) -> Result<T, TaskError> {
        if let Some((executor, id)) = self.still_in_pool() {
            if executor.is_forked() {
                return Err(TaskError::Cancelled);
            }
            let has_helped = executor.is_own_worker() && inline::help_with(executor, id);
            if !has_helped && self.promise.cancel_flag().encloses_this_thread() {
                return Err(TaskError::WaitsForItself);
            }
            self.wait(None);
        }
        self.promise.take_result()
    }

    /// Blocks until the task has ended, and gives its result. It never runs the task itself.
    ///
    /// ```
    /// # let pool = brimful::Pool::builder("example").build()?;
    /// match pool.submit(|| 6 * 7)?.join_timeout(std::time::Duration::from_secs(1)) {
    ///     Ok(result) => assert_eq!(result?, 42),
    ///     Err(unfinished) => _ = unfinished.cancel(),
    /// }
    /// # Ok::<(), brimful::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// After `limit`, it gives the handle back.
    pub fn join_timeout(self, limit: Duration) -> Result<Result<T, TaskError>, Self> {
        if self.wait(after(limit)) { Ok(self.promise.take_result()) } else { Err(self) }
    }

    /// Cancels the task, and returns whether that came before it started.
    ///
    /// If so, the closure is dropped, its place is freed, and the handle resolves to
    /// [`TaskError::Cancelled`]. A task that is running sees [`is_cancelled`](crate::is_cancelled),
    /// and still gives its own result.
    pub fn cancel(&self) -> bool {
        let Some((executor, id)) = self.still_in_pool().filter(|(it, _)| !it.is_forked()) else {
            return false;
        };
        self.promise.cancel_flag().set();
        removal::cancel(executor, id)
    }

    /// Whether [`join`](Self::join) would return at once.
    pub fn is_finished(&self) -> bool {
        self.promise.done().is_set()
    }

    fn still_in_pool(&self) -> Option<(&Executor, TaskId)> {
        let (executor, id) = self.queued.as_ref().filter(|_| !self.is_finished())?;
        Some((executor, *id))
    }

    fn wait(&self, deadline: Option<Instant>) -> bool {
        let done = self.promise.done();
        if self.still_in_pool().is_some_and(|(pool, _)| pool.is_worth_spinning_for()) {
            spin_as_caller(|| done.is_set() || deadline.is_some_and(|at| Instant::now() >= at));
        }
        done.is_set() || drive(done.wait(Mode::Blocking, deadline))
    }
}

impl<T> Future for TaskHandle<T> {
    type Output = Result<T, TaskError>;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        if self.promise.done().watch(0, cx.waker()) {
            Poll::Ready(self.promise.take_result())
        } else {
            Poll::Pending
        }
    }
}

impl<T> fmt::Debug for TaskHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle").field("finished", &self.is_finished()).finish()
    }
}
