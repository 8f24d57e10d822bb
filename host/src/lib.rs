//! A bounded thread pool whose rejection policies are plugins, chosen in TOML.
//!
//! A task goes to a core thread, else to the queue, else to an extra thread, as in Java's
//! `ThreadPoolExecutor`. What becomes of one that still does not fit is up to the pool's policies.
//!
//! ```
//! let pools = brimful::Pools::from_toml(r#"
//!     [pools.orders]
//!     core_threads = 2
//!     max_threads = 8
//!     queue_capacity = 100
//!     policy = [{ name = "block", timeout = "50ms" }, "abort"]
//! "#)?;
//! let orders = pools.get("orders")?;
//!
//! orders.execute(|| println!("exported"))?;
//! assert_eq!(orders.submit(|| 6 * 7)?.join()?, 42);
//! pools.close()?;
//! # Ok::<(), brimful::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | start pools from a file, and reload it | [`Pools`] |
//! | build one pool in code | [`Pool::builder`] |
//! | run blocking work from async code | [`Pool::offload`] |
//! | run work from a thread | [`Pool::execute`], [`Pool::submit`], [`Pool::group`] |
//! | run a batch that borrows, or map an iterator | [`Pool::scope`], [`Pool::map`] |
//! | share a pool fairly, and give up on late work | [`Pool::for_tenant`], [`Pool::labelled`], [`Pool::with_deadline`], [`is_cancelled`] |
//! | run work that can be stored and retried | [`Job`], [`Pool::dispatch`] |
//! | see the load | [`Pool::stats`], [`Pools::status`]; with the `metrics` feature, `Pools::export_metrics` |
//! | write a policy | [`RejectionPolicy`] |

// A module imports from those before it, and never from those after.
mod util;

mod error;

mod wait;

mod config;
mod stats;
mod task;

mod executor;
mod plugin;

mod jobs;

mod pool;

mod pools;

pub use brimful_core::{
    Caller, JobId, LinkedPolicy, NoOptions, Overflow, Period, PolicyError, Reason, RejectionPolicy,
    Setup, Storage, Store, StoreError, Verdict, export_policy, store,
};

pub use config::settings::{Growth, LabelSettings, Retry, Settings, StoreJobs};
pub use config::{Config, PolicyConfig, PoolConfig};
pub use error::{
    Cause, ConfigError, Error, OffloadError, Rejected, Rejection, TaskError, Unfinished,
};
pub use jobs::{Backlog, Job, JobError};
pub use plugin::{Origin, PolicyInfo};
pub use pool::{
    Failure, Failures, Group, JobContext, Map, Placement, Pool, PoolInfo, Scope, ScopeError, Task,
    TaskHandle,
};
#[cfg(feature = "metrics")]
pub use pools::METRIC_BUCKETS;
pub use pools::{
    BacklogStatus, ConfigChange, ConfigState, ConfigStatus, LabelStatus, Loader, Percentiles,
    PoolBuilder, PoolStatus, Pools, Recent, Reloads, Status, TaskStatus, TenantStatus,
};
pub use stats::{Histogram, LabelStats, RunningTask, Stats, TaskSource, TenantLoad};
pub use task::cancel::{current_pool_name, is_cancelled};
pub use util::text::printable;
