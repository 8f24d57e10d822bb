//! The ways to stop.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use brimful::{Cause, Pool, Pools, TaskError};
use brimful_tests::built::pool;
use brimful_tests::gate::{Census, Gate, PATIENCE, assert_sums, eventually};

use crate::support::Polled;

const POLICIES: [&str; 5] = ["abort", "block", "caller-runs", "discard", "discard-oldest"];

#[test]
fn every_policy_refuses_afterwards_and_the_queue_still_runs() {
    for policy in POLICIES {
        let pool = pool(&format!("core_threads = 1\nqueue_capacity = 2\npolicy = '{policy}'"));
        let gate = Gate::fill(&pool);
        pool.shutdown();
        assert_eq!(pool.execute(|| ()).unwrap_err().cause(), &Cause::ShutDown);
        assert!(!pool.await_termination(Duration::from_millis(1)));
        gate.open();
        assert!(pool.await_termination(PATIENCE));
        let stats = assert_sums(&pool, 4);
        assert_eq!((stats.completed, stats.threads), (3, 0));
    }
}

#[test]
fn a_task_that_races_it_is_run_or_refused() {
    for round in 0..200 {
        let pool =
            pool(&format!("core_threads = {}\nmax_threads = 3\npolicy = 'block'", round % 3));
        let census = Census::default();
        let accepted: usize = thread::scope(|scope| {
            let submit = || (0..).take_while(|_| pool.execute(census.task()).is_ok()).count();
            let submitters = [(); 3].map(|()| scope.spawn(submit));
            eventually(|| census.ran() >= round);
            pool.close().unwrap();
            let ran_by_close = census.ran();
            let accepted = submitters.map(|it| it.join().unwrap()).iter().sum();
            assert_eq!(ran_by_close, accepted as u64);
            accepted
        });
        assert_eq!(census.alive(), 0);
        assert_sums(&pool, accepted as u64 + 3);
    }
}

#[test]
fn waiting_callers_are_woken_and_refused() {
    let pool = pool("core_threads = 1\nqueue_capacity = 0\npolicy = ['block', 'caller-runs']");
    let _gate = Gate::fill(&pool);
    let future = Polled::pending(pool.execute_async(|| ()));
    thread::scope(|scope| {
        let waiter = scope.spawn(|| pool.execute(|| ()).unwrap_err().cause().clone());
        eventually(|| pool.stats().waiting == 2);
        pool.shutdown();
        assert_eq!(waiter.join().unwrap(), Cause::ShutDown);
    });
    assert_eq!(future.finish().unwrap_err().cause(), &Cause::ShutDown);
}

#[test]
fn a_future_that_was_given_a_place_and_forgotten_does_not_hold_it_up() {
    let pool = pool("core_threads = 1\nqueue_capacity = 0\npolicy = 'block'");
    let gate = Gate::fill(&pool);
    let future = Polled::pending(pool.execute_async(|| ()));
    gate.open();
    eventually(|| future.is_woken());
    pool.close().unwrap();
    assert_eq!(future.finish().unwrap_err().cause(), &Cause::ShutDown);
}

#[test]
fn shutdown_now_hands_the_queue_back_in_order() {
    let pool = pool("core_threads = 1\nqueue_capacity = 9000");
    let (gate, (ran, order)) = (Gate::hold(&pool), mpsc::channel());
    let submit = |number| {
        let ran = ran.clone();
        pool.submit(move || ran.send(number).unwrap()).unwrap()
    };
    let mut handles: Vec<_> = (0..9000).map(submit).collect();
    assert!(handles[0].cancel());
    let mut tasks = pool.shutdown_now();
    drop(tasks.pop());
    assert_eq!(handles.pop().unwrap().join(), Err(TaskError::Cancelled));
    tasks.into_iter().for_each(brimful::Task::run);
    assert!(order.try_iter().eq(1..8999));
    assert_eq!(handles.pop().unwrap().join(), Ok(()));
    assert_eq!((assert_sums(&pool, 9001).returned, pool.stats().active), (8999, 1));
    gate.open();
    assert!(pool.await_termination(PATIENCE));
}

#[test]
fn close_gives_up_at_shutdown_timeout() {
    let pool = pool("core_threads = 1\nqueue_capacity = 2\nshutdown_timeout = '5ms'");
    let _gate = Gate::fill(&pool);
    for result in [pool.close(), futures_lite::future::block_on(pool.close_async())] {
        let unfinished = result.unwrap_err();
        assert_eq!((unfinished.active, unfinished.queued, unfinished.on_own_thread), (1, 2, false));
        assert!(unfinished.to_string().contains("`shutdown_timeout` ran out"), "{unfinished}");
    }
}

#[test]
fn dropping_the_last_handle_waits_for_tasks_and_their_thread_locals() {
    static FLUSHED: AtomicBool = AtomicBool::new(false);
    struct Flush;
    impl Drop for Flush {
        fn drop(&mut self) {
            FLUSHED.store(true, SeqCst);
        }
    }
    thread_local!(static BUFFER: Flush = const { Flush });

    let (pool, census) = (pool("core_threads = 3"), Census::default());
    let labelled = pool.labelled("still open");
    drop(pool);
    labelled.execute(|| BUFFER.with(|_| ())).unwrap();
    (0..1000).for_each(|_| _ = labelled.execute(census.task()).unwrap());
    drop(labelled);
    assert_eq!((census.ran(), FLUSHED.load(SeqCst)), (1000, true));
}

#[test]
fn a_task_may_close_its_own_pool() {
    let pool = pool("");
    let own = pool.clone();
    let closing = pool.submit(move || (own.close(), own.await_termination(Duration::MAX)));
    let (closed, terminated) = closing.unwrap().join().unwrap();
    assert!(closed.unwrap_err().on_own_thread && !terminated);
    assert!(pool.await_termination(PATIENCE));
}

#[test]
fn the_last_handle_may_be_inside_a_task() {
    for cancel in [false, true] {
        let (stopped, stops) = mpsc::channel();
        let builder = Pool::builder("own").core_threads(1);
        let pool = builder.on_thread_stop(move || stopped.send(()).unwrap()).build().unwrap();
        let (gate, last) = (Gate::hold(&pool), pool.clone());
        let handle = pool.submit(move || drop(last)).unwrap();
        drop(pool);
        thread::scope(|scope| {
            if cancel {
                // Dropping the closure closes the pool, which waits for the task at the gate.
                let canceller = scope.spawn(|| handle.cancel());
                scope.spawn(|| gate.open());
                canceller.join().unwrap();
            }
            gate.open();
        });
        assert!(matches!(handle.join(), Ok(()) | Err(TaskError::Cancelled)));
        stops.recv_timeout(PATIENCE).unwrap();
    }
}

#[test]
fn pools_close_all_at_once() {
    let pools = Pools::from_toml("[pools.a]\n[pools.b]").unwrap();
    let [a, b] = ["a", "b"].map(|name| pools.get(name).unwrap());
    a.execute(move || eventually(|| b.is_shutdown())).unwrap();
    pools.close().unwrap();
    assert_eq!(a.stats().completed, 1);
}

#[test]
fn a_pools_timeout_does_not_wait_behind_a_pool_that_has_none() {
    let ways_to_close: [fn(Pools); 3] = [
        |pools| assert_eq!(pools.close().unwrap_err().pool, "b"),
        |pools| assert!(futures_lite::future::block_on(pools.close_async()).is_err()),
        drop,
    ];
    for (way, close) in ways_to_close.into_iter().enumerate() {
        let pools = Pools::from_toml("[pools.a]\n[pools.b]\nshutdown_timeout = '5ms'").unwrap();
        let [(started, has_started), (cancelled, was_cancelled)] =
            [(); 2].map(|()| mpsc::channel());
        let until_cancelled = move || {
            started.send(()).unwrap();
            eventually(brimful::is_cancelled);
            cancelled.send(()).unwrap();
        };
        pools.get("b").unwrap().execute(until_cancelled).unwrap();
        let until_b_gives_up = move || was_cancelled.recv_timeout(PATIENCE);
        let heard = pools.get("a").unwrap().submit(until_b_gives_up).unwrap();
        has_started.recv().unwrap();
        close(pools);
        assert_eq!(heard.join(), Ok(Ok(())), "with way {way}");
    }
}

#[test]
fn every_way_to_close_waits_for_thread_local_destructors() {
    struct Slow(Box<dyn Fn()>);
    impl Drop for Slow {
        fn drop(&mut self) {
            (self.0)();
        }
    }
    thread_local!(static LOCAL: std::cell::OnceCell<Slow> = const { std::cell::OnceCell::new() });

    // The thread may also have retired before the pool is closed.
    for keys in ["", "core_threads = 0\nkeep_alive = '0s'"] {
        let (pool, gate) = (pool(&format!("shutdown_timeout = '1h'\n{keys}")), Gate::default());
        let wait = gate.task();
        pool.execute(|| LOCAL.with(|local| _ = local.set(Slow(Box::new(wait))))).unwrap();
        (!keys.is_empty()).then(|| gate.await_arrivals(1));
        pool.shutdown();
        gate.await_arrivals(1);
        assert!(!pool.await_termination(Duration::from_millis(5)));
        let closing = Polled::pending(pool.close_async());
        gate.open();
        assert_eq!((closing.finish(), pool.close()), (Ok(()), Ok(())));
    }
}
