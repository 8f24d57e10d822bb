//! Maps and scopes, against rayon and pariter.

use std::hint::black_box;
use std::time::{Duration, Instant};

use brimful::Pool;
use brimful_tests::process;
use pariter::IteratorExt;
use rayon::iter::{ParallelBridge, ParallelIterator};

use crate::count::{self, tick};
use crate::machine::{Machine, Work, cores};
use crate::peers::Peer;
use crate::race::Bench;

pub(crate) fn races(bench: &Bench) {
    let idle = [0, 100, 1000].map(|nanos| (nanos, Machine::Idle));
    let both = [3_000, 50_000, 1_000_000]
        .into_iter()
        .flat_map(|nanos| Machine::BOTH.map(|machine| (nanos, machine)));
    idle.into_iter().chain(both).for_each(|(nanos, machine)| map(bench, nanos, machine));
    for (shape, children) in [("wide", 1000), ("binary", 2), ("deep", 1)] {
        for queue in [16, 1024] {
            bench
                .race(&format!("scope: {shape} tree, queue {queue}"), |tasks| {
                    our_tree(children, queue, tasks)
                })
                .peer("rayon", |tasks| rayons_tree(children, tasks))
                .of_size(1_000_000)
                .run();
        }
    }
    if bench.wants("map: memory") {
        memory();
    }
}

/// rayon's bridge does not keep the order, which is to its advantage.
fn map(bench: &Bench, nanos: u64, machine: Machine) {
    let work = Work::of(Duration::from_nanos(nanos));
    let f = move |number: u64| black_box((number, work.compute())).0;
    let time = |count: u64, sum: &dyn Fn() -> u64| {
        let started = Instant::now();
        assert_eq!(sum(), count * (count - 1) / 2);
        started.elapsed()
    };
    let ours = move |count| {
        let pool = Pool::builder("map").build().unwrap();
        time(count, &|| pool.map(0..count, f).map(Result::unwrap).sum())
    };
    let rayon = move |count| {
        let pool = <rayon::ThreadPool as Peer>::start(cores(), 0);
        time(count, &|| pool.install(|| (0..count).par_bridge().map(f).sum()))
    };
    let mut race = bench.race(&format!("map of {nanos} ns"), ours).peer("rayon", rayon);
    for buffer in [64, 1024, 16_384] {
        race = race.peer(&format!("pariter {buffer}"), move |count| {
            time(count, &|| {
                (0..count)
                    .parallel_map_custom(|it| it.threads(cores()).buffer_size(buffer), f)
                    .sum()
            })
        });
    }
    if nanos >= 3000 {
        race = race.peer("no pool", move |count| work.on_bare_cores(count));
    }
    race.on(machine).run();
}

/// The sizes of the subtrees under a node whose own tree has `size` nodes.
fn subtrees(children: u64, size: u64) -> impl Iterator<Item = u64> {
    count::shares(size - 1, children.min(size - 1) as usize)
}

fn our_tree(children: u64, queue: usize, tasks: u64) -> Duration {
    fn grow<'s>(scope: &'s brimful::Scope<'s, '_>, children: u64, size: u64) {
        scope.spawn(move || {
            tick();
            subtrees(children, size).for_each(|size| grow(scope, children, size));
        });
    }
    let pool = Pool::builder("tree").queue_capacity(queue).build().unwrap();
    count::time(tasks, || pool.scope(|scope| grow(scope, children, tasks)).unwrap())
}

fn rayons_tree(children: u64, tasks: u64) -> Duration {
    fn grow(scope: &rayon::Scope<'_>, children: u64, size: u64) {
        scope.spawn(move |scope| {
            tick();
            subtrees(children, size).for_each(|size| grow(scope, children, size));
        });
    }
    let pool = <rayon::ThreadPool as Peer>::start(cores(), 0);
    count::time(tasks, || pool.scope(|scope| grow(scope, children, tasks)))
}

/// One item in the middle takes 100 ms, which is far over 10,000 times as long as the others.
fn memory() {
    const ITEMS: u64 = 100_000_000;
    let pool = Pool::builder("map").build().unwrap();
    let slow = Work::of(Duration::from_millis(100));
    let results = pool.map(0..ITEMS, move |number| (number == ITEMS / 2).then(|| slow.compute()));
    let resident: Vec<_> =
        results.step_by(ITEMS as usize / 10).map(|_| process::memory("VmRSS") >> 10).collect();
    println!("map: memory\n  KiB resident at each tenth of 100 million items: {resident:?}");
}
