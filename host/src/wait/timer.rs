//! The process's one timer: a thread that starts with the first alarm and sleeps between alarms.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

use brimful_core::abi::panics::contain;

use crate::util::fork::Process;
use crate::util::poison::lock;

type Key = (Instant, u64);

struct Timer {
    process: Process,
    schedule: Mutex<Schedule>,
    /// A forked child has no timer thread, and may have inherited a locked schedule. So it leaves
    /// its parent's timer alone, and keeps its own here.
    in_child: OnceLock<Box<Timer>>,
}

#[derive(Default)]
struct Schedule {
    alarms: BTreeMap<Key, Waker>,
    next_id: u64,
    thread: Option<Thread>,
    /// When the thread will next look at the alarms by itself.
    wakes_at: Option<Instant>,
}

thread_local!(static IS_TIMER: Cell<bool> = const { Cell::new(false) });

/// Whether this is the timer's thread, which must not wait for a pool.
pub(crate) fn is_current_thread() -> bool {
    IS_TIMER.get()
}

impl Timer {
    fn of_this_process() -> &'static Self {
        static FIRST: OnceLock<Box<Timer>> = OnceLock::new();
        let new = || {
            let (schedule, in_child) = Default::default();
            Box::new(Self { process: Process::current(), schedule, in_child })
        };
        let mut timer = FIRST.get_or_init(new);
        while !timer.process.is_current() {
            timer = timer.in_child.get_or_init(new);
        }
        timer
    }

    fn run(&self) {
        IS_TIMER.set(true);
        loop {
            let mut schedule = lock(&self.schedule);
            let now = Instant::now();
            if let Some(due) = schedule.alarms.first_entry().filter(|first| first.key().0 <= now) {
                let waker = due.remove();
                drop(schedule);
                let _ = contain(|| waker.wake());
                continue;
            }
            let next = schedule.alarms.first_key_value().map(|((at, _), _)| *at);
            schedule.wakes_at = next;
            drop(schedule);
            match next {
                Some(at) => thread::park_timeout(at - now),
                None => thread::park(),
            }
        }
    }
}

/// A waker that runs `action` each time it is woken.
pub(crate) fn action(action: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Action<F>(F);
    impl<F: Fn()> Wake for Action<F> {
        fn wake(self: Arc<Self>) {
            (self.0)();
        }
    }
    Arc::new(Action(action)).into()
}

/// A waker that is due to be woken, on the timer's thread. Dropping this cancels it.
pub(crate) struct Alarm {
    timer: &'static Timer,
    key: Key,
}

impl Alarm {
    /// Gives `None` if the system will not start the timer's thread.
    pub(crate) fn set(at: Instant, waker: Waker) -> Option<Self> {
        let timer = Timer::of_this_process();
        let mut schedule = lock(&timer.schedule);
        if schedule.thread.is_none() {
            let started = thread::Builder::new().name("brimful-timer".into()).spawn(|| timer.run());
            schedule.thread = Some(started.ok()?.thread().clone());
        }
        schedule.next_id += 1;
        let key = (at, schedule.next_id);
        schedule.alarms.insert(key, waker);
        if schedule.wakes_at.is_none_or(|planned| at < planned) {
            schedule.wakes_at = Some(at);
            schedule.thread.iter().for_each(Thread::unpark);
        }
        Some(Self { timer, key })
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        if self.timer.process.is_current() {
            // A waker's destructor may be a runtime's code, so it runs after the lock is released.
            let waker = lock(&self.timer.schedule).alarms.remove(&self.key);
            drop(waker);
        }
    }
}
