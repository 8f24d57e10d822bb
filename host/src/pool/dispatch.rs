//! The ways to give a pool a job.

use std::cell::OnceCell;
use std::fmt;
use std::sync::{Arc, Weak};

use brimful_core::JobId;

use super::Pool;
use super::inner::PoolInner;
use super::plan::in_pool;
use super::submit::{Offer, Placement};
use crate::error::{ConfigError, Rejected};
use crate::jobs::{Attempt, Fresh, Job, JobError};
use crate::task::{Context, Enter, Kind};
use crate::util::text::{NAME_RULE, is_name};

impl Pool {
    /// Gives jobs of type `J` their handler, once. Stored jobs of that kind start to replay.
    ///
    /// Attempts may repeat or overlap, so make the handler idempotent; [`JobContext::id`] is the
    /// same for all of them. To reach the pool, use [`JobContext::pool`]: a clone inside the
    /// handler would keep the pool open until it is closed by hand.
    pub fn register_job<J, H>(&self, handler: H) -> Result<(), ConfigError>
    where
        J: Job,
        H: Fn(&J, &JobContext<'_>) -> Result<(), JobError> + Send + Sync + 'static,
    {
        // The pool owns its handlers, so a handler must not own its pool.
        let (home, jobs) = (Arc::downgrade(&self.0.inner), &self.inner().jobs);
        let runtime = Context::capture(false, true);
        let handle = move |job: &J, attempt: &Attempt| {
            let run = || handler(job, &JobContext { attempt, home: &home, pool: OnceCell::new() });
            if home.upgrade().is_none_or(|pool| pool.propagates_runtime()) {
                runtime.enter(run)
            } else {
                run()
            }
        };
        let problem = if !is_name(J::KIND) {
            NAME_RULE
        } else if !jobs.register(handle) {
            "already has a handler; register it once, and give each type of job its own kind"
        } else {
            return Ok(());
        };
        Err(in_pool(self.name(), ConfigError::new(format!("the job kind `{}` {problem}", J::KIND))))
    }

    /// Runs a job on the pool. Unlike a closure, a job that does not fit can be stored.
    #[inline]
    pub fn dispatch<J: Job>(&self, job: J) -> Result<Placement, Rejected<J>> {
        Ok(self.offer_job(job).place()?.placement)
    }

    /// [`dispatch`](Self::dispatch) for async code: it never blocks the thread or runs the job on it.
    ///
    /// If the future is dropped while the job is being stored, the job may still be stored.
    pub async fn dispatch_async<J: Job>(&self, job: J) -> Result<Placement, Rejected<J>> {
        Ok(self.offer_job(job).place_async().await?.placement)
    }

    #[inline(always)]
    fn offer_job<J: Job>(&self, task: J) -> Offer<'_, J, impl FnOnce(J) -> Fresh<J>> {
        let (pool, request) = (self.inner(), self.request(Kind::Job));
        let may_go_straight_in = pool.jobs.run_from_memory::<J>();
        let wrap = |job| Fresh(job, Arc::clone(&pool.jobs));
        Offer { pool, request, task, as_job: |job| Some(job), may_go_straight_in, wrap }
    }
}

/// What a handler knows of the attempt that it is making.
pub struct JobContext<'a> {
    attempt: &'a Attempt,
    home: &'a Weak<PoolInner>,
    pool: OnceCell<Pool>,
}

impl JobContext<'_> {
    /// The job's id, which is the same for every attempt.
    pub fn id(&self) -> JobId {
        self.attempt.id()
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt.number
    }

    /// The pool that the job is running in. Neither this nor its clones keep the pool open.
    pub fn pool(&self) -> &Pool {
        self.pool
            .get_or_init(|| Pool::borrowing(self.home.upgrade().expect("a pool outlives its jobs")))
    }
}

impl fmt::Debug for JobContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobContext")
            .field("id", &self.id())
            .field("attempt", &self.attempt())
            .finish()
    }
}
