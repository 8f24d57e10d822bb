//! The queue of a pool with one lane, in two halves, so that submitters and workers seldom meet.
//!
//! Submitters push to the *incoming* half, under the pool's lock. Workers pop from the *outgoing*
//! half, under a lock of its own. A worker that finds that half empty takes the pool's lock and
//! swaps the two. So the longer the queue, the less often a worker disturbs the submitters.
//!
//! Everything outgoing is older than everything incoming, and tasks become outgoing only under the
//! pool's lock. The pool's lock is taken first.

use std::sync::Arc;

use crossbeam::utils::CachePadded;

use super::deque::TaskDeque;
use super::entry::{Entry, Header};
use crate::task::Task;
use crate::wait::HotMutex;

/// How many tasks each half has room for at first, and how many it keeps room for once it has grown.
const FIRST_ROOM: usize = 16;
const KEPT_ROOM: usize = 2048;

/// The workers' half.
#[derive(Clone)]
pub(crate) struct Outgoing(Arc<CachePadded<HotMutex<TaskDeque>>>);

impl Outgoing {
    #[inline(always)]
    pub(crate) fn pop(&self) -> Option<Entry> {
        let mut outgoing = self.0.lock();
        outgoing.prefetch_front();
        outgoing.pop()
    }
}

pub(crate) struct Fifo {
    incoming: TaskDeque,
    outgoing: Outgoing,
}

impl Fifo {
    pub(crate) fn new() -> Self {
        let half = || TaskDeque::with_capacity(FIRST_ROOM);
        Self { incoming: half(), outgoing: Outgoing(Arc::new(HotMutex::new(half()).into())) }
    }

    pub(crate) fn outgoing(&self) -> Outgoing {
        self.outgoing.clone()
    }

    /// Returns how many tasks are queued, at the least.
    #[inline(always)]
    pub(crate) fn push(&mut self, make: impl FnOnce() -> Entry) -> usize {
        self.incoming.push(make);
        self.incoming.prefetch_back();
        self.incoming.len()
    }

    /// The oldest task, and how many are left.
    pub(crate) fn pop(&mut self) -> Option<(Entry, usize)> {
        let mut outgoing = self.outgoing.0.lock();
        if outgoing.is_empty() {
            if self.incoming.len() <= 1 {
                return Some((self.incoming.pop()?, 0));
            }
            outgoing.rewind();
            std::mem::swap(&mut *outgoing, &mut self.incoming);
        }
        Some((outgoing.pop()?, outgoing.len() + self.incoming.len()))
    }

    pub(crate) fn len(&self) -> usize {
        self.outgoing.0.lock().len() + self.incoming.len()
    }

    pub(crate) fn remove(&mut self, number: u64) -> Option<Entry> {
        self.incoming.remove(number).or_else(|| self.outgoing.0.lock().remove(number))
    }

    pub(crate) fn remove_first(&mut self, wanted: impl Fn(&Task) -> bool) -> Option<Entry> {
        let older = self.outgoing.0.lock().remove_first(&wanted);
        older.or_else(|| self.incoming.remove_first(wanted))
    }

    /// Shows `visit` each task that is numbered `first` or higher.
    pub(crate) fn visit(&mut self, first: u64, mut visit: impl FnMut(&Header, &mut Task)) {
        let mut outgoing = self.outgoing.0.lock();
        let tasks = outgoing.iter_from(first).chain(self.incoming.iter_from(first));
        tasks.for_each(|(header, task)| visit(header, task));
    }

    /// Takes out every task, oldest first, in one step as far as workers can tell.
    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Entry> + use<> {
        let mut outgoing = std::mem::take(&mut *self.outgoing.0.lock());
        let mut incoming = std::mem::take(&mut self.incoming);
        std::iter::from_fn(move || outgoing.pop().or_else(|| incoming.pop()))
    }

    pub(crate) fn trim(&mut self) {
        self.incoming.trim(KEPT_ROOM);
        self.outgoing.0.lock().trim(KEPT_ROOM);
    }
}
