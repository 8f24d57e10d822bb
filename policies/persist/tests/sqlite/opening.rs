//! Options, files and schema versions.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::Barrier;
use std::thread;

use brimful_core::store::StoreErrorKind;
use brimful_core::{Overflow, Verdict};
use rusqlite::Connection;
use rusqlite::config::DbConfig;

use super::*;

fn refusal(path: &Path, access: Access) -> String {
    let error = policy(path, "orders", "").open_store(access).err().expect("it was opened");
    assert_eq!(error.kind(), StoreErrorKind::Broken);
    error.to_string()
}

/// Each file of a folder with its bytes, less the shared memory that any reader writes to.
fn contents(dir: &TempDir) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let kept = paths.filter(|path| !path.ends_with("jobs.db-shm"));
    let mut files: Vec<_> = kept.map(|path| (path.clone(), fs::read(path).unwrap())).collect();
    files.sort();
    files
}

#[track_caller]
fn assert_refused_untouched(dir: &TempDir, path: &Path, cause: &str) {
    let before = contents(dir);
    for access in [Access::Pool, Access::Operator] {
        let message = refusal(path, access);
        assert!(message.contains(cause), "{message}");
        assert!(contents(dir) == before, "the files have changed");
    }
}

#[test]
fn setting_up_opens_nothing() {
    let (dir, path) = scratch();
    let mut setup = Setup::new("orders");
    setup.base_dir = dir.path().into();
    let persist = Harness::with_setup(POLICY, "path = 'jobs.db'", &setup).unwrap();
    assert_eq!(persist.decide(&Overflow::new("orders")), Verdict::Store);
    assert_eq!(persist.settings(), format!("path {}, max_jobs 10000000", path.display()));
    assert_eq!(contents(&dir), []);
}

#[test]
fn a_bad_option_is_named() {
    for (options, key) in [
        ("path = ''", "path"),
        ("path = ':memory:'", "path"),
        ("path = 'jobs.db'\nmax_jobs = 0", "max_jobs"),
        ("file = 'jobs.db'", "file"),
    ] {
        assert_eq!(Harness::new(POLICY, options).unwrap_err().key(), Some(key));
    }
    assert!(Harness::new(POLICY, "").unwrap_err().to_string().contains("`path`"));
}

#[test]
fn a_path_that_cannot_be_written_fails_at_open() {
    let (dir, _) = scratch();
    assert!(refusal(&dir.path().join("absent/jobs.db"), Access::Pool).contains("must exist"));
    assert!(refusal(dir.path(), Access::Pool).contains("not a file"));
}

#[test]
fn an_operator_creates_nothing() {
    let (dir, path) = scratch();
    assert!(refusal(&path, Access::Operator).contains("no job store"));
    assert_eq!(contents(&dir), []);
    fs::write(&path, "").unwrap();
    assert!(refusal(&path, Access::Operator).contains("no job store"));
    assert_eq!(contents(&dir), [(path.clone(), vec![])]);

    drop(open(&path));
    let before = contents(&dir);
    let mut operator = policy(&path, "unknown", "").open_store(Access::Operator).unwrap();
    assert_eq!(operator.summary(deadline()), Ok(vec![]));
    assert_eq!(operator.retry(&[id(1)], deadline()), Ok(0));
    drop(operator);
    assert!(contents(&dir) == before);
}

#[test]
fn only_the_owner_can_read_the_files() {
    for touched_first in [false, true] {
        let (dir, path) = scratch();
        if touched_first {
            fs::write(&path, "").unwrap();
            fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
        }
        let mut store = open(&path);
        store.insert(&jobs(0..1, 10), deadline()).unwrap();
        for name in ["jobs.db", "jobs.db-wal", "jobs.db-shm", "jobs.db-reserve"] {
            let mode = dir.path().join(name).metadata().unwrap().permissions().mode();
            assert_eq!(mode & 0o777, 0o600, "{name}");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_second_open_leaves_the_first_its_lock() {
    use std::os::unix::fs::MetadataExt;

    let (_dir, path) = scratch();
    let _first = open(&path);
    drop(open(&path));
    let inode = format!(":{} ", path.metadata().unwrap().ino());
    // The kernel's list can skip a line while other tests take and drop locks.
    assert!((0..100).any(|_| fs::read_to_string("/proc/locks").unwrap().contains(&inode)));
}

#[test]
fn a_file_that_is_not_a_database_is_refused_untouched() {
    let (dir, path) = scratch();
    fs::write(&path, "order,total\n17,9.50\n").unwrap();
    assert_refused_untouched(&dir, &path, "not a brimful job store");
}

#[test]
fn another_programs_database_is_refused_untouched() {
    for (journal_mode, log_left_behind) in [("delete", false), ("wal", false), ("wal", true)] {
        let (dir, path) = scratch();
        let db = Connection::open(&path).unwrap();
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, log_left_behind).unwrap();
        db.pragma_update(None, "journal_mode", journal_mode).unwrap();
        db.execute_batch("CREATE TABLE jobs (title); PRAGMA user_version = 1").unwrap();
        drop(db);
        assert_refused_untouched(&dir, &path, "not a brimful job store");
    }
}

#[test]
fn a_newer_schema_is_refused_untouched() {
    let (dir, path) = scratch();
    drop(open(&path));
    Connection::open(&path).unwrap().pragma_update(None, "user_version", 3).unwrap();
    assert_refused_untouched(&dir, &path, "upgrade the persist plugin");
}

#[test]
fn many_pools_can_be_the_first_to_open() {
    for _ in 0..10 {
        let ((_dir, path), start) = (scratch(), Barrier::new(6));
        thread::scope(|scope| {
            for n in 0..6 {
                let (path, start) = (&path, &start);
                scope.spawn(move || {
                    start.wait();
                    open(path).insert(&jobs(n..n + 1, 10), deadline()).unwrap();
                });
            }
        });
        assert_eq!(open(&path).gauge(deadline()).unwrap().pending, 6);
    }
}
