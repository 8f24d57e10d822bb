//! The guard through which the pool's [`State`] is changed.
//!
//! When it is dropped it *settles* the pool: it assigns tasks to free threads, serves waiters and
//! publishes the sizes. So no operation has to remember what else its change makes possible.
//! Anything that could run a user's code, or would wake a thread only to make it wait for the lock,
//! is left in [`Later`] until the lock is released.

use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use smallvec::SmallVec;

use super::Executor;
use super::admission::{Admission, Reservation, Serve, Ticket, Waiter, WaiterId, serve_waiters};
use super::lanes::room::Capacity;
use super::lanes::{Hold, Lanes};
use super::places::{Places, Sizes};
use super::queue::{Entry, Header, LaneId, TaskId};
use super::state::{Phase, Queue, State};
use super::threads::Sleeper;
use super::worker::Worker;
use crate::stats::Counter;
use crate::task::Task;
use crate::util::clock::now;
use crate::util::sync::thread::JoinHandle;
use crate::wait::{HotGuard, Latch, Wakers, wake};

/// What is done once the lock has been released.
#[derive(Default)]
pub(super) struct Later {
    pub(super) sleepers: SmallVec<[Arc<Sleeper>; 2]>,
    pub(super) wakers: Wakers,
    idle_latch: Option<Arc<Latch>>,
    /// The pool has ended, and this thread, if any, was the last to exit.
    ended: Option<(Arc<Executor>, Option<JoinHandle<()>>)>,
}

impl Drop for Later {
    #[inline]
    fn drop(&mut self) {
        self.sleepers.iter().for_each(|sleeper| sleeper.unpark());
        if !self.wakers.is_empty() {
            self.wakers.drain(..).for_each(wake);
        }
        self.idle_latch.iter().for_each(|latch| latch.set());
        if let Some((executor, last)) = self.ended.take() {
            executor.terminate(last);
        }
    }
}

/// The state, with the lock held. Its fields are dropped in order, so `later` comes after the unlock.
pub(crate) struct Locked<'a> {
    state: HotGuard<'a, State>,
    pub(super) later: Later,
    executor: &'a Executor,
    /// The count of freed places as of which the pool has just been found full.
    full_at: Option<u64>,
}

impl<'a> Locked<'a> {
    #[inline]
    pub(super) fn new(executor: &'a Executor, state: HotGuard<'a, State>) -> Self {
        Self { state, later: Later::default(), executor, full_at: None }
    }

    pub(super) fn executor(&self) -> &'a Executor {
        self.executor
    }

    pub(super) fn places(&self) -> &'a Places {
        &self.executor.places
    }

    pub(super) fn free_places(&self, freed: u64) -> usize {
        (self.threads.count() + self.settings.queue_capacity)
            .saturating_sub(self.places().held_at(freed))
    }

    /// With lanes, the places that stand for a thread: those of running and assigned tasks.
    pub(super) fn running(&self) -> usize {
        self.places().held() - self.queued_in_lanes() - self.permits
    }

    pub(super) fn capacity(&self) -> Capacity {
        let threads = self.threads.count();
        let idle_threads = threads.min(self.settings.max_threads).saturating_sub(self.running());
        Capacity {
            threads,
            idle_threads,
            queue_capacity: self.settings.queue_capacity,
            permits: self.permits,
        }
    }

    /// Whether a thread could leave without stranding a task, even one that only has a permit yet.
    pub(super) fn has_thread_to_spare(&self) -> bool {
        let (held, threads) = (self.places().held(), self.threads.count());
        held - self.queued_in_lanes() < threads && (threads > 1 || held == 0)
    }

    /// Lets plain tasks be refused without the lock, if nothing but a freed place can change that.
    pub(super) fn note_refusal(&mut self) {
        let freed = self.places().freed();
        let is_full = !self.can_grow() && self.free_places(freed) <= self.waiters.len();
        self.full_at = Some(freed).filter(|_| is_full && matches!(self.queue, Queue::Fifo(_)));
    }

    pub(super) fn start_thread(&mut self) -> io::Result<u64> {
        let executor = self.executor.me.upgrade().expect("the caller holds the executor");
        let state = &mut *self.state;
        state
            .threads
            .start(&state.settings, move |number, slot| Worker::live(&executor, number, slot))
    }

    /// Moves the queue into lanes, if it is not there yet.
    pub(super) fn ensure_lanes(&mut self) {
        let state = &mut *self.state;
        if let Queue::Fifo(fifo) = &mut state.queue {
            let now = now();
            let mut lanes = Box::new(Lanes::new(&state.settings, now));
            for (header, task) in fifo.drain() {
                lanes.push(Header { stamp: header.stamp.or_unrecorded(now), ..header }, task);
            }
            state.queue = Queue::Lanes(lanes);
        }
    }

    /// Takes a place, and puts a task there.
    #[inline(always)]
    pub(super) fn place(&mut self, ticket: Ticket, admission: Admission, task: Task) -> TaskId {
        self.places().take();
        self.enqueue(ticket, admission, task)
    }

    /// Takes a place, for a task that comes later. A new thread does not wait for that task.
    pub(super) fn reserve(&mut self, ticket: Ticket, admission: Admission) -> Reservation {
        // The new thread takes a queued task if there is one, which leaves a place in the queue.
        self.assign_tasks();
        let hold = match admission {
            Admission::Queue(hold) => hold,
            Admission::NewThread(_) if self.capacity().idle_threads > 0 => Hold::Thread,
            Admission::NewThread(_) => Hold::Queue,
        };
        self.places().take();
        self.permits += 1;
        let hold = self.lanes().map(|lanes| lanes.set_hold(ticket.lane, hold, true)).map(|()| hold);
        Reservation { ticket, hold }
    }

    /// The one way to free a reserved place that has not been filled.
    pub(super) fn release(&mut self, reservation: Reservation) {
        self.places().free_under_lock();
        self.end_reservation(reservation);
    }

    /// Call once its place has been filled or freed.
    pub(super) fn end_reservation(&mut self, reservation: Reservation) {
        self.permits -= 1;
        if let Some((lanes, hold)) = self.lanes().zip(reservation.hold) {
            lanes.set_hold(reservation.ticket.lane, hold, false);
        }
    }

    /// Puts a task in a place that has been taken for it.
    #[inline(always)]
    pub(super) fn enqueue(&mut self, ticket: Ticket, admission: Admission, task: Task) -> TaskId {
        let Ticket { lane, label, deadline, .. } = ticket;
        let state = &mut *self.state;
        let time = state.lanes().map(|lanes| lanes.time());
        let plain = state.next_header(|| time.unwrap_or_else(now));
        let stamp = time.map_or(plain.stamp, |time| plain.stamp.or_unrecorded(time));
        let (header, mut waiting) = (Header { lane, label, deadline, stamp, ..plain }, 0);
        match (&mut state.queue, admission) {
            (Queue::Fifo(_), Admission::NewThread(thread)) => {
                state.threads.give_first_task(thread, (header, task))
            }
            (Queue::Fifo(fifo), Admission::Queue(_)) => waiting = fifo.push(header, || task),
            (Queue::Lanes(lanes), Admission::Queue(_)) => lanes.push(header, task),
            (Queue::Lanes(lanes), Admission::NewThread(_)) => {
                lanes.push_assigned(header, task);
                waiting = lanes.assigned();
            }
        }
        self.announce_tasks(waiting);
        let state = &mut *self.state;
        state.alarms.watch(&state.settings);
        header.id()
    }

    /// Takes out a task that no worker has taken, and frees its place.
    pub(super) fn remove(&mut self, id: TaskId) -> Option<Entry> {
        let entry = match &mut self.queue {
            Queue::Fifo(fifo) => fifo.remove(id.number),
            Queue::Lanes(lanes) => lanes.remove(id),
        };
        entry.inspect(|_| self.places().free_under_lock())
    }

    /// Takes out the oldest task of a lane that is `wanted`, and frees its place.
    pub(super) fn remove_first(
        &mut self,
        lane: LaneId,
        wanted: impl Fn(&Task) -> bool,
    ) -> Option<Entry> {
        let entry = match &mut self.queue {
            Queue::Fifo(fifo) => fifo.remove_first(wanted),
            Queue::Lanes(lanes) => lanes.remove_first(lane, wanted),
        };
        entry.inspect(|_| self.places().free_under_lock())
    }

    pub(super) fn add_waiter(&mut self, waiter: Waiter) -> WaiterId {
        if let Some(lanes) = self.lanes() {
            lanes.set_waiter(waiter.ticket.lane, true);
        }
        if self.waiters.is_empty() {
            let freed = self.places().freed();
            self.waiters.batch_due_at =
                freed + waiter.batch.saturating_sub(self.free_places(freed)) as u64;
        }
        self.waiters.add(waiter)
    }

    pub(super) fn remove_waiter(&mut self, id: WaiterId) -> Option<Waiter> {
        let waiter = self.waiters.remove(id)?;
        if let Some(lanes) = self.lanes() {
            lanes.set_waiter(id.0, false);
        }
        Some(waiter)
    }

    /// Call when this many tasks are waiting for a worker to take them.
    pub(super) fn announce_tasks(&mut self, tasks: usize) {
        if tasks > 0 {
            self.later.sleepers.extend(self.state.announce(self.executor, tasks));
        }
    }

    /// With lanes, gives each free thread a task. It starts threads for tasks that a cap held back.
    #[inline]
    pub(super) fn assign_tasks(&mut self) {
        if self.assign_quietly() {
            let waiting = self.lanes().map_or(0, |lanes| lanes.assigned());
            self.announce_tasks(waiting);
        }
    }

    /// As `assign_tasks`, for a worker that is about to take one of them. Returns whether it
    /// assigned any.
    pub(super) fn assign_quietly(&mut self) -> bool {
        let mut has_assigned = false;
        while self.lanes().is_some_and(|lanes| lanes.has_task_for_a_thread()) {
            if self.capacity().idle_threads == 0 && !self.grow_for_waiting_task() {
                break;
            }
            has_assigned |= self.lanes().is_some_and(Lanes::assign_next);
        }
        has_assigned
    }

    /// Starts a thread for a task that is queued already, if a new task would start one.
    pub(super) fn grow_for_waiting_task(&mut self) -> bool {
        let is_needed = self.threads.count() == 0 || !self.is_winding_down();
        is_needed
            && (self.is_below_core() || self.threads_come_first())
            && self.start_thread().is_ok()
    }

    fn settle(&mut self) {
        self.assign_tasks();
        if !self.waiters.is_empty() {
            serve_waiters(self, Serve::Due);
        }
        if (self.is_winding_down() || self.has_surplus()) && self.has_thread_to_spare() {
            // It retires, and then settles the pool in its turn, which wakes the next.
            self.later.sleepers.extend(self.state.idle.announce(|| 1));
        }
        // A worker counts its task and tells its waiter before it is idle again.
        if self.when_idle.is_some() && self.is_empty() && self.idle.count() == self.threads.count()
        {
            self.later.idle_latch = self.when_idle.take();
        }
        if self.is_winding_down()
            && self.threads.have_all_exited()
            && self.is_empty()
            && self.phase != Phase::Ended
        {
            self.phase = Phase::Ended;
            self.later.ended = Some((self.executor.shared(), self.threads.take_last_to_exit()));
        }
        let state = &mut *self.state;
        if let Queue::Lanes(lanes) = &state.queue {
            state.alarms.expire_at(lanes.first_to_expire().map(|(at, _)| at));
        }
        self.publish();
        self.known_room = 0;
        self.places().mark_full(self.full_at);
    }

    fn is_empty(&self) -> bool {
        self.places().held() + self.jobs_leaving == 0
    }

    fn publish(&mut self) {
        let sizes = Sizes {
            threads: self.threads.count(),
            queue_capacity: self.settings.queue_capacity,
            can_grow: self.can_grow(),
            needs_lock: self.has_surplus() || matches!(self.queue, Queue::Lanes(_)),
            is_closed: self.is_closed(),
        };
        if std::mem::replace(&mut self.published, sizes) != sizes {
            self.places().publish(sizes);
        }
    }

    /// Counts the next task as a job from the store, rather than as accepted.
    pub(super) fn count_as_replayed(&mut self) {
        self.replayed += 1;
        self.executor.counters.add(Counter::Replayed, 1);
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.settle();
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    #[inline(always)]
    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Locked<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}
