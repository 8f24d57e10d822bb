//! Work in a block from the [shelf](super::shelf).
//!
//! 1. While `block` is `Some`, it holds a valid, aligned `W`. [`Recycled::new`] makes it so.
//! 2. The `W` is moved out only by `take`, which leaves `None`.

#![allow(unsafe_code)]

use std::marker::PhantomData;

use super::shelf::{self, Block, Room};
use super::work::{Claim, Context, Lost, Notice, Outcome, Work};
use crate::util::prefetch::prefetch;

pub(super) struct Recycled<W> {
    block: Option<Block>,
    /// Where the same submitter will soon put more work. Both sides fetch it early.
    coming: Option<usize>,
    work: PhantomData<W>,
}

impl<W> Recycled<W> {
    pub(super) const FITS: bool =
        size_of::<W>() <= size_of::<Room>() && align_of::<W>() <= align_of::<Room>();

    #[inline(always)]
    pub(super) fn new(work: W) -> Self {
        assert!(Self::FITS);
        let (mut block, coming) = shelf::take();
        coming.inspect(|&address| prefetch(address, size_of::<W>()));
        // SAFETY: the block is ours, and by the assertion a `W` fits and is aligned. This makes (1) true.
        unsafe { block.as_mut_ptr().cast::<W>().write(work) };
        Self { block: Some(block), coming, work: PhantomData }
    }

    #[inline(always)]
    fn take(&mut self) -> Option<W> {
        let block = self.block.take()?;
        self.coming.inspect(|&address| prefetch(address, size_of::<W>()));
        // SAFETY: the block holds a `W` (1), which is not read again (2).
        let work = unsafe { block.as_ptr().cast::<W>().read() };
        shelf::put_back(block);
        Some(work)
    }

    #[inline(always)]
    fn into_work(mut self) -> W {
        self.take().expect("a block is full until its work is consumed")
    }
}

impl<W> Drop for Recycled<W> {
    fn drop(&mut self) {
        self.take();
    }
}

impl<W: Work> Work for Recycled<W> {
    const CANCELLABLE: bool = W::CANCELLABLE;
    const STORABLE: bool = W::STORABLE;

    fn claim(&mut self) -> Claim {
        // SAFETY: the block holds a `W` (1), which is borrowed for no longer than the block is.
        let claim = |block: &mut Block| unsafe { &mut *block.as_mut_ptr().cast::<W>() }.claim();
        self.block.as_mut().map_or(Claim::Live, claim)
    }

    fn run(self, context: &Context, notice: &mut Option<Notice>) -> Outcome {
        self.into_work().run(context, notice)
    }

    fn abandon(self, why: Lost, context: &Context) -> Option<Notice> {
        self.into_work().abandon(why, context)
    }
}
