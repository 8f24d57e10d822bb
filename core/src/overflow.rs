//! What a policy sees of a task that does not fit.

use std::fmt;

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

/// A full pool and the task that did not fit. The task itself stays with the host.
///
/// Tests build one with [`new`](Self::new) and the `with_` methods.
#[derive(Clone, Copy)]
pub struct Overflow<'a>(pub(crate) WireOverflow<'a>);

impl<'a> Overflow<'a> {
    /// The pool's name.
    pub fn pool(&self) -> &'a str {
        self.0.pool.as_str()
    }

    /// The label that the caller submitted under, if any.
    pub fn label(&self) -> Option<&'a str> {
        self.0.label.into_option().map(|label| label.as_str())
    }

    /// The job's kind, or `None` for a closure.
    pub fn job_kind(&self) -> Option<&'a str> {
        self.0.job_kind.into_option().map(|kind| kind.as_str())
    }

    /// Who is submitting.
    pub fn caller(&self) -> Caller {
        match self.0.caller {
            1 => Caller::Async,
            2 => Caller::Worker,
            _ => Caller::Thread,
        }
    }

    /// The pool's current `core_threads`.
    pub fn core_threads(&self) -> usize {
        self.0.core_threads
    }

    /// The pool's current `max_threads`.
    pub fn max_threads(&self) -> usize {
        self.0.max_threads
    }

    /// The pool's current `queue_capacity`.
    pub fn queue_capacity(&self) -> usize {
        self.0.queue_capacity
    }

    /// How many threads the pool has.
    pub fn threads(&self) -> usize {
        self.0.threads
    }

    /// How many places in the queue are taken.
    pub fn queued(&self) -> usize {
        self.0.queued
    }

    /// How many other callers are waiting for room.
    pub fn waiters(&self) -> usize {
        self.0.waiters
    }

    /// An unlabelled closure from a thread, for the named pool. All numbers are 0.
    #[inline]
    pub fn new(pool: &'a str) -> Self {
        Self(WireOverflow { pool: pool.into(), ..WireOverflow::default() })
    }

    /// Sets the label.
    #[inline]
    #[must_use]
    pub fn with_label(self, label: impl Into<Option<&'a str>>) -> Self {
        Self(WireOverflow { label: wire_text(label.into()), ..self.0 })
    }

    /// Makes the task a job of this kind.
    #[inline]
    #[must_use]
    pub fn with_job_kind(self, kind: impl Into<Option<&'a str>>) -> Self {
        Self(WireOverflow { job_kind: wire_text(kind.into()), ..self.0 })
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
        Self(WireOverflow { caller, ..self.0 })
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
        Self(WireOverflow { core_threads, max_threads, queue_capacity, ..self.0 })
    }

    /// Sets the load.
    #[inline]
    #[must_use]
    pub fn with_load(self, threads: usize, queued: usize, waiters: usize) -> Self {
        Self(WireOverflow { threads, queued, waiters, ..self.0 })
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
            .field("job_kind", &self.job_kind())
            .field("caller", &self.caller())
            .field("threads", &self.threads())
            .field("queued", &self.queued())
            .field("waiters", &self.waiters())
            .finish_non_exhaustive()
    }
}
