//! One submitter that streams tasks of a real size, and waits when the pool is full.
//!
//! A pool with no limit would just queue them all, so only bounded ones take part.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crate::count::{self, tick};
use crate::machine::{Machine, Work};
use crate::peers::{Peer, race_bounded};
use crate::race::{Bench, Measured};

pub(crate) fn races(bench: &Bench) {
    for machine in Machine::BOTH {
        for (micros, queue) in [(1, 16), (1, 1024), (5, 64), (20, 256), (50, 16), (50, 1024)] {
            let work = Work::of(Duration::from_micros(micros));
            let name = format!("stream of {micros} us, queue {queue}");
            race_bounded!(bench, &name, stream(4, queue, move |_| work.run())).on(machine).run();
        }
    }
    for machine in Machine::BOTH {
        for (micros, queue) in [(7, 640), (500, 160)] {
            let work = Work::of(Duration::from_micros(micros));
            let name = format!("40 threads, {micros} us, queue {queue}");
            race_bounded!(bench, &name, stream(40, queue, move |_| work.run())).on(machine).run();
        }
    }
    let [short, long] = [100, 5_000_000].map(|nanos| Work::of(Duration::from_nanos(nanos)));
    let mixed = move |number: u64| if number.is_multiple_of(2000) { long } else { short }.run();
    race_bounded!(bench, "mix of 100 ns and 5 ms", stream(4, 1024, mixed)).run();
    let sleep = |_| {
        thread::sleep(Duration::from_millis(1));
        tick();
    };
    race_bounded!(bench, "256 threads that sleep 1 ms", stream(256, 1024, sleep))
        .of_size(50_000)
        .run();
}

/// Its P99 is of the wait from the call to the task's start, for one task in 16.
fn stream<P: Peer>(
    workers: usize,
    queue: usize,
    task: impl Fn(u64) + Copy + Send + Sync + 'static,
    tasks: u64,
) -> Measured {
    let pool = P::start(workers, queue);
    // The peers start their threads at once, and brimful as tasks come.
    count::time(workers as u64, || (0..workers).for_each(|_| pool.spawn(tick)));
    let waits: std::sync::Arc<[AtomicU64]> =
        (0..tasks.div_ceil(16)).map(|_| AtomicU64::new(0)).collect();
    let time = count::time_submitters(tasks, 1, |_| {
        for number in 0..tasks {
            if number.is_multiple_of(16) {
                let (called, waits) = (Instant::now(), waits.clone());
                pool.spawn(move || {
                    waits[number as usize / 16].store(called.elapsed().as_nanos() as u64, Relaxed);
                    task(number);
                });
            } else {
                pool.spawn(move || task(number));
            }
        }
    });
    Measured::with_p99(
        time,
        waits.iter().map(|wait| Duration::from_nanos(wait.load(Relaxed))).collect(),
    )
}
