//! The ways to give a pool a closure.

use std::sync::Arc;

use super::Pool;
use super::group::Group;
use super::handle::TaskHandle;
use super::submit::{Offer, Placed, Placement};
use crate::error::{OffloadError, Rejected};
use crate::task::{Closure, Promise, Work, promise};

impl Pool {
    /// Runs a closure on the pool. If there is no room, its policies decide, and may make this block.
    ///
    /// A closure of up to 40 bytes takes no allocation.
    ///
    /// ```
    /// # let pool = brimful::Pool::builder("example").build()?;
    /// if let Err(refused) = pool.execute(|| println!("exported")) {
    ///     println!("{refused}; try again in {:?}", refused.retry_after());
    /// }
    /// # Ok::<(), brimful::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the pool refuses the task. The error has the cause, and the closure.
    #[inline]
    pub fn execute<F>(&self, task: F) -> Result<Placement, Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        self.offer(task, Closure).place_and_forget()
    }

    /// [`execute`](Self::execute) for async code: it never blocks the thread or runs the task on it.
    /// [`submit_async`](Self::submit_async) has an example.
    ///
    /// # Errors
    ///
    /// If the pool refuses the task.
    #[inline]
    pub async fn execute_async<F>(&self, task: F) -> Result<Placement, Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        Ok(self.offer(task, Closure).place_async().await?.placement)
    }

    /// Like [`execute`](Self::execute), and gives a handle to the result.
    ///
    /// ```
    /// # let pool = brimful::Pool::builder("example").build()?;
    /// let (left, right) = (pool.submit(|| 6)?, pool.submit(|| 7)?);
    /// assert_eq!(left.join()? * right.join()?, 42);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the pool refuses the task.
    #[inline]
    pub fn submit<F, T>(&self, task: F) -> Result<TaskHandle<T>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let mut kept = None;
        let placed = self.offer(task, |task| keep_promise(task, &mut kept)).place()?;
        Ok(self.handle(kept, placed))
    }

    /// [`submit`](Self::submit) for async code: it never blocks the thread or runs the task on it.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), brimful::Error> {
    /// # let pool = brimful::Pool::builder("example").build()?;
    /// pool.execute_async(|| println!("nobody waits for this")).await?;
    /// let (left, right) = (pool.submit_async(|| 6).await?, pool.submit_async(|| 7).await?);
    /// assert_eq!(left.await? * right.await?, 42);
    /// # Ok(pool.close_async().await?) }
    /// ```
    ///
    /// # Errors
    ///
    /// If the pool refuses the task.
    pub async fn submit_async<F, T>(&self, task: F) -> Result<TaskHandle<T>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let mut kept = None;
        let placed = self.offer(task, |task| keep_promise(task, &mut kept)).place_async().await?;
        Ok(self.handle(kept, placed))
    }

    /// Runs a closure on the pool and gives its result, on any runtime.
    ///
    /// Dropping the future [cancels](TaskHandle::cancel) the task.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), brimful::Error> {
    /// # let pool = brimful::Pool::builder("example").build()?;
    /// let size = pool.offload(|| std::fs::metadata(".").map(|it| it.len())).await?;
    /// # assert!(size.is_ok());
    /// # Ok(pool.close_async().await?) }
    /// ```
    ///
    /// # Errors
    ///
    /// If the pool refuses the task, or it panics or never runs.
    pub async fn offload<F, T>(&self, task: F) -> Result<T, OffloadError<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        struct CancelOnDrop<T>(TaskHandle<T>);
        impl<T> Drop for CancelOnDrop<T> {
            fn drop(&mut self) {
                self.0.cancel();
            }
        }
        let mut task = CancelOnDrop(self.submit_async(task).await.map_err(OffloadError::Rejected)?);
        (&mut task.0).await.map_err(OffloadError::Task)
    }

    /// Starts a group of tasks that each return `Result<(), E>`. [`Group`] has an example.
    pub fn group<E: Send + 'static>(&self) -> Group<E> {
        Group::new(self)
    }

    #[inline(always)]
    pub(super) fn offer<F, Wrap>(&self, task: F, wrap: Wrap) -> Offer<'_, F, Wrap> {
        Offer { pool: self, task, as_job: |_| None, wrap }
    }

    #[inline(always)]
    fn handle<T>(&self, promise: Option<Arc<dyn Promise<T>>>, placed: Placed) -> TaskHandle<T> {
        let executor = || placed.forwarded_to.unwrap_or_else(|| Arc::clone(&self.inner().executor));
        let promise = promise.expect("a closure that is not refused has a promise");
        TaskHandle::new(promise, placed.id.map(|id| (executor(), id)))
    }
}

#[inline(always)]
fn keep_promise<F, T>(task: F, kept: &mut Option<Arc<dyn Promise<T>>>) -> impl Work + use<F, T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    let (work, promise) = promise(task);
    *kept = Some(promise);
    work
}
