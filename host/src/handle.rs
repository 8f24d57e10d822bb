//! A task's result, and the handle that waits for it. The closure and the result share one allocation.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::task::{self, Poll};
use std::time::{Duration, Instant};

use brimful_core::abi::panics::contain;

use crate::error::TaskError;
use crate::executor::Executor;
use crate::task::{Claim, Context, Lost, Notice, Notify, Outcome, Work};
use crate::util::prefetch::prefetch;
use crate::util::sync::{AtomicU8, Mutex, lock};
use crate::wait::{Latch, Mode, Pace, after, drive, with_spinner};

/// Fetches an `Arc`'s counts together with the start of its value, which may be on the next line.
#[inline]
fn fetch<T: ?Sized>(shared: &Arc<T>) {
    let value = Arc::as_ptr(shared).addr();
    prefetch(value - 2 * size_of::<usize>(), 1);
    prefetch(value + 31, 1);
}

/// A task that will give a `T`. Join it, or await it on any runtime; it always resolves.
///
/// Dropping the handle detaches the task, which still runs.
#[must_use = "dropping a handle detaches its task; use `execute` if the result is not needed"]
pub struct TaskHandle<T> {
    promise: Arc<dyn Promise<T>>,
    executor: Arc<Executor>,
}

impl<T> TaskHandle<T> {
    /// Blocks until the task has ended.
    pub fn join(self) -> Result<T, TaskError> {
        self.wait(None);
        self.take()
    }

    /// Blocks until the task has ended, or gives the handle back after `limit`.
    pub fn join_timeout(self, limit: Duration) -> Result<Result<T, TaskError>, Self> {
        if self.wait(after(limit)) { Ok(self.take()) } else { Err(self) }
    }

    /// Cancels the task if it has not started, and returns whether it did.
    ///
    /// The closure is dropped, the handle resolves to [`TaskError::Cancelled`], and the task's
    /// place is freed.
    pub fn cancel(&self) -> bool {
        self.promise.cancel(&self.executor)
    }

    /// Whether [`join`](Self::join) would return at once.
    pub fn is_finished(&self) -> bool {
        self.promise.done().is_set()
    }

    fn take(&self) -> Result<T, TaskError> {
        fetch(&self.promise);
        self.promise.take()
    }

    fn wait(&self, deadline: Option<Instant>) -> bool {
        let done = self.promise.done();
        let pace = Pace { polls: 64, pauses: 1 };
        // On a busy machine a spin can outlast any deadline.
        let spun = deadline.is_none()
            && with_spinner(|spinner| spinner.spin(pace, || done.is_set().then_some(()))).is_some();
        spun || drive(done.wait(Mode::Blocking, deadline))
    }
}

impl<T> Future for TaskHandle<T> {
    type Output = Result<T, TaskError>;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        if self.promise.done().watch(0, cx.waker()) {
            Poll::Ready(self.take())
        } else {
            Poll::Pending
        }
    }
}

impl<T> fmt::Debug for TaskHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle").field("finished", &self.is_finished()).finish()
    }
}

/// Splits a closure into the work for the queue and the handle for its submitter.
pub(crate) fn promise<F, T>(
    task: F,
    executor: &Arc<Executor>,
) -> (impl Work + use<F, T>, TaskHandle<T>)
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    let shared = Arc::new(Shared {
        state: AtomicU8::new(QUEUED),
        stage: Mutex::new(Stage::Waiting(task)),
        done: Latch::default(),
    });
    (Promised(Arc::clone(&shared)), TaskHandle { promise: shared, executor: Arc::clone(executor) })
}

// The state changes once, from `QUEUED`. Whoever changes it owns the closure and sets the result.
const QUEUED: u8 = 0;
const CLAIMED: u8 = 1;
const CANCELLED: u8 = 2;
const CANCELLED_HOLDING_PLACE: u8 = 3;

/// In this order, so that a joiner that polls `done` does not take the worker's cache line.
#[repr(C)]
struct Shared<F, T> {
    state: AtomicU8,
    stage: Mutex<Stage<F, T>>,
    done: Latch,
}

enum Stage<F, T> {
    Waiting(F),
    Ended(Result<T, TaskError>),
    Empty,
}

/// The handle's view, without the closure's type.
trait Promise<T>: Send + Sync {
    fn done(&self) -> &Latch;
    fn take(&self) -> Result<T, TaskError>;
    fn cancel(&self, executor: &Executor) -> bool;
}

impl<F, T> Shared<F, T> {
    /// On failure, acquires the canceller's count of dead entries before the claimer lowers it.
    fn leave_queued(&self, state: u8) -> Result<u8, u8> {
        self.state.compare_exchange(QUEUED, state, AcqRel, Acquire)
    }

    fn replace(&self, stage: Stage<F, T>) -> Stage<F, T> {
        std::mem::replace(&mut lock(&self.stage), stage)
    }

    fn fail(&self, why: TaskError) {
        let closure = self.replace(Stage::Ended(Err(why)));
        let _ = contain(|| drop(closure));
    }
}

impl<F: Send, T: Send> Promise<T> for Shared<F, T> {
    fn done(&self) -> &Latch {
        &self.done
    }

    fn take(&self) -> Result<T, TaskError> {
        match self.replace(Stage::Empty) {
            Stage::Ended(result) => result,
            _ => panic!("a `TaskHandle` was used again after it had given its result"),
        }
    }

    fn cancel(&self, executor: &Executor) -> bool {
        let mark_dead = |holds_place| {
            self.leave_queued(if holds_place { CANCELLED_HOLDING_PLACE } else { CANCELLED }).is_ok()
        };
        let cancelled = self.state.load(Acquire) == QUEUED && executor.cancel(mark_dead);
        if cancelled {
            self.fail(TaskError::Cancelled);
            self.done.set();
        }
        cancelled
    }
}

impl<F: Send, T: Send> Notify for Shared<F, T> {
    fn notify(&self) {
        self.done.set();
    }
}

struct Promised<F, T>(Arc<Shared<F, T>>);

impl<F, T> Work for Promised<F, T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    const CANCELLABLE: bool = true;

    fn claim(&mut self) -> Claim {
        fetch(&self.0);
        match self.0.leave_queued(CLAIMED) {
            Ok(_) => Claim::Live,
            Err(state) => Claim::Dead { holds_place: state == CANCELLED_HOLDING_PLACE },
        }
    }

    fn run(self, _: &Context, notice: &mut Option<Notice>) -> Outcome {
        let Stage::Waiting(task) = self.0.replace(Stage::Empty) else {
            unreachable!("a claimed task has its closure");
        };
        let result = contain(task).map_err(TaskError::Panicked);
        let outcome = if result.is_ok() { Outcome::Completed } else { Outcome::Panicked };
        self.0.replace(Stage::Ended(result));
        *notice = Some(Notice::new(self.0));
        outcome
    }

    fn abandon(self, why: Lost, _: &Context) -> Option<Notice> {
        self.0.fail(why.into());
        Some(Notice::new(self.0))
    }
}
