//! Crashes, lost connections and errors from the server.

use super::*;
use crate::proxy::{Mode, Proxy};
use crate::server::control;

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn acknowledged_jobs_survive_a_crash_and_claiming_resumes() {
    let mut db = Database::alone();
    db.set_default("synchronous_commit = off");
    let (mut direct, mut pooled) = (open(&db.url), open(&db.pooled_url()));
    db.at_commit("ASSERT current_setting('synchronous_commit') = 'on'");
    direct.insert(&jobs(0..2), deadline()).unwrap();
    pooled.insert(&jobs(2..4), deadline()).unwrap();

    control("stop");
    let (while_down, reopened) = (direct.insert(&jobs(4..5), deadline()), try_open(&db.url));
    control("start");
    assert_eq!(while_down.unwrap_err().kind(), Kind::Unavailable);
    assert_eq!(reopened.err().unwrap().kind(), Kind::Unavailable);

    for (store, expected) in [(&mut direct, ["0", "1"]), (&mut pooled, ["2", "3"])] {
        let claimed = eventually(|| store.exchange(&turn(&[], 2), deadline()).ok()).claimed;
        assert_eq!(claimed.iter().map(|job| &job.payload).collect::<Vec<_>>(), expected);
    }
    assert_eq!(direct.gauge(deadline()).unwrap().pending, 4);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_stronger_synchronous_commit_is_kept() {
    let mut db = Database::new();
    db.set_default("synchronous_commit = remote_apply");
    let mut store = open(&db.url);
    db.at_commit("ASSERT current_setting('synchronous_commit') = 'remote_apply'");
    assert_eq!(store.insert(&jobs(0..1), deadline()), Ok(()));
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_connection_cut_during_its_commit_is_uncertain_and_the_repeat_harmless() {
    let mut db = Database::new();
    let proxy = Proxy::before(&db.url);
    let mut store = open(&proxy.url);

    proxy.set(Mode::CutAtCommit);
    assert_eq!(store.insert(&jobs(0..3), deadline()).unwrap_err().kind(), Kind::Uncertain);
    assert_eq!(db.number("SELECT count(*) FROM brimful_jobs"), 3);
    assert_eq!(store.gauge(deadline()).unwrap_err().kind(), Kind::Unavailable);

    proxy.set(Mode::Faithful);
    store.insert(&jobs(0..3), deadline()).unwrap();
    assert_eq!(store.gauge(deadline()).unwrap().pending, 3);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_server_lost_behind_pgbouncer_is_uncertain() {
    let mut db = Database::new();
    let mut store = open(&db.pooled_url());
    db.at_commit("PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60)");
    assert_eq!(store.insert(&jobs(0..1), deadline()).unwrap_err().kind(), Kind::Uncertain);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_silent_server_costs_one_deadline() {
    let db = Database::new();
    let proxy = Proxy::before(&db.url);
    let mut store = open(&proxy.url);

    proxy.set(Mode::Silent);
    assert_eq!(store.insert(&jobs(0..1), soon()).unwrap_err().kind(), Kind::Uncertain);
    // If each call waited for its deadline, or for an attempt to connect, this would take hours.
    for _ in 0..5000 {
        assert_eq!(store.insert(&jobs(0..1), deadline()).unwrap_err().kind(), Kind::Unavailable);
    }

    proxy.set(Mode::Faithful);
    eventually(|| store.insert(&jobs(0..1), deadline()).ok());
    assert_eq!(store.gauge(deadline()).unwrap().pending, 1);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_lock_that_outlasts_the_deadline_changes_nothing() {
    let mut db = Database::new();
    let mut store = open(&db.url);
    db.run("BEGIN; LOCK brimful_counts");
    let deadline_with_margin = Instant::now() + Duration::from_secs(4);
    let error = store.insert(&jobs(0..1), deadline_with_margin).unwrap_err();
    assert_eq!(error.kind(), Kind::Unavailable, "{error}");
    db.run("COMMIT");
    assert_eq!(store.show(id(0), deadline()), Ok(None));
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn the_servers_errors_are_sorted_and_leave_payloads_out() {
    let mut db = Database::new();
    let mut store = open(&db.url);
    db.at_commit("RAISE 'no' USING ERRCODE = convert_from(NEW.kind, 'UTF8'), DETAIL = 'card 4242'");
    for (code, kind) in [
        ("disk_full", Kind::Full),
        ("out_of_memory", Kind::Unavailable),
        ("deadlock_detected", Kind::Unavailable),
        ("read_only_sql_transaction", Kind::Unavailable),
        ("program_limit_exceeded", Kind::Unavailable),
        ("string_data_right_truncation", Kind::BadJob),
        ("insufficient_privilege", Kind::Broken),
        ("data_corrupted", Kind::Broken),
    ] {
        let job = NewJob::new(id(0), code, "0", Rest::new("overflow"));
        let error = store.insert(&[job], deadline()).unwrap_err();
        assert!(error.kind() == kind && !error.to_string().contains("4242"), "{code}: {error:?}");
    }
    assert_eq!(store.gauge(deadline()).unwrap().pending, 0);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_kind_too_long_to_index_is_a_bad_job() {
    let db = Database::new();
    let kind: String = (0..9000u64).map(|n| n.pow(3).to_string()).collect();
    let job = NewJob::new(id(0), kind, "0", Rest::new("overflow"));
    assert_eq!(open(&db.url).insert(&[job], deadline()).unwrap_err().kind(), Kind::BadJob);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_payload_that_is_no_longer_text_comes_back_empty() {
    let mut db = Database::new();
    let mut store = open(&db.url);
    store.insert(&jobs(0..2), deadline()).unwrap();
    db.run(r"UPDATE brimful_jobs SET payload = '\xff' WHERE payload = '0'");
    let claimed = store.exchange(&turn(&[], 9), deadline()).unwrap().claimed;
    assert_eq!(claimed.iter().map(|job| &job.payload).collect::<Vec<_>>(), ["", "1"]);
}
