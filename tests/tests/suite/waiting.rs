//! Callers that wait for room.

use std::sync::mpsc;
use std::thread;

use brimful::{Cause, Placement, Pool};
use brimful_tests::built::pool;
use brimful_tests::gate::{Census, Gate, assert_sums, eventually};

use crate::support::Polled;

fn blocking(keys: &str) -> Pool {
    pool(&format!("core_threads = 1\npolicy = 'block'\n{keys}"))
}

#[test]
fn waiters_get_places_in_order() {
    let pool = blocking("queue_capacity = 0");
    let (ran, order) = mpsc::channel();
    thread::scope(|scope| {
        let _gate = Gate::fill(&pool);
        for number in 0..8 {
            let (pool, ran) = (&pool, ran.clone());
            scope.spawn(move || pool.execute(move || ran.send(number).unwrap()).unwrap());
            eventually(|| pool.stats().waiting == number + 1);
        }
    });
    assert!(order.iter().take(8).eq(0..8));
}

#[test]
fn a_freed_place_goes_to_the_waiter_and_not_to_a_newcomer() {
    let pool =
        pool("core_threads = 1\nqueue_capacity = 1\npolicy = { name = 'block', max_waiters = 1 }");
    let _gate = Gate::hold(&pool);
    let queued = pool.submit(|| ()).unwrap();
    let waiter = Polled::pending(pool.execute_async(|| ()));
    assert!(queued.cancel());
    assert_eq!(pool.execute(|| ()).unwrap_err().cause(), &Cause::Full);
    assert_eq!(waiter.finish().unwrap(), Placement::Accepted);
    assert_eq!(assert_sums(&pool, 4).waiting, 0);
}

#[test]
fn a_worker_serves_the_waiters_before_it_starts_its_next_task() {
    let pool = blocking("queue_capacity = 3");
    let (first, second, rest) = (Gate::hold(&pool), Gate::default(), Gate::default());
    for gate in [&second, &rest, &rest] {
        pool.execute(gate.task()).unwrap();
    }
    // The worker now has the rest in its own half of the queue, and needs no lock of the pool's.
    first.open();
    second.await_arrivals(1);
    pool.execute(rest.task()).unwrap();
    let waiter = Polled::pending(pool.execute_async(|| ()));
    second.open();
    rest.await_arrivals(1);
    assert!(waiter.is_woken());
}

#[test]
fn a_waiter_that_gives_up_passes_its_place_on() {
    let pool = blocking("queue_capacity = 1");
    let (gate, census) = (Gate::hold(&pool), Census::default());
    let queued = pool.submit(|| ()).unwrap();
    let [first, second, third] =
        [(); 3].map(|()| Polled::pending(pool.execute_async(census.task())));
    drop(second);
    assert!(queued.cancel());
    assert!(first.is_woken() && !third.is_woken());
    drop(first);
    assert_eq!(third.finish().unwrap(), Placement::Accepted);
    gate.open();
    pool.close().unwrap();
    assert_eq!((census.ran(), census.alive()), (1, 0));
    assert_sums(&pool, 3);
}

#[test]
fn a_wait_ends_at_its_time_out() {
    let pool = pool(
        "core_threads = 1\nqueue_capacity = 0\npolicy = { name = 'block', timeout = '100ms' }",
    );
    let _gate = Gate::fill(&pool);
    assert_eq!(pool.execute(|| ()).unwrap_err().cause(), &Cause::TimedOut);
    let refused = futures_lite::future::block_on(pool.execute_async(|| ())).unwrap_err();
    assert_eq!(refused.cause(), &Cause::TimedOut);
    assert_eq!(assert_sums(&pool, 3).waiting, 0);
}

#[test]
fn a_task_cannot_wait_for_room_in_its_own_pool() {
    let pool = blocking("queue_capacity = 0");
    let own = pool.clone();
    let causes = pool.submit(move || {
        let refused = futures_lite::future::block_on(own.execute_async(|| ())).unwrap_err();
        [own.execute(|| ()).unwrap_err().cause().clone(), refused.cause().clone()]
    });
    assert_eq!(causes.unwrap().join().unwrap(), [Cause::OwnWorker, Cause::OwnWorker]);
}

#[test]
fn raising_max_threads_serves_the_waiters() {
    let pool = blocking("queue_capacity = 0");
    let gate = Gate::fill(&pool);
    let [served, gone] = [(); 2].map(|()| Polled::pending(pool.execute_async(gate.task())));
    pool.resize(1, 3).unwrap();
    drop(gone);
    assert_eq!(served.finish().unwrap(), Placement::Accepted);
    gate.await_arrivals(2);
    // The thread that started for the waiter who left is there for the next task.
    assert_eq!(pool.submit(|| 7).unwrap().join(), Ok(7));
    assert_eq!(assert_sums(&pool, 3).threads, 3);
}

#[test]
fn many_waiters_on_a_small_queue_lose_nothing() {
    for queue in [0, 1, 16] {
        let (pool, census) =
            (blocking(&format!("max_threads = 3\nqueue_capacity = {queue}")), Census::default());
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..2000).for_each(|_| _ = pool.execute(census.task()).unwrap()));
            }
        });
        pool.close().unwrap();
        assert_eq!((census.ran(), assert_sums(&pool, 16_000).completed), (16_000, 16_000));
    }
}

#[test]
fn a_blocked_thread_gets_the_first_free_place_however_long_the_queue() {
    let pool = blocking("queue_capacity = 1024");
    // Tiny tasks first, so that it has reason to wait for a batch of places.
    (0..50_000).for_each(|_| _ = pool.execute(|| ()).unwrap());
    pool.wait_idle().unwrap();
    thread::scope(|scope| {
        let _gate = Gate::hold(&pool);
        let queued: Vec<_> = (0..1024).map(|_| pool.submit(|| ()).unwrap()).collect();
        let waiter = scope.spawn(|| pool.execute(|| ()).unwrap());
        eventually(|| pool.stats().waiting == 1);
        assert!(queued[0].cancel());
        assert_eq!(waiter.join().unwrap(), Placement::Accepted);
    });
}
