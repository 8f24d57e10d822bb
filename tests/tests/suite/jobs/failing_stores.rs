//! The engine, over a real SQLite store that fails on demand.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use brimful::store::{
    Ability, Access, Batch, Exchanged, Gauge, NewJob, Query, StoreErrorKind as Kind, StoredJob,
};
use brimful::{
    Cause, NoOptions, Overflow, Placement, PolicyError, Pool, RejectionPolicy, Setup, Storage,
    Store, StoreError, StoreJobs, Verdict,
};
use brimful_core::testing::Harness;
use brimful_tests::gate::{Gate, assert_sums, eventually};

use super::{attempts, next, stored};
use crate::support::{Numbered, Site, assert_mentions};

enum Fault {
    Before(Kind),
    /// The commit happens, and its answer is lost.
    After,
    Panic,
}

type Plan = Box<dyn FnMut(&Batch) -> Option<Fault> + Send>;

#[derive(Clone)]
struct Flaky {
    site: Arc<Site>,
    plan: Arc<Mutex<Plan>>,
    /// Whether it has no abilities, like a store that was built against brimful-core 1.0.
    is_released: bool,
}

struct FlakyStore(Box<dyn Store>, Flaky);

impl Flaky {
    fn new() -> Self {
        let plan = Arc::new(Mutex::new(Box::new(|_: &Batch| None) as Plan));
        Self { site: Site::new("").into(), plan, is_released: false }
    }

    /// A pool of one thread and `queue` places, whose chain goes on to `then`.
    fn pool(mode: StoreJobs, queue: usize, then: &str) -> (Self, Pool) {
        let flaky = Self::new();
        let builder = Pool::builder("jobs").core_threads(1).queue_capacity(queue).store_jobs(mode);
        (flaky.clone(), builder.policy_value(flaky).policy(then).build().unwrap())
    }

    fn fail(&self, plan: impl FnMut(&Batch) -> Option<Fault> + Send + 'static) {
        *self.plan.lock().unwrap() = Box::new(plan);
    }

    /// Gives the next exchanges that insert these faults.
    fn fail_inserts(&self, faults: impl Into<VecDeque<Fault>>) {
        let mut faults = faults.into();
        self.fail(move |batch| faults.pop_front_if(|_| !batch.insert.is_empty()));
    }

    fn real(&self) -> Box<dyn Store> {
        let options = format!("path = {:?}", self.site.path("jobs.db"));
        Harness::new(brimful_policy_persist::POLICY, &options)
            .unwrap()
            .open_store(Access::Pool)
            .unwrap()
    }

    fn jobs(&self) -> Vec<StoredJob> {
        self.real()
            .list(&Query::first(1000), Instant::now() + brimful_tests::gate::PATIENCE)
            .unwrap()
    }
}

impl RejectionPolicy for Flaky {
    type Options = NoOptions;
    const STORAGE: Storage = Storage::Replays;

    fn new(_: NoOptions, _: &Setup) -> Result<Self, PolicyError> {
        Err(PolicyError::new("tests make it themselves"))
    }

    fn decide(&self, _: &Overflow) -> Verdict {
        Verdict::Store
    }

    fn open_store(&self, _: Access) -> Result<Box<dyn Store>, StoreError> {
        Ok(Box::new(FlakyStore(self.real(), self.clone())))
    }
}

impl Store for FlakyStore {
    fn abilities(&self) -> Vec<Ability> {
        if self.1.is_released { Vec::new() } else { self.0.abilities() }
    }

    fn insert(&mut self, jobs: &[NewJob], deadline: Instant) -> Result<(), StoreError> {
        self.0.insert(jobs, deadline)
    }

    fn exchange(&mut self, batch: &Batch, deadline: Instant) -> Result<Exchanged, StoreError> {
        let fault = self.1.plan.lock().unwrap()(batch);
        match fault {
            None => self.0.exchange(batch, deadline),
            Some(Fault::Before(kind)) => Err(StoreError::new(kind, "on demand")),
            Some(Fault::After) => {
                self.0.exchange(batch, deadline)?;
                Err(StoreError::new(Kind::Uncertain, "on demand"))
            }
            Some(Fault::Panic) => panic!("on demand"),
        }
    }

    fn gauge(&mut self, deadline: Instant) -> Result<Gauge, StoreError> {
        self.0.gauge(deadline)
    }
}

fn store_error(pool: &Pool, number: u64) -> Kind {
    match pool.dispatch(Numbered(number)).unwrap_err().cause() {
        Cause::Store(error) => error.kind(),
        other => panic!("{other}"),
    }
}

#[test]
fn a_failure_before_the_commit_gives_the_job_back() {
    let (flaky, pool) = Flaky::pool(StoreJobs::Overflow, 0, "abort");
    let (_reports, _gate) = (attempts(&pool, |_, _| Ok(())), Gate::fill(&pool));
    flaky.fail_inserts([Fault::Before(Kind::Unavailable), Fault::Panic]);
    assert_eq!([store_error(&pool, 1), store_error(&pool, 2)], [Kind::Unavailable, Kind::Broken]);
    let id = stored(&pool, 3);
    assert_eq!(flaky.jobs().iter().map(|job| job.id).collect::<Vec<_>>(), [id]);
    assert_eq!(assert_sums(&pool, 4).store_errors, 2);
}

#[test]
fn a_lost_answer_is_asked_for_again_and_stores_one_job() {
    let (flaky, pool) = Flaky::pool(StoreJobs::Overflow, 0, "abort");
    let (reports, gate) = (attempts(&pool, |_, _| Ok(())), Gate::fill(&pool));
    flaky.fail_inserts([Fault::After, Fault::Before(Kind::Unavailable), Fault::After]);
    let id = stored(&pool, 1);
    assert_eq!(flaky.jobs().len(), 1);
    gate.open();
    assert_eq!(next(&reports), (1, 1, id));
}

#[test]
fn a_commit_that_stays_unknown_ends_the_chain() {
    let (flaky, pool) = Flaky::pool(StoreJobs::Overflow, 0, "caller-runs");
    let (reports, gate) = (attempts(&pool, |_, _| Ok(())), Gate::fill(&pool));
    flaky.fail(|batch| (!batch.insert.is_empty()).then_some(Fault::After));
    let cause = pool.dispatch(Numbered(1)).unwrap_err().cause().clone();
    assert_eq!(pool.stats().ran_on_caller, 0);
    gate.open();
    assert_eq!(Cause::MayStillRun(next(&reports).2), cause);
}

#[test]
fn while_the_store_is_down_the_chain_moves_on_and_then_it_recovers() {
    let (flaky, pool) = Flaky::pool(StoreJobs::Overflow, 0, "caller-runs");
    let (reports, gate) = (attempts(&pool, |_, _| Ok(())), Gate::fill(&pool));
    let id = stored(&pool, 1);
    flaky.fail(|_| Some(Fault::Before(Kind::Unavailable)));
    for number in 2..50 {
        assert_eq!(pool.dispatch(Numbered(number)).unwrap(), Placement::RanOnCaller);
        next(&reports);
    }
    gate.open();
    flaky.fail(|_| None);
    assert_eq!(next(&reports), (1, 1, id));
}

#[test]
fn with_all_a_job_that_cannot_be_written_does_not_run() {
    let (flaky, pool) = Flaky::pool(StoreJobs::All, 4, "caller-runs");
    let reports = attempts(&pool, |_, _| Ok(()));
    flaky.fail_inserts([Fault::Before(Kind::Full)]);
    assert_eq!(store_error(&pool, 1), Kind::Full);
    pool.close().unwrap();
    assert_eq!(reports.try_iter().count(), 0);
}

#[test]
fn a_full_store_still_drains() {
    let (flaky, pool) = Flaky::pool(StoreJobs::Overflow, 0, "abort");
    let (reports, gate) = (attempts(&pool, |_, _| Ok(())), Gate::fill(&pool));
    (0..10).for_each(|number| _ = stored(&pool, number));
    flaky.fail(|batch| (!batch.insert.is_empty()).then_some(Fault::Before(Kind::Full)));
    assert_eq!(store_error(&pool, 99), Kind::Full);
    gate.open();
    let mut ran = BTreeSet::new();
    while !(0..10).all(|number| ran.contains(&number)) {
        let _ = pool.dispatch(Numbered(99));
        ran.extend(reports.try_iter().map(|(number, ..)| number));
    }
    eventually(|| flaky.jobs().is_empty());
}

#[test]
fn a_bad_job_fails_alone() {
    let (flaky, pool) = Flaky::pool(StoreJobs::Overflow, 0, "abort");
    let (_reports, _gate) = (attempts(&pool, |_, _| Ok(())), Gate::fill(&pool));
    // The first commit is held up, so that the other jobs gather into one batch.
    let commit = Gate::default();
    let wait = commit.task();
    flaky.fail(move |batch| {
        batch.insert.first().inspect(|_| wait());
        batch.insert.iter().any(|job| job.payload == "2").then_some(Fault::Before(Kind::BadJob))
    });
    let dispatch = |number| crate::support::Polled::pending(pool.dispatch_async(Numbered(number)));
    let first = dispatch(0);
    commit.await_arrivals(1);
    let rest = [1, 2, 3].map(dispatch);
    commit.open();
    assert!(first.finish().is_ok());
    assert_eq!(rest.map(|call| call.finish().is_ok()), [true, false, true]);
    assert_eq!(flaky.jobs().len(), 3);
}

#[test]
fn an_accepted_job_waits_for_the_store_to_come_back() {
    let (flaky, pool) = Flaky::pool(StoreJobs::Overflow, 1, "abort");
    let _reports = attempts(&pool, |_, _| Err(brimful::JobError::permanent("no")));
    flaky.fail(|_| Some(Fault::Before(Kind::Unavailable)));
    pool.dispatch(Numbered(1)).unwrap();
    eventually(|| pool.stats().failed == 1 && pool.stats().store_errors >= 3);
    flaky.fail(|_| None);
    eventually(|| flaky.jobs().len() == 1);
    assert_eq!(pool.stats().lost_jobs, 0);
}

#[test]
fn a_store_that_was_full_once_still_gets_its_time_at_shutdown() {
    let (flaky, pool) = Flaky::pool(StoreJobs::Overflow, 1, "abort");
    let _reports = attempts(&pool, |_, _| Err(brimful::JobError::permanent("no")));
    flaky.fail_inserts([Fault::Before(Kind::Full)]);
    pool.dispatch(Numbered(1)).unwrap();
    eventually(|| flaky.jobs().len() == 1);

    flaky.fail(|_| Some(Fault::Before(Kind::Unavailable)));
    eventually(|| pool.stats().store_errors >= 2);
    pool.dispatch(Numbered(2)).unwrap();
    eventually(|| pool.stats().failed == 2);
    pool.shutdown();
    eventually(|| pool.stats().threads == 0);
    flaky.fail(|_| None);
    pool.close().unwrap();
    assert_eq!((flaky.jobs().len(), pool.stats().lost_jobs), (2, 0));
}

#[test]
fn queued_jobs_that_cannot_be_stored_at_shutdown_are_run() {
    let (flaky, pool) = Flaky::pool(StoreJobs::Overflow, 5, "abort");
    let reports = attempts(&pool, |number, _| if number == 0 { Err("no".into()) } else { Ok(()) });
    let gate = Gate::hold(&pool);
    (0..5).for_each(|number| _ = pool.dispatch(Numbered(number)).unwrap());
    flaky.fail(|batch| (!batch.insert.is_empty()).then_some(Fault::Before(Kind::Full)));
    pool.shutdown();
    gate.open();
    let unfinished = pool.close().unwrap_err();
    assert_eq!(unfinished.unsaved_jobs, 1, "the one that failed");
    assert!(unfinished.store_failed, "{unfinished}");
    assert_mentions(&unfinished.to_string(), &["its store is full or failing", "`close` again"]);
    assert_eq!(reports.try_iter().count(), 5);

    // It is still saved, if the process lives to see the store recover.
    flaky.fail(|_| None);
    eventually(|| flaky.jobs().len() == 1);
    eventually(|| pool.close().is_ok());
    assert_eq!(assert_sums(&pool, 6).lost_jobs, 0);
}

#[test]
fn an_accepted_job_that_the_store_calls_bad_is_recorded_as_dead() {
    let (flaky, pool) = Flaky::pool(StoreJobs::Overflow, 1, "abort");
    let _reports = attempts(&pool, |_, _| Err("no".into()));
    flaky.fail_inserts([Fault::Before(Kind::BadJob)]);
    pool.dispatch(Numbered(1)).unwrap();
    eventually(|| flaky.jobs().first().is_some_and(|job| job.rest.reason == "unstorable"));
    assert_eq!(pool.stats().jobs_died, 1);
}

#[test]
fn a_job_whose_dead_record_is_refused_at_shutdown_counts_as_lost_and_not_as_unsaved() {
    let flaky = Flaky::new();
    let builder = Pool::builder("jobs").store_jobs(StoreJobs::Overflow);
    let builder = builder.shutdown_timeout(std::time::Duration::from_millis(1));
    let (pool, gate) = (builder.policy_value(flaky.clone()).build().unwrap(), Gate::default());
    let wait = gate.task();
    let _reports = attempts(&pool, move |_, _| {
        wait();
        Ok(())
    });
    pool.dispatch(Numbered(1)).unwrap();
    gate.await_arrivals(1);
    flaky.fail(|batch| (!batch.insert.is_empty()).then_some(Fault::Before(Kind::BadJob)));
    assert_eq!(pool.close().unwrap_err().unsaved_jobs, 0);
    assert_eq!(pool.stats().lost_jobs, 1);
}

#[test]
fn a_store_with_no_abilities_still_replays_and_is_sent_only_what_1_0_had() {
    #[derive(Debug, serde::Serialize, serde::Deserialize)]
    struct Keyed;
    impl brimful::Job for Keyed {
        const KIND: &str = "keyed";

        fn unique_key(&self) -> Option<String> {
            Some(String::new())
        }
    }
    let flaky = Flaky { is_released: true, ..Flaky::new() };
    let sent = Arc::new(Mutex::new(String::new()));
    let log = Arc::clone(&sent);
    flaky.fail(move |batch| {
        log.lock().unwrap().push_str(&serde_json::to_string(batch).unwrap());
        None
    });
    let builder =
        Pool::builder("jobs").core_threads(1).tenant_max_running(1).store_jobs(StoreJobs::All);
    let pool = builder.policy_value(flaky.clone()).build().unwrap().labelled("a").for_tenant("b");
    let gate = Gate::default();
    let wait = gate.task();
    let _reports = attempts(&pool, move |number, _| Ok(_ = (number == 50).then(&wait)));
    pool.register_job(|_: &Keyed, _| Ok(())).unwrap();
    assert_eq!(pool.dispatch(Keyed).unwrap_err().cause(), &Cause::NoUniqueKeys);

    (0..100).for_each(|number| _ = stored(&pool, number));
    gate.await_arrivals(1);
    pool.shutdown();
    gate.open();
    pool.close().unwrap();
    let attempts_left: Vec<_> = flaky.jobs().iter().map(|job| job.rest.attempts).collect();
    assert_eq!(attempts_left, [0; 49]);
    for field in ["release", "start", "label", "tenant", "max_bytes", "room"] {
        assert!(!sent.lock().unwrap().contains(field), "`{field}` was sent");
    }
}

#[test]
fn another_writer_that_holds_the_lock_delays_jobs_and_loses_none() {
    let (flaky, pool) = Flaky::pool(StoreJobs::All, 1, "abort");
    let reports = attempts(&pool, |_, _| Ok(()));
    let writer = rusqlite::Connection::open(flaky.site.path("jobs.db")).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut call = crate::support::Polled::pending(pool.dispatch_async(Numbered(1)));
    assert!(reports.recv_timeout(std::time::Duration::from_millis(200)).is_err());
    assert!(call.poll().is_pending());
    writer.execute_batch("COMMIT").unwrap();
    assert_eq!(call.finish().unwrap(), Placement::Stored(next(&reports).2));
}

#[test]
fn a_pool_that_claims_its_own_lapsed_job_does_not_start_it_twice() {
    let flaky = Flaky::new();
    let lease = std::time::Duration::from_millis(300);
    let builder = Pool::builder("jobs").core_threads(2).lease(lease).store_jobs(StoreJobs::All);
    let (pool, gate) = (builder.policy_value(flaky.clone()).build().unwrap(), Gate::default());
    let wait = gate.task();
    let _reports = attempts(&pool, move |_, _| {
        wait();
        Ok(())
    });
    stored(&pool, 1);
    gate.await_arrivals(1);
    // A poll that carries no renewal takes longer than the lease.
    let mut real = flaky.real();
    flaky.fail(move |batch| {
        let deadline = Instant::now() + brimful_tests::gate::PATIENCE;
        if batch.claim.is_some() && batch.renew.is_empty() && batch.settle.is_empty() {
            eventually(|| {
                real.list(&Query::first(1), deadline).unwrap().iter().all(|job| !job.claimed)
            });
        }
        None
    });
    eventually(|| gate.arrivals() > 1 || flaky.jobs()[0].rest.reason == "still-running");
    assert_eq!(gate.arrivals(), 1);
}
