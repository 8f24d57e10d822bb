//! Waiting for one's own pool, and groups that are shared or fail fast.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use brimful::{Failure, Group, Placement, Pool, TaskError, TaskHandle, is_cancelled};
use brimful_tests::built::pool;
use brimful_tests::gate::{Census, Gate, assert_sums, eventually};

use crate::support::Polled;

fn fibonacci(pool: &Pool, n: u64) -> u64 {
    if n < 2 {
        return n;
    }
    let submit = |n| {
        let own = pool.clone();
        pool.submit(move || fibonacci(&own, n)).unwrap()
    };
    [n - 1, n - 2].map(submit).map(|handle| handle.join().unwrap()).iter().sum()
}

#[test]
fn workers_that_all_join_their_children_finish() {
    for keys in ["core_threads = 1", "core_threads = 4", "core_threads = 4\ntenant_max_running = 1"]
    {
        let pool = pool(keys).for_tenant("acme");
        assert_eq!(fibonacci(&pool, 15), 610);
        assert_eq!(assert_sums(&pool, 1972).completed, 1972);
    }
}

#[test]
fn deep_nesting_does_not_overflow_a_small_stack() {
    fn descend(pool: Pool, depth: u32) -> u32 {
        let own = pool.clone();
        if depth == 0 {
            0
        } else {
            pool.submit(move || descend(own, depth - 1)).unwrap().join().unwrap() + 1
        }
    }
    assert_eq!(descend(pool("core_threads = 1\nstack_size = '64KiB'"), 20_000), 20_000);
}

#[test]
fn a_join_with_a_time_limit_never_runs_the_task() {
    let pool = pool("core_threads = 1");
    let own = pool.clone();
    let waited = pool
        .submit(move || own.submit(|| ()).unwrap().join_timeout(Duration::from_millis(1)).is_err());
    assert_eq!(waited.unwrap().join(), Ok(true));
}

#[test]
fn a_wait_for_oneself_is_an_error() {
    let pool = pool("core_threads = 1");
    let ((give, own_handle), (tell, told)) = (mpsc::channel::<TaskHandle<()>>(), mpsc::channel());
    let (own, group) = (pool.clone(), pool.group::<()>());
    let task = move || {
        // Through a task that it runs itself, which is still inside it.
        let handle = own_handle.recv().unwrap();
        tell.send((own.submit(|| handle.join()).unwrap().join(), own.wait_idle())).unwrap();
    };
    give.send(pool.submit(task).unwrap()).unwrap();
    assert_eq!(
        told.recv().unwrap(),
        (Ok(Err(TaskError::WaitsForItself)), Err(TaskError::WaitsForItself))
    );

    let clone = group.clone();
    group
        .spawn(move || {
            (clone.wait().unwrap_err().0[0].1 == Failure::Task(TaskError::WaitsForItself))
                .then_some(())
                .ok_or(())
        })
        .unwrap();
    assert_eq!(group.wait(), Ok(()));
}

fn spread(group: &Group<()>, depth: u32, nodes: &Arc<AtomicU64>) {
    let (clone, nodes) = (group.clone(), Arc::clone(nodes));
    let task = move || {
        nodes.fetch_add(1, SeqCst);
        (0..2 * depth.min(1)).for_each(|_| spread(&clone, depth - 1, &nodes));
        Ok(())
    };
    group.spawn(task).unwrap();
}

#[test]
fn a_group_waits_for_the_tasks_that_its_tasks_spawn_and_not_for_clones() {
    let pool = pool("core_threads = 1");
    let count = |pool: Pool| {
        let (group, nodes) = (pool.group(), Arc::default());
        let _kept = group.clone();
        spread(&group, 8, &nodes);
        group.wait().map(|()| nodes.load(SeqCst))
    };
    assert_eq!(count(pool.clone()), Ok(511));
    let own = pool.clone();
    assert_eq!(pool.submit(move || count(own)).unwrap().join(), Ok(Ok(511)));
}

#[test]
fn every_waiter_hears_that_a_groups_task_failed() {
    let pool = pool("");
    let group = pool.group();
    group.spawn(|| Ok(())).unwrap();
    group.spawn(|| Err("no")).unwrap();
    assert_eq!(group.clone().wait().unwrap_err().0, [(1, Failure::Returned("no"))]);

    let reported = [(1, Failure::Task(TaskError::AlreadyReported))];
    assert_eq!(group.clone().wait().unwrap_err().0, reported);
    assert_eq!(futures_lite::future::block_on(group.wait_async()).unwrap_err().0, reported);
}

#[test]
fn a_group_that_fails_fast_starts_nothing_more_and_cancels_what_is_running() {
    let (pool, census, gate) = (pool("core_threads = 2"), Census::default(), Gate::default());
    let (group, wait) = (pool.group().fail_fast(), gate.task());
    let (started, has_started) = mpsc::channel();
    let running = move || {
        started.send(()).unwrap();
        eventually(is_cancelled);
        Ok(())
    };
    group.spawn(running).unwrap();
    has_started.recv().unwrap();
    let failing = move || {
        wait();
        Err(())
    };
    group.spawn(failing).unwrap();
    for task in (0..500).map(|_| census.task()) {
        let queued = || {
            task();
            Ok(())
        };
        group.spawn(queued).unwrap();
    }
    gate.open();
    assert_eq!(group.clone().wait().unwrap_err().0, [(1, Failure::Returned(()))]);
    assert_eq!(group.spawn(|| Ok(())).unwrap(), Placement::Discarded);
    let stats = assert_sums(&pool, 502);
    assert_eq!(
        (census.ran(), census.alive(), stats.cancelled, stats.ended_cancelled),
        (0, 0, 500, 1)
    );
}

#[test]
fn wait_idle_returns_once_every_task_has_ended_and_been_counted() {
    for keys in ["", "deadline = '1h'"] {
        let pool = pool(keys);
        for round in 1..=300 {
            let handle = pool.submit(|| ()).unwrap();
            pool.wait_idle().unwrap();
            assert!(handle.is_finished());
            assert_eq!(pool.stats().completed, round);
        }
        let gate = Gate::hold(&pool);
        let waiting = Polled::pending(pool.wait_idle_async());
        gate.open();
        assert_eq!(waiting.finish(), Ok(()));
    }
}

#[test]
fn a_worker_helps_with_a_groups_task_that_was_forwarded_to_it() {
    let pools = "[pools.b]\ncore_threads = 1\n[pools.a]\ncore_threads = 1\nqueue_capacity = 0\npolicy = { name = 'forward', pool = 'b' }";
    let pools = brimful::Pools::from_toml(pools).unwrap();
    let [a, b] = ["a", "b"].map(|name| pools.get(name).unwrap());
    let (_gate, group) = (Gate::hold(&a), a.group::<()>());
    let waited = b.submit(move || (group.spawn(|| Ok(())).unwrap(), group.wait()));
    assert_eq!(waited.unwrap().join(), Ok((Placement::Forwarded, Ok(()))));
}
