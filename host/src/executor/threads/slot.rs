//! What one worker shows to the rest of the pool. Only that worker adds to it.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::Waker;

use brimful_core::JobId;
use crossbeam::atomic::AtomicCell;

use crate::executor::queue::{Header, LaneId};
use crate::stats::{Counters, TaskSource, Timing};
use crate::task::{Kind, Notice, TaskType};
use crate::util::clock::Nanos;
use crate::util::poison::lock;

/// How many timings a worker keeps to itself. Workers would fight over the pool's histograms.
const MOST_TIMINGS: usize = 64;

#[derive(Default)]
#[repr(align(128))]
pub(crate) struct WorkerSlot {
    /// The number of the running task, or zero. It is released after the fields that describe the
    /// task, and read again after them, so a reader can tell if they changed.
    number: AtomicU64,
    task_type: AtomicCell<Option<&'static TaskType>>,
    /// Zero if the task is not timed.
    started_at: AtomicU64,
    tenant_and_label: AtomicU64,
    completed: AtomicU64,
    /// What a job has said of itself, and its task's number.
    job: Mutex<Option<(u64, TaskSource)>>,
    timings: Mutex<Vec<Timing>>,
    /// Callers whose results are ready, and who have not been woken yet. The timer may take them.
    held_wakers: Mutex<Vec<Waker>>,
}

/// A running task, as another thread reads it.
pub(crate) struct Activity {
    pub(crate) number: u64,
    pub(crate) started_at: Option<Nanos>,
    pub(crate) lane: LaneId,
    pub(crate) label: u16,
    pub(crate) source: TaskSource,
}

impl WorkerSlot {
    #[inline(always)]
    pub(crate) fn begin(&self, header: &Header, task_type: &'static TaskType, started_at: Nanos) {
        self.task_type.store(Some(task_type));
        self.started_at.store(started_at, Relaxed);
        self.tenant_and_label
            .store(u64::from(header.lane.tenant) << 16 | u64::from(header.label), Relaxed);
        self.number.store(header.number, Release);
    }

    #[inline(always)]
    pub(crate) fn end(&self) {
        self.number.store(0, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn count_completion(&self) {
        self.completed.store(self.completed() + 1, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn completed(&self) -> u64 {
        self.completed.load(Relaxed)
    }

    pub(super) fn describe_job(&self, kind: &'static str, id: JobId) {
        *lock(&self.job) =
            Some((self.number.load(Relaxed), TaskSource::Job { kind, id: Some(id) }));
    }

    /// `None` if the worker is idle, or is just changing tasks.
    pub(crate) fn activity(&self) -> Option<Activity> {
        let number = Some(self.number.load(Acquire)).filter(|&number| number != 0)?;
        let task_type = self.task_type.load()?;
        let source = match (&*lock(&self.job), task_type.kind) {
            (Some((of, job)), Kind::Job) if *of == number => job.clone(),
            (_, Kind::Job) => TaskSource::Job { kind: (task_type.name)(), id: None },
            _ => TaskSource::Closure((task_type.name)()),
        };
        let started_at = Some(self.started_at.load(Acquire)).filter(|&at| at != 0);
        let packed = self.tenant_and_label.load(Acquire);
        let lane = LaneId { tenant: (packed >> 16) as u32, label: 0 };
        let activity = Activity { number, started_at, lane, label: packed as u16, source };
        (self.number.load(Relaxed) == number).then_some(activity)
    }

    /// Delivers a notice but for the waking, and returns whether its wakers are the first to be held.
    pub(crate) fn hold_wakers(&self, notice: Notice) -> bool {
        let wakers = notice.deliver_quietly();
        !wakers.is_empty() && {
            let mut held = lock(&self.held_wakers);
            let are_first = held.is_empty();
            held.extend(wakers);
            are_first
        }
    }

    pub(crate) fn take_held_wakers(&self) -> impl Iterator<Item = Waker> + use<> {
        std::mem::take(&mut *lock(&self.held_wakers)).into_iter()
    }

    pub(crate) fn note_timing(&self, timing: Timing, counters: &Counters) {
        let mut timings = lock(&self.timings);
        let room = MOST_TIMINGS - timings.len();
        timings.reserve_exact(room);
        timings.push(timing);
        if room == 1 {
            counters.record_times(&mut timings);
        }
    }

    pub(crate) fn hand_in_timings(&self, counters: &Counters) {
        counters.record_times(&mut lock(&self.timings));
    }
}
