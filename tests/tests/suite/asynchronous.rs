//! Async callers, on tokio and on an executor that is not tokio.

use std::thread;

use brimful::{Cause, OffloadError, Placement, Pool, TaskError};
use brimful_tests::built::pool;
use brimful_tests::gate::{Census, Gate, assert_sums, eventually};
use futures_lite::future;
use tokio::runtime::Builder;

use crate::support::Polled;

async fn use_every_way_in(pool: Pool) {
    let census = Census::default();
    let group = pool.group::<()>();
    for number in 0..300 {
        assert_eq!(pool.offload(move || number).await.unwrap(), number);
        assert_eq!(pool.submit_async(move || number).await.unwrap().await, Ok(number));
        assert_eq!(pool.execute_async(census.task()).await.unwrap(), Placement::Accepted);
        group.spawn_async(|| Ok(())).await.unwrap();
    }
    group.wait_async().await.unwrap();
    pool.close_async().await.unwrap();
    assert_eq!((census.ran(), assert_sums(&pool, 1200).completed), (300, 1200));
}

#[test]
fn every_way_in_works_on_any_runtime() {
    let pool = || pool("core_threads = 1\nqueue_capacity = 0\npolicy = 'block'");
    future::block_on(use_every_way_in(pool()));
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        let runtime = builder.build().unwrap();
        // Spawning also shows that the futures are `Send`.
        runtime.block_on(runtime.spawn(use_every_way_in(pool()))).unwrap();
    }
}

#[tokio::test(flavor = "current_thread")]
async fn the_event_loop_keeps_turning_under_caller_runs() {
    let pool = pool("core_threads = 1\nqueue_capacity = 0\npolicy = 'caller-runs'");
    let gate = Gate::fill(&pool);
    let caller = pool.clone();
    let offloading =
        tokio::spawn(async move { caller.offload(|| thread::current().id()).await.unwrap() });
    // Only this loop can open the gate, so the test hangs if the caller blocks it.
    while pool.stats().waiting == 0 {
        tokio::task::yield_now().await;
    }
    gate.open();
    assert_ne!(offloading.await.unwrap(), thread::current().id());
    assert_eq!(pool.stats().ran_on_caller, 0);
}

#[test]
fn no_policy_can_run_a_task_on_an_async_caller() {
    let pool = pool(
        "core_threads = 1\nqueue_capacity = 0\npolicy = { name = 'probe', verdicts = ['run'] }",
    );
    let _gate = Gate::fill(&pool);
    let Err(OffloadError::Rejected(refused)) = future::block_on(pool.offload(|| 7)) else {
        panic!()
    };
    assert_eq!(refused.cause(), &Cause::AsyncCaller);
    assert_eq!(refused.into_task()(), 7);
}

#[test]
fn dropping_an_offload_at_any_point_leaks_no_place() {
    let pool = pool("core_threads = 1\nqueue_capacity = 1\npolicy = 'block'");
    let (gate, census) = (Gate::hold(&pool), Census::default());
    drop(pool.offload(census.task()));
    let queued = Polled::pending(pool.offload(census.task()));
    let waiting = Polled::pending(pool.offload(census.task()));
    let given_a_place = Polled::pending(pool.offload(census.task()));
    drop(waiting);
    drop(queued);
    assert!(given_a_place.is_woken());
    drop(given_a_place);
    assert_eq!((census.alive(), pool.is_full(), assert_sums(&pool, 2).cancelled), (0, false, 1));

    let running = Gate::default();
    let started = Polled::pending(pool.offload(running.task()));
    gate.open();
    running.await_arrivals(1);
    drop(started);
    running.open();
    eventually(|| pool.stats().completed == 2);
    pool.close().unwrap();
    assert_eq!(census.ran(), 0);
}

#[test]
fn futures_dropped_at_random_lose_no_wake_up() {
    let pool = pool("core_threads = 2\nqueue_capacity = 1\npolicy = 'block'");
    let (runtime, census) = (Builder::new_multi_thread().build().unwrap(), Census::default());
    let caller = |seed| {
        let (pool, census) = (pool.clone(), census.clone());
        runtime.spawn(async move {
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..500 {
                let polls = random.u32(..4);
                let give_up = async {
                    for _ in 0..polls {
                        future::yield_now().await;
                    }
                };
                future::or(async { pool.offload(census.task()).await.unwrap() }, give_up).await;
                pool.offload(census.task()).await.unwrap();
            }
        })
    };
    (0..16)
        .map(caller)
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|it| runtime.block_on(it).unwrap());
    pool.submit(|| ()).unwrap().join().unwrap();
    drop(Gate::fill(&pool));
    pool.close().unwrap();
    assert_eq!((census.alive(), pool.stats().waiting), (0, 0));
    assert_sums(&pool, pool.stats().submitted);
}

#[test]
fn a_handle_and_a_close_wake_whoever_polled_them_last() {
    let pool = pool("core_threads = 1");
    let gate = Gate::hold(&pool);
    let mut handle = pool.submit(|| panic!("late")).unwrap();
    drop(Polled::pending(&mut handle));
    let (handle, closing) = (Polled::pending(handle), Polled::pending(pool.close_async()));
    gate.open();
    assert_eq!(handle.finish(), Err::<(), _>(TaskError::Panicked("late".into())));
    assert_eq!(closing.finish(), Ok(()));
}

#[tokio::test(flavor = "current_thread")]
async fn a_loop_of_calls_that_are_answered_at_once_can_still_time_out() {
    for policy in ["discard", "abort"] {
        let pool = pool(&format!("core_threads = 1\nqueue_capacity = 0\npolicy = '{policy}'"));
        let _gate = Gate::fill(&pool);
        let flood = async {
            loop {
                let _ = pool.execute_async(|| ()).await;
            }
        };
        assert!(tokio::time::timeout(std::time::Duration::from_millis(5), flood).await.is_err());
    }
}
