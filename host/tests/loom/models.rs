//! The races that the executor must win.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::config::settings::{LabelSettings, Settings};
use crate::error::TaskError;
use crate::executor::permit::wait_for_permit;
use crate::executor::{Executor, Hooks, Refusal, Request, TaskId, removal, report};
use crate::pool::handle::TaskHandle;
use crate::stats::Counters;
use crate::sync::thread;
use crate::task::{Closure, Kind, Task, Work, promise};
use crate::wait::{Latch, Mode, drive};

const STACK: usize = 1 << 17;
pub(crate) const PLAIN: Request<'static> = Request::plain(Kind::Closure);

/// Threads never time out, unless `keep_alive` is changed.
fn sizes(core_threads: usize, max_threads: usize, queue_capacity: usize) -> Settings {
    Settings {
        queue_capacity,
        keep_alive: Duration::MAX,
        prestart: true,
        stack_size: Some(STACK),
        propagate_spans: false,
        propagate_runtime: false,
        stuck_after: Duration::MAX,
        ..Settings::new(core_threads, max_threads, String::new())
    }
}

#[derive(Clone)]
struct Pool {
    executor: Arc<Executor>,
    ran: Arc<AtomicU64>,
    request: Request<'static>,
}

impl Pool {
    fn task(&self) -> impl Work + use<> {
        let ran = Arc::clone(&self.ran);
        Closure(move || _ = ran.fetch_add(1, Relaxed))
    }

    fn place(&self, task: impl Work + 'static) -> Result<TaskId, Refusal> {
        self.executor.submit(&self.request, task, Task::new).map_err(|(_, refusal)| refusal)
    }

    fn execute(&self) -> Result<(), Refusal> {
        self.place(self.task()).map(drop)
    }

    fn submit(&self, body: impl FnOnce() + Send + 'static) -> Result<TaskHandle<()>, Refusal> {
        let (work, promise) = promise(body);
        self.place(work).map(|id| TaskHandle::new(promise, Some((Arc::clone(&self.executor), id))))
    }

    /// An error of `None` is a time-out.
    fn wait_and_execute(&self, limit: Duration) -> Result<(), Option<Refusal>> {
        let answer = drive(wait_for_permit(&self.executor, &self.request, Mode::Blocking, limit));
        answer.ok_or(None)??.fill(Task::new(self.task()));
        Ok(())
    }

    /// Submits a task that ends once the latch is set.
    fn hold(&self) -> Arc<Latch> {
        let gate = Arc::new(Latch::default());
        let held = Arc::clone(&gate);
        self.place(Closure(move || _ = drive(held.wait(Mode::Blocking, None)))).unwrap();
        gate
    }

    /// The label is leaked, since a request only borrows it.
    fn labelled(&self, name: &str) -> Self {
        let label = &*Box::leak(Box::new(self.executor.label(name)));
        Self { request: Request { label: Some(label), ..self.request }, ..self.clone() }
    }

    fn for_tenant(&self, tenant: &'static str) -> Self {
        Self { request: Request { tenant: Some(tenant), ..self.request }, ..self.clone() }
    }

    fn with_deadline(&self, deadline: u64) -> Self {
        Self { request: Request { deadline, ..self.request }, ..self.clone() }
    }

    fn beside<T: Send + 'static>(
        &self,
        body: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> thread::JoinHandle<T> {
        let pool = self.clone();
        thread::Builder::new().stack_size(STACK).spawn(move || body(&pool)).unwrap()
    }
}

/// Runs `scenario` on a new pool, which must then close with as many plain tasks run as it says.
fn model(settings: Settings, scenario: fn(&Pool) -> u64) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(1);
    builder.max_branches = 10_000;
    builder.check(move || {
        let executor = Executor::new(&settings, Hooks::default(), Counters::new(""));
        // Two workers that start at once have too many ways to, so they are first left to fall asleep.
        loom::stop_exploring();
        executor.configure(&settings);
        (1..settings.core_threads).for_each(|_| thread::yield_now());
        loom::explore();
        let pool = Pool { executor, ran: Arc::default(), request: PLAIN };
        let expected = scenario(&pool);
        // Shutdown has models of its own. In the others, one way through it is enough.
        if !pool.executor.is_closed() {
            loom::stop_exploring();
        }
        pool.executor.shut_down();
        assert!(drive(pool.executor.await_termination(Mode::Blocking, None)));
        assert_eq!(pool.ran.load(Relaxed), expected);
        let s = report::stats(&pool.executor);
        assert_eq!(s.accepted, s.completed + s.evicted + s.expired + s.cancelled + s.returned);
        assert_eq!((s.threads, pool.executor.places_taken()), (0, 0));
    });
}

#[test]
fn two_submitters_take_exactly_the_last_place() {
    model(sizes(1, 1, 1), |pool| {
        let gate = pool.hold();
        let other = pool.beside(Pool::execute);
        let admitted = [pool.execute(), other.join().unwrap()];
        assert!(
            admitted.contains(&Ok(()))
                && admitted.iter().any(|it| matches!(it, Err(Refusal::NoRoom(_))))
        );
        gate.set();
        1
    });
}

#[test]
fn a_submitter_is_not_refused_while_another_starts_a_thread() {
    model(sizes(0, 1, 1), |pool| {
        let other = pool.beside(Pool::execute);
        assert_eq!([pool.execute(), other.join().unwrap()], [Ok(()); 2]);
        2
    });
}

#[test]
fn a_worker_going_to_sleep_is_woken_and_frees_its_place_before_its_result() {
    model(sizes(1, 1, 0), |pool| {
        (0..2).for_each(|_| pool.submit(|| ()).unwrap().join().unwrap());
        0
    });
}

#[test]
fn a_searcher_passes_its_duty_on_before_it_runs_its_task() {
    model(sizes(2, 2, 0), |pool| {
        let gate = pool.hold();
        pool.submit(move || gate.set()).unwrap().join().unwrap();
        0
    });
}

#[test]
fn a_task_that_races_another_is_not_stranded() {
    model(sizes(1, 1, 1), |pool| {
        let other = pool.beside(Pool::execute);
        pool.submit(|| ()).unwrap().join().unwrap();
        other.join().unwrap().unwrap();
        1
    });
}

#[test]
fn tasks_keep_their_order_from_one_half_of_the_queue_to_the_other() {
    model(sizes(1, 1, 3), |pool| {
        for number in 0..4 {
            let ran = Arc::clone(&pool.ran);
            let check = move || ran.compare_exchange(number, number + 1, Relaxed, Relaxed);
            pool.place(Closure(move || _ = check())).unwrap();
        }
        4
    });
}

#[test]
fn the_last_thread_never_retires_from_under_a_task() {
    model(Settings { keep_alive: Duration::ZERO, ..sizes(0, 1, 1) }, |pool| {
        (0..2).for_each(|_| pool.submit(|| ()).unwrap().join().unwrap());
        0
    });
}

#[test]
fn a_shrink_strands_nothing() {
    model(sizes(2, 2, 1), |pool| {
        pool.execute().unwrap();
        pool.executor.configure(&sizes(1, 1, 1));
        pool.submit(|| ()).unwrap().join().unwrap();
        1
    });
}

#[test]
fn a_task_that_races_shutdown_is_run_or_refused() {
    for core in [0, 1] {
        model(sizes(core, 1, 1), |pool| {
            let submitter = pool.beside(Pool::execute);
            pool.executor.shut_down();
            assert!(drive(pool.executor.await_termination(Mode::Blocking, None)));
            let ran_by_then = pool.ran.load(Relaxed);
            assert_eq!(submitter.join().unwrap().is_ok(), ran_by_then == 1);
            ran_by_then
        });
    }
}

#[test]
fn shutdown_now_returns_a_task_or_lets_it_run() {
    model(sizes(1, 1, 1), |pool| {
        let submitter =
            pool.beside(|pool| [pool.execute(), pool.execute()].iter().flatten().count());
        pool.executor.shut_down();
        let returned = removal::take_queued(&pool.executor).len();
        (submitter.join().unwrap() - returned) as u64
    });
}

#[test]
fn a_waiter_gets_the_place_that_is_being_freed() {
    model(sizes(1, 1, 0), |pool| {
        (0..2).for_each(|_| pool.wait_and_execute(Duration::MAX).unwrap());
        2
    });
}

#[test]
fn a_waiter_that_times_out_passes_its_place_on() {
    model(sizes(1, 1, 0), |pool| {
        pool.execute().unwrap();
        let impatient = pool.beside(|pool| pool.wait_and_execute(Duration::from_secs(1)));
        pool.wait_and_execute(Duration::MAX).unwrap();
        2 + u64::from(impatient.join().unwrap().is_ok())
    });
}

#[test]
fn shutdown_wakes_a_waiter() {
    model(sizes(1, 1, 0), |pool| {
        pool.execute().unwrap();
        let waiter = pool.beside(|pool| pool.wait_and_execute(Duration::MAX));
        pool.executor.shut_down();
        1 + u64::from(waiter.join().unwrap().is_ok())
    });
}

#[test]
fn a_task_is_cancelled_or_run_even_during_shutdown() {
    model(sizes(1, 1, 0), |pool| {
        let ran = Arc::clone(&pool.ran);
        let handle = pool.submit(move || _ = ran.fetch_add(1, Relaxed)).unwrap();
        pool.executor.shut_down();
        let cancelled = handle.cancel();
        assert_eq!(handle.join(), if cancelled { Err(TaskError::Cancelled) } else { Ok(()) });
        u64::from(!cancelled)
    });
}

#[test]
fn an_evictor_and_a_worker_do_not_both_get_a_task() {
    model(sizes(1, 1, 1), |pool| {
        (0..2).for_each(|_| pool.execute().unwrap());
        assert!(removal::submit_evicting(&pool.executor, &PLAIN, pool.task(), Task::new).is_ok());
        3 - report::stats(&pool.executor).evicted
    });
}

fn with_tenant_cap(cap: usize, settings: Settings) -> Settings {
    Settings { tenant_max_running: Some(cap), ..settings }
}

#[test]
fn the_first_tenant_loses_no_plain_task() {
    model(sizes(1, 1, 6), |pool| {
        (0..2).for_each(|_| pool.execute().unwrap());
        let plain = pool.beside(Pool::execute);
        pool.for_tenant("a").submit(|| ()).unwrap().join().unwrap();
        plain.join().unwrap().unwrap();
        3
    });
}

#[test]
fn a_cap_holds_and_strands_nothing() {
    model(with_tenant_cap(1, sizes(2, 2, 4)), |pool| {
        let running = Arc::new(loom::sync::atomic::AtomicBool::new(false));
        let submit = |()| {
            let running = Arc::clone(&running);
            let task = move || {
                assert!(!running.swap(true, Relaxed));
                running.store(false, Relaxed);
            };
            pool.for_tenant("a").submit(task).unwrap()
        };
        [(); 2].map(submit).into_iter().for_each(|handle| handle.join().unwrap());
        0
    });
}

#[test]
fn a_waiter_at_its_cap_is_served_when_that_is_released() {
    model(with_tenant_cap(1, sizes(2, 2, 0)), |pool| {
        (0..2).for_each(|_| pool.for_tenant("a").wait_and_execute(Duration::MAX).unwrap());
        2
    });
}

#[test]
fn a_reload_that_raises_a_cap_starts_the_task_that_it_held() {
    model(with_tenant_cap(1, sizes(2, 2, 4)), |pool| {
        let gate = pool.for_tenant("a").hold();
        let reload =
            pool.beside(|pool| pool.executor.configure(&with_tenant_cap(2, sizes(2, 2, 4))));
        pool.for_tenant("a").submit(move || gate.set()).unwrap().join().unwrap();
        reload.join().unwrap();
        0
    });
}

/// The first task ends only once the second has run, so a cap that outlives its table is a deadlock.
#[test]
fn a_label_cap_holds_until_a_reload_removes_its_table() {
    let labels = [("a".to_owned(), LabelSettings::default().max_running(1))].into();
    model(Settings { labels, ..sizes(2, 2, 4) }, |pool| {
        let capped = pool.labelled("a");
        let gate = capped.hold();
        let reload_has_begun = Arc::new(AtomicBool::new(false));
        let has_begun = Arc::clone(&reload_has_begun);
        let reload = pool.beside(move |pool| {
            has_begun.store(true, Relaxed);
            pool.executor.configure(&sizes(2, 2, 4));
        });
        let second = move || {
            let was_allowed = reload_has_begun.load(Relaxed);
            gate.set();
            assert!(was_allowed, "it started beyond its label's cap");
        };
        capped.submit(second).unwrap().join().unwrap();
        reload.join().unwrap();
        0
    });
}

/// The model has no timer, so a thread does its work.
#[test]
fn an_overdue_task_expires_once_whether_the_timer_a_worker_or_a_canceller_comes_first() {
    model(sizes(1, 1, 1), |pool| {
        let ran = Arc::clone(&pool.ran);
        let handle = pool.with_deadline(0).submit(move || _ = ran.fetch_add(1, Relaxed)).unwrap();
        let timer = pool.beside(|pool| removal::expire_due(&pool.executor));
        let lost = if handle.cancel() { TaskError::Cancelled } else { TaskError::Expired };
        assert_eq!(handle.join(), Err(lost));
        timer.join().unwrap();
        0
    });
}

#[test]
fn expiry_gives_its_place_to_a_waiter() {
    model(sizes(1, 1, 1), |pool| {
        let gate = pool.hold();
        let permit = pool.executor.permit(&PLAIN).unwrap();
        let waiter = pool.beside(|pool| pool.wait_and_execute(Duration::MAX));
        permit.fill(Task::new(Closure(|| unreachable!())));
        let timed = Settings { queue_timeout: Some(Duration::ZERO), ..sizes(1, 1, 1) };
        pool.executor.configure(&timed);
        removal::expire_due(&pool.executor);
        pool.executor.configure(&sizes(1, 1, 1));
        waiter.join().unwrap().unwrap();
        gate.set();
        // The holder, or the waiter's task, may have been queued while the time-out was in force.
        drive(pool.executor.await_idle(Mode::Blocking));
        assert!(report::stats(&pool.executor).expired >= 1);
        pool.ran.load(Relaxed)
    });
}

/// This is all that forwarding asks of the pool that it forwards to.
#[test]
fn a_permit_that_races_shutdown_keeps_a_thread_for_its_task() {
    model(sizes(0, 1, 1), |pool| {
        let forwarder = pool.beside(|pool| {
            let permit = pool.executor.permit(&pool.for_tenant("a").request);
            permit.map(|permit| permit.fill(Task::new(pool.task())))
        });
        pool.executor.shut_down();
        u64::from(forwarder.join().unwrap().is_ok())
    });
}

#[test]
fn a_helper_and_a_worker_do_not_both_get_a_task() {
    model(sizes(2, 2, 1), |pool| {
        let own = pool.clone();
        let parent = move || {
            let ran = Arc::clone(&own.ran);
            own.submit(move || _ = ran.fetch_add(1, Relaxed)).unwrap().join().unwrap();
        };
        pool.place(Closure(parent)).unwrap();
        drive(pool.executor.await_idle(Mode::Blocking));
        1
    });
}
