//! A synchronous standby that is gone.

use super::*;

const WAITING: &str = "wait_event = 'SyncRep'";

/// Makes every commit on the server wait, until it is dropped.
struct AbsentStandby(postgres::Client);

impl AbsentStandby {
    fn of(db: &Database) -> Self {
        let mut standby = Self(db.connect());
        standby.name("gone");
        // The checkpointer tells the backends of the change, and reads it before it does this.
        standby.0.batch_execute("CHECKPOINT").unwrap();
        standby
    }

    fn name(&mut self, name: &str) {
        let set = format!("ALTER SYSTEM SET synchronous_standby_names = '{name}'");
        self.0.batch_execute(&set).unwrap();
        self.0.batch_execute("SELECT pg_reload_conf()").unwrap();
        eventually(|| {
            let row = self.0.query_one("SHOW synchronous_standby_names", &[]).unwrap();
            (row.get::<_, &str>(0) == name).then_some(())
        });
    }
}

impl Drop for AbsentStandby {
    fn drop(&mut self) {
        self.name("");
    }
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn commits_that_cannot_finish_do_not_pile_up() {
    let mut db = Database::alone();
    let mut stores = [open(&db.url), open(&db.pooled_url())];
    let standby = AbsentStandby::of(&db);
    for (n, store) in (0..).zip(&mut stores) {
        assert_eq!(store.insert(&jobs(n..n + 1), soon()).unwrap_err().kind(), Kind::Uncertain);
        for other in n * 10 + 10..n * 10 + 15 {
            eventually(|| {
                let error = store.insert(&jobs(other..other + 1), soon()).unwrap_err();
                error.to_string().contains("an earlier commit").then_some(())
            });
        }
    }
    assert_eq!(db.connections(WAITING), 2);

    drop(standby);
    for (n, store) in (0..).zip(&mut stores) {
        eventually(|| store.insert(&jobs(n..n + 1), deadline()).ok());
    }
    assert_eq!(db.number("SELECT count(*) FROM brimful_jobs"), 2);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_job_that_is_not_replicated_is_never_reported_as_stored() {
    let mut db = Database::alone();
    let mut store = open(&db.url);
    let _standby = AbsentStandby::of(&db);
    // The second insert finds the row that the first left, and has to wait all the same.
    for _ in 0..2 {
        let error = thread::scope(|scope| {
            let insert = scope.spawn(|| store.insert(&jobs(0..1), deadline()));
            eventually(|| (db.connections(WAITING) == 1).then_some(()));
            db.run(&format!("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE {WAITING}"));
            insert.join().unwrap().unwrap_err()
        });
        assert!(
            error.kind() == Kind::Uncertain && error.to_string().contains("standby"),
            "{error}"
        );
    }
}
