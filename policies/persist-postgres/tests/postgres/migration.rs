//! Stores that earlier versions wrote.

use std::sync::Barrier;

use brimful_core::store::{JobState, Query};

use super::*;
use crate::server::with_login;

const VERSION: &str = "SELECT sum(version) FROM brimful_schema";

/// The call with which version 1 code claims a job.
const OLD_CLAIM: &str = "
    SELECT * FROM brimful_exchange('orders', NULL, 30000000, '{}', '{}', '{}', '{}', '{}', '{}',
        '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{receipt}', '{NULL}', 9, 5)";

fn restored(dump: &str) -> Database {
    let db = Database::new();
    db.connect().batch_execute(dump).unwrap();
    db
}

fn version_1() -> Database {
    restored(include_str!("version-1.sql"))
}

/// Checks the jobs that both dumps hold, and that the store goes on working.
fn assert_whole(db: &Database) {
    let mut store = open(&db.url);
    let page = store.list(&Query::first(9), deadline()).unwrap();
    let found: Vec<_> = page.iter().map(|job| (job.id, job.state, job.rest.attempts)).collect();
    let expected = [
        (id(1), JobState::Running, 1),
        (id(2), JobState::Ready, 1),
        (id(3), JobState::Ready, 0),
        (id(4), JobState::Delayed, 2),
        (id(5), JobState::Dead, 20),
    ];
    assert_eq!(found, expected);
    let gauge = store.gauge(deadline()).unwrap();
    assert!(gauge.pending == 4 && gauge.delayed == 1 && gauge.dead == 1, "{gauge:?}");

    let claimed = store.exchange(&turn(&[], 9), deadline()).unwrap().claimed;
    let found: Vec<_> = claimed.iter().map(|job| (&*job.payload, job.lapsed)).collect();
    assert_eq!(found, [(r#"{"order":2}"#, true), (r#"{"order":3}"#, false)]);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn many_instances_can_migrate_version_1_at_once() {
    let (db, start) = (version_1(), &Barrier::new(4));
    thread::scope(|scope| {
        for url in [db.url.clone(), db.url.clone(), db.pooled_url(), db.pooled_url()] {
            scope.spawn(move || {
                start.wait();
                open(&url);
            });
        }
    });
    assert_whole(&db);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_version_2_database_opens_whole() {
    let db = restored(include_str!("version-2.sql"));
    assert_whole(&db);

    let mut mail = open_with(&format!("url = '{}'", db.url), "mail", Access::Pool).unwrap();
    let mut again = jobs(8..9);
    (again[0].tenant, again[0].unique_key) = (Some("acme".into()), Some("order 7".into()));
    let exchanged = mail.exchange(&Batch::inserting(&again), deadline()).unwrap();
    assert_eq!(exchanged.duplicates, [(id(8), id(7))]);
    let job = mail.show(id(7), deadline()).unwrap().unwrap();
    assert!(job.label.as_deref() == Some("bulk") && job.lapses == 2, "{job:?}");
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_migrated_store_has_the_shape_of_a_new_one() {
    let shape = |mut db: Database| -> Vec<String> {
        open(&db.url);
        let sql = "
            SELECT concat_ws(' ', table_name, ordinal_position, column_name, udt_name, is_nullable,
                             column_default)
            FROM information_schema.columns WHERE table_schema = 'public'
            UNION SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'
            UNION SELECT pg_get_functiondef(oid) FROM pg_proc WHERE proname LIKE 'brimful%'
            ORDER BY 1";
        db.admin.query(sql, &[]).unwrap().iter().map(|row| row.get(0)).collect()
    };
    let new = shape(Database::new());
    assert_eq!(shape(version_1()), new);
    // A change to the SQL needs a new version, since stores that exist would not get it.
    assert_eq!(shape(restored(include_str!("version-2.sql"))), new);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn an_interrupted_migration_changes_nothing() {
    let mut db = version_1();
    db.run(
        "CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql
         AS $$ BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60); END $$;
         CREATE CONSTRAINT TRIGGER die AFTER UPDATE ON brimful_schema
         INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION die()",
    );
    assert_eq!(try_open(&db.url).err().unwrap().kind(), Kind::Unavailable);
    assert_eq!(db.number(VERSION), 1);
    db.run(&format!("BEGIN; {OLD_CLAIM}; ROLLBACK; DROP FUNCTION die CASCADE"));
    assert_whole(&db);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn an_old_instance_fails_even_in_the_middle_of_a_call() {
    let mut db = version_1();
    let (mut old, mut gate, url) = (db.connect(), db.connect(), db.url.clone());
    old.batch_execute(&format!("BEGIN; {OLD_CLAIM}; ROLLBACK")).unwrap();
    gate.batch_execute("BEGIN; LOCK brimful_counts").unwrap();

    let waiting = "SELECT count(*) FROM pg_stat_activity
                   WHERE datname = current_database() AND wait_event_type = 'Lock'";
    let during = thread::scope(|scope| {
        scope.spawn(|| drop(open(&url)));
        eventually(|| (db.number(waiting) == 1).then_some(()));
        let call = scope.spawn(|| old.batch_execute(OLD_CLAIM));
        eventually(|| (db.number(waiting) == 2).then_some(()));
        drop(gate);
        call.join().unwrap()
    });
    let after = old.batch_execute(OLD_CLAIM);
    assert!(during.is_err() && after.is_err(), "{during:?}, {after:?}");
    assert_whole(&db);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn only_the_owner_migrates_and_grants_carry_over() {
    let mut db = version_1();
    let user = db.name.clone();
    db.run(&format!(
        "CREATE ROLE {user} LOGIN PASSWORD 'secret';
         REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA public FROM PUBLIC;
         GRANT SELECT ON brimful_schema TO {user};
         GRANT SELECT, INSERT, UPDATE, DELETE ON brimful_jobs, brimful_counts TO {user};
         GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA public TO {user}"
    ));
    let url = with_login(&db.url, &format!("{user}:secret"));
    let message = assert_refused(&url, "`brimful jobs migrate CONFIG`");
    assert!(message.ends_with("owner, brimful"), "{message}");
    let operator = open_with(&format!("url = '{}'", db.url), "orders", Access::Operator);
    assert!(operator.err().unwrap().to_string().contains("jobs migrate"));
    assert_eq!(db.number(VERSION), 1);

    open(&db.url);
    assert_eq!(open(&url).exchange(&turn(&[], 9), deadline()).unwrap().claimed.len(), 2);
    let public = "SELECT count(*) FROM pg_proc
                  WHERE proname LIKE 'brimful%' AND has_function_privilege('public', oid, 'EXECUTE')";
    assert_eq!(db.number(public), 0);
}
