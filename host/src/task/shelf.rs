//! Spare blocks of memory, for work that is too large for the queue's slots.
//!
//! Memory that one thread allocates and another frees is the slow case of most allocators, so
//! blocks go back to a shared shelf, which holds 400 KiB at most.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::LazyLock;

use crossbeam::queue::ArrayQueue;

#[repr(align(64))]
pub(super) struct Room(#[expect(dead_code)] [u8; 256]);

pub(super) type Block = Box<MaybeUninit<Room>>;

/// Blocks move between a thread and the shelf this many at a time.
const BUNDLE: usize = 32;
const MOST_BUNDLES: usize = 48;
/// How many blocks ahead [`take`] looks.
const LOOK_AHEAD: usize = 5;

static SHELF: LazyLock<ArrayQueue<[Block; BUNDLE]>> =
    LazyLock::new(|| ArrayQueue::new(MOST_BUNDLES));

thread_local!(static IN_HAND: RefCell<VecDeque<Block>> = const { RefCell::new(VecDeque::new()) });

/// A block, and the address of one that this thread will be given soon.
#[inline]
pub(super) fn take() -> (Block, Option<usize>) {
    let take = |hand: &RefCell<VecDeque<Block>>| {
        let mut hand = hand.borrow_mut();
        if hand.len() <= LOOK_AHEAD {
            take_bundle(&mut hand);
        }
        let coming = hand.get(LOOK_AHEAD).map(|block| block.as_ptr().addr());
        Some((hand.pop_front()?, coming))
    };
    IN_HAND.try_with(take).ok().flatten().unwrap_or_else(|| (Box::new_uninit(), None))
}

#[inline]
pub(super) fn put_back(block: Block) {
    let _ = IN_HAND.try_with(|hand| {
        let mut hand = hand.borrow_mut();
        hand.push_back(block);
        if hand.len() > BUNDLE + LOOK_AHEAD + 1 {
            shelve_bundle(&mut hand);
        }
    });
}

#[inline(never)]
fn take_bundle(hand: &mut VecDeque<Block>) {
    hand.extend(SHELF.pop().into_iter().flatten());
}

/// A full shelf frees it instead.
#[inline(never)]
fn shelve_bundle(hand: &mut VecDeque<Block>) {
    let _ = SHELF.push(std::array::from_fn(|_| hand.pop_front().expect("the hand has a bundle")));
}
