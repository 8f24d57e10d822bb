//! One pool, as its users hold it.
//!
//! This file has a [`Pool`]'s life. The ways to give it work are in [`closures`], [`dispatch`] and
//! [`batch`]. The first two go through [`submit`], and through [`overflow`] when there is no room.

mod batch;
mod closures;
mod dispatch;
mod group;
mod handle;
mod info;
pub(crate) mod inner;
mod job_context;
mod overflow;
pub(crate) mod plan;
mod returned;
mod submit;
pub(crate) mod together;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use batch::{Map, Scope, ScopeError};
pub use group::{Failure, Failures, Group};
pub use handle::TaskHandle;
pub use info::PoolInfo;
use inner::{Change, PoolInner};
pub use job_context::JobContext;
pub use returned::Task;
pub use submit::Placement;

use crate::error::{ConfigError, TaskError, Unfinished};
use crate::executor::{Label, Request, report};
use crate::stats::{RunningTask, Stats, TenantLoad};
use crate::task::Kind;
use crate::util::clock::{NEVER, Nanos, from_instant};
use crate::wait::{Mode, after, drive};

/// A handle to a bounded thread pool. Clones are cheap, and share the pool.
///
/// Dropping the last handle [closes](Self::close) the pool and waits for its tasks. A clone inside a
/// task counts as a handle, so a program that gives its tasks clones should call `close` itself.
///
/// ```
/// use std::time::{Duration, Instant};
///
/// let api = brimful::Pool::builder("api").core_threads(4).build()?;
/// let gives_up_at = Instant::now() + Duration::from_secs(30);
/// let pool = api.labelled("checkout").for_tenant("acme").with_deadline(gives_up_at);
/// assert_eq!(pool.submit(|| 6 * 7)?.join()?, 42);
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone)]
pub struct Pool(Arc<View>);

/// A pool, and what one handle says of the tasks that are submitted through it.
#[derive(Clone)]
struct View {
    inner: Arc<PoolInner>,
    label: Option<Label>,
    tenant: Option<Box<str>>,
    deadline: Nanos,
    /// `None` in the pool that a job's handler is lent.
    _owner: Option<Arc<Owner>>,
}

/// Closes the pool when the last handle goes.
struct Owner(Arc<PoolInner>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.shut_down();
        let Err(unfinished) = drive(self.0.finish_closing(Mode::Blocking, Instant::now())) else {
            return;
        };
        if !unfinished.on_own_thread {
            tracing::warn!(target: "brimful", "{unfinished}");
        }
        // A handler that is still running may yet ask for its pool.
        if self.0.jobs.has_handlers() {
            let pool = Arc::clone(&self.0);
            let outlive_jobs = move || drive(pool.await_termination(Mode::Blocking, None));
            let _ = std::thread::Builder::new().name("brimful-close".into()).spawn(outlive_jobs);
        }
    }
}

impl Pool {
    pub(crate) fn owning(inner: Arc<PoolInner>) -> Self {
        let _owner = Some(Arc::new(Owner(Arc::clone(&inner))));
        Self(Arc::new(View { inner, label: None, tenant: None, deadline: NEVER, _owner }))
    }

    /// A handle that does not keep the pool open.
    fn borrowing(inner: Arc<PoolInner>) -> Self {
        Self(Arc::new(View { inner, label: None, tenant: None, deadline: NEVER, _owner: None }))
    }

    /// This handle, but for keeping the pool open.
    fn without_owner(&self) -> Self {
        Self(Arc::new(View { _owner: None, ..View::clone(&self.0) }))
    }

    #[inline(always)]
    pub(crate) fn inner(&self) -> &PoolInner {
        &self.0.inner
    }

    #[inline(always)]
    fn request(&self, kind: Kind) -> Request<'_> {
        let View { label, tenant, deadline, .. } = &*self.0;
        Request { kind, label: label.as_ref(), tenant: tenant.as_deref(), deadline: *deadline }
    }

    fn tenant(&self) -> Option<&str> {
        self.0.tenant.as_deref()
    }

    /// The pool's name.
    pub fn name(&self) -> &str {
        self.inner().name()
    }

    /// The same pool, with a label on what is submitted through it.
    ///
    /// Labels are for the few kinds of work that a program has, such as `checkout` and `reports`.
    /// Policies and logs see every label. One that has a table in the config also has its own
    /// weight, cap, deadline and statistics.
    #[must_use]
    pub fn labelled(&self, label: impl Into<String>) -> Self {
        let label = Some(self.inner().executor.label(&label.into()));
        Self(Arc::new(View { label, ..View::clone(&self.0) }))
    }

    /// The same pool, for one tenant: a customer, a user, or whoever should not crowd out others.
    ///
    /// Tenants share the threads equally, and need no configuration. A name is any text of up to 512
    /// bytes; with a longer one, tasks are refused. From its first tenant on, a pool keeps half its
    /// queue for those who have little in it.
    #[must_use]
    pub fn for_tenant(&self, tenant: impl AsRef<str>) -> Self {
        Self(Arc::new(View { tenant: Some(tenant.as_ref().into()), ..View::clone(&self.0) }))
    }

    /// The same pool, for closures that nobody will want after `deadline`. Of several, the earliest
    /// counts. It does not apply to jobs.
    ///
    /// A task that is unlikely to finish by then overflows at once. One that is still queued then
    /// expires, and one that is running sees [`is_cancelled`](crate::is_cancelled).
    #[must_use]
    pub fn with_deadline(&self, deadline: Instant) -> Self {
        let deadline = from_instant(deadline).min(self.0.deadline);
        Self(Arc::new(View { deadline, ..View::clone(&self.0) }))
    }

    /// The settings and the policies that are in force.
    pub fn info(&self) -> PoolInfo {
        self.inner().plan().info()
    }

    /// The load now, and the counts and times so far. [`Stats`] has an example.
    pub fn stats(&self) -> Stats {
        self.inner().stats()
    }

    /// What each busy thread is running, the longest-running first.
    ///
    /// ```
    /// # let pool = brimful::Pool::builder("example").build()?;
    /// for task in pool.running() {
    ///     println!("{} has run {} for {:?}", task.thread, task.source, task.age);
    /// }
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn running(&self) -> Vec<RunningTask> {
        report::running(&self.inner().executor)
    }

    /// Up to `count` tenants with the most work running and queued, the heaviest first.
    pub fn heaviest_tenants(&self, count: usize) -> Vec<TenantLoad> {
        report::heaviest_tenants(&self.inner().executor, count)
    }

    /// Whether a closure submitted through this handle now would go to the policies.
    pub fn is_full(&self) -> bool {
        self.inner().executor.is_full(&self.request(Kind::Closure))
    }

    /// Sets `core_threads` and `max_threads` as one change, which lasts until the next reload.
    ///
    /// New core threads start for queued tasks. Surplus threads leave after their current task.
    ///
    /// ```
    /// # let pool = brimful::Pool::builder("example").build()?;
    /// pool.resize(4, 16)?;
    /// assert_eq!(pool.info().settings.max_threads, 16);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a config with these sizes would be refused. Nothing has changed then.
    pub fn resize(&self, core_threads: usize, max_threads: usize) -> Result<(), ConfigError> {
        let inner = self.inner();
        let _changing = inner.begin_change();
        inner.commit(Change::prepare(inner.plan().resized(core_threads, max_threads)?, false)?);
        Ok(())
    }

    /// Blocks until nothing is running, queued, or due in the pool's store.
    ///
    /// ```
    /// # let pool = brimful::Pool::builder("example").build()?;
    /// pool.execute(|| println!("exported"))?;
    /// pool.wait_idle()?;
    /// assert_eq!(pool.stats().completed, 1);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`TaskError::WaitsForItself`], at once, in one of the pool's own tasks.
    pub fn wait_idle(&self) -> Result<(), TaskError> {
        drive(self.inner().wait_idle(Mode::Blocking))
    }

    /// [`wait_idle`](Self::wait_idle), without blocking the thread.
    ///
    /// # Errors
    ///
    /// As for `wait_idle`.
    pub async fn wait_idle_async(&self) -> Result<(), TaskError> {
        self.inner().wait_idle(Mode::Async).await
    }

    /// Takes no more tasks, and returns at once. Queued tasks still run, an open scope finishes, and
    /// waiting callers are refused. With a store that replays, queued jobs go to the store instead.
    pub fn shutdown(&self) {
        self.inner().shut_down();
    }

    /// Shuts down, and hands back the queued tasks, oldest first. Running tasks see
    /// [`is_cancelled`](crate::is_cancelled). With a store, queued jobs go to the store instead, and
    /// the tasks of scopes and maps are dropped. [`Task`] has an example.
    pub fn shutdown_now(&self) -> Vec<Task> {
        let tasks = self.inner().shut_down_now().into_iter();
        tasks.map(|task| Task::new(task, self.inner().name())).collect()
    }

    /// Whether the pool has been shut down.
    pub fn is_shutdown(&self) -> bool {
        self.inner().executor.is_closed()
    }

    /// Blocks until the pool is shut down and its threads have ended, and returns whether that came
    /// within `limit`. One of the pool's own tasks gets `false` at once.
    pub fn await_termination(&self, limit: Duration) -> bool {
        drive(self.inner().await_termination(Mode::Blocking, after(limit)))
    }

    /// [Shuts down](Self::shutdown), and blocks until the pool's threads have ended.
    ///
    /// ```
    /// # let pool = brimful::Pool::builder("example").build()?;
    /// pool.execute(|| println!("this runs before the program ends"))?;
    /// pool.close()?;
    /// # Ok::<(), brimful::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `shutdown_timeout` runs out first, which cancels the tasks that are left, or if the store is
    /// full or failing and leaves jobs unsaved. The pool goes on trying to save those, and `close`
    /// succeeds once it has. One of the pool's own tasks cannot wait for it, and gets the error at once.
    pub fn close(&self) -> Result<(), Unfinished> {
        self.shutdown();
        drive(self.inner().finish_closing(Mode::Blocking, Instant::now()))
    }

    /// [`close`](Self::close), without blocking the thread. [`offload`](Self::offload) has an example.
    ///
    /// # Errors
    ///
    /// As for `close`.
    pub async fn close_async(&self) -> Result<(), Unfinished> {
        self.shutdown();
        self.inner().finish_closing(Mode::Async, Instant::now()).await
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tenant = self.tenant();
        let label = self.0.label.as_ref().map(|label| &label.name);
        f.debug_struct("Pool")
            .field("name", &self.name())
            .field("label", &label)
            .field("tenant", &tenant)
            .finish()
    }
}
