//! A pool's threads, as the holder of its lock sees them.

pub(super) mod current;
mod idle;
mod limit;
mod slot;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

pub(crate) use current::describe_job;
pub(super) use idle::{Idle, Signal, Sleeper};
use limit::ThreadPermit;
pub(super) use slot::{Activity, WorkerSlot};

use super::queue::Entry;
use crate::config::settings::Settings;
use crate::stats::Counters;
use crate::util::clock::Nanos;
use crate::util::stack;
use crate::util::sync::thread::{self, JoinHandle};

/// What each thread runs first and last.
#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub(crate) on_start: Option<Arc<dyn Fn() + Send + Sync>>,
    pub(crate) on_stop: Option<Arc<dyn Fn() + Send + Sync>>,
}

/// A thread that has not yet run its stop hook.
pub(super) struct WorkerThread {
    pub(super) name: String,
    slot: Arc<WorkerSlot>,
    handle: JoinHandle<()>,
    /// The task that it was started for, until it takes it.
    first_task: Option<Entry>,
    /// The last task that it was seen running, and when that was first seen.
    seen: (u64, Nanos),
    /// The last task that was logged as stuck.
    pub(super) reported_stuck: u64,
}

impl WorkerThread {
    /// Its task and that task's age. One that was not timed is as old as the first look at it.
    pub(super) fn running(&mut self, now: Nanos) -> Option<(Activity, Nanos)> {
        let activity = self.slot.activity()?;
        if self.seen.0 != activity.number {
            self.seen = (activity.number, now);
        }
        let age = now.saturating_sub(activity.started_at.unwrap_or(self.seen.1));
        Some((activity, age))
    }
}

#[derive(Default)]
pub(super) struct Threads {
    /// How many may take tasks. One that has retired is no longer counted, but is still in `alive`.
    count: usize,
    peak: usize,
    started: u64,
    alive: BTreeMap<u64, WorkerThread>,
    /// The thread that exited last. Each joins the one before it, so joining this joins them all.
    last_to_exit: Option<JoinHandle<()>>,
    completed_by_exited: u64,
}

impl Threads {
    #[inline]
    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn peak(&self) -> usize {
        self.peak
    }

    pub(super) fn have_all_exited(&self) -> bool {
        self.alive.is_empty()
    }

    /// Starts a thread that runs `work` with its number and slot, and returns that number.
    pub(super) fn start(
        &mut self,
        settings: &Settings,
        work: impl FnOnce(u64, &Arc<WorkerSlot>) + Send + 'static,
    ) -> io::Result<u64> {
        let permit = ThreadPermit::take()?;
        let (number, slot) = (self.started + 1, Arc::<WorkerSlot>::default());
        let name = format!("{}{number}", settings.thread_prefix);
        let stack_size = settings.stack_size.unwrap_or_else(stack::default_size);
        let own_slot = Arc::clone(&slot);
        let handle = thread::Builder::new()
            .name(name.clone())
            .stack_size(stack_size + stack::RESERVE)
            .spawn(move || {
                let _permit = permit;
                stack::note_start(stack_size / 2);
                work(number, &own_slot);
            })?;
        let thread =
            WorkerThread { name, slot, handle, first_task: None, seen: (0, 0), reported_stuck: 0 };
        self.alive.insert(number, thread);
        self.started = number;
        self.count += 1;
        self.peak = self.peak.max(self.count);
        Ok(number)
    }

    /// Call before the lock is released, so that the new thread cannot have looked for it yet.
    pub(super) fn give_first_task(&mut self, number: u64, entry: Entry) {
        self.alive.get_mut(&number).expect("the thread has just started").first_task = Some(entry);
    }

    pub(super) fn take_first_task(&mut self, number: u64) -> Option<Entry> {
        self.alive.get_mut(&number)?.first_task.take()
    }

    pub(super) fn retire_one(&mut self) {
        self.count -= 1;
    }

    /// Notes that a thread is about to end, and gives the thread that it must join first.
    pub(super) fn exit(&mut self, number: u64, counters: &Counters) -> Option<JoinHandle<()>> {
        let thread = self.alive.remove(&number).expect("a thread exits once");
        self.completed_by_exited += thread.slot.completed();
        thread.slot.hand_in_timings(counters);
        self.last_to_exit.replace(thread.handle)
    }

    pub(super) fn take_last_to_exit(&mut self) -> Option<JoinHandle<()>> {
        self.last_to_exit.take()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut WorkerThread> {
        self.alive.values_mut()
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = &Arc<WorkerSlot>> {
        self.alive.values().map(|thread| &thread.slot)
    }

    pub(super) fn completed(&self) -> u64 {
        self.completed_by_exited + self.slots().map(|slot| slot.completed()).sum::<u64>()
    }
}
