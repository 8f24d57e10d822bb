//! What the timer does for a pool.
//!
//! One alarm is set for the first task to expire. Another, the *tick*, comes about once a second
//! while there are tasks: it logs those that are stuck, and frees what a burst has left behind. A
//! third wakes callers that a worker has held back. An idle pool has none of them.

use std::sync::Weak;
use std::task::Waker;
use std::time::Duration;

use brimful_core::abi::panics::contain;

use super::state::Queue;
use super::{Executor, removal, report};
use crate::config::settings::Settings;
use crate::stats::RunningTask;
use crate::util::clock::{MILLISECOND, Nanos, SECOND, nanos, now, to_instant};
use crate::util::sync::REAL_TIME;
use crate::util::text::{clipped, printable};
use crate::wait::backoff::RELEASE_WAKERS;
use crate::wait::timer::{self, Alarm};

pub(super) struct Alarms {
    /// The actions are made once, so that setting an alarm allocates nothing.
    on_expiry: Waker,
    on_tick: Waker,
    on_release: Waker,
    release: Option<Alarm>,
    expiry: Option<(Nanos, Alarm)>,
    tick: Option<Alarm>,
    /// The number of the last task that the last tick knew of.
    last_number: u64,
}

impl Alarms {
    pub(super) fn new(executor: &Weak<Executor>) -> Self {
        let action = |action: fn(&Executor)| {
            let executor = executor.clone();
            timer::action(move || _ = executor.upgrade().inspect(|executor| action(executor)))
        };
        let (on_expiry, on_tick) = (action(removal::expire_due), action(tick));
        Self {
            on_expiry,
            on_tick,
            on_release: action(release_held_wakers),
            release: None,
            expiry: None,
            tick: None,
            last_number: 0,
        }
    }

    /// Makes sure that the timer comes by `due`. If it cannot, tasks expire when a worker takes them.
    #[inline]
    pub(super) fn expire_at(&mut self, due: Option<Nanos>) {
        if let Some(due) =
            due.filter(|due| self.expiry.as_ref().is_none_or(|(planned, _)| due < planned))
        {
            self.expiry = set(due, &self.on_expiry).map(|alarm| (due, alarm));
        }
    }

    pub(super) fn note_expiry_alarm(&mut self) {
        self.expiry = None;
    }

    #[inline]
    pub(super) fn is_watching(&self) -> bool {
        self.tick.is_some() || !REAL_TIME
    }

    /// Starts the ticks, if they have stopped.
    #[inline]
    pub(super) fn watch(&mut self, settings: &Settings) {
        if !self.is_watching() {
            let interval = (nanos(settings.stuck_after) / 4).clamp(MILLISECOND, SECOND);
            self.tick = set(now() + interval, &self.on_tick);
        }
    }

    /// Plans the next tick afresh, if its interval has changed. Doing so for every change would let
    /// frequent ones put it off for ever.
    pub(super) fn configure(&mut self, old: &Settings, settings: &Settings) {
        if old.stuck_after != settings.stuck_after && self.tick.take().is_some() {
            self.watch(settings);
        }
    }
}

fn set(at: Nanos, action: &Waker) -> Option<Alarm> {
    Alarm::set(to_instant(at).filter(|_| REAL_TIME)?, action.clone())
}

/// For a worker that has begun to hold wakers. Returns whether the timer will see to them.
pub(super) fn watch_held_wakers(executor: &Executor) -> bool {
    let alarms = &mut executor.lock_without_settling().alarms;
    if alarms.release.is_none() {
        alarms.release = set(now() + RELEASE_WAKERS, &alarms.on_release);
    }
    alarms.release.is_some()
}

fn release_held_wakers(executor: &Executor) {
    let mut pool = executor.lock();
    let wakers: Vec<_> = pool.threads.slots().flat_map(|slot| slot.take_held_wakers()).collect();
    pool.alarms.release = None;
    pool.later.wakers.extend(wakers);
}

fn tick(executor: &Executor) {
    let (now, mut stuck) = (now(), Vec::new());
    let mut pool = executor.lock();
    let state = &mut *pool;
    state.sampler.renew(now);
    match &mut state.queue {
        Queue::Fifo(fifo) => fifo.trim(),
        Queue::Lanes(lanes) => lanes.trim(),
    }
    let stuck_after = state.settings.stuck_after;
    for thread in state.threads.iter_mut() {
        if let Some((activity, age)) = thread.running(now)
            && age >= nanos(stuck_after)
            && std::mem::replace(&mut thread.reported_stuck, activity.number) != activity.number
        {
            stuck.push(report::describe(executor, &state.queue, thread, activity, age));
        }
    }
    let last_number = state.last_number();
    let has_had_tasks =
        std::mem::replace(&mut state.alarms.last_number, last_number) != last_number;
    state.alarms.tick = None;
    if has_had_tasks || executor.places.held() > 0 {
        state.alarms.watch(&state.settings);
    }
    drop(pool);
    stuck.iter().for_each(|task| _ = contain(|| log_stuck(executor.counters.pool(), task)));
}

fn log_stuck(pool: &str, task: &RunningTask) {
    let shown = |text: &String| printable(&clipped(text, 100));
    let (label, tenant) = (task.label.as_ref().map(shown), task.tenant.as_ref().map(shown));
    let (thread, age) =
        (&task.thread, brimful_core::Period(Duration::from_millis(task.age.as_millis() as u64)));
    tracing::warn!(
        target: "brimful", pool, thread, label, tenant,
        "a task has been running for {age}, which is past `stuck_after`: {}", task.source
    );
}
