//! Any number of fallible tasks, waited for together.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use brimful_core::abi::panics::contain;
use crossbeam::utils::CachePadded;

use super::Pool;
use super::submit::Placement;
use crate::error::{Rejected, TaskError};
use crate::executor::removal::{self, GroupSearch};
use crate::executor::{Executor, inline};
use crate::task::cancel::CancelFlag;
use crate::task::{Ending, Lost, Notice, Notify, Outcome, Work};
use crate::util::poison::lock;
use crate::wait::{Mode, WaitGroup, drive};

/// Tasks that are waited for together, from [`Pool::group`]. It keeps nothing of those that succeed.
///
/// Clones share the group, so its tasks can spawn more into it.
///
/// ```
/// # let pool = brimful::Pool::builder("example").policy("block").build()?;
/// let group = pool.group();
/// for text in ["1", "two", "3"] {
///     group.spawn(move || text.parse::<u32>().map(drop))?;
/// }
/// let failures = group.wait().unwrap_err();
/// assert_eq!(failures.0.len(), 1);
/// assert_eq!(failures.0[0].0, 1);
/// # Ok::<(), brimful::Error>(())
/// ```
#[must_use = "a group's failures are seen only by waiting for it"]
pub struct Group<E> {
    pool: Pool,
    shared: Arc<Shared<E>>,
}

/// Why one task of a group did not succeed.
///
/// [`Group::fail_fast`] has an example.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure<E> {
    /// It returned this error.
    #[error("{0}")]
    Returned(E),
    /// It panicked or never ran, or another waiter has the reason.
    #[error("{0}")]
    Task(TaskError),
}

/// A group's failures, in order, each with the number of its call to `spawn`, from 0.
///
/// [`Group`] has an example.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Failures<E>(pub Vec<(u64, Failure<E>)>);

impl<E: fmt::Display> fmt::Display for Failures<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of the group's tasks failed", self.0.len())?;
        self.0.first().map_or(Ok(()), |(number, first)| write!(f, "; task {number}: {first}"))
    }
}

/// The count of unfinished tasks comes first, next to the `Arc`'s own, which changes with it.
#[repr(C)]
struct Shared<E> {
    tasks: WaitGroup,
    spawned: AtomicU64,
    /// Set once a group that fails fast has failed.
    stopped: CachePadded<CancelFlag>,
    fails_fast: AtomicBool,
    must_cancel_the_rest: AtomicBool,
    failures: Mutex<Vec<(u64, Failure<E>)>>,
    /// A handle that does not keep the pool open, or the pool's own tasks would.
    pool: Pool,
    /// None of the group's tasks has a lower number in the executor than this.
    first_number: u64,
}

impl<E> Shared<E> {
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn executor(&self) -> &Executor {
        &self.pool.inner().executor
    }

    fn search(&self) -> GroupSearch<'_> {
        GroupSearch {
            group: self.address(),
            tenant: self.pool.tenant(),
            next_number: self.first_number,
        }
    }

    #[cold]
    fn record(&self, number: u64, failure: Failure<E>) {
        lock(&self.failures).push((number, failure));
        if self.fails_fast.load(Relaxed) && !self.stopped.is_set() {
            self.stopped.set();
            self.must_cancel_the_rest.store(true, Relaxed);
        }
    }
}

impl<E: Send> Notify for Shared<E> {
    fn notify(&self) {
        if self.must_cancel_the_rest.load(Relaxed) && self.must_cancel_the_rest.swap(false, Relaxed)
        {
            let queued = self.search().find_new(self.executor());
            queued.into_iter().for_each(|id| _ = removal::cancel(self.executor(), id));
        }
        self.tasks.finish_one();
    }
}

impl<E: Send + 'static> Group<E> {
    pub(super) fn new(pool: &Pool) -> Self {
        let shared = Shared {
            tasks: WaitGroup::default(),
            spawned: AtomicU64::new(0),
            stopped: CachePadded::default(),
            fails_fast: AtomicBool::new(false),
            must_cancel_the_rest: AtomicBool::new(false),
            failures: Mutex::default(),
            first_number: pool.inner().executor.next_number(),
            pool: pool.without_owner(),
        };
        Self { pool: pool.clone(), shared: Arc::new(shared) }
    }

    /// Has the group stop at its first failure.
    ///
    /// Its queued tasks are then dropped, its running ones see [`is_cancelled`](crate::is_cancelled),
    /// and `spawn` drops its task and gives [`Placement::Discarded`]. Tasks that are dropped for this
    /// reason are not among the failures.
    ///
    /// ```
    /// # let pool = brimful::Pool::builder("example").policy("block").build()?;
    /// let group = pool.group().fail_fast();
    /// for chunk in (0..).take_while(|_| !group.has_stopped()) {
    ///     group.spawn(move || if chunk == 3 { Err("damaged") } else { Ok(()) })?;
    /// }
    /// assert_eq!(group.wait().unwrap_err().0, [(3, brimful::Failure::Returned("damaged"))]);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn fail_fast(self) -> Self {
        self.shared.fails_fast.store(true, Relaxed);
        self
    }

    /// Whether it [fails fast](Self::fail_fast), and has failed.
    pub fn has_stopped(&self) -> bool {
        self.shared.stopped.is_set()
    }

    /// Like [`Pool::execute`].
    ///
    /// # Errors
    ///
    /// If the pool refuses the task, which is then not part of the group.
    #[inline]
    pub fn spawn<F>(&self, task: F) -> Result<Placement, Rejected<F>>
    where
        F: FnOnce() -> Result<(), E> + Send + 'static,
    {
        if self.has_stopped() {
            return Ok(Placement::Discarded);
        }
        let placed = self.pool.offer(task, self.enrol()).place()?;
        self.shared.tasks.announce_task();
        Ok(placed.placement)
    }

    /// Like [`Pool::execute_async`].
    ///
    /// # Errors
    ///
    /// If the pool refuses the task, which is then not part of the group.
    pub fn spawn_async<F>(&self, task: F) -> impl Future<Output = Result<Placement, Rejected<F>>>
    where
        F: FnOnce() -> Result<(), E> + Send + 'static,
    {
        let offer = self.pool.offer(task, self.enrol());
        async move {
            if self.has_stopped() {
                return Ok(Placement::Discarded);
            }
            let placed = offer.place_async().await?;
            self.shared.tasks.announce_task();
            Ok(placed.placement)
        }
    }

    /// Blocks until every task has ended, including those that they spawn. It does not wait for
    /// clones of the group to be dropped.
    ///
    /// On one of the pool's own workers, the group's tasks that have not started are run right here.
    ///
    /// # Errors
    ///
    /// Every failure so far. The reason for each goes to one waiter, and any that waits later on a
    /// clone finds [`TaskError::AlreadyReported`] in its place.
    ///
    /// One of the group's own tasks cannot wait for it, and at once gets
    /// [`TaskError::WaitsForItself`], numbered `u64::MAX`.
    pub fn wait(self) -> Result<(), Failures<E>> {
        let shared = &self.shared;
        self.refuse_endless_wait()?;
        if let Some(executor) = self.pool.inner().executor_of_this_worker() {
            let mut search = shared.search();
            // A pool that tasks are forwarded to numbers them in its own way.
            if !std::ptr::eq(&*executor, shared.executor()) {
                search.next_number = 0;
            }
            shared.tasks.wait_helping(|| inline::help_with_group(&executor, &mut search));
        } else {
            drive(shared.tasks.wait(Mode::Blocking));
        }
        self.take_failures()
    }

    /// [`wait`](Self::wait), without blocking the thread or running a task on it.
    ///
    /// # Errors
    ///
    /// As for `wait`.
    pub async fn wait_async(self) -> Result<(), Failures<E>> {
        self.refuse_endless_wait()?;
        self.shared.tasks.wait(Mode::Async).await;
        self.take_failures()
    }

    fn refuse_endless_wait(&self) -> Result<(), Failures<E>> {
        let why = if self.shared.stopped.encloses_this_thread() {
            TaskError::WaitsForItself
        } else if self.shared.executor().is_forked() && !self.shared.tasks.is_finished() {
            TaskError::Cancelled
        } else {
            return Ok(());
        };
        Err(Failures(vec![(u64::MAX, Failure::Task(why))]))
    }

    fn take_failures(&self) -> Result<(), Failures<E>> {
        // An `E` cannot be cloned, so each failure leaves a mark for the other waiters.
        let take = |(number, failure): &mut (u64, Failure<E>)| {
            (*number, std::mem::replace(failure, Failure::Task(TaskError::AlreadyReported)))
        };
        let mut failures: Vec<_> = lock(&self.shared.failures).iter_mut().map(take).collect();
        failures.sort_unstable_by_key(|(number, _)| *number);
        if failures.is_empty() { Ok(()) } else { Err(Failures(failures)) }
    }

    #[inline]
    fn enrol<F>(&self) -> impl FnOnce(F) -> Member<F, E> {
        let number = self.shared.spawned.fetch_add(1, Relaxed);
        move |task| {
            self.shared.tasks.add_one();
            Member { task, number, group: Arc::clone(&self.shared) }
        }
    }
}

impl<E> Clone for Group<E> {
    fn clone(&self) -> Self {
        Self { pool: self.pool.clone(), shared: Arc::clone(&self.shared) }
    }
}

impl<E> fmt::Debug for Group<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group")
            .field("pool", &self.pool)
            .field("spawned", &self.shared.spawned)
            .finish()
    }
}

struct Member<F, E> {
    task: F,
    number: u64,
    group: Arc<Shared<E>>,
}

impl<F, E> Work for Member<F, E>
where
    F: FnOnce() -> Result<(), E> + Send + 'static,
    E: Send + 'static,
{
    fn name() -> &'static str {
        std::any::type_name::<F>()
    }

    fn group(&self) -> usize {
        self.group.address()
    }

    #[inline]
    fn run(self, ending: &mut Ending) -> Outcome {
        if self.group.stopped.is_set() {
            ending.notice = self.abandon(Lost::Cancelled);
            return Outcome::Cancelled;
        }
        let Self { task, number, group } = self;
        let result = group.stopped.run_task(|| contain(task));
        ending.was_cancelled = group.stopped.is_set();
        let outcome = match result {
            Ok(Ok(())) => Outcome::Completed,
            Ok(Err(error)) => {
                group.record(number, Failure::Returned(error));
                Outcome::Failed
            }
            Err(panic) => {
                group.record(number, Failure::Task(TaskError::Panicked(panic)));
                Outcome::Panicked
            }
        };
        ending.notice = Some(Notice::new(group));
        outcome
    }

    fn abandon(self, why: Lost) -> Option<Notice> {
        let _ = contain(|| drop(self.task));
        if !self.group.stopped.is_set() {
            self.group.record(self.number, Failure::Task(why.into()));
        }
        Some(Notice::new(self.group))
    }
}
