//! Locks, readers, damage and full disks.

use std::fs::{self, File};
use std::io::{self, Read};
use std::process::Command;
use std::{env, thread};

use brimful_core::store::{Query, StoreErrorKind};
use rusqlite::Connection;

use super::*;

fn wal_size(path: &Path) -> u64 {
    path.with_extension("db-wal").metadata().unwrap().len()
}

#[test]
fn a_held_write_lock_is_waited_for_until_the_deadline() {
    let (_dir, path) = scratch();
    let (mut store, holder) = (open(&path), Connection::open(&path).unwrap());
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();

    let soon = Instant::now() + Duration::from_millis(20);
    let error = store.insert(&jobs(0..1, 10), soon).unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::Unavailable);

    thread::scope(|scope| {
        scope.spawn(|| store.insert(&jobs(1..3, 10), deadline()).unwrap());
        drop(holder);
    });
    assert_eq!(store.gauge(deadline()).unwrap().pending, 2);
}

#[test]
fn an_idle_poll_needs_no_write_lock() {
    let (_dir, path) = scratch();
    let mut store = open(&path);
    store.insert(&jobs(0..1, 10), deadline()).unwrap();
    store.exchange(&turn(&[], 1), deadline()).unwrap();

    let holder = Connection::open(&path).unwrap();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(store.exchange(&turn(&[], 1), Instant::now()).unwrap().claimed, []);
    assert_eq!(store.gauge(Instant::now()).unwrap().pending, 1);
}

#[test]
fn a_failed_exchange_changes_nothing() {
    let (_dir, path) = scratch();
    let mut store = open(&path);
    store.insert(&jobs(0..1, 10), deadline()).unwrap();
    let claimed = store.exchange(&turn(&[], 1), deadline()).unwrap().claimed;
    let fail_claims = "CREATE TRIGGER t AFTER UPDATE ON jobs BEGIN SELECT raise(FAIL, 'no'); END";
    Connection::open(&path).unwrap().execute_batch(fail_claims).unwrap();

    let mut batch = turn(&claimed, 1);
    batch.insert = jobs(1..3, 10);
    assert_eq!(store.exchange(&batch, deadline()).unwrap_err().kind(), StoreErrorKind::Broken);
    let left = store.list(&Query::first(9), deadline()).unwrap();
    assert_eq!(left.iter().map(|job| job.id).collect::<Vec<_>>(), [id(0)]);
    assert_eq!(store.gauge(deadline()).unwrap().pending, 1);
}

#[test]
fn a_payload_that_is_no_longer_text_comes_back_empty() {
    let (_dir, path) = scratch();
    let mut store = open(&path);
    store.insert(&jobs(0..2, 1), deadline()).unwrap();
    assert_eq!(store.gauge(deadline()).unwrap().pending, 2);
    let damage = "UPDATE jobs SET payload = CAST(x'ff' AS TEXT) WHERE seq = 1";
    Connection::open(&path).unwrap().execute_batch(damage).unwrap();
    let claimed = store.exchange(&turn(&[], 9), deadline()).unwrap().claimed;
    assert_eq!(claimed.iter().map(|job| &job.payload).collect::<Vec<_>>(), ["", "1"]);
}

#[test]
fn the_log_stays_bounded_while_an_operator_reads() {
    let (_dir, path) = scratch();
    let mut store = open(&path);
    store.insert(&jobs(0..20_000, 10), deadline()).unwrap();
    let mut operator = policy(&path, "orders", "").open_store(Access::Operator).unwrap();

    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let sizes = (2000..2400).map(|n| {
                store.insert(&jobs(n * 10..n * 10 + 10, 20_000), deadline()).unwrap();
                wal_size(&path)
            });
            sizes.max().unwrap()
        });
        while !writer.is_finished() {
            assert!(operator.summary(deadline()).unwrap()[0].count >= 20_000);
        }
        let largest = writer.join().unwrap();
        assert!(largest < 30 << 20, "80 MB of jobs left a log of {largest} bytes");
    });
}

#[test]
fn the_log_shrinks_once_a_long_reader_has_left() {
    let (_dir, path) = scratch();
    let (mut store, reader) = (open(&path), Connection::open(&path).unwrap());
    reader.execute_batch("BEGIN; SELECT count(*) FROM jobs").unwrap();
    let mut add = |n, size| store.insert(&jobs(n..n + 1, size), deadline()).unwrap();
    (0..12).for_each(|n| add(n, 1 << 20));
    assert!(wal_size(&path) > 12 << 20);

    reader.execute_batch("COMMIT").unwrap();
    (12..14).for_each(|n| add(n, 10));
    assert!(wal_size(&path) <= 8 << 20);
}

/// Runs itself again in a mount namespace of its own, with a small disk.
#[test]
#[ignore = "needs user namespaces: it mounts a 40 MB disk with `unshare`"]
fn a_full_disk_refuses_new_jobs_and_still_drains() {
    const DISK: &str = "BRIMFUL_TEST_SMALL_DISK";
    if let Some(disk) = env::var_os(DISK) {
        for (size, restart) in [(900, false), (900, true), (300_000, false)] {
            fill_and_drain(tempfile::tempdir_in(&disk).unwrap().path(), size, restart);
        }
        return;
    }
    let disk = tempfile::tempdir().unwrap();
    let status = Command::new("unshare")
        .args(["--user", "--map-root-user", "--mount", "sh", "-c"])
        .arg(format!(r#"mount -t tmpfs -o size=40m tmpfs "${DISK}" && exec "$0" "$@""#))
        .arg(env::current_exe().unwrap())
        .args(["--ignored", "--exact", thread::current().name().unwrap()])
        .env(DISK, disk.path())
        .status();
    assert!(status.unwrap().success());
}

fn fill_and_drain(dir: &Path, size: usize, restart: bool) {
    let (path, step) = (dir.join("jobs.db"), (100_000 / size).max(1) as u32);
    let (mut store, mut stored) = (open(&path), 0);
    let error = loop {
        match store.insert(&jobs(stored..stored + step, size), deadline()) {
            Ok(()) => stored += step,
            Err(error) => break error,
        }
    };
    assert_eq!(error.kind(), StoreErrorKind::Full, "{error}");
    assert!(stored > 0);

    // Another program takes whatever is left.
    let running = (!restart).then_some(store);
    let mut filler = File::create(dir.join("filler")).unwrap();
    io::copy(&mut io::repeat(1).take(50 << 20), &mut filler).unwrap_err();
    let mut store = running.unwrap_or_else(|| open(&path));

    let (mut claimed, mut ran) = (Vec::new(), 0);
    while ran < stored || !claimed.is_empty() {
        claimed = store.exchange(&turn(&claimed, step), deadline()).unwrap().claimed;
        assert!(!claimed.is_empty() || ran == stored, "jobs are missing");
        ran += claimed.len() as u32;
    }
    assert_eq!(store.gauge(deadline()).unwrap().pending, 0);
    store.insert(&jobs(0..1, size), deadline()).expect("a drained store takes jobs again");
    fs::remove_file(dir.join("filler")).unwrap();
}
