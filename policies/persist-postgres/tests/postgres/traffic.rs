//! Clocks, locks and the work that a call makes for the server.

use brimful_core::store::JobState;

use super::*;

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn the_servers_clock_decides() {
    let mut db = Database::new();
    // These shadow the real clock, and put the server a day ahead of this machine.
    for clock in ["clock_timestamp", "statement_timestamp"] {
        db.run(&format!(
            "CREATE FUNCTION public.{clock}() RETURNS timestamptz LANGUAGE sql
             AS $$ SELECT pg_catalog.{clock}() + interval '1 day' $$"
        ));
    }
    db.set_default("search_path = public, pg_catalog");
    let mut store = open(&db.url);
    store.insert(&jobs(0..1), deadline()).unwrap();
    assert_eq!(store.exchange(&turn(&[], 9), deadline()).unwrap().claimed.len(), 1);

    assert_eq!(db.number("SELECT count(*) FROM brimful_jobs WHERE wakes_at > now() + '1 day'"), 1);
    let job = store.show(id(0), deadline()).unwrap().unwrap();
    assert_eq!(job.state, JobState::Running);
    assert!(job.rest.due_in.unwrap() <= Duration::from_secs(3600) && !job.age.is_zero());
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn idle_polls_and_gauges_start_no_write() {
    let mut db = Database::alone();
    let mut store = open(&db.url);
    store.insert(&jobs(0..2), deadline()).unwrap();
    store.exchange(&turn(&[], 9), deadline()).unwrap();

    store.gauge(deadline()).unwrap();

    let before = db.number("SELECT txid_current()");
    for _ in 0..100 {
        assert_eq!(store.exchange(&turn(&[], 9), deadline()).unwrap().claimed, []);
        assert_eq!(store.gauge(deadline()).unwrap().pending, 2);
    }
    // Autovacuum may take a few transaction ids of its own.
    assert!(db.number("SELECT txid_current()") - before < 50);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_stalled_peer_holds_nobody_up_and_its_job_is_not_missed() {
    let mut db = Database::new();
    let (mut store, mut peer, mut gate) = (open(&db.url), open(&db.url), db.connect());
    store.insert(&jobs(5..6), deadline()).unwrap();
    db.at_commit("IF NEW.payload = '0' THEN PERFORM pg_advisory_xact_lock(1); END IF");
    gate.batch_execute("SELECT pg_advisory_lock(1)").unwrap();

    thread::scope(|scope| {
        scope.spawn(|| peer.insert(&jobs(0..1), deadline()).unwrap());
        // The peer holds the pool's only row of counts, and its job falls below any floor.
        let stalled = "wait_event = 'advisory' AND xact_start < now() - interval '1.5 s'";
        eventually(|| (db.connections(stalled) == 1).then_some(()));
        store.insert(&jobs(6..7), deadline()).unwrap();
        let claimed = store.exchange(&turn(&[], 9), deadline()).unwrap().claimed;
        store.exchange(&turn(&claimed, 9), deadline()).unwrap();
        assert_eq!(store.gauge(deadline()).unwrap().pending, 0);
        drop(gate);
    });

    let gauge = store.gauge(deadline()).unwrap();
    assert!(gauge.pending == 1 && gauge.oldest > Duration::from_secs(1), "{gauge:?}");
    assert_eq!(db.number("SELECT count(*) FROM brimful_counts"), 1);
    let late = eventually(|| store.exchange(&turn(&[], 9), deadline()).unwrap().claimed.pop());
    assert_eq!(late.id, id(0));
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn instances_that_fight_over_the_same_jobs_do_not_deadlock() {
    let mut db = Database::new();
    thread::scope(|scope| {
        for (n, mut store) in [0, 1, 2, 3].map(|n| (n, open(&db.url))) {
            scope.spawn(move || {
                let mut claimed = Vec::new();
                store.insert(&jobs(0..40), deadline()).unwrap();
                for round in 0..100 {
                    // Leases lapse at once and share a token, so all reach for the same rows.
                    claimed.reverse();
                    let mut batch = turn(&claimed, 15);
                    batch.lease = Duration::ZERO;
                    batch.renew = batch.settle.iter().map(|job| job.lease).collect();
                    batch.settle.truncate(5);
                    batch.settle.iter_mut().for_each(|job| job.rest = Some(Rest::new("failed")));
                    batch.insert = jobs(n * 5..n * 5 + 20);
                    claimed = store.exchange(&batch, deadline()).unwrap().claimed;
                    store.retry(&[id(39 - round % 40), id(round % 40)], deadline()).unwrap();
                    assert_eq!(store.gauge(deadline()).unwrap().pending, 40);
                }
            });
        }
    });
    assert_eq!(db.number("SELECT count(*) FROM brimful_jobs"), 40);
}
