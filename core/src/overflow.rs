//! What a policy sees of a task that does not fit.

use std::fmt;
use std::time::Duration;

use abi_stable::std_types::{ROption, RStr};

use crate::wire::WireOverflow;

/// Who is submitting the task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Caller {
    /// An ordinary thread, which can wait or run the task.
    Thread,
    /// An async task, which can wait but cannot run the task.
    Async,
    /// One of this pool's own workers, which cannot wait: the room might be its own to make.
    Worker,
}

/// Why the pool has no room for a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// Every thread is busy and the queue is full.
    #[default]
    Full,
    /// The task's tenant or label has its share of the pool. Others may still find room.
    OverShare,
    /// The task would probably not finish before its deadline.
    TooLate,
}

/// A task that did not fit, and its pool. The task itself stays with the host.
///
/// Tests build one with [`new`](Self::new) and the `with_` methods.
///
/// ```
/// use brimful_core::{Overflow, Reason};
///
/// let overflow = Overflow::new("api").with_tenant("acme").with_reason(Reason::OverShare);
/// assert_eq!(overflow.tenant(), Some("acme"));
/// ```
#[derive(Clone, Copy)]
pub struct Overflow<'a> {
    pub(crate) wire: WireOverflow<'a>,
    pub(crate) details: Details<'a>,
}

/// The parts of an overflow that the frozen layout has no field for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Details<'a> {
    pub(crate) reason: Reason,
    pub(crate) tenant: Option<&'a str>,
    pub(crate) expected_wait: Duration,
    pub(crate) time_left: Option<Duration>,
}

impl<'a> Overflow<'a> {
    /// The pool's name.
    pub fn pool(&self) -> &'a str {
        self.wire.pool.as_str()
    }

    /// The label that the caller submitted under, if any.
    pub fn label(&self) -> Option<&'a str> {
        self.wire.label.into_option().map(|label| label.as_str())
    }

    /// The tenant that the caller submitted for, if any.
    pub fn tenant(&self) -> Option<&'a str> {
        self.details.tenant
    }

    /// Why there is no room.
    pub fn reason(&self) -> Reason {
        self.details.reason
    }

    /// About how long the task would be queued if it were admitted now.
    pub fn expected_wait(&self) -> Duration {
        self.details.expected_wait
    }

    /// How long it is until the task's deadline, if it has one.
    pub fn time_left(&self) -> Option<Duration> {
        self.details.time_left
    }

    /// The job's kind, or `None` for a closure.
    pub fn job_kind(&self) -> Option<&'a str> {
        self.wire.job_kind.into_option().map(|kind| kind.as_str())
    }

    /// Who is submitting.
    pub fn caller(&self) -> Caller {
        match self.wire.caller {
            1 => Caller::Async,
            2 => Caller::Worker,
            _ => Caller::Thread,
        }
    }

    /// The pool's current `core_threads`.
    pub fn core_threads(&self) -> usize {
        self.wire.core_threads
    }

    /// The pool's current `max_threads`.
    pub fn max_threads(&self) -> usize {
        self.wire.max_threads
    }

    /// The pool's current `queue_capacity`.
    pub fn queue_capacity(&self) -> usize {
        self.wire.queue_capacity
    }

    /// How many threads the pool has.
    pub fn threads(&self) -> usize {
        self.wire.threads
    }

    /// How many places in the queue are taken.
    pub fn queued(&self) -> usize {
        self.wire.queued
    }

    /// How many other callers are waiting for room.
    pub fn waiters(&self) -> usize {
        self.wire.waiters
    }

    /// An unlabelled closure from a thread, for the named pool. All numbers are 0.
    #[inline]
    pub fn new(pool: &'a str) -> Self {
        let wire = WireOverflow { pool: pool.into(), ..WireOverflow::default() };
        Self { wire, details: Details::default() }
    }

    /// Sets the label.
    #[inline]
    #[must_use]
    pub fn with_label(self, label: impl Into<Option<&'a str>>) -> Self {
        Self { wire: WireOverflow { label: wire_text(label.into()), ..self.wire }, ..self }
    }

    /// Sets the tenant.
    #[inline]
    #[must_use]
    pub fn with_tenant(self, tenant: impl Into<Option<&'a str>>) -> Self {
        Self { details: Details { tenant: tenant.into(), ..self.details }, ..self }
    }

    /// Sets why there is no room.
    #[inline]
    #[must_use]
    pub fn with_reason(self, reason: Reason) -> Self {
        Self { details: Details { reason, ..self.details }, ..self }
    }

    /// Sets the expected wait.
    #[inline]
    #[must_use]
    pub fn with_expected_wait(self, expected_wait: Duration) -> Self {
        Self { details: Details { expected_wait, ..self.details }, ..self }
    }

    /// Sets the time until the deadline.
    #[inline]
    #[must_use]
    pub fn with_time_left(self, time_left: impl Into<Option<Duration>>) -> Self {
        Self { details: Details { time_left: time_left.into(), ..self.details }, ..self }
    }

    /// Makes the task a job of this kind.
    #[inline]
    #[must_use]
    pub fn with_job_kind(self, kind: impl Into<Option<&'a str>>) -> Self {
        Self { wire: WireOverflow { job_kind: wire_text(kind.into()), ..self.wire }, ..self }
    }

    /// Sets who is submitting.
    #[inline]
    #[must_use]
    pub fn with_caller(self, caller: Caller) -> Self {
        let caller = match caller {
            Caller::Thread => 0,
            Caller::Async => 1,
            Caller::Worker => 2,
        };
        Self { wire: WireOverflow { caller, ..self.wire }, ..self }
    }

    /// Sets the configured sizes.
    #[inline]
    #[must_use]
    pub fn with_sizes(
        self,
        core_threads: usize,
        max_threads: usize,
        queue_capacity: usize,
    ) -> Self {
        Self {
            wire: WireOverflow { core_threads, max_threads, queue_capacity, ..self.wire },
            ..self
        }
    }

    /// Sets the load.
    #[inline]
    #[must_use]
    pub fn with_load(self, threads: usize, queued: usize, waiters: usize) -> Self {
        Self { wire: WireOverflow { threads, queued, waiters, ..self.wire }, ..self }
    }
}

#[inline]
fn wire_text(text: Option<&str>) -> ROption<RStr<'_>> {
    text.map(RStr::from).into()
}

impl fmt::Debug for Overflow<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Overflow")
            .field("pool", &self.pool())
            .field("label", &self.label())
            .field("tenant", &self.tenant())
            .field("reason", &self.reason())
            .field("job_kind", &self.job_kind())
            .field("caller", &self.caller())
            .field("threads", &self.threads())
            .field("queued", &self.queued())
            .field("waiters", &self.waiters())
            .finish_non_exhaustive()
    }
}
