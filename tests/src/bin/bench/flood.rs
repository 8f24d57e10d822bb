//! Empty tasks, from submitters that never pause, and wait when the pool is full.

use std::hint::black_box;
use std::time::Duration;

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
        ("queue 16", 16, false, &[(1, 2), (8, 32)]),
        ("queue 100000", 100_000, false, &USUAL),
        ("200 bytes", 1024, true, &[(1, 2), (8, 32)]),
    ];
    for (variant, queue, large, shapes) in variants {
        for &(submitters, workers) in shapes {
            let shape = Shape { submitters, workers, queue, large };
            race_all!(bench, &format!("{variant}, {submitters}x{workers}"), flood(shape))
                .java_peers(&java::POOLS, &format!("flood {submitters} {workers} {queue} {large}"))
                .run();
        }
    }
}

fn flood<P: Peer>(shape: Shape, tasks: u64) -> Duration {
    let pool = P::start(shape.workers, shape.queue);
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
