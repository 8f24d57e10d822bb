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

    /// If somebody waits for the work, it leaves their news in `notice`.
    fn run(self, context: &Context, notice: &mut Option<Notice>) -> Outcome;

    fn abandon(self, why: Lost, context: &Context) -> Option<Notice>;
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

/// Tells whoever waits for a task.
pub(crate) trait Notify: Send + Sync {
    fn notify(&self);
}

/// News of a task's end, delivered by dropping it. The executor first frees the task's place and
/// counts its fate, so whoever hears the news finds both done.
pub(crate) struct Notice(Option<Arc<dyn Notify>>);

impl Notice {
    #[inline]
    pub(crate) fn new(listener: Arc<dyn Notify>) -> Self {
        Self(Some(listener))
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
    #[inline]
    fn run(self, _: &Context, _: &mut Option<Notice>) -> Outcome {
        (self.0)();
        Outcome::Completed
    }

    fn abandon(self, _: Lost, _: &Context) -> Option<Notice> {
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

    fn run(self, context: &Context, notice: &mut Option<Notice>) -> Outcome {
        let Self(span, work) = self;
        // The span's subscriber may be the submitting thread's own, rather than the global one. Its
        // panics must not cost the task its run or its notice.
        let entered = contain(|| {
            let own = span.with_subscriber(|(_, own)| tracing::dispatcher::set_default(own));
            (span.entered(), own)
        });
        let outcome = contain(|| work.run(context, notice));
        let _ = contain(|| drop(entered));
        outcome.unwrap_or(Outcome::Panicked)
    }

    fn abandon(self, why: Lost, context: &Context) -> Option<Notice> {
        let Self(span, work) = self;
        let _ = contain(|| drop(span));
        work.abandon(why, context)
    }
}

impl<W: Work> Work for Box<W> {
    const CANCELLABLE: bool = W::CANCELLABLE;
    const STORABLE: bool = W::STORABLE;

    fn claim(&mut self) -> Claim {
        (**self).claim()
    }

    fn run(self, context: &Context, notice: &mut Option<Notice>) -> Outcome {
        (*self).run(context, notice)
    }

    fn abandon(self, why: Lost, context: &Context) -> Option<Notice> {
        (*self).abandon(why, context)
    }
}
