//! Threads: how they start, change in number and retire.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use brimful::{Cause, Pool};
use brimful_tests::built::pool;
use brimful_tests::child::in_own_process;
use brimful_tests::gate::{Census, Gate, assert_sums, eventually};
use brimful_tests::process;
use rustix::process::{Resource, Rlimit, setrlimit};

fn thread_name() -> String {
    thread::current().name().unwrap().to_owned()
}

#[test]
fn threads_are_numbered_after_their_pool_or_prefix() {
    for (keys, prefix) in
        [("", "test-"), ("thread_name = 'order-'", "order-"), ("thread_name = 'io'", "io-")]
    {
        let pool = pool(&format!("core_threads = 2\n{keys}"));
        for number in 1..=2 {
            assert_eq!(
                pool.submit(thread_name).unwrap().join().unwrap(),
                format!("{prefix}{number}")
            );
        }
    }
}

#[test]
fn threads_start_with_their_first_task_unless_prestarted() {
    assert_eq!(pool("core_threads = 3").stats().threads, 0);
    assert_eq!(pool("core_threads = 3\nmax_threads = 9\nprestart = true").stats().threads, 3);
}

#[test]
fn hooks_run_on_each_thread_around_its_tasks() {
    let log = Arc::new(Mutex::new(Vec::new()));
    let note = |what: &'static str| {
        let log = Arc::clone(&log);
        move || log.lock().unwrap().push(format!("{what} {}", thread_name()))
    };
    let builder = Pool::builder("hooked").core_threads(1);
    let pool = builder.on_thread_start(note("start")).on_thread_stop(note("stop")).build().unwrap();
    pool.execute(note("task")).unwrap();
    pool.close().unwrap();
    assert_eq!(*log.lock().unwrap(), ["start hooked-1", "task hooked-1", "stop hooked-1"]);
}

#[test]
fn the_stack_size_is_used() {
    let pool = pool("stack_size = '64 MiB'");
    let deep = || std::hint::black_box(&mut [1u8; 8 << 20])[12_345];
    assert_eq!(pool.submit(deep).unwrap().join(), Ok(1));
}

#[test]
fn idle_threads_retire_down_to_the_core_and_come_back() {
    for (retire_core, left) in [(false, 2), (true, 0)] {
        let pool = pool(&format!(
            "core_threads = 2\nmax_threads = 5\nqueue_capacity = 1\nkeep_alive = '1ms'\n\
             retire_core_threads = {retire_core}"
        ));
        for _ in 0..3 {
            let gate = Gate::default();
            while pool.execute(gate.task()).is_ok() {}
            assert_eq!(pool.stats().threads, 5);
            gate.open();
            eventually(|| pool.stats().threads <= left);
            assert_eq!(pool.stats().threads, left);
        }
    }
}

#[test]
fn the_last_thread_never_retires_from_under_a_task() {
    let pool = pool("core_threads = 0\nmax_threads = 1\nkeep_alive = '0s'");
    for _ in 0..3000 {
        pool.submit(|| ()).unwrap().join().unwrap();
    }
    assert_eq!(assert_sums(&pool, 3000).peak_threads, 1);
}

#[test]
fn both_sizes_change_as_one() {
    let pool = pool("core_threads = 20\nmax_threads = 30");
    let sizes = || (pool.info().settings.core_threads, pool.info().settings.max_threads);
    for (core, max) in [(40, 50), (20, 30)] {
        pool.resize(core, max).unwrap();
        assert_eq!(sizes(), (core, max));
    }
    assert!(pool.resize(31, 30).is_err() && pool.resize(0, 0).is_err());
    assert_eq!(sizes(), (20, 30));
}

#[test]
fn surplus_workers_leave_after_their_current_task() {
    let pool = pool("core_threads = 8\nqueue_capacity = 7000");
    let (first, rest) = (Gate::default(), Gate::default());
    (0..8).for_each(|_| _ = pool.execute(first.task()).unwrap());
    (0..7000).for_each(|_| _ = pool.execute(rest.task()).unwrap());
    first.await_arrivals(8);
    pool.resize(2, 2).unwrap();
    first.open();
    rest.await_arrivals(2);
    eventually(|| pool.stats().threads == 2);
    assert_eq!((rest.arrivals(), pool.stats().queued), (2, 6998));
    // The six that left took their places with them.
    assert_eq!((0..9).filter(|_| pool.execute(|| ()).is_ok()).count(), 2);
}

#[test]
fn a_thread_that_the_system_refuses_costs_nothing_later() {
    in_own_process(|| {
        let started = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&started);
        let pool = (Pool::builder("tight").core_threads(2).queue_capacity(1).stack_size(1 << 30))
            .on_thread_start(move || _ = count.fetch_add(1, SeqCst))
            .build()
            .unwrap();
        let (gate, census) = (Gate::default(), Census::default());
        let limit = |spare: Option<u64>| {
            let current = spare.map(|spare| process::memory("VmSize") + spare);
            setrlimit(Resource::As, Rlimit { current, maximum: None }).unwrap();
        };

        limit(Some(512 << 20));
        let refused = pool.execute(census.task()).unwrap_err();
        assert!(matches!(refused.cause(), Cause::NoThread(_)), "{refused}");
        limit(None);
        pool.execute(gate.task()).unwrap();
        gate.await_arrivals(1);

        // With one thread and no way to start the second, the pool carries on.
        limit(Some(512 << 20));
        pool.execute(refused.into_task()).unwrap();
        assert_eq!(pool.execute(|| ()).unwrap_err().cause(), &Cause::Full);
        limit(None);
        pool.execute(census.task()).unwrap();
        gate.open();
        pool.close().unwrap();
        let stats = assert_sums(&pool, 5);
        assert_eq!((census.ran(), stats.peak_threads, started.load(SeqCst)), (2, 2, 2));
    });
}

#[test]
#[ignore = "starts 15,000 threads"]
fn a_pool_carries_on_at_the_systems_limit_on_memory_maps() {
    in_own_process(|| {
        let pool = pool("core_threads = 20000\nqueue_capacity = 20000\nstack_size = '64KiB'");
        let gate = Gate::default();
        (0..20_000).for_each(|_| _ = pool.execute(gate.task()).unwrap());
        gate.await_arrivals(pool.stats().threads);
        gate.open();
        pool.close().unwrap();
        assert_eq!(assert_sums(&pool, 20_000).completed, 20_000);
    });
}
