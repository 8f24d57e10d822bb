//! What the executor asks of closures, handles and jobs.

use std::any::Any;
use std::sync::Arc;

use brimful_core::abi::panics::contain;
use tracing::Span;

use crate::error::TaskError;

/// What a pool's owner wants its tasks to have. The executor passes it on unread.
pub(crate) type Context = dyn Any + Send + Sync;

/// Something that is run once or abandoned once.
pub(crate) trait Work: Send + Sized + 'static {
    /// Whether [`claim`](Self::claim) can fail.
    const CANCELLABLE: bool = false;
    /// Whether abandoning it may save it for later.
    const STORABLE: bool = false;

    /// Takes the work out of its canceller's reach.
    fn claim(&mut self) -> Claim {
        Claim::Live
    }

    fn run(self, context: &Context) -> Ended;

    fn abandon(self, why: TaskError, context: &Context) -> Option<Notice>;
}

/// What was found in the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    Live,
    /// A cancelled task's entry, whose place may not have been freed yet.
    Dead {
        holds_place: bool,
    },
}

/// How a run went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Completed,
    Failed,
    Panicked,
    /// It found itself too late to start.
    Expired,
}

/// A run that has ended, of which nobody has heard yet.
pub(crate) struct Ended {
    pub(crate) outcome: Outcome,
    pub(crate) notice: Option<Notice>,
}

impl From<Outcome> for Ended {
    #[inline]
    fn from(outcome: Outcome) -> Self {
        Self { outcome, notice: None }
    }
}

/// Tells whoever waits for a task.
pub(crate) trait Notify: Send + Sync {
    fn notify(&self);
}

/// News of a task's end, delivered by dropping it. The executor first frees the task's place and
/// counts its fate, so whoever hears the news finds both done.
pub(crate) struct Notice(Option<Arc<dyn Notify>>);

impl Notice {
    pub(crate) fn new(listener: Arc<dyn Notify>) -> Self {
        Self(Some(listener))
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        // This may be the last reference to a result, whose destructor may panic.
        let _ = contain(|| self.0.take().map(|listener| listener.notify()));
    }
}

/// A closure whose result nobody waits for.
pub(crate) struct Closure<F>(pub(crate) F);

impl<F: FnOnce() + Send + 'static> Work for Closure<F> {
    #[inline]
    fn run(self, _: &Context) -> Ended {
        (self.0)();
        Outcome::Completed.into()
    }

    fn abandon(self, _: TaskError, _: &Context) -> Option<Notice> {
        None
    }
}

/// Work that runs inside its submitter's span.
pub(crate) struct Spanned<W>(pub(crate) Span, pub(crate) W);

impl<W: Work> Work for Spanned<W> {
    const CANCELLABLE: bool = W::CANCELLABLE;
    const STORABLE: bool = W::STORABLE;

    fn claim(&mut self) -> Claim {
        self.1.claim()
    }

    fn run(self, context: &Context) -> Ended {
        let Self(span, work) = self;
        // The span's subscriber may be the submitting thread's own, rather than the global one.
        let _subscriber = span.with_subscriber(|(_, own)| tracing::dispatcher::set_default(own));
        let _entered = span.entered();
        work.run(context)
    }

    fn abandon(self, why: TaskError, context: &Context) -> Option<Notice> {
        self.1.abandon(why, context)
    }
}

impl<W: Work> Work for Box<W> {
    const CANCELLABLE: bool = W::CANCELLABLE;
    const STORABLE: bool = W::STORABLE;

    fn claim(&mut self) -> Claim {
        (**self).claim()
    }

    fn run(self, context: &Context) -> Ended {
        (*self).run(context)
    }

    fn abandon(self, why: TaskError, context: &Context) -> Option<Notice> {
        (*self).abandon(why, context)
    }
}
