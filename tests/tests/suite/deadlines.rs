//! Deadlines, early refusal and cancellation.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use brimful::{Cause, Overflow, Pool, Reason, TaskError, Verdict, is_cancelled};
use brimful_tests::built::pool;
use brimful_tests::gate::{Census, Gate, PATIENCE, assert_sums, eventually};

use crate::support::Polled;

const HOUR: Duration = Duration::from_secs(3600);

fn within(pool: &Pool, time: Duration) -> Pool {
    pool.with_deadline(Instant::now() + time)
}

/// A task that says when it has started, and ends once it is cancelled.
fn until_cancelled() -> (impl FnOnce() + Send, mpsc::Receiver<()>) {
    let (started, has_started) = mpsc::channel();
    let task = move || {
        let _ = started.send(());
        eventually(is_cancelled);
    };
    (task, has_started)
}

#[test]
fn a_task_expires_at_its_own_deadline_wherever_it_is_in_the_queue() {
    let (pool, census) = (pool("core_threads = 1"), Census::default());
    let gate = Gate::hold(&pool);
    let submit = |time| within(&pool, time).submit(census.task());
    let first = submit(HOUR).unwrap();
    // On a very slow machine it is too late before it is even queued.
    let hasty = (0..).find_map(|_| submit(Duration::from_millis(20)).ok()).unwrap();
    let last = submit(HOUR).unwrap();
    assert_eq!(hasty.join_timeout(PATIENCE).unwrap(), Err(TaskError::Expired));
    gate.open();
    assert_eq!((first.join(), last.join()), (Ok(()), Ok(())));
    assert_eq!((census.ran(), census.alive()), (2, 0));
}

#[test]
fn the_earlier_of_the_configs_and_the_callers_deadline_counts() {
    for (keys, callers) in [
        ("deadline = '1h'", Duration::from_millis(20)),
        ("labels.a.deadline = '20ms'\ndeadline = '1h'", HOUR),
    ] {
        let pool = pool(&format!("core_threads = 1\n{keys}"));
        let _gate = Gate::hold(&pool);
        let queued =
            (0..).find_map(|_| within(&pool.labelled("a"), callers).submit(|| ()).ok()).unwrap();
        assert_eq!(queued.join_timeout(PATIENCE).unwrap(), Err(TaskError::Expired));
    }
}

#[test]
fn a_task_that_would_not_finish_in_time_is_refused_at_once_and_others_are_not() {
    let pool = pool("core_threads = 1\nqueue_capacity = 100_000\npolicy = 'abort'");
    let lesson = Duration::from_millis(10);
    within(&pool, HOUR).submit(move || std::thread::sleep(lesson)).unwrap().join().unwrap();
    let _gate = Gate::hold(&pool);
    (0..10_000).for_each(|_| _ = pool.execute(|| ()).unwrap());

    let refused = within(&pool, 5000 * lesson).execute(|| ()).unwrap_err();
    assert_eq!((refused.cause(), refused.reason()), (&Cause::TooLate, Some(Reason::TooLate)));
    assert!(refused.retry_after().unwrap() >= 10_000 * lesson);
    // Another lane does not wait behind that one, so it is not judged by it.
    within(&pool.for_tenant("quiet"), 5000 * lesson).execute(|| ()).unwrap();
}

#[test]
fn a_wait_for_room_ends_at_the_deadline_and_the_task_is_not_run_late() {
    let pool = pool("core_threads = 1\nqueue_capacity = 0\npolicy = ['block', 'caller-runs']");
    let (_gate, census) = (Gate::hold(&pool), Census::default());
    let refused = within(&pool, Duration::from_millis(5)).execute(census.task()).unwrap_err();
    assert_eq!((refused.cause(), refused.reason()), (&Cause::TooLate, Some(Reason::Full)));
    assert_eq!(census.ran(), 0);
}

#[test]
fn retry_after_counts_the_age_of_the_running_tasks() {
    for tenant in [None, Some("acme")] {
        let pool = pool("core_threads = 1\nqueue_capacity = 0");
        let pool = tenant.map_or_else(|| pool.clone(), |it| pool.for_tenant(it));
        let _gate = Gate::hold(&pool);
        eventually(|| {
            pool.execute(|| ()).unwrap_err().retry_after().unwrap() > Duration::from_millis(30)
        });
    }
}

#[test]
fn a_policy_is_told_the_tenant_and_the_time_left() {
    struct Watch(mpsc::Sender<(Option<String>, Option<Duration>)>);
    impl brimful::RejectionPolicy for Watch {
        type Options = brimful::NoOptions;
        fn new(_: Self::Options, _: &brimful::Setup) -> Result<Self, brimful::PolicyError> {
            Err(brimful::PolicyError::new("it is made by hand"))
        }
        fn decide(&self, overflow: &Overflow) -> Verdict {
            self.0.send((overflow.tenant().map(String::from), overflow.time_left())).unwrap();
            Verdict::Next
        }
    }
    let (told, heard) = mpsc::channel();
    let pool = Pool::builder("p")
        .core_threads(1)
        .queue_capacity(0)
        .deadline(HOUR)
        .policy_value(Watch(told));
    let pool = pool.build().unwrap();
    let _gate = Gate::hold(&pool);
    assert_eq!(pool.for_tenant("acme").execute(|| ()).unwrap_err().policy(), None);
    let (tenant, time_left) = heard.recv().unwrap();
    assert_eq!(tenant.as_deref(), Some("acme"));
    assert!((HOUR / 2..=HOUR).contains(&time_left.unwrap()));
}

#[test]
fn a_running_task_is_cancelled_in_each_way_and_the_next_is_not() {
    let pool = pool("core_threads = 1");
    let assert_next_is_not = |so_far| {
        assert_eq!(pool.submit(is_cancelled).unwrap().join(), Ok(false));
        assert_eq!(pool.stats().ended_cancelled, so_far);
    };
    let (task, has_started) = until_cancelled();
    let handle = pool.submit(task).unwrap();
    has_started.recv().unwrap();
    assert!(!handle.cancel() && !is_cancelled());
    assert_eq!(handle.join(), Ok(()));
    assert_next_is_not(1);

    let (task, has_started) = until_cancelled();
    let future = Polled::pending(pool.offload(task));
    has_started.recv().unwrap();
    drop(future);
    assert_next_is_not(2);

    // It is tried again if the machine is so slow that it expires unstarted.
    eventually(|| {
        within(&pool, Duration::from_millis(20)).submit(until_cancelled().0).unwrap().join().is_ok()
    });
    assert_next_is_not(3);
}

#[test]
fn shutdown_now_and_shutdown_timeout_cancel_the_running_tasks() {
    for is_now in [true, false] {
        let pool = pool("shutdown_timeout = '1ms'");
        let (task, has_started) = until_cancelled();
        pool.execute(task).unwrap();
        has_started.recv().unwrap();
        if is_now {
            pool.shutdown_now();
        } else {
            assert_eq!(pool.close().unwrap_err().active, 1);
        }
        assert!(pool.await_termination(PATIENCE));
        assert_eq!(assert_sums(&pool, 1).ended_cancelled, 1);
    }
}

#[test]
fn a_task_that_is_run_inside_a_cancelled_one_has_its_own_flag() {
    let pool = pool("core_threads = 1\nqueue_capacity = 1\npolicy = 'caller-runs'");
    let (own, (task, has_started)) = (pool.clone(), until_cancelled());
    let outer = pool.submit(move || {
        task();
        let [helped, on_caller] = [(); 2].map(|()| own.submit(is_cancelled).unwrap());
        (helped.join(), on_caller.join(), is_cancelled())
    });
    let outer = outer.unwrap();
    has_started.recv().unwrap();
    outer.cancel();
    assert_eq!(outer.join(), Ok((Ok(false), Ok(false), true)));
}
