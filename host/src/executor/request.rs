//! What a caller asks of the executor, and the ways in which it says no.

use std::io;
use std::sync::Arc;

use brimful_core::Reason;
use brimful_core::store::NewJob;

use crate::error::Cause;
use crate::task::Kind;
use crate::util::clock::{NEVER, Nanos};

/// A label, from [`Executor::label`](super::Executor::label).
#[derive(Clone, Debug)]
pub(crate) struct Label {
    pub(crate) name: Arc<str>,
    /// Stands for the name in the queue of that executor; zero if it has run out of numbers.
    pub(super) number: u16,
}

/// All that decides whether a task is admitted, and to which lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request<'a> {
    pub(crate) kind: Kind,
    pub(crate) label: Option<&'a Label>,
    pub(crate) tenant: Option<&'a str>,
    /// The caller's own. The config's is applied at admission.
    pub(crate) deadline: Nanos,
}

impl<'a> Request<'a> {
    pub(crate) const fn plain(kind: Kind) -> Self {
        Self { kind, label: None, tenant: None, deadline: NEVER }
    }

    #[inline]
    pub(crate) fn label_name(&self) -> Option<&'a str> {
        self.label.map(|label| &*label.name)
    }

    #[inline(always)]
    pub(crate) fn has_valid_tenant(&self) -> bool {
        self.tenant.is_none_or(|tenant| tenant.len() <= NewJob::MAX_NAME)
    }

    #[inline(always)]
    pub(crate) fn label_number(&self) -> u16 {
        self.label.map_or(0, |label| label.number)
    }

    /// Whether a plain first-in, first-out queue cannot serve it.
    #[inline(always)]
    pub(crate) fn needs_lanes(&self) -> bool {
        self.tenant.is_some() || (self.deadline != NEVER && self.kind != Kind::Job)
    }
}

/// Why there is no place for a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    NoRoom(Overload),
    Closed,
    /// The pool has no thread, and the system would not start one.
    NoThread(io::ErrorKind),
    /// This is a forked child of the process that has the pool's threads.
    Forked,
}

impl Refusal {
    /// What a caller is told, if no policy has anything to add.
    pub(crate) fn cause(self) -> Cause {
        match self {
            Self::NoRoom(Overload { reason: Reason::OverShare, .. }) => Cause::OverShare,
            Self::NoRoom(Overload { reason: Reason::TooLate, .. }) => Cause::TooLate,
            Self::NoRoom(_) => Cause::Full,
            Self::Closed => Cause::ShutDown,
            Self::NoThread(kind) => Cause::NoThread(kind),
            Self::Forked => Cause::Forked,
        }
    }
}

/// The pool as a task that found no room saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Overload {
    pub(crate) reason: Reason,
    pub(crate) threads: usize,
    pub(crate) queued: usize,
    /// About how long the task would have been queued.
    pub(crate) expected_wait: Nanos,
    /// The earlier of the caller's and the config's. Later requests for the task should carry it.
    pub(crate) deadline: Nanos,
    /// Whether its label or tenant has a cap, reached or not.
    pub(crate) has_cap: bool,
}
