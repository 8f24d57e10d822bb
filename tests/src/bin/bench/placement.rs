//! How far apart two cores are. On a virtual machine that changes from one second to the next.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

const PASSES: u32 = 4000;

/// How long one thread takes to hear from another that it is polling. `None` with one core.
pub(crate) fn signal_time() -> Option<Duration> {
    (thread::available_parallelism().ok()?.get() > 1).then_some(())?;
    let ball = AtomicU32::new(0);
    let play = |passes: std::ops::Range<u32>| {
        for pass in passes.step_by(2) {
            while ball.load(Relaxed) != pass {}
            ball.store(pass + 1, Relaxed);
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| play(1..2 * PASSES));
        play(0..PASSES);
        let warm = Instant::now();
        play(PASSES..2 * PASSES);
        Some(warm.elapsed() / PASSES)
    })
}
