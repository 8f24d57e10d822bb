//! A stop loses no job.

use std::sync::mpsc;

use brimful::store::JobState;
use brimful::{Cause, JobError, Placement};
use brimful_tests::built::with_plugin_files;
use brimful_tests::gate::{Gate, eventually};

use super::stores::{Backend, on_both_stores};
use super::{attempts, next};
use crate::support::{Numbered, Polled, Site, assert_mentions};

on_both_stores![
    a_handler_may_dispatch_its_next_step_during_a_drain,
    a_job_that_is_still_running_from_memory_is_stored_when_time_runs_out,
    claimed_jobs_are_given_back_in_their_order,
    a_job_that_fails_on_its_caller_after_the_workers_have_gone_is_stored,
    a_handler_reaches_its_pool_after_the_last_handle_has_gone,
    a_handler_that_gives_up_because_of_a_stop_keeps_its_attempt,
    closing_from_async_code_leaves_the_saving_to_another_thread,
];

fn a_handler_may_dispatch_its_next_step_during_a_drain(backend: Backend) {
    for mode in ["overflow", "all"] {
        let site = backend.site(mode, "retry = { attempts = 1 }");
        let (pool, gate) = (site.jobs_pool(), Gate::default());
        let (wait, (report, reports)) = (gate.task(), mpsc::channel());
        let registered = pool.register_job(move |job: &Numbered, cx| {
            wait();
            Ok(report.send(cx.pool().dispatch(Numbered(job.0 + 1))?)?)
        });
        registered.unwrap();
        pool.dispatch(Numbered(1)).unwrap();
        gate.await_arrivals(1);
        pool.shutdown();
        assert_eq!(pool.dispatch(Numbered(9)).unwrap_err().cause(), &Cause::ShutDown);
        gate.open();
        pool.close().unwrap();

        let left: Vec<_> = site.stored().into_iter().map(|job| Placement::Stored(job.id)).collect();
        assert_eq!(left, [next(&reports)], "with {mode}");
    }
}

fn a_job_that_is_still_running_from_memory_is_stored_when_time_runs_out(backend: Backend) {
    for mode in ["overflow", "all"] {
        let site = backend.site(mode, "shutdown_timeout = '20ms'");
        let (pool, gate) = (site.jobs_pool(), Gate::default());
        let wait = gate.task();
        let reports = attempts(&pool, move |_, _| {
            wait();
            Ok(())
        });
        pool.dispatch(Numbered(7)).unwrap();
        let (_, _, id) = next(&reports);
        assert_eq!(pool.close().unwrap_err().unsaved_jobs, 0, "with {mode}");

        let restarted = site.jobs_pool();
        assert_eq!(next(&attempts(&restarted, |_, _| Ok(()))), (7, 1, id), "with {mode}");
    }
}

fn claimed_jobs_are_given_back_in_their_order(backend: Backend) {
    let site = backend.site("all", "core_threads = 1");
    site.seed((0..600).map(Numbered));
    let (pool, gate) = (site.jobs_pool(), Gate::default());
    let wait = gate.task();
    let _reports = attempts(&pool, move |number, _| Ok(_ = (number == 50).then(&wait)));
    gate.await_arrivals(1);
    pool.shutdown();
    gate.open();
    pool.close().unwrap();

    let restarted = site.jobs_pool();
    let reports = attempts(&restarted, |_, _| Ok(()));
    let ran: Vec<_> =
        (51..600).map(|_| next(&reports)).map(|(n, attempt, _)| (n, attempt)).collect();
    assert_eq!(ran, Vec::from_iter((51..600).map(|number| (number, 1))));
}

fn a_handler_that_gives_up_because_of_a_stop_keeps_its_attempt(backend: Backend) {
    for mode in ["overflow", "all"] {
        let site = backend.site(mode, "retry = { attempts = 1 }");
        let pool = site.jobs_pool();
        let reports = attempts(&pool, |_, _| {
            eventually(brimful::is_cancelled);
            Err(JobError::new("cancelled"))
        });
        pool.dispatch(Numbered(1)).unwrap();
        next(&reports);
        pool.shutdown_now();
        pool.close().unwrap();
        let left = site.stored().remove(0);
        assert_eq!(left.state, JobState::Ready, "with {mode}");
        assert_eq!(left.rest.attempts, 0, "with {mode}");
    }
}

fn closing_from_async_code_leaves_the_saving_to_another_thread(backend: Backend) {
    /// It can be written only once the gate is open.
    #[derive(serde::Deserialize)]
    struct SlowToWrite(#[serde(skip)] Option<Box<dyn Fn() + Send + Sync>>, u8);
    impl serde::Serialize for SlowToWrite {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            self.0.iter().for_each(|wait| wait());
            [self.1].serialize(serializer)
        }
    }
    impl brimful::Job for SlowToWrite {
        const KIND: &str = "slow-to-write";
    }
    let site = backend.site("overflow", "core_threads = 1");
    let pool = site.jobs_pool();
    let (busy, writing) = (Gate::hold(&pool), Gate::default());
    pool.register_job(|_: &SlowToWrite, _| Ok(())).unwrap();
    for number in 0..100 {
        assert!(pool.dispatch(SlowToWrite(Some(Box::new(writing.task())), number)).is_ok());
    }
    let closing = Polled::pending(pool.close_async());
    writing.await_arrivals(1);
    writing.open();
    busy.open();
    closing.finish().unwrap();
    assert_eq!(site.stored_as(JobState::Ready).len(), 100);
}

fn a_job_that_fails_on_its_caller_after_the_workers_have_gone_is_stored(backend: Backend) {
    let site = backend.site("overflow", "core_threads = 1\nqueue_capacity = 0");
    let config = std::fs::read_to_string(site.config()).unwrap();
    site.configure(
        &config.replace("policy = {", "policy = ['caller-runs', {").replace("' }\n", "' }]\n"),
    );
    let pool = site.jobs_pool();
    let (full, handler) = (Gate::fill(&pool), Gate::default());
    let wait = handler.task();
    let _reports = attempts(&pool, move |_, _| {
        wait();
        Err(JobError::new("no"))
    });
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(pool.dispatch(Numbered(1)).unwrap(), Placement::RanOnCaller));
        handler.await_arrivals(1);
        pool.shutdown();
        full.open();
        let has_ended = pool.await_termination(std::time::Duration::from_millis(200));
        handler.open();
        assert!(!has_ended, "the store closed under a running job");
    });
    pool.close().unwrap();
    assert_eq!(site.stored().len(), 1);
}

fn a_handler_reaches_its_pool_after_the_last_handle_has_gone(backend: Backend) {
    let site = backend.site("overflow", "shutdown_timeout = '1ms'");
    let (pool, gate) = (site.jobs_pool(), Gate::default());
    let (wait, (report, reports)) = (gate.task(), mpsc::channel());
    let registered = pool.register_job(move |_: &Numbered, cx| {
        wait();
        Ok(report.send(cx.pool().dispatch(Numbered(2)).is_ok())?)
    });
    registered.unwrap();
    pool.dispatch(Numbered(1)).unwrap();
    gate.await_arrivals(1);
    drop(pool);
    gate.open();
    assert!(next(&reports));
    assert_eq!(site.stored().len(), 2);
}

#[test]
fn closing_all_pools_counts_the_unsaved_jobs_of_each() {
    let site = Site::new(&with_plugin_files(
        "[pools.api]\nshutdown_timeout = '1ms'\n\
         [pools.jobs]\npolicy = { name = 'persist', path = 'jobs.db', max_jobs = 1 }\n\
         store_jobs = 'overflow'",
    ));
    let pools = site.load();
    let [api, jobs] = ["api", "jobs"].map(|name| pools.get(name).unwrap());
    let _gate = Gate::hold(&api);
    let _reports = attempts(&jobs, |_, _| Err(JobError::permanent("no")));
    // Both die, and the store has room for one.
    (0..2).for_each(|number| _ = jobs.dispatch(Numbered(number)).unwrap());
    eventually(|| jobs.stats().failed == 2);

    let unfinished = pools.close().unwrap_err();
    assert_eq!(unfinished.unsaved_jobs, 1, "{unfinished}");
    assert_eq!(unfinished.active, 1, "{unfinished}");
    assert_eq!(unfinished.other_pools, ["api"]);
    assert_mentions(&unfinished.to_string(), &["pool `jobs`", "its store", "`api`"]);

    assert_eq!(site.backlog().delete(&[site.stored()[0].id]), Ok(1));
    eventually(|| jobs.close().is_ok());
}
