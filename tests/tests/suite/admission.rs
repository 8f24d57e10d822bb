//! The order of admission, and exact capacity.

use std::sync::{Barrier, mpsc};
use std::thread;

use brimful::{Cause, Error};
use brimful_tests::built::pool;
use brimful_tests::gate::{Census, Gate, assert_sums, eventually};

#[test]
fn racing_submitters_fill_exactly_the_places() {
    for (core, max, queue) in [(0, 1, 0), (2, 4, 2), (3, 3, 50), (0, 9, 1), (1, 5, 5000)] {
        for growth in ["queue-first", "threads-first"].repeat(5) {
            let pool = pool(&format!(
                "core_threads = {core}\nmax_threads = {max}\nqueue_capacity = {queue}\ngrowth = '{growth}'"
            ));
            let (gate, start, places) = (Gate::default(), Barrier::new(6), max + queue);
            let accepted: usize = thread::scope(|scope| {
                let submit = || {
                    start.wait();
                    // Nothing ends, so once one call is refused, every later one must be.
                    let accepted =
                        (0..=places).take_while(|_| pool.execute(gate.task()).is_ok()).count();
                    assert!(pool.is_full());
                    accepted
                };
                [(); 6].map(|()| scope.spawn(submit)).map(|it| it.join().unwrap()).iter().sum()
            });
            assert_eq!(accepted, places);
            gate.await_arrivals(max);
            let stats = assert_sums(&pool, places as u64 + 6);
            assert_eq!((stats.threads, stats.active, stats.queued), (max, max, queue));
        }
    }
}

#[test]
fn a_place_is_free_before_its_result_is_seen() {
    let pool = pool("core_threads = 1\nqueue_capacity = 0");
    for number in 0..20_000 {
        assert_eq!(pool.submit(move || number).unwrap().join(), Ok(number));
    }
    assert_eq!(assert_sums(&pool, 20_000).completed, 20_000);
}

#[test]
fn as_many_callers_as_places_are_never_refused() {
    let pool = pool("core_threads = 1\nmax_threads = 3\nqueue_capacity = 1\nkeep_alive = '1us'");
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..2000).for_each(|_| pool.submit(|| ()).unwrap().join().unwrap()));
        }
    });
    assert_eq!(assert_sums(&pool, 8000).completed, 8000);
}

#[test]
fn a_core_thread_starts_even_if_another_is_idle() {
    let pool = pool("core_threads = 3");
    for threads in [1, 2, 3, 3] {
        pool.submit(|| ()).unwrap().join().unwrap();
        assert_eq!(pool.stats().threads, threads);
    }
}

#[test]
fn threads_first_uses_idle_threads_then_grows_then_queues() {
    let pool =
        pool("core_threads = 1\nmax_threads = 3\nqueue_capacity = 2\ngrowth = 'threads-first'");
    (0..5).for_each(|_| pool.submit(|| ()).unwrap().join().unwrap());
    let gate = Gate::default();
    for (threads, queued) in [(1, 0), (2, 0), (3, 0), (3, 1), (3, 2)] {
        pool.execute(gate.task()).unwrap();
        gate.await_arrivals(threads);
        assert_eq!((pool.stats().threads, pool.stats().queued), (threads, queued));
    }
    assert!(pool.execute(|| ()).is_err());
}

#[test]
fn one_worker_runs_tasks_in_order_however_long_the_queue() {
    let pool = pool("core_threads = 1\nqueue_capacity = 30000\npolicy = 'block'");
    let (gate, (ran, order)) = (Gate::hold(&pool), mpsc::channel());
    for number in 0..100_000 {
        let ran = ran.clone();
        pool.execute(move || ran.send(number).unwrap()).unwrap();
        (number == 20_000).then(|| gate.open());
    }
    assert!(order.iter().take(100_000).eq(0..100_000));
}

#[test]
fn every_sleeping_worker_is_woken_for_a_task() {
    let pool = pool("core_threads = 8\nprestart = true");
    for _ in 0..200 {
        let gate = Gate::default();
        (0..8).for_each(|_| _ = pool.execute(gate.task()).unwrap());
        gate.await_arrivals(8);
        gate.open();
        eventually(|| pool.stats().active == 0);
    }
}

#[test]
fn a_refused_task_comes_back_whole() {
    let (pool, census) = (pool("core_threads = 1\nqueue_capacity = 0"), Census::default());
    let _gate = Gate::fill(&pool);
    let refused = pool.execute(census.task()).unwrap_err();
    assert_eq!((refused.pool(), refused.cause()), ("test", &Cause::Full));
    assert_eq!((census.ran(), census.alive()), (0, 1));
    refused.into_task()();
    assert_eq!((census.ran(), census.alive()), (1, 0));
}

#[test]
fn a_refusal_converts_to_the_usual_errors_whatever_the_task() {
    fn refuse<E>(pool: &brimful::Pool) -> Result<(), E>
    where
        E: From<brimful::Rejected<Box<dyn FnOnce() + Send>>>,
    {
        pool.execute(Box::new(|| ()) as Box<dyn FnOnce() + Send>)?;
        Ok(())
    }
    let pool = pool("");
    pool.shutdown();
    let message = "pool `test` refused the task: it is shut down; submit before closing it";
    assert_eq!(refuse::<anyhow::Error>(&pool).unwrap_err().to_string(), message);
    assert_eq!(
        refuse::<Box<dyn std::error::Error + Send + Sync>>(&pool).unwrap_err().to_string(),
        message
    );
    assert!(matches!(refuse(&pool), Err(Error::Rejected(why)) if *why.cause() == Cause::ShutDown));
}
