//! What a job's handler is told.

use std::cell::OnceCell;
use std::fmt;
use std::sync::Weak;

use brimful_core::JobId;

use super::Pool;
use super::inner::PoolInner;
use crate::jobs::{Attempt, new_id};

/// What a handler knows of the attempt that it is making.
///
/// ```
/// use brimful::{JobContext, JobError};
///
/// # #[derive(serde::Serialize, serde::Deserialize)]
/// # struct Charge;
/// fn charge(_: &Charge, cx: &JobContext<'_>) -> Result<(), JobError> {
///     // Every attempt sends the same key, so the card is charged once.
///     println!("Idempotency-Key: {}", cx.id());
///     if cx.attempt() < 3 { Err(JobError::new("the bank is busy")) } else { Ok(()) }
/// }
///
/// let pool = brimful::Pool::builder("test").build()?;
/// assert!(charge(&Charge, &JobContext::for_test(&pool)).is_err());
/// assert!(charge(&Charge, &JobContext::for_test(&pool).with_attempt(3)).is_ok());
/// # Ok::<(), brimful::Error>(())
/// ```
pub struct JobContext<'a> {
    source: Source<'a>,
    number: u32,
}

enum Source<'a> {
    Pool { attempt: &'a Attempt<'a>, pool: &'a Weak<PoolInner>, handle: OnceCell<Pool> },
    Test { id: JobId, pool: &'a Pool },
}

impl<'a> JobContext<'a> {
    #[inline]
    pub(super) fn new(attempt: &'a Attempt<'a>, pool: &'a Weak<PoolInner>) -> Self {
        let source = Source::Pool { attempt, pool, handle: OnceCell::new() };
        Self { source, number: attempt.number }
    }

    /// The context of a first attempt, for a test that calls a handler itself. It has a new id, and
    /// the label and tenant of `pool`.
    pub fn for_test(pool: &'a Pool) -> Self {
        Self { source: Source::Test { id: new_id(), pool }, number: 1 }
    }

    /// The same context, with this as its [`attempt`](Self::attempt).
    #[must_use]
    pub fn with_attempt(self, attempt: u32) -> Self {
        Self { number: attempt, ..self }
    }

    /// The job's id, which is the same for every attempt.
    pub fn id(&self) -> JobId {
        match self.source {
            Source::Pool { attempt, .. } => attempt.id(),
            Source::Test { id, .. } => id,
        }
    }

    /// Which attempt this is, from 1. A run that cost no attempt is followed by one of the same number.
    pub fn attempt(&self) -> u32 {
        self.number
    }

    /// The label that the job was dispatched under.
    pub fn label(&self) -> Option<&str> {
        match self.source {
            Source::Pool { attempt, .. } => attempt.lane.label(),
            Source::Test { pool, .. } => pool.0.label.as_ref().map(|label| &*label.name),
        }
    }

    /// The tenant that the job was dispatched for.
    pub fn tenant(&self) -> Option<&str> {
        match self.source {
            Source::Pool { attempt, .. } => attempt.lane.tenant(),
            Source::Test { pool, .. } => pool.0.tenant.as_deref(),
        }
    }

    /// The pool that the job is running in, without the job's label or tenant. Neither this nor its
    /// clones keep the pool open.
    pub fn pool(&self) -> &Pool {
        match &self.source {
            Source::Pool { pool, handle, .. } => handle
                .get_or_init(|| Pool::borrowing(pool.upgrade().expect("a pool outlives its jobs"))),
            Source::Test { pool, .. } => pool,
        }
    }
}

impl fmt::Debug for JobContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobContext")
            .field("id", &self.id())
            .field("attempt", &self.attempt())
            .field("label", &self.label())
            .field("tenant", &self.tenant())
            .finish()
    }
}
