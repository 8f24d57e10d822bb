//! A place that has been taken for a task, and the wait for one.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::Executor;
use super::admission::{self, Admission, Reservation, Waiter, WaiterId};
use super::lanes::Hold;
use super::locked::Locked;
use super::queue::TaskId;
use super::request::{Refusal, Request};
use crate::task::Task;
use crate::util::clock::{now, to_instant};
use crate::util::sync::REAL_TIME;
use crate::wait::backoff::{self, LOOK_PER_PLACE, NAP, PLACES_PER_SPIN};
use crate::wait::{Mode, until};

/// The right to give one executor one task, in one lane. Dropping it frees the place.
pub(crate) struct Permit {
    executor: Arc<Executor>,
    /// `None` once it has been filled.
    reservation: Option<Reservation>,
}

impl Permit {
    pub(super) fn new(executor: &Executor, reservation: Reservation) -> Self {
        Self { executor: executor.shared(), reservation: Some(reservation) }
    }

    pub(crate) fn executor(&self) -> &Arc<Executor> {
        &self.executor
    }

    /// Hands over the task that the permit was requested for.
    pub(crate) fn fill(self, task: Task) -> TaskId {
        self.fill_with(task, |_| ())
    }

    /// [`fill`](Self::fill) for a job from the store, which does not count as accepted again.
    pub(crate) fn fill_replayed(self, task: Task) -> TaskId {
        self.fill_with(task, |pool| pool.count_as_replayed())
    }

    fn fill_with(mut self, task: Task, count: fn(&mut Locked<'_>)) -> TaskId {
        let reservation = self.reservation.take().expect("filling consumes the permit");
        let mut pool = self.executor.lock();
        if let Some(lanes) = pool.lanes() {
            lanes.set_time(now());
        }
        count(&mut pool);
        let id = pool.enqueue(reservation.ticket, Admission::Queue(Hold::Queue), task);
        pool.end_reservation(reservation);
        id
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(reservation) = self.reservation.take() {
            self.executor.lock().release(reservation);
        }
    }
}

/// A turn in the line for room. Dropping it gives up the turn, and passes on any place that came.
pub(crate) struct PermitWait {
    executor: Arc<Executor>,
    /// `None` once the answer has been collected.
    id: Option<WaiterId>,
    is_caller: bool,
}

impl PermitWait {
    /// Joins the line for the first free place, without counting as a waiting caller.
    pub(crate) fn in_background(executor: &Executor, request: &Request<'_>) -> Self {
        Self::join(executor, request, 1, false)
    }

    fn join(executor: &Executor, request: &Request<'_>, batch: usize, is_caller: bool) -> Self {
        let mut pool = executor.lock();
        let ticket = admission::ticket_for(&mut pool, request);
        pool.waiters.callers += usize::from(is_caller);
        let id = pool.add_waiter(Waiter { ticket, batch, waker: None });
        Self { executor: executor.shared(), id: Some(id), is_caller }
    }

    /// The answer, if it has come. If not, `waker` is woken when it does. It is never `NoRoom`.
    pub(crate) fn poll(&mut self, waker: &Waker) -> Option<Result<Permit, Refusal>> {
        let id = self.id?;
        // Declared first, so that whichever waker ends up here is dropped after the lock is.
        let mut waker = Some(waker.clone());
        let mut state = self.executor.lock_without_settling();
        if let Some(waiter) = state.waiters.get_mut(id) {
            std::mem::swap(&mut waiter.waker, &mut waker);
            return None;
        }
        self.id = None;
        state.waiters.callers -= usize::from(self.is_caller);
        // Shutdown takes back the places that were not collected.
        let answer = state.waiters.take_answer(id).unwrap_or(Err(Refusal::Closed));
        drop(state);
        Some(answer.map(|reservation| Permit::new(&self.executor, reservation)))
    }

    fn make_urgent(&self) {
        self.id.inspect(|&id| self.executor.lock().waiters.make_urgent(id));
    }
}

impl Drop for PermitWait {
    fn drop(&mut self) {
        let Some(id) = self.id else { return };
        let mut pool = self.executor.lock();
        pool.waiters.callers -= usize::from(self.is_caller);
        let waiter = pool.remove_waiter(id);
        if let Some(Ok(reservation)) = pool.waiters.take_answer(id) {
            pool.release(reservation);
        }
        drop(pool);
        drop(waiter);
    }
}

/// Waits for a place, for up to `limit` and until the request's deadline. `None` means that time
/// ran out.
pub(crate) async fn wait_for_permit(
    executor: &Executor,
    request: &Request<'_>,
    mode: Mode,
    limit: Duration,
) -> Option<Result<Permit, Refusal>> {
    struct Counted<'a>(&'a Executor);
    impl Drop for Counted<'_> {
        fn drop(&mut self) {
            self.0.waiting_callers.fetch_sub(1, Relaxed);
        }
    }
    executor.waiting_callers.fetch_add(1, Relaxed);
    let _counted = Counted(executor);

    let batch = if REAL_TIME && mode == Mode::Blocking { executor.places_per_wake() } else { 1 };
    if batch > 1 && spin_for_room(executor, batch) {
        match executor.permit(request) {
            Err(Refusal::NoRoom(_)) => {}
            answer => return Some(answer),
        }
    }
    let since = Instant::now();
    let give_up_at = since.checked_add(limit).into_iter().chain(to_instant(request.deadline)).min();
    let mut wait = PermitWait::join(executor, request, batch, true);
    if batch > 1 {
        let nap_ends = since + Duration::from_nanos(NAP);
        let nap_ends = give_up_at.map_or(nap_ends, |at| at.min(nap_ends));
        if let Some(answer) = until(mode, Some(nap_ends), |waker| wait.poll(waker)).await {
            return Some(answer);
        }
        wait.make_urgent();
    }
    // A place that came at the last moment is still this waiter's.
    until(mode, give_up_at, |waker| wait.poll(waker)).await.or_else(|| wait.poll(Waker::noop()))
}

/// Returns whether room for a batch of tasks came within a spin, if tasks end fast enough for that.
fn spin_for_room(executor: &Executor, batch: usize) -> bool {
    let places = batch.min(PLACES_PER_SPIN) as u64;
    let wanted = executor.places.freed() + places;
    backoff::is_within_a_spin(places * executor.pace.typical_run_time())
        && backoff::spin_as_caller(|| {
            backoff::pause(places * LOOK_PER_PLACE);
            executor.places.freed() >= wanted
        })
}
