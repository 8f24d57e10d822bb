//! Giving free places to the callers that wait for them.

use brimful_core::Reason;
use smallvec::SmallVec;

use super::{Ticket, find_place};
use crate::executor::lanes::room::Room;
use crate::executor::locked::Locked;
use crate::executor::places::NOT_DUE;
use crate::executor::request::Refusal;
use crate::executor::state::Queue;

/// Which waiters to serve, if there is room for them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Serve {
    /// The urgent ones, and a napper whose batch has come.
    Due,
    /// Also one napper, since a worker has run out of tasks and no batch is on its way.
    AtLeastOne,
    All,
}

/// Serves waiters, and arranges for a worker to come back when more are due.
pub(crate) fn serve_waiters(pool: &mut Locked<'_>, mut serve: Serve) {
    while !pool.waiters.is_empty() {
        let freed = pool.places().freed();
        if serve == Serve::All || pool.waiters.has_urgent() || pool.is_closed() {
            answer(pool, usize::MAX);
        } else if serve == Serve::AtLeastOne || freed >= pool.waiters.batch_due_at {
            // Other submitters may be using the room, and then the napper is better left asleep.
            let (batch, free) = (first_batch(pool), pool.free_places(freed));
            let is_answered =
                (serve == Serve::AtLeastOne || 2 * free >= batch) && answer(pool, 1) == 1;
            let more = if is_answered { first_batch(pool) } else { batch.saturating_sub(free) };
            pool.waiters.batch_due_at = freed + more.max(1) as u64;
        }
        serve = Serve::Due;
        let due_at = match (pool.waiters.is_empty(), pool.waiters.has_urgent()) {
            (true, _) => NOT_DUE,
            (false, true) => freed + 1,
            (false, false) => pool.waiters.batch_due_at.max(freed + 1),
        };
        if pool.places().serve_at(due_at, &pool.executor().outgoing) {
            return;
        }
    }
}

fn first_batch(pool: &Locked<'_>) -> usize {
    pool.waiters.next_first(0).map_or(1, |(_, waiter)| waiter.batch)
}

/// Answers up to `limit` waiters, earliest first, and returns how many. A lane's waiters stay behind
/// its first, and do not hold up those of other lanes.
fn answer(pool: &mut Locked<'_>, limit: usize) -> usize {
    let (mut answered, mut after, mut full_labels) = (0, 0, SmallVec::<[u16; 4]>::new());
    while answered < limit
        && let Some((id, waiter)) = pool.waiters.next_first(after)
    {
        let ticket = waiter.ticket;
        after = id.1;
        if full_labels.contains(&{ ticket.lane.label }) {
            continue;
        }
        let answer = match find_place(pool, ticket) {
            Ok(admission) => Ok(pool.reserve(ticket, admission)),
            Err(Refusal::NoRoom(overload)) if can_pass(pool) => {
                full_labels.extend(
                    is_label_full(pool, ticket, overload.reason).then_some(ticket.lane.label),
                );
                if full_labels.len() == pool.waiters.labels() {
                    break;
                }
                continue;
            }
            Err(Refusal::NoRoom(_)) => break,
            Err(refusal) => Err(refusal),
        };
        let waker = pool.remove_waiter(id).and_then(|waiter| waiter.waker);
        pool.waiters.leave_answer(id, answer);
        pool.later.wakers.extend(waker);
        answered += 1;
    }
    answered
}

/// Whether a waiter of another lane might find room where the last found none.
fn can_pass(pool: &Locked<'_>) -> bool {
    matches!(pool.queue, Queue::Lanes(_))
        && (pool.can_grow() || pool.is_closed() || pool.free_places(pool.places().freed()) > 0)
}

/// Whether a refusal of this lane shows that no lane of its label has room, so that thousands of
/// waiting tenants need not each be tried whenever a task ends.
fn is_label_full(pool: &mut Locked<'_>, ticket: Ticket, reason: Reason) -> bool {
    reason != Reason::TooLate
        && pool.lanes().is_some_and(|lanes| Room::of(lanes, ticket.lane).is_as_light_as_any())
}
