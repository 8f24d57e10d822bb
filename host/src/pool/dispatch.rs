//! The ways to give a pool a job.

use std::sync::Arc;
use std::time::Duration;

use brimful_core::store::NewJob;

use super::Pool;
use super::job_context::JobContext;
use super::overflow::refuse;
use super::plan::in_pool;
use super::submit::{Offer, Placement};
use crate::error::{Cause, ConfigError, Rejected};
use crate::executor::Request;
use crate::jobs::{Attempt, FreshJob, Job, JobError, Lane, Storing};
use crate::task::{Context, Enter, Kind};
use crate::util::text::{NAME_RULE, is_name};
use crate::wait::{Mode, drive, share_the_runtime};

impl Pool {
    /// Gives jobs of type `J` their handler, once. Stored jobs of that kind start to replay.
    ///
    /// Attempts may repeat or overlap, so make the handler idempotent; [`JobContext::id`] is the
    /// same for all of them. To reach the pool, use [`JobContext::pool`]: a clone inside the
    /// handler would keep the pool open until it is closed by hand.
    ///
    /// # Errors
    ///
    /// If the job's kind already has a handler, or is not a valid name.
    pub fn register_job<J, H>(&self, handler: H) -> Result<(), ConfigError>
    where
        J: Job,
        H: Fn(&J, &JobContext<'_>) -> Result<(), JobError> + Send + Sync + 'static,
    {
        // The pool owns its handlers, so a handler must not own its pool.
        let (pool, jobs) = (Arc::downgrade(&self.0.inner), &self.inner().jobs);
        let runtime = Context::capture(false, true);
        let handle = move |job: &J, attempt: &Attempt<'_>| {
            let run = || handler(job, &JobContext::new(attempt, &pool));
            if !runtime.is_empty() && pool.upgrade().is_none_or(|pool| pool.propagates_runtime()) {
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

    /// Runs a job on the pool. Unlike a closure, a job can be stored: when it does not fit, when it
    /// fails, or before it runs at all.
    ///
    /// ```
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Greet(String);
    ///
    /// impl brimful::Job for Greet {
    ///     const KIND: &'static str = "greet";
    /// }
    ///
    /// let pool = brimful::Pool::builder("example").build()?;
    /// pool.register_job(|job: &Greet, _| {
    ///     println!("hello, {}", job.0);
    ///     Ok(())
    /// })?;
    /// pool.dispatch(Greet("world".into()))?;
    /// pool.wait_idle()?;
    /// # Ok::<(), brimful::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The job comes back if it has no handler, if the pool is full and no policy takes it, or if it
    /// has to be stored and cannot be. [`Rejected::cause`] says which.
    #[inline]
    pub fn dispatch<J: Job>(&self, job: J) -> Result<Placement, Rejected<J>> {
        let key = job.unique_key();
        if (key.is_some() || !self.takes_at_once::<J>())
            && let Some(answer) = drive(self.store_if_needed(&job, key, None, Mode::Blocking))
        {
            return self.answer(job, answer);
        }
        self.offer_job(job).place_and_forget()
    }

    /// [`dispatch`](Self::dispatch) for async code: it never blocks the thread or runs the job on it.
    ///
    /// If the future is dropped while the job is being stored, the job may still be stored.
    ///
    /// The example of [`dispatch`](Self::dispatch) holds, with `pool.dispatch_async(job).await?`.
    ///
    /// # Errors
    ///
    /// As for [`dispatch`](Self::dispatch).
    pub async fn dispatch_async<J: Job>(&self, job: J) -> Result<Placement, Rejected<J>> {
        let key = job.unique_key();
        // This is boxed, as every caller would otherwise pay to move a future that few of them need.
        if (key.is_some() || !self.takes_at_once::<J>())
            && let Some(answer) = Box::pin(self.store_if_needed(&job, key, None, Mode::Async)).await
        {
            return self.answer(job, answer);
        }
        Ok(self.offer_job(job).place_async().await?.placement)
    }

    /// Stores a job now, to run once `delay` has passed. Until then it does not count as backlog.
    ///
    /// ```no_run
    /// # #[derive(serde::Serialize, serde::Deserialize)]
    /// # struct Remind { order: u64 }
    /// # impl brimful::Job for Remind { const KIND: &'static str = "remind"; }
    /// # let pool = brimful::Pools::load("brimful.toml")?.get("mail")?;
    /// pool.dispatch_after(std::time::Duration::from_secs(600), Remind { order: 17 })?;
    /// # Ok::<(), brimful::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The job comes back if it has no handler or cannot be stored, and with [`Cause::NeedsStore`] if
    /// the pool has no store that replays.
    pub fn dispatch_after<J: Job>(
        &self,
        delay: Duration,
        job: J,
    ) -> Result<Placement, Rejected<J>> {
        drive(self.store_for_later(delay, job, Mode::Blocking))
    }

    /// [`dispatch_after`](Self::dispatch_after) for async code: it never blocks the thread.
    ///
    /// If the future is dropped, the job may still be stored.
    ///
    /// # Errors
    ///
    /// As for [`dispatch_after`](Self::dispatch_after).
    pub async fn dispatch_after_async<J: Job>(
        &self,
        delay: Duration,
        job: J,
    ) -> Result<Placement, Rejected<J>> {
        self.store_for_later(delay, job, Mode::Async).await
    }

    async fn store_for_later<J: Job>(
        &self,
        delay: Duration,
        job: J,
        mode: Mode,
    ) -> Result<Placement, Rejected<J>> {
        let answer = self.store_if_needed(&job, job.unique_key(), Some(delay), mode).await;
        self.answer(job, answer.expect("a delayed job is stored or refused"))
    }

    /// Stores or refuses a job that may not go to the queue. For any other, it returns `None` once the
    /// store is not too far behind.
    async fn store_if_needed<J: Job>(
        &self,
        job: &J,
        unique_key: Option<String>,
        delay: Option<Duration>,
        mode: Mode,
    ) -> Option<Result<Placement, Cause>> {
        let (pool, request) = (self.inner(), self.request(Kind::Job));
        let needs_store = unique_key.is_some() || delay.is_some();
        let answer = match self.check_job::<J>(&request, needs_store) {
            Err(cause) => Err(cause),
            Ok(()) if needs_store || pool.jobs.stores_all() => {
                let reason = if delay.is_some() { "delayed" } else { "dispatched" };
                let delay = delay.unwrap_or_default();
                let how = Storing { delay, unique_key, ..Storing::new(reason, &request) };
                pool.jobs.store(job, how, mode).await.map(Placement::from)
            }
            Ok(()) => match pool.jobs.wait_for_room(mode).await {
                Ok(()) => return None,
                Err(cause) => Err(cause),
            },
        };
        // A refusal may come without a wait, and a loop of those would keep the runtime's thread.
        if answer.is_err() && mode == Mode::Async {
            share_the_runtime().await;
        }
        Some(answer)
    }

    #[inline]
    fn takes_at_once<J: Job>(&self) -> bool {
        self.inner().jobs.takes_at_once::<J>() && !self.has_unstorable_label()
    }

    /// A job whose label is too long to store is refused even if it fits, since it may have to be
    /// stored later.
    #[inline]
    fn has_unstorable_label(&self) -> bool {
        self.0.label.as_ref().is_some_and(|label| label.name.len() > NewJob::MAX_NAME)
            && self.inner().jobs.store_replays().is_some()
    }

    fn check_job<J: Job>(&self, request: &Request<'_>, needs_store: bool) -> Result<(), Cause> {
        let pool = self.inner();
        if pool.executor.is_forked() {
            Err(Cause::Forked)
        } else if !request.has_valid_tenant() {
            Err(Cause::TenantTooLong)
        } else if self.has_unstorable_label() {
            Err(Cause::NameTooLong("label"))
        } else if !pool.jobs.has_handler::<J>() {
            Err(Cause::UnknownKind)
        } else if pool.executor.is_closed() && !pool.stores_while_draining() {
            Err(Cause::ShutDown)
        } else if needs_store && !pool.plan().chain.replays() {
            Err(Cause::NeedsStore)
        } else {
            Ok(())
        }
    }

    fn answer<J>(
        &self,
        job: J,
        answer: Result<Placement, Cause>,
    ) -> Result<Placement, Rejected<J>> {
        answer.map_err(|cause| {
            Rejected::new(refuse(self.inner(), &self.request(Kind::Job), cause), job)
        })
    }

    #[inline(always)]
    fn offer_job<J: Job>(&self, task: J) -> Offer<'_, J, impl FnOnce(J) -> FreshJob<J>> {
        let (pool, request) = (self.inner(), self.request(Kind::Job));
        let lane = Lane::new(request.label_name(), request.tenant);
        let wrap = |job| FreshJob { job, lane, jobs: Arc::clone(&pool.jobs) };
        Offer { pool: self, task, as_job: |job| Some(job), wrap }
    }
}
