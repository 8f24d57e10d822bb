//! Jobs, with no store and with the real ones.

mod claims;
mod controls;
mod crashes;
mod failing_stores;
mod fairness;
mod payloads;
mod random_faults;
mod stopping;
mod stores;

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use brimful::store::JobState;
use brimful::{Cause, Job, JobError, JobId, Placement, Pool};
use brimful_tests::built::{pool, with_plugin_files};
use brimful_tests::gate::{Gate, PATIENCE, assert_sums, eventually};
use serde::{Deserialize, Serialize};

use crate::support::{Numbered, Site, assert_mentions};

const SMALL: &str = "core_threads = 1\nqueue_capacity = 1\n";

/// Registers a handler that reports each attempt, and then does what `outcome` does.
pub(crate) fn attempts(
    pool: &Pool,
    outcome: impl Fn(u64, u32) -> Result<(), JobError> + Send + Sync + 'static,
) -> Receiver<(u64, u32, JobId)> {
    let (report, reports) = mpsc::channel();
    let registered = pool.register_job(move |job: &Numbered, cx| {
        let _ = report.send((job.0, cx.attempt(), cx.id()));
        outcome(job.0, cx.attempt())
    });
    registered.unwrap();
    reports
}

#[track_caller]
pub(crate) fn next<T>(reports: &Receiver<T>) -> T {
    reports.recv_timeout(PATIENCE).unwrap()
}

#[track_caller]
pub(crate) fn stored(pool: &Pool, number: u64) -> JobId {
    match pool.dispatch(Numbered(number)).unwrap() {
        Placement::Stored(id) => id,
        other => panic!("{other:?}"),
    }
}

#[test]
fn with_no_store_a_job_runs_once() {
    let pool = pool("");
    assert_eq!(pool.dispatch(Numbered(1)).unwrap_err().cause(), &Cause::UnknownKind);
    let reports = attempts(&pool, |number, _| if number == 1 { Ok(()) } else { Err("no".into()) });
    assert!(pool.register_job(|_: &Numbered, _| Ok(())).is_err());
    assert_eq!(pool.dispatch(Numbered(1)).unwrap(), Placement::Accepted);
    futures_lite::future::block_on(pool.dispatch_async(Numbered(2))).unwrap();
    pool.close().unwrap();
    let stats = assert_sums(&pool, 3);
    assert_eq!((reports.try_iter().count(), stats.completed, stats.failed), (2, 1, 1));
}

#[test]
fn a_handler_reaches_its_pool_without_keeping_it_open() {
    let (pool, (report, reports)) = (pool(""), mpsc::channel());
    let registered = pool.register_job(move |job: &Numbered, cx| match job.0 {
        0 => Ok(report.send(cx.pool().name().to_owned())?),
        more => Ok(cx.pool().dispatch(Numbered(more - 1)).map(drop)?),
    });
    registered.unwrap();
    pool.dispatch(Numbered(5)).unwrap();
    assert_eq!(next(&reports), "test");
    drop(pool);
    assert_eq!(reports.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
}

#[test]
fn overflow_is_stored_and_runs_when_there_is_room() {
    let site = Site::persisting("overflow", SMALL);
    let pool = site.jobs_pool();
    let (reports, gate) = (attempts(&pool, |_, _| Ok(())), Gate::fill(&pool));
    let ids: Vec<_> = (0..50).map(|number| (number, 1, stored(&pool, number))).collect();
    eventually(|| pool.stats().backlog.is_some_and(|backlog| backlog.pending == 50));
    assert_eq!(site.path("jobs.db").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    gate.open();
    assert_eq!(ids.iter().map(|_| next(&reports)).collect::<Vec<_>>(), ids);
    pool.close().unwrap();
    let stats = assert_sums(&pool, 52);
    assert_eq!((stats.stored, stats.replayed, site.stored().len()), (50, 50, 0));
}

#[test]
fn a_job_that_fits_is_never_serialised() {
    #[derive(Deserialize)]
    struct Unwritable;
    impl Serialize for Unwritable {
        fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            panic!("serialised");
        }
    }
    impl Job for Unwritable {
        const KIND: &str = "unwritable";
    }
    let site = Site::persisting("overflow", SMALL);
    let pool = site.jobs_pool();
    pool.register_job(|_: &Unwritable, _| Ok(())).unwrap();
    let _gate = Gate::hold(&pool);
    assert_eq!(pool.dispatch(Unwritable).unwrap(), Placement::Accepted);
    assert_eq!(
        pool.dispatch(Unwritable).unwrap_err().cause(),
        &Cause::Unserialisable("serialised".into())
    );
}

#[test]
fn what_cannot_be_stored_comes_back_with_the_cause() {
    #[derive(Serialize, Deserialize)]
    struct Data(String, f64);
    impl Job for Data {
        const KIND: &str = "data";
    }
    let site = Site::persisting("overflow", SMALL);
    let config = std::fs::read_to_string(site.config()).unwrap();
    site.configure(&config.replace("'jobs.db'", "'jobs.db', max_jobs = 1"));
    let pool = site.jobs_pool();
    pool.register_job(|_: &Data, _| Ok(())).unwrap();
    let _gate = Gate::fill(&pool);
    let cause = |job| pool.dispatch(job).unwrap_err().cause().clone();

    assert_eq!(pool.execute(|| ()).unwrap_err().cause(), &Cause::NotAJob);
    assert_eq!(pool.dispatch(Numbered(7)).unwrap_err().into_task(), Numbered(7));
    assert_eq!(cause(Data("x".repeat(16 << 20), 0.0)), Cause::TooLarge);
    assert!(matches!(cause(Data(String::new(), f64::NAN)), Cause::Unserialisable(_)));
    assert!(matches!(pool.dispatch(Data(String::new(), 0.0)), Ok(Placement::Stored(_))));
    let full = cause(Data(String::new(), 0.0));
    assert!(matches!(full, Cause::Store(e) if e.kind() == brimful::store::StoreErrorKind::Full));
    assert_eq!(assert_sums(&pool, 8).store_errors, 1);
}

#[test]
fn a_store_needs_a_mode_and_a_path_that_can_be_written() {
    let site = Site::persisting("all", "");
    let config = std::fs::read_to_string(site.config()).unwrap();
    site.configure(&config.replace("store_jobs = 'all'", ""));
    assert_mentions(&site.load_error(), &["store_jobs", "\"overflow\""]);
    site.configure(&config.replace("jobs.db", "brimful.toml/jobs.db"));
    assert_mentions(&site.load_error(), &["pools.jobs.policy", "cannot open its store", "jobs.db"]);
}

#[test]
fn a_failing_job_is_retried_under_one_id_until_it_succeeds_or_is_dead() {
    let site = Site::persisting("overflow", "retry = { attempts = 3, backoff = '1ms' }");
    let pool = site.jobs_pool();
    let reports = attempts(&pool, |number, attempt| match (number, attempt) {
        (1, 3) => Ok(()),
        (1 | 2, 1) => panic!("at first"),
        (3, _) => Err(JobError::permanent("hopeless")),
        _ => Err(std::io::Error::other("again").into()),
    });
    (1..=3).for_each(|number| _ = pool.dispatch(Numbered(number)).unwrap());
    let seen: BTreeSet<_> = (0..7).map(|_| next(&reports)).collect();
    pool.close().unwrap();
    let tries: Vec<_> = seen.iter().map(|&(number, attempt, _)| (number, attempt)).collect();
    assert_eq!(tries, [(1, 1), (1, 2), (1, 3), (2, 1), (2, 2), (2, 3), (3, 1)]);
    assert_eq!(seen.iter().map(|(.., id)| id).collect::<BTreeSet<_>>().len(), 3);

    let dead = site
        .stored()
        .into_iter()
        .map(|job| (job.state, job.rest.attempts, job.rest.error.unwrap()));
    let expected =
        [(JobState::Dead, 1, "hopeless".to_owned()), (JobState::Dead, 3, "again".to_owned())];
    assert_eq!(dead.collect::<BTreeSet<_>>(), expected.into());
    let stats = assert_sums(&pool, 3);
    assert_eq!((stats.completed, stats.panicked, stats.failed, stats.replayed), (1, 2, 4, 4));
}

#[test]
fn evicted_expired_and_still_queued_jobs_are_stored_at_no_cost_in_attempts() {
    let config = |keys: &str| {
        let chain = "['discard-oldest', { name = 'persist', path = 'jobs.db' }]";
        with_plugin_files(&format!(
            "[pools.jobs]\n{SMALL}store_jobs = 'overflow'\npolicy = {chain}\n{keys}"
        ))
    };
    for (keys, reasons) in
        [("", &["evicted", "shutdown"][..]), ("queue_timeout = '1ms'", &["expired"])]
    {
        let site = Site::new(&config(""));
        let pools = site.load();
        let pool = pools.get("jobs").unwrap();
        let (reports, gate) = (attempts(&pool, |_, _| Ok(())), Gate::hold(&pool));
        site.configure(&config(keys));
        pools.reload().unwrap();
        (0..reasons.len()).for_each(|number| _ = pool.dispatch(Numbered(number as u64)).unwrap());
        eventually(|| site.stored().first().is_some_and(|job| job.rest.reason == reasons[0]));
        pool.shutdown();
        gate.open();
        pool.close().unwrap();
        let left: Vec<_> = site.stored().into_iter().map(|job| job.rest).collect();
        assert_eq!((left.len(), reports.try_iter().count()), (reasons.len(), 0));
        assert!(left.iter().all(|rest| rest.attempts == 0), "{left:?}");
        assert!(!keys.is_empty() || left.iter().map(|rest| &rest.reason).eq(reasons), "{left:?}");
    }
}

#[test]
fn a_shutdown_with_a_full_queue_stores_the_jobs_and_runs_the_closures() {
    let site = Site::persisting("overflow", "core_threads = 1\nqueue_capacity = 6000");
    let pool = site.jobs_pool();
    let (reports, gate) = (attempts(&pool, |_, _| Ok(())), Gate::hold(&pool));
    let closure = pool.submit(|| 7).unwrap();
    (1..6000).for_each(|number| {
        assert_eq!(pool.dispatch(Numbered(number)).unwrap(), Placement::Accepted)
    });
    pool.shutdown();
    eventually(|| site.stored().len() == 5999);
    gate.open();
    pool.close().unwrap();
    assert_eq!((closure.join(), reports.try_iter().count()), (Ok(7), 0));
    assert_eq!(assert_sums(&pool, 6001).returned, 5999);

    let restarted = site.jobs_pool();
    let reports = attempts(&restarted, |_, _| Ok(()));
    assert!((1..6000).map(|_| next(&reports).0).collect::<BTreeSet<_>>().into_iter().eq(1..6000));
}

#[test]
fn with_all_every_job_is_written_first_and_runs_once() {
    let site = Site::persisting("all", "core_threads = 2\nqueue_capacity = 8");
    let pool = site.jobs_pool();
    let reports = attempts(&pool, |_, _| Ok(()));
    let ids: BTreeSet<_> = thread::scope(|scope| {
        let pool = &pool;
        let submit = |from: u64| {
            scope.spawn(move || (from..from + 50).map(|n| stored(pool, n)).collect::<Vec<_>>())
        };
        [0, 50, 100, 150].map(submit).into_iter().flat_map(|it| it.join().unwrap()).collect()
    });
    assert_eq!((0..200).map(|_| next(&reports).2).collect::<BTreeSet<_>>(), ids);
    pool.close().unwrap();
    assert_eq!((reports.try_iter().count(), assert_sums(&pool, 200).completed), (0, 200));
    assert_eq!(pool.dispatch(Numbered(0)).unwrap_err().cause(), &Cause::ShutDown);
}

#[test]
fn a_job_that_outlasts_its_lease_is_renewed_even_through_shutdown() {
    let site = Site::persisting("all", "lease = '2s'");
    let (pool, peer) = (site.jobs_pool(), site.jobs_pool());
    let gate = Gate::default();
    let wait = gate.task();
    let reports = attempts(&pool, move |_, _| {
        wait();
        Ok(())
    });
    stored(&pool, 1);
    next(&reports);
    let peer_reports = attempts(&peer, |_, _| Ok(()));
    pool.shutdown();
    eventually(|| site.stored()[0].age.as_secs() >= 3);
    assert_eq!((site.stored()[0].state, peer_reports.try_iter().count()), (JobState::Running, 0));
    gate.open();
    pool.close().unwrap();
    assert_eq!((site.stored().len(), reports.try_iter().count()), (0, 0));
}

#[test]
fn a_peer_leaves_kinds_alone_that_it_has_no_handler_for() {
    #[derive(Serialize, Deserialize)]
    struct Other;
    impl Job for Other {
        const KIND: &str = "other";
    }
    let site = Site::persisting("overflow", SMALL);
    let (busy, peer) = (site.jobs_pool(), site.jobs_pool());
    busy.register_job(|_: &Other, _| Ok(())).unwrap();
    let _own_reports = attempts(&busy, |_, _| Ok(()));
    let _gate = Gate::fill(&busy);
    busy.dispatch(Other).unwrap();
    let id = stored(&busy, 1);
    assert_eq!(next(&attempts(&peer, |_, _| Ok(()))), (1, 1, id));
    peer.close().unwrap();
    let left = site.stored().into_iter().map(|job| (job.kind, job.state, job.rest.attempts));
    assert_eq!(left.collect::<Vec<_>>(), [("other".to_owned(), JobState::Ready, 0)]);
}

#[test]
fn fresh_work_cannot_starve_the_backlog() {
    let site = Site::persisting("overflow", "core_threads = 1\nqueue_capacity = 4");
    let pool = site.jobs_pool();
    let (reports, gate) = (attempts(&pool, |_, _| Ok(())), Gate::fill(&pool));
    (0..20).for_each(|number| _ = stored(&pool, number));
    gate.open();
    let mut ran = 0;
    while ran < 20 {
        let _ = pool.execute(thread::yield_now);
        ran += reports.try_iter().count();
    }
    assert_eq!(pool.stats().replayed, 20);
}

#[test]
fn polling_an_empty_store_takes_no_place() {
    let site = Site::persisting("overflow", "core_threads = 1\nqueue_capacity = 0");
    let pool = site.jobs_pool();
    let _reports = attempts(&pool, |_, _| Ok(()));
    assert!((0..30_000).all(|_| pool.submit(|| ()).is_ok_and(|handle| handle.join().is_ok())));
}

#[test]
fn the_journal_saves_overflow_and_failures_and_replays_nothing() {
    let keys = format!("[pools.jobs]\n{SMALL}policy = {{ name = 'journal', path = 'jobs.jsonl' }}");
    let site = Site::new(&with_plugin_files(&keys));
    let pool = site.jobs_pool();
    let (reports, gate) = (attempts(&pool, |_, _| Err("no luck".into())), Gate::hold(&pool));
    pool.dispatch(Numbered(1)).unwrap();
    let id = stored(&pool, 2);
    pool.shutdown();
    gate.open();
    pool.close().unwrap();
    let text = std::fs::read_to_string(site.path("jobs.jsonl")).unwrap();
    assert_mentions(&text, &[&id.to_string(), "no luck"]);
    assert_eq!((text.lines().count(), reports.try_iter().count()), (2, 1));
}
