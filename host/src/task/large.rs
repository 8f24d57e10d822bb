//! Homes for work that is too large for the queue's slots.
//!
//! Memory that one thread allocates and another frees is the slow case of most allocators, so
//! blocks go back to a shared shelf, which holds 400 KiB at most.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Mutex;

use super::slot::Slot;
use super::work::{Claim, Context, Lost, Notice, Outcome, Work};

type Large = Slot<240>;

type Block = Box<Option<Large>>;

/// Blocks move between a thread and the shelf this many at a time.
const BUNDLE: usize = 32;
const MOST_BUNDLES: usize = 48;

static SHELF: Mutex<Vec<Vec<Block>>> = Mutex::new(Vec::new());

thread_local!(static IN_HAND: RefCell<Vec<Block>> = const { RefCell::new(Vec::new()) });

fn spare_block() -> Option<Block> {
    let take = |hand: &RefCell<Vec<Block>>| {
        let mut hand = hand.borrow_mut();
        if hand.is_empty() {
            *hand = SHELF.try_lock().ok()?.pop()?;
        }
        hand.pop()
    };
    IN_HAND.try_with(take).ok()?
}

fn put_back(block: Block) {
    let _ = IN_HAND.try_with(|hand| {
        let mut hand = hand.borrow_mut();
        hand.push(block);
        if hand.len() >= BUNDLE {
            let bundle = std::mem::replace(&mut *hand, Vec::with_capacity(BUNDLE));
            if let Some(mut shelf) =
                SHELF.try_lock().ok().filter(|shelf| shelf.len() < MOST_BUNDLES)
            {
                shelf.push(bundle);
            }
        }
    });
}

/// A `W` in a block from the shelf.
pub(super) struct Recycled<W>(Block, PhantomData<W>);

impl<W: Work> Recycled<W> {
    pub(super) const FITS: bool = Large::fits::<W>();

    #[inline]
    pub(super) fn new(work: W) -> Self {
        let mut block = spare_block().unwrap_or_default();
        *block = Some(Large::new(work));
        Self(block, PhantomData)
    }

    #[inline]
    fn take(mut self) -> Large {
        let work = self.0.take().expect("a block is full until it is taken from");
        put_back(self.0);
        work
    }
}

impl<W: Work> Work for Recycled<W> {
    const CANCELLABLE: bool = W::CANCELLABLE;
    const STORABLE: bool = W::STORABLE;

    fn claim(&mut self) -> Claim {
        (*self.0).as_mut().map_or(Claim::Live, Large::claim)
    }

    fn run(self, context: &Context, notice: &mut Option<Notice>) -> Outcome {
        self.take().run(context, notice)
    }

    fn abandon(self, why: Lost, context: &Context) -> Option<Notice> {
        self.take().abandon(why, context)
    }
}
