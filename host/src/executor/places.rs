//! How many tasks the pool holds, as two counters that only rise.
//!
//! A *place* is room for one task, running or queued. Places are taken under the pool's lock. They
//! are freed without it, on a cache line of the workers' own, so an old reading of `freed` can only
//! understate the room and is safe to admit by.
//!
//! While callers wait for room, some worker has to take the lock and serve them. The lock's holder
//! stores the count at which that is due in `serve_at`, and then reads `freed`. A worker raises
//! `freed`, and then reads `serve_at`. All four are `SeqCst`, so at least one sees the other. The
//! first worker to see it claims the duty, and the others carry on without the lock.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use crossbeam::utils::CachePadded;

use crate::util::sync::{AtomicBool, AtomicU64, after_seq_cst_write};

/// A count that is never reached.
pub(super) const NOT_DUE: u64 = u64::MAX;

struct WorkersLine {
    freed: AtomicU64,
    serve_at: AtomicU64,
}

/// What the lock's holder tells those who do not take it. It seldom changes.
struct Published {
    /// The value of `freed` at which a plain task was refused, if nothing has changed since.
    full_at: AtomicU64,
    needs_lock: AtomicBool,
    is_closed: AtomicBool,
    threads: AtomicUsize,
    queue_capacity: AtomicUsize,
    can_grow: std::sync::atomic::AtomicBool,
}

/// The same, as plain values.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Sizes {
    pub(super) threads: usize,
    pub(super) queue_capacity: usize,
    pub(super) can_grow: bool,
    pub(super) needs_lock: bool,
    pub(super) is_closed: bool,
}

pub(super) struct Places {
    taken: CachePadded<std::sync::atomic::AtomicU64>,
    workers: CachePadded<WorkersLine>,
    published: CachePadded<Published>,
}

impl Places {
    pub(super) fn new() -> Self {
        let workers = WorkersLine { freed: AtomicU64::new(0), serve_at: AtomicU64::new(NOT_DUE) };
        let published = Published {
            full_at: AtomicU64::new(NOT_DUE),
            needs_lock: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            threads: AtomicUsize::new(0),
            queue_capacity: AtomicUsize::new(0),
            can_grow: false.into(),
        };
        Self { taken: CachePadded::default(), workers: workers.into(), published: published.into() }
    }

    /// For the lock's holder.
    #[inline(always)]
    pub(super) fn take(&self) {
        self.taken.store(self.taken.load(Relaxed) + 1, Relaxed);
    }

    /// Returns whether the caller must now take the lock, which serves the waiters.
    #[inline(always)]
    #[must_use]
    pub(super) fn free(&self) -> bool {
        let freed = self.workers.freed.fetch_add(1, SeqCst) + 1;
        after_seq_cst_write();
        freed >= self.workers.serve_at.load(SeqCst)
            && self.workers.serve_at.swap(NOT_DUE, SeqCst) != NOT_DUE
    }

    /// For the lock's holder, who serves the waiters anyway before it lets go.
    pub(super) fn free_under_lock(&self) {
        self.workers.freed.fetch_add(1, SeqCst);
    }

    /// For the lock's holder. Returns `false` if that many have been freed already.
    pub(super) fn serve_at(&self, freed: u64) -> bool {
        self.workers.serve_at.store(freed, SeqCst);
        after_seq_cst_write();
        self.freed() < freed
    }

    #[inline]
    pub(super) fn freed(&self) -> u64 {
        self.workers.freed.load(SeqCst)
    }

    /// How many places are taken now. Without the lock, it is an estimate.
    #[inline]
    pub(super) fn held(&self) -> usize {
        self.held_at(self.freed())
    }

    #[inline]
    pub(super) fn held_at(&self, freed: u64) -> usize {
        self.taken.load(Relaxed).saturating_sub(freed) as usize
    }

    /// For the lock's holder: lets callers be refused without the lock, until a place is freed.
    pub(super) fn mark_full(&self, freed: Option<u64>) {
        let full_at = freed.unwrap_or(NOT_DUE);
        if self.published.full_at.load(Relaxed) != full_at {
            self.published.full_at.store(full_at, SeqCst);
        }
    }

    #[inline(always)]
    pub(super) fn is_still_full(&self) -> bool {
        let full_at = self.published.full_at.load(SeqCst);
        full_at != NOT_DUE && full_at == self.freed()
    }

    /// For the lock's holder.
    pub(super) fn publish(&self, sizes: Sizes) {
        let published = &self.published;
        published.threads.store(sizes.threads, Relaxed);
        published.queue_capacity.store(sizes.queue_capacity, Relaxed);
        published.can_grow.store(sizes.can_grow, Relaxed);
        published.needs_lock.store(sizes.needs_lock, Relaxed);
        published.is_closed.store(sizes.is_closed, SeqCst);
    }

    /// Whether a worker must end its task under the lock, as there are lanes or surplus threads.
    #[inline(always)]
    pub(super) fn needs_lock(&self) -> bool {
        self.published.needs_lock.load(Relaxed)
    }

    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.published.is_closed.load(Acquire)
    }

    pub(super) fn threads(&self) -> usize {
        self.published.threads.load(Relaxed)
    }

    pub(super) fn queue_capacity(&self) -> usize {
        self.published.queue_capacity.load(Relaxed)
    }

    pub(super) fn are_all_taken(&self) -> bool {
        !self.published.can_grow.load(Relaxed)
            && self.held() >= self.threads() + self.queue_capacity()
    }
}
