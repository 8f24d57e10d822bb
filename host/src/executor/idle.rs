//! Workers with nothing to do, and how they are woken.
//!
//! An idle worker is *searching* (polling the queue, or woken and about to) or *asleep*. The rule:
//! while a task is queued and a worker is asleep, some worker is searching. So a submitter wakes a
//! worker only if none is searching, which under load is seldom.
//!
//! | Who | Writes | Then reads | And so |
//! |---|---|---|---|
//! | submitter | the queue | these counts | wakes one, if none searches |
//! | searcher going to sleep | these counts | the queue | stays up, if a task is there |
//! | searcher that stops | these counts | the queue | wakes one, if it was the last and a task is there |
//!
//! A submitter's write and read are `SeqCst`, and a searcher has a `SeqCst` fence between its own, so
//! at least one of them sees the other's write. What a searcher sees may be an unfinished push, which
//! it waits for. One that stops passes the duty on *before* it runs its task, which may never end.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::Instant;

use crossbeam::utils::CachePadded;

use crate::util::sync::{AtomicBool, AtomicU64, Mutex, fence, lock, park_until, thread};

/// How many workers are searching and how many are asleep.
#[derive(Clone, Copy)]
struct Counts(u64);

impl Counts {
    const SEARCHER: u64 = 1;
    const SLEEPER: u64 = 1 << 32;
    /// Added when a searcher falls asleep, and subtracted when it wakes.
    const DOZE: u64 = Self::SLEEPER - Self::SEARCHER;

    #[inline]
    fn searching(self) -> u64 {
        self.0 % Self::SLEEPER
    }

    #[inline]
    fn all_asleep(self) -> bool {
        self.searching() == 0 && self.0 >= Self::SLEEPER
    }
}

/// How one worker is woken.
pub(super) struct Sleeper {
    thread: thread::Thread,
    /// Released by the waker and acquired by `sleep`.
    woken: AtomicBool,
}

impl Sleeper {
    pub(super) fn for_this_thread() -> Arc<Self> {
        Arc::new(Self { thread: thread::current(), woken: AtomicBool::new(false) })
    }

    /// Returns whether it was woken before the deadline.
    pub(super) fn sleep(&self, deadline: Option<Instant>) -> bool {
        while !self.woken.load(Acquire) {
            if !park_until(deadline) {
                return false;
            }
        }
        true
    }
}

#[derive(Default)]
pub(super) struct Idle {
    counts: CachePadded<AtomicU64>,
    /// Woken newest first, so that spare workers stay idle long enough to retire.
    sleepers: CachePadded<Mutex<VecDeque<Arc<Sleeper>>>>,
}

impl Idle {
    /// Call after queueing a task. The queue ends each change with a `SeqCst` write or fence.
    #[inline(always)]
    pub(super) fn announce_task(&self) {
        if Counts(self.counts.load(SeqCst)).all_asleep() {
            self.wake_one_if(Counts::all_asleep);
        }
    }

    pub(super) fn is_nobody_asleep(&self) -> bool {
        self.counts().0 < Counts::SLEEPER
    }

    /// Returns how many others are searching.
    pub(super) fn start_searching(&self) -> u64 {
        Counts(self.counts.fetch_add(Counts::SEARCHER, Relaxed)).searching()
    }

    pub(super) fn stop_searching(&self, queue_is_empty: impl FnOnce() -> bool) {
        if Counts(self.counts.fetch_sub(Counts::SEARCHER, Relaxed) - Counts::SEARCHER).all_asleep()
        {
            fence(SeqCst);
            if !queue_is_empty() {
                self.wake_one_if(Counts::all_asleep);
            }
        }
    }

    /// Turns a searcher into a sleeper. It must then look at the queue before it sleeps.
    pub(super) fn lie_down(&self, sleeper: &Arc<Sleeper>) {
        let mut sleepers = lock(&self.sleepers);
        sleeper.woken.store(false, Relaxed);
        sleepers.push_back(Arc::clone(sleeper));
        self.counts.fetch_add(Counts::DOZE, Relaxed);
        drop(sleepers);
        fence(SeqCst);
    }

    /// Turns a sleeper into a searcher, unless its waker has.
    pub(super) fn get_up(&self, sleeper: &Arc<Sleeper>) {
        if sleeper.woken.load(Acquire) {
            return;
        }
        let mut sleepers = lock(&self.sleepers);
        if let Some(at) = sleepers.iter().rposition(|other| Arc::ptr_eq(other, sleeper)) {
            sleepers.remove(at);
            self.counts.fetch_sub(Counts::DOZE, Relaxed);
        }
    }

    /// Has one sleeper look again at whether it should retire.
    pub(super) fn wake_one(&self) {
        self.wake_one_if(|_| true);
    }

    /// Has every sleeper look again at whether it should retire.
    pub(super) fn wake_all(&self) {
        let mut sleepers = lock(&self.sleepers);
        let woken = std::mem::take(&mut *sleepers);
        woken.iter().for_each(|sleeper| self.mark_woken(sleeper));
        drop(sleepers);
        woken.iter().for_each(|sleeper| sleeper.thread.unpark());
    }

    #[cold]
    fn wake_one_if(&self, needed: fn(Counts) -> bool) {
        let mut sleepers = lock(&self.sleepers);
        if let Some(sleeper) = sleepers.pop_back_if(|_| needed(self.counts())) {
            self.mark_woken(&sleeper);
            drop(sleepers);
            sleeper.thread.unpark();
        }
    }

    fn mark_woken(&self, sleeper: &Sleeper) {
        self.counts.fetch_sub(Counts::DOZE, Relaxed);
        sleeper.woken.store(true, Release);
    }

    #[inline]
    fn counts(&self) -> Counts {
        Counts(self.counts.load(Relaxed))
    }
}
