//! The queue of a pool with one lane, in two halves, so that submitters and workers seldom meet.
//!
//! Submitters push to the *incoming* half, under the pool's lock. Workers pop from the *outgoing*
//! half, under a lock of its own. A worker that finds that half empty takes the pool's lock and
//! swaps the two. So the longer the queue, the less often a worker disturbs the submitters.
//!
//! Everything outgoing is older than everything incoming, and tasks become outgoing only under the
//! pool's lock. The pool's lock is taken first.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam::utils::CachePadded;

use super::entry::{Entry, Header, TaskDeque};
use crate::task::Task;
use crate::wait::{HotGuard, HotMutex};

/// How many tasks each half has room for at first, and how many it keeps room for once it has grown.
const FIRST_ROOM: usize = 16;
const KEPT_ROOM: usize = 2048;

/// The workers' half. It stays, empty, in a pool that has moved to lanes.
#[derive(Clone)]
pub(crate) struct Outgoing(Arc<CachePadded<SharedHalf>>);

struct SharedHalf {
    /// The length of `tasks`, for those who must not wait behind a worker that is off its core.
    len: AtomicUsize,
    tasks: HotMutex<TaskDeque>,
}

pub(crate) struct OutgoingGuard<'a> {
    len: &'a AtomicUsize,
    tasks: HotGuard<'a, TaskDeque>,
}

impl Outgoing {
    pub(crate) fn new() -> Self {
        let tasks = HotMutex::new(TaskDeque::with_capacity(FIRST_ROOM));
        Self(Arc::new(SharedHalf { len: AtomicUsize::new(0), tasks }.into()))
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> OutgoingGuard<'_> {
        OutgoingGuard { len: &self.0.len, tasks: self.0.tasks.lock() }
    }
}

impl OutgoingGuard<'_> {
    #[inline(always)]
    pub(crate) fn pop_into(&mut self, header: &mut Header, task: &mut Option<Task>) {
        self.tasks.pop_into(header, task);
    }
}

impl Drop for OutgoingGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.len.store(self.tasks.len(), Relaxed);
    }
}

pub(crate) struct Fifo {
    incoming: TaskDeque,
    outgoing: Outgoing,
}

impl Fifo {
    pub(crate) fn new(outgoing: Outgoing) -> Self {
        Self { incoming: TaskDeque::with_capacity(FIRST_ROOM), outgoing }
    }

    /// Returns how many tasks are queued, at the least.
    #[inline(always)]
    pub(crate) fn push(&mut self, header: Header, make: impl FnOnce() -> Task) -> usize {
        self.incoming.push(header, make);
        self.incoming.len()
    }

    /// Takes the oldest task, if there is one, and returns how many are left.
    pub(crate) fn pop_into(&mut self, header: &mut Header, task: &mut Option<Task>) -> usize {
        let outgoing = &mut self.outgoing.lock().tasks;
        if outgoing.is_empty() {
            std::mem::swap(&mut **outgoing, &mut self.incoming);
        }
        outgoing.pop_into(header, task);
        outgoing.len() + self.incoming.len()
    }

    pub(crate) fn len(&self) -> usize {
        self.outgoing.0.len.load(Relaxed) + self.incoming.len()
    }

    pub(crate) fn remove(&mut self, number: u64) -> Option<Entry> {
        self.incoming.remove(number).or_else(|| self.outgoing.lock().tasks.remove(number))
    }

    pub(crate) fn remove_first(&mut self, wanted: impl Fn(&Task) -> bool) -> Option<Entry> {
        let older = self.outgoing.lock().tasks.remove_first(&wanted);
        older.or_else(|| self.incoming.remove_first(wanted))
    }

    /// Shows `visit` each task that is numbered `first` or higher.
    pub(crate) fn visit(&mut self, first: u64, mut visit: impl FnMut(&Header, &mut Task)) {
        let outgoing = &mut self.outgoing.lock().tasks;
        let tasks = outgoing.iter_from(first).chain(self.incoming.iter_from(first));
        tasks.for_each(|(header, task)| visit(header, task));
    }

    /// Takes out every task, oldest first, in one step as far as workers can tell.
    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Entry> + use<> {
        let mut outgoing = std::mem::take(&mut *self.outgoing.lock().tasks);
        let mut incoming = std::mem::take(&mut self.incoming);
        std::iter::from_fn(move || outgoing.pop().or_else(|| incoming.pop()))
    }

    pub(crate) fn trim(&mut self) {
        self.incoming.trim(KEPT_ROOM);
        self.outgoing.lock().tasks.trim(KEPT_ROOM);
    }
}
