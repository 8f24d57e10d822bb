//! Finds the way for a task that has no place yet: the one routine of every caller, thread or async.

use std::cell::Cell;

use brimful_core::{Caller, JobId, Overflow, Storage, Verdict};

use crate::chain::Link;
use crate::error::{Cause, TaskError};
use crate::executor::{Doomed, Place, Refusal};
use crate::jobs::Storable;
use crate::parts::Parts;
use crate::stats::Count;
use crate::task::Task;
use crate::wait::Mode;

const DEEPEST_NESTING: u32 = 32;

// How many tasks are running on this thread as their caller, one inside another.
thread_local!(static NESTING: Cell<u32> = const { Cell::new(0) });

/// A submission, without the task's type.
pub(crate) struct Request<'a> {
    pub(crate) mode: Mode,
    pub(crate) label: Option<&'a str>,
    pub(crate) job: Option<&'a mut dyn Storable>,
}

/// What to do with the task.
pub(crate) enum Way<'a> {
    /// Fill the place, and only then drop the task that it was taken from.
    Fill(Place<'a>, Option<Doomed<'a>>),
    RunOnCaller,
    Discard,
    Stored(JobId),
}

/// Why a verdict was not carried out.
enum Obstacle {
    TryNext(Cause),
    EndChain(Cause),
}

impl Obstacle {
    /// `if_full` is the cause if the pool is merely still full.
    fn from(refusal: Refusal, if_full: Cause) -> Self {
        match refusal {
            Refusal::Full => Self::TryNext(if_full),
            Refusal::Closed => Self::EndChain(Cause::ShutDown),
            Refusal::NoThread(kind) => Self::EndChain(Cause::NoThread(kind)),
        }
    }
}

impl Parts {
    /// Finds the way, or counts the task as rejected and says why.
    pub(crate) async fn route(&self, mut request: Request<'_>) -> Result<Way<'_>, Cause> {
        let way = match request.job.as_deref_mut() {
            Some(job) if !self.jobs.knows(job) => Err(Cause::UnknownKind),
            Some(_) if self.jobs.stores_all() && self.executor.is_closed() => Err(Cause::ShutDown),
            Some(job) if self.jobs.stores_all() => {
                self.jobs.store(job, "dispatched", request.mode).await.map(Way::Stored)
            }
            _ => match self.try_for_place() {
                Some(answer) => answer,
                None => self.walk_chain(&mut request).await,
            },
        };
        way.inspect_err(|cause| self.executor.tally().lose(Count::Rejected, request.label, cause))
    }

    /// `None` if the pool is full.
    #[inline]
    fn try_for_place(&self) -> Option<Result<Way<'_>, Cause>> {
        match self.executor.admit().map_err(|refusal| Obstacle::from(refusal, Cause::Full)) {
            Ok(place) => Some(Ok(Way::Fill(place, None))),
            Err(Obstacle::EndChain(cause)) => Some(Err(cause)),
            Err(Obstacle::TryNext(_)) => None,
        }
    }

    async fn walk_chain(&self, request: &mut Request<'_>) -> Result<Way<'_>, Cause> {
        // A submission ends on the chain that it began with, whatever is reloaded meanwhile.
        let plan = self.steering.plan.load();
        let mut cause = Cause::Full;
        for link in &plan.chain.links {
            let verdict = match link.instance.decide(&self.describe(request)) {
                Some(Verdict::Next) => continue,
                Some(verdict) => verdict,
                None => {
                    let which = format_args!("`{}` panicked", link.info.name);
                    self.executor.tally().lose(Count::PolicyPanics, request.label, &which);
                    cause = Cause::PolicyPanicked;
                    continue;
                }
            };
            if let Some(answer) = self.try_for_place() {
                return answer;
            }
            if verdict == Verdict::Reject {
                return Err(cause);
            }
            match self.carry_out(verdict, link, request).await {
                Ok(way) => return Ok(way),
                Err(Obstacle::TryNext(why)) => cause = why,
                Err(Obstacle::EndChain(why)) => return Err(why),
            }
        }
        self.try_for_place().unwrap_or(Err(cause))
    }

    #[inline]
    fn describe<'a>(&'a self, request: &'a Request<'_>) -> Overflow<'a> {
        let load = self.executor.load();
        let caller = match request.mode {
            Mode::Async => Caller::Async,
            Mode::Blocking if self.executor.is_own_thread() => Caller::Worker,
            Mode::Blocking => Caller::Thread,
        };
        Overflow::new(self.name())
            .with_label(request.label)
            .with_job_kind(request.job.as_ref().map(|job| job.kind()))
            .with_caller(caller)
            .with_sizes(load.core_threads, load.max_threads, load.queue_capacity)
            .with_load(load.threads, load.tasks.saturating_sub(load.threads), load.waiters)
    }

    async fn carry_out(
        &self,
        verdict: Verdict,
        link: &Link,
        request: &mut Request<'_>,
    ) -> Result<Way<'_>, Obstacle> {
        use Obstacle::{EndChain, TryNext};
        let (executor, mode) = (&self.executor, request.mode);
        match verdict {
            Verdict::Discard => {
                executor.tally().lose(Count::Discarded, request.label, &TaskError::Discarded);
                Ok(Way::Discard)
            }
            Verdict::RunOnCaller if mode == Mode::Async => Err(TryNext(Cause::AsyncCaller)),
            Verdict::RunOnCaller if NESTING.get() >= DEEPEST_NESTING => {
                Err(TryNext(Cause::NestedTooDeep))
            }
            Verdict::RunOnCaller => Ok(Way::RunOnCaller),
            Verdict::EvictOldest => match executor.evict_oldest() {
                Ok((place, victim)) => Ok(Way::Fill(place, victim)),
                Err(refusal) => Err(Obstacle::from(refusal, Cause::NothingToEvict)),
            },
            Verdict::Wait(_) if executor.is_own_thread() => Err(TryNext(Cause::OwnWorker)),
            Verdict::Wait(limit) => match executor.wait_for_place(mode, limit).await {
                Ok(place) => Ok(Way::Fill(place, None)),
                Err(refusal) => Err(Obstacle::from(refusal, Cause::TimedOut)),
            },
            Verdict::Store if link.info.storage != Storage::None => {
                let job = request.job.as_deref_mut().ok_or(TryNext(Cause::NotAJob))?;
                match self.jobs.store(job, "overflow", mode).await {
                    Ok(id) => Ok(Way::Stored(id)),
                    Err(cause @ (Cause::MayStillRun(_) | Cause::ShutDown)) => Err(EndChain(cause)),
                    Err(cause) => Err(TryNext(cause)),
                }
            }
            _ => Err(TryNext(Cause::Full)),
        }
    }

    pub(crate) fn run_on_caller(&self, mut task: Task) {
        self.executor.tally().add(Count::RanOnCaller, 1);
        task.claim();
        NESTING.set(NESTING.get() + 1);
        let ended = task.run(self.executor.context());
        NESTING.set(NESTING.get() - 1);
        drop(ended);
    }

    #[inline]
    pub(crate) fn discard(&self, mut task: Task) {
        task.claim();
        task.abandon(TaskError::Discarded, self.executor.context());
    }
}
