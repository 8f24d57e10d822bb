//! Queued tasks in order, any of which can be taken out by its number.
//!
//! A task that is taken from the middle leaves a gap, as closing it would move half the queue. Gaps
//! at either end are dropped at once, and the others once they outnumber the tasks.

use std::collections::VecDeque;

use super::entry::{Entry, Header};
use crate::task::Task;
use crate::util::prefetch::prefetch;

/// How many gaps are not worth closing.
const FEW_GAPS: usize = 32;
/// How many slots ahead memory is asked for. That many tiny tasks take as long as a cache miss.
const LOOK_AHEAD: usize = 12;

/// Numbers rise from front to back.
#[derive(Default)]
pub(crate) struct TaskDeque {
    slots: VecDeque<(Header, Option<Task>)>,
    gaps: usize,
}

impl TaskDeque {
    pub(super) fn with_capacity(capacity: usize) -> Self {
        Self { slots: VecDeque::with_capacity(capacity), gaps: 0 }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.slots.len() - self.gaps
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The task is made in its slot, since copying one that has just been written stalls the processor.
    #[inline(always)]
    pub(crate) fn push(&mut self, header: Header, make: impl FnOnce() -> Task) {
        let (_, slot) = self.slots.push_back_mut((header, None));
        // Forgetting the `None` spares the code that would drop a task.
        std::mem::forget(slot.replace(make()));
    }

    /// Has an empty deque fill its memory from the start, so that prefetching finds the next slots.
    pub(super) fn rewind(&mut self) {
        self.slots.clear();
    }

    /// Asks for the slot that will be pushed a little later, which another core has used last.
    #[inline(always)]
    pub(super) fn prefetch_back(&self) {
        self.slots.back().inspect(|slot| prefetch_ahead(*slot));
    }

    #[inline(always)]
    pub(super) fn prefetch_front(&self) {
        if self.slots.len() > LOOK_AHEAD {
            self.slots.front().inspect(|slot| prefetch_ahead(*slot));
        }
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<Entry> {
        let (header, task) = self.slots.pop_front()?;
        if self.gaps > 0 {
            self.drop_gaps();
        }
        Some(Entry { header, task: task.expect("there is no gap at the front") })
    }

    /// Like [`pop`](Self::pop), but the task is moved only once. `task` must be `None`.
    #[inline(always)]
    pub(super) fn pop_into(&mut self, header: &mut Header, task: &mut Option<Task>) {
        let Some(front) = self.slots.front_mut() else { return };
        *header = front.0;
        std::mem::swap(task, &mut front.1);
        std::mem::forget(self.slots.pop_front());
        if self.gaps > 0 {
            self.drop_gaps();
        }
    }

    pub(crate) fn remove(&mut self, number: u64) -> Option<Entry> {
        self.take(self.slots.binary_search_by_key(&number, |(header, _)| header.number).ok()?)
    }

    /// Takes out the oldest task that is `wanted`.
    pub(crate) fn remove_first(&mut self, wanted: impl Fn(&Task) -> bool) -> Option<Entry> {
        self.take(self.slots.iter().position(|(_, task)| task.as_ref().is_some_and(&wanted))?)
    }

    /// The tasks numbered `first` or higher, oldest first.
    pub(crate) fn iter_from(&mut self, first: u64) -> impl Iterator<Item = (&Header, &mut Task)> {
        let start = self.slots.partition_point(|(header, _)| header.number < first);
        self.slots.range_mut(start..).filter_map(|(header, task)| Some((&*header, task.as_mut()?)))
    }

    /// Frees memory, if little of it is in use. Room for `keep` tasks stays.
    pub(crate) fn trim(&mut self, keep: usize) {
        if self.slots.len() < self.slots.capacity() / 4 {
            self.slots.shrink_to((self.slots.len() * 2).max(keep));
        }
    }

    fn take(&mut self, index: usize) -> Option<Entry> {
        let (header, task) = &mut self.slots[index];
        let entry = Entry { header: *header, task: task.take()? };
        self.gaps += 1;
        self.drop_gaps();
        Some(entry)
    }

    #[cold]
    fn drop_gaps(&mut self) {
        let tasks = self.len();
        while self.slots.pop_front_if(|(_, task)| task.is_none()).is_some() {}
        while self.slots.pop_back_if(|(_, task)| task.is_none()).is_some() {}
        if self.slots.len() > 2 * tasks + FEW_GAPS {
            self.slots.retain(|(_, task)| task.is_some());
        }
        self.gaps = self.slots.len() - tasks;
    }
}

#[inline(always)]
fn prefetch_ahead<T>(slot: &T) {
    prefetch(std::ptr::from_ref(slot).addr() + LOOK_AHEAD * size_of::<T>(), size_of::<T>());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::Closure;

    #[test]
    fn it_keeps_order_and_few_gaps_through_random_removals() {
        let (mut deque, mut expected) = (TaskDeque::default(), VecDeque::new());
        let mut random = fastrand::Rng::with_seed(1);
        let number_of = |entry: Option<Entry>| entry.map(|entry| entry.header.number);
        for number in 0..20_000 {
            deque.push(Header::plain(number), || Task::new(Closure(|| ())));
            expected.push_back(number);
            match random.u8(..100) {
                0 => assert_eq!(number_of(deque.pop()), expected.pop_front()),
                1..98 => {
                    let removed = expected.remove(random.usize(..expected.len())).unwrap();
                    assert_eq!(number_of(deque.remove(removed)), Some(removed));
                    assert_eq!(number_of(deque.remove(removed)), None);
                }
                _ => {}
            }
            assert_eq!(deque.len(), expected.len());
            assert!(deque.slots.len() <= 2 * expected.len() + FEW_GAPS);
        }
    }
}
