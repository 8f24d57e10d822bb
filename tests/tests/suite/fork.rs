//! A process that forks. Each test has a process of its own, so that no other test holds a lock.

use std::time::Duration;

use brimful::{Cause, Pool, Pools, TaskError};
use brimful_tests::child::{in_forked_child, in_own_process};
use brimful_tests::gate::Gate;

fn one_thread() -> brimful::PoolBuilder {
    Pool::builder("p").core_threads(1)
}

#[test]
fn a_child_is_refused_by_its_parents_pool_and_can_drop_it() {
    in_own_process(|| {
        let pool = one_thread().build().unwrap();
        let gate = Gate::hold(&pool);
        in_forked_child(|| {
            assert_eq!(pool.execute(|| ()).unwrap_err().cause(), &Cause::Forked);
            assert_eq!(pool.scope(|s| s.spawn(|| ())).unwrap_err().never_ran, 1);
            assert_eq!(pool.close(), Ok(()));
        });
        gate.open();
        assert_eq!(pool.submit(|| 7).unwrap().join(), Ok(7));
    });
}

#[test]
fn a_child_can_drop_pools_that_its_parent_watches() {
    in_own_process(|| {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("brimful.toml");
        std::fs::write(&file, "[pools.p]").unwrap();
        let pools = Pools::load(&file).unwrap();
        pools.watch().unwrap();
        in_forked_child(move || drop(pools));
    });
}

#[test]
fn a_pool_that_a_child_starts_has_its_time_outs() {
    let expire_one = || {
        let pool = one_thread().build().unwrap();
        let _gate = Gate::hold(&pool);
        let hasty = || pool.with_deadline(std::time::Instant::now() + Duration::from_millis(20));
        let queued = (0..).find_map(|_| hasty().submit(|| ()).ok()).unwrap();
        assert_eq!(queued.join(), Err(TaskError::Expired));
    };
    in_own_process(|| {
        expire_one();
        in_forked_child(expire_one);
    });
}
