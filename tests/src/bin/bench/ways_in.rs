//! What tenants, label tables and deadlines add to 5 µs tasks, through each way to submit one.
//!
//! The first entrant is a pool with none of them. The larger shape has ten times the threads, queue
//! and tenants.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use brimful::Pool;
use brimful_tests::built;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::count;
use crate::machine::{Machine, Work};
use crate::race::Bench;

/// Runs that many tasks, through those handles in turn.
type Way = fn(&[Pool], Work, u64);

const WAYS: [(&str, Way); 6] = [
    ("execute", execute),
    ("submit", submit),
    ("offload", offload),
    ("group", group),
    ("scope", scope),
    ("map", map),
];
/// How many tasks go through one handle before the next, where the way in has batches.
const BATCH: u64 = 500;

pub(crate) fn races(bench: &Bench) {
    let work = Work::of(Duration::from_micros(5));
    for (machine, scale) in Machine::BOTH.into_iter().flat_map(|it| [(it, 1), (it, 10)]) {
        for (name, way) in WAYS {
            let time = move |keys: &str, handle: fn(&Pool, usize) -> Pool, tasks| {
                let (threads, queue) = (4 * scale, 1024 * scale);
                let sizes = format!("core_threads = {threads}\nqueue_capacity = {queue}");
                let pool = built::pool(&format!("{sizes}\npolicy = 'block'\n{keys}"));
                let handles: Vec<_> = (0..30 * scale).map(|number| handle(&pool, number)).collect();
                count::time(tasks, || way(&handles, work, tasks))
            };
            let tenant = |pool: &Pool, number: usize| pool.for_tenant(number.to_string());
            let label = |pool: &Pool, number: usize| pool.labelled(["a", "b"][number % 2]);
            let deadline =
                |pool: &Pool, _| pool.with_deadline(Instant::now() + Duration::from_secs(60));
            bench
                .race(&format!("way in: {name}, x{scale}"), move |tasks| {
                    time("", |pool, _| pool.clone(), tasks)
                })
                .peer("with tenants", move |tasks| time("", tenant, tasks))
                .peer("with labels", move |tasks| {
                    time("labels = { a.weight = 3, b.weight = 1 }", label, tasks)
                })
                .peer("with deadline", move |tasks| time("", deadline, tasks))
                .on(machine)
                .run();
        }
    }
}

fn batches(handles: &[Pool], tasks: u64) -> impl Iterator<Item = (&Pool, u64)> {
    handles.iter().cycle().zip(count::shares(tasks, tasks.div_ceil(BATCH) as usize))
}

fn execute(handles: &[Pool], work: Work, tasks: u64) {
    for pool in handles.iter().cycle().take(tasks as usize) {
        pool.execute(move || work.run()).unwrap();
    }
}

fn submit(handles: &[Pool], work: Work, tasks: u64) {
    for (pool, batch) in batches(handles, tasks) {
        let results: Vec<_> =
            (0..batch).map(|_| pool.submit(move || work.run()).unwrap()).collect();
        results.into_iter().for_each(|result| result.join().unwrap());
    }
}

fn offload(handles: &[Pool], work: Work, tasks: u64) {
    let call = |(pool, share): (Pool, u64)| async move {
        for _ in 0..share {
            pool.offload(move || work.run()).await.unwrap();
        }
    };
    let callers = handles.iter().cloned().zip(count::shares(tasks, handles.len())).map(call);
    Runtime::new().unwrap().block_on(async { callers.collect::<JoinSet<_>>().join_all().await });
}

fn group(handles: &[Pool], work: Work, tasks: u64) {
    for (pool, batch) in batches(handles, tasks) {
        let group = pool.group::<Infallible>();
        for _ in 0..batch {
            let task = move || {
                work.run();
                Ok(())
            };
            group.spawn(task).unwrap();
        }
        group.wait().unwrap();
    }
}

fn scope(handles: &[Pool], work: Work, tasks: u64) {
    for (pool, batch) in batches(handles, tasks) {
        pool.scope(|scope| (0..batch).for_each(|_| scope.spawn(move || work.run()))).unwrap();
    }
}

fn map(handles: &[Pool], work: Work, tasks: u64) {
    for (pool, batch) in batches(handles, tasks) {
        pool.map(0..batch, move |_| work.run()).for_each(Result::unwrap);
    }
}
