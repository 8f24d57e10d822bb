//! Running a task on a thread that is in the middle of something else: on its caller, or on a worker
//! that would otherwise wait for it.

use std::sync::atomic::Ordering::Relaxed;

use super::Executor;
use super::admission;
use super::holds::{Held, Holding, Roles};
use super::lanes::room::Room;
use super::queue::{LaneId, TaskId};
use super::removal::GroupSearch;
use super::request::Request;
use crate::stats::Counter;
use crate::task::cancel::{Nesting, run_nested};
use crate::task::{Ending, Lost, Outcome, Task};
use crate::util::clock::{Nanos, has_passed};
use crate::util::stack;

/// The stack of a thread that takes over from one whose own is running low.
const SPARE_STACK: usize = 64 << 20;

/// The right to run one task on its caller. It counts against the task's caps until it is dropped.
pub(crate) struct CallerRun<'a> {
    executor: &'a Executor,
    lane: Option<LaneId>,
    has_cap: bool,
    deadline: Nanos,
}

impl<'a> CallerRun<'a> {
    /// `None` if the task's lane is at its cap, or has a cap and a queue.
    #[inline]
    pub(crate) fn begin(executor: &'a Executor, request: &Request<'_>) -> Option<Self> {
        let mut run = Self { executor, lane: None, has_cap: false, deadline: request.deadline };
        if executor.places.needs_lock() {
            let mut pool = executor.lock();
            let ticket = admission::ticket_for(&mut pool, request);
            if let Some(lanes) = pool.lanes() {
                let room = Room::of(lanes, ticket.lane);
                room.lets_caller_run().then_some(())?;
                run.has_cap = room.has_cap();
                lanes.begin_running(ticket.lane);
                (run.lane, run.deadline) = (Some(ticket.lane), ticket.deadline);
            }
        }
        Some(run)
    }

    #[inline]
    pub(crate) fn run(self, task: Task) {
        let (executor, deadline, mut ending) = (self.executor, self.deadline, Ending::default());
        executor.counters.add(Counter::RanOnCaller, 1);
        let holding =
            self.has_cap.then(|| (Holding::begin(executor, Held::Cap), stack::Assumed::begin()));
        run_nested(&executor.context, deadline, || task.run(&mut ending));
        drop((holding, self));
        if ending.was_cancelled || has_passed(deadline) {
            executor.counters.add(Counter::EndedCancelled, 1);
        }
    }
}

impl Drop for CallerRun<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(lane) = self.lane
            && let Some(lanes) = self.executor.lock().lanes()
        {
            lanes.end_running(lane);
        }
    }
}

/// For one of the pool's workers: runs a task that it would wait for, if no worker has taken that
/// yet. Returns whether it did. The task needs no place, as it borrows the waiting task's thread.
pub(crate) fn help_with(executor: &Executor, id: TaskId) -> bool {
    let mut pool = executor.lock();
    let Some((header, task)) = pool.remove(id) else { return false };
    executor.unplaced_tasks.fetch_add(1, Relaxed);
    drop(pool);
    run_inside_another(executor, task, header.deadline);
    true
}

/// [Helps](help_with) with a group's tasks that are new to `search`, and returns whether it ran any.
pub(crate) fn help_with_group(executor: &Executor, search: &mut GroupSearch<'_>) -> bool {
    search.find_new(executor).into_iter().filter(|&id| help_with(executor, id)).count() > 0
}

/// For one of the pool's own threads: accepts a task that there is no room for, and runs it.
pub(crate) fn run_without_place(executor: &Executor, task: Task, deadline: Nanos) {
    executor.unplaced_tasks.fetch_add(1, Relaxed);
    executor.counters.add(Counter::Accepted, 1);
    run_inside_another(executor, task, deadline);
}

/// Runs an accepted task that has no place, on a worker that is already running another. It must
/// have been counted in `unplaced_tasks`.
fn run_inside_another(executor: &Executor, task: Task, deadline: Nanos) {
    let run = move || {
        let mut ending = Ending::default();
        let outcome = if has_passed(deadline) {
            ending.notice = task.abandon(Lost::Expired);
            Outcome::Expired
        } else {
            let outcome = run_nested(&executor.context, deadline, || task.run(&mut ending));
            ending.was_cancelled |= has_passed(deadline);
            outcome
        };
        executor.unplaced_tasks.fetch_sub(1, Relaxed);
        executor.count_ending(outcome, &ending);
    };
    if stack::is_low() { run_on_spare_stack(executor, run) } else { run() }
}

/// Has a new thread stand in for this worker, which waits. If none will start, it carries on here.
#[cold]
fn run_on_spare_stack(executor: &Executor, run: impl FnOnce() + Send) {
    let (nesting, mut run) = (Nesting::of_this_thread(), Some(run));
    let roles = Roles::of_this_thread();
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    let own_size =
        executor.lock_without_settling().settings.stack_size.unwrap_or_else(stack::default_size);
    std::thread::scope(|scope| {
        let stand_in = || {
            stack::note_start(SPARE_STACK);
            roles.adopt();
            nesting.adopt();
            if let Some(run) = run.take() {
                run();
            }
        };
        let builder = std::thread::Builder::new()
            .name(name)
            .stack_size(SPARE_STACK + own_size + stack::RESERVE);
        drop(builder.spawn_scoped(scope, stand_in).map(|thread| thread.join()));
    });
    if let Some(run) = run {
        run();
    }
}
