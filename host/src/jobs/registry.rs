//! The handlers of one pool. Finding one takes no lock.

use std::any::{Any, TypeId};
use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};

use super::attempt::Attempt;
use super::job::{Job, JobError};
use super::payload::decode;

type Handle = dyn Fn(&dyn Any, &Attempt<'_>) -> Result<(), JobError> + Send + Sync;

pub(super) struct Handler {
    pub(super) kind: &'static str,
    job_type: TypeId,
    pub(super) decode: fn(&str) -> Result<Box<dyn Any>, JobError>,
    pub(super) handle: Box<Handle>,
}

/// The handlers at one moment, in order of kind.
#[derive(Clone, Default)]
pub(super) struct Handlers(Vec<Arc<Handler>>);

#[derive(Default)]
pub(super) struct Registry(ArcSwap<Handlers>);

impl Registry {
    /// Returns `false` if the kind already has a handler.
    pub(super) fn add<J: Job>(
        &self,
        handle: impl Fn(&J, &Attempt<'_>) -> Result<(), JobError> + Send + Sync + 'static,
    ) -> bool {
        let handler = Arc::new(Handler {
            kind: J::KIND,
            job_type: TypeId::of::<J>(),
            decode: |json| Ok(Box::new(decode::<J>(json)?)),
            handle: Box::new(move |job, attempt| {
                handle(job.downcast_ref().expect("handlers are found by type"), attempt)
            }),
        });
        let before = self.0.rcu(|handlers| {
            let mut handlers = Handlers::clone(handlers);
            if let Err(at) = handlers.position(J::KIND) {
                handlers.0.insert(at, Arc::clone(&handler));
            }
            handlers
        });
        before.named(J::KIND).is_none()
    }

    #[inline]
    pub(super) fn handlers(&self) -> Guard<Arc<Handlers>> {
        self.0.load()
    }
}

impl Handlers {
    /// Comparing a few type ids is quicker than comparing names.
    #[inline]
    pub(super) fn of<J: Job>(&self) -> Option<&Handler> {
        self.0.iter().map(Arc::as_ref).find(|handler| handler.job_type == TypeId::of::<J>())
    }

    pub(super) fn named(&self, kind: &str) -> Option<&Handler> {
        Some(&self.0[self.position(kind).ok()?])
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn kinds(&self) -> Vec<String> {
        self.0.iter().map(|handler| handler.kind.to_owned()).collect()
    }

    fn position(&self, kind: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|handler| handler.kind.cmp(kind))
    }
}
