//! The work that a call makes for the server, counted in pages rather than in time.

use brimful_core::store::Query;

use super::*;

const TURNS: u32 = 100;
const MANY: u32 = 30_000;

/// A store whose table is never vacuumed or analysed.
struct Meter(Database);

impl Meter {
    fn new() -> Self {
        let mut db = Database::alone();
        open(&db.url);
        db.run("ALTER TABLE brimful_jobs SET (autovacuum_enabled = off); CREATE TABLE gate ()");
        Self(db)
    }

    fn pages_for(&mut self, work: impl FnOnce(&mut dyn Store)) -> i64 {
        let before = self.pages();
        work(&mut *open(&self.0.url));
        self.pages() - before
    }

    /// A backend reports what it has read as it exits.
    fn pages(&mut self) -> i64 {
        let pages = "SELECT heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read
                     FROM pg_statio_user_tables WHERE relname = 'brimful_jobs'";
        eventually(|| (self.0.connections("true") == 0).then_some(()));

        // Before version 15, reports arrive late but in order, so a later one serves as a gate.
        let gate = "SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'gate'";
        let before = self.0.number(gate);
        self.0.connect().batch_execute("TABLE gate").unwrap();
        eventually(|| (self.0.number(gate) > before).then(|| self.0.number(pages)))
    }

    fn add(&mut self, numbers: Range<u32>, change: impl Fn(u32, &mut NewJob)) {
        let mut jobs = jobs(numbers.clone());
        numbers.zip(&mut jobs).for_each(|(n, job)| change(n, job));
        open(&self.0.url).insert(&jobs, deadline()).unwrap();
    }

    /// Stores and runs one job at a time. The tenant "capped" has no room.
    fn serve(&mut self, first: u32) -> i64 {
        self.pages_for(|store| {
            let mut claimed = Vec::new();
            for n in first..first + TURNS {
                let mut batch = turn(&claimed, 1);
                batch.insert = jobs(n..n + 1);
                batch.claim.as_mut().unwrap().room.tenants.insert("capped".into(), 0);
                claimed = store.exchange(&batch, deadline()).unwrap().claimed;
                assert_eq!(claimed.len(), 1);
                store.gauge(deadline()).unwrap();
            }
            store.exchange(&turn(&claimed, 0), deadline()).unwrap();
        })
    }
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn work_does_not_grow_with_the_jobs_that_wait_or_have_passed() {
    let mut meter = Meter::new();
    // From here on, the statistics say that the table is empty.
    meter.0.run("VACUUM ANALYZE brimful_jobs");
    let empty = meter.serve(0);
    let check = |meter: &mut Meter, first, beside: &str| {
        let pages = meter.serve(first);
        assert!(pages < 3 * empty, "{pages} pages beside {beside}, and {empty} alone");
    };

    meter.add(MANY..2 * MANY, |_, _| ());
    check(&mut meter, 1000, "ready jobs");
    meter.pages_for(|store| {
        let claimed = store.exchange(&turn(&[], u32::MAX), deadline()).unwrap().claimed;
        store.exchange(&turn(&claimed, 1), deadline()).unwrap();
        store.gauge(deadline()).unwrap();
    });
    check(&mut meter, 2000, "finished jobs");

    meter.add(2 * MANY..3 * MANY, |_, job| job.rest.due_in = Some(Duration::from_secs(3600)));
    check(&mut meter, 3000, "delayed jobs");
    meter.add(3 * MANY..4 * MANY, |_, job| job.tenant = Some("capped".into()));
    check(&mut meter, 4000, "a tenant with no room");
    meter.add(4 * MANY..5 * MANY, |n, job| job.tenant = Some((n % 10_000).to_string()));
    check(&mut meter, 5000, "many tenants");
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_page_is_listed_and_deleted_without_reading_the_other_jobs() {
    let mut meter = Meter::new();
    let delete_pages = |store: &mut dyn Store| {
        let mut query = Query::first(10);
        for _ in 0..10 {
            let page = store.list(&query, deadline()).unwrap();
            let ids: Vec<_> = page.iter().map(|job| job.id).collect();
            assert_eq!(store.delete(&ids, deadline()), Ok(10));
            query.after = ids.last().copied();
        }
    };
    meter.add(0..1000, |_, _| ());
    let few = meter.pages_for(delete_pages);
    meter.add(1000..MANY, |_, _| ());
    let many = meter.pages_for(delete_pages);
    assert!(many < 2 * few, "{many} pages among many jobs, and {few} among few");
}
