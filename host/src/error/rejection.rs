//! A pool's refusal of a task.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use brimful_core::{JobId, Reason, StoreError};

use crate::util::text::printable;

/// Why a task was refused: the last verdict that could not be carried out, or else why there was
/// no room.
///
/// ```
/// # let pool = brimful::Pool::builder("example").build()?;
/// pool.shutdown();
/// let refused = pool.execute(|| ()).unwrap_err();
/// assert_eq!(refused.cause(), &brimful::Cause::ShutDown);
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// Every thread is busy and the queue is full.
    #[error("it is full; try again later")]
    Full,
    /// The task's tenant or label has its share of the pool. Others may still find room.
    #[error("this tenant or label already has its share of it; send less, or try again later")]
    OverShare,
    /// The task would probably not finish before its deadline, or that passed while it waited for room.
    #[error("the task would not finish before its deadline; try again later, or allow it longer")]
    TooLate,
    /// The tenant's name is over 512 bytes.
    #[error("the tenant's name is over 512 bytes; use an id or a hash of it")]
    TenantTooLong,
    /// This process was forked from the one that started the pool, and has none of its threads.
    #[error(
        "its threads are in the process that this one was forked from; start a pool after the fork"
    )]
    Forked,
    /// The pool has been shut down.
    #[error("it is shut down; submit before closing it")]
    ShutDown,
    /// No room came within the policy's time-out.
    #[error("it stayed full for as long as the policy waits; try again later")]
    TimedOut,
    /// The policy would wait, but the caller is on one of the pool's own workers. Or it is the
    /// destructor of an expired task, on the timer's thread, which can neither wait nor run a task.
    #[error("it is full, and its own thread must not be held up; submit to another pool")]
    OwnWorker,
    /// The policy would run the task on the caller, which is async.
    #[error("it is full, and an async caller cannot run the task; try again later")]
    AsyncCaller,
    /// The policy would run or evict a task on the caller, from inside 32 others or, on a pool's
    /// thread, with half the stack used.
    #[error(
        "it is full, and tasks are nested too deep on this caller; loop instead of resubmitting"
    )]
    NestedTooDeep,
    /// The policy would evict a task, but none is queued.
    #[error("it is full, and no task is queued to evict; try again later")]
    NothingToEvict,
    /// The policy panicked.
    #[error("it is full, and its policy panicked; fix or replace the policy")]
    PolicyPanicked,
    /// The pool has no thread, and the system would not start one.
    #[error("the system would not start a thread ({0}); check the thread and memory limits")]
    NoThread(io::ErrorKind),
    /// The policy would store the task, but it is a closure.
    #[error("it is full, and a closure cannot be stored; dispatch a job instead")]
    NotAJob,
    /// The policy would store the job, but declares no store.
    #[error("it is full, and its policy has no store; set the policy's `STORAGE`")]
    NoStore,
    /// The job has a delay or a unique key, and the pool has no store that replays.
    #[error("a job with a delay or a unique key must be stored; add a policy such as `persist`")]
    NeedsStore,
    /// The job has a unique key, and the store's plugin does not support those.
    #[error("its store does not support unique keys; upgrade the store's plugin")]
    NoUniqueKeys,
    /// The job's label or unique key, as named here, is too long to store.
    #[error("the job's {0} is over 512 bytes; shorten it, or use a hash of it")]
    NameTooLong(&'static str),
    /// No handler is registered for the job's kind and type.
    #[error("it has no handler for this job; call `register_job` first")]
    UnknownKind,
    /// The job's JSON is over 16 MiB.
    #[error("the job is over 16 MiB as JSON; keep the data elsewhere and send a reference")]
    TooLarge,
    /// The job cannot be written as JSON, or cannot be read back from it.
    #[error("the job does not survive a trip through JSON ({}); change its type", printable(.0))]
    Unserialisable(String),
    /// The store is full or failed. The job was not stored.
    #[error("its store did not take the job: {}", printable(&.0.to_string()))]
    Store(StoreError),
    /// The store's commit had no known result.
    #[error("its store did not confirm job {0}, which may still run; resend only if that is safe")]
    MayStillRun(JobId),
}

impl Cause {
    /// Its name in statistics and metrics, such as `over_share`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::OverShare => "over_share",
            Self::TooLate => "too_late",
            Self::TenantTooLong => "tenant_too_long",
            Self::Forked => "forked",
            Self::ShutDown => "shut_down",
            Self::TimedOut => "timed_out",
            Self::OwnWorker => "own_worker",
            Self::AsyncCaller => "async_caller",
            Self::NestedTooDeep => "nested_too_deep",
            Self::NothingToEvict => "nothing_to_evict",
            Self::PolicyPanicked => "policy_panicked",
            Self::NoThread(_) => "no_thread",
            Self::NotAJob => "not_a_job",
            Self::NeedsStore => "needs_store",
            Self::NoUniqueKeys => "no_unique_keys",
            Self::NameTooLong(_) => "name_too_long",
            Self::NoStore => "no_store",
            Self::UnknownKind => "unknown_kind",
            Self::TooLarge => "too_large",
            Self::Unserialisable(_) => "unserialisable",
            Self::Store(_) => "store",
            Self::MayStillRun(_) => "may_still_run",
        }
    }

    /// Whether the same task could be accepted once the pool has room.
    fn passes_with_overload(&self) -> bool {
        !matches!(self, Self::ShutDown | Self::NoThread(_) | Self::MayStillRun(_))
    }
}

/// A refusal, without the task.
///
/// ```
/// use brimful::{Reason, Rejection};
///
/// fn status_for(refusal: &Rejection) -> u16 {
///     match (refusal.retry_after(), refusal.reason()) {
///         (None, _) => 500,
///         (Some(_), Some(Reason::OverShare)) => 429,
///         (Some(_), _) => 503,
///     }
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("pool `{pool}` refused the task: {cause}")]
pub struct Rejection {
    pool: Arc<str>,
    cause: Cause,
    policy: Option<Arc<str>>,
    /// Why there was no room, and about how long the task would have waited.
    overload: Option<(Reason, Duration)>,
}

impl Rejection {
    #[inline]
    pub(crate) fn new(
        pool: Arc<str>,
        cause: Cause,
        policy: Option<Arc<str>>,
        overload: Option<(Reason, Duration)>,
    ) -> Self {
        Self { pool, cause, policy, overload }
    }

    /// The pool's name.
    pub fn pool(&self) -> &str {
        &self.pool
    }

    /// Why it refused.
    pub fn cause(&self) -> &Cause {
        &self.cause
    }

    /// Why there was no room, whatever the policies then made of that. `None` if the task was
    /// refused for something other than room, as by a pool that is shut down.
    pub fn reason(&self) -> Option<Reason> {
        self.overload.map(|(reason, _)| reason)
    }

    /// About how long until the task could be served, and at least a millisecond. It is the time
    /// that the work ahead of it should take, and more if the running tasks are overdue. `None` if
    /// waiting would not help.
    pub fn retry_after(&self) -> Option<Duration> {
        let (_, wait) = self.overload.filter(|_| self.cause.passes_with_overload())?;
        Some(wait.max(Duration::from_millis(1)))
    }

    /// The policy that refused: the last one that gave a verdict. `None` if none did.
    pub fn policy(&self) -> Option<&str> {
        self.policy.as_deref()
    }
}

/// A refusal, with the task that was refused.
///
/// ```
/// # let pool = brimful::Pool::builder("example").build()?;
/// if let Err(refused) = pool.execute(|| println!("exported")) {
///     eprintln!("{refused}");
///     refused.into_task()();
/// }
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(thiserror::Error)]
#[error("{rejection}")]
pub struct Rejected<F> {
    pub(super) rejection: Rejection,
    /// Never locked: it makes the error `Sync`, which `?` needs, whatever the task.
    task: Mutex<F>,
}

impl<F> Rejected<F> {
    #[inline]
    pub(crate) fn new(rejection: Rejection, task: F) -> Self {
        Self { rejection, task: Mutex::new(task) }
    }

    /// The pool's name.
    pub fn pool(&self) -> &str {
        self.rejection.pool()
    }

    /// Why it refused.
    pub fn cause(&self) -> &Cause {
        self.rejection.cause()
    }

    /// As [`Rejection::reason`].
    pub fn reason(&self) -> Option<Reason> {
        self.rejection.reason()
    }

    /// As [`Rejection::retry_after`].
    pub fn retry_after(&self) -> Option<Duration> {
        self.rejection.retry_after()
    }

    /// As [`Rejection::policy`].
    pub fn policy(&self) -> Option<&str> {
        self.rejection.policy()
    }

    /// The task, which has not run.
    pub fn into_task(self) -> F {
        self.task.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<F> fmt::Debug for Rejected<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Rejection { pool, cause, .. } = &self.rejection;
        f.debug_struct("Rejected").field("pool", pool).field("cause", cause).finish_non_exhaustive()
    }
}
