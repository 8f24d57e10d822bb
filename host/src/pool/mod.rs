//! A pool as its users hold it. This file has its life; [`submit`] and [`dispatch`] give it work.

mod dispatch;
mod group;
pub(crate) mod info;
mod overflow;
pub(crate) mod parts;
pub(crate) mod plan;
mod submit;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use dispatch::JobContext;
pub use group::{Failure, Failures, Group};
pub use submit::Placement;

use crate::error::{ConfigError, Unfinished};
use crate::executor::Executor;
use crate::pool::info::PoolInfo;
use crate::pool::parts::{Change, Parts};
use crate::stats::Stats;
use crate::task::Lost;
use crate::wait::{Mode, after, drive};

/// A handle to a bounded thread pool. Clones are cheap, and share the pool.
///
/// Dropping the last handle [closes](Self::close) the pool and waits for its tasks. A clone inside a
/// task counts as a handle, so a program that gives its tasks clones should call `close` itself.
#[derive(Clone)]
pub struct Pool(Arc<Face>);

/// Aligned, so that cloning a handle does not disturb the cache line that submitters read.
#[repr(align(64))]
struct Face {
    parts: Parts,
    label: Option<Box<str>>,
    /// `None` in the pool that a job's handler is lent.
    owner: Option<Arc<Owner>>,
}

/// Closes the pool when the last handle goes.
struct Owner(Parts);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.shut_down();
        match drive(self.0.finish_closing(Mode::Blocking, Instant::now())) {
            Err(unfinished) if !unfinished.on_own_thread => {
                tracing::warn!(target: "brimful", "{unfinished}");
            }
            _ => {}
        }
    }
}

impl Pool {
    pub(crate) fn owning(parts: Parts) -> Self {
        let owner = Some(Arc::new(Owner(parts.clone())));
        Self(Arc::new(Face { parts, label: None, owner }))
    }

    #[inline(always)]
    pub(crate) fn parts(&self) -> &Parts {
        &self.0.parts
    }

    /// The pool's name.
    pub fn name(&self) -> &str {
        self.parts().name()
    }

    /// The same pool, with a label on what is submitted through it. Policies and logs see the
    /// label; metrics do not.
    #[must_use]
    pub fn labelled(&self, label: impl Into<String>) -> Self {
        let (parts, owner) = (self.0.parts.clone(), self.0.owner.clone());
        Self(Arc::new(Face { parts, label: Some(label.into().into()), owner }))
    }

    /// The settings and the chain that are in force.
    pub fn info(&self) -> PoolInfo {
        self.parts().plan().info()
    }

    /// The load now, and the counts and times so far.
    pub fn stats(&self) -> Stats {
        self.parts().stats()
    }

    /// Whether a task submitted now would go to the policies. It takes no lock.
    pub fn is_full(&self) -> bool {
        self.parts().executor.is_full()
    }

    /// Sets `core_threads` and `max_threads` as one change, which lasts until the next reload.
    ///
    /// New core threads start for queued tasks. Surplus threads leave after their current task.
    pub fn resize(&self, core_threads: usize, max_threads: usize) -> Result<(), ConfigError> {
        let parts = self.parts();
        let _changing = parts.begin_change();
        parts.commit(Change::prepare(parts.plan().resized(core_threads, max_threads)?, false)?);
        Ok(())
    }

    /// Takes no more tasks, and returns at once. Queued tasks still run, and waiting callers are
    /// refused. With a store that replays, queued jobs go to the store instead.
    pub fn shutdown(&self) {
        self.parts().shut_down();
    }

    /// Shuts down and hands back the queued tasks, oldest first. Running tasks are not interrupted.
    /// With a store, queued jobs go to the store instead.
    pub fn shutdown_now(&self) -> Vec<Task> {
        let executor = &self.parts().executor;
        let hand_back = |task| Task { task: Some(task), executor: Arc::clone(executor) };
        self.parts().shut_down_now().into_iter().map(hand_back).collect()
    }

    /// Whether the pool has been shut down.
    pub fn is_shutdown(&self) -> bool {
        self.parts().executor.is_closed()
    }

    /// Blocks until the pool is shut down and has finished, and returns whether that came within
    /// `limit`. One of the pool's own tasks gets `false` at once.
    pub fn await_termination(&self, limit: Duration) -> bool {
        drive(self.parts().await_termination(Mode::Blocking, after(limit)))
    }

    /// [Shuts down](Self::shutdown), and blocks until the pool has finished or `shutdown_timeout`
    /// has run out. One of the pool's own tasks cannot wait for it, and gets the error at once.
    pub fn close(&self) -> Result<(), Unfinished> {
        self.shutdown();
        drive(self.parts().finish_closing(Mode::Blocking, Instant::now()))
    }

    /// [`close`](Self::close), without blocking the thread.
    pub async fn close_async(&self) -> Result<(), Unfinished> {
        self.shutdown();
        self.parts().finish_closing(Mode::Async, Instant::now()).await
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("name", &self.name()).field("label", &self.0.label).finish()
    }
}

/// A task that [`Pool::shutdown_now`] handed back. Dropping it resolves its handle as cancelled.
pub struct Task {
    task: Option<crate::task::Task>,
    executor: Arc<Executor>,
}

impl Task {
    /// Runs the task on this thread. Its result, or its panic, goes to its handle as usual.
    pub fn run(mut self) {
        self.task.take().map(|task| task.run(self.executor.context(), &mut None));
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.task.take().map(|task| task.abandon(Lost::Cancelled, self.executor.context()));
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}
