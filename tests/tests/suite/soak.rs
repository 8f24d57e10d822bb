//! Random operations of every kind from many threads at once, beside threads that keep every core busy.
//!
//! The same pools serve the whole run, so that a long one shows what they leak.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use brimful::store::Query;
use brimful::{Config, Job, JobContext, JobError, Placement, Pool, Pools, is_cancelled};
use brimful_tests::built::{plugin_dir, with_plugin_files};
use brimful_tests::child::extent;
use brimful_tests::gate::{Census, Gate, assert_sums, eventually};
use brimful_tests::process;
use fastrand::Rng;
use futures_lite::future::{block_on, poll_once};

use crate::support::Site;

/// A run of this length has its memory checked, so it must have its process to itself.
const LONG_RUN: Duration = Duration::from_secs(180);

/// A job whose first attempts go wrong.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
struct Flaky {
    fault: Fault,
    bad_attempts: u32,
    key: Option<u8>,
}

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
enum Fault {
    Error,
    Panic,
    Timeout,
}

impl Job for Flaky {
    const KIND: &str = "flaky";

    fn unique_key(&self) -> Option<String> {
        self.key.map(|key| key.to_string())
    }
}

impl Flaky {
    fn random(random: &mut Rng) -> Self {
        let (fault, bad_attempts) = match random.u32(..16) {
            0 => (Fault::Timeout, 1),
            1 => (Fault::Panic, 1),
            2..6 => (Fault::Error, random.u32(1..4)),
            _ => (Fault::Error, 0),
        };
        Self { fault, bad_attempts, key: (random.u32(..4) == 0).then(|| random.u8(..2)) }
    }

    fn attempt(&self, cx: &JobContext<'_>) -> Result<(), JobError> {
        match self.fault {
            _ if cx.attempt() > self.bad_attempts => Ok(()),
            Fault::Error => Err(JobError::new("not yet")),
            Fault::Panic => std::panic::resume_unwind(Box::new(())),
            Fault::Timeout => {
                eventually(is_cancelled);
                Ok(())
            }
        }
    }
}

/// What the callers and the handler of the pool `jobs` have seen.
#[derive(Default)]
struct JobCounts {
    accepted: AtomicU64,
    duplicates: AtomicU64,
    /// The `bad_attempts` of the accepted jobs.
    bad_attempts: AtomicU64,
    attempts: AtomicU64,
}

/// What lasts for the whole run. The pools are `plain` and `lanes`, which take turns as the
/// [`Subject`], `spare`, to which they may forward, and `jobs`.
struct Soak {
    site: Site,
    pools: Pools,
    jobs: Pool,
    census: Census,
    job_counts: Arc<JobCounts>,
}

/// A config in which the pool `subject` has `keys`, and `jobs` has random ones.
fn config(site: &Site, subject: &str, keys: &str, random: &mut Rng) -> Config {
    let resting = if subject == "plain" { "lanes" } else { "plain" };
    // On a busy machine any attempt may time out, so a job has more than it could ever use.
    let text = format!(
        "[pools.spare]\ncore_threads = 1\nqueue_capacity = 4\n\
         [pools.jobs]\ncore_threads = {}\nqueue_capacity = {}\nstore_jobs = '{}'\n\
         job_timeout = '{}ms'\n{}\n\
         retry = {{ attempts = 1000, backoff = '1ms', max_backoff = '{}ms' }}\n\
         policy = {{ name = 'persist', path = {:?} }}\n\
         [pools.{resting}]\ncore_threads = 1\n[pools.{subject}]\n{keys}",
        random.usize(1..4),
        random.choice([2, 16]).unwrap(),
        random.choice(["overflow", "overflow", "all"]).unwrap(),
        random.u32(5..20),
        random.choice(["tenant_max_running = 1", ""]).unwrap(),
        random.u32(1..10),
        site.path("jobs.db")
    );
    Config::from_toml(&with_plugin_files(&text)).unwrap()
}

impl Soak {
    fn start(random: &mut Rng) -> Self {
        let site = Site::new("");
        let pools =
            Pools::loader().start(&config(&site, "plain", "core_threads = 1", random)).unwrap();
        let (jobs, job_counts) = (pools.get("jobs").unwrap(), Arc::<JobCounts>::default());
        let counts = Arc::clone(&job_counts);
        let registered = jobs.register_job(move |job: &Flaky, cx| {
            counts.attempts.fetch_add(1, SeqCst);
            job.attempt(cx)
        });
        registered.unwrap();
        Self { site, pools, jobs, census: Census::default(), job_counts }
    }

    fn subject(&self, name: &str) -> Subject<'_> {
        let pool = self.pools.get(name).unwrap();
        Subject { soak: self, pool, has_lanes: name == "lanes", calls: AtomicU64::new(0) }
    }

    fn dispatch(&self, random: &mut Rng) {
        let (jobs, job) =
            (self.jobs.for_tenant(random.u32(..3).to_string()), Flaky::random(random));
        let (has_key, bad_attempts) = (job.key.is_some(), job.bad_attempts);
        let is_delayed = random.u32(..4) == 0;
        let placed = if is_delayed {
            jobs.dispatch_after(Duration::from_millis(random.u64(1..20)), job)
        } else {
            jobs.dispatch(job)
        };
        match placed {
            Ok(Placement::Stored(_)) => {}
            Ok(Placement::Accepted) if !has_key && !is_delayed => {}
            Ok(Placement::Duplicate(_)) if has_key => {
                self.job_counts.duplicates.fetch_add(1, SeqCst);
                return;
            }
            other => panic!("{other:?}, with has_key {has_key} and is_delayed {is_delayed}"),
        }
        self.job_counts.accepted.fetch_add(1, SeqCst);
        self.job_counts.bad_attempts.fetch_add(u64::from(bad_attempts), SeqCst);
    }

    /// With the pools closed, each accepted job must have succeeded once, and left the store.
    fn assert_job_counts(&self, random: &mut Rng) {
        let counts = &self.job_counts;
        let (accepted, duplicates) = (counts.accepted.load(SeqCst), counts.duplicates.load(SeqCst));
        let stats = assert_sums(&self.jobs, accepted + duplicates);
        assert_eq!(stats.completed, accepted, "{stats:#?}");
        assert_eq!(stats.duplicates, duplicates, "{stats:#?}");
        assert_eq!(stats.jobs_died + stats.lost_jobs, 0, "{stats:#?}");
        let failures = stats.failed + stats.panicked;
        assert_eq!(accepted + failures, counts.attempts.load(SeqCst), "{stats:#?}");
        // A good attempt fails too, if its thread is kept waiting past `job_timeout`.
        assert!(failures >= counts.bad_attempts.load(SeqCst), "{stats:#?}");
        let backlog = Pools::loader().backlog(&config(&self.site, "plain", "", random), "jobs");
        let left = backlog.unwrap().list(&Query::first(10)).unwrap();
        assert!(left.is_empty(), "{left:#?}");
    }
}

/// A pool that is given closures. There are two, since a pool that moves to lanes never moves back.
struct Subject<'a> {
    soak: &'a Soak,
    pool: Pool,
    /// Whether it is ever given tenants, label tables and time limits.
    has_lanes: bool,
    /// How many calls have counted in it.
    calls: AtomicU64,
}

impl Subject<'_> {
    fn reload(&self, keys: &str, random: &mut Rng) {
        let config = config(&self.soak.site, self.pool.name(), keys, random);
        self.soak.pools.reload_from(&config).unwrap();
    }

    fn random_keys(&self, random: &mut Rng) -> String {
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
        format!(
            "core_threads = {}\nmax_threads = {max}\nqueue_capacity = {}\npolicy = {}\n\
             growth = '{}'\nkeep_alive = '{}us'\nretire_core_threads = {}\n{}",
            random.usize(..=max),
            random.choice([0, 1, 16, 1024, 1024, 9000]).unwrap(),
            random.choice(chains).unwrap(),
            random.choice(["queue-first", "threads-first"]).unwrap(),
            random.choice([0, 100, 100_000]).unwrap(),
            random.bool(),
            random.choice(lanes).filter(|_| self.has_lanes).unwrap_or(""),
        )
    }

    fn random_view(&self, random: &mut Rng) -> Pool {
        let pool = self.pool.labelled(random.choice(["a", "b", "c"]).unwrap());
        match random.u32(..8) {
            _ if !self.has_lanes => pool,
            0 => pool.with_deadline(Instant::now() + Duration::from_micros(random.u64(..500))),
            1 => pool.for_tenant(random.u32(..).to_string()),
            2..6 => pool.for_tenant(random.u32(..4).to_string()),
            _ => pool,
        }
    }

    /// Does one thing, and returns how many of its calls to the pool have counted.
    fn operate(&self, random: &mut Rng) -> u64 {
        let (pool, task) = (self.random_view(random), self.soak.census.task());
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
            184..187 => {
                self.soak.dispatch(random);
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
            self.soak.census.task()();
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
    fn assert_exact_capacity(&self, random: &mut Rng) {
        let pool = &self.pool;
        self.reload("core_threads = 5\nmax_threads = 6\nqueue_capacity = 7", random);
        pool.wait_idle().unwrap();
        // Each has a tenant of its own, so that none is over its share.
        let view = |number: usize| {
            if self.has_lanes { pool.for_tenant(format!("still {number}")) } else { pool.clone() }
        };
        let gate = Gate::default();
        let submit = |&number: &usize| {
            let (task, wait) = (self.soak.census.task(), gate.task());
            self.calls.fetch_add(1, SeqCst);
            view(number).execute(move || (task(), wait()).0).is_ok()
        };
        assert_eq!((0..20).take_while(submit).count(), 13);
        // The next spell could evict or expire any that were still queued.
        gate.open();
        gate.await_arrivals(13);
    }

    /// One spell of chaos. The pool may be shut down during its last, and is checked after any other.
    fn spell(&self, is_last: bool, random: &mut Rng) {
        let pool = &self.pool;
        self.reload(&self.random_keys(random), random);
        thread::scope(|scope| {
            let callers = [(); 4].map(|()| random.fork()).map(|mut random| {
                scope.spawn(move || {
                    self.calls.fetch_add((0..3000).map(|_| self.operate(&mut random)).sum(), SeqCst)
                })
            });
            while !callers.iter().all(|caller| caller.is_finished()) {
                match random.u32(..20) {
                    0 if is_last => drop(pool.shutdown_now()),
                    1 if is_last => pool.shutdown(),
                    0..10 => pool.resize(random.usize(..2), random.usize(1..6)).unwrap(),
                    _ => self.reload(&self.random_keys(random), random),
                }
                thread::sleep(Duration::from_millis(random.u64(..8)));
            }
        });
        if !is_last {
            self.assert_exact_capacity(random);
        }
        // Otherwise the backlog could grow for as long as the run lasts.
        self.soak.jobs.wait_idle().unwrap();
    }
}

fn resident_kib() -> u64 {
    process::memory("VmRSS") >> 10
}

fn run(length: Duration) {
    let (random, began) = (&mut Rng::with_seed(0), Instant::now());
    let soak = Soak::start(random);
    let subjects = ["plain", "lanes"].map(|name| soak.subject(name));
    let (mut warm, mut reported) = (None, Duration::ZERO);
    for round in (0..).take_while(|&round| round < 1 || began.elapsed() < length) {
        subjects.iter().for_each(|subject| subject.spell(false, random));
        if warm.is_none() && began.elapsed() >= length / 4 {
            warm = Some(resident_kib());
        }
        if began.elapsed() >= reported.min(length) {
            reported += length / 10;
            let calls: u64 = subjects.iter().map(|subject| subject.calls.load(SeqCst)).sum();
            let (elapsed, resident) = (began.elapsed(), resident_kib());
            println!("{elapsed:.0?}, round {round}: {calls} tasks, {resident} KiB resident");
        }
    }
    // This is read while the pools are open, since closing them could free what they have leaked.
    let resident = resident_kib();

    subjects.iter().for_each(|subject| subject.spell(true, random));
    // `wait_idle` leaves out the jobs that are delayed, or waiting for a retry.
    eventually(|| soak.jobs.stats().completed >= soak.job_counts.accepted.load(SeqCst));
    soak.jobs.wait_idle().unwrap();
    let spare = soak.pools.get("spare").unwrap();
    soak.pools.close().unwrap();
    eventually(|| soak.census.alive() == 0);
    let [plain, lanes] = subjects.map(|it| assert_sums(&it.pool, it.calls.load(SeqCst)));
    let forwarded = assert_sums(&spare, plain.forwarded + lanes.forwarded);
    let stats = [plain, lanes, forwarded];
    let ran = stats.iter().map(|it| it.completed + it.failed + it.panicked + it.ran_on_caller);
    assert_eq!(soak.census.ran(), ran.sum::<u64>(), "{stats:#?}");
    soak.assert_job_counts(random);

    if length >= LONG_RUN {
        // The margin is for the allocator, which keeps some of what each thread has freed.
        let warm = warm.expect("the run has outlasted its warm-up");
        let most = warm + warm / 2 + 16 * 1024;
        assert!(resident <= most, "resident memory grew from {warm} KiB to {resident} KiB");
    }
}

#[test]
fn every_task_ends_once_and_every_place_comes_back() {
    // Building the plugins is no part of the soak.
    plugin_dir();
    let length = Duration::from_secs(extent("BRIMFUL_SOAK_SECONDS", 3));
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !is_over.load(SeqCst) {
                    std::hint::spin_loop();
                }
            });
        }
        let ended = scope.spawn(|| run(length)).join();
        is_over.store(true, SeqCst);
        ended.unwrap();
    });
}
