//! Sweeps, on the timer: they expire tasks at `queue_timeout`, and free what a burst left behind.
//!
//! One sweep at most is planned, for the oldest task, and it plans the next. When it finds no task it
//! leaves that to the next submitter. The planner sets `awaits_a_task` and, after a `SeqCst` fence,
//! looks at the queue. A submitter's push and its look at that flag are `SeqCst` too, so at least
//! one of them sees the other.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use super::Executor;
use super::removal::Doomed;
use crate::stats::{Stamp, now};
use crate::task::{Claim, Lost};
use crate::util::sync::{Mutex, fence, lock};
use crate::wait::{after, timer::Alarm};

/// How often a queue that has swollen is looked at, in nanoseconds. Shrinking it at every ebb of a
/// flood would cost more than the tasks.
const TRIM_AFTER: u64 = 250_000_000;

#[derive(Default)]
pub(super) struct Expiry {
    /// In nanoseconds; zero is none.
    timeout: AtomicU64,
    /// When there began to be a timeout. Tasks with no time of their own count as queued then.
    since: AtomicU64,
    /// There is a timeout, and a sweep is not planned yet.
    awaits_a_task: AtomicBool,
    next: Mutex<Option<Alarm>>,
}

impl Expiry {
    /// For the holder of the pool's lock, who then [plans a sweep](Executor::plan_sweep).
    pub(super) fn set_timeout(&self, timeout: Option<Duration>) {
        if self.timeout().is_none() {
            self.since.store(now(), SeqCst);
        }
        let nanos = timeout.map_or(0, |timeout| timeout.as_nanos().try_into().unwrap_or(u64::MAX));
        self.timeout.store(nanos, SeqCst);
    }

    /// In nanoseconds. Whoever sees a timeout also sees `since`.
    #[inline]
    pub(super) fn timeout(&self) -> Option<u64> {
        Some(self.timeout.load(SeqCst)).filter(|&nanos| nanos > 0)
    }

    /// Gives a time to a task that needs one.
    #[inline(always)]
    pub(super) fn stamp(&self, stamp: Stamp) -> Stamp {
        if self.timeout().is_some() && stamp == Stamp::NONE {
            Stamp::unrecorded(now())
        } else {
            stamp
        }
    }

    #[inline(always)]
    pub(super) fn awaits_a_task(&self) -> bool {
        self.awaits_a_task.load(SeqCst)
    }

    /// When a task counts as queued, if it has a time or needs one.
    #[inline(always)]
    pub(super) fn queued_at(&self, stamp: Stamp) -> Option<u64> {
        stamp.time().or_else(|| self.timeout().map(|_| self.since.load(Relaxed)))
    }

    /// How long a task has left, in nanoseconds, if there is a timeout.
    fn time_left(&self, stamp: Stamp) -> Option<u64> {
        let timeout = self.timeout()?;
        Some(self.queued_at(stamp)?.saturating_add(timeout).saturating_sub(now()))
    }
}

impl Executor {
    /// Plans the next sweep afresh. With no timer, tasks expire when a worker reaches them.
    #[cold]
    pub(super) fn plan_sweep(&self) {
        self.replace_sweep(&mut lock(&self.expiry.next));
    }

    /// For a submitter that saw `awaits_a_task`, which may only have been another's planning.
    #[cold]
    pub(super) fn ensure_sweep(&self) {
        let mut next = lock(&self.expiry.next);
        if self.expiry.awaits_a_task() {
            self.replace_sweep(&mut next);
        }
    }

    fn replace_sweep(&self, next: &mut Option<Alarm>) {
        let Self { expiry, queue, .. } = self;
        let timeout = expiry.timeout();
        expiry.awaits_a_task.store(timeout.is_some(), SeqCst);
        fence(SeqCst);
        let expires_in = timeout.and_then(|_| expiry.time_left(queue.oldest_stamp()?));
        // No later than a task that is queued from now on could expire.
        let trim_in = queue.is_swollen().then_some(TRIM_AFTER.min(timeout.unwrap_or(u64::MAX)));
        let due_in = expires_in.into_iter().chain(trim_in).min();
        let executor = self.me.clone();
        let sweep = move || _ = executor.upgrade().inspect(|executor| executor.sweep());
        *next = due_in.and_then(|nanos| Alarm::set(after(Duration::from_nanos(nanos))?, sweep));
        if next.is_some() {
            expiry.awaits_a_task.store(false, SeqCst);
        }
    }

    fn sweep(&self) {
        self.queue.trim();
        let is_late = |stamp| self.expiry.time_left(stamp) == Some(0);
        // No more than are there now, so that a stream of late tasks cannot keep the timer.
        for _ in 0..self.queue.len() {
            let Some(mut entry) = self.queue.pop_if(is_late) else { break };
            let claim = self.claim(&mut entry);
            let mut expired = Doomed::nobody(self);
            if claim == Claim::Live {
                expired.hold(entry.task, Lost::Expired);
            }
            if claim != (Claim::Dead { holds_place: false }) {
                self.free_unused_place();
            }
        }
        self.plan_sweep();
    }
}
