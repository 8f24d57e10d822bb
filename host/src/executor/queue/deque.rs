//! Items in order of arrival, any of which can be taken out by its number.
//!
//! An item that is taken from the middle leaves a gap, as closing it would move half the queue. Gaps
//! at either end are dropped at once, and the others once they outnumber the items.

use std::collections::VecDeque;

/// How many gaps are not worth closing.
const FEW_GAPS: usize = 32;

/// What stays in a slot when its item has gone. Numbers rise from front to back.
pub(crate) trait Numbered: Copy {
    fn number(&self) -> u64;
}

pub(crate) struct Deque<K, V> {
    slots: VecDeque<(K, Option<V>)>,
    gaps: usize,
}

impl<K: Numbered, V> Deque<K, V> {
    pub(crate) fn with_capacity(capacity: usize) -> Self {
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

    #[inline]
    pub(crate) fn first(&self) -> Option<(&K, &V)> {
        self.slots.front().and_then(|(key, item)| Some((key, item.as_ref()?)))
    }

    /// The item is made in its slot, since copying one that has just been written stalls the processor.
    #[inline(always)]
    pub(crate) fn push(&mut self, key: K, make: impl FnOnce() -> V) {
        let (_, slot) = self.slots.push_back_mut((key, None));
        // Forgetting the `None` spares the code that would drop an item.
        std::mem::forget(slot.replace(make()));
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<(K, V)> {
        let (key, item) = self.slots.pop_front()?;
        if self.gaps > 0 {
            self.drop_gaps();
        }
        Some((key, item.expect("there is no gap at the front")))
    }

    /// Like [`pop`](Self::pop), but the item is moved only once. `item` must be `None`.
    #[inline(always)]
    pub(crate) fn pop_into(&mut self, key: &mut K, item: &mut Option<V>) {
        debug_assert!(item.is_none());
        let Some(front) = self.slots.front_mut() else { return };
        *key = front.0;
        std::mem::swap(item, &mut front.1);
        std::mem::forget(self.slots.pop_front());
        if self.gaps > 0 {
            self.drop_gaps();
        }
    }

    #[inline]
    pub(crate) fn remove(&mut self, number: u64) -> Option<(K, V)> {
        if self.slots.front()?.0.number() == number {
            return self.pop();
        }
        self.take(self.slots.binary_search_by_key(&number, |(key, _)| key.number()).ok()?)
    }

    /// Takes out the oldest item that is `wanted`.
    pub(crate) fn remove_first(&mut self, wanted: impl Fn(&V) -> bool) -> Option<(K, V)> {
        self.take(self.slots.iter().position(|(_, item)| item.as_ref().is_some_and(&wanted))?)
    }

    /// The items numbered `first` or higher, oldest first.
    pub(crate) fn iter_from(&mut self, first: u64) -> impl Iterator<Item = (&K, &mut V)> {
        let start = self.slots.partition_point(|(key, _)| key.number() < first);
        self.slots.range_mut(start..).filter_map(|(key, item)| Some((&*key, item.as_mut()?)))
    }

    /// Frees memory, if little of it is in use. Room for `keep` items stays.
    pub(crate) fn trim(&mut self, keep: usize) {
        if self.slots.len() < self.slots.capacity() / 4 {
            self.slots.shrink_to((self.slots.len() * 2).max(keep));
        }
    }

    fn take(&mut self, index: usize) -> Option<(K, V)> {
        let (key, item) = &mut self.slots[index];
        let taken = (*key, item.take()?);
        self.gaps += 1;
        self.drop_gaps();
        Some(taken)
    }

    #[cold]
    fn drop_gaps(&mut self) {
        let items = self.len();
        while self.slots.pop_front_if(|(_, item)| item.is_none()).is_some() {}
        while self.slots.pop_back_if(|(_, item)| item.is_none()).is_some() {}
        if self.slots.len() > 2 * items + FEW_GAPS {
            self.slots.retain(|(_, item)| item.is_some());
        }
        self.gaps = self.slots.len() - items;
    }
}

impl<K: Numbered, V> Default for Deque<K, V> {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Numbered for u64 {
        fn number(&self) -> u64 {
            *self
        }
    }

    #[test]
    fn it_keeps_order_and_few_gaps_through_random_removals() {
        let (mut deque, mut expected) = (Deque::default(), VecDeque::new());
        let mut random = fastrand::Rng::with_seed(1);
        let number_of = |taken: Option<(u64, ())>| taken.map(|(number, ())| number);
        for number in 0..20_000 {
            deque.push(number, || ());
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
