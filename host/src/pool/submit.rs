//! The ways to give a pool a closure.
//!
//! Each finds a place first and erases the task's type last, so a task that is refused goes back to
//! its caller as it came.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use brimful_core::JobId;
use tracing::Span;
use tracing::level_filters::LevelFilter;

use super::Pool;
use crate::error::{Cause, OffloadError, Rejected};
use crate::executor::Place;
use crate::handle::{TaskHandle, promise};
use crate::jobs::Storable;
use crate::pool::overflow::{Route, Way};
use crate::task::{Closure, Spanned, Work, erase};
use crate::wait::{Mode, drive, linger};

/// Where a task went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// To a thread or the queue. It is in memory only.
    Accepted,
    /// The pool was full, and the caller has run it.
    RanOnCaller,
    /// The pool was full, and the task has been dropped.
    Discarded,
    /// To the store, where it is committed and synced.
    Stored(JobId),
}

/// Shows a task as a job, if it is one.
pub(super) type AsJob<F> = fn(&mut F) -> Option<&mut dyn Storable>;

impl Pool {
    /// Runs a closure on the pool. If the pool is full, its policies decide, and may make this block.
    ///
    /// A closure of up to 40 bytes takes no allocation.
    #[inline]
    pub fn execute<F>(&self, task: F) -> Result<Placement, Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        self.offer(task, |_| None, Closure)
    }

    /// [`execute`](Self::execute) for async code: it never blocks the thread or runs the task on it.
    #[inline]
    pub fn execute_async<F>(&self, task: F) -> impl Future<Output = Result<Placement, Rejected<F>>>
    where
        F: FnOnce() + Send + 'static,
    {
        self.offer_async(task, |_| None, Closure, true)
    }

    /// Like [`execute`](Self::execute), and gives a handle to the result.
    #[inline]
    pub fn submit<F, T>(&self, task: F) -> Result<TaskHandle<T>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let mut handle = None;
        self.offer(task, |_| None, |task| self.promise(task, &mut handle))?;
        Ok(handle.expect("a task that is not refused has a handle"))
    }

    /// [`submit`](Self::submit) for async code: it never blocks the thread or runs the task on it.
    pub async fn submit_async<F, T>(&self, task: F) -> Result<TaskHandle<T>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let mut handle = None;
        self.offer_async(task, |_| None, |task| self.promise(task, &mut handle), true).await?;
        Ok(handle.expect("a task that is not refused has a handle"))
    }

    /// Runs a closure on the pool and gives its result, on any runtime.
    ///
    /// Dropping the future cancels the task, if it has not started.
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
        linger(|| task.0.is_finished()).await;
        (&mut task.0).await.map_err(OffloadError::Task)
    }

    fn promise<F, T>(&self, task: F, handle: &mut Option<TaskHandle<T>>) -> impl Work + use<F, T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (work, promised) = promise(task, &self.parts().executor);
        *handle = Some(promised);
        work
    }

    /// Places a task for a thread. `wrap` is called unless the task is refused or stored.
    #[inline(always)]
    pub(super) fn offer<F, W: Work>(
        &self,
        task: F,
        as_job: AsJob<F>,
        wrap: impl FnOnce(F) -> W,
    ) -> Result<Placement, Rejected<F>> {
        match self.parts().executor.admit_quickly() {
            Some(place) => Ok(self.fill(place, wrap(task))),
            None => self.offer_by_route(task, as_job, wrap),
        }
    }

    /// Places a task for a future.
    #[inline(always)]
    pub(super) async fn offer_async<F, W: Work>(
        &self,
        task: F,
        as_job: AsJob<F>,
        wrap: impl FnOnce(F) -> W,
        may_skip_route: bool,
    ) -> Result<Placement, Rejected<F>> {
        if may_skip_route && let Some(place) = self.parts().executor.admit_quickly() {
            return Ok(self.fill(place, wrap(task)));
        }
        // Boxed, as every caller would otherwise pay to move a future that few of them need.
        Box::pin(self.offer_by_route_async(task, as_job, wrap)).await
    }

    async fn offer_by_route_async<F, W: Work>(
        &self,
        mut task: F,
        as_job: AsJob<F>,
        wrap: impl FnOnce(F) -> W,
    ) -> Result<Placement, Rejected<F>> {
        let mut route = Route::new(self.parts(), Mode::Async, self.0.label.as_deref());
        let way = match route.start(as_job(&mut task)) {
            Way::Wait => route.wait(as_job(&mut task)).await,
            way => way,
        };
        self.follow(way, &mut route, task, wrap)
    }

    /// Kept out of line, so that the common case stays small.
    #[inline(never)]
    pub(super) fn offer_by_route<F, W: Work>(
        &self,
        mut task: F,
        as_job: AsJob<F>,
        wrap: impl FnOnce(F) -> W,
    ) -> Result<Placement, Rejected<F>> {
        let mut route = Route::new(self.parts(), Mode::Blocking, self.0.label.as_deref());
        let way = match route.start(as_job(&mut task)) {
            Way::Wait => drive(route.wait(as_job(&mut task))),
            way => way,
        };
        self.follow(way, &mut route, task, wrap)
    }

    #[inline(always)]
    fn follow<F, W: Work>(
        &self,
        way: Way,
        route: &mut Route<'_>,
        task: F,
        wrap: impl FnOnce(F) -> W,
    ) -> Result<Placement, Rejected<F>> {
        let parts = self.parts();
        match way {
            Way::Fill => {
                let placement =
                    self.fill(route.place.take().expect("the way is to fill"), wrap(task));
                route.drop_victim();
                Ok(placement)
            }
            Way::RunOnCaller => {
                parts.run_on_caller(erase(wrap(task)));
                Ok(Placement::RanOnCaller)
            }
            Way::Discard => {
                parts.discard(erase(wrap(task)));
                Ok(Placement::Discarded)
            }
            Way::Stored => Ok(Placement::Stored(route.stored.expect("the way is stored"))),
            Way::Reject | Way::Wait => {
                let cause = std::mem::replace(&mut route.cause, Cause::Full);
                Err(Rejected::new(Arc::clone(parts.name()), cause, task))
            }
        }
    }

    #[inline(always)]
    fn fill(&self, place: Place<'_>, work: impl Work) -> Placement {
        // With no subscriber there are no spans, and this costs one load.
        match (LevelFilter::current() != LevelFilter::OFF).then(|| self.span_to_carry()).flatten() {
            None => place.fill(work),
            Some(span) => fill_in_span(place, span, work),
        }
        Placement::Accepted
    }

    #[inline(never)]
    fn span_to_carry(&self) -> Option<Span> {
        let carries = self.parts().steering.propagate_spans.load(Relaxed);
        carries.then(Span::current).filter(|span| !span.is_disabled())
    }
}

#[inline(never)]
fn fill_in_span(place: Place<'_>, span: Span, work: impl Work) {
    place.fill(Spanned(span, work));
}
