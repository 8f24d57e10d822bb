//! Homes for work that is too large for the queue's slots.
//!
//! Memory that one thread allocates and another frees is the slow case of most allocators, so
//! blocks go back to a shared shelf, which holds half a MiB at most.

use std::marker::PhantomData;
use std::sync::LazyLock;

use crossbeam::queue::ArrayQueue;

use super::slot::Slot;
use super::work::{Claim, Context, Ended, Notice, Work};
use crate::error::TaskError;

type Large = Slot<240>;

static SHELF: LazyLock<ArrayQueue<Box<Option<Large>>>> = LazyLock::new(|| ArrayQueue::new(2048));

/// A `W` in a block from the shelf.
pub(super) struct Recycled<W>(Box<Option<Large>>, PhantomData<W>);

impl<W: Work> Recycled<W> {
    pub(super) const FITS: bool = Large::fits::<W>();

    #[inline]
    pub(super) fn new(work: W) -> Self {
        let mut block = SHELF.pop().unwrap_or_default();
        *block = Some(Large::new(work));
        Self(block, PhantomData)
    }

    #[inline]
    fn take(mut self) -> Large {
        let work = self.0.take().expect("a block is full until it is taken from");
        let _ = SHELF.push(self.0);
        work
    }
}

impl<W: Work> Work for Recycled<W> {
    const CANCELLABLE: bool = W::CANCELLABLE;
    const STORABLE: bool = W::STORABLE;

    fn claim(&mut self) -> Claim {
        (*self.0).as_mut().map_or(Claim::Live, Large::claim)
    }

    fn run(self, context: &Context) -> Ended {
        self.take().run(context)
    }

    fn abandon(self, why: TaskError, context: &Context) -> Option<Notice> {
        self.take().abandon(why, context)
    }
}
