//! A closure and its result, in the one allocation that its task and its handle share.

use std::sync::Arc;

use brimful_core::abi::panics::contain;

use super::cancel::CancelFlag;
use super::work::{Ending, Lost, Notice, Notify, Outcome, Work};
use crate::error::TaskError;
use crate::util::sync::{SpinGuard, SpinMutex, try_spin_lock};
use crate::wait::{Latch, Wakers};

/// The handle's side, without the closure's type.
pub(crate) trait Promise<T>: Send + Sync {
    /// Set once the result is there, and the task's place is free.
    fn done(&self) -> &Latch;
    fn cancel_flag(&self) -> &CancelFlag;
    fn take_result(&self) -> Result<T, TaskError>;
}

/// Splits a closure into the work for the queue and the promise of its result.
#[inline]
pub(crate) fn promise<F, T>(task: F) -> (impl Work + use<F, T>, Arc<dyn Promise<T>>)
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    let shared = Arc::new(Shared {
        stage: SpinMutex::new(Stage::Waiting(task)),
        cancel_flag: CancelFlag::default(),
        done: Latch::default(),
    });
    (Promised(Arc::clone(&shared)), shared)
}

struct Shared<F, T> {
    /// The task's until `done` is set, and then the handle's. So nobody ever waits for it.
    stage: SpinMutex<Stage<F, T>>,
    cancel_flag: CancelFlag,
    done: Latch,
}

enum Stage<F, T> {
    Waiting(F),
    Ended(Result<T, TaskError>),
    Empty,
}

impl<F, T> Shared<F, T> {
    fn stage(&self) -> SpinGuard<'_, Stage<F, T>> {
        try_spin_lock(&self.stage).expect("the task and its handle take turns")
    }

    fn replace(&self, stage: Stage<F, T>) -> Stage<F, T> {
        std::mem::replace(&mut self.stage(), stage)
    }
}

impl<F: Send, T: Send> Promise<T> for Shared<F, T> {
    fn done(&self) -> &Latch {
        &self.done
    }

    fn cancel_flag(&self) -> &CancelFlag {
        &self.cancel_flag
    }

    fn take_result(&self) -> Result<T, TaskError> {
        match self.replace(Stage::Empty) {
            Stage::Ended(result) => result,
            _ => panic!("a `TaskHandle` was used again after it had given its result"),
        }
    }
}

impl<F: Send, T: Send> Notify for Shared<F, T> {
    fn notify(&self) {
        self.done.set();
    }

    fn notify_quietly(&self) -> Wakers {
        self.done.set_quietly()
    }
}

struct Promised<F, T>(Arc<Shared<F, T>>);

impl<F, T> Work for Promised<F, T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    fn name() -> &'static str {
        std::any::type_name::<F>()
    }

    fn run(self, ending: &mut Ending) -> Outcome {
        let mut stage = self.0.stage();
        let Stage::Waiting(task) = std::mem::replace(&mut *stage, Stage::Empty) else {
            unreachable!("only its one task takes the closure");
        };
        let result = self.0.cancel_flag.run_task(|| contain(task)).map_err(TaskError::Panicked);
        let outcome = if result.is_ok() { Outcome::Completed } else { Outcome::Panicked };
        *stage = Stage::Ended(result);
        drop(stage);
        ending.was_cancelled = self.0.cancel_flag.is_set();
        ending.notice = Some(Notice::new(self.0));
        outcome
    }

    fn abandon(self, why: Lost) -> Option<Notice> {
        let closure = self.0.replace(Stage::Ended(Err(why.into())));
        let _ = contain(|| drop(closure));
        Some(Notice::new(self.0))
    }
}
