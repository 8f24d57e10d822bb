//! Callers that wait for their results, by `submit` and by `offload`.

use std::thread;
use std::time::{Duration, Instant};

use brimful::Pool;

use crate::count;
use crate::machine::{Machine, Work, cores};
use crate::peers::{Blocking, Peer, race_all};
use crate::race::{Bench, Measured};

const PACES: [(&str, Duration); 2] =
    [("back to back", Duration::ZERO), ("every 300 us", Duration::from_micros(300))];

/// Starts a race of `$run`, which takes a function that makes one async call, on each async pool.
macro_rules! race_async {
    ($bench:expr, $name:expr, $workers:expr, $work:expr, $run:ident($($argument:expr),*)) => {
        $bench
            .race($name, move |count| {
                let pool = &*Box::leak(Box::new(Pool::start($workers, 4096)));
                let call = move || async move { pool.offload(move || $work.run()).await.unwrap() };
                let measured = $run($workers, $($argument,)* count, call);
                pool.close().unwrap();
                measured
            })
            .peer("tokio", move |count| {
                let call = move || async move { tokio::task::spawn_blocking(move || $work.run()).await.unwrap() };
                $run($workers, $($argument,)* count, call)
            })
            .peer("blocking", move |count| {
                Blocking::start($workers, 0);
                $run($workers, $($argument,)* count, move || blocking::unblock(move || $work.run()))
            })
    };
}

pub(crate) fn races(bench: &Bench) {
    let micros = |micros| Work::of(Duration::from_micros(micros));
    for machine in Machine::BOTH {
        for (pace_name, pace) in PACES {
            let (work, size) = (micros(20), if pace.is_zero() { 4000 } else { 800 });
            let name = |way| format!("{way} of 20 us, {pace_name}");
            race_all!(bench, &name("submit"), one_at_a_time(work, pace))
                .of_size(size)
                .on(machine)
                .run();
            race_async!(bench, &name("offload"), 4, work, await_one_at_a_time(pace))
                .of_size(size)
                .on(machine)
                .run();
        }
    }
    let work = micros(25);
    race_all!(bench, "CPU of a caller that waits for 25 us", one_at_a_time(work, Duration::ZERO))
        .run();
    for (time, work) in [0, 20].map(|time| (time, micros(time))) {
        race_all!(bench, &format!("submit by the hundred, {time} us"), by_the_hundred(work)).run();
    }
    for callers in [16, 300, 3000] {
        for (time, work) in [2, 10, 30, 100].map(|time| (time, micros(time))) {
            race_async!(
                bench,
                &format!("offload of {time} us, {callers} callers"),
                cores(),
                work,
                await_each(callers)
            )
            .above("no pool", move |tasks| work.on_bare_cores(tasks))
            .run();
        }
    }
}

/// Gives the calls' own time, without the pauses between them.
fn one_at_a_time<P: Peer>(work: Work, pace: Duration, count: u64) -> Measured {
    let (pool, mut each) = (P::start(4, 1024), Vec::with_capacity(count as usize));
    count::time(count, || {
        for _ in 0..count {
            let started = Instant::now();
            pool.call(move || work.run());
            each.push(started.elapsed());
            thread::sleep(pace);
        }
    });
    Measured::with_p99(each.iter().sum(), each)
}

fn by_the_hundred<P: Peer>(work: Work, count: u64) -> Duration {
    let pool = P::start(cores(), 1024);
    count::time(count, || {
        for batch in count::shares(count, count.div_ceil(100) as usize) {
            let joins: Vec<_> = (0..batch).map(|_| pool.submit(move || work.run())).collect();
            joins.into_iter().for_each(|join| join());
        }
    })
}

fn runtime(blocking_threads: usize) -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(blocking_threads)
        .build()
        .unwrap()
}

/// The runtime's timer is too coarse for the pauses, and it has nothing else to do, so they block it.
fn await_one_at_a_time<F: Future + Send + 'static>(
    workers: usize,
    pace: Duration,
    count: u64,
    call: impl Fn() -> F + Send + 'static,
) -> Measured {
    let (runtime, mut each) = (runtime(workers), Vec::new());
    let caller = async move {
        let mut each = Vec::with_capacity(count as usize);
        for _ in 0..count {
            let started = Instant::now();
            call().await;
            each.push(started.elapsed());
            thread::sleep(pace);
        }
        each
    };
    count::time(count, || each = runtime.block_on(runtime.spawn(caller)).unwrap());
    Measured::with_p99(each.iter().sum(), each)
}

/// Async callers that each await one call after another.
fn await_each<F: Future + Send + 'static>(
    workers: usize,
    callers: usize,
    count: u64,
    call: impl Fn() -> F + Clone + Send + 'static,
) -> Measured {
    let (runtime, mut each) = (runtime(workers), Vec::new());
    let time = count::time(count, || {
        let spawn = |share| {
            let call = call.clone();
            runtime.spawn(async move {
                let mut each = Vec::with_capacity(share as usize);
                for _ in 0..share {
                    let started = Instant::now();
                    call().await;
                    each.push(started.elapsed());
                }
                each
            })
        };
        let callers: Vec<_> = count::shares(count, callers).map(spawn).collect();
        each.extend(callers.into_iter().flat_map(|caller| runtime.block_on(caller).unwrap()));
    });
    Measured::with_p99(time, each)
}
