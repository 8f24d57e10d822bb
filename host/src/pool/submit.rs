//! How a task gets from its caller to wherever it goes, whichever way it was submitted.
//!
//! A place is found first and the task's type is erased last, so a task that is refused goes back to
//! its caller as it came.

use std::sync::Arc;

use brimful_core::JobId;

use super::Pool;
use super::overflow::{Decision, Step, Submission, nested};
use crate::error::Rejected;
use crate::executor::{Executor, Refusal, Request, TaskId, removal};
use crate::jobs::{Inserted, Storable};
use crate::task::{Context, Lost, Task, Work};
use crate::wait::{Mode, drive, share_the_runtime};

/// Where a task went.
///
/// ```
/// # let pool = brimful::Pool::builder("example").build()?;
/// assert_eq!(pool.execute(|| ())?, brimful::Placement::Accepted);
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// To a thread or the queue. It is in memory only.
    Accepted,
    /// The pool had no room, and the caller has run it.
    RanOnCaller,
    /// It has been dropped, as the pool had no room or its group has stopped.
    Discarded,
    /// The pool had no room, and another pool has accepted it.
    Forwarded,
    /// To the store, where it is committed and synced.
    Stored(JobId),
    /// Nowhere: this stored job already has its [unique key](crate::Job::unique_key).
    Duplicate(JobId),
}

impl From<Inserted> for Placement {
    fn from(inserted: Inserted) -> Self {
        match inserted {
            Inserted::Stored(id) => Self::Stored(id),
            Inserted::Duplicate(holder) => Self::Duplicate(holder),
        }
    }
}

/// A placement, and for a task that is queued, where to find it.
pub(super) struct Placed {
    pub(super) placement: Placement,
    pub(super) id: Option<TaskId>,
    pub(super) forwarded_to: Option<Arc<Executor>>,
}

impl Placed {
    #[inline(always)]
    fn new(placement: Placement, id: Option<TaskId>) -> Self {
        Self { placement, id, forwarded_to: None }
    }
}

/// A caller's closure or job, on its way to a pool.
pub(super) struct Offer<'a, F, Wrap> {
    pub(super) pool: &'a Pool,
    pub(super) task: F,
    /// Shows the task as a job, if it is one.
    pub(super) as_job: fn(&mut F) -> Option<&mut dyn Storable>,
    /// Called unless the task is refused or stored. It may run under the pool's lock.
    pub(super) wrap: Wrap,
}

impl<F, W: Work + 'static, Wrap: FnOnce(F) -> W> Offer<'_, F, Wrap> {
    /// Places the task for a thread.
    #[inline(always)]
    pub(super) fn place(self) -> Result<Placed, Rejected<F>> {
        self.try_plain().or_else(Self::place_in_full)
    }

    /// [`place`](Self::place), for a caller that wants no more than the placement. Copying the rest
    /// would stall the processor for as long as the submission takes.
    #[inline(always)]
    pub(super) fn place_and_forget(self) -> Result<Placement, Rejected<F>> {
        match self.try_plain() {
            Ok(_) => Ok(Placement::Accepted),
            Err(offer) => Ok(offer.place_in_full()?.placement),
        }
    }

    /// Kept out of line, so that the common case stays small.
    #[inline(never)]
    fn place_in_full(self) -> Result<Placed, Rejected<F>> {
        let executor = &self.pool.inner().executor;
        match executor.refuse_without_lock(&self.pool.request(W::KIND)) {
            None => self.submit().or_else(|(offer, refusal)| offer.ask_policies(refusal)),
            refusal => self.ask_policies(refusal),
        }
    }

    /// Places the task for a future.
    #[inline(always)]
    pub(super) async fn place_async(self) -> Result<Placed, Rejected<F>> {
        share_the_runtime().await;
        // Boxed, as every caller would otherwise pay to move a future that few of them need.
        let asking = match self.try_plain().or_else(Self::submit) {
            Ok(placed) => return Ok(placed),
            Err((offer, refusal)) => Box::pin(offer.ask_policies_async(refusal)),
        };
        asking.await
    }

    /// The common case: a task that takes nothing along, and a plain queue that has room.
    #[inline(always)]
    fn try_plain(self) -> Result<Placed, Self> {
        let (pool, request) = (self.pool, self.pool.request(W::KIND));
        if request.needs_lanes() || Context::may_exist() {
            return Err(self);
        }
        let id = pool.inner().executor.try_submit_plain(
            request.label_number(),
            self,
            Self::into_task,
        )?;
        Ok(Placed::new(Placement::Accepted, Some(id)))
    }

    /// The refusal is `None` if the executor could not be asked.
    #[inline(never)]
    fn submit(self) -> Result<Placed, (Self, Option<Refusal>)> {
        let (executor, request) = (&self.pool.inner().executor, self.pool.request(W::KIND));
        if !request.has_valid_tenant() {
            return Err((self, None));
        }
        match executor.submit(&request, self.with_context(), Self::make_task) {
            Ok(id) => Ok(Placed::new(Placement::Accepted, Some(id))),
            Err(((offer, _), refusal)) => Err((offer, Some(refusal))),
        }
    }

    fn ask_policies(mut self, refusal: Option<Refusal>) -> Result<Placed, Rejected<F>> {
        let mut submission =
            Submission::new(self.pool.inner(), Mode::Blocking, self.pool.request(W::KIND));
        let mut step = submission.start(refusal, (self.as_job)(&mut self.task));
        loop {
            let decision = match step {
                Step::Decided(decision) => decision,
                step => drive(submission.wait(step, (self.as_job)(&mut self.task))),
            };
            (self, step) = match self.follow(decision, submission.request()) {
                Ok(answer) => return answer,
                Err((offer, refusal)) => (offer, submission.resume(refusal)),
            };
        }
    }

    async fn ask_policies_async(mut self, refusal: Option<Refusal>) -> Result<Placed, Rejected<F>> {
        let mut submission =
            Submission::new(self.pool.inner(), Mode::Async, self.pool.request(W::KIND));
        let mut step = submission.start(refusal, (self.as_job)(&mut self.task));
        loop {
            let decision = submission.wait(step, (self.as_job)(&mut self.task)).await;
            (self, step) = match self.follow(decision, submission.request()) {
                Ok(answer) => return answer,
                Err((offer, refusal)) => (offer, submission.resume(refusal)),
            };
        }
    }

    /// Gives the caller's answer, or the offer back if there was no task to evict.
    #[inline(always)]
    fn follow(
        self,
        decision: Decision<'_>,
        request: &Request<'_>,
    ) -> Result<Result<Placed, Rejected<F>>, (Self, Refusal)> {
        let pool = self.pool.inner();
        Ok(Ok(match decision {
            Decision::Fill(permit) => {
                let id = permit.fill(Self::make_task(self.with_context()));
                Placed::new(Placement::Accepted, Some(id))
            }
            Decision::Evict => {
                let (id, victim) = removal::submit_evicting(
                    &pool.executor,
                    request,
                    self.with_context(),
                    Self::make_task,
                )
                .map_err(|((offer, _), refusal)| (offer, refusal))?;
                nested(|| drop(victim));
                Placed::new(Placement::Accepted, Some(id))
            }
            Decision::Forward(permit) => {
                let forwarded_to = Some(Arc::clone(permit.executor()));
                let id = permit.fill(Self::make_task(self.with_context()));
                Placed { placement: Placement::Forwarded, id: Some(id), forwarded_to }
            }
            Decision::RunOnCaller(run) => {
                nested(|| run.run(self.into_task()));
                Placed::new(Placement::RanOnCaller, None)
            }
            Decision::Discard => {
                self.into_task().abandon(Lost::Discarded);
                Placed::new(Placement::Discarded, None)
            }
            Decision::Stored(inserted) => Placed::new(inserted.into(), None),
            Decision::Reject(rejection) => return Ok(Err(Rejected::new(rejection, self.task))),
        }))
    }

    #[inline(always)]
    fn into_task(self) -> Task {
        Task::new((self.wrap)(self.task))
    }

    /// The context is captured apart from the task being made, as only that may be done under a lock.
    fn with_context(self) -> (Self, Context) {
        let context = self.pool.inner().context(W::KIND);
        (self, context)
    }

    fn make_task((offer, context): (Self, Context)) -> Task {
        context.attach((offer.wrap)(offer.task))
    }
}
