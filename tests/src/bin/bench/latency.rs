//! The cost of one operation: a round trip, a lone task.

use std::thread;
use std::time::Duration;

use brimful::Pool;
use brimful_tests::process;

use crate::count::{self, tick};
use crate::java;
use crate::peers::{Peer, race_all};
use crate::race::Bench;

pub(crate) fn races(bench: &Bench) {
    bench
        .race("submit, then join", round_trip)
        .peer("crossbeam", channel_pair)
        .java_peers(&java::POOLS, "round-trip")
        .run();
    race_all!(bench, "CPU for a task every 200 us", trickle(2))
        .java_peers(&java::POOLS, "trickle 2")
        .of_size(2000)
        .run();
    for callers in [1, 64, 1000] {
        let ours = |count| {
            let pool = &*Box::leak(Box::new(Pool::start(2, 1024)));
            let took = await_each(callers, count, || async { pool.offload(tick).await.unwrap() });
            pool.close().unwrap();
            took
        };
        let tokio = |count| {
            await_each(callers, count, || async {
                tokio::task::spawn_blocking(tick).await.unwrap()
            })
        };
        bench.race(&format!("offload, {callers} callers"), ours).peer("tokio", tokio).run();
    }
}

fn round_trip(count: u64) -> Duration {
    let pool = Pool::start(1, 1024);
    count::time(count, || (0..count).for_each(|_| pool.submit(tick).unwrap().join().unwrap()))
}

/// One channel for closures and one for results, both made beforehand.
fn channel_pair(count: u64) -> Duration {
    let (tasks, inbox) = crossbeam::channel::bounded::<Box<dyn FnOnce() + Send>>(1024);
    let (outbox, results) = crossbeam::channel::bounded(1024);
    thread::spawn(move || inbox.iter().map(|task| task()).try_for_each(|done| outbox.send(done)));
    count::time(count, || {
        for _ in 0..count {
            tasks.send(Box::new(tick)).unwrap();
            results.recv().unwrap();
        }
    })
}

/// Gives CPU time. With the timer's slack, each sleep lasts about 200 µs.
fn trickle<P: Peer>(workers: usize, count: u64) -> Duration {
    let pool = P::start(workers, 1024);
    let before = process::cpu_time();
    count::time(count, || {
        for _ in 0..count {
            pool.spawn(tick);
            thread::sleep(Duration::from_micros(150));
        }
    });
    process::cpu_time() - before
}

/// Async callers that each await one call after another. tokio's pool gets two threads, as ours has.
fn await_each<F: Future + Send + 'static>(
    callers: usize,
    count: u64,
    call: impl Fn() -> F + Clone + Send + 'static,
) -> Duration {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().max_blocking_threads(2).build().unwrap();
    count::time(count, || {
        let spawn = |share| {
            let call = call.clone();
            runtime.spawn(async move {
                for _ in 0..share {
                    call().await;
                }
            })
        };
        let callers: Vec<_> = count::shares(count, callers).map(spawn).collect();
        callers.into_iter().for_each(|caller| runtime.block_on(caller).unwrap());
    })
}
