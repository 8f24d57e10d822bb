//! Allocations, memory and CPU. The counts are process-wide, so this is one test in its own binary.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use brimful_tests::built::{plugin_dir, pool};
use brimful_tests::child::in_own_process;
use brimful_tests::gate::{Gate, eventually};
use brimful_tests::process::CountingAllocator;

#[global_allocator]
static HEAP: CountingAllocator = CountingAllocator::new();

fn allocations(work: impl Fn()) -> usize {
    let before = HEAP.allocations.load(Relaxed);
    (0..10_000).for_each(|_| work());
    HEAP.allocations.load(Relaxed) - before
}

/// How often the threads of the pool called `test` have been put on a core.
fn worker_switches() -> u64 {
    let statuses = std::fs::read_dir("/proc/self/task")
        .unwrap()
        .map(|task| task.unwrap().path().join("status"));
    let statuses: Vec<_> = statuses.filter_map(|path| std::fs::read_to_string(path).ok()).collect();
    let workers = statuses.iter().filter(|status| status.starts_with("Name:\ttest-"));
    let counts =
        workers.flat_map(|status| status.lines().filter(|line| line.contains("ctxt_switches")));
    counts.map(|line| line.rsplit('\t').next().unwrap().parse::<u64>().unwrap()).sum()
}

fn execute_allocates_nothing_and_submit_once() {
    let pool = pool("core_threads = 1\nqueue_capacity = 4000");
    let finish = || pool.submit(|| ()).unwrap().join().unwrap();
    // The first wait sets up the thread's waker, and the first sleep the list of sleepers.
    let gate = Gate::hold(&pool);
    drop(pool.submit(|| ()).unwrap().join_timeout(Duration::from_millis(1)));
    gate.open();
    await_sleep();

    let (forty, aligned, large) = ([7u8; 40], [7u128; 2], [7u8; 200]);
    assert_eq!(allocations(finish), 10_000);
    assert_eq!(
        allocations(|| pool.submit(move || large).unwrap().join().map(drop).unwrap()),
        10_000
    );
    let execute = || {
        pool.execute(move || assert_eq!(forty, [7; 40])).unwrap();
        pool.execute(move || assert_eq!(aligned, [7; 2])).unwrap();
        finish();
    };
    assert_eq!(allocations(execute), 10_000);
}

/// Returns once no worker has been on a core for a while.
fn await_sleep() {
    eventually(|| {
        let (before, used) = (worker_switches(), brimful_tests::process::cpu_time());
        std::thread::sleep(Duration::from_millis(200));
        worker_switches() == before
            && brimful_tests::process::cpu_time() - used < Duration::from_millis(20)
    });
}

fn an_idle_pool_is_small_and_still_whatever_its_capacity_and_history() {
    let before = HEAP.bytes.load(Relaxed);
    let is_small = || HEAP.bytes.load(Relaxed) < before + (1 << 20);
    let pool = pool("core_threads = 32\nprestart = true\nqueue_capacity = 16777216");
    println!("idle: {} bytes", HEAP.bytes.load(Relaxed) - before);
    assert!(is_small());

    let gate = Gate::default();
    (0..300_000).for_each(|_| _ = pool.execute(gate.task()).unwrap());
    assert!(!is_small());
    gate.open();
    eventually(|| pool.stats().completed == 300_000);
    eventually(is_small);
    await_sleep();
}

#[test]
fn the_footprint_is_as_documented() {
    // Building may take a minute, at which the test runner allocates to say that the test is slow.
    plugin_dir();
    in_own_process(|| {
        execute_allocates_nothing_and_submit_once();
        an_idle_pool_is_small_and_still_whatever_its_capacity_and_history();
    });
}
