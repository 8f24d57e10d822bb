//! What a pool is busy with at one moment.

use std::time::Duration;

use brimful_core::JobId;

/// A task that is running, from [`Pool::running`](crate::Pool::running), which has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunningTask {
    /// The name of its thread.
    pub thread: String,
    /// How long it has been running. Beyond 100,000 tasks a second, it may be a second short.
    pub age: Duration,
    /// The label that it was submitted under. A pool remembers its first 1,000 labels for this.
    pub label: Option<String>,
    /// The tenant that it was submitted for.
    pub tenant: Option<String>,
    /// What it is.
    pub source: TaskSource,
}

/// What a running task is.
///
/// [`Pool::running`](crate::Pool::running) has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskSource {
    /// A closure, by the path of the function in which it was written.
    Closure(&'static str),
    /// A job.
    Job {
        /// Its kind.
        kind: &'static str,
        /// Its id. A job that runs from memory has none until its handler asks for it.
        id: Option<JobId>,
    },
}

impl std::fmt::Display for TaskSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Closure(path) => f.write_str(path.trim_end_matches("::{{closure}}")),
            Self::Job { kind, id: None } => write!(f, "job {kind}"),
            Self::Job { kind, id: Some(id) } => write!(f, "job {kind} {id}"),
        }
    }
}

/// One tenant's tasks, from [`Pool::heaviest_tenants`](crate::Pool::heaviest_tenants).
///
/// ```
/// # let pool = brimful::Pool::builder("example").build()?;
/// for load in pool.heaviest_tenants(3) {
///     println!("{}: {} running, {} queued", load.tenant, load.active, load.queued);
/// }
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TenantLoad {
    /// The tenant's name, as the program gave it.
    pub tenant: String,
    /// How many of its tasks are running.
    pub active: usize,
    /// How many are queued.
    pub queued: usize,
    /// About how much thread time all of those take.
    pub work: Duration,
}
