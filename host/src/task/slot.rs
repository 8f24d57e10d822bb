//! Work stored in place, with its type erased.
//!
//! 1. A slot's bytes hold a valid `W`, where `vtable` is that of `W`. [`Task::in_place`] makes it so.
//! 2. The `W` need not be aligned there. It is only ever moved in and out, never borrowed in place.
//! 3. It is moved out for good once: by `run_from` or `abandon`, which forget the slot, or by `drop`.
//! 4. `W` is `Send`, so the slot may be. No `&self` method touches the `W`, so it may be `Sync`.
//! 5. What `W` borrows outlives the slot. That is the promise of [`Task::borrowing`]'s caller.

#![allow(unsafe_code)]

use std::mem::{ManuallyDrop, MaybeUninit};

use brimful_core::abi::panics::contain;

use super::recycled::Recycled;
use super::work::{Ending, Kind, Lost, Notice, Outcome, Work};

/// Room for a closure that holds five words.
const BYTES: usize = 40;

/// Any [`Work`]. If it is larger than `BYTES`, the slot points to it.
pub(crate) struct Task {
    vtable: &'static VTable,
    bytes: MaybeUninit<[u8; BYTES]>,
}

/// What is known of a task from its type alone.
pub(crate) struct TaskType {
    pub(crate) kind: Kind,
    pub(crate) name: fn() -> &'static str,
}

/// Each function needs a pointer to a valid `W`. All but `group` take the `W` from there.
struct VTable {
    task_type: TaskType,
    group: unsafe fn(*mut u8) -> usize,
    run: unsafe fn(*mut u8, &mut Ending) -> Outcome,
    abandon: unsafe fn(*mut u8, Lost) -> Option<Notice>,
    drop: unsafe fn(*mut u8),
}

impl Task {
    /// Erases the type of `work`. Up to 40 bytes, that takes no allocation.
    #[inline(always)]
    pub(crate) fn new<W: Work + 'static>(work: W) -> Self {
        // SAFETY: the work borrows nothing.
        unsafe { Self::borrowing(work) }
    }

    /// Like [`new`](Self::new), and erases the work's lifetime too.
    ///
    /// # Safety
    ///
    /// The task must be run, abandoned or dropped while all that the work borrows is still alive.
    #[inline(always)]
    pub(crate) unsafe fn borrowing<W: Work>(work: W) -> Self {
        if size_of::<W>() <= BYTES {
            Self::in_place(work)
        } else if Recycled::<W>::FITS {
            Self::in_place(Recycled::new(work))
        } else {
            Self::in_place(Box::new(work))
        }
    }

    #[inline(always)]
    fn in_place<W: Work>(work: W) -> Self {
        assert!(size_of::<W>() <= BYTES);
        let vtable = &const {
            VTable {
                task_type: TaskType { kind: W::KIND, name: W::name },
                group: group::<W>,
                run: run::<W>,
                abandon: abandon::<W>,
                drop: discard::<W>,
            }
        };
        let mut bytes = MaybeUninit::<[u8; BYTES]>::uninit();
        // SAFETY: the `W` fits, by the assertion, and needs no alignment (2). This makes (1) true.
        unsafe { bytes.as_mut_ptr().cast::<W>().write_unaligned(work) };
        Self { vtable, bytes }
    }

    #[inline]
    pub(crate) fn task_type(&self) -> &'static TaskType {
        &self.vtable.task_type
    }

    #[inline]
    pub(crate) fn kind(&self) -> Kind {
        self.task_type().kind
    }

    pub(crate) fn group(&mut self) -> usize {
        // SAFETY: the bytes hold the vtable's `W` (1), and `group` leaves it there.
        unsafe { (self.vtable.group)(self.work()) }
    }

    #[inline(always)]
    pub(crate) fn run(self, ending: &mut Ending) -> Outcome {
        Self::run_from(&mut Some(self), ending)
    }

    /// Runs the task that `holder` has, and leaves `None`. Moving a task that has just been written
    /// would stall the processor for longer than a tiny task takes.
    #[inline(always)]
    pub(crate) fn run_from(holder: &mut Option<Self>, ending: &mut Ending) -> Outcome {
        struct Forget<'a>(&'a mut Option<Task>);
        impl Drop for Forget<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                std::mem::forget(self.0.take());
            }
        }
        let holder = Forget(holder);
        let slot = holder.0.as_mut().expect("there is a task to run");
        // SAFETY: the bytes hold the vtable's `W` (1), and the slot is forgotten (3).
        unsafe { (slot.vtable.run)(slot.work(), ending) }
    }

    #[inline]
    pub(crate) fn abandon(self, why: Lost) -> Option<Notice> {
        let mut slot = ManuallyDrop::new(self);
        // SAFETY: the bytes hold the vtable's `W` (1), and the slot is forgotten (3).
        unsafe { (slot.vtable.abandon)(slot.work(), why) }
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

unsafe fn group<W: Work>(work: *mut u8) -> usize {
    // SAFETY: `work` points to a `W` (1), read without alignment (2). It is moved back below, with
    // no unwinding in between.
    let moved = unsafe { work.cast::<W>().read_unaligned() };
    let group = contain(|| moved.group()).unwrap_or(0);
    // SAFETY: this is where the `W` came from, which restores (1).
    unsafe { work.cast::<W>().write_unaligned(moved) };
    group
}

unsafe fn run<W: Work>(work: *mut u8, ending: &mut Ending) -> Outcome {
    // SAFETY: `work` points to a `W` (1) that is ours to take (3), read without alignment (2).
    let work = unsafe { work.cast::<W>().read_unaligned() };
    contain(|| work.run(ending)).unwrap_or(Outcome::Panicked)
}

unsafe fn abandon<W: Work>(work: *mut u8, why: Lost) -> Option<Notice> {
    // SAFETY: `work` points to a `W` (1) that is ours to take (3), read without alignment (2).
    let work = unsafe { work.cast::<W>().read_unaligned() };
    contain(|| work.abandon(why)).ok().flatten()
}

unsafe fn discard<W: Work>(work: *mut u8) {
    // SAFETY: `work` points to a `W` (1) that is ours to take (3), read without alignment (2).
    let work = unsafe { work.cast::<W>().read_unaligned() };
    let _ = contain(|| drop(work));
}
