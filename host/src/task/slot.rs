//! Work stored in place, with its type erased.
//!
//! 1. A slot's bytes hold a valid `W`, where `vtable` is that of `W`. [`Task::new`] makes it so.
//! 2. The `W` need not be aligned there. It is only ever moved in and out, never borrowed in place.
//! 3. It is moved out for good once: by `run` or `abandon`, which forget the slot, or by `drop`.
//! 4. `W` is `Send`, so the slot may be. No `&self` method touches the `W`, so it may be `Sync`.

#![allow(unsafe_code)]

use std::mem::{ManuallyDrop, MaybeUninit};

use brimful_core::abi::panics::contain;

use super::work::{Claim, Context, Lost, Notice, Outcome, Work};

/// With the vtable and the queue's own words, this fills one cache line.
const BYTES: usize = 40;

/// Any [`Work`] of up to `BYTES` bytes.
pub(crate) struct Task {
    vtable: &'static VTable,
    bytes: MaybeUninit<[u8; BYTES]>,
}

/// Each function needs a pointer to a valid `W`. All but `claim` take the `W` from there.
struct VTable {
    claim: Option<unsafe fn(*mut u8) -> Claim>,
    run: unsafe fn(*mut u8, &Context, &mut Option<Notice>) -> Outcome,
    abandon: unsafe fn(*mut u8, Lost, &Context) -> Option<Notice>,
    drop: unsafe fn(*mut u8),
    storable: bool,
}

impl Task {
    pub(crate) const fn fits<W>() -> bool {
        size_of::<W>() <= BYTES
    }

    #[inline(always)]
    pub(super) fn new<W: Work>(work: W) -> Self {
        assert!(Self::fits::<W>());
        let vtable = &const {
            VTable {
                claim: if W::CANCELLABLE { Some(claim::<W>) } else { None },
                run: run::<W>,
                abandon: abandon::<W>,
                drop: discard::<W>,
                storable: W::STORABLE,
            }
        };
        let mut bytes = MaybeUninit::<[u8; BYTES]>::uninit();
        // SAFETY: the `W` fits, by the assertion, and needs no alignment (2). This makes (1) true.
        unsafe { bytes.as_mut_ptr().cast::<W>().write_unaligned(work) };
        Self { vtable, bytes }
    }

    pub(crate) fn is_storable(&self) -> bool {
        self.vtable.storable
    }

    #[inline]
    pub(crate) fn claim(&mut self) -> Claim {
        // SAFETY: the bytes hold the vtable's `W` (1), and `claim` leaves it there.
        self.vtable.claim.map_or(Claim::Live, |claim| unsafe { claim(self.work()) })
    }

    /// Any notice goes to `notice`: returning it would cost more than an empty task does.
    #[inline(always)]
    pub(crate) fn run(self, context: &Context, notice: &mut Option<Notice>) -> Outcome {
        let mut slot = ManuallyDrop::new(self);
        // SAFETY: the bytes hold the vtable's `W` (1), and the slot is forgotten (3).
        unsafe { (slot.vtable.run)(slot.work(), context, notice) }
    }

    #[inline]
    pub(crate) fn abandon(self, why: Lost, context: &Context) -> Option<Notice> {
        let mut slot = ManuallyDrop::new(self);
        // SAFETY: the bytes hold the vtable's `W` (1), and the slot is forgotten (3).
        unsafe { (slot.vtable.abandon)(slot.work(), why, context) }
    }

    #[inline]
    fn work(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().cast()
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        // SAFETY: the bytes hold the vtable's `W` (1), and the slot is never used again (3).
        unsafe { (self.vtable.drop)(self.work()) }
    }
}

unsafe fn claim<W: Work>(work: *mut u8) -> Claim {
    // SAFETY: `work` points to a `W` (1), read without alignment (2). It is moved back below, with
    // no unwinding in between.
    let mut moved = unsafe { work.cast::<W>().read_unaligned() };
    let claim = contain(|| moved.claim()).unwrap_or(Claim::Live);
    // SAFETY: this is where the `W` came from, which restores (1).
    unsafe { work.cast::<W>().write_unaligned(moved) };
    claim
}

unsafe fn run<W: Work>(work: *mut u8, context: &Context, notice: &mut Option<Notice>) -> Outcome {
    // SAFETY: `work` points to a `W` (1) that is ours to take (3), read without alignment (2).
    let work = unsafe { work.cast::<W>().read_unaligned() };
    contain(|| work.run(context, notice)).unwrap_or(Outcome::Panicked)
}

unsafe fn abandon<W: Work>(work: *mut u8, why: Lost, context: &Context) -> Option<Notice> {
    // SAFETY: `work` points to a `W` (1) that is ours to take (3), read without alignment (2).
    let work = unsafe { work.cast::<W>().read_unaligned() };
    contain(|| work.abandon(why, context)).ok().flatten()
}

unsafe fn discard<W: Work>(work: *mut u8) {
    // SAFETY: `work` points to a `W` (1) that is ours to take (3), read without alignment (2).
    let work = unsafe { work.cast::<W>().read_unaligned() };
    let _ = contain(|| drop(work));
}
