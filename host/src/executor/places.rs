//! How many tasks the pool holds, as counters that only rise.
//!
//! A *place* is room for one task, running or queued. Places are taken under the pool's lock. The
//! workers of a plain queue free them under the lock of its [outgoing](Outgoing) half instead, on a
//! cache line of their own. An old reading of that count can only understate the room, and so is
//! safe to admit by.
//!
//! While callers wait for room, some worker has to take the pool's lock and serve them. The lock's
//! holder sets `serve_at` to the count at which that is due, and then reads the count. A worker
//! raises the count, and then reads `serve_at`. Both write under the outgoing half's lock, so one
//! sees the other. The first worker to see it claims the duty, and the others carry on.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crossbeam::utils::CachePadded;

use super::queue::{Outgoing, OutgoingGuard};
use crate::util::sync::{AtomicBool, AtomicU64};

/// A count that is never reached.
pub(super) const NOT_DUE: u64 = u64::MAX;

/// Written under the pool's lock.
#[derive(Default)]
struct PoolLine {
    taken: std::sync::atomic::AtomicU64,
    freed: std::sync::atomic::AtomicU64,
}

/// Written under the outgoing half's lock.
struct WorkersLine {
    freed: AtomicU64,
    /// A value of the `freed` beside it.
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
    pool: CachePadded<PoolLine>,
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
        Self { pool: CachePadded::default(), workers: workers.into(), published: published.into() }
    }

    /// For the lock's holder.
    #[inline(always)]
    pub(super) fn take(&self) {
        self.pool.taken.store(self.pool.taken.load(Relaxed) + 1, Relaxed);
    }

    /// For a worker. Returns whether it must now take the pool's lock, which serves the waiters.
    #[inline(always)]
    #[must_use]
    pub(super) fn free(&self, _: &OutgoingGuard<'_>) -> bool {
        let freed = self.workers.freed.load(Relaxed) + 1;
        self.workers.freed.store(freed, Release);
        let is_due = freed >= self.workers.serve_at.load(Relaxed);
        if is_due {
            self.workers.serve_at.store(NOT_DUE, Relaxed);
        }
        is_due
    }

    /// For the lock's holder, who serves the waiters anyway before it lets go.
    pub(super) fn free_under_lock(&self) {
        self.pool.freed.store(self.pool.freed.load(Relaxed) + 1, Release);
    }

    /// For the lock's holder. Returns `false` if that many have been freed already.
    pub(super) fn serve_at(&self, freed: u64, outgoing: &Outgoing) -> bool {
        let by_workers = match freed {
            NOT_DUE => NOT_DUE,
            _ => freed.saturating_sub(self.pool.freed.load(Relaxed)),
        };
        // If a worker has just claimed this very count, it is on its way to the lock.
        if self.workers.serve_at.load(Relaxed) != by_workers {
            let _outgoing = outgoing.lock();
            self.workers.serve_at.store(by_workers, Relaxed);
        }
        self.freed() < freed
    }

    /// It acquires what both kinds of `free` release.
    #[inline]
    pub(super) fn freed(&self) -> u64 {
        self.workers.freed.load(Acquire) + self.pool.freed.load(Acquire)
    }

    /// How many places are taken now. Without the lock, it is an estimate.
    #[inline]
    pub(super) fn held(&self) -> usize {
        self.held_at(self.freed())
    }

    #[inline]
    pub(super) fn held_at(&self, freed: u64) -> usize {
        self.pool.taken.load(Relaxed).saturating_sub(freed) as usize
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
