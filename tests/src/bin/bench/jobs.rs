//! Durable jobs of 200 bytes, with every commit synced and a fresh database for each run.

mod backlog;
mod database;
mod node;
mod ours;
mod scale;
mod service;
mod storing;

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use brimful::JobId;
use brimful::store::Query;
use brimful_tests::built;

use self::database::{Database, Engine};
use self::node::Node;
use crate::count;
use crate::race::Bench;

pub(crate) fn races(bench: &Bench) {
    if let Ok(config) = env::var(ours::NODE_CONFIG) {
        return ours::serve(&config);
    }
    for (submitters, jobs) in [(1, 2_000), (64, 10_000), (1_000, 10_000)] {
        let name = format!("jobs: sqlite, store and run, submitters {submitters}");
        store_and_run(bench, &name, Engine::Sqlite, Load { processes: 1, submitters, jobs });
    }
    storing::races(bench);
    if Engine::available().contains(&Engine::Postgres) {
        for (processes, submitters, jobs) in
            [(1, 1, 1_500), (3, 1, 1_500), (1, 64, 9_000), (3, 64, 9_000)]
        {
            let name =
                format!("jobs: postgres, store and run, submitters {processes}x{submitters}");
            store_and_run(bench, &name, Engine::Postgres, Load { processes, submitters, jobs });
        }
    }
    backlog::races(bench);
    scale::races(bench);
}

/// Lends the config of a SQLite store that holds so many jobs, and the id of the first.
pub(crate) fn with_backlog<T>(jobs: u64, body: impl FnOnce(&str, JobId) -> T) -> T {
    let database = Database::fresh(Engine::Sqlite);
    ours::overflow(&database, jobs, jobs.min(1000));
    let config = ours::config(&database, "overflow");
    let first = ours::backlog(&config).list(&Query::first(1)).unwrap()[0].id;
    body(&config, first)
}

#[derive(Clone, Copy)]
struct Load {
    processes: usize,
    /// In each process.
    submitters: usize,
    /// In all.
    jobs: u64,
}

fn store_and_run(bench: &Bench, name: &str, engine: Engine, load: Load) {
    if !bench.wants(name) {
        return;
    }
    let mut race = bench.race(name, |_| time(engine, load, ours::node)).of_size(load.jobs);
    if let Some(program) = &*PEERS {
        let peers: &[&str] = match engine {
            Engine::Sqlite => &["apalis-sqlite", "honker"],
            Engine::Postgres => &["graphile_worker"],
        };
        for &peer in peers {
            let start = move |database: &Database| {
                Node::start(Command::new(program).args([peer, &database.address()]))
            };
            race = race.peer(peer, move |_| time(engine, load, start));
        }
    }
    race.run();
}

/// From the first submission until the database shows that every job has run.
fn time(engine: Engine, load: Load, start: impl Fn(&Database) -> Node) -> Duration {
    let database = Database::fresh(engine);
    let mut nodes: Vec<Node> = (0..load.processes).map(|_| start(&database)).collect();
    let shares = count::shares(load.jobs, load.processes);
    nodes.iter_mut().zip(shares).for_each(|(node, jobs)| node.submit(jobs, load.submitters));
    nodes.iter_mut().for_each(Node::await_stored);
    node::await_runs(&mut nodes, load.jobs);
    node::finish(nodes, load.jobs)
}

/// The program of `tests/peers`, if it builds.
static PEERS: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let manifest = built::workspace().join("tests/peers/Cargo.toml");
    let build = built::cargo(manifest).release().arg("--locked").run();
    let built = build.inspect_err(|error| println!("The job queues are left out: {error}"));
    built.ok().map(|program| program.path().to_owned())
});
