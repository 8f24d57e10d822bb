//! Work that is kept in a spare [block](super::blocks), as it would be in a `Box`.
//!
//! 1. While `block` is `Some`, it holds a valid, aligned `W`. [`Recycled::new`] makes it so.
//! 2. Only `take` moves the `W` out, and it leaves `None`.

#![allow(unsafe_code)]

use std::marker::PhantomData;

use super::blocks::{self, Block, Bytes};
use super::work::{Ending, Kind, Lost, Notice, Outcome, Work};

pub(super) struct Recycled<W> {
    block: Option<Block>,
    work: PhantomData<W>,
}

impl<W> Recycled<W> {
    pub(super) const FITS: bool =
        size_of::<W>() <= size_of::<Bytes>() && align_of::<W>() <= align_of::<Bytes>();

    #[inline(always)]
    pub(super) fn new(work: W) -> Self {
        assert!(Self::FITS);
        let mut block = blocks::take();
        // SAFETY: the block is ours, and by the assertion a `W` fits and is aligned. This makes (1) true.
        unsafe { block.as_mut_ptr().cast::<W>().write(work) };
        Self { block: Some(block), work: PhantomData }
    }

    #[inline(always)]
    fn take(&mut self) -> Option<W> {
        let block = self.block.take()?;
        // SAFETY: the block holds a `W` (1), which is not read again (2).
        let work = unsafe { block.as_ptr().cast::<W>().read() };
        blocks::give_back(block);
        Some(work)
    }
}

impl<W> Drop for Recycled<W> {
    fn drop(&mut self) {
        self.take();
    }
}

impl<W: Work> Work for Recycled<W> {
    const KIND: Kind = W::KIND;

    fn name() -> &'static str {
        W::name()
    }

    fn group(&self) -> usize {
        // SAFETY: the block holds a `W` (1), which is borrowed for no longer than the block is.
        self.block.as_ref().map_or(0, |block| unsafe { &*block.as_ptr().cast::<W>() }.group())
    }

    fn run(mut self, ending: &mut Ending) -> Outcome {
        self.take().expect("work is consumed once").run(ending)
    }

    fn abandon(mut self, why: Lost) -> Option<Notice> {
        self.take()?.abandon(why)
    }
}
