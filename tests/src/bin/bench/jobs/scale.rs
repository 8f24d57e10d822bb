//! Whether instances share a backlog, and whether a huge one holds other jobs up.
//!
//! These take minutes, so they run only when they are named. `BRIMFUL_BENCH_BACKLOG` sets the number
//! of jobs that are in the way.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use brimful::{Job, Pool, Pools};
use brimful_tests::child::extent;
use brimful_tests::gate::{Gate, PATIENCE, eventually};
use brimful_tests::process::cpu_time;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use super::database::{Database, Engine};
use super::ours;
use super::service::Letter;
use crate::race::Bench;

/// How many jobs a drain is timed over.
const DRAINED: u64 = 50_000;
const HOUR: Duration = Duration::from_secs(3600);

pub(super) fn races(bench: &Bench) {
    let races = [("sharing", sharing as fn(Engine)), ("tenants", tenants), ("delayed", delayed)];
    for &engine in Engine::available() {
        for (race, run) in races {
            let name = format!("jobs: scale, {race}, {}", engine.name());
            if bench.is_named("scale") && bench.wants(&name) {
                println!("{name}");
                run(engine);
            }
        }
    }
}

/// One instance starts a second before three others. Each has four threads and its own connection.
fn sharing(engine: Engine) {
    const JOBS: u64 = 400;
    let database = Database::fresh(engine);
    store(&database, JOBS, |_| None, Duration::ZERO);
    let start = || {
        let pool = open(&database, "core_threads = 4");
        (count_runs(&pool, Duration::from_millis(200)), pool)
    };
    let first = start();
    thread::sleep(Duration::from_secs(1));
    let instances = [first, start(), start(), start()];
    let runs = || instances.each_ref().map(|(ran, _)| ran.load(Relaxed));
    eventually(|| runs().iter().sum::<u64>() >= JOBS);
    println!("  {JOBS} jobs of 200 ms were shared as {:?}", runs());
}

fn tenants(engine: Engine) {
    let rate = |tenant: fn(u64) -> Option<String>| {
        let database = Database::fresh(engine);
        store(&database, DRAINED, tenant, Duration::ZERO);
        drain(&database)
    };
    let (one_lane, many) = (rate(|_| None), rate(|n| Some((n % 10_000).to_string())));
    let ratio = many / one_lane;
    println!("  one lane drains at {one_lane:.0} /s; 10,000 tenants at {many:.0} /s, {ratio:.2}x");

    let (database, jobs) = (Database::fresh(engine), in_the_way());
    store(&database, jobs, |_| Some("loud".into()), Duration::ZERO);
    let pool = open(&database, "core_threads = 8");
    let (_loud, starts) = (count_runs(&pool, Duration::from_millis(50)), note_starts(&pool));
    let slowest = slowest_start(&starts, || _ = pool.for_tenant("quiet").dispatch(Probe).unwrap());
    println!("  behind {jobs} jobs of 50 ms, another tenant's starts within {slowest:.0?}");
}

fn delayed(engine: Engine) {
    const DELAY: Duration = Duration::from_millis(700);
    const IDLE: Duration = Duration::from_secs(3);
    for jobs in [0, in_the_way()] {
        let database = Database::fresh(engine);
        store(&database, jobs, |n| Some((n % 10_000).to_string()), HOUR);
        store(&database, DRAINED, |_| None, Duration::ZERO);
        let rate = drain(&database);

        let (worker, producer) = (open(&database, ""), open(&database, ""));
        let (_letters, starts) = (count_runs(&worker, Duration::ZERO), note_starts(&worker));
        let before = cpu_time();
        thread::sleep(IDLE);
        let idle = (cpu_time() - before).div_duration_f64(IDLE) * 100.0;

        // The producer shares the probe's handler but is never free, so the worker has to poll.
        let _full = Gate::fill(&producer);
        let _never = note_starts(&producer);
        let late = slowest_start(&starts, || _ = producer.dispatch_after(DELAY, Probe).unwrap());
        let late = late.saturating_sub(DELAY);
        println!(
            "  beside {jobs} delayed: {rate:.0} /s, {idle:.2}% of a core idle, at most {late:.0?} late"
        );
    }
}

fn in_the_way() -> u64 {
    extent("BRIMFUL_BENCH_BACKLOG", 1_000_000)
}

fn open(database: &Database, keys: &str) -> Pool {
    let config = format!("{}\n{keys}", ours::config(database, "all"));
    Pools::from_toml(&config).unwrap().get("jobs").unwrap()
}

/// Stores letters from a pool that is too busy to run any.
fn store(database: &Database, jobs: u64, tenant: fn(u64) -> Option<String>, delay: Duration) {
    const SUBMITTERS: u64 = 4_000;
    let pool = open(database, "");
    let gate = Gate::fill(&pool);
    count_runs(&pool, Duration::ZERO);
    let submit = |first: u64| {
        let pool = pool.clone();
        async move {
            for n in (first..jobs).step_by(SUBMITTERS as usize) {
                let lane =
                    tenant(n).map_or_else(|| pool.clone(), |tenant| pool.for_tenant(&tenant));
                lane.dispatch_after_async(delay, Letter::new()).await.unwrap();
            }
        }
    };
    Runtime::new()
        .unwrap()
        .block_on(async { (0..SUBMITTERS).map(submit).collect::<JoinSet<_>>().join_all().await });
    pool.shutdown();
    gate.open();
    pool.close().unwrap();
}

/// Runs [`DRAINED`] stored letters, and gives how many that was a second.
fn drain(database: &Database) -> f64 {
    let (pool, started) = (open(database, ""), Instant::now());
    let ran = count_runs(&pool, Duration::ZERO);
    pool.wait_idle().unwrap();
    assert_eq!(ran.load(Relaxed), DRAINED);
    DRAINED as f64 / started.elapsed().as_secs_f64()
}

fn count_runs(pool: &Pool, each: Duration) -> Arc<AtomicU64> {
    let ran = Arc::<AtomicU64>::default();
    let counter = Arc::clone(&ran);
    let handler = move |_: &Letter, _: &brimful::JobContext<'_>| {
        thread::sleep(each);
        counter.fetch_add(1, Relaxed);
        Ok(())
    };
    pool.register_job(handler).unwrap();
    ran
}

/// A job whose start is timed.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
struct Probe;

impl Job for Probe {
    const KIND: &str = "probe";
}

fn note_starts(pool: &Pool) -> Receiver<Instant> {
    let (started, starts) = mpsc::channel();
    pool.register_job(move |_: &Probe, _| Ok(started.send(Instant::now())?)).unwrap();
    starts
}

/// The longest of ten times from a dispatch to its job's start.
fn slowest_start(starts: &Receiver<Instant>, dispatch: impl Fn()) -> Duration {
    let time = |_| {
        thread::sleep(Duration::from_millis(fastrand::u64(..200)));
        let dispatched = Instant::now();
        dispatch();
        starts.recv_timeout(PATIENCE).unwrap() - dispatched
    };
    (0..10).map(time).max().unwrap()
}
