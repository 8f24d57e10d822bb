//! A policy's answer.

use std::time::Duration;

/// What the pool should do with a task that does not fit.
///
/// A verdict that cannot be carried out moves on to the next policy of the chain. Past the last
/// one, the caller gets the task back.
///
/// The [crate's example](crate) is a policy that gives two of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Give the task back to the caller.
    Reject,
    /// Drop the task and resolve its handle.
    Discard,
    /// Run the task on the submitting thread. Not for async callers, nor nested over 32 deep.
    RunOnCaller,
    /// Drop the oldest queued task and queue this one. Not when nothing is queued.
    EvictOldest,
    /// Wait this long for room; [`Duration::MAX`] is no limit. Not on the pool's own workers.
    Wait(Duration),
    /// Give the job to this policy's [`Store`](crate::Store). Not for closures.
    Store,
    /// Give the closure to the pool that this policy
    /// [forwards to](crate::RejectionPolicy::forwards_to), if that has room now. Not for jobs, nor
    /// for a task whose label or tenant has a cap.
    Forward,
    /// Leave the decision to the next policy.
    Next,
}
