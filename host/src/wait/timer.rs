//! The process's one timer: a thread that starts with the first alarm and sleeps between alarms.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread::{self, Thread};
use std::time::Instant;

use brimful_core::abi::panics::contain;

use crate::util::poison::lock;

type Key = (Instant, u64);

struct Timer {
    alarms: BTreeMap<Key, Box<dyn FnOnce() + Send>>,
    next_id: u64,
    thread: Option<Thread>,
    /// When the thread will next look at the alarms by itself.
    wakes_at: Option<Instant>,
}

static TIMER: Mutex<Timer> =
    Mutex::new(Timer { alarms: BTreeMap::new(), next_id: 0, thread: None, wakes_at: None });

thread_local!(static IS_TIMER: Cell<bool> = const { Cell::new(false) });

/// Whether this is the timer's thread, which must not wait for a pool.
pub(crate) fn is_current_thread() -> bool {
    IS_TIMER.get()
}

/// An action that is due at some time. Dropping this cancels it.
pub(crate) struct Alarm(Key);

impl Alarm {
    /// Gives `None` if the system will not start the timer's thread.
    pub(crate) fn set(at: Instant, action: impl FnOnce() + Send + 'static) -> Option<Self> {
        let mut timer = lock(&TIMER);
        if timer.thread.is_none() {
            let started = thread::Builder::new().name("brimful-timer".into()).spawn(run).ok()?;
            timer.thread = Some(started.thread().clone());
        }
        timer.next_id += 1;
        let key = (at, timer.next_id);
        timer.alarms.insert(key, Box::new(action));
        if timer.wakes_at.is_none_or(|planned| at < planned) {
            timer.wakes_at = Some(at);
            timer.thread.iter().for_each(Thread::unpark);
        }
        Some(Self(key))
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        let action = lock(&TIMER).alarms.remove(&self.0);
        drop(action);
    }
}

fn run() {
    IS_TIMER.set(true);
    loop {
        let mut timer = lock(&TIMER);
        let now = Instant::now();
        if let Some(due) = timer.alarms.first_entry().filter(|first| first.key().0 <= now) {
            let action = due.remove();
            drop(timer);
            let _ = contain(action);
            continue;
        }
        let next = timer.alarms.first_key_value().map(|((at, _), _)| *at);
        timer.wakes_at = next;
        drop(timer);
        match next {
            Some(at) => thread::park_timeout(at - now),
            None => thread::park(),
        }
    }
}
