//! The SQLite store, through the boundary that a host uses.

mod faults;
mod moving;
mod opening;
mod versions;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use brimful_core::store::{
    Access, Batch, Claim, Claimed, Lease, NewJob, Rest, Settlement, Token, conformance,
};
use brimful_core::testing::Harness;
use brimful_core::{JobId, Setup, Store};
use brimful_policy_persist::POLICY;
use tempfile::TempDir;

/// A folder of its own, and the path of a database in it.
fn scratch() -> (TempDir, PathBuf) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("jobs.db");
    (dir, path)
}

fn policy(path: &Path, pool: &str, options: &str) -> Harness {
    Harness::with_setup(POLICY, &format!("path = {path:?}\n{options}"), &Setup::new(pool)).unwrap()
}

fn open(path: &Path) -> Box<dyn Store> {
    policy(path, "orders", "").open_store(Access::Pool).unwrap()
}

fn deadline() -> Instant {
    Instant::now() + Duration::from_secs(60)
}

fn id(n: u32) -> JobId {
    JobId::from_bytes(u128::from(n).to_be_bytes())
}

fn jobs(numbers: Range<u32>, size: usize) -> Vec<NewJob> {
    numbers
        .map(|n| NewJob::new(id(n), "receipt", "1".repeat(size), Rest::new("overflow")))
        .collect()
}

/// A batch that settles `done` as successes and claims up to `limit` more.
fn turn(done: &[Claimed], limit: u32) -> Batch {
    let mut batch = Batch::default();
    let leases = done.iter().map(|job| Lease { id: job.id, token: Token(1) });
    batch.settle = leases.map(|lease| Settlement::new(lease, None)).collect();
    batch.claim = Some(Claim::new(vec!["receipt".into()], limit, Token(1)));
    batch.lease = Duration::from_secs(3600);
    batch
}

#[test]
fn it_conforms() {
    let (_dir, path) = scratch();
    conformance::replays(|pool| policy(&path, pool, "").open_store(Access::Pool).unwrap());
}

#[test]
fn it_keeps_to_max_jobs() {
    let (_dir, path) = scratch();
    let open = |pool: &str| policy(&path, pool, "max_jobs = 5").open_store(Access::Pool).unwrap();
    conformance::limits(5, open);
}
