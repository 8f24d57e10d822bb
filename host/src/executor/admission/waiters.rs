//! The callers that are waiting for room, in order within each lane.
//!
//! A waiter is *urgent* if it wants the first free place. A blocked thread first *naps* instead: a
//! free place is kept for it, but it is woken only once there is a batch of them, since a wake-up
//! for each place would cost more than short tasks do. It turns urgent when its nap ends.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;

use super::{Reservation, Ticket};
use crate::executor::queue::LaneId;
use crate::executor::request::Refusal;
use crate::task::Kind;

/// A waiter's lane, and its number in order of arrival.
pub(crate) type WaiterId = (LaneId, u64);

pub(crate) struct Waiter {
    pub(crate) ticket: Ticket,
    /// How many free places are worth waking it for; 1 is urgent.
    pub(crate) batch: usize,
    pub(crate) waker: Option<Waker>,
}

#[derive(Default)]
pub(crate) struct Waiters {
    waiting: BTreeMap<WaiterId, Waiter>,
    /// The first waiter of each lane, by its number.
    firsts: BTreeSet<(u64, LaneId)>,
    /// How many lanes of each label have waiters.
    lanes_by_label: BTreeMap<u16, usize>,
    /// Answers that their waiters have not collected.
    answers: BTreeMap<WaiterId, Result<Reservation, Refusal>>,
    arrivals: u64,
    urgent: usize,
    /// The count of freed places at which the first waiter's batch is expected.
    pub(crate) batch_due_at: u64,
    /// How many callers have joined and not yet left. The replay of stored jobs is not one.
    pub(crate) callers: usize,
}

impl Waiters {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.waiting.len()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    #[inline]
    pub(crate) fn has_urgent(&self) -> bool {
        self.urgent > 0
    }

    /// How many labels have waiters.
    pub(crate) fn labels(&self) -> usize {
        self.lanes_by_label.len()
    }

    pub(crate) fn add(&mut self, waiter: Waiter) -> WaiterId {
        self.arrivals += 1;
        let id = (waiter.ticket.lane, self.arrivals);
        if self.first_in(id.0).is_none() {
            self.firsts.insert((id.1, id.0));
            *self.lanes_by_label.entry(id.0.label).or_default() += 1;
        }
        self.urgent += usize::from(waiter.batch == 1);
        self.waiting.insert(id, waiter);
        id
    }

    pub(crate) fn remove(&mut self, id: WaiterId) -> Option<Waiter> {
        let waiter = self.waiting.remove(&id)?;
        self.urgent -= usize::from(waiter.batch == 1);
        if self.firsts.remove(&(id.1, id.0)) {
            match (self.first_in(id.0), self.lanes_by_label.entry(id.0.label)) {
                (Some((lane, number)), _) => _ = self.firsts.insert((number, lane)),
                (None, Entry::Occupied(lanes)) if *lanes.get() == 1 => _ = lanes.remove(),
                (None, lanes) => _ = lanes.and_modify(|count| *count -= 1),
            }
        }
        Some(waiter)
    }

    pub(crate) fn first_in(&self, lane: LaneId) -> Option<WaiterId> {
        self.waiting.range((lane, 0)..=(lane, u64::MAX)).next().map(|(id, _)| *id)
    }

    /// The earliest waiter after number `after` that is first in its lane.
    pub(crate) fn next_first(&self, after: u64) -> Option<(WaiterId, &Waiter)> {
        let &(number, lane) = self.firsts.range((after + 1, LaneId::PLAIN)..).next()?;
        Some(((lane, number), &self.waiting[&(lane, number)]))
    }

    pub(crate) fn get_mut(&mut self, id: WaiterId) -> Option<&mut Waiter> {
        self.waiting.get_mut(&id)
    }

    pub(crate) fn make_urgent(&mut self, id: WaiterId) {
        if let Some(waiter) = self.waiting.get_mut(&id) {
            self.urgent += usize::from(std::mem::replace(&mut waiter.batch, 1) != 1);
        }
    }

    pub(crate) fn leave_answer(&mut self, id: WaiterId, answer: Result<Reservation, Refusal>) {
        self.answers.insert(id, answer);
    }

    pub(crate) fn take_answer(&mut self, id: WaiterId) -> Option<Result<Reservation, Refusal>> {
        self.answers.remove(&id)
    }

    /// Takes back the places that have not been collected, unless they are a batch's and it
    /// `spares_batches`.
    pub(crate) fn take_back_answers(&mut self, spares_batches: bool) -> Vec<Reservation> {
        let is_spared = |answer: &Result<Reservation, Refusal>| {
            spares_batches && answer.as_ref().is_ok_and(|it| it.ticket.kind == Kind::Batch)
        };
        self.answers
            .extract_if(.., |_, answer| !is_spared(answer))
            .filter_map(|(_, answer)| answer.ok())
            .collect()
    }
}
