//! All that changes under the pool's lock.

use std::sync::Arc;

use super::Executor;
use super::admission::Waiters;
use super::lanes::Lanes;
use super::places::{Places, Sizes};
use super::queue::{Fifo, Header, Outgoing, TaskId};
use super::threads::{Idle, Sleeper, Threads};
use super::upkeep::Alarms;
use crate::config::settings::{Growth, Settings};
use crate::stats::Sampler;
use crate::task::{Kind, Task};
use crate::util::clock::{Nanos, now};
use crate::wait::Latch;
use crate::wait::backoff::WORK_PER_WORKER;

/// How far a pool has come in stopping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Open,
    /// It takes no more tasks, but for those of scopes that were already open.
    Draining,
    /// It takes no more tasks at all.
    Stopping,
    /// Its last thread has exited.
    Ended,
}

/// A pool starts with the plain queue, unless its settings need lanes. Once it has them it keeps them.
pub(super) enum Queue {
    Fifo(Fifo),
    Lanes(Box<Lanes>),
}

/// The first fields are those that every submission touches.
#[repr(C)]
pub(crate) struct State {
    /// How many plain tasks are known to fit without another look at anything.
    pub(super) known_room: usize,
    last_number: u64,
    pub(super) sampler: Sampler,
    pub(super) queue: Queue,
    pub(super) idle: Idle,

    pub(super) phase: Phase,
    pub(super) open_scopes: usize,
    /// How many places are reserved and have no task yet.
    pub(super) permits: usize,
    /// How many jobs have been taken from the queue and have not reached their store. The store stays
    /// open until the pool ends, so the pool waits for them.
    pub(super) jobs_leaving: usize,
    /// How many of the numbered tasks came from the store, rather than from a caller.
    pub(super) replayed: u64,
    pub(super) threads: Threads,
    pub(super) waiters: Waiters,
    pub(super) alarms: Alarms,
    /// Set, and taken away, once the pool holds no task.
    pub(super) when_idle: Option<Arc<Latch>>,
    /// What [`Places::publish`] was last told.
    pub(super) published: Sizes,
    pub(super) settings: Settings,
}

impl State {
    pub(super) fn new(settings: &Settings, outgoing: Outgoing, alarms: Alarms) -> Self {
        Self {
            known_room: 0,
            last_number: 0,
            sampler: Sampler::new(),
            queue: Queue::Fifo(Fifo::new(outgoing)),
            idle: Idle::default(),
            phase: Phase::Open,
            open_scopes: 0,
            permits: 0,
            jobs_leaving: 0,
            replayed: 0,
            threads: Threads::default(),
            waiters: Waiters::default(),
            alarms,
            when_idle: None,
            published: Sizes::default(),
            settings: settings.clone(),
        }
    }

    /// The common case of admission: how many plain tasks can simply be queued. Zero decides nothing.
    pub(super) fn count_plain_room(&mut self, places: &Places) -> usize {
        let is_plain = matches!(self.queue, Queue::Fifo(_))
            && self.phase == Phase::Open
            && self.alarms.is_watching()
            && !self.is_below_core()
            && !self.waiters.has_urgent();
        if is_plain {
            let queue = if self.threads_come_first() { 0 } else { self.settings.queue_capacity };
            self.known_room =
                (self.threads.count() + queue).saturating_sub(places.held() + self.waiters.len());
            places.mark_full(None);
        }
        self.known_room
    }

    /// Queues a task for which there is [plain room](Self::count_plain_room). Gives a worker to unpark.
    #[inline(always)]
    pub(super) fn push_plain(
        &mut self,
        executor: &Executor,
        label: u16,
        make: impl FnOnce() -> Task,
    ) -> (TaskId, Option<Arc<Sleeper>>) {
        self.known_room -= 1;
        executor.places.take();
        let header = Header { label, ..self.next_header(now) };
        let Queue::Fifo(fifo) = &mut self.queue else { unreachable!("lanes have no plain room") };
        let queued = fifo.push(header, make);
        (header.id(), self.announce(executor, queued))
    }

    #[inline(always)]
    pub(super) fn next_header(&mut self, now: impl FnOnce() -> Nanos) -> Header {
        self.last_number += 1;
        Header {
            stamp: self.sampler.stamp(self.last_number, now),
            ..Header::plain(self.last_number)
        }
    }

    /// One searcher is enough to lose no task. More are woken if there is work enough for each.
    #[inline(always)]
    pub(super) fn announce(&mut self, executor: &Executor, tasks: usize) -> Option<Arc<Sleeper>> {
        let behind_them = self.queued_in_lanes();
        self.idle.announce(|| {
            let work =
                ((tasks + behind_them) as u64).saturating_mul(executor.pace.typical_run_time());
            tasks.min((work / WORK_PER_WORKER) as usize)
        })
    }

    /// How many tasks have been given a thread or queued.
    pub(super) fn last_number(&self) -> u64 {
        self.last_number
    }

    #[inline]
    pub(super) fn lanes(&mut self) -> Option<&mut Lanes> {
        match &mut self.queue {
            Queue::Fifo(_) => None,
            Queue::Lanes(lanes) => Some(lanes),
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.phase != Phase::Open
    }

    pub(super) fn accepts(&self, kind: Kind) -> bool {
        self.phase == Phase::Open || (kind == Kind::Batch && !self.is_winding_down())
    }

    /// Whether no more tasks will come, so that idle threads should leave.
    pub(super) fn is_winding_down(&self) -> bool {
        self.phase > Phase::Draining || (self.phase == Phase::Draining && self.open_scopes == 0)
    }

    /// Even with no core threads, nothing is queued until there is a thread to run it.
    pub(super) fn is_below_core(&self) -> bool {
        self.threads.count() < self.settings.core_threads.max(1)
    }

    pub(super) fn can_grow(&self) -> bool {
        self.threads.count() < self.settings.max_threads
    }

    /// Whether a task that finds no idle thread starts one, rather than being queued.
    pub(super) fn threads_come_first(&self) -> bool {
        self.settings.growth == Growth::ThreadsFirst && self.can_grow()
    }

    pub(super) fn has_surplus(&self) -> bool {
        self.threads.count() > self.settings.max_threads
    }

    /// How many tasks a worker could take now.
    pub(super) fn tasks_for_workers(&self) -> usize {
        match &self.queue {
            Queue::Fifo(fifo) => fifo.len(),
            Queue::Lanes(lanes) => lanes.assigned(),
        }
    }

    pub(super) fn queued_in_lanes(&self) -> usize {
        match &self.queue {
            Queue::Fifo(_) => 0,
            Queue::Lanes(lanes) => lanes.queued(),
        }
    }
}
