//! The cost of one operation: a round trip, a rejection, a lone task.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use brimful::{Pool, Pools};
use brimful_tests::{built, process};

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
    for policy in ["abort", "discard", "discard-oldest", "caller-runs"] {
        bench
            .race(&format!("rejection, {policy}"), |count| reject(policy, count))
            .java_peers(&java::POOLS[..2], policy)
            .run();
    }
    bench.race("rejection, breaker", |count| reject("breaker", count)).run();
    race_all!(bench, "CPU for a task every 200 us", trickle(2))
        .java_peers(&java::POOLS, "trickle 2")
        .of_size(2000)
        .run();
    upkeep(bench);
    for callers in [1, 64, 1000] {
        let ours = |count| {
            let pool = Pool::start(2, 1024);
            await_each(callers, count, move || {
                let pool = pool.clone();
                async move { pool.offload(tick).await.unwrap() }
            })
        };
        let tokio = |count| {
            await_each(callers, count, || async {
                tokio::task::spawn_blocking(tick).await.unwrap()
            })
        };
        bench.race(&format!("offload, {callers} callers"), ours).peer("tokio", tokio).run();
    }
}

/// What operators and monitoring call, on pools of three sizes.
fn upkeep(bench: &Bench) {
    let repeat = |count, call: &dyn Fn()| {
        let started = Instant::now();
        (0..count).for_each(|_| call());
        started.elapsed()
    };
    for threads in [2, 32, 320] {
        let text = built::with_plugin_files(&format!(
            "[pools.test]\ncore_threads = {threads}\nprestart = true"
        ));
        let config = brimful::Config::from_toml(&text).unwrap();
        let start = || Pools::loader().start(&config).unwrap();
        let stats = |count| {
            let pool = start().get("test").unwrap();
            repeat(count, &|| assert_eq!(pool.stats().threads, threads))
        };
        let reload = |count| {
            let pools = start();
            repeat(count, &|| pools.reload_from(&config).unwrap())
        };
        bench.race(&format!("upkeep: stats, {threads} threads"), stats).run();
        bench.race(&format!("upkeep: reload, {threads} threads"), reload).of_size(20).run();
        let start_and_close = |count| repeat(count, &|| start().close().unwrap());
        bench
            .race(&format!("upkeep: start and close, {threads} threads"), start_and_close)
            .of_size(5)
            .run();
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

/// Submits to a pool that is held full.
fn reject(policy: &str, count: u64) -> Duration {
    let pool = built::pool(&format!("core_threads = 1\nqueue_capacity = 16\npolicy = '{policy}'"));
    let (_gate, held) = mpsc::channel::<()>();
    pool.execute(move || _ = held.recv()).unwrap();
    (0..16).for_each(|_| pool.spawn(|| ()));
    let started = Instant::now();
    (0..count).for_each(|_| _ = pool.execute(|| ()));
    let (took, stats) = (started.elapsed(), pool.stats());
    assert_eq!(stats.rejected + stats.discarded + stats.evicted + stats.ran_on_caller, count);
    took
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
