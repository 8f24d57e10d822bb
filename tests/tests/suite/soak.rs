//! Random operations from many threads at once.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use brimful::{Config, Pool, Pools};
use brimful_tests::built::{plugin_dir, with_plugin_files};
use brimful_tests::child::extent;
use brimful_tests::gate::{Census, Gate, assert_sums, eventually};
use brimful_tests::process;
use fastrand::Rng;
use futures_lite::future::{block_on, poll_once};

fn random_config(random: &mut Rng) -> Config {
    let chains = [
        "'abort'",
        "'block'",
        "'discard'",
        "'caller-runs'",
        "[{ name = 'block', timeout = '2ms' }, { name = 'probe', verdicts = ['evict'] }]",
        "{ name = 'probe', verdicts = ['evict'] }",
    ];
    let max = random.usize(1..6);
    let keys = format!(
        "[pools.p]\ncore_threads = {}\nmax_threads = {max}\nqueue_capacity = {}\npolicy = {}\n\
         growth = '{}'\nkeep_alive = '{}us'\nretire_core_threads = {}\n{}",
        random.usize(..=max),
        random.choice([0, 1, 16, 1024, 1024, 9000]).unwrap(),
        random.choice(chains).unwrap(),
        random.choice(["queue-first", "threads-first"]).unwrap(),
        random.choice([0, 100, 100_000]).unwrap(),
        random.bool(),
        random.choice(["", "", "", "queue_timeout = '300us'"]).unwrap(),
    );
    Config::from_toml(&with_plugin_files(&keys)).unwrap()
}

/// Does one thing, and returns how many of its calls have counted for certain.
fn operate(pool: &Pool, census: &Census, random: &mut Rng) -> u64 {
    let task = census.task();
    match random.u32(..200) {
        0 => drop(pool.submit(task).map(|handle| handle.join())),
        1 => drop(block_on(pool.offload(task))),
        2..12 => drop(pool.submit(task).map(|handle| handle.cancel())),
        12..15 => drop(pool.execute(|| {
            task();
            std::panic::resume_unwind(Box::new(()))
        })),
        15..25 => drop(block_on(pool.execute_async(task))),
        25..30 => {
            let large = [7u8; 200];
            drop(pool.execute(move || {
                task();
                assert_eq!(large, [7; 200]);
            }));
        }
        // A future that is dropped while it waits has not counted.
        30..35 => return u64::from(block_on(poll_once(pool.execute_async(task))).is_some()),
        35 => {
            let group = pool.group::<()>();
            drop((
                group.spawn(|| {
                    task();
                    Err(())
                }),
                group.wait(),
            ));
        }
        _ => drop(pool.execute(task)),
    }
    1
}

/// With the pool at rest, exactly `max_threads + queue_capacity` tasks must fit.
fn assert_exact_capacity(pools: &Pools, pool: &Pool) -> u64 {
    let still = "[pools.p]\ncore_threads = 5\nmax_threads = 6\nqueue_capacity = 7";
    pools.reload_from(&Config::from_toml(still).unwrap()).unwrap();
    // Once this has run, no cancelled entry from before it holds a place.
    let mut calls = 0;
    eventually(|| {
        calls += 1;
        pool.submit(|| ()).is_ok_and(|handle| handle.join().is_ok())
    });
    let gate = Gate::default();
    let mut accepted = 0;
    eventually(|| {
        let more = (0..20).take_while(|_| pool.execute(gate.task()).is_ok()).count();
        (accepted, calls) = (accepted + more, calls + more as u64 + 1);
        gate.arrivals() == 6 && pool.stats().queued >= 7
    });
    assert_eq!((accepted, pool.is_full()), (13, true));
    // The next spell could evict or expire any that were still queued.
    gate.open();
    gate.await_arrivals(13);
    calls
}

/// One pool's life, of `spells` spells of chaos with a check after each. Gives its number of calls.
fn one_life(seed: u64, spells: u32) -> u64 {
    let random = &mut Rng::with_seed(seed);
    let pools = Pools::loader().start(&random_config(random)).unwrap();
    let (pool, census, calls) = (pools.get("p").unwrap(), Census::default(), AtomicU64::new(0));
    for spell in 1..=spells {
        let (pool, census, calls) = (&pool, &census, &calls);
        thread::scope(|scope| {
            let callers = [(); 4].map(|()| random.fork()).map(|mut random| {
                scope.spawn(move || {
                    calls.fetch_add(
                        (0..20_000).map(|_| operate(pool, census, &mut random)).sum(),
                        SeqCst,
                    )
                })
            });
            while !callers.iter().all(|caller| caller.is_finished()) {
                match random.u32(..20) {
                    0 if spell == spells => drop(pool.shutdown_now()),
                    1 if spell == spells => pool.shutdown(),
                    0..10 => pool.resize(random.usize(..2), random.usize(1..6)).unwrap(),
                    _ => pools.reload_from(&random_config(random)).unwrap(),
                }
                thread::sleep(Duration::from_millis(random.u64(..8)));
            }
        });
        if spell < spells {
            calls.fetch_add(assert_exact_capacity(&pools, pool), SeqCst);
        }
    }
    pool.close().unwrap();
    eventually(|| census.alive() == 0);
    let stats = assert_sums(&pool, calls.load(SeqCst));
    let ran = stats.completed + stats.failed + stats.panicked + stats.ran_on_caller;
    assert_eq!(census.ran() + 14 * u64::from(spells - 1), ran, "{stats:#?}");
    stats.submitted
}

#[test]
fn every_task_has_one_fate_and_every_place_comes_back() {
    // Building the plugins is no part of the soak.
    plugin_dir();
    let (length, began) = (Duration::from_secs(extent("BRIMFUL_SOAK_SECONDS", 3)), Instant::now());
    let (mut calls, mut reported) = (0, Duration::ZERO);
    for seed in (0..).take_while(|_| began.elapsed() < length) {
        calls += one_life(seed, 2 + seed as u32 % 7);
        if began.elapsed() >= reported.min(length) {
            reported += length / 10;
            println!(
                "{:.0?}: {calls} tasks, {} KiB resident",
                began.elapsed(),
                process::memory("VmRSS") >> 10
            );
        }
    }
}
