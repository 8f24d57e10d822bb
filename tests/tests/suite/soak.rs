//! Random operations of every kind from many threads at once, beside threads that keep every core busy.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use brimful::{Config, Placement, Pool, Pools, is_cancelled};
use brimful_tests::built::{plugin_dir, with_plugin_files};
use brimful_tests::child::extent;
use brimful_tests::gate::{Census, Gate, assert_sums, eventually};
use brimful_tests::process;
use fastrand::Rng;
use futures_lite::future::{block_on, poll_once};

use crate::support::{Numbered, Site};

/// One life of three pools: `p`, which is reloaded, `spare`, to which it may forward, and `jobs`.
struct Life {
    site: Site,
    /// Whether `p` is ever given tenants, label tables and time limits.
    has_lanes: bool,
    census: Census,
    /// How many calls have counted in `p`.
    calls: AtomicU64,
    jobs_accepted: AtomicU64,
}

impl Life {
    fn config(&self, keys: &str) -> Config {
        let text = format!(
            "[pools.spare]\ncore_threads = 1\nqueue_capacity = 4\n\
             [pools.jobs]\ncore_threads = 2\nqueue_capacity = 2\ntenant_max_running = 1\nstore_jobs = 'overflow'\n\
             policy = {{ name = 'persist', path = {:?} }}\n[pools.p]\n{keys}",
            self.site.path("jobs.db")
        );
        Config::from_toml(&with_plugin_files(&text)).unwrap()
    }

    fn random_config(&self, random: &mut Rng) -> Config {
        let chains = [
            "'abort'",
            "'block'",
            "'discard'",
            "'caller-runs'",
            "[{ name = 'forward', pool = 'spare' }, 'block']",
            "[{ name = 'block', timeout = '2ms' }, { name = 'probe', verdicts = ['evict'] }]",
            "{ name = 'probe', verdicts = ['evict'] }",
        ];
        let lanes = [
            "queue_timeout = '300us'",
            "deadline = '500us'",
            "tenant_max_running = 1",
            "labels = { a = { weight = 5, deadline = '2ms' }, b.max_running = 1 }",
            "labels.b.weight = 2",
            "",
        ];
        let max = random.usize(1..6);
        self.config(&format!(
            "core_threads = {}\nmax_threads = {max}\nqueue_capacity = {}\npolicy = {}\n\
             growth = '{}'\nkeep_alive = '{}us'\nretire_core_threads = {}\n{}",
            random.usize(..=max),
            random.choice([0, 1, 16, 1024, 1024, 9000]).unwrap(),
            random.choice(chains).unwrap(),
            random.choice(["queue-first", "threads-first"]).unwrap(),
            random.choice([0, 100, 100_000]).unwrap(),
            random.bool(),
            random.choice(lanes).filter(|_| self.has_lanes).unwrap_or(""),
        ))
    }

    fn random_view(&self, pool: &Pool, random: &mut Rng) -> Pool {
        let pool = pool.labelled(random.choice(["a", "b", "c"]).unwrap());
        match random.u32(..8) {
            _ if !self.has_lanes => pool,
            0 => pool.with_deadline(Instant::now() + Duration::from_micros(random.u64(..500))),
            1 => pool.for_tenant(random.u32(..).to_string()),
            2..6 => pool.for_tenant(random.u32(..4).to_string()),
            _ => pool,
        }
    }

    /// Does one thing, and returns how many of its calls to `pool` have counted.
    fn operate(&self, pool: &Pool, jobs: &Pool, random: &mut Rng) -> u64 {
        let (pool, task) = (self.random_view(pool, random), self.census.task());
        match random.u32(..1000) {
            0..5 => drop(pool.submit(task).map(|handle| handle.join())),
            5..10 => drop(block_on(pool.offload(task))),
            10..60 => {
                let watchful = || (task(), is_cancelled());
                drop(pool.submit(watchful).map(|handle| handle.cancel()));
            }
            60..75 => drop(pool.execute(|| {
                task();
                std::panic::resume_unwind(Box::new(()))
            })),
            75..125 => drop(block_on(pool.execute_async(task))),
            125..150 => {
                let large = [7u8; 200];
                drop(pool.execute(move || {
                    task();
                    assert_eq!(large, [7; 200]);
                }));
            }
            // A future that is dropped while it waits has not counted.
            150..175 => return u64::from(block_on(poll_once(pool.execute_async(task))).is_some()),
            175..180 => {
                let group = pool.group::<()>().fail_fast();
                let failing = || {
                    task();
                    Err(())
                };
                drop((group.spawn(failing), group.wait()));
            }
            180..183 => return self.run_a_scope(&pool),
            183 => {
                // One item is one task, however a map sizes its chunks.
                let mapped = pool.map([task], |task| task()).count();
                assert_eq!(mapped, 1);
            }
            184 => {
                let placed = jobs.for_tenant(random.u32(..3).to_string()).dispatch(Numbered(0));
                assert!(
                    matches!(placed, Ok(Placement::Accepted | Placement::Stored(_))),
                    "{placed:?}"
                );
                self.jobs_accepted.fetch_add(1, SeqCst);
                return 0;
            }
            _ => drop(pool.execute(task)),
        }
        1
    }

    /// Runs a task that spawns eight more, and returns how many were spawned.
    fn run_a_scope(&self, pool: &Pool) -> u64 {
        let (spawned, ran) = (Box::new(AtomicU64::new(1)), Box::new(AtomicU64::new(0)));
        let task = || {
            self.census.task()();
            ran.fetch_add(1, SeqCst);
        };
        let ended = pool.scope(|s| {
            s.spawn(|| {
                task();
                spawned.fetch_add(8, SeqCst);
                (0..8).for_each(|_| s.spawn(task));
            });
        });
        assert_eq!(
            ran.load(SeqCst) + ended.err().map_or(0, |it| it.never_ran),
            spawned.load(SeqCst)
        );
        spawned.load(SeqCst)
    }

    /// With the pool at rest, exactly `max_threads + queue_capacity` tasks must fit.
    fn assert_exact_capacity(&self, pools: &Pools, pool: &Pool) {
        pools
            .reload_from(&self.config("core_threads = 5\nmax_threads = 6\nqueue_capacity = 7"))
            .unwrap();
        pool.wait_idle().unwrap();
        // Each has a tenant of its own, so that none is over its share.
        let view = |number: usize| {
            if self.has_lanes { pool.for_tenant(format!("still {number}")) } else { pool.clone() }
        };
        let gate = Gate::default();
        let submit = |&number: &usize| {
            let (task, wait) = (self.census.task(), gate.task());
            self.calls.fetch_add(1, SeqCst);
            view(number).execute(move || (task(), wait()).0).is_ok()
        };
        assert_eq!((0..20).take_while(submit).count(), 13);
        // The next spell could evict or expire any that were still queued.
        gate.open();
        gate.await_arrivals(13);
    }
}

/// One life, of `spells` spells of chaos with a check after each. Gives its number of calls.
fn one_life(seed: u64, spells: u32) -> u64 {
    let random = &mut Rng::with_seed(seed);
    let (census, calls, jobs_accepted) = Default::default();
    let life = &Life {
        site: Site::new(""),
        has_lanes: !seed.is_multiple_of(3),
        census,
        calls,
        jobs_accepted,
    };
    let pools = Pools::loader().start(&life.random_config(random)).unwrap();
    let [pool, spare, jobs] = &["p", "spare", "jobs"].map(|name| pools.get(name).unwrap());
    jobs.register_job(|_: &Numbered, _| Ok(())).unwrap();
    for spell in 1..=spells {
        thread::scope(|scope| {
            let callers = [(); 4].map(|()| random.fork()).map(|mut random| {
                scope.spawn(move || {
                    life.calls.fetch_add(
                        (0..3000).map(|_| life.operate(pool, jobs, &mut random)).sum(),
                        SeqCst,
                    )
                })
            });
            while !callers.iter().all(|caller| caller.is_finished()) {
                match random.u32(..20) {
                    0 if spell == spells => drop(pool.shutdown_now()),
                    1 if spell == spells => pool.shutdown(),
                    0..10 => pool.resize(random.usize(..2), random.usize(1..6)).unwrap(),
                    _ => pools.reload_from(&life.random_config(random)).unwrap(),
                }
                thread::sleep(Duration::from_millis(random.u64(..8)));
            }
        });
        if spell < spells {
            life.assert_exact_capacity(&pools, pool);
        }
    }
    jobs.wait_idle().unwrap();
    pools.close().unwrap();
    eventually(|| life.census.alive() == 0);
    let stats = assert_sums(pool, life.calls.load(SeqCst));
    let forwarded = assert_sums(spare, stats.forwarded);
    let ran =
        [&stats, &forwarded].map(|it| it.completed + it.failed + it.panicked + it.ran_on_caller);
    assert_eq!(life.census.ran(), ran.iter().sum::<u64>(), "{stats:#?}");
    assert_eq!(jobs.stats().completed, life.jobs_accepted.load(SeqCst));
    stats.submitted
}

#[test]
fn every_task_ends_once_and_every_place_comes_back() {
    // Building the plugins is no part of the soak.
    plugin_dir();
    let (length, began) = (Duration::from_secs(extent("BRIMFUL_SOAK_SECONDS", 3)), Instant::now());
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !is_over.load(SeqCst) {
                    std::hint::spin_loop();
                }
            });
        }
        let soak = scope.spawn(|| {
            let (mut calls, mut reported) = (0, Duration::ZERO);
            for seed in (0..).take_while(|&seed| seed < 2 || began.elapsed() < length) {
                calls += one_life(seed, 2 + seed as u32 % 7);
                if began.elapsed() >= reported.min(length) {
                    reported += length / 10;
                    let resident = process::memory("VmRSS") >> 10;
                    println!("{:.0?}: {calls} tasks, {resident} KiB resident", began.elapsed());
                }
            }
        });
        let ended = soak.join();
        is_over.store(true, SeqCst);
        ended.unwrap();
    });
}
