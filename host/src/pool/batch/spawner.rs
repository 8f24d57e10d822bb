//! Lets the pool, whose tasks are `'static`, hold tasks that borrow.
//!
//! 1. A `Spawner<'scope>` comes only from [`with_scope`], or has `'scope` equal to `'static`. It is
//!    invariant in `'scope`, and takes only work that outlives `'scope`.
//! 2. From the moment that its lifetime is erased until it has been dropped, work is counted in its
//!    batch's `tasks`. In the pool it is a [`Member`](super::shared::Member), whose notice lowers the count only after `run`
//!    or `abandon` has consumed the work and returned. On the list it is covered by the list's own
//!    count, and then by that of whoever takes it off. Notices hold nothing that borrows.
//! 3. `with_scope` does not return or unwind until that count is zero. It cannot rise again: only
//!    the body and counted tasks can name `'scope`, and so spawn.
//! 4. The pool never gives a batch's task to anyone else. Cancellation, expiry and `shutdown_now` all
//!    take it out of the queue and abandon it, which is (2).
//!
//! Nothing here relies on a destructor being run. Work that is leaked keeps the count up, and a map
//! that is leaked only leaks its results.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use super::scope::Scope;
use super::shared::{Batch, ScopeError};
use crate::executor::{Refusal, ScopeHold, TaskId, inline};
use crate::pool::Pool;
use crate::task::{Task, Work};

#[derive(Clone)]
pub(super) struct Spawner<'scope> {
    batch: Arc<Batch>,
    scope: PhantomData<fn(&'scope ()) -> &'scope ()>,
}

/// Runs `body` with a new scope, and waits for that scope's tasks.
///
/// The reference says that `'env`, which covers all that tasks may borrow from outside, outlives
/// `'scope`. `body` must work for every `'scope`, so nothing of it can get out.
pub(super) fn with_scope<'env, T>(
    pool: &Pool,
    body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
) -> Result<T, ScopeError> {
    let hold = ScopeHold::take(&pool.inner().executor);
    let batch = Batch::new(pool, hold.is_some());
    let scope = Scope::new(Spawner { batch: Arc::clone(&batch), scope: PhantomData });
    let result = catch_unwind(AssertUnwindSafe(|| body(&scope)));
    // The wait runs no code that unwinds. If it did, tasks could outlive what they borrow (3).
    let ended =
        catch_unwind(AssertUnwindSafe(|| batch.wait())).unwrap_or_else(|_| std::process::abort());
    let value = result.unwrap_or_else(|panic| resume_unwind(panic));
    ended.map(|()| value)
}

impl Spawner<'static> {
    /// For work that borrows nothing, and so need not be waited for.
    pub(super) fn unscoped(pool: &Pool) -> Self {
        Self { batch: Batch::new(pool, !pool.is_shutdown()), scope: PhantomData }
    }
}

impl<'scope> Spawner<'scope> {
    pub(super) fn batch(&self) -> &Batch {
        &self.batch
    }

    /// Gives work to the pool, and waits for room if it must. If the pool will never take it, it is
    /// abandoned. One of the pool's own threads cannot wait, and gets it back instead.
    #[inline]
    pub(super) fn submit<W: Work + 'scope>(&self, work: W) -> Result<Option<TaskId>, W> {
        let (batch, executor) = (&self.batch, self.batch.executor());
        if let Some(cause) = batch.standing_refusal() {
            work.abandon(batch.count_rejection(&cause));
            return Ok(None);
        }
        let (work, permit) = match executor.submit(&batch.request(), work, |work| self.enrol(work))
        {
            Ok(id) => return Ok(Some(self.announce(id))),
            Err((work, Refusal::NoRoom(_))) if !executor.may_be_awaited() => return Err(work),
            Err((work, Refusal::NoRoom(_))) => (work, batch.wait_for_room()),
            Err((work, refusal)) => (work, Err(batch.count_refusal(refusal))),
        };
        Ok(match permit {
            Ok(permit) => Some(self.announce(permit.fill(self.enrol(work)))),
            Err(why) => work.abandon(why).and(None),
        })
    }

    /// Like [`submit`](Self::submit), but what would be given back goes on the batch's list.
    #[inline]
    pub(super) fn spawn(&self, work: impl Work + 'scope) {
        let batch = &self.batch;
        // The list is in line for room already, so a newer task could not go ahead of it.
        let goes_on_list = batch.list.may_have_tasks() && batch.executor().is_own_worker();
        if let Err(work) = if goes_on_list { Err(work) } else { self.submit(work) } {
            // SAFETY: the work outlives `'scope` (1), and the list counts it from here on (2), so it
            // is dropped before `'scope` ends (3).
            batch.list.push(batch, unsafe { Task::borrowing(work) });
        }
    }

    /// For one of the pool's own threads: runs work that the pool had no room for.
    pub(super) fn run_here(&self, work: impl Work + 'scope) {
        inline::run_without_place(
            self.batch.executor(),
            self.enrol(work),
            self.batch.request().deadline,
        );
    }

    #[inline]
    fn enrol(&self, work: impl Work + 'scope) -> Task {
        // SAFETY: the work outlives `'scope` (1), and is counted as a member until it has been
        // dropped (2, 4), which is before `'scope` ends (3).
        unsafe { Task::borrowing(self.batch.enrol(work)) }
    }

    fn announce(&self, id: TaskId) -> TaskId {
        self.batch.tasks.announce_task();
        id
    }
}
