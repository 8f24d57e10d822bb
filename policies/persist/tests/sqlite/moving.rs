//! Backups, and files that are removed or replaced under an open store.

use std::fs;

use rusqlite::Connection;

use super::*;

fn pending(path: &Path) -> u64 {
    open(path).gauge(deadline()).unwrap().pending
}

/// Takes a backup as the manual says to.
fn back_up(path: &Path, copy: &Path) {
    Connection::open(path).unwrap().execute("VACUUM INTO ?", [copy.to_str().unwrap()]).unwrap();
}

#[track_caller]
fn assert_refuses_jobs(store: &mut dyn Store) {
    let error = store.insert(&jobs(900..901, 10), deadline()).unwrap_err();
    assert!(error.to_string().contains("removed or replaced"), "{error}");
}

#[test]
fn a_backup_that_is_moved_over_the_live_file_stops_the_store_and_stays_whole() {
    let (dir, path) = scratch();
    let (mut store, copy) = (open(&path), dir.path().join("copy.db"));
    store.insert(&jobs(0..50, 10), deadline()).unwrap();
    back_up(&path, &copy);
    store.insert(&jobs(50..100, 10), deadline()).unwrap();

    fs::rename(&copy, &path).unwrap();
    assert_refuses_jobs(&mut *store);
    drop(store);
    assert_eq!(pending(&path), 50);
}

#[test]
fn a_removed_log_or_index_stops_the_store_and_loses_no_job() {
    for name in ["jobs.db-wal", "jobs.db-shm"] {
        let (dir, path) = scratch();
        let mut store = open(&path);
        store.insert(&jobs(0..50, 10), deadline()).unwrap();
        fs::remove_file(dir.path().join(name)).unwrap();
        assert_refuses_jobs(&mut *store);

        // The database alone is what a crash would leave now.
        let left = dir.path().join("left.db");
        fs::copy(&path, &left).unwrap();
        assert_eq!(pending(&left), 50, "without {name}");
    }
}

#[test]
fn a_link_that_is_pointed_elsewhere_stops_the_store() {
    let (dir, path) = scratch();
    let (link, other) = (dir.path().join("link.db"), dir.path().join("other.db"));
    drop((open(&path), open(&other)));
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let mut store = open(&link);
    store.insert(&jobs(0..1, 10), deadline()).unwrap();
    fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(&other, &link).unwrap();
    assert_refuses_jobs(&mut *store);
}

#[test]
fn a_backup_ends_beside_a_writer_that_never_pauses() {
    let (dir, path) = scratch();
    let (mut store, copy) = (open(&path), dir.path().join("copy.db"));
    store.insert(&jobs(0..2000, 1000), deadline()).unwrap();
    std::thread::scope(|scope| {
        let backup = scope.spawn(|| back_up(&path, &copy));
        for n in (2000..).take_while(|_| !backup.is_finished()) {
            store.insert(&jobs(n..n + 1, 10), deadline()).unwrap();
        }
    });
    assert!(pending(&copy) >= 2000);
}
