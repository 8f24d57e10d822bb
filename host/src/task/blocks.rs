//! Spare blocks of memory, for work that is too large for a task's slot.
//!
//! A submitter allocates such work and a worker frees it, which is the slow case of most allocators:
//! with glibc's it costs several times the rest of a task. So each thread keeps a few blocks, and
//! they go from workers back to submitters in bundles, through a shared list of at most 384 KiB.

use std::cell::{RefCell, UnsafeCell};
use std::mem::MaybeUninit;

use spin::mutex::SpinMutex;

/// The cell lets work that has an atomic or a mutex in it be borrowed in place.
#[repr(align(64))]
pub(super) struct Bytes(#[expect(dead_code)] UnsafeCell<[u8; 256]>);

pub(super) type Block = Box<MaybeUninit<Bytes>>;

const BUNDLE: usize = 32;
const MOST_SHARED: usize = 48 * BUNDLE;

/// Nobody waits for it, not even in a child that was forked while it was held. A thread that finds it
/// taken goes to the allocator.
static SHARED: SpinMutex<Vec<Block>> = SpinMutex::new(Vec::new());

thread_local!(static OWN: RefCell<Vec<Block>> = const { RefCell::new(Vec::new()) });

#[inline]
pub(super) fn take() -> Block {
    let take = |own: &RefCell<Vec<Block>>| {
        let mut own = own.borrow_mut();
        if own.is_empty() {
            fetch_bundle(&mut own);
        }
        own.pop()
    };
    OWN.try_with(take).ok().flatten().unwrap_or_else(Box::new_uninit)
}

#[inline]
pub(super) fn give_back(block: Block) {
    let _ = OWN.try_with(|own| {
        let mut own = own.borrow_mut();
        own.push(block);
        if own.len() >= 2 * BUNDLE {
            share_bundle(&mut own);
        }
    });
}

#[inline(never)]
fn fetch_bundle(own: &mut Vec<Block>) {
    if let Some(mut shared) = SHARED.try_lock() {
        let first = shared.len().saturating_sub(BUNDLE);
        own.extend(shared.drain(first..));
    }
}

/// It keeps one bundle, for a thread that both submits and runs. What cannot be shared is freed.
#[inline(never)]
fn share_bundle(own: &mut Vec<Block>) {
    if let Some(mut shared) = SHARED.try_lock().filter(|shared| shared.len() < MOST_SHARED) {
        shared.extend(own.drain(BUNDLE..));
    }
    own.truncate(BUNDLE);
}
