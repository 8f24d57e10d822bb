//! The handlers of one pool. They are only ever added, so finding one takes no lock.

use std::any::{Any, TypeId};
use std::sync::OnceLock;

use super::job::{Attempt, Job, JobError, decode};

const BUCKETS: usize = 32;

type Handle = dyn Fn(&dyn Any, &Attempt) -> Result<(), JobError> + Send + Sync;

pub(super) struct Handler {
    pub(super) kind: &'static str,
    job_type: TypeId,
    pub(super) decode: fn(&str) -> Result<Box<dyn Any>, JobError>,
    pub(super) handle: Box<Handle>,
    next: OnceLock<Box<Handler>>,
}

#[derive(Default)]
pub(super) struct Registry {
    buckets: [OnceLock<Box<Handler>>; BUCKETS],
}

impl Registry {
    /// Returns `false` if the kind already has a handler.
    pub(super) fn add<J: Job>(
        &self,
        handle: impl Fn(&J, &Attempt) -> Result<(), JobError> + Send + Sync + 'static,
    ) -> bool {
        let mut handler = Box::new(Handler {
            kind: J::KIND,
            job_type: TypeId::of::<J>(),
            decode: |json| Ok(Box::new(decode::<J>(json)?)),
            handle: Box::new(move |job, attempt| {
                handle(job.downcast_ref().expect("handlers are found by type"), attempt)
            }),
            next: OnceLock::new(),
        });
        let mut slot = &self.buckets[bucket(J::KIND)];
        while let Err(unplaced) = slot.set(handler) {
            let taken = slot.wait();
            if taken.kind == J::KIND {
                return false;
            }
            (slot, handler) = (&taken.next, unplaced);
        }
        true
    }

    #[inline]
    pub(super) fn of<J: Job>(&self) -> Option<&Handler> {
        self.chain(const { bucket(J::KIND) }).find(|handler| handler.job_type == TypeId::of::<J>())
    }

    pub(super) fn named(&self, kind: &str) -> Option<&Handler> {
        self.chain(bucket(kind)).find(|handler| handler.kind == kind)
    }

    pub(super) fn knows(&self, kind: &str, job_type: TypeId) -> bool {
        self.named(kind).is_some_and(|handler| handler.job_type == job_type)
    }

    pub(super) fn kinds(&self) -> Vec<String> {
        (0..BUCKETS).flat_map(|at| self.chain(at)).map(|handler| handler.kind.to_owned()).collect()
    }

    #[inline]
    fn chain(&self, bucket: usize) -> impl Iterator<Item = &Handler> {
        std::iter::successors(self.buckets[bucket].get(), |handler| handler.next.get())
            .map(Box::as_ref)
    }
}

/// A hash that is worked out at compile time for each type of job.
const fn bucket(kind: &str) -> usize {
    let (mut hash, mut rest) = (0usize, kind.as_bytes());
    while let [byte, tail @ ..] = rest {
        (hash, rest) = (hash.wrapping_mul(37).wrapping_add(*byte as usize), tail);
    }
    hash % BUCKETS
}
