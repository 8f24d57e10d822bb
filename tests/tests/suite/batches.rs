//! Scopes and maps. Their tasks borrow heap memory, so that a sanitizer would see a late use of it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use brimful::{Pool, Scope, TaskError, is_cancelled};
use brimful_tests::built::pool;
use brimful_tests::gate::{Census, Gate, assert_sums, eventually};

/// Counts its own drop in memory that it borrows.
struct Borrower<'a>(&'a AtomicU64);

impl Drop for Borrower<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(1, SeqCst);
    }
}

fn quiet_panic<T>() -> T {
    resume_unwind(Box::new("on purpose"))
}

fn grow<'s>(scope: &'s Scope<'s, '_>, children: u64, size: u64, nodes: &'s AtomicU64) {
    scope.spawn(move || {
        nodes.fetch_add(1, SeqCst);
        let children_here = children.min(size - 1);
        (0..children_here)
            .for_each(|child| grow(scope, children, (size - 1 + child) / children_here, nodes));
    });
}

#[test]
fn a_tree_of_tasks_is_whole_whatever_its_shape_and_the_policy() {
    for keys in [
        "queue_capacity = 0",
        "queue_capacity = 16\npolicy = 'discard-oldest'",
        "core_threads = 1\npolicy = 'block'",
        "labels.a.max_running = 1",
    ] {
        for children in [1, 2, 300] {
            let (pool, nodes) = (pool(keys).labelled("a"), Box::new(AtomicU64::new(0)));
            pool.scope(|s| grow(s, children, 10_000, &nodes)).unwrap();
            assert_eq!(nodes.load(SeqCst), 10_000, "{keys}");
            assert_eq!(assert_sums(&pool, 10_000).completed, 10_000, "{keys}");
        }
    }
}

#[test]
fn a_scope_on_the_only_worker_runs_its_own_tasks_and_no_others() {
    let (pool, others) = (pool("core_threads = 1\nqueue_capacity = 4"), Census::default());
    let (own, census) = (pool.clone(), others.clone());
    let counts = pool.submit(move || {
        own.execute(census.task()).unwrap();
        let nodes = Box::new(AtomicU64::new(0));
        let sum = own.scope(|s| {
            grow(s, 3, 500, &nodes);
            assert_eq!(nodes.load(SeqCst), 0, "`spawn` ran a task");
            s.map(0..1000, |number| number).map(Result::unwrap).sum::<u64>()
        });
        (sum, nodes.load(SeqCst), census.ran())
    });
    assert_eq!(counts.unwrap().join(), Ok((Ok(499_500), 500, 0)));
    pool.close().unwrap();
    assert_eq!(others.ran(), 1);
}

#[test]
fn a_listed_task_does_not_wait_while_a_thread_is_idle() {
    let pool = pool("core_threads = 2\nqueue_capacity = 0");
    let (gate, (ran, has_run)) = (Gate::hold(&pool), mpsc::channel());
    let scope = pool.scope(|s| {
        s.spawn(move || {
            s.spawn(move || ran.send(()).unwrap());
            gate.open();
            has_run.recv().unwrap();
        });
    });
    assert_eq!(scope, Ok(()));
}

#[test]
fn panics_in_tasks_and_their_destructors_are_reported_once_the_rest_have_ended() {
    struct Bomb<'a>(#[expect(dead_code)] Borrower<'a>);
    impl Drop for Bomb<'_> {
        fn drop(&mut self) {
            quiet_panic()
        }
    }
    let (pool, drops) = (pool("queue_capacity = 2"), Box::new(AtomicU64::new(0)));
    let error = pool.scope(|s| {
        for number in 0..90 {
            let (borrower, bomb) =
                (Borrower(&drops), (number % 3 == 0).then(|| Bomb(Borrower(&drops))));
            s.spawn(move || {
                let _held = (borrower, bomb);
                (number % 3 == 1).then(quiet_panic::<()>);
            });
        }
    });
    let error = error.unwrap_err();
    assert_eq!(
        (error.panicked, error.never_ran, error.first),
        (60, 0, TaskError::Panicked("on purpose".into()))
    );
    assert_eq!(drops.load(SeqCst), 120);
}

#[test]
fn a_panic_in_the_body_waits_for_the_tasks() {
    let (pool, drops) = (pool("core_threads = 1"), Box::new(AtomicU64::new(0)));
    let unwound = catch_unwind(AssertUnwindSafe(|| {
        pool.scope(|s| {
            // Unwinding opens it.
            let gate = Gate::default();
            s.spawn(gate.task());
            (0..100).map(|_| Borrower(&drops)).for_each(|borrower| s.spawn(|| drop(borrower)));
            quiet_panic::<()>();
        })
    }));
    assert!(unwound.is_err());
    assert_eq!(drops.load(SeqCst), 100);
}

#[test]
fn shutdown_lets_an_open_scope_finish_and_refuses_a_new_one() {
    let (pool, nodes) = (pool("queue_capacity = 2"), Box::new(AtomicU64::new(0)));
    let scope = pool.scope(|s| {
        assert!(pool.close().unwrap_err().on_own_thread);
        assert!(pool.execute(|| ()).is_err());
        let late =
            thread::scope(|other| other.spawn(|| pool.scope(|s| s.spawn(|| ()))).join().unwrap());
        assert_eq!(late.unwrap_err().never_ran, 1);
        (0..10).for_each(|_| grow(s, 2, 100, &nodes));
    });
    assert_eq!((scope, nodes.load(SeqCst), pool.close()), (Ok(()), 1000, Ok(())));
}

#[test]
fn shutdown_now_drops_a_scopes_tasks_and_hands_none_back() {
    let (pool, drops) = (pool("core_threads = 1\nqueue_capacity = 5"), Box::new(AtomicU64::new(0)));
    let (spawned, has_spawned) = mpsc::channel();
    let error = pool.scope(|s| {
        s.spawn(|| {
            // Five are queued, and the rest go on the list.
            (0..20).map(|_| Borrower(&drops)).for_each(|borrower| s.spawn(|| drop(borrower)));
            spawned.send(()).unwrap();
            eventually(is_cancelled);
        });
        has_spawned.recv().unwrap();
        assert!(pool.shutdown_now().is_empty());
        s.spawn(|| ());
    });
    assert_eq!((error.unwrap_err().never_ran, drops.load(SeqCst)), (21, 20));
    assert_eq!(assert_sums(&pool, 22).completed, 1);
}

#[test]
fn only_its_own_deadline_expires_a_scopes_task() {
    let (timed, drops) =
        (pool("deadline = '1ns'\nqueue_timeout = '1ns'"), Box::new(AtomicU64::new(0)));
    timed.scope(|s| grow(s, 10, 100, &drops)).unwrap();
    assert_eq!(drops.swap(0, SeqCst), 100);

    let pool = pool("core_threads = 1\nqueue_capacity = 3");
    let _gate = Gate::hold(&pool);
    let hasty = pool.with_deadline(Instant::now() + Duration::from_millis(10));
    let error =
        hasty.scope(|s| (0..8).map(|_| Borrower(&drops)).for_each(|it| s.spawn(|| drop(it))));
    let error = error.unwrap_err();
    assert_eq!((error.never_ran, error.first, drops.load(SeqCst)), (8, TaskError::Expired, 8));
    assert_eq!(assert_sums(&pool, 9).expired, 8);
}

#[test]
fn a_scopes_task_is_never_evicted() {
    let pool = pool("core_threads = 1\nqueue_capacity = 2\npolicy = 'discard-oldest'");
    let gate = Gate::hold(&pool);
    let scope = pool.scope(|s| {
        s.spawn(|| ());
        let [evicted, _] = [(); 2].map(|()| pool.submit(|| ()).unwrap());
        assert_eq!(evicted.join(), Err(TaskError::Evicted));
        gate.open();
    });
    assert_eq!(scope, Ok(()));
}

#[test]
fn a_map_keeps_the_order_and_gives_each_panic_to_its_own_item() {
    for keys in
        ["queue_capacity = 0", "core_threads = 5", "tenant_max_running = 1\nqueue_capacity = 2"]
    {
        let (pool, table) = (pool(keys).for_tenant("acme"), Vec::from_iter(0..50_000u32));
        let look_up = |at: usize| if at % 9973 == 5 { quiet_panic() } else { table[at] };
        let results =
            pool.scope(|s| s.map(0..table.len(), look_up).map(Result::ok).collect::<Vec<_>>());
        assert!(
            results.unwrap().into_iter().eq(table.iter().map(|&at| (at % 9973 != 5).then_some(at)))
        );
    }
}

#[test]
fn a_map_reads_a_bounded_distance_ahead_of_a_slow_item() {
    let (pool, read, gate) = (pool("core_threads = 2"), AtomicU64::new(0), Gate::default());
    let wait = gate.task();
    let input = (0u64..).inspect(|_| _ = read.fetch_add(1, SeqCst));
    let mut map =
        pool.map(input, move |number| (number == 100_000).then(&wait).map_or(number, |()| number));
    assert_eq!(read.load(SeqCst), 0, "a map reads nothing until it is asked");
    thread::scope(|scope| {
        let consumer = scope.spawn(|| map.nth(100_000));
        gate.await_arrivals(1);
        eventually(|| pool.stats().active + pool.stats().queued == 1);
        assert!(read.load(SeqCst) <= 100_000 + 17 * 1024);
        gate.open();
        assert_eq!(consumer.join().unwrap(), Some(Ok(100_000)));
    });
}

#[test]
fn an_item_does_not_wait_for_an_input_that_has_stalled() {
    let (pool, mapped) = (pool(""), Box::new(AtomicU64::new(0)));
    // After a fast stretch, which makes the chunks large, each item comes only once the last is done.
    let input = (0..50_100).inspect(|&number| {
        _ = (number > 50_000).then(|| eventually(|| mapped.load(SeqCst) == number))
    });
    let count = pool.scope(|s| s.map(input, |_| mapped.fetch_add(1, SeqCst)).count());
    assert_eq!(count, Ok(50_100));
}

#[test]
fn an_unordered_map_is_not_held_up_by_its_first_item() {
    let (pool, gate) = (pool("core_threads = 2"), Gate::default());
    let wait = gate.task();
    let mut map = pool
        .map(0..1000, move |number| (number == 0).then(&wait).map_or(number, |()| number))
        .unordered();
    let mut results: Vec<_> = map.by_ref().take(999).map(Result::unwrap).collect();
    gate.open();
    assert_eq!((map.next(), map.next()), (Some(Ok(0)), None));
    results.sort_unstable();
    assert!(results.into_iter().eq(1..1000));
}

#[test]
fn dropping_a_map_cancels_the_rest_and_drops_every_item_and_result() {
    let (pool, made, drops) =
        (pool("core_threads = 2"), AtomicU64::new(0), Box::new(AtomicU64::new(0)));
    let scope = pool.scope(|s| {
        let input = (0..)
            .map(|number| (number, Borrower(&drops)))
            .inspect(|_| _ = made.fetch_add(1, SeqCst));
        let mut map = s.map(input, |(number, borrower)| {
            eventually(|| number == 0 || is_cancelled());
            borrower
        });
        assert!(map.next().unwrap().is_ok());
    });
    assert_eq!((scope, drops.load(SeqCst)), (Ok(()), made.load(SeqCst)));
    assert!(pool.stats().cancelled > 0);
}

#[test]
fn a_scope_waits_for_a_map_that_was_forgotten() {
    let (pool, words) = (pool("core_threads = 2"), vec![String::from("word"); 100]);
    let seen = Mutex::new(Vec::new());
    // What is forgotten stays reachable, so that a leak checker has nothing to report.
    static FORGOTTEN: AtomicU64 = AtomicU64::new(0);
    let scope = pool.scope(|s| {
        let mut map = s.map(&words, |word| seen.lock().unwrap().push(word.len()));
        map.next().unwrap().unwrap();
        FORGOTTEN
            .store(std::ptr::from_ref(Box::leak(Box::new(map))).expose_provenance() as u64, SeqCst);
    });
    let stats = pool.stats();
    assert_eq!((scope, stats.active + stats.queued), (Ok(()), 0));
    assert_eq!(seen.lock().unwrap().len() as u64, stats.completed);
}

#[test]
fn a_map_of_a_stopped_pool_gives_an_error_for_each_item() {
    let pool: Pool = pool("");
    pool.shutdown();
    assert_eq!(Vec::from_iter(pool.map(0..3, |number| number)), vec![Err(TaskError::Cancelled); 3]);
}

#[test]
fn shutdown_now_stops_a_map_in_the_middle_of_a_chunk() {
    // The chunks are large by then, so these are not both likely to end one.
    for last in [20_000, 20_001] {
        let pool = pool("core_threads = 1\nmax_threads = 1");
        let own = pool.clone();
        let stop_at_last = move |number: usize| {
            if number == last {
                own.shutdown_now();
            }
        };
        let results = Vec::from_iter(pool.map(0..22_000, stop_at_last));
        assert_eq!(results.iter().position(Result::is_err), Some(last + 1));
        let other = results[last + 1..].iter().find(|it| **it != Err(TaskError::Cancelled));
        assert_eq!(other, None);
    }
}

#[test]
fn a_deadline_stops_a_map_in_the_middle_of_a_chunk() {
    const LAST: usize = 5000;
    let pool = pool("core_threads = 1\nmax_threads = 1");
    let hasty = pool.with_deadline(Instant::now() + Duration::from_millis(300));
    let outlast_the_deadline = |number: usize| {
        if number == LAST {
            eventually(is_cancelled);
        }
    };
    let results = Vec::from_iter(hasty.map(0..7000, outlast_the_deadline));
    let other = results[LAST + 1..].iter().find(|it| **it != Err(TaskError::Expired));
    assert_eq!(other, None);
}

#[test]
fn a_freed_place_passes_through_thousands_of_nested_scopes() {
    fn descend(pool: &Pool, depth: u32, at_the_bottom: &(dyn Fn() + Sync)) {
        let deeper =
            || if depth == 0 { at_the_bottom() } else { descend(pool, depth - 1, at_the_bottom) };
        pool.scope(|s| s.spawn(deeper)).unwrap();
    }
    let pool = pool("core_threads = 2\nqueue_capacity = 0\nstack_size = '64KiB'");
    let gate = Gate::hold(&pool);
    descend(&pool, 3000, &|| {
        gate.open();
        eventually(|| pool.stats().completed == 1);
        // It gets the place only once every list has passed it on.
        eventually(|| !pool.is_full());
    });
}

#[test]
fn a_map_on_a_full_pools_worker_goes_on_after_its_input_panics() {
    let pool = pool("core_threads = 1\nqueue_capacity = 0");
    let own = pool.clone();
    let results = pool.submit(move || {
        let mut map = own.map(
            (0..5000).inspect(|number| _ = (number % 1000 == 999).then(quiet_panic::<()>)),
            |it| it,
        );
        let next = || (0..).find_map(|_| catch_unwind(AssertUnwindSafe(|| map.next())).ok())?;
        std::iter::from_fn(next)
            .map(Result::unwrap)
            .eq((0..5000).filter(|number| number % 1000 != 999))
    });
    assert_eq!(results.unwrap().join(), Ok(true));
}
