//! Each way to give a pool work, against `execute`, at a small, a usual and a large size.

use std::hint::black_box;
use std::time::Duration;

use brimful::Pool;
use brimful_tests::{built, process};

use crate::count::{self, tick};
use crate::peers::Peer;
use crate::race::Bench;

/// Submitters, workers and the queue's capacity.
type Size = (usize, usize, usize);

const SIZES: [Size; 3] = [(1, 1, 100), (1, 2, 1024), (10, 20, 10_240)];
/// How many handles a submitter collects before it joins them.
const HANDLES: u64 = 1000;

type Way = fn(&Pool, u64);

const WAYS: [(&str, Way); 7] = [
    ("execute_async", |pool, tasks| {
        each_async(tasks, async || _ = pool.execute_async(tick).await.unwrap())
    }),
    ("submit", |pool, tasks| {
        for batch in count::shares(tasks, tasks.div_ceil(HANDLES) as usize) {
            let handles: Vec<_> = (0..batch).map(|_| pool.submit(tick).unwrap()).collect();
            handles.into_iter().for_each(|handle| handle.join().unwrap());
        }
    }),
    ("submit_async", |pool, tasks| {
        each_async(tasks, async || drop(pool.submit_async(tick).await.unwrap()))
    }),
    ("group", group),
    ("group, spawn_async", |pool, tasks| {
        let group = pool.group::<()>();
        each_async(tasks, async || _ = group.spawn_async(succeed).await.unwrap());
        group.wait().unwrap();
    }),
    ("dispatch", |pool, tasks| (0..tasks).for_each(|_| _ = pool.dispatch(Tick).unwrap())),
    ("dispatch_async", |pool, tasks| {
        each_async(tasks, async || _ = pool.dispatch_async(Tick).await.unwrap())
    }),
];

pub(crate) fn races(bench: &Bench) {
    for size @ (submitters, workers, queue) in SIZES {
        let race = |name, keys, way| {
            let name = format!("way in: {name}, {submitters}x{workers} on {queue}");
            let ours = move |tasks| time(size, keys, way, tasks);
            bench.race(&name, ours).peer("execute", move |tasks| time(size, "", execute, tasks))
        };
        WAYS.into_iter().for_each(|(name, way)| race(name, "", way).run());
        race("execute with queue_timeout", "queue_timeout = '1h'", execute).run();
    }
    bench
        .race("way in: group of 50 million", |tasks| time(SIZES[1], "", group, tasks))
        .peer("execute", |tasks| time(SIZES[1], "", execute, tasks))
        .of_size(50_000_000)
        .run();
    jobs_that_fit(bench);
}

fn time((submitters, workers, queue): Size, keys: &str, way: Way, tasks: u64) -> Duration {
    let pool = built::pool(&format!(
        "core_threads = {workers}\nqueue_capacity = {queue}\npolicy = 'block'\n{keys}"
    ));
    pool.register_job(|_: &Tick, _| succeed()).unwrap();
    count::time_submitters(tasks, submitters, |share| way(&pool, share))
}

fn execute(pool: &Pool, tasks: u64) {
    (0..tasks).for_each(|_| pool.spawn(tick));
}

fn group(pool: &Pool, tasks: u64) {
    let (group, before) = (pool.group::<()>(), process::memory("VmRSS"));
    (0..tasks).for_each(|_| _ = group.spawn(succeed).unwrap());
    assert!(process::memory("VmRSS") < before + (16 << 20), "a group's memory grew");
    group.wait().unwrap();
}

fn each_async(tasks: u64, submit: impl AsyncFn()) {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        for _ in 0..tasks {
            submit().await;
        }
    });
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Tick;

impl brimful::Job for Tick {
    const KIND: &str = "tick";
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Letter(String);

impl brimful::Job for Letter {
    const KIND: &str = "letter";
}

/// A 200-byte job on a pool that has a store, against a closure with the same data.
fn jobs_that_fit(bench: &Bench) {
    let run = |submit: fn(&Pool, String)| {
        move |tasks| {
            let folder = tempfile::tempdir().unwrap();
            let pool = built::pool(&format!(
                "core_threads = 2\nstore_jobs = 'overflow'\n\
                 policy = ['block', {{ name = 'persist', path = {:?} }}]",
                folder.path().join("jobs.db")
            ));
            pool.register_job(|_: &Letter, _| succeed()).unwrap();
            count::time_submitters(tasks, 1, |share| {
                (0..share).for_each(|_| submit(&pool, "x".repeat(200)))
            })
        }
    };
    let execute =
        run(|pool, text| pool.spawn(move || (black_box(&text).len() == 200).then(tick).unwrap()));
    let dispatch = run(|pool, text| _ = pool.dispatch(Letter(text)).unwrap());
    bench.race("way in: dispatch of 200 bytes", dispatch).peer("execute", execute).run();
}

fn succeed<E>() -> Result<(), E> {
    tick();
    Ok(())
}
