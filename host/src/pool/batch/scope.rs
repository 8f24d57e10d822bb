//! Tasks that borrow from their caller.

use std::fmt;
use std::marker::PhantomData;

use brimful_core::abi::panics::contain;

use super::map::Map;
use super::shared::{Batch, ScopeError};
use super::spawner::Spawner;
use crate::error::TaskError;
use crate::pool::Pool;
use crate::task::{Ending, Lost, Notice, Outcome, Work};

/// Spawns tasks that may borrow, from [`Pool::scope`].
///
/// A task may borrow what outlives the call to `scope`, and the scope itself. It may not borrow what
/// the body owns, since it may still be running when the body ends:
///
/// ```compile_fail,E0373
/// # let pool = brimful::Pool::builder("example").build().unwrap();
/// pool.scope(|s| {
///     let local = vec![1, 2, 3];
///     s.spawn(|| println!("{local:?}"));
/// });
/// ```
///
/// Nor can a map:
///
/// ```compile_fail,E0373
/// # let pool = brimful::Pool::builder("example").build().unwrap();
/// pool.scope(|s| {
///     let local = vec![1, 2, 3];
///     std::mem::forget(s.map(0..3, |at| local[at]));
/// });
/// ```
///
/// Neither the scope nor one of its maps can leave the body:
///
/// ```compile_fail,E0521
/// # let pool = brimful::Pool::builder("example").build().unwrap();
/// let mut kept = None;
/// pool.scope(|s| kept = Some(s));
/// ```
///
/// ```compile_fail
/// # let pool = brimful::Pool::builder("example").build().unwrap();
/// let map = pool.scope(|s| s.map(0..3, |number| number));
/// ```
///
/// And two tasks cannot both change one value:
///
/// ```compile_fail,E0499
/// # let pool = brimful::Pool::builder("example").build().unwrap();
/// let mut count = 0;
/// pool.scope(|s| {
///     s.spawn(|| count += 1);
///     s.spawn(|| count += 1);
/// });
/// ```
pub struct Scope<'scope, 'env: 'scope> {
    spawner: Spawner<'scope>,
    env: PhantomData<&'env mut &'env ()>,
}

impl Pool {
    /// Runs `body`, whose tasks may borrow, and returns once they have all ended and been dropped.
    /// It is like [`std::thread::scope`], on the pool's threads.
    ///
    /// The tasks have this handle's label, tenant and deadline. They skip the pool's policies, and are
    /// never dropped to make room. `shutdown` lets an open scope finish.
    ///
    /// ```
    /// # let pool = brimful::Pool::builder("example").build()?;
    /// let mut rows = [[3, 1, 2], [9, 7, 8]];
    /// pool.scope(|s| {
    ///     for row in &mut rows {
    ///         s.spawn(|| row.sort());
    ///     }
    /// })?;
    /// assert_eq!(rows, [[1, 2, 3], [7, 8, 9]]);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a spawned task panicked or never ran. A map's failures are among its results instead.
    ///
    /// # Panics
    ///
    /// If `body` does, once the tasks have ended.
    pub fn scope<'env, F, T>(&self, body: F) -> Result<T, ScopeError>
    where
        F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
    {
        super::spawner::with_scope(self, body)
    }

    /// Calls `f` with each item on the pool, and gives the results in order. Only
    /// [`Scope::map`] can borrow. [`Map`] has the details.
    ///
    /// ```
    /// # let pool = brimful::Pool::builder("example").build()?;
    /// let squares = pool.map(1u64.., |number| number * number).take(4);
    /// assert_eq!(squares.collect::<Result<Vec<_>, _>>()?, [1, 4, 9, 16]);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn map<I, F, T>(&self, items: I, f: F) -> Map<'static, I::IntoIter, F, T>
    where
        I: IntoIterator<Item: Send + 'static>,
        F: Fn(I::Item) -> T + Send + Sync + 'static,
        T: Send + 'static,
    {
        Map::new(Spawner::unscoped(self), Some(self.clone()), items.into_iter(), f)
    }
}

impl<'scope> Scope<'scope, '_> {
    pub(super) fn new(spawner: Spawner<'scope>) -> Self {
        Self { spawner, env: PhantomData }
    }

    /// Runs `task` on the pool, and never on this thread.
    ///
    /// If the pool is full, this waits for room. One of the pool's own workers does not wait: the
    /// task goes on a list that belongs to the scope, and has no limit. So tasks can spawn tasks.
    ///
    /// ```
    /// use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    ///
    /// fn count<'s>(s: &'s brimful::Scope<'s, '_>, depth: u32, nodes: &'s AtomicU32) {
    ///     nodes.fetch_add(1, Relaxed);
    ///     for _ in 0..if depth > 0 { 2 } else { 0 } {
    ///         s.spawn(move || count(s, depth - 1, nodes));
    ///     }
    /// }
    ///
    /// # let pool = brimful::Pool::builder("example").queue_capacity(4).build()?;
    /// let nodes = AtomicU32::new(0);
    /// pool.scope(|s| count(s, 9, &nodes))?;
    /// assert_eq!(nodes.into_inner(), 1023);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn spawn(&'scope self, task: impl FnOnce() + Send + 'scope) {
        self.spawner.spawn(Spawned { task, batch: self.spawner.batch() });
    }

    /// Calls `f` with each item on the pool, and gives the results in order. [`Map`] has the details.
    ///
    /// ```
    /// # let pool = brimful::Pool::builder("example").build()?;
    /// let names = ["zero", "one", "two"].map(String::from);
    /// let lengths = pool.scope(|s| s.map(&names, String::len).collect::<Result<Vec<_>, _>>())??;
    /// assert_eq!(lengths, [4, 3, 3]);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn map<I, F, T>(&'scope self, items: I, f: F) -> Map<'scope, I::IntoIter, F, T>
    where
        I: IntoIterator<Item: Send + 'scope>,
        F: Fn(I::Item) -> T + Send + Sync + 'scope,
        T: Send + 'scope,
    {
        Map::new(self.spawner.clone(), None, items.into_iter(), f)
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

struct Spawned<'scope, F> {
    task: F,
    batch: &'scope Batch,
}

impl<F: FnOnce() + Send> Work for Spawned<'_, F> {
    fn name() -> &'static str {
        std::any::type_name::<F>()
    }

    #[inline]
    fn run(self, _: &mut Ending) -> Outcome {
        let Err(panic) = contain(self.task) else { return Outcome::Completed };
        self.batch.record(TaskError::Panicked(panic));
        Outcome::Panicked
    }

    fn abandon(self, why: Lost) -> Option<Notice> {
        let _ = contain(|| drop(self.task));
        self.batch.record(why.into());
        None
    }
}
