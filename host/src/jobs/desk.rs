//! What a pool's callers and tasks share of its jobs: the handlers, and the way to the store.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use brimful_core::JobId;
use brimful_core::abi::panics::contain;
use brimful_core::store::{Gauge, NewJob, Rest};

use super::inbox::Inbox;
use super::job::{Attempt, Job, JobError, Storable, new_id};
use super::registry::{Handler, Registry};
use crate::config::settings::{Settings, StoreJobs};
use crate::error::Cause;
use crate::stats::{Counter, Counters};
use crate::task::Outcome;
use crate::util::sync::lock;
use crate::wait::Mode;

/// An attempt that did not succeed.
pub(super) struct Failure {
    pub(super) outcome: Outcome,
    pub(super) reason: &'static str,
    pub(super) error: JobError,
}

pub(crate) struct Jobs {
    pub(super) registry: Registry,
    /// Set once the pool has a store, which it then keeps.
    pub(super) inbox: OnceLock<Inbox>,
    pub(super) counters: Arc<Counters>,
    stores_all: AtomicBool,
    /// Whether jobs are counted as stored, and dropped.
    simulated: bool,
}

impl Jobs {
    pub(crate) fn new(counters: Arc<Counters>, simulated: bool) -> Self {
        let (registry, inbox) = Default::default();
        Self { registry, inbox, counters, stores_all: false.into(), simulated }
    }

    pub(crate) fn configure(&self, settings: &Settings) {
        if let Some(inbox) = self.inbox.get() {
            *lock(&inbox.terms) = (settings.retry, settings.lease);
            inbox.ring();
        }
        self.stores_all.store(settings.store_jobs == Some(StoreJobs::All), Relaxed);
    }

    /// Returns `false` if the kind already has a handler.
    pub(crate) fn register<J: Job>(
        &self,
        handle: impl Fn(&J, &Attempt) -> Result<(), JobError> + Send + Sync + 'static,
    ) -> bool {
        let added = self.registry.add(handle);
        self.inbox.get().inspect(|inbox| inbox.ring());
        added
    }

    /// Whether a `J` that finds a place simply takes it.
    #[inline]
    pub(crate) fn run_from_memory<J: Job>(&self) -> bool {
        !self.stores_all() && self.registry.of::<J>().is_some()
    }

    #[inline]
    pub(crate) fn stores_all(&self) -> bool {
        self.stores_all.load(Relaxed)
    }

    pub(crate) fn knows(&self, job: &dyn Storable) -> bool {
        self.registry.knows(job.kind(), job.job_type())
    }

    /// Whether the pool has an open store, and if so whether that replays.
    pub(crate) fn store_replays(&self) -> Option<bool> {
        self.inbox.get().map(|inbox| inbox.replays)
    }

    pub(crate) fn needs_store(&self) -> bool {
        !self.simulated && self.inbox.get().is_none()
    }

    pub(crate) fn gauge(&self) -> Option<Gauge> {
        *lock(&self.inbox.get()?.gauge)
    }

    /// How many accepted jobs have yet to reach the store.
    pub(crate) fn unsaved(&self) -> usize {
        self.inbox.get().map_or(0, Inbox::unsaved)
    }

    /// Stores a job for its caller, and counts it.
    pub(crate) async fn store(
        &self,
        job: &mut dyn Storable,
        reason: &str,
        mode: Mode,
    ) -> Result<JobId, Cause> {
        let id = new_id();
        match self.inbox.get() {
            Some(inbox) => {
                let job = NewJob::new(id, job.kind(), job.encode()?, Rest::new(reason));
                inbox.store(job, mode).await?;
            }
            None => self.counters.add(Counter::Stored, 1),
        }
        Ok(id)
    }

    /// Returns whether the store's thread, if there is one, stopped in time.
    pub(crate) async fn await_stop(&self, mode: Mode, deadline: Option<Instant>) -> bool {
        match self.inbox.get() {
            Some(inbox) => inbox.stopped.wait(mode, deadline).await,
            None => true,
        }
    }

    #[inline]
    pub(super) fn attempt(
        &self,
        handler: &Handler,
        job: &dyn Any,
        attempt: &Attempt,
    ) -> Result<(), Failure> {
        match contain(|| (handler.handle)(job, attempt)) {
            Ok(Ok(())) => Ok(()),
            Ok(Err(error)) => Err(self.failure(Counter::Failed, "failed", handler.kind, error)),
            Err(panic) => {
                Err(self.failure(Counter::Panicked, "panicked", handler.kind, JobError::new(panic)))
            }
        }
    }

    /// Runs a job from its JSON.
    pub(super) fn attempt_stored(
        &self,
        kind: &str,
        json: &str,
        attempt: &Attempt,
    ) -> Result<(), Failure> {
        let unreadable = |error| self.failure(Counter::Failed, "unreadable", kind, error);
        let no_handler = || unreadable(JobError::new("its kind has no handler here"));
        let handler = self.registry.named(kind).ok_or_else(no_handler)?;
        let job = contain(|| (handler.decode)(json))
            .unwrap_or_else(|panic| Err(JobError::permanent(panic)))
            .map_err(unreadable)?;
        let result = self.attempt(handler, &*job, attempt);
        let _ = contain(|| drop(job));
        result
    }

    #[cold]
    fn failure(
        &self,
        count: Counter,
        reason: &'static str,
        kind: &str,
        error: JobError,
    ) -> Failure {
        self.counters.log_loss(count, None, &format_args!("job `{kind}`: {error}"));
        let outcome = if count == Counter::Panicked { Outcome::Panicked } else { Outcome::Failed };
        Failure { outcome, reason, error }
    }

    pub(super) fn lose(&self, kind: &str, why: &dyn std::fmt::Display) {
        self.counters.lose(
            Counter::LostJobs,
            None,
            &format_args!("job `{kind}` was not saved: {why}"),
        );
    }
}
