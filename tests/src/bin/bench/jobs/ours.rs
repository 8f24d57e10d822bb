//! brimful as an entrant: a pool with the default sizes, on plugin files.

use std::env;
use std::process::Command;
use std::time::{Duration, Instant};

use brimful::{Backlog, Config, Job, Placement, Pool, Pools};
use brimful_tests::built;
use brimful_tests::gate::Gate;
use tokio::runtime::Runtime;

use super::database::Database;
use super::node::Node;
use super::service::{self, Letter, Queue};

/// Set to a config, it makes this program a node.
pub(super) const NODE_CONFIG: &str = "BRIMFUL_BENCH_NODE";

impl Job for Letter {
    const KIND: &str = "letter";
}

impl Queue for Pool {
    async fn store(&mut self, letter: Letter) {
        assert!(matches!(self.dispatch_async(letter).await.unwrap(), Placement::Stored(_)));
    }

    async fn store_alone(&mut self, letter: Letter) {
        assert!(matches!(self.dispatch(letter).unwrap(), Placement::Stored(_)));
    }
}

/// Starts a process that stores every job before it runs it.
pub(super) fn node(database: &Database) -> Node {
    let mut command = Command::new(env::current_exe().unwrap());
    Node::start(command.arg("no race has this name").env(NODE_CONFIG, config(database, "all")))
}

/// What that process does.
pub(super) fn serve(config: &str) {
    let (runtime, pool, mut backlog) = (Runtime::new().unwrap(), start(config), backlog(config));
    register(&pool);
    runtime.block_on(service::serve(&pool, async || size(&mut backlog) > 0));
    pool.close().unwrap();
}

/// Times the overflow of `jobs` from a full pool into an empty database, and leaves them there.
pub(super) fn overflow(database: &Database, jobs: u64, submitters: u64) -> Duration {
    let config = config(database, "overflow");
    let (runtime, pool) = (Runtime::new().unwrap(), start(&config));
    let gate = Gate::fill(&pool);
    register(&pool);

    let started = Instant::now();
    runtime.block_on(service::submit(&pool, jobs, submitters));
    let took = started.elapsed();

    pool.shutdown();
    gate.open();
    pool.close().unwrap();
    assert_eq!(size(&mut backlog(&config)), jobs, "jobs were lost");
    took
}

pub(super) fn config(database: &Database, store_jobs: &str) -> String {
    let policy = database.policy();
    built::with_plugin_files(&format!(
        "[pools.jobs]\npolicy = {policy}\nstore_jobs = '{store_jobs}'"
    ))
}

fn start(config: &str) -> Pool {
    Pools::from_toml(config).unwrap().get("jobs").unwrap()
}

fn register(pool: &Pool) {
    pool.register_job(|letter: &Letter, _| {
        letter.read();
        Ok(())
    })
    .unwrap();
}

pub(super) fn backlog(config: &str) -> Backlog {
    Pools::loader().backlog(&Config::from_toml(config).unwrap(), "jobs").unwrap()
}

fn size(backlog: &mut Backlog) -> u64 {
    backlog.summary().unwrap().iter().map(|row| row.count).sum()
}
