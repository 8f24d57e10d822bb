//! The ways that a queued task ends without running: cancellation, eviction, expiry and shutdown.
//!
//! A task's destructor is user code, which may submit to this pool or drop its last handle. So the
//! task is taken out and its place is freed under the lock, and it is abandoned afterwards.

use brimful_core::Reason;

use super::Executor;
use super::admission::{self, Admission};
use super::lanes::{Hold, room};
use super::locked::Locked;
use super::queue::{Entry, Header, TaskId};
use super::request::{Refusal, Request};
use super::state::Queue;
use crate::error::TaskError;
use crate::stats::Counter;
use crate::task::{Kind, Lost, Task};
use crate::util::clock::now;

/// How many tasks are taken out under one hold of the lock.
const AT_ONCE: usize = 256;

/// A task that has lost its place and been counted. Dropping this abandons it.
pub(crate) struct Victim<'a> {
    executor: &'a Executor,
    task: Option<Task>,
    kind: Kind,
    why: Lost,
}

impl<'a> Victim<'a> {
    /// The lock must be released before the result is dropped.
    fn new(pool: &mut Locked<'a>, (_, task): Entry, why: Lost, counter: Counter) -> Self {
        let executor = pool.executor();
        executor.counters.add(counter, 1);
        pool.jobs_leaving += usize::from(task.kind() == Kind::Job);
        Self { executor, kind: task.kind(), task: Some(task), why }
    }

    fn into_task(mut self) -> Task {
        self.task.take().expect("a victim has its task until it is dropped")
    }
}

impl Drop for Victim<'_> {
    fn drop(&mut self) {
        if let Some(task) = self.task.take() {
            let (counters, why) = (&self.executor.counters, TaskError::from(self.why));
            match self.why {
                Lost::Evicted => counters.log_loss(Counter::Evicted, None, &why),
                Lost::Expired => counters.log_loss(Counter::Expired, None, &why),
                Lost::Cancelled | Lost::Discarded => {}
            }
            task.abandon(self.why);
        }
        if self.kind == Kind::Job {
            self.executor.lock().jobs_leaving -= 1;
        }
    }
}

/// Cancels a task that no worker has taken, and returns whether it did.
pub(crate) fn cancel(executor: &Executor, id: TaskId) -> bool {
    let mut pool = executor.lock();
    let victim = pool
        .remove(id)
        .map(|entry| Victim::new(&mut pool, entry, Lost::Cancelled, Counter::Cancelled));
    drop(pool);
    victim.is_some()
}

/// Like [`Executor::submit`], but with no room it takes the place of the oldest task in the request's
/// own lane or, if the pool is full, in the heaviest. `NoRoom` means that there was none to evict.
pub(crate) fn submit_evicting<'a, F>(
    executor: &'a Executor,
    request: &Request<'_>,
    task: F,
    make: impl FnOnce(F) -> Task,
) -> Result<(TaskId, Option<Victim<'a>>), (F, Refusal)> {
    let mut pool = executor.lock();
    let ticket = admission::ticket_for(&mut pool, request);
    let overload = match admission::admit(&mut pool, ticket) {
        Ok(admission) => return Ok((pool.place(ticket, admission, make(task)), None)),
        // With no queue, a queued task is on its way to a worker that is just waking.
        Err(Refusal::NoRoom(overload)) if pool.settings.queue_capacity > 0 => overload,
        Err(refusal) => return Err((task, refusal)),
    };
    let heaviest = pool.lanes().and_then(|lanes| room::heaviest_lane(lanes));
    let lane =
        heaviest.filter(|_| overload.reason == Reason::Full).map_or(ticket.lane, |(lane, _)| lane);
    let Some(entry) = pool.remove_first(lane, |task| task.kind() != Kind::Batch) else {
        // Workers empty the plain queue without this lock, so they may have made room meanwhile.
        return match admission::admit(&mut pool, ticket) {
            Ok(admission) => Ok((pool.place(ticket, admission, make(task)), None)),
            Err(refusal) => Err((task, refusal)),
        };
    };
    let id = pool.place(ticket, Admission::Queue(Hold::Queue), make(task));
    let victim = Victim::new(&mut pool, entry, Lost::Evicted, Counter::Evicted);
    pool.note_refusal();
    drop(pool);
    Ok((id, Some(victim)))
}

/// Expires some of the tasks that are due. If there are more, the timer is set to come straight back.
pub(crate) fn expire_due(executor: &Executor) {
    let (now, mut victims) = (now(), Vec::new());
    let mut pool = executor.lock();
    pool.alarms.note_expiry_alarm();
    while victims.len() < AT_ONCE
        && let Some(lanes) = pool.lanes()
        && let Some((_, id)) = lanes.first_to_expire().filter(|(at, _)| *at <= now)
    {
        lanes.set_time(now);
        lanes.note_expiry(id.lane);
        let entry = pool.remove(id).expect("only queued tasks can expire");
        victims.push(Victim::new(&mut pool, entry, Lost::Expired, Counter::Expired));
    }
    drop(pool);
}

/// The queued tasks that are `wanted`, oldest first.
fn find_queued(executor: &Executor, wanted: impl Fn(&Task) -> bool) -> Vec<TaskId> {
    let mut found = Vec::new();
    let note = |header: &Header, task: &mut Task| found.extend(wanted(task).then(|| header.id()));
    match &mut executor.lock_without_settling().queue {
        Queue::Fifo(fifo) => fifo.visit(0, note),
        Queue::Lanes(lanes) => lanes.visit_all(note),
    }
    found.sort_unstable();
    found
}

/// Finds the queued tasks of one [group](crate::task::Work::group), looking at each task only once.
pub(crate) struct GroupSearch<'a> {
    pub(crate) group: usize,
    pub(crate) tenant: Option<&'a str>,
    /// The lowest number that has not been looked at.
    pub(crate) next_number: u64,
}

impl GroupSearch<'_> {
    /// The group's tasks that have been queued since the last call, oldest first.
    pub(crate) fn find_new(&mut self, executor: &Executor) -> Vec<TaskId> {
        let (mut found, mut state) = (Vec::new(), executor.lock_without_settling());
        let first = std::mem::replace(&mut self.next_number, state.last_number() + 1);
        let note = |header: &Header, task: &mut Task| {
            found.extend((task.group() == self.group).then(|| header.id()))
        };
        match &mut state.queue {
            Queue::Fifo(fifo) => fifo.visit(first, note),
            Queue::Lanes(lanes) => lanes.visit_tenant(self.tenant, first, note),
        }
        drop(state);
        found.sort_unstable();
        found
    }
}

/// Abandons the queued jobs, which sends them to their store.
pub(crate) fn abandon_queued_jobs(executor: &Executor) {
    for some in find_queued(executor, |task| task.kind() == Kind::Job).chunks(AT_ONCE) {
        drop(take_out(executor, some));
    }
}

/// Takes out every queued task, oldest first. They are the caller's to run or abandon, but for those
/// of scopes and maps, which may borrow and so are abandoned here.
pub(crate) fn take_queued(executor: &Executor) -> Vec<Task> {
    let victims = take_out(executor, &find_queued(executor, |_| true)).into_iter();
    victims.filter(|victim| victim.kind != Kind::Batch).map(Victim::into_task).collect()
}

fn take_out<'a>(executor: &'a Executor, ids: &[TaskId]) -> Vec<Victim<'a>> {
    let mut victims = Vec::with_capacity(ids.len());
    let mut pool = executor.lock();
    for &id in ids {
        let Some((header, task)) = pool.remove(id) else { continue };
        let counter =
            if task.kind() == Kind::Batch { Counter::Cancelled } else { Counter::Returned };
        victims.push(Victim::new(&mut pool, (header, task), Lost::Cancelled, counter));
    }
    drop(pool);
    victims
}
