//! Creating the schema, its versions and privileges.

use std::sync::Barrier;

use super::*;
use crate::server::with_login;

const OBJECTS: &str = "SELECT (SELECT count(*) FROM pg_class WHERE relname LIKE 'brimful%')
                            + (SELECT count(*) FROM pg_proc WHERE proname LIKE 'brimful%')";

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn many_instances_can_be_the_first_to_start() {
    let (mut db, start) = (Database::new(), &Barrier::new(8));
    let urls = [db.url.clone(), db.pooled_url()];
    thread::scope(|scope| {
        for (n, url) in (0..8).zip(urls.iter().cycle()) {
            scope.spawn(move || {
                start.wait();
                open(url).insert(&jobs(n..n + 1), deadline()).unwrap();
            });
        }
    });
    assert_eq!(db.number("SELECT count(*) FROM brimful_jobs"), 8);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn an_operator_creates_nothing() {
    let mut db = Database::new();
    let options = format!("url = '{}'", db.url);
    let error = open_with(&options, "orders", Access::Operator).err().unwrap();
    assert!(error.to_string().contains("no job store"), "{error}");
    assert_eq!(db.number(OBJECTS), 0);

    open(&db.url).insert(&jobs(0..1), deadline()).unwrap();
    let mut operator = open_with(&options, "orders", Access::Operator).unwrap();
    assert_eq!(operator.delete(&[id(0)], deadline()), Ok(1));
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_newer_schema_is_refused_untouched() {
    let mut db = Database::new();
    db.run("CREATE TABLE brimful_schema (version integer); INSERT INTO brimful_schema VALUES (3)");
    assert_refused(&db.url, "upgrade the plugin");
    assert_eq!(db.number(OBJECTS), 1);
    assert_eq!(db.number("SELECT sum(version) FROM brimful_schema"), 3);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn another_programs_table_is_refused_untouched() {
    let mut db = Database::new();
    db.run("CREATE TABLE brimful_jobs (title text)");
    assert_refused(&db.url, "use another schema");
    assert_eq!(db.number(OBJECTS), 1);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn each_missing_privilege_is_reported_at_open() {
    let mut db = Database::new();
    let user = db.name.clone();
    let url = with_login(&db.url, &format!("{user}:secret"));
    db.run(&format!("CREATE ROLE {user} LOGIN PASSWORD 'secret'"));
    db.run("REVOKE CREATE ON SCHEMA public FROM PUBLIC");
    assert_refused(&url, "permission denied for schema");

    open(&db.url);
    db.run("REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA public FROM PUBLIC");
    let mut needs = vec!["SELECT ON brimful_schema".to_owned()];
    for table in ["brimful_jobs", "brimful_counts"] {
        needs.extend(["SELECT", "INSERT", "UPDATE", "DELETE"].map(|to| format!("{to} ON {table}")));
    }
    needs.push("EXECUTE ON ALL FUNCTIONS IN SCHEMA public".into());
    needs.iter().for_each(|need| db.run(&format!("GRANT {need} TO {user}")));
    for need in needs {
        db.run(&format!("REVOKE {need} FROM {user}"));
        assert_refused(&url, "permission denied");
        db.run(&format!("GRANT {need} TO {user}"));
    }

    let (mut store, mut batch) = (open(&url), turn(&[], 9));
    batch.insert = jobs(0..2);
    let claimed = store.exchange(&batch, deadline()).unwrap().claimed;
    store.exchange(&turn(&claimed[..1], 9), deadline()).unwrap();
    assert_eq!(store.gauge(deadline()).unwrap().pending, 1);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_pool_does_not_start_on_a_read_only_server() {
    let mut db = Database::new();
    open(&db.url);
    db.set_default("default_transaction_read_only = on");
    assert!(try_open(&db.url).err().unwrap().to_string().contains("takes writes"));
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn new_tables_are_private_whatever_the_default_privileges() {
    let mut db = Database::new();
    let role = db.name.clone();
    db.run(&format!(
        "CREATE ROLE {role}; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {role}, PUBLIC"
    ));
    let reachable = format!(
        "SELECT count(*) FROM pg_tables WHERE schemaname = 'public' AND has_table_privilege(
             '{role}', schemaname || '.' || tablename, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')"
    );
    open(&db.url);
    assert_eq!(db.number(&reachable), 0);

    db.run(&format!("GRANT SELECT ON brimful_jobs TO {role}"));
    open(&db.url);
    assert_eq!(db.number(&reachable), 1, "a later grant is kept");
}
