//! A count of unfinished tasks, and those who wait for it to reach zero.
//!
//! A waiter raises `is_watched` and then reads the count. Whoever ends a task lowers the count and
//! then reads `is_watched`. All four are `SeqCst`, so at least one sees the other.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use super::latch::Latch;
use super::until::Mode;
use crate::util::poison::lock;

#[derive(Default)]
pub(crate) struct WaitGroup {
    unfinished: AtomicUsize,
    is_watched: AtomicBool,
    /// Whether a waiter would run a new task itself.
    has_helper: AtomicBool,
    /// Set, and taken away, when the waiters should look again.
    next_change: Mutex<Option<Arc<Latch>>>,
}

impl WaitGroup {
    #[inline]
    pub(crate) fn add_one(&self) {
        self.unfinished.fetch_add(1, SeqCst);
    }

    #[inline]
    pub(crate) fn finish_one(&self) {
        if self.unfinished.fetch_sub(1, SeqCst) == 1 && self.is_watched.load(SeqCst) {
            self.wake_waiters();
        }
    }

    /// Call once a new task is where a helper would find it. The lock that put it there orders this
    /// after the helper's last look, or else that look found the task.
    #[inline]
    pub(crate) fn announce_task(&self) {
        if self.has_helper.load(SeqCst) {
            self.wake_waiters();
        }
    }

    #[cold]
    fn wake_waiters(&self) {
        let mut next_change = lock(&self.next_change);
        self.is_watched.store(false, SeqCst);
        self.has_helper.store(false, SeqCst);
        let latch = next_change.take();
        drop(next_change);
        latch.inspect(|latch| latch.set());
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.unfinished.load(SeqCst) == 0
    }

    pub(crate) async fn wait(&self, mode: Mode) {
        while !self.is_finished() {
            let change = self.watch(false);
            if !self.is_finished() {
                change.wait(mode, None).await;
            }
        }
    }

    /// Blocks, but whenever there may be a task to run, calls `help`, which says if it ran any.
    pub(crate) fn wait_helping(&self, mut help: impl FnMut() -> bool) {
        while !self.is_finished() {
            if help() {
                continue;
            }
            let change = self.watch(true);
            if !self.is_finished() && !help() {
                super::drive(change.wait(Mode::Blocking, None));
            }
        }
    }

    fn watch(&self, helps: bool) -> Arc<Latch> {
        let mut next_change = lock(&self.next_change);
        self.is_watched.store(true, SeqCst);
        self.has_helper.fetch_or(helps, SeqCst);
        Arc::clone(next_change.get_or_insert_default())
    }
}
