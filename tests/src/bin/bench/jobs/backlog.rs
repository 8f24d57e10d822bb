//! Whether a long backlog drains as a short one does.
//!
//! It takes minutes and gigabytes, so it runs only when it is named. `BRIMFUL_BENCH_BACKLOG` sets
//! the length of the long one.

use std::time::Instant;

use brimful_tests::child::extent;

use super::database::{Database, Engine};
use super::{node, ours};
use crate::race::Bench;

const SHORT: u64 = 50_000;

/// Rates are in jobs a second.
struct Drain {
    /// Over the first `SHORT` jobs.
    first_rate: f64,
    rate: f64,
    peak_kib: u64,
}

pub(super) fn races(bench: &Bench) {
    for &engine in Engine::available() {
        let name = format!("jobs: backlog, {}", engine.name());
        if bench.is_named("backlog") && bench.wants(&name) {
            println!("{name}");
            compare(engine, bench.rounds());
        }
    }
}

/// The short backlogs are drained in turn from a fresh database and from the long one's.
fn compare(engine: Engine, rounds: u16) {
    let length = extent("BRIMFUL_BENCH_BACKLOG", 5_000_000).max(SHORT);
    let used = Database::fresh(engine);
    let long = drain(&used, length);
    let round = |_| (drain(&Database::fresh(engine), SHORT), drain(&used, SHORT));
    let (fresh, after) = (0..rounds).map(round).unzip();
    let (short, after) = (median(fresh), median(after));

    let report = |label: String, rate: f64, peak_kib: Option<u64>| {
        print!("  {label:<32} {rate:>9.0} /s {:>6.2}x", rate / short.rate);
        if let Some(kib) = peak_kib {
            let ratio = kib as f64 / short.peak_kib as f64;
            print!("  {:>7.1} MiB at most {ratio:>6.2}x", kib as f64 / 1024.0);
        }
        println!();
    };
    report(format!("{SHORT}"), short.rate, Some(short.peak_kib));
    report(format!("{length}"), long.rate, Some(long.peak_kib));
    report(format!("the first {SHORT} of {length}"), long.first_rate, None);
    report(format!("{SHORT} after {length}"), after.rate, Some(after.peak_kib));
}

/// Stores `jobs`, and has a new process run them, so that its memory is the drain's alone.
fn drain(database: &Database, jobs: u64) -> Drain {
    ours::overflow(database, jobs, 4_000);
    let mut nodes = vec![ours::node(database)];
    let started = Instant::now();
    let [first_rate, rate] = [SHORT, jobs]
        .map(|until| node::await_runs(&mut nodes, until) as f64 / started.elapsed().as_secs_f64());
    let peak_kib = nodes[0].peak_memory();
    node::finish(nodes, jobs);
    Drain { first_rate, rate, peak_kib }
}

fn median(mut drains: Vec<Drain>) -> Drain {
    drains.sort_by(|a, b| a.rate.total_cmp(&b.rate));
    drains.swap_remove(drains.len() / 2)
}
