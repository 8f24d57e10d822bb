//! Databases that released versions wrote. Never write their fixtures again.

use std::fs;

use brimful_core::store::{JobState, Query, StoredJob};
use rusqlite::Connection;

use super::*;

fn fixture(bytes: &[u8]) -> (TempDir, PathBuf) {
    let (dir, path) = scratch();
    fs::write(&path, bytes).unwrap();
    (dir, path)
}

fn version_1() -> (TempDir, PathBuf) {
    fixture(include_bytes!("version-1.db"))
}

fn version(db: &Connection) -> i32 {
    db.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

/// Checks the jobs that both fixtures have, and gives them.
#[track_caller]
fn assert_whole(store: &mut dyn Store) -> Vec<StoredJob> {
    let page = store.list(&Query::first(9), deadline()).unwrap();
    let found: Vec<_> = page.iter().map(|job| (job.id, job.state, job.rest.attempts)).collect();
    let expected = [
        (id(1), JobState::Running, 1),
        (id(2), JobState::Ready, 1),
        (id(3), JobState::Ready, 0),
        (id(4), JobState::Delayed, 2),
        (id(5), JobState::Dead, 20),
        (id(7), JobState::Ready, 0),
    ];
    assert_eq!(found, expected);
    assert_eq!(page[4].rest.error.as_deref(), Some("no paper"));
    let gauge = store.gauge(deadline()).unwrap();
    assert_eq!(gauge.pending, 5);
    assert_eq!(gauge.delayed, 1);
    assert_eq!(gauge.dead, 1);

    let claimed = store.exchange(&turn(&[], 2), deadline()).unwrap().claimed;
    let found: Vec<_> = claimed.iter().map(|job| (&*job.payload, job.lapsed)).collect();
    assert_eq!(found, [(r#"{"order":2}"#, true), (r#"{"order":3}"#, false)]);
    page
}

#[test]
fn a_version_1_database_is_migrated_whole() {
    for access in [Access::Pool, Access::Operator] {
        let (_dir, path) = version_1();
        let mut store = policy(&path, "orders", "").open_store(access).unwrap();
        assert_whole(&mut *store);
        assert_eq!(version(&Connection::open(&path).unwrap()), 2, "and others may open it");
    }
}

#[test]
fn a_version_2_database_still_works() {
    let (_dir, path) = fixture(include_bytes!("version-2.db"));
    let page = assert_whole(&mut *open(&path));
    assert_eq!(page[3].label.as_deref(), Some("reports"));
    assert_eq!(page[3].tenant.as_deref(), Some("acme"));
    assert_eq!(page[3].unique_key.as_deref(), Some("order-4"));
}

#[test]
fn a_migration_waits_until_the_older_instance_has_stopped() {
    let (_dir, path) = version_1();
    let older = Connection::open(&path).unwrap();
    assert_eq!(version(&older), 1);
    let error = policy(&path, "orders", "").open_store(Access::Pool).err().unwrap();
    assert!(error.to_string().contains("stop the instances"), "{error}");
    older.execute("UPDATE arrivals SET reason = 'still writable'", []).unwrap();
    drop(older);
    assert_whole(&mut *open(&path));
}

#[test]
fn a_migration_that_fails_midway_loses_nothing() {
    let (_dir, path) = version_1();
    let run = |sql| Connection::open(&path).unwrap().execute_batch(sql).unwrap();
    // The name is needed only after the old tables have been renamed and the new ones created.
    run("CREATE TABLE jobs_by_key (obstacle)");
    assert!(policy(&path, "orders", "").open_store(Access::Pool).is_err());
    assert_eq!(version(&Connection::open(&path).unwrap()), 1);
    run("DROP TABLE jobs_by_key");
    assert_whole(&mut *open(&path));
}

#[test]
fn many_pools_can_be_the_first_to_migrate() {
    for _ in 0..5 {
        let ((_dir, path), start) = (version_1(), std::sync::Barrier::new(6));
        std::thread::scope(|scope| {
            for _ in 0..6 {
                scope.spawn(|| {
                    start.wait();
                    assert_eq!(open(&path).gauge(deadline()).unwrap().pending, 5);
                });
            }
        });
    }
}
