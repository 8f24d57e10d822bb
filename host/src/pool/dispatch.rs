//! The ways to give a pool a job.

use std::cell::OnceCell;
use std::fmt;
use std::sync::{Arc, Weak};

use brimful_core::JobId;

use super::submit::Placement;
use super::{Face, Pool};
use crate::error::{ConfigError, Rejected};
use crate::executor::Executor;
use crate::jobs::{Attempt, Fresh, Job, JobError, Jobs};
use crate::pool::parts::{Parts, Steering};
use crate::pool::plan::in_pool;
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
        let Parts { executor, jobs, steering } = self.parts();
        let home = Home {
            executor: Arc::downgrade(executor),
            jobs: Arc::downgrade(jobs),
            steering: Arc::clone(steering),
        };
        let handle = move |job: &J, attempt: &Attempt| {
            handler(job, &JobContext { attempt, home: &home, pool: OnceCell::new() })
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
        if self.parts().jobs.run_from_memory::<J>() {
            self.offer(job, |job| Some(job), Fresh)
        } else {
            self.offer_by_route(job, |job| Some(job), Fresh)
        }
    }

    /// [`dispatch`](Self::dispatch) for async code: it never blocks the thread or runs the job on it.
    ///
    /// If the future is dropped while the job is being stored, the job may still be stored.
    pub async fn dispatch_async<J: Job>(&self, job: J) -> Result<Placement, Rejected<J>> {
        self.offer_async(job, |job| Some(job), Fresh, self.parts().jobs.run_from_memory::<J>())
            .await
    }
}

/// A handler's way back to its pool, which owns the handler and so must not be owned by it.
struct Home {
    executor: Weak<Executor>,
    jobs: Weak<Jobs>,
    steering: Arc<Steering>,
}

/// What a handler knows of the attempt that it is making.
pub struct JobContext<'a> {
    attempt: &'a Attempt,
    home: &'a Home,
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
        self.pool.get_or_init(|| {
            let Home { executor, jobs, steering } = self.home;
            let (executor, jobs) =
                executor.upgrade().zip(jobs.upgrade()).expect("whoever runs a job holds its pool");
            let parts = Parts { executor, jobs, steering: Arc::clone(steering) };
            Pool(Arc::new(Face { parts, label: None, owner: None }))
        })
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
