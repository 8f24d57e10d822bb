//! Calls handlers, and decides what their failures mean.

use std::any::Any;
use std::sync::OnceLock;

use brimful_core::JobId;
use brimful_core::abi::panics::contain;
use brimful_core::store::{NewJob, Rest};

use super::attempt::{Attempt, Failure, Lane};
use super::job::{JobError, put_off};
use super::registry::Handler;
use super::shared::Jobs;
use crate::stats::Counter;
use crate::task::cancel::{CancelFlag, is_cancelled};
use crate::task::{Ending, Outcome};
use crate::util::clock::{Nanos, has_passed};

impl Handler {
    #[inline]
    pub(super) fn call(&self, job: &dyn Any, attempt: &Attempt<'_>) -> Result<(), Failure> {
        contain(|| (self.handle)(job, attempt))
            .map_err(Failure::panicked)?
            .map_err(Failure::returned)
    }
}

/// Makes an attempt that `cancel` can cancel, and that fails if it ends after `timeout`.
pub(super) fn watched(
    cancel: &CancelFlag,
    timeout: Nanos,
    ending: &mut Ending,
    attempt: impl FnOnce() -> Result<(), Failure>,
) -> Result<(), Failure> {
    let result = cancel.run_task(attempt);
    ending.was_cancelled = cancel.is_set();
    match result {
        _ if has_passed(timeout) => Err(Failure::timed_out()),
        // Outside the attempt's own flag, only a shutdown can have cancelled this thread's task.
        Err(failure) if failure.outcome == Outcome::Failed && is_cancelled() => {
            Err(failure.interrupt())
        }
        result => result,
    }
}

impl Jobs {
    /// Runs a job from its JSON, which is freed before the handler is called.
    pub(super) fn attempt_stored(
        &self,
        json: String,
        attempt: &Attempt<'_>,
    ) -> Result<(), Failure> {
        let handlers = self.registry.handlers();
        let handler =
            handlers.named(attempt.kind).expect("only jobs that have a handler are taken on");
        let decoded = contain(move || (handler.decode)(&json));
        let job = decoded
            .unwrap_or_else(|panic| Err(JobError::new(panic)))
            .map_err(Failure::unreadable)?;
        let result = handler.call(&*job, attempt);
        let _ = contain(|| drop(job));
        result
    }

    /// Makes the first attempt at a job that was encoded to be saved.
    pub(super) fn attempt_unsaved(&self, job: &NewJob) -> Result<(), Failure> {
        let lane = &Lane::new(job.label.as_deref(), job.tenant.as_deref());
        let kind = self.registry.handlers().named(&job.kind).expect("it was accepted here").kind;
        let attempt = Attempt { id: &OnceLock::from(job.id), kind, number: 1, lane };
        self.attempt_stored(job.payload.clone(), &attempt)
    }

    /// Whether the failure is only a request to be put off, which this pool can honour.
    fn is_snooze(&self, failure: &Failure) -> bool {
        failure.error.delay().is_some() && self.store_replays() == Some(true)
    }

    /// Logs a failed attempt, and gives the outcome to count it as. A snooze is no failure.
    #[cold]
    pub(super) fn note_failure(&self, failure: &Failure, kind: &str) -> Outcome {
        let counter = match failure.outcome {
            _ if self.is_snooze(failure) => return Outcome::Completed,
            Outcome::Panicked => Counter::Panicked,
            _ => Counter::Failed,
        };
        self.counters.log_loss(counter, None, &format_args!("job `{kind}`: {}", failure.error));
        failure.outcome
    }

    /// How a job rests after a failure in attempt number `attempt`.
    pub(super) fn rest_after(
        &self,
        failure: &Failure,
        id: JobId,
        kind: &str,
        attempt: u32,
    ) -> Rest {
        let store = self.store.get().expect("a job rests only in a store");
        let rest = match failure.error.delay().filter(|_| store.replays) {
            Some(delay) => put_off("snoozed", attempt.saturating_sub(1), delay),
            None => failure.error.rest(store.settings.load().retry, attempt, failure.reason),
        };
        self.note_if_dead(id, kind, &rest);
        rest
    }

    /// Logs that a handler has run out of time, and gives how its job rests.
    pub(super) fn time_out(&self, id: JobId, kind: &str, attempt: u32) -> Rest {
        let failure = Failure::timed_out();
        self.note_failure(&failure, kind);
        self.rest_after(&failure, id, kind, attempt)
    }

    pub(super) fn note_if_dead(&self, id: JobId, kind: &str, rest: &Rest) {
        if let (None, Some(error)) = (rest.due_in, &rest.error) {
            let death = format_args!("job {id} of kind `{kind}` is dead: {error}");
            self.counters.lose(Counter::DeadJobs, None, &death);
        }
    }
}
