//! What the executor asks of closures, handles and jobs.

use std::sync::Arc;

use brimful_core::abi::panics::contain;

use crate::error::TaskError;
use crate::wait::Wakers;

/// Something that is run once or abandoned once.
pub(crate) trait Work: Send + Sized {
    const KIND: Kind = Kind::Closure;

    /// What operators see of it: a job's kind, or the function in which a closure was written.
    fn name() -> &'static str;

    /// The group that it belongs to, as an address, or else zero.
    fn group(&self) -> usize {
        0
    }

    fn run(self, ending: &mut Ending) -> Outcome;

    fn abandon(self, why: Lost) -> Option<Notice>;
}

/// The kinds of task that a pool treats differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Closure,
    /// Abandoning it may save it in the pool's store. No deadline applies to it.
    Job,
    /// A task of a scope or map. It is never evicted or handed back, and only its caller's own
    /// deadline expires it.
    Batch,
}

/// Why a task is abandoned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lost {
    Discarded,
    Evicted,
    Expired,
    Cancelled,
}

impl From<Lost> for TaskError {
    fn from(lost: Lost) -> Self {
        match lost {
            Lost::Discarded => Self::Discarded,
            Lost::Evicted => Self::Evicted,
            Lost::Expired => Self::Expired,
            Lost::Cancelled => Self::Cancelled,
        }
    }
}

/// How a run went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Completed,
    Failed,
    Panicked,
    /// It found itself too late to start.
    Expired,
    /// It found that it was no longer wanted, and did not start.
    Cancelled,
}

/// What a run leaves behind. It is filled in, as returning it would cost more than an empty task.
#[derive(Default)]
pub(crate) struct Ending {
    /// Set if somebody waits for the task.
    pub(crate) notice: Option<Notice>,
    /// Whether the task's own cancellation flag was set by the time it ended.
    pub(crate) was_cancelled: bool,
}

/// Tells whoever waits for a task.
pub(crate) trait Notify: Send + Sync {
    fn notify(&self);

    /// Like `notify`, but it may leave the waking to its caller.
    fn notify_quietly(&self) -> Wakers {
        self.notify();
        Wakers::new()
    }
}

/// Tells whoever waits that a task has ended, when it is dropped. The executor first frees the
/// task's place and counts it, so the waiter finds both done.
pub(crate) struct Notice(Option<Arc<dyn Notify>>);

impl Notice {
    #[inline]
    pub(crate) fn new(listener: Arc<dyn Notify>) -> Self {
        Self(Some(listener))
    }

    /// Delivers it, and gives the wakers that are still to be woken.
    pub(crate) fn deliver_quietly(mut self) -> Wakers {
        let Some(listener) = self.0.take() else { return Wakers::new() };
        let wakers = contain(|| listener.notify_quietly());
        // This may be the last reference to a result, whose destructor may panic.
        let _ = contain(|| drop(listener));
        wakers.unwrap_or_default()
    }

    /// One notice that delivers `first`, if there is one, and then this.
    #[inline]
    pub(crate) fn after(self, first: Option<Self>) -> Self {
        /// The fields are delivered as they are dropped, in order.
        struct Both(#[expect(dead_code)] [Notice; 2]);
        impl Notify for Both {
            fn notify(&self) {}
        }
        match first {
            Some(first) => Self::new(Arc::new(Both([first, self]))),
            None => self,
        }
    }
}

impl Drop for Notice {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(listener) = self.0.take() {
            deliver(listener);
        }
    }
}

/// Out of line, so that a task with no notice costs no call.
#[inline(never)]
fn deliver(listener: Arc<dyn Notify>) {
    // This may be the last reference to a result, whose destructor may panic.
    let _ = contain(move || listener.notify());
}

/// A closure whose result nobody waits for.
pub(crate) struct Closure<F>(pub(crate) F);

impl<F: FnOnce() + Send + 'static> Work for Closure<F> {
    fn name() -> &'static str {
        std::any::type_name::<F>()
    }

    #[inline]
    fn run(self, _: &mut Ending) -> Outcome {
        (self.0)();
        Outcome::Completed
    }

    fn abandon(self, _: Lost) -> Option<Notice> {
        None
    }
}

impl<W: Work> Work for Box<W> {
    const KIND: Kind = W::KIND;

    fn name() -> &'static str {
        W::name()
    }

    fn group(&self) -> usize {
        (**self).group()
    }

    fn run(self, ending: &mut Ending) -> Outcome {
        (*self).run(ending)
    }

    fn abandon(self, why: Lost) -> Option<Notice> {
        (*self).abandon(why)
    }
}
