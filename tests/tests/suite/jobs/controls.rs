//! Delays, unique keys, snoozing, timeouts and waiting until there is nothing to do.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use brimful::store::JobState;
use brimful::{Cause, Job, JobContext, JobError, Placement};
use brimful_tests::built::pool;
use brimful_tests::child::in_own_process;
use brimful_tests::gate::{Gate, assert_sums, eventually};
use brimful_tests::scripted::{Act, Scripted};
use futures_lite::future::block_on;

use super::stores::{Backend, on_both_stores, script};
use super::{attempts, next};
use crate::support::{Log, Numbered, Polled, assert_mentions};

on_both_stores![
    a_delayed_job_is_stored_at_once_and_is_not_backlog,
    a_key_is_held_until_its_job_has_succeeded,
    of_64_callers_in_3_processes_one_stores_its_key,
    an_operator_is_told_that_a_dead_jobs_key_is_taken,
    a_snooze_costs_no_attempt,
    a_job_that_times_out_is_released_and_not_started_again_here,
    a_job_that_is_locked_by_its_stuck_handler_holds_up_no_other,
    a_death_is_logged_with_the_jobs_id_kind_and_error,
    waiting_until_idle_includes_the_jobs_that_are_due,
];

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Debug, serde::Serialize, serde::Deserialize)]
struct Keyed(String);

impl Job for Keyed {
    const KIND: &str = "keyed";

    fn unique_key(&self) -> Option<String> {
        Some(self.0.clone())
    }
}

fn keyed(key: &str) -> Keyed {
    Keyed(key.into())
}

#[track_caller]
fn id_of(placement: Placement) -> brimful::JobId {
    match placement {
        Placement::Stored(id) => id,
        other => panic!("{other:?}"),
    }
}

fn a_delayed_job_is_stored_at_once_and_is_not_backlog(backend: Backend) {
    let site = backend.site("overflow", "");
    let pool = site.jobs_pool();
    let reports = attempts(&pool, |_, _| Ok(()));
    pool.dispatch_after(Duration::MAX, Numbered(1)).unwrap();
    block_on(pool.dispatch_after_async(HOUR, Numbered(2))).unwrap();
    let soon = id_of(pool.dispatch_after(Duration::from_millis(30), Numbered(3)).unwrap());
    assert_eq!(next(&reports), (3, 1, soon));
    eventually(|| pool.stats().backlog.is_some_and(|backlog| backlog.pending == 2));
    let backlog = pool.stats().backlog.unwrap();
    assert_eq!(backlog.delayed, 2);
    assert_eq!(backlog.longest_wait, Some(Duration::ZERO));
    assert_eq!(site.stored_as(JobState::Delayed).len(), 2);
    assert_sums(&pool, 3);
}

#[test]
fn without_a_store_a_delay_or_a_key_is_refused_and_a_snooze_is_a_failure() {
    let pool = pool("");
    let _reports = attempts(&pool, |_, _| Err(JobError::retry_after(HOUR)));
    pool.register_job(|_: &Keyed, _| Ok(())).unwrap();
    let delayed = pool.dispatch_after(HOUR, Numbered(1)).unwrap_err();
    assert_eq!(delayed.cause(), &Cause::NeedsStore);
    assert_mentions(&delayed.to_string(), &["persist"]);
    assert_eq!(pool.dispatch(keyed("a")).unwrap_err().cause(), &Cause::NeedsStore);
    pool.dispatch(Numbered(2)).unwrap();
    pool.close().unwrap();
    assert_eq!(assert_sums(&pool, 3).failed, 1);
}

fn a_key_is_held_until_its_job_has_succeeded(backend: Backend) {
    let site = backend.site("overflow", "core_threads = 4");
    let (pool, gate) = (site.jobs_pool(), Gate::default());
    let wait = gate.task();
    pool.register_job(move |_: &Keyed, _| {
        wait();
        Ok(())
    })
    .unwrap();
    let first = id_of(pool.dispatch(keyed("a")).unwrap());
    gate.await_arrivals(1);
    assert_eq!(pool.dispatch(keyed("a")).unwrap(), Placement::Duplicate(first));
    assert_eq!(pool.dispatch_after(HOUR, keyed("a")).unwrap(), Placement::Duplicate(first));
    id_of(pool.dispatch(keyed("b")).unwrap());
    id_of(pool.for_tenant("other").dispatch(keyed("a")).unwrap());
    let too_long = pool.dispatch(keyed(&"k".repeat(513))).unwrap_err();
    assert_mentions(&too_long.to_string(), &["unique key", "512"]);

    gate.open();
    pool.wait_idle().unwrap();
    assert_ne!(id_of(pool.dispatch(keyed("a")).unwrap()), first);
    pool.wait_idle().unwrap();
    assert_eq!(assert_sums(&pool, 7).duplicates, 2);
}

fn of_64_callers_in_3_processes_one_stores_its_key(backend: Backend) {
    let site = backend.site("all", "core_threads = 1");
    // Each process hangs on one of these, so that the job with the key stays in the store.
    site.seed((100..103).map(|number| Scripted::new(number, Act::HangOnce)));
    let runners = [(); 3].map(|()| site.scripted_runner());
    runners.iter().for_each(|runner| _ = runner.hear("started ", 1));
    (0..64).for_each(|caller| runners[caller % 3].say(&script([(caller as u64, Act::Unique)])));

    let heard = |what| Vec::from_iter(runners.iter().flat_map(|runner| runner.heard(what)));
    eventually(|| heard("stored ").len() + heard("duplicate ").len() == 64);
    assert_eq!(heard("stored ").len(), 1);
    let lines = [heard("stored "), heard("duplicate ")].concat();
    let ids: BTreeSet<_> = lines.iter().map(|line| line.split_once(' ').unwrap().1).collect();
    assert_eq!(ids.len(), 1, "the duplicates name other jobs: {ids:?}");
}

fn an_operator_is_told_that_a_dead_jobs_key_is_taken(backend: Backend) {
    let site = backend.site("all", "");
    let pool = site.jobs_pool().labelled("mail").for_tenant("acme");
    pool.register_job(|_: &Keyed, _| Err(JobError::permanent("no"))).unwrap();
    let dead = id_of(pool.dispatch(keyed("order-7")).unwrap());
    pool.wait_idle().unwrap();
    let holder = id_of(pool.dispatch_after(HOUR, keyed("order-7")).unwrap());

    let retried = site.cli("jobs retry brimful.toml --state dead").exits(0);
    assert_mentions(&retried.out(), &["0 retried", "1 skipped"]);
    assert_mentions(&retried.err(), &[&dead.to_string(), &holder.to_string()]);
    let listed = site.cli("jobs list brimful.toml --state delayed").exits(0).out();
    assert_mentions(&listed, &["delayed", "in 60.0min", "mail", "acme", "order-7"]);
    let shown = site.cli(&format!("jobs show brimful.toml {dead} --json")).exits(0).json();
    assert_eq!(shown["key_holder"], holder.to_string());
    assert_eq!(shown["tenant"], "acme");
}

fn a_snooze_costs_no_attempt(backend: Backend) {
    let site = backend.site("overflow", "retry = { attempts = 1 }");
    let (pool, runs) = (site.jobs_pool(), AtomicU32::new(0));
    let reports = attempts(&pool, move |_, _| match runs.fetch_add(1, SeqCst) {
        0..3 => Err(JobError::retry_after(Duration::from_millis(1))),
        _ => Err(JobError::retry_after(HOUR)),
    });
    pool.dispatch(Numbered(1)).unwrap();
    let first = next(&reports);
    assert_eq!([next(&reports), next(&reports), next(&reports)], [first; 3]);
    pool.close().unwrap();
    let rest = site.stored().remove(0).rest;
    assert_eq!(rest.attempts, 0);
    assert_eq!(rest.reason, "snoozed");
    assert!(rest.due_in > Some(HOUR / 2), "{rest:?}");
}

fn a_job_that_times_out_is_released_and_not_started_again_here(backend: Backend) {
    for mode in ["overflow", "all"] {
        let keys = "core_threads = 2\njob_timeout = '50ms'\nretry = { backoff = '1ms' }";
        let site = backend.site(mode, keys);
        let (pool, peer, gate) = (site.jobs_pool(), site.jobs_pool(), Gate::default());
        let wait = gate.task();
        let reports = attempts(&pool, move |_, _| {
            eventually(brimful::is_cancelled);
            wait();
            Ok(())
        });
        pool.dispatch(Numbered(1)).unwrap();
        let (_, _, id) = next(&reports);
        // It has a free thread, so it claims the job again, and has to put it off.
        eventually(|| site.stored().first().is_some_and(|job| job.rest.reason == "still-running"));
        assert_mentions(&site.stored()[0].rest.error.clone().unwrap(), &["job_timeout"]);

        let peer_reports = attempts(&peer, |_, _| Err(JobError::permanent("no")));
        assert_eq!(next(&peer_reports), (1, 2, id), "with {mode}");
        gate.open();
        pool.close().unwrap();
        peer.close().unwrap();
        assert_eq!(reports.try_iter().count(), 0, "with {mode}");
        assert_eq!(site.stored_as(JobState::Dead).len(), 1, "its late success was not ignored");
        assert_eq!(pool.stats().completed, 0);
    }
}

#[test]
fn without_a_store_a_timeout_still_cancels_the_handler_and_fails_the_job() {
    let pool = pool("job_timeout = '1ms'");
    let _reports = attempts(&pool, |_, _| {
        eventually(brimful::is_cancelled);
        Ok(())
    });
    pool.dispatch(Numbered(1)).unwrap();
    pool.wait_idle().unwrap();
    assert_eq!(assert_sums(&pool, 1).failed, 1);
}

fn waiting_until_idle_includes_the_jobs_that_are_due(backend: Backend) {
    let site = backend.site("overflow", "core_threads = 2\nqueue_capacity = 4");
    site.seed((0..100).map(Numbered));
    site.seed([keyed("of a kind that has no handler here")]);
    let (pool, gate) = (site.jobs_pool(), Gate::default());
    let wait = gate.task();
    let reports = attempts(&pool, move |_, _| {
        wait();
        Ok(())
    });
    pool.dispatch_after(HOUR, Numbered(100)).unwrap();
    let idle = Polled::pending(pool.wait_idle_async());
    gate.open();
    idle.finish().unwrap();
    assert_eq!(reports.try_iter().count(), 100);
    assert_eq!(site.stored().len(), 2);
}

#[test]
fn a_handler_can_be_called_without_a_dispatch() {
    fn handle(job: &Numbered, cx: &JobContext<'_>) -> Result<(), JobError> {
        cx.pool().dispatch(Numbered(job.0 + u64::from(cx.attempt())))?;
        Err(JobError::permanent(format!("{:?} {}", cx.tenant(), cx.id())))
    }
    let pool = pool("").for_tenant("acme");
    let reports = attempts(&pool, |_, _| Ok(()));
    let cx = JobContext::for_test(&pool).with_attempt(3);
    let error = handle(&Numbered(10), &cx).unwrap_err();
    assert_eq!(error.to_string(), format!("Some(\"acme\") {}", cx.id()));
    assert_eq!(next(&reports).0, 13);
}

fn a_job_that_is_locked_by_its_stuck_handler_holds_up_no_other(backend: Backend) {
    #[derive(Debug, serde::Serialize, serde::Deserialize)]
    struct Guarded(std::sync::Mutex<u8>);
    impl Job for Guarded {
        const KIND: &str = "guarded";
    }
    let site = backend.site("overflow", "job_timeout = '50ms'\nretry = { attempts = 1 }");
    let (pool, gate) = (site.jobs_pool(), Gate::default());
    let wait = gate.task();
    let registered = pool.register_job(move |job: &Guarded, _| {
        let _locked = job.0.lock();
        wait();
        Ok(())
    });
    registered.unwrap();
    let _reports = attempts(&pool, |_, _| Ok(()));
    pool.dispatch(Guarded(0.into())).unwrap();
    eventually(|| pool.stats().jobs_died == 1);
    id_of(pool.dispatch_after(HOUR, Numbered(1)).unwrap());
    gate.open();
    pool.close().unwrap();
    assert_eq!(site.stored_as(JobState::Dead)[0].rest.reason, "timed-out");
}

fn a_death_is_logged_with_the_jobs_id_kind_and_error(backend: Backend) {
    in_own_process(|| {
        let (log, site) = (Log::install(), backend.site("all", ""));
        let pool = site.jobs_pool();
        let _reports = attempts(&pool, |_, _| Err(JobError::permanent("no\x1b[2J paper")));
        let first = id_of(pool.dispatch(Numbered(0)).unwrap());
        pool.wait_idle().unwrap();
        (1..50).for_each(|number| _ = pool.dispatch(Numbered(number)).unwrap());
        pool.wait_idle().unwrap();
        let text = log.text();
        assert_mentions(&text, &[&format!("job {first} of kind `numbered` is dead"), "paper"]);
        assert!(text.lines().count() < 10 && !text.contains('\x1b'), "{text}");
    });
}

#[test]
fn a_label_that_could_not_be_stored_is_refused_even_if_the_job_fits() {
    let site = Backend::Sqlite.site("overflow", "");
    let pool = site.jobs_pool().labelled("l".repeat(513));
    let _reports = attempts(&pool, |_, _| Ok(()));
    assert_eq!(pool.dispatch(Numbered(1)).unwrap_err().cause(), &Cause::NameTooLong("label"));
}
