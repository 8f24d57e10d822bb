//! The PostgreSQL store, through the boundary that a host uses.
//!
//! Most tests need a server: `.ci/postgres cargo test -p brimful-policy-persist-postgres -- --ignored`

mod connecting;
mod faults;
mod migration;
mod options;
mod proxy;
mod scale;
mod schema;
mod server;
mod standby;
mod traffic;

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use brimful_core::store::StoreErrorKind as Kind;
use brimful_core::store::{
    Access, Batch, Claim, Claimed, Lease, NewJob, Rest, Settlement, Token, conformance,
};
use brimful_core::testing::Harness;
use brimful_core::{JobId, Setup, Store, StoreError};
use brimful_policy_persist_postgres::POLICY;

use server::Database;

fn open_with(options: &str, pool: &str, access: Access) -> Result<Box<dyn Store>, StoreError> {
    Harness::with_setup(POLICY, options, &Setup::new(pool)).unwrap().open_store(access)
}

fn try_open(url: &str) -> Result<Box<dyn Store>, StoreError> {
    open_with(&format!("url = '{url}'"), "orders", Access::Pool)
}

#[track_caller]
fn open(url: &str) -> Box<dyn Store> {
    try_open(url).unwrap()
}

/// Checks that opening fails in a way that needs an operator, and gives the message.
#[track_caller]
fn assert_refused(url: &str, cause: &str) -> String {
    let error = try_open(url).err().expect("it was opened");
    assert!(error.kind() == Kind::Broken && error.to_string().contains(cause), "{error:?}");
    error.to_string()
}

fn deadline() -> Instant {
    Instant::now() + Duration::from_secs(60)
}

/// A deadline that a test means to miss.
fn soon() -> Instant {
    Instant::now() + Duration::from_secs(1)
}

#[track_caller]
fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let give_up = deadline();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < give_up, "it never happened");
        thread::sleep(Duration::from_millis(10));
    }
}

fn id(n: u32) -> JobId {
    JobId::from_bytes(u128::from(n).to_be_bytes())
}

fn jobs(numbers: Range<u32>) -> Vec<NewJob> {
    numbers.map(|n| NewJob::new(id(n), "receipt", n.to_string(), Rest::new("overflow"))).collect()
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

fn conform(url: &str) {
    let open = |pool: &str, more| open_with(&format!("url = '{url}'\n{more}"), pool, Access::Pool);
    conformance::replays(|pool| open(pool, "").unwrap());
    conformance::limits(5, |pool| open(pool, "max_jobs = 5").unwrap());
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn it_conforms() {
    conform(&Database::new().url);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn it_conforms_through_pgbouncer() {
    conform(&Database::new().pooled_url());
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn it_conforms_whatever_the_servers_defaults() {
    let mut db = Database::new();
    db.set_default("default_transaction_isolation = serializable");
    db.set_default("timezone = '<+1245>-12:45'");
    db.set_default("standard_conforming_strings = off");
    conform(&db.url);
}
