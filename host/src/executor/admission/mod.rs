//! Finding a place for a task: a core thread, else an idle worker or the queue, else an extra thread.

mod serve;
mod waiters;

use brimful_core::Reason;
pub(super) use serve::{Serve, serve_waiters};
pub(super) use waiters::{Waiter, WaiterId, Waiters};

use super::lanes::Hold;
use super::lanes::room::{self, Room};
use super::locked::Locked;
use super::queue::LaneId;
use super::request::{Overload, Refusal, Request};
use super::state::Queue;
use crate::task::Kind;
use crate::util::clock::{NEVER, Nanos, now};

/// A request, with its lane and deadline worked out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    pub(super) kind: Kind,
    pub(super) lane: LaneId,
    pub(super) label: u16,
    pub(super) deadline: Nanos,
}

/// Where an admitted task goes.
#[derive(Clone, Copy)]
pub(super) enum Admission {
    /// To the queue, or through it to an idle worker. The hold matters only with lanes.
    Queue(Hold),
    /// To the thread with this number, which has just started.
    NewThread(u64),
}

/// A place that is taken and has no task yet.
#[derive(Debug)]
pub(crate) struct Reservation {
    pub(super) ticket: Ticket,
    /// `None` if the pool had no lanes at the time.
    pub(super) hold: Option<Hold>,
}

/// Works out a request's lane and deadline, and gives the pool lanes if it needs them.
pub(super) fn ticket_for(pool: &mut Locked<'_>, request: &Request<'_>) -> Ticket {
    if request.needs_lanes() {
        pool.ensure_lanes();
    }
    let (lane, deadline) = pool.lanes().map_or((LaneId::PLAIN, NEVER), |lanes| {
        lanes.set_time(now());
        let lane = lanes.lane_for(request);
        (lane, lanes.deadline_for(request, lane))
    });
    Ticket { kind: request.kind, lane, label: request.label_number(), deadline }
}

/// Finds a place for a newcomer, behind those who are waiting. The caller takes it.
pub(super) fn admit(pool: &mut Locked<'_>, ticket: Ticket) -> Result<Admission, Refusal> {
    pool.assign_tasks();
    if pool.waiters.is_empty() {
        return find_place(pool, ticket);
    }
    // Nappers need not be woken for a newcomer's sake, as long as it leaves a place for each.
    let lets_them_nap =
        matches!(pool.queue, Queue::Fifo(_)) && !pool.waiters.has_urgent() && !pool.can_grow();
    if lets_them_nap && !pool.is_closed() {
        let has_room = pool.free_places(pool.places().freed()) > pool.waiters.len();
        return if has_room {
            find_place(pool, ticket)
        } else {
            Err(no_room(pool, ticket, Reason::Full))
        };
    }
    serve_waiters(pool, Serve::All);
    match pool.waiters.first_in(ticket.lane) {
        None => find_place(pool, ticket),
        Some(first) => {
            let ahead = pool.waiters.get_mut(first).map_or(ticket, |waiter| waiter.ticket);
            match check_room(pool, ahead) {
                // That is the waiter's own deadline, and says nothing about the room for this task.
                Err(Reason::TooLate) => find_place(pool, ticket),
                room => Err(no_room(pool, ticket, room.err().unwrap_or(Reason::Full))),
            }
        }
    }
}

/// The order of admission.
fn find_place(pool: &mut Locked<'_>, ticket: Ticket) -> Result<Admission, Refusal> {
    if !pool.accepts(ticket.kind) {
        return Err(Refusal::Closed);
    }
    let mut room = check_room(pool, ticket);
    let mut wants_thread = pool.is_below_core()
        || (pool.threads_come_first() && room != Ok(Hold::Thread))
        || room.is_err();
    while wants_thread && pool.can_grow() && !is_at_cap(pool, ticket) {
        match pool.start_thread() {
            // Among lanes, a new thread takes the task that is next, which may not be this one.
            Ok(_) if pool.lanes().is_some_and(|lanes| lanes.is_shared()) => pool.assign_tasks(),
            Ok(thread) => return Ok(Admission::NewThread(thread)),
            Err(error) if pool.threads.count() == 0 => return Err(Refusal::NoThread(error.kind())),
            Err(_) => break,
        }
        room = check_room(pool, ticket);
        wants_thread = room.is_err();
    }
    room.map(Admission::Queue).map_err(|reason| no_room(pool, ticket, reason))
}

/// What the task would be given with the threads that there are now.
pub(super) fn check_room(pool: &mut Locked<'_>, ticket: Ticket) -> Result<Hold, Reason> {
    let capacity = pool.capacity();
    let held = pool.places().held();
    let Some(lanes) = pool.lanes() else {
        return match held.checked_sub(capacity.threads) {
            None => Ok(Hold::Thread),
            Some(queued) if queued < capacity.queue_capacity => Ok(Hold::Queue),
            Some(_) => Err(Reason::Full),
        };
    };
    if 2 * (lanes.queued() + capacity.permits) >= capacity.queue_capacity {
        room::find_heaviest_lanes(lanes);
    }
    // A scope's task waits for room until its deadline, and is never turned away early.
    let deadline = if ticket.kind == Kind::Batch { NEVER } else { ticket.deadline };
    let room = Room::of(lanes, ticket.lane).check(capacity, deadline);
    if room == Err(Reason::TooLate) {
        lanes.note_lateness(ticket.lane);
    }
    room
}

pub(super) fn is_at_cap(pool: &mut Locked<'_>, ticket: Ticket) -> bool {
    pool.lanes().is_some_and(|lanes| Room::of(lanes, ticket.lane).is_at_cap())
}

#[cold]
pub(super) fn no_room(pool: &mut Locked<'_>, ticket: Ticket, reason: Reason) -> Refusal {
    let threads = pool.threads.count();
    let Some(lanes) = pool.lanes() else {
        return pool.executor().full();
    };
    let room = Room::of(lanes, ticket.lane);
    Refusal::NoRoom(Overload {
        reason,
        threads,
        queued: lanes.queued(),
        expected_wait: room.wait_by_age(threads),
        deadline: ticket.deadline,
        has_cap: room.has_cap(),
    })
}
