//! Any number of fallible tasks, waited for together.
//!
//! Each task holds a share of the group, and the group is done when the last share is dropped.
//! Shares come in bundles with a count of their own, so that the spawner and the workers do not
//! fight over one counter.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::{Arc, Mutex};

use brimful_core::abi::panics::contain;

use super::Pool;
use super::submit::Placement;
use crate::error::{Rejected, TaskError};
use crate::task::{Context, Lost, Notice, Notify, Outcome, Work};
use crate::util::sync::lock;
use crate::wait::{Latch, Mode, drive};

const LARGEST_BUNDLE: u64 = 256;

/// Tasks that are waited for together, from [`Pool::group`]. It keeps nothing of those that succeed.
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
    spawned: Cell<u64>,
    shares: RefCell<Vec<Arc<Bundle<E>>>>,
    open: Arc<Open<E>>,
}

/// Why one task of a group did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure<E> {
    /// It returned this error.
    #[error("{0}")]
    Returned(E),
    /// It panicked or never ran.
    #[error("{0}")]
    Task(TaskError),
}

/// A group's failures, in order, each with the number of its call to `spawn`, from 0.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Failures<E>(pub Vec<(u64, Failure<E>)>);

impl<E: fmt::Display> fmt::Display for Failures<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of the group's tasks failed", self.0.len())?;
        self.0.first().map_or(Ok(()), |(number, first)| write!(f, "; task {number}: {first}"))
    }
}

struct Ledger<E> {
    failures: Mutex<Vec<(u64, Failure<E>)>>,
    done: Latch,
}

/// Held by the group and by each bundle.
struct Open<E>(Arc<Ledger<E>>);

impl<E> Drop for Open<E> {
    fn drop(&mut self) {
        self.0.done.set();
    }
}

/// Aligned, so that the bundle being filled shares no cache line with the one being emptied.
#[repr(align(64))]
struct Bundle<E>(Arc<Open<E>>);

/// Dropping the share is the news.
impl<E: Send> Notify for Bundle<E> {
    fn notify(&self) {}
}

impl Pool {
    /// Starts a group of tasks that each return `Result<(), E>`.
    pub fn group<E: Send + 'static>(&self) -> Group<E> {
        let ledger = Ledger { failures: Mutex::default(), done: Latch::default() };
        Group {
            pool: self.clone(),
            spawned: Cell::new(0),
            shares: RefCell::default(),
            open: Arc::new(Open(Arc::new(ledger))),
        }
    }
}

impl<E: Send + 'static> Group<E> {
    /// Like [`Pool::execute`]. A task that is refused is not part of the group.
    #[inline]
    pub fn spawn<F>(&self, task: F) -> Result<Placement, Rejected<F>>
    where
        F: FnOnce() -> Result<(), E> + Send + 'static,
    {
        self.pool.offer(task, |_| None, self.enrol())
    }

    /// Like [`Pool::execute_async`]. A task that is refused is not part of the group.
    pub fn spawn_async<F>(&self, task: F) -> impl Future<Output = Result<Placement, Rejected<F>>>
    where
        F: FnOnce() -> Result<(), E> + Send + 'static,
    {
        self.pool.offer_async(task, |_| None, self.enrol(), true)
    }

    /// Blocks until every task has ended. Do not call it from a task of the same pool.
    pub fn wait(self) -> Result<(), Failures<E>> {
        drive(self.finish(Mode::Blocking))
    }

    /// [`wait`](Self::wait), without blocking the thread.
    pub async fn wait_async(self) -> Result<(), Failures<E>> {
        self.finish(Mode::Async).await
    }

    async fn finish(self, mode: Mode) -> Result<(), Failures<E>> {
        let ledger = Arc::clone(&self.open.0);
        drop((self.shares, self.open));
        ledger.done.wait(mode, None).await;
        let mut failures = std::mem::take(&mut *lock(&ledger.failures));
        failures.sort_unstable_by_key(|(number, _)| *number);
        if failures.is_empty() { Ok(()) } else { Err(Failures(failures)) }
    }

    #[inline]
    fn enrol<F>(&self) -> impl FnOnce(F) -> Member<F, E> + use<F, E> {
        let number = self.spawned.replace(self.spawned.get() + 1);
        let share = self.shares.borrow_mut().pop();
        let share = share.unwrap_or_else(|| self.new_bundle(number));
        move |task| Member { task, number, share }
    }

    #[cold]
    fn new_bundle(&self, spawned: u64) -> Arc<Bundle<E>> {
        let bundle = Arc::new(Bundle(Arc::clone(&self.open)));
        let more = (0..spawned.min(LARGEST_BUNDLE)).map(|_| Arc::clone(&bundle));
        self.shares.borrow_mut().extend(more);
        bundle
    }
}

impl<E> fmt::Debug for Group<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group").field("pool", &self.pool).field("spawned", &self.spawned).finish()
    }
}

struct Member<F, E> {
    task: F,
    number: u64,
    share: Arc<Bundle<E>>,
}

impl<E> Bundle<E> {
    #[cold]
    fn record(&self, number: u64, failure: Failure<E>) {
        lock(&self.0.0.failures).push((number, failure));
    }
}

impl<F, E> Work for Member<F, E>
where
    F: FnOnce() -> Result<(), E> + Send + 'static,
    E: Send + 'static,
{
    #[inline]
    fn run(self, _: &Context, notice: &mut Option<Notice>) -> Outcome {
        let outcome = match contain(self.task) {
            Ok(Ok(())) => Outcome::Completed,
            Ok(Err(error)) => {
                self.share.record(self.number, Failure::Returned(error));
                Outcome::Failed
            }
            Err(panic) => {
                self.share.record(self.number, Failure::Task(TaskError::Panicked(panic)));
                Outcome::Panicked
            }
        };
        *notice = Some(Notice::new(self.share));
        outcome
    }

    fn abandon(self, why: Lost, _: &Context) -> Option<Notice> {
        let _ = contain(|| drop(self.task));
        self.share.record(self.number, Failure::Task(why.into()));
        Some(Notice::new(self.share))
    }
}
