//! Results, cancellation, `queue_timeout` and groups.

use std::time::Duration;

use brimful::{Failure, TaskError};
use brimful_tests::built::pool;
use brimful_tests::gate::{Census, Gate, PATIENCE, assert_sums, eventually};

#[test]
fn a_join_that_times_out_gives_the_handle_back() {
    let pool = pool("");
    let gate = Gate::default();
    let wait = gate.task();
    let handle = pool
        .submit(move || {
            wait();
            7
        })
        .unwrap();
    let handle = handle.join_timeout(Duration::from_millis(1)).unwrap_err();
    gate.await_arrivals(1);
    assert!(!handle.is_finished() && !handle.cancel());
    gate.open();
    assert_eq!(handle.join_timeout(Duration::MAX).unwrap(), Ok(7));
}

#[test]
fn dropping_a_handle_detaches_its_task() {
    let (pool, census) = (pool("core_threads = 1"), Census::default());
    let gate = Gate::hold(&pool);
    drop(pool.submit(census.task()).unwrap());
    gate.open();
    pool.close().unwrap();
    assert_eq!((census.ran(), census.alive()), (1, 0));
}

#[test]
fn cancelling_every_queued_task_frees_them_at_once_and_close_returns() {
    let (pool, census) = (pool("core_threads = 1\nqueue_capacity = 50"), Census::default());
    let gate = Gate::hold(&pool);
    let handles: Vec<_> = (0..50).map(|_| pool.submit(census.task()).unwrap()).collect();
    assert!(pool.is_full());
    assert!(handles.iter().all(|handle| handle.cancel() && !handle.cancel()));
    assert_eq!((census.alive(), pool.is_full(), assert_sums(&pool, 51).queued), (0, false, 0));
    assert!(handles.into_iter().all(|handle| handle.join() == Err(TaskError::Cancelled)));
    gate.open();
    pool.close().unwrap();
    assert_eq!((census.ran(), assert_sums(&pool, 51).cancelled), (0, 50));
}

#[test]
fn cancelling_always_frees_the_place() {
    let pool = pool("core_threads = 1\nqueue_capacity = 4");
    let gate = Gate::hold(&pool);
    let cancelled =
        (0..100).map_while(|_| pool.submit(|| ()).ok()).filter(|it| it.cancel()).count();
    assert_eq!(cancelled, 100);
    assert_sums(&pool, 101);
    gate.open();
    eventually(|| !pool.is_full());
    pool.submit(|| ()).unwrap().join().unwrap();
    let _gate = Gate::fill(&pool);
    assert!(pool.is_full());
}

#[test]
fn a_task_expires_at_its_deadline_though_no_worker_is_free() {
    let census = Census::default();
    let pools =
        brimful::Pools::from_toml("[pools.p]\ncore_threads = 1\nqueue_capacity = 3").unwrap();
    let pool = pools.get("p").unwrap();
    let _gate = Gate::hold(&pool);
    // The time-out comes by reload, so that the task that holds the thread cannot expire.
    let early = pool.submit(census.task()).unwrap();
    let timed = "[pools.p]\ncore_threads = 1\nqueue_capacity = 3\nqueue_timeout = '20ms'";
    pools.reload_from(&brimful::Config::from_toml(timed).unwrap()).unwrap();
    assert_eq!(early.join_timeout(PATIENCE).unwrap(), Err(TaskError::Expired));

    pool.execute(census.task()).unwrap();
    let group = pool.group::<()>();
    group.spawn(|| Ok(())).unwrap();
    let awaited = pool.submit(census.task()).unwrap();
    assert_eq!(futures_lite::future::block_on(awaited), Err(TaskError::Expired));
    assert_eq!(group.wait().unwrap_err().0, [(0, Failure::Task(TaskError::Expired))]);
    let stats = assert_sums(&pool, 5);
    assert_eq!((stats.expired, stats.queued, census.ran(), census.alive()), (4, 0, 0, 0));
}

#[test]
fn a_new_time_out_reaches_a_long_queue_of_tasks_that_were_never_timed() {
    let untimed = "[pools.p]\ncore_threads = 1\nqueue_capacity = 200_000";
    let (pools, census) = (brimful::Pools::from_toml(untimed).unwrap(), Census::default());
    let pool = pools.get("p").unwrap();
    let _gate = Gate::hold(&pool);
    (0..150_000).for_each(|_| _ = pool.execute(census.task()).unwrap());
    let last = pool.submit(census.task()).unwrap();
    let timed = format!("{untimed}\nqueue_timeout = '1ms'");
    pools.reload_from(&brimful::Config::from_toml(&timed).unwrap()).unwrap();
    assert_eq!(last.join_timeout(PATIENCE).unwrap(), Err(TaskError::Expired));
    assert_eq!((pool.stats().expired, census.ran(), census.alive()), (150_001, 0, 0));
}

#[test]
fn no_task_is_missed_between_one_sweep_and_the_next() {
    let untimed = "[pools.p]\ncore_threads = 1";
    let pools = brimful::Pools::from_toml(untimed).unwrap();
    let pool = pools.get("p").unwrap();
    let _gate = Gate::hold(&pool);
    let timed = format!("{untimed}\nqueue_timeout = '1us'");
    pools.reload_from(&brimful::Config::from_toml(&timed).unwrap()).unwrap();
    // Each caller comes back just as the sweep that expired its last task plans the next.
    let expire_in_turn = || {
        for _ in 0..1000 {
            let handle = pool.submit(|| ()).unwrap();
            assert_eq!(handle.join_timeout(PATIENCE).unwrap(), Err(TaskError::Expired));
        }
    };
    expire_in_turn();
    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(expire_in_turn))));
}

#[test]
fn tasks_that_are_in_time_run_under_a_queue_timeout() {
    let (pool, census) = (pool("queue_timeout = '1h'\npolicy = 'block'"), Census::default());
    (0..20_000).for_each(|_| _ = pool.execute(census.task()).unwrap());
    pool.close().unwrap();
    assert_eq!(census.ran(), 20_000);
}

#[test]
fn a_group_keeps_only_its_failures() {
    let pool = pool("core_threads = 2\nqueue_capacity = 8\npolicy = 'block'");
    let group = pool.group();
    for number in 0..10_000 {
        let task = move || match number {
            9000 => panic!("nine thousand"),
            17 | 4000 => Err(number),
            _ => Ok(()),
        };
        group.spawn(task).unwrap();
    }
    let panicked = Failure::Task(TaskError::Panicked("nine thousand".into()));
    let expected = [(17, Failure::Returned(17)), (4000, Failure::Returned(4000)), (9000, panicked)];
    assert_eq!(group.wait().unwrap_err().0, expected);
    let stats = assert_sums(&pool, 10_000);
    assert_eq!((stats.completed, stats.failed, stats.panicked), (9997, 2, 1));
    assert_eq!(pool.group::<()>().wait(), Ok(()));
}

#[test]
fn a_group_reports_tasks_that_the_policy_dropped() {
    let pool = pool("core_threads = 1\nqueue_capacity = 0\npolicy = 'discard'");
    let _gate = Gate::fill(&pool);
    let group = pool.group::<()>();
    group.spawn(|| Ok(())).unwrap();
    assert_eq!(group.wait().unwrap_err().0, [(0, Failure::Task(TaskError::Discarded))]);
}
