//! Reading the load and the statistics.

use std::sync::atomic::Ordering::Relaxed;

use super::Executor;
use crate::stats::Stats;
use crate::util::sync::lock;

/// The sizes and the load, read without a lock, so each from its own moment.
pub(crate) struct Load {
    pub(crate) core_threads: usize,
    pub(crate) max_threads: usize,
    pub(crate) queue_capacity: usize,
    pub(crate) threads: usize,
    /// How many places are taken.
    pub(crate) tasks: usize,
    pub(crate) waiters: usize,
}

impl Executor {
    #[inline]
    pub(crate) fn load(&self) -> Load {
        let threads = self.sizes.threads.load(Relaxed);
        let queue_capacity = self.sizes.queue_capacity.load(Relaxed);
        let tasks = (threads + queue_capacity) as i64 - self.places.free();
        Load {
            core_threads: self.sizes.core_threads.load(Relaxed),
            max_threads: self.sizes.max_threads.load(Relaxed),
            queue_capacity,
            threads,
            tasks: tasks.try_into().unwrap_or(0),
            waiters: self.waiters.load(Relaxed),
        }
    }

    /// Whether a task submitted now would overflow.
    pub(crate) fn is_full(&self) -> bool {
        !self.places.taken().signs().can_grow && self.places.free() <= 0
    }

    pub(crate) fn stats(&self) -> Stats {
        let roster = lock(&self.roster);
        let desks = || roster.members.values().map(|member| &member.desk);
        desks().for_each(|desk| desk.hand_in_times(&self.tally));
        let mut stats = self.tally.snapshot();
        stats.completed += roster.completed_by_departed;
        stats.completed += desks().map(|desk| desk.completed.load(Relaxed)).sum::<u64>();
        let active = desks().filter(|desk| desk.busy.load(Relaxed)).count();
        let queued = self.queue.len().saturating_sub(self.dead.load(Relaxed));
        // A hand-off passes through the queue too. Beyond its capacity, that is what an entry is.
        let handed_off = queued
            .saturating_sub(roster.settings.queue_capacity)
            .min(roster.threads.saturating_sub(active));
        (stats.active, stats.queued) = (active + handed_off, queued - handed_off);
        (stats.threads, stats.peak_threads) = (roster.threads, roster.peak_threads);
        stats.waiting = roster.callers_in_line;
        stats.accepted += self.places.taken().count() - roster.taken_otherwise;
        stats.submitted =
            stats.accepted + stats.ran_on_caller + stats.stored + stats.discarded + stats.rejected;
        stats
    }
}
