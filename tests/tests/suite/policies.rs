//! Verdicts, and chains of them.

use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use brimful::{
    Caller, Cause, NoOptions, Overflow, Placement, PolicyError, Pool, RejectionPolicy, Setup,
    TaskError, Verdict,
};
use brimful_tests::built::pool;
use brimful_tests::gate::{Census, Gate, assert_sums, eventually};

fn full(queue: usize, policy: &str) -> (Pool, Gate) {
    let pool = pool(&format!("core_threads = 1\nqueue_capacity = {queue}\npolicy = {policy}"));
    let gate = Gate::fill(&pool);
    (pool, gate)
}

fn outcome(pool: &Pool) -> Result<Placement, Cause> {
    pool.execute(|| ()).map_err(|refused| refused.cause().clone())
}

/// A policy that is a closure.
struct Decide<F>(F);

impl<F: Fn(&Overflow) -> Verdict + Send + Sync + 'static> RejectionPolicy for Decide<F> {
    type Options = NoOptions;

    fn new(_: NoOptions, _: &Setup) -> Result<Self, PolicyError> {
        Err(PolicyError::new("tests make it themselves"))
    }

    fn decide(&self, overflow: &Overflow) -> Verdict {
        self.0(overflow)
    }
}

#[test]
fn a_discarded_task_resolves_at_once() {
    let (pool, _gate) = full(1, "'discard'");
    let census = Census::default();
    let third = pool.submit(census.task()).unwrap();
    assert!(third.is_finished());
    assert_eq!(third.join(), Err(TaskError::Discarded));
    assert_eq!((census.ran(), census.alive(), assert_sums(&pool, 3).discarded), (0, 0, 1));
}

#[test]
fn eviction_takes_the_oldest_live_task() {
    let pool = pool("core_threads = 1\nqueue_capacity = 2\npolicy = 'discard-oldest'");
    let gate = Gate::hold(&pool);
    let submit = |number: u32| pool.submit(move || number).unwrap();
    let first = submit(1);
    assert!(first.cancel());
    let rest = [2, 3, 4].map(submit);
    assert!(rest[0].is_finished());
    gate.open();
    assert_eq!(rest.map(|handle| handle.join()), [Err(TaskError::Evicted), Ok(3), Ok(4)]);
    assert_eq!(assert_sums(&pool, 5).evicted, 1);
}

#[test]
fn racing_evictors_all_get_in() {
    let (pool, _gate) = full(1, "'discard-oldest'");
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..5000).for_each(|_| assert_eq!(outcome(&pool), Ok(Placement::Accepted)))
            });
        }
    });
    assert_eq!(assert_sums(&pool, 20_002).evicted, 20_000);
}

#[test]
fn a_verdict_that_cannot_be_carried_out_moves_on() {
    let evict = "{ name = 'probe', verdicts = ['evict'] }";
    let wait = "{ name = 'block', timeout = '1ms' }";
    for (chain, expected) in [
        (evict.to_owned(), Err(Cause::NothingToEvict)),
        (format!("[{evict}, 'caller-runs']"), Ok(Placement::RanOnCaller)),
        (format!("[{wait}, 'abort']"), Err(Cause::TimedOut)),
        (format!("[{wait}, 'discard']"), Ok(Placement::Discarded)),
        ("[{ name = 'block', max_waiters = 0 }]".into(), Err(Cause::Full)),
        ("[{ name = 'probe', verdicts = ['store'] }, 'discard']".into(), Ok(Placement::Discarded)),
        ("{ name = 'probe', verdicts = ['store'] }".into(), Err(Cause::NoStore)),
        // Each policy is asked once.
        ("{ name = 'probe', verdicts = ['next', 'discard'] }".into(), Err(Cause::Full)),
    ] {
        let (pool, _gate) = full(0, &chain);
        assert_eq!(outcome(&pool), expected, "{chain}");
        assert_sums(&pool, 2);
    }
}

#[test]
fn a_slow_task_on_its_caller_holds_nobody_else_up() {
    let (pool, gate) = full(1, "'caller-runs'");
    thread::scope(|scope| {
        let slow = Gate::default();
        let (pool, task) = (&pool, slow.task());
        scope.spawn(move || assert_eq!(pool.execute(task).unwrap(), Placement::RanOnCaller));
        slow.await_arrivals(1);
        assert_eq!(outcome(pool), Ok(Placement::RanOnCaller));
        gate.open();
        eventually(|| pool.stats().completed == 2);
        assert_eq!(pool.submit(|| 7).unwrap().join(), Ok(7));
    });
}

#[test]
fn a_task_that_resubmits_itself_is_refused_at_the_nesting_limit() {
    fn resubmit(pool: Pool, depth: u32, refusals: mpsc::Sender<(u32, Cause)>) {
        let (again, report) = (pool.clone(), refusals.clone());
        if let Err(refused) = pool.execute(move || resubmit(again, depth + 1, report)) {
            refusals.send((depth, refused.cause().clone())).unwrap();
        }
    }
    let (pool, _gate) = full(1, "'caller-runs'");
    let (report, refusals) = mpsc::channel();
    resubmit(pool.clone(), 0, report);
    assert_eq!(refusals.iter().collect::<Vec<_>>(), [(32, Cause::NestedTooDeep)]);
    assert_eq!(outcome(&pool), Ok(Placement::RanOnCaller));
}

#[test]
fn the_breaker_passes_a_burst_on_and_rejects_lasting_overflow() {
    let (patient, _gate) = full(0, "[{ name = 'breaker', after = '1h' }, 'caller-runs']");
    assert!((0..100).all(|_| outcome(&patient) == Ok(Placement::RanOnCaller)));

    let (hasty, _gate) =
        full(0, "[{ name = 'breaker', after = '5ms', quiet = '1h' }, 'caller-runs']");
    assert_eq!(outcome(&hasty), Ok(Placement::RanOnCaller));
    eventually(|| outcome(&hasty) == Err(Cause::Full));
    assert!((0..100).all(|_| outcome(&hasty) == Err(Cause::Full)));
}

#[test]
fn a_policy_sees_the_pool_the_label_and_the_caller() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let spy = Decide(move |o: &Overflow| {
        assert_eq!((o.pool(), o.job_kind(), o.waiters()), ("spied", None, 0));
        assert_eq!([o.core_threads(), o.max_threads(), o.queue_capacity()], [1, 2, 3]);
        log.lock().unwrap().push((
            o.label().map(str::to_owned),
            o.caller(),
            o.threads(),
            o.queued(),
        ));
        Verdict::Discard
    });
    let builder = Pool::builder("spied").core_threads(1).max_threads(2).queue_capacity(3);
    let pool = builder.policy_value(spy).build().unwrap();
    let (go, gate, inside) = (Gate::default(), Gate::default(), pool.clone());
    let (first, then) = (go.task(), gate.task());
    pool.execute(move || {
        first();
        outcome(&inside).unwrap();
        then();
    })
    .unwrap();
    (0..4).for_each(|_| _ = pool.execute(gate.task()).unwrap());

    pool.labelled("checkout").execute(|| ()).unwrap();
    futures_lite::future::block_on(pool.execute_async(|| ())).unwrap();
    go.open();
    gate.await_arrivals(2);
    let expected = [
        (Some("checkout".to_owned()), Caller::Thread),
        (None, Caller::Async),
        (None, Caller::Worker),
    ];
    assert_eq!(*seen.lock().unwrap(), expected.map(|(label, caller)| (label, caller, 2, 3)));
}

#[test]
fn a_place_that_frees_while_the_policy_thinks_is_taken() {
    for verdict in [Verdict::Reject, Verdict::EvictOldest, Verdict::Next] {
        let thinking = Gate::default();
        let think = thinking.task();
        let slow = Decide(move |_: &Overflow| {
            think();
            verdict
        });
        let pool = Pool::builder("slow")
            .core_threads(1)
            .queue_capacity(1)
            .policy_value(slow)
            .build()
            .unwrap();
        let _gate = Gate::hold(&pool);
        let queued = pool.submit(|| ()).unwrap();
        thread::scope(|scope| {
            let caller = scope.spawn(|| outcome(&pool));
            thinking.await_arrivals(1);
            // No lock is held while the policy runs, or this would hang.
            assert!(queued.cancel());
            thinking.open();
            assert_eq!(caller.join().unwrap(), Ok(Placement::Accepted));
        });
        assert_eq!(assert_sums(&pool, 3).evicted, 0);
    }
}

#[test]
fn nesting_on_a_small_stack_is_refused_before_that_overflows() {
    fn nest(pool: Pool) -> Cause {
        let (again, _frame) = (pool.clone(), std::hint::black_box([0u8; 8192]));
        let inner = pool.submit(move || nest(again));
        inner.map_or_else(|refused| refused.cause().clone(), |handle| handle.join().unwrap())
    }
    let pool =
        pool("core_threads = 1\nqueue_capacity = 0\nstack_size = '64KiB'\npolicy = 'caller-runs'");
    assert_eq!(nest(pool), Cause::NestedTooDeep);
}
