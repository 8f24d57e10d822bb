//! Reading a pool's load and statistics.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Executor;
use super::lanes::{self, room};
use super::request::Request;
use super::state::Queue;
use super::threads::{Activity, WorkerThread};
use crate::error::Cause;
use crate::stats::{Counter, RunningTask, Stats, TenantLoad};
use crate::util::clock::{Nanos, nanos, now};

pub(crate) fn stats(executor: &Executor) -> Stats {
    // The histograms take microseconds to merge and copy, so that is done without the pool's lock.
    let slots: Vec<_> = executor.lock_without_settling().threads.slots().cloned().collect();
    slots.iter().for_each(|slot| slot.hand_in_timings(&executor.counters));
    let mut stats = executor.counters.snapshot();

    let (mut state, now) = (executor.lock_without_settling(), now());
    let state = &mut *state;
    executor.counters.read_counts(&mut stats);
    stats.completed += state.threads.completed();
    stats.accepted += state.last_number() - state.replayed;
    stats.submitted = stats.accepted
        + stats.ran_on_caller
        + stats.stored
        + stats.duplicates
        + stats.forwarded
        + stats.discarded
        + stats.rejected;
    (stats.threads, stats.peak_threads) = (state.threads.count(), state.threads.peak());
    stats.waiting = state.waiters.callers;

    let tasks = executor.places.held() - state.permits;
    stats.queued = match &state.queue {
        Queue::Lanes(lanes) => {
            stats.labels = lanes::report::label_stats(lanes);
            lanes.queued()
        }
        // A hand-off to an idle worker passes through the queue. Beyond its capacity, that is what
        // an entry is.
        Queue::Fifo(fifo) => {
            let queued = fifo.len().min(tasks);
            let idle_threads = stats.threads.saturating_sub(tasks - queued);
            queued - queued.saturating_sub(state.settings.queue_capacity).min(idle_threads)
        }
    };
    stats.active = tasks - stats.queued + executor.unplaced_tasks.load(Relaxed);

    let stuck_after = nanos(state.settings.stuck_after);
    for (_, age) in state.threads.iter_mut().filter_map(|thread| thread.running(now)) {
        stats.stuck += usize::from(age >= stuck_after);
        stats.oldest_running = stats.oldest_running.max(Duration::from_nanos(age));
    }
    stats
}

/// The running tasks, the oldest first.
pub(crate) fn running(executor: &Executor) -> Vec<RunningTask> {
    let (mut state, now) = (executor.lock_without_settling(), now());
    let state = &mut *state;
    let describe = |thread: &mut WorkerThread| {
        let (activity, age) = thread.running(now)?;
        Some(describe(executor, &state.queue, thread, activity, age))
    };
    let mut tasks: Vec<_> = state.threads.iter_mut().filter_map(describe).collect();
    tasks.sort_by_key(|task| std::cmp::Reverse(task.age));
    tasks
}

pub(super) fn describe(
    executor: &Executor,
    queue: &Queue,
    thread: &WorkerThread,
    activity: Activity,
    age: Nanos,
) -> RunningTask {
    let tenant = match queue {
        Queue::Fifo(_) => None,
        Queue::Lanes(lanes) => lanes::report::tenant_name(lanes, activity.lane),
    };
    RunningTask {
        thread: thread.name.clone(),
        age: Duration::from_nanos(age),
        label: (activity.label != 0).then(|| executor.labels.name(activity.label)).flatten(),
        tenant: tenant.map(ToString::to_string),
        source: activity.source,
    }
}

pub(crate) fn heaviest_tenants(executor: &Executor, count: usize) -> Vec<TenantLoad> {
    let mut state = executor.lock_without_settling();
    state.lanes().map_or_else(Vec::new, |lanes| lanes::report::heaviest_tenants(lanes, count))
}

/// About how many tasks are running, and how many are queued. It is far cheaper than [`stats`].
pub(crate) fn load(executor: &Executor) -> (usize, usize) {
    let state = executor.lock_without_settling();
    let queued = match &state.queue {
        Queue::Lanes(lanes) => lanes.queued(),
        Queue::Fifo(fifo) => fifo.len(),
    };
    (executor.places.held().saturating_sub(state.permits + queued), queued)
}

/// How many tasks have run to their end, well or badly.
pub(crate) fn finished(executor: &Executor) -> u64 {
    let state = executor.lock_without_settling();
    let counted = [Counter::Completed, Counter::Failed, Counter::Panicked];
    state.threads.completed() + counted.map(|it| executor.counters.get(it)).iter().sum::<u64>()
}

/// Counts and logs a rejection. With lanes, it also notes its label and who is taking the room.
#[inline]
pub(crate) fn count_rejection(executor: &Executor, request: &Request<'_>, cause: &Cause) {
    if *cause == Cause::Forked {
        return;
    }
    if executor.places.needs_lock()
        && let Some(lanes) = executor.lock_without_settling().lanes()
    {
        lanes.note_rejection(request.label_name());
        let heaviest = room::heaviest_lane(lanes)
            .and_then(|(lane, _)| lanes::report::tenant_name(lanes, lane));
        heaviest.inspect(|tenant| executor.counters.note_heaviest_tenant(tenant));
    }
    executor.counters.reject(request.label_name(), cause);
}
