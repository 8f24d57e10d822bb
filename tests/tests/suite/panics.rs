//! A panic costs no worker and no other task.

use brimful::{Cause, Placement, Pool, TaskError};
use brimful_tests::built::pool;
use brimful_tests::gate::{Gate, assert_sums};

struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        panic!("in a destructor");
    }
}

fn holding_a_bomb() -> impl FnOnce() + Send {
    let bomb = Bomb;
    move || drop(bomb)
}

/// Checks that the pool still works, on its first thread.
#[track_caller]
fn assert_unharmed(pool: &Pool) {
    let name = pool.submit(|| std::thread::current().name().unwrap().to_owned()).unwrap().join();
    assert_eq!(name.unwrap(), "test-1");
}

#[test]
fn in_a_task_its_result_or_its_payload() {
    let pool = pool("core_threads = 1");
    let gate = Gate::hold(&pool);
    pool.execute(|| panic!("in a task")).unwrap();
    pool.execute(|| std::panic::panic_any(Bomb)).unwrap();
    drop(pool.submit(|| Bomb).unwrap());
    let handle = pool.submit(|| panic!("number {}", 7)).unwrap();
    gate.open();
    assert_eq!(handle.join(), Err::<(), _>(TaskError::Panicked("number 7".into())));
    assert_unharmed(&pool);
    assert_eq!(assert_sums(&pool, 6).panicked, 3);
}

#[test]
fn in_a_task_on_its_caller() {
    let pool = pool("core_threads = 1\nqueue_capacity = 0\npolicy = 'caller-runs'");
    let _gate = Gate::fill(&pool);
    for _ in 0..40 {
        assert_eq!(pool.execute(|| panic!("inline")).unwrap(), Placement::RanOnCaller);
    }
    let handle = pool.submit(|| panic!("inline")).unwrap();
    assert_eq!(handle.join(), Err::<(), _>(TaskError::Panicked("inline".into())));
}

#[test]
fn in_the_destructor_of_a_task_that_never_runs() {
    let pool = pool(
        "core_threads = 1\nqueue_capacity = 2\n\
         policy = { name = 'probe', verdicts = ['discard', 'discard', 'evict'] }",
    );
    let gate = Gate::hold(&pool);
    let submit = || pool.submit(holding_a_bomb()).unwrap();
    let cancelled = submit();
    assert!(cancelled.cancel());
    let evicted = submit();
    pool.execute(holding_a_bomb()).unwrap();
    let discarded = submit();
    assert_eq!(pool.execute(holding_a_bomb()).unwrap(), Placement::Discarded);
    let [_, returned] = [submit(), submit()];
    assert_eq!(pool.shutdown_now().len(), 2);
    let fates = [cancelled, evicted, discarded, returned].map(|handle| handle.join().unwrap_err());
    assert_eq!(
        fates,
        [TaskError::Cancelled, TaskError::Evicted, TaskError::Discarded, TaskError::Cancelled]
    );
    gate.open();
    pool.close().unwrap();
    assert_sums(&pool, 8);
}

#[test]
fn in_a_hook() {
    let builder = Pool::builder("test").core_threads(1);
    let pool = builder
        .on_thread_start(|| panic!("start"))
        .on_thread_stop(|| panic!("stop"))
        .build()
        .unwrap();
    assert_unharmed(&pool);
    assert_eq!(pool.close(), Ok(()));
    assert_eq!(pool.stats().hook_panics, 2);
}

#[test]
fn in_a_plugin() {
    let panicking = |place| format!("{{ name = 'probe', panic_in = '{place}' }}");
    let [decide, dropped] = ["decide", "drop"].map(panicking);
    for (chain, expected) in [
        (format!("[{decide}, {dropped}]"), Err(Cause::PolicyPanicked)),
        (format!("[{decide}, 'discard']"), Ok(Placement::Discarded)),
    ] {
        let pool = pool(&format!("core_threads = 1\nqueue_capacity = 0\npolicy = {chain}"));
        let _gate = Gate::fill(&pool);
        assert_eq!(pool.execute(|| ()).map_err(|refused| refused.cause().clone()), expected);
        assert_eq!(assert_sums(&pool, 2).policy_panics, 1);
    }
}

#[test]
fn an_evicted_tasks_destructor_may_use_the_pool() {
    struct Resubmit(Pool);
    impl Drop for Resubmit {
        fn drop(&mut self) {
            self.0.execute(|| ()).unwrap();
        }
    }
    let pool = pool("core_threads = 1\nqueue_capacity = 1\npolicy = 'discard-oldest'");
    let _gate = Gate::hold(&pool);
    let resubmit = Resubmit(pool.clone());
    pool.execute(move || drop(resubmit)).unwrap();
    pool.execute(|| ()).unwrap();
    assert_eq!(assert_sums(&pool, 4).evicted, 2);
}
