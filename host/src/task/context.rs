//! What a task takes along from its submitter: the `tracing` span, and the tokio runtime.

use brimful_core::abi::panics::contain;
use tracing::Span;
use tracing::level_filters::LevelFilter;

use super::slot::Task;
use super::work::{Ending, Kind, Lost, Notice, Outcome, Work};

/// The context to run a task in.
#[derive(Clone, Default)]
pub(crate) struct Context {
    span: Option<Span>,
    #[cfg(feature = "tokio")]
    runtime: Option<tokio::runtime::Handle>,
}

impl Context {
    /// Whether this thread may have a context. With no subscriber and no runtime, it is two loads.
    #[inline(always)]
    pub(crate) fn may_exist() -> bool {
        #[cfg(feature = "tokio")]
        if tokio::runtime::Handle::try_current().is_ok() {
            return true;
        }
        LevelFilter::current() != LevelFilter::OFF
    }

    /// The wanted parts of this thread's context. It calls the subscriber, so hold no lock.
    #[inline]
    pub(crate) fn capture(span: bool, runtime: bool) -> Self {
        #[cfg(not(feature = "tokio"))]
        let _ = runtime;
        let span = span && LevelFilter::current() != LevelFilter::OFF;
        Self {
            span: span.then(Span::current).filter(|span| !span.is_disabled()),
            #[cfg(feature = "tokio")]
            runtime: runtime.then(tokio::runtime::Handle::try_current).and_then(Result::ok),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        #[cfg(feature = "tokio")]
        if self.runtime.is_some() {
            return false;
        }
        self.span.is_none()
    }

    /// Makes a task of `work` that runs in this context.
    pub(crate) fn attach<W: Work + 'static>(self, work: W) -> Task {
        match self {
            #[cfg(feature = "tokio")]
            Self { span: None, runtime: Some(runtime) } => Task::new(Within(runtime, work)),
            Self { span: None, .. } => Task::new(work),
            context => Task::new(Within(context, work)),
        }
    }
}

/// A context, or a part of one that is small enough to spare a task its allocation.
pub(crate) trait Enter: Send + 'static {
    fn enter<T>(&self, body: impl FnOnce() -> T) -> T;
}

impl Enter for Context {
    fn enter<T>(&self, body: impl FnOnce() -> T) -> T {
        #[cfg(feature = "tokio")]
        let _runtime = self.runtime.as_ref().map(tokio::runtime::Handle::enter);
        // The span's subscriber may be the submitting thread's own, rather than the global one. Its
        // panics must not cost the task its run or its notice.
        let entered = self.span.as_ref().map(|span| {
            contain(|| {
                let own = span.with_subscriber(|(_, own)| tracing::dispatcher::set_default(own));
                (span.enter(), own)
            })
        });
        let result = body();
        let _ = contain(|| drop(entered));
        result
    }
}

#[cfg(feature = "tokio")]
impl Enter for tokio::runtime::Handle {
    fn enter<T>(&self, body: impl FnOnce() -> T) -> T {
        let _entered = Self::enter(self);
        body()
    }
}

struct Within<C, W>(C, W);

impl<C: Enter, W: Work> Work for Within<C, W> {
    const KIND: Kind = W::KIND;

    fn name() -> &'static str {
        W::name()
    }

    fn group(&self) -> usize {
        self.1.group()
    }

    fn run(self, ending: &mut Ending) -> Outcome {
        let Self(context, work) = self;
        let outcome = context.enter(|| contain(|| work.run(ending)));
        let _ = contain(|| drop(context));
        outcome.unwrap_or(Outcome::Panicked)
    }

    fn abandon(self, why: Lost) -> Option<Notice> {
        let Self(context, work) = self;
        let _ = contain(|| drop(context));
        work.abandon(why)
    }
}
