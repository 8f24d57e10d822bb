//! Passing time, asleep or computing, until Ctrl-C.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;

/// How soon anything that sleeps notices Ctrl-C.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub(super) fn interrupt() {
    INTERRUPTED.store(true, Relaxed);
}

pub(super) fn is_interrupted() -> bool {
    INTERRUPTED.load(Relaxed)
}

/// By default Linux adds up to 50 µs to every sleep. Threads started from here on inherit this.
pub(super) fn sharpen_sleeps() {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_current_timer_slack(Some(std::num::NonZero::<u64>::MIN));
}

/// Sleeps until `deadline`, and gives the time then; `None` after Ctrl-C.
pub(super) fn sleep_until(deadline: Instant) -> Option<Instant> {
    while !is_interrupted() {
        let now = Instant::now();
        if now >= deadline {
            return Some(now);
        }
        std::thread::sleep((deadline - now).min(LONGEST_SLEEP));
    }
    None
}

/// Uses `time` of this thread's CPU, however long that takes; `None` after Ctrl-C.
pub(super) fn compute_for(time: Duration) -> Option<Instant> {
    let used = || ThreadTime::now().as_duration();
    let enough = used() + time;
    while used() < enough && !is_interrupted() {}
    (!is_interrupted()).then(Instant::now)
}
