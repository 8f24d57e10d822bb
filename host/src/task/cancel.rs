//! What a running task can ask: which pool it is in, and whether anybody still wants its result.
//!
//! Three things can cancel it: the task's own flag, its pool's flag, and its deadline. Whoever runs a
//! task puts them in thread-locals for as long as it runs, so none carries over to another task.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::util::clock::{NEVER, Nanos, has_passed};
use crate::util::sync::scoped_thread_local;

scoped_thread_local!(static TASK: CancelFlag);
scoped_thread_local!(static POOL: PoolContext);

thread_local! {
    static DEADLINE: Cell<Nanos> = const { Cell::new(NEVER) };
    /// The addresses of the flags of the tasks that the current one is running inside.
    static ENCLOSING: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// Whether nobody wants the result of the task that this thread is running.
///
/// Nothing interrupts a task, so a long one should ask now and then, and return early. It becomes
/// true when:
///
/// - its handle's [`cancel`](crate::TaskHandle::cancel) is called, or the future from
///   [`offload`](crate::Pool::offload) is dropped;
/// - its deadline passes, or a job's `job_timeout` does, or a job's lease is lost;
/// - its [group](crate::Group::fail_fast) or map has stopped;
/// - [`shutdown_now`](crate::Pool::shutdown_now) is called, or `shutdown_timeout` runs out.
///
/// Outside a task it is false. It takes a few nanoseconds, and reads the clock if there is a deadline.
///
/// ```
/// # let pool = brimful::Pool::builder("example").build()?;
/// let search = pool.submit(|| (0u64..).find(|_| brimful::is_cancelled()))?;
/// search.cancel();
/// // It ends either way: as cancelled if it had not started, or else by returning early.
/// let _ = search.join();
/// # Ok::<(), brimful::Error>(())
/// ```
pub fn is_cancelled() -> bool {
    (TASK.is_set() && TASK.with(CancelFlag::is_set))
        || (POOL.is_set() && POOL.with(|pool| pool.cancel_flag.is_set()))
        || has_passed(DEADLINE.get())
}

/// The name of the pool whose task or thread hook this thread is running.
///
/// ```
/// let pool = brimful::Pool::builder("thumbnails").build()?;
/// assert_eq!(pool.submit(brimful::current_pool_name)?.join()?.as_deref(), Some("thumbnails"));
/// assert_eq!(brimful::current_pool_name(), None);
/// # Ok::<(), brimful::Error>(())
/// ```
pub fn current_pool_name() -> Option<Arc<str>> {
    POOL.is_set().then(|| POOL.with(|pool| Arc::clone(&pool.name)))
}

/// What a task can learn of its pool.
pub(crate) struct PoolContext {
    name: Arc<str>,
    pub(crate) cancel_flag: CancelFlag,
}

impl PoolContext {
    pub(crate) fn new(name: &Arc<str>) -> Self {
        Self { name: Arc::clone(name), cancel_flag: CancelFlag::default() }
    }

    pub(crate) fn run<T>(&self, tasks: impl FnOnce() -> T) -> T {
        POOL.set(self, tasks)
    }
}

/// The moment from which some tasks count as cancelled. Nothing is published through it.
#[derive(Debug)]
pub(crate) struct CancelFlag(AtomicU64);

impl Default for CancelFlag {
    #[inline]
    fn default() -> Self {
        Self(AtomicU64::new(NEVER))
    }
}

impl CancelFlag {
    pub(crate) fn set(&self) {
        self.set_at(0);
    }

    /// Has it count as set from `moment` on, unless it does from an earlier one.
    pub(crate) fn set_at(&self, moment: Nanos) {
        self.0.fetch_min(moment, Relaxed);
    }

    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        has_passed(self.0.load(Relaxed))
    }

    /// Whether [`set`](Self::set) was called, as against a moment having come.
    #[inline]
    pub(crate) fn is_set_outright(&self) -> bool {
        self.0.load(Relaxed) == 0
    }

    /// Runs `task` with this as its own flag.
    #[inline]
    pub(crate) fn run_task<T>(&self, task: impl FnOnce() -> T) -> T {
        TASK.set(self, task)
    }

    /// Whether this thread is inside a task that has this flag, and so must not wait for that task.
    pub(crate) fn encloses_this_thread(&self) -> bool {
        let address = std::ptr::from_ref(self).addr();
        let is_further_out = |flags: &RefCell<Vec<usize>>| flags.borrow().contains(&address);
        current_flag() == Some(address) || ENCLOSING.try_with(is_further_out).unwrap_or(false)
    }
}

fn current_flag() -> Option<usize> {
    TASK.is_set().then(|| TASK.with(|flag| std::ptr::from_ref(flag).addr()))
}

/// Runs a task that has this deadline. `task` does not unwind.
#[inline]
pub(crate) fn run_with_deadline<T>(deadline: Nanos, task: impl FnOnce() -> T) -> T {
    let outer = DEADLINE.replace(deadline);
    let result = task();
    DEADLINE.set(outer);
    result
}

/// Runs a task on a thread that may be in the middle of another, whose flags it must not see.
/// `task` does not unwind.
pub(crate) fn run_nested<T>(pool: &PoolContext, deadline: Nanos, task: impl FnOnce() -> T) -> T {
    let push = |flag| ENCLOSING.try_with(|flags| flags.borrow_mut().push(flag)).ok();
    let pushed = current_flag().and_then(push).is_some();
    let result = pool.run(|| CancelFlag::default().run_task(|| run_with_deadline(deadline, task)));
    if pushed {
        ENCLOSING.with_borrow_mut(Vec::pop);
    }
    result
}

/// The tasks that a thread is inside, for another thread that carries on in its stead.
pub(crate) struct Nesting(Vec<usize>);

impl Nesting {
    pub(crate) fn of_this_thread() -> Self {
        Self(ENCLOSING.with_borrow(|flags| flags.iter().copied().chain(current_flag()).collect()))
    }

    pub(crate) fn adopt(self) {
        ENCLOSING.set(self.0);
    }
}
