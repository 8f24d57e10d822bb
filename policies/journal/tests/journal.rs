//! The journal, through the boundary that a host uses.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use brimful_core::serde_json::{self, Value};
use brimful_core::store::{Access, NewJob, Rest, StoreErrorKind, conformance};
use brimful_core::testing::Harness;
use brimful_core::{JobId, Overflow, Setup, Store, Verdict};
use brimful_policy_journal::POLICY;
use tempfile::tempdir;

fn policy(dir: &Path, pool: &str) -> Harness {
    let mut setup = Setup::new(pool);
    setup.base_dir = dir.into();
    Harness::with_setup(POLICY, "path = 'jobs.jsonl'", &setup).unwrap()
}

fn open(dir: &Path, pool: &str) -> Box<dyn Store> {
    policy(dir, pool).open_store(Access::Pool).unwrap()
}

fn job(n: u8) -> NewJob {
    NewJob::new(JobId::from_bytes([n; 16]), "receipt", "1".repeat(9000), Rest::new("overflow"))
}

fn save(store: &mut dyn Store, n: u8) {
    store.insert(&[job(n)], Instant::now() + Duration::from_secs(60)).unwrap();
}

fn text(dir: &Path) -> String {
    fs::read_to_string(dir.join("jobs.jsonl")).unwrap()
}

fn saved(dir: &Path, pool: &str) -> Vec<NewJob> {
    let text = text(dir);
    let lines = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let ours = lines.filter(|line| line["pool"] == pool);
    ours.map(|mut line| serde_json::from_value(line["job"].take()).unwrap()).collect()
}

#[test]
fn it_conforms() {
    let dir = tempdir().unwrap();
    conformance::saves(|pool| open(dir.path(), pool), |pool| saved(dir.path(), pool));
}

#[test]
fn a_file_that_stays_locked_is_unavailable_rather_than_broken() {
    let dir = tempdir().unwrap();
    let mut store = open(dir.path(), "orders");
    let other = fs::File::open(dir.path().join("jobs.jsonl")).unwrap();
    other.lock().unwrap();
    let error = store.insert(&[job(1)], Instant::now()).unwrap_err();
    assert_eq!((error.kind(), text(dir.path())), (StoreErrorKind::Unavailable, String::new()));
}

#[test]
fn only_a_pool_creates_the_file_and_only_its_owner_reads_it() {
    let dir = tempdir().unwrap();
    let (journal, path) = (policy(dir.path(), "orders"), dir.path().join("jobs.jsonl"));
    assert_eq!(journal.decide(&Overflow::new("orders")), Verdict::Store);
    assert!(journal.open_store(Access::Operator).is_err());
    assert!(!path.exists());
    journal.open_store(Access::Pool).unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_path_that_cannot_be_written_fails_at_open() {
    let dir = tempdir().unwrap();
    let error = policy(&dir.path().join("absent"), "orders").open_store(Access::Pool).err();
    assert!(error.unwrap().to_string().contains("absent/jobs.jsonl"));
}

#[test]
fn a_line_torn_by_a_peer_does_not_spoil_the_next() {
    let dir = tempdir().unwrap();
    let mut store = open(dir.path(), "orders");
    save(&mut *store, 1);
    fs::write(dir.path().join("jobs.jsonl"), text(dir.path()) + r#"{"job":{"id":"01"#).unwrap();
    save(&mut *store, 2);
    assert_eq!(saved(dir.path(), "orders"), [job(1), job(2)]);
}

#[test]
fn a_file_that_was_moved_away_is_started_again() {
    let dir = tempdir().unwrap();
    let mut store = open(dir.path(), "orders");
    save(&mut *store, 1);
    fs::rename(dir.path().join("jobs.jsonl"), dir.path().join("jobs.1.jsonl")).unwrap();
    save(&mut *store, 2);
    assert_eq!(saved(dir.path(), "orders"), [job(2)]);
}

#[test]
fn pools_that_share_the_file_write_whole_lines() {
    let (dir, pools) = (tempdir().unwrap(), ["a", "b", "c"]);
    thread::scope(|scope| {
        for mut store in pools.map(|pool| open(dir.path(), pool)) {
            scope.spawn(move || (0..50).for_each(|n| save(&mut *store, n)));
        }
    });
    assert_eq!(text(dir.path()).lines().count(), 150);
    for pool in pools {
        assert!(saved(dir.path(), pool).into_iter().eq((0..50).map(job)));
    }
}

#[test]
fn a_pipe_is_refused_when_the_store_is_opened() {
    let dir = tempdir().unwrap();
    let made = std::process::Command::new("mkfifo").arg(dir.path().join("jobs.jsonl")).status();
    assert!(made.unwrap().success());
    let error = policy(dir.path(), "orders").open_store(Access::Pool).err().unwrap();
    assert!(error.to_string().contains("not a regular file"), "{error}");
}
