//! What an instance claims, and what a crash costs the jobs that it had claimed.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use brimful::store::JobState;
use brimful::{Job, Pool};
use brimful_tests::child::in_own_process;
use brimful_tests::gate::{Gate, eventually};
use brimful_tests::process::memory;
use brimful_tests::scripted::{Act, Scripted};

use super::stores::{Backend, numbers, on_both_stores};
use super::{attempts, next};
use crate::support::{Log, Numbered, Site};

on_both_stores![
    one_crash_kills_no_job,
    only_the_jobs_that_kill_their_process_die,
    an_instance_with_slow_jobs_leaves_the_rest_to_its_peers,
    an_instance_whose_handlers_hang_gives_back_what_it_has_not_started,
    a_queue_timeout_does_not_make_jobs_be_claimed_again_and_again,
    a_backlog_brings_in_extra_threads,
    large_jobs_are_claimed_only_as_fast_as_they_run,
];

/// Registers a handler that lets the first `quick` jobs through, and holds the rest at the gate.
fn hold_after(pool: &Pool, quick: u64, gate: &Gate) {
    let wait = gate.task();
    attempts(pool, move |number, _| {
        if number >= quick {
            wait();
        }
        Ok(())
    });
}

fn claimed(site: &Site) -> usize {
    site.stored().iter().filter(|job| job.claimed).count()
}

fn one_crash_kills_no_job(backend: Backend) {
    let site = backend.site("all", "core_threads = 4\nlease = '1s'\nretry = { attempts = 1 }");
    // The quick jobs make the first process claim far ahead, and then all its threads hang.
    let act = |number| if (300..304).contains(&number) { Act::HangOnce } else { Act::Succeed };
    site.seed((0..1000).map(|number| Scripted::new(number, act(number))));
    let mut victim = site.scripted_runner();
    eventually(|| site.stored_as(JobState::Running).len() == 4);
    victim.kill();

    let (survivor, ran) = (site.jobs_pool(), Arc::new(AtomicUsize::new(0)));
    let count = Arc::clone(&ran);
    survivor.register_job(move |_: &Scripted, _| Ok(_ = count.fetch_add(1, SeqCst))).unwrap();
    eventually(|| site.stored().iter().all(|job| job.state == JobState::Dead));
    assert_eq!(site.stored(), []);
    assert!(ran.load(SeqCst) >= 1000 - victim.heard("succeeded ").len());
}

fn only_the_jobs_that_kill_their_process_die(backend: Backend) {
    let keys = "core_threads = 4\nlease = '200ms'\nretry = { attempts = 1 }";
    let (site, killers) = (backend.site("all", keys), [20, 21, 150]);
    let act = |number| match number {
        _ if killers.contains(&number) => Act::Kill,
        _ if number % 10 == 9 => Act::Dawdle,
        _ => Act::Succeed,
    };
    site.seed((0..300).map(|number| Scripted::new(number, act(number))));

    let is_over = || site.stored().iter().all(|job| job.state == JobState::Dead);
    let mut succeeded = BTreeSet::new();
    while !is_over() {
        let mut runner = site.scripted_runner();
        eventually(|| runner.has_ended() || is_over());
        runner.kill();
        succeeded.extend(numbers(runner.heard("succeeded ")));
    }
    assert_eq!(Vec::from_iter((0..300).filter(|number| !succeeded.contains(number))), killers);
    let reasons: Vec<_> = site.stored().into_iter().map(|job| job.rest.reason).collect();
    assert_eq!(reasons, ["lapsed"; 3]);
}

fn an_instance_with_slow_jobs_leaves_the_rest_to_its_peers(backend: Backend) {
    let site = backend.site("all", "core_threads = 4");
    site.seed((0..400).map(Numbered));
    let (first, peer, gate) = (site.jobs_pool(), site.jobs_pool(), Gate::default());
    hold_after(&first, 0, &gate);
    eventually(|| site.stored_as(JobState::Running).len() == 4);
    assert_eq!(claimed(&site), 4);

    let reports = attempts(&peer, |_, _| Ok(()));
    assert_eq!((4..400).map(|_| next(&reports).0).collect::<BTreeSet<_>>(), (4..400).collect());
}

fn an_instance_whose_handlers_hang_gives_back_what_it_has_not_started(backend: Backend) {
    let site = backend.site("all", "core_threads = 2\nlease = '1s'");
    site.seed((0..400).map(Numbered));
    let (hung, peer, gate) = (site.jobs_pool(), site.jobs_pool(), Gate::default());
    hold_after(&hung, 100, &gate);
    gate.await_arrivals(2);
    eventually(|| claimed(&site) == 2 && site.stored_as(JobState::Running).len() == 2);

    let reports = attempts(&peer, |_, _| Ok(()));
    let ran: Vec<_> = (102..400).map(|_| next(&reports)).collect();
    assert!(ran.iter().all(|&(_, attempt, _)| attempt == 1), "waiting cost an attempt: {ran:?}");
    gate.open();
    hung.close().unwrap();
    assert_eq!(gate.arrivals(), 2, "it started a job that it had given back");
}

fn a_queue_timeout_does_not_make_jobs_be_claimed_again_and_again(backend: Backend) {
    let site = backend.site("all", "core_threads = 1\nqueue_timeout = '1h'");
    site.seed((0..20).map(Numbered));
    site.configure(&std::fs::read_to_string(site.config()).unwrap().replace("'1h'", "'20ms'"));
    let pool = site.jobs_pool();
    let reports = attempts(&pool, |_, _| {
        std::thread::sleep(Duration::from_millis(30));
        Ok(())
    });
    // On a busy machine a job can expire before its worker has woken, and the next may then pass it.
    let order = Vec::from_iter((0..20).map(|_| next(&reports).0));
    assert_eq!(BTreeSet::from_iter(order.clone()), (0..20).collect());
    assert!((0..).zip(&order).all(|(turn, &job)| job <= turn + 2), "{order:?}");
    let claims = pool.stats().replayed;
    assert!(claims < 30, "{claims} claims for 20 jobs");
}

fn a_backlog_brings_in_extra_threads(backend: Backend) {
    let site = backend.site("all", "core_threads = 4\nmax_threads = 32");
    site.seed((0..32).map(Numbered));
    let (pool, together) = (site.jobs_pool(), Barrier::new(32));
    let _reports = attempts(&pool, move |_, _| Ok(_ = together.wait()));
    eventually(|| site.stored().is_empty());
    assert_eq!(pool.stats().threads, 32);
}

fn large_jobs_are_claimed_only_as_fast_as_they_run(backend: Backend) {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Padded(String);
    impl Job for Padded {
        const KIND: &str = "padded";
    }
    const LARGE: usize = 4 << 20;
    in_own_process(|| {
        let site = backend.site("all", "core_threads = 1");
        site.seed((0..260).map(|_| Padded(String::new())));
        (0..6).for_each(|_| site.seed((0..4).map(|_| Padded("x".repeat(LARGE)))));

        let (pool, gate, before) = (site.jobs_pool(), Gate::default(), memory("VmRSS"));
        let wait = gate.task();
        pool.register_job(move |job: &Padded, _| Ok(_ = (!job.0.is_empty()).then(&wait))).unwrap();
        eventually(|| site.stored_as(JobState::Running).len() == 1 && gate.arrivals() == 1);
        let (claimed, grown) = (claimed(&site), memory("VmRSS").saturating_sub(before) >> 20);
        assert!(claimed <= 6, "{claimed} of 24 large jobs are claimed");
        assert!(grown < 90, "memory grew by {grown} MiB");
    });
}

#[test]
fn a_claim_that_outlasts_its_lease_is_logged_and_its_job_runs_later() {
    in_own_process(|| {
        let (log, backend) = (Log::install(), Backend::Sqlite);
        let site = backend.site("all", "lease = '100ms'");
        // On a busy machine, the claim may not have begun by the time that the store is free again.
        eventually(|| {
            site.seed([Numbered(7)]);
            let pool = site.jobs_pool();
            let reports = backend.stall(&site, || {
                let reports = attempts(&pool, |_, _| Ok(()));
                std::thread::sleep(Duration::from_millis(200));
                reports
            });
            assert_eq!(next(&reports).0, 7);
            log.text().contains("raise `lease`")
        });
    });
}
