//! What operators and monitoring call, at a small, a usual and a large size. These have no peer.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use brimful::{Config, Pools};
use brimful_tests::built;

use crate::jobs;
use crate::race::Bench;

pub(crate) fn races(bench: &Bench) {
    [2, 32, 320].into_iter().for_each(|threads| library(bench, threads));
    [(1, 10), (10, 1000), (100, 10_000)].into_iter().for_each(|size| command(bench, size));
}

fn repeat(count: u64, call: impl Fn()) -> Duration {
    let started = Instant::now();
    (0..count).for_each(|_| call());
    started.elapsed()
}

fn library(bench: &Bench, threads: usize) {
    let keys = format!("[pools.test]\ncore_threads = {threads}\nprestart = true");
    let config = || Config::from_toml(&built::with_plugin_files(&keys)).unwrap();
    let start = |config: &Config| Pools::loader().start(config).unwrap();
    let stats = |count| {
        let pool = start(&config()).get("test").unwrap();
        repeat(count, || assert_eq!(pool.stats().threads, threads))
    };
    let reload = |count| {
        let (pools, config) = (start(&config()), config());
        repeat(count, || pools.reload_from(&config).unwrap())
    };
    let start_and_close = |count| repeat(count, || start(&config()).close().unwrap());
    let name = |what| format!("upkeep: {what}, {threads} threads");
    bench.race(&name("stats"), stats).run();
    bench.race(&name("reload"), reload).of_size(20).run();
    bench.race(&name("start and close"), start_and_close).of_size(5).run();
}

/// Each command, on a config of so many pools, and on so many tasks or stored jobs.
fn command(bench: &Bench, (pools, items): (u64, u64)) {
    let on_pools = [
        "check".to_owned(),
        "policies".to_owned(),
        format!("burst --pool p0 --tasks {items}"),
        format!("load --pool p0 --task-time 1us --cpu --rate {} --duration 100ms", items * 10),
    ];
    let name = |line: &str| {
        let words: Vec<_> = line.split(' ').take_while(|word| !word.starts_with('-')).collect();
        format!("command: {}, {pools} pools and {items} items", words.join(" "))
    };
    for line in on_pools {
        let run = |_| {
            let tables: String = (0..pools).map(|at| format!("[pools.p{at}]\n")).collect();
            time_command(&built::with_plugin_files(&tables), &line, &[])
        };
        bench.race(&name(&line), run).of_size(1).run();
    }
    let on_jobs =
        ["jobs summary", "jobs list", "jobs show", "jobs retry --all", "jobs delete --all --yes"];
    for line in on_jobs {
        let run = |_| {
            jobs::with_backlog(items, |config, first| {
                let ids = if line == "jobs show" { vec![first.to_string()] } else { Vec::new() };
                time_command(config, line, &ids)
            })
        };
        bench.race(&name(line), run).of_size(1).run();
    }
}

fn time_command(config: &str, line: &str, after_config: &[String]) -> Duration {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("brimful.toml");
    fs::write(&file, config).unwrap();
    let program = built::command();
    repeat(1, || {
        let mut command = Command::new(program);
        let output = command.args(line.split(' ')).arg(&file).args(after_config).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    })
}
