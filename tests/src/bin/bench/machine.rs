//! A machine whose cores are all busy, and tasks that take a known amount of computing.

use std::hint::black_box;
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::count::tick;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Machine {
    Idle,
    /// With one computing process for each core.
    Busy,
}

impl Machine {
    pub(crate) const BOTH: [Self; 2] = [Self::Busy, Self::Idle];

    /// Makes it so, until the result is dropped.
    pub(crate) fn prepare(self) -> Load {
        let start =
            |_| Command::new(std::env::current_exe().unwrap()).arg("--compute").spawn().unwrap();
        Load((0..if self == Self::Busy { cores() } else { 0 }).map(start).collect())
    }
}

impl std::fmt::Display for Machine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::Busy { "busy" } else { "idle" })
    }
}

/// They are processes, so that their CPU time is not the benchmark's.
pub(crate) struct Load(Vec<Child>);

impl Drop for Load {
    fn drop(&mut self) {
        for process in &mut self.0 {
            process.kill().and_then(|()| process.wait()).unwrap();
        }
    }
}

/// What each of those processes does, for as long as the benchmark lives.
pub(crate) fn keep_a_core_busy() {
    let parent = std::os::unix::process::parent_id();
    while std::os::unix::process::parent_id() == parent {
        compute(10_000_000);
    }
}

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

#[inline(never)]
fn compute(steps: u64) -> u64 {
    (0..steps).fold(1u64, |x, step| black_box(x.wrapping_mul(31) ^ step))
}

/// An amount of computing. Unlike a wait on the clock, it gets no shorter while it is off its core.
#[derive(Clone, Copy)]
pub(crate) struct Work(u64);

impl Work {
    pub(crate) fn of(time: Duration) -> Self {
        static STEPS_PER_SECOND: LazyLock<f64> = LazyLock::new(|| {
            let time = |_| {
                let started = Instant::now();
                compute(1_000_000);
                started.elapsed()
            };
            1e6 / (0..50).map(time).min().unwrap().as_secs_f64()
        });
        Self((time.as_secs_f64() * *STEPS_PER_SECOND) as u64)
    }

    #[inline]
    pub(crate) fn compute(self) -> u64 {
        if self.0 == 0 { 0 } else { compute(self.0) }
    }

    /// Computes, and counts one task.
    #[inline]
    pub(crate) fn run(self) {
        self.compute();
        tick();
    }

    /// Does `tasks` of it on every core, with no pool.
    pub(crate) fn on_bare_cores(self, tasks: u64) -> Duration {
        let left = std::sync::atomic::AtomicU64::new(tasks);
        let at_once = (tasks / 1000).max(1);
        let take = || {
            let order = std::sync::atomic::Ordering::Relaxed;
            left.fetch_update(order, order, |left| (left > 0).then(|| left.saturating_sub(at_once)))
                .ok()
        };
        crate::count::time(tasks, || {
            std::thread::scope(|scope| {
                for _ in 0..cores() {
                    scope.spawn(|| {
                        std::iter::from_fn(take)
                            .flat_map(|left| 0..left.min(at_once))
                            .for_each(|_| self.run())
                    });
                }
            });
        })
    }
}
