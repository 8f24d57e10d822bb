//! One attempt at a job: what its handler is told, and how it can fail.

use std::sync::{Arc, OnceLock};

use brimful_core::JobId;
use brimful_core::store::Rest;

use super::id::new_id;
use super::job::JobError;
use crate::executor::describe_job;
use crate::task::Outcome;

/// The reason of a job whose handler was cancelled by a shutdown.
const INTERRUPTED: &str = "interrupted";

/// A job's label and tenant. With neither it holds nothing, and costs nothing to clone.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lane(Option<Arc<Names>>);

#[derive(Debug)]
struct Names {
    label: Option<Box<str>>,
    tenant: Option<Box<str>>,
}

impl Lane {
    #[inline]
    pub(crate) fn new(label: Option<&str>, tenant: Option<&str>) -> Self {
        let names = || Names { label: label.map(Into::into), tenant: tenant.map(Into::into) };
        Self(label.or(tenant).map(|_| Arc::new(names())))
    }

    pub(crate) fn label(&self) -> Option<&str> {
        self.0.as_ref()?.label.as_deref()
    }

    pub(crate) fn tenant(&self) -> Option<&str> {
        self.0.as_ref()?.tenant.as_deref()
    }

    pub(super) fn is_plain(&self) -> bool {
        self.0.is_none()
    }
}

/// What a handler can learn of its attempt.
pub(crate) struct Attempt<'a> {
    /// A job that was never stored gets an id only if somebody asks.
    pub(super) id: &'a OnceLock<JobId>,
    pub(super) kind: &'static str,
    pub(crate) number: u32,
    pub(crate) lane: &'a Lane,
}

impl Attempt<'_> {
    pub(crate) fn id(&self) -> JobId {
        *self.id.get_or_init(|| {
            let id = new_id();
            describe_job(self.kind, id);
            id
        })
    }
}

/// An attempt that did not succeed.
pub(super) struct Failure {
    pub(super) outcome: Outcome,
    /// The word that is stored with the job.
    pub(super) reason: &'static str,
    pub(super) error: JobError,
}

impl Failure {
    #[cold]
    pub(super) fn returned(error: JobError) -> Self {
        Self { outcome: Outcome::Failed, reason: "failed", error }
    }

    pub(super) fn panicked(message: String) -> Self {
        Self { outcome: Outcome::Panicked, reason: "panicked", error: JobError::new(message) }
    }

    pub(super) fn unreadable(error: JobError) -> Self {
        Self { reason: "unreadable", ..Self::returned(error) }
    }

    pub(super) fn timed_out() -> Self {
        let error = JobError::new("it ran for longer than `job_timeout`");
        Self { reason: "timed-out", ..Self::returned(error) }
    }

    pub(super) fn lapsed() -> Self {
        let error =
            JobError::new("its process died or stalled while it ran, with no other job running");
        Self { reason: "lapsed", ..Self::returned(error) }
    }

    /// Marks it as the doing of a shutdown, so that it costs no attempt.
    pub(super) fn interrupt(self) -> Self {
        Self { reason: INTERRUPTED, ..self }
    }

    pub(super) fn is_interruption(&self) -> bool {
        self.reason == INTERRUPTED
    }
}

/// What is stored with a job that was running from memory when a shutdown cut it short.
pub(super) fn interrupted() -> Rest {
    Rest::new(INTERRUPTED)
}
