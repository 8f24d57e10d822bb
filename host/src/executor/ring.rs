//! A fixed ring for many pushers and poppers, after Dmitry Vyukov's bounded queue.
//!
//! Unlike crossbeam's `ArrayQueue`, it gives each item a cache line of its own, fetches lines ahead
//! of their use, writes items in place, and can be polled without disturbing the pushers. Each item
//! also has a *note*, a number that can be read before the item is popped.
//!
//! Pushes and pops are numbered from 0, and number `n` uses cell `n % size`. A cell's `turn` says
//! what may happen to it next: push `n` while it is `vacant(n)`, and pop `n` while it is `filled(n)`.
//!
//! 1. Only the thread that moves `tail` from `n` makes push `n`, and only the one that moves `head`
//!    from `n` makes pop `n`. Each has seen its turn first, and nobody else can change that turn.
//! 2. Push `n` writes the item and then sets `filled(n)`. Pop `n` moves the item out and then sets
//!    `vacant(n + size)`. So a cell holds an item exactly while its turn is `filled`.
//! 3. Turns are stored with `Release` and loaded with `Acquire`, so each use of a cell sees the last.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crossbeam::utils::CachePadded;

use crate::util::prefetch::prefetch;
use crate::util::sync::{AtomicU64, UnsafeCell, after_seq_cst_write, thread};

/// How many cells ahead a pusher fetches.
const LOOK_AHEAD: u64 = 24;

const fn vacant(number: u64) -> u64 {
    2 * number
}

const fn filled(number: u64) -> u64 {
    2 * number + 1
}

#[repr(align(64))]
struct Cell<T> {
    turn: AtomicU64,
    note: AtomicU64,
    item: UnsafeCell<MaybeUninit<T>>,
}

pub(super) struct Ring<T> {
    cells: Box<[Cell<T>]>,
    /// The number of the next push.
    tail: CachePadded<AtomicU64>,
    /// The number of the next pop.
    head: CachePadded<AtomicU64>,
}

// SAFETY: items move between threads, and one thread at a time has each (1).
unsafe impl<T: Send> Sync for Ring<T> {}

impl<T> Ring<T> {
    pub(super) fn new(size: usize) -> Self {
        assert!(size.is_power_of_two());
        let cell = |number| Cell {
            turn: AtomicU64::new(vacant(number)),
            note: AtomicU64::new(0),
            item: UnsafeCell::new(MaybeUninit::uninit()),
        };
        let (tail, head) = Default::default();
        Self { cells: (0..size as u64).map(cell).collect(), tail, head }
    }

    /// Pushes what `make` gives, or gives `make` back if the next cell is still in use.
    ///
    /// Poppers wait for `make`, so it must be brief and must not panic. The push shows in
    /// [`len`](Self::len) through a `SeqCst` write.
    #[inline(always)]
    pub(super) fn push<F: FnOnce() -> T>(&self, note: u64, make: F) -> Result<(), F> {
        let Some((number, cell)) = self.take_turn(&self.tail, vacant, |_| true) else {
            return Err(make);
        };
        after_seq_cst_write();
        // SAFETY: this is push `number`, so the cell is ours (1), and empty (2, 3).
        cell.item.with_mut(|item| _ = unsafe { &mut *item }.write(make()));
        // Whoever acquires this note sees that the cell's last item was popped.
        cell.note.store(note, Release);
        cell.turn.store(filled(number), Release);
        self.fetch(number + LOOK_AHEAD);
        Ok(())
    }

    /// Gives the oldest item and its note to `consume`, unless its push is unfinished. Returning the item instead
    /// would cost a copy that stalls the processor.
    #[inline(always)]
    pub(super) fn poll<R>(&self, consume: impl FnOnce(T, u64) -> R) -> Option<R> {
        self.poll_if(|_| true, consume)
    }

    /// Like [`poll`](Self::poll), if the item's note is `wanted`. In a race it may miss the item.
    #[inline(always)]
    pub(super) fn poll_if<R>(
        &self,
        wanted: impl Fn(u64) -> bool,
        consume: impl FnOnce(T, u64) -> R,
    ) -> Option<R> {
        let mut note = 0;
        let (number, cell) = self.take_turn(&self.head, filled, |cell| {
            note = cell.note.load(Relaxed);
            wanted(note)
        })?;
        // SAFETY: this is pop `number`, so the cell is ours (1), and holds an item (2, 3).
        let item = cell.item.with_mut(|item| unsafe { (*item).assume_init_read() });
        cell.turn.store(vacant(number + self.cells.len() as u64), Release);
        Some(consume(item, note))
    }

    /// The oldest item and its note, which are waited for if their push is unfinished.
    #[inline]
    pub(super) fn pop(&self) -> Option<(T, u64)> {
        self.until_found_or_empty(|| self.poll(|item, note| (item, note)))
    }

    /// The note of the oldest item, which is waited for as in [`pop`](Self::pop).
    pub(super) fn first_note(&self) -> Option<u64> {
        self.until_found_or_empty(|| {
            let number = self.head.load(Relaxed);
            let cell = self.cell(number);
            let note = (cell.turn.load(Acquire) == filled(number)).then(|| cell.note.load(Acquire));
            note.filter(|_| self.head.load(Relaxed) == number)
        })
    }

    /// Whether `count` items seem to be ready. If so, they are on their way to this core.
    pub(super) fn fetch_if_ready(&self, count: u64) -> bool {
        let head = self.head.load(Relaxed);
        let last = head + count.saturating_sub(1);
        let ready = self.cell(last).turn.load(Relaxed) >= filled(last);
        if ready {
            (head..=last).for_each(|number| self.fetch(number));
        }
        ready
    }

    /// Unfinished pushes count.
    pub(super) fn len(&self) -> usize {
        let head = self.head.load(Acquire);
        self.tail.load(Acquire).saturating_sub(head) as usize
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn until_found_or_empty<R>(&self, look: impl Fn() -> Option<R>) -> Option<R> {
        loop {
            match look() {
                None if !self.is_empty() => thread::yield_now(),
                found => return found,
            }
        }
    }

    /// Takes the next number from `counter`, if its cell's turn has come and the cell is `wanted`.
    #[inline(always)]
    fn take_turn(
        &self,
        counter: &AtomicU64,
        turn: fn(u64) -> u64,
        mut wanted: impl FnMut(&Cell<T>) -> bool,
    ) -> Option<(u64, &Cell<T>)> {
        loop {
            let number = counter.load(Relaxed);
            let cell = self.cell(number);
            let found = cell.turn.load(Acquire);
            if found == turn(number) {
                wanted(cell).then_some(())?;
                if counter.compare_exchange(number, number + 1, SeqCst, Relaxed).is_ok() {
                    return Some((number, cell));
                }
            } else if found < turn(number) {
                return None;
            }
        }
    }

    #[inline(always)]
    fn cell(&self, number: u64) -> &Cell<T> {
        &self.cells[number as usize & (self.cells.len() - 1)]
    }

    #[inline(always)]
    fn fetch(&self, number: u64) {
        prefetch(std::ptr::from_ref(self.cell(number)).addr(), size_of::<Cell<T>>());
    }
}

impl<T> Drop for Ring<T> {
    fn drop(&mut self) {
        while self.poll(|item, _| drop(item)).is_some() {}
    }
}
