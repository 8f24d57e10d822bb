//! Counts the tasks that ran, at the same small cost for every entrant.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::utils::CachePadded;

type Counter = Arc<CachePadded<AtomicU64>>;

static COUNTERS: Mutex<Vec<Counter>> = Mutex::new(Vec::new());

thread_local!(static MINE: Counter = {
    let counter = Counter::default();
    COUNTERS.lock().unwrap().push(Arc::clone(&counter));
    counter
});

/// Counts one task.
#[inline]
pub(crate) fn tick() {
    MINE.with(|mine| mine.store(mine.load(Relaxed) + 1, Relaxed));
}

fn total() -> u64 {
    COUNTERS.lock().unwrap().iter().map(|counter| counter.load(Relaxed)).sum()
}

/// Times `submit` and the `tasks` that it leads to, which must each tick once.
pub(crate) fn time(tasks: u64, submit: impl FnOnce()) -> Duration {
    COUNTERS.lock().unwrap().retain(|counter| Arc::strong_count(counter) > 1);
    let (expected, started) = (total() + tasks, Instant::now());
    submit();
    while total() < expected {
        assert!(started.elapsed() < Duration::from_secs(600), "tasks were lost");
        thread::sleep(Duration::from_micros(100));
    }
    let took = started.elapsed();
    assert_eq!(total(), expected, "tasks ran twice");
    took
}

/// Shares `tasks` among threads that each call `submit` with their share, and must run none of them.
pub(crate) fn time_submitters(
    tasks: u64,
    submitters: usize,
    submit: impl Fn(u64) + Sync,
) -> Duration {
    time(tasks, || {
        thread::scope(|scope| {
            for share in shares(tasks, submitters) {
                let submit = &submit;
                scope.spawn(move || {
                    submit(share);
                    assert_eq!(MINE.with(|mine| mine.load(Relaxed)), 0, "a submitter ran a task");
                });
            }
        });
    })
}

pub(crate) fn shares(total: u64, parts: usize) -> impl Iterator<Item = u64> {
    (0..parts as u64).map(move |part| (total + part) / parts as u64)
}
