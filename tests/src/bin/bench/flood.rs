//! Throughput: submitters that never pause, and wait when the pool is full.

use std::hint::black_box;
use std::time::{Duration, Instant};

use brimful::{Pool, Pools};
use brimful_tests::built;
use metrics_exporter_prometheus::PrometheusBuilder;

use crate::count::{self, tick};
use crate::java;
use crate::peers::{Peer, race_all};
use crate::race::Bench;

#[derive(Clone, Copy)]
struct Shape {
    submitters: usize,
    workers: usize,
    queue: usize,
    /// Whether each closure holds 200 bytes.
    large: bool,
}

const USUAL: [(usize, usize); 4] = [(1, 1), (1, 2), (4, 4), (8, 32)];

pub(crate) fn races(bench: &Bench) {
    let variants = [
        ("flood", 1024, false, &USUAL[..]),
        ("queue 16", 16, false, &USUAL),
        ("queue 100000", 100_000, false, &USUAL),
        ("200 bytes", 1024, true, &USUAL),
        ("queue 300", 300, false, &[(3, 7), (16, 2)]),
        ("queue 10000", 10_000, false, &[(2, 3), (80, 320)]),
    ];
    for (variant, queue, large, shapes) in variants {
        for &(submitters, workers) in shapes {
            let shape = Shape { submitters, workers, queue, large };
            race_all!(bench, &format!("{variant}, {submitters}x{workers}"), flood(shape))
                .java_peers(&java::POOLS, &format!("flood {submitters} {workers} {queue} {large}"))
                .run();
        }
    }
    for (submitters, workers) in USUAL {
        let shape = Shape { submitters, workers, queue: 1024, large: false };
        bench
            .race(&format!("exporting, {submitters}x{workers}"), |count| exporting(shape, count))
            .peer("not exporting", |count| flood::<Pool>(shape, count))
            .peer("crossbeam", |count| flood::<crate::peers::Crossbeam>(shape, count))
            .java_peers(&java::POOLS, &format!("flood {submitters} {workers} 1024 false"))
            .run();
    }
    microseconds(bench);
}

fn flood<P: Peer>(shape: Shape, tasks: u64) -> Duration {
    flood_on(&P::start(shape.workers, shape.queue), shape, tasks)
}

fn flood_on(pool: &impl Peer, shape: Shape, tasks: u64) -> Duration {
    count::time_submitters(tasks, shape.submitters, |share| {
        if shape.large {
            for number in 0..share {
                let words = black_box([number; 25]);
                pool.spawn(move || (words[0] == black_box(&words)[24]).then(tick).unwrap());
            }
        } else {
            (0..share).for_each(|_| pool.spawn(tick));
        }
    })
}

/// A run is shorter than the second between exports, so it exports and is scraped once, in its time.
fn exporting(shape: Shape, tasks: u64) -> Duration {
    let keys = format!("[pools.test]\ncore_threads = {}\npolicy = 'block'", shape.workers);
    let pools = Pools::from_toml(&built::with_plugin_files(&keys)).unwrap();
    let recorder =
        PrometheusBuilder::new().set_buckets(&[1e-6, 1e-3, 1.0]).unwrap().build_recorder();
    let flooding = flood_on(&pools.get("test").unwrap(), shape, tasks);
    let started = Instant::now();
    metrics::with_local_recorder(&recorder, || pools.publish_metrics());
    assert!(recorder.handle().render().contains("brimful_run_time_seconds_bucket"));
    flooding + started.elapsed()
}

fn microseconds(bench: &Bench) {
    fn work(steps: u64) {
        black_box((0..steps).fold(1u64, |x, step| black_box(x.wrapping_mul(31) ^ step)));
        tick();
    }
    fn pooled<P: Peer>(cores: usize, steps: u64, tasks: u64) -> Duration {
        let pool = P::start(cores, 1024);
        count::time_submitters(tasks, 1, |share| {
            (0..share).for_each(|_| pool.spawn(move || work(steps)))
        })
    }
    if !bench.wants("1 us tasks") {
        return;
    }
    let cores = std::thread::available_parallelism().unwrap().get();
    let steps = 100_000_000 / count::time(1, || work(100_000_000)).as_micros() as u64;
    let bare = |tasks| {
        count::time(tasks, || {
            std::thread::scope(|scope| {
                for share in count::shares(tasks, cores) {
                    scope.spawn(move || (0..share).for_each(|_| work(black_box(steps))));
                }
            });
        })
    };
    race_all!(bench, "1 us tasks", pooled(cores, steps)).peer("no pool", bare).run();
}
