//! Tenants, labels, caps and forwarding.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use brimful::{Cause, Placement, Pool, Pools, Reason, TaskError};
use brimful_tests::built::{pool, with_plugin_files};
use brimful_tests::gate::{Gate, assert_sums, eventually};

use crate::support::Polled;

/// Submits tasks that wait at the gate until one is refused, and gives their number and its cause.
fn fill(pool: &Pool, gate: &Gate) -> (usize, Cause) {
    (0..).find_map(|count| Some((count, pool.execute(gate.task()).err()?.cause().clone()))).unwrap()
}

/// Computes until `time` has passed, and gives the time that it really took.
fn compute(time: Duration) -> Duration {
    let began = Instant::now();
    while began.elapsed() < time {}
    began.elapsed()
}

#[test]
fn a_loud_tenant_gets_half_the_queue_and_quiet_ones_the_rest() {
    let pool = pool("core_threads = 1\nqueue_capacity = 40");
    let gate = Gate::hold(&pool);
    assert_eq!(fill(&pool.for_tenant("loud"), &gate), (20, Cause::OverShare));
    assert!(pool.for_tenant("loud").is_full() && !pool.for_tenant("quiet").is_full());
    for quiet in 0..20 {
        pool.for_tenant(format!("quiet {quiet}")).execute(gate.task()).unwrap();
    }
    let refused = pool.for_tenant("one too many").execute(|| ()).unwrap_err();
    assert_eq!((refused.reason(), refused.policy()), (Some(Reason::Full), Some("abort")));
    assert_eq!(pool.heaviest_tenants(1)[0].tenant, "loud");
    let stats = assert_sums(&pool, 43);
    assert_eq!(Vec::from_iter(stats.refusals), [("full", 1), ("over_share", 1)]);
    assert_eq!(stats.verdicts["abort"]["reject"], 2);
}

#[test]
fn a_quiet_tenant_goes_ahead_of_a_loud_ones_backlog() {
    let pool = pool("core_threads = 1");
    let (gate, (ran, order)) = (Gate::hold(&pool), mpsc::channel());
    for tenant in ["loud"; 100].into_iter().chain(["quiet"]) {
        let ran = ran.clone();
        pool.for_tenant(tenant).execute(move || ran.send(tenant).unwrap()).unwrap();
    }
    gate.open();
    assert_eq!(order.iter().position(|tenant| tenant == "quiet"), Some(1));
    pool.close().unwrap();
}

/// One thread runs two backlogs. Whatever the machine does to their times, the lane that is next must
/// not be ahead of the other by more than the longest task, by the times that the tasks really took.
fn assert_shares(
    keys: &str,
    lanes: impl Fn(&Pool) -> [Pool; 2],
    weights: [u32; 2],
    micros: [u64; 2],
) {
    let pool = pool(&format!("core_threads = 1\nqueue_capacity = 10_000\n{keys}"));
    let (gate, (ran, runs)) = (Gate::hold(&pool), mpsc::channel());
    for (at, lane) in lanes(&pool).iter().enumerate() {
        for _ in 0..1000 {
            let ran = ran.clone();
            lane.execute(move || _ = ran.send((at, compute(Duration::from_micros(micros[at])))))
                .unwrap();
        }
    }
    gate.open();
    let mut counts = [0; 2];
    let mut used = [Duration::ZERO; 2];
    for (at, time) in runs.iter().take(400) {
        counts[at] += 1;
        used[at] += time / weights[at];
    }
    pool.shutdown_now();
    // The pool's clock also covers what this one does not, such as a pause between the two readings.
    let longest = pool.stats().run_time.max();
    let unseen = (pool.stats().run_time.mean() * pool.stats().run_time.count() as u32)
        .saturating_sub(used[0] * weights[0] + used[1] * weights[1]);
    assert!(used[0].abs_diff(used[1]) <= 2 * longest + unseen, "{used:?} in {counts:?} tasks");
    assert!(counts.iter().all(|&count| count > 0), "{counts:?}");
}

#[test]
fn tenants_share_thread_time_and_not_task_counts() {
    assert_shares("", |pool| ["short", "long"].map(|it| pool.for_tenant(it)), [1, 1], [100, 1000]);
}

#[test]
fn labels_share_thread_time_by_weight() {
    let tables = "labels = { a.weight = 3, b.weight = 1 }";
    assert_shares(tables, |pool| ["a", "b"].map(|it| pool.labelled(it)), [3, 1], [300, 300]);
}

#[test]
fn with_a_cap_of_one_a_tenants_tasks_run_one_at_a_time_in_order() {
    let pool =
        pool("core_threads = 4\ntenant_max_running = 1\npolicy = 'block'\nqueue_capacity = 8");
    let turns: Arc<[AtomicUsize; 3]> = Arc::default();
    for (turn, tenant) in (0..1000).flat_map(|turn| (0..3).map(move |tenant| (turn, tenant))) {
        let turns = Arc::clone(&turns);
        let task = move || {
            assert_eq!(turns[tenant].swap(usize::MAX, SeqCst), turn);
            turns[tenant].store(turn + 1, SeqCst);
        };
        pool.for_tenant(tenant.to_string()).execute(task).unwrap();
    }
    pool.close().unwrap();
    assert_eq!(assert_sums(&pool, 3000).completed, 3000);
}

#[test]
fn no_thread_starts_for_a_task_at_its_cap() {
    let pool =
        pool("core_threads = 4\nmax_threads = 8\nqueue_capacity = 4\nlabels.a.max_running = 2");
    let gate = Gate::default();
    assert_eq!(fill(&pool.labelled("a"), &gate), (4, Cause::OverShare));
    let stats = pool.stats();
    assert_eq!((stats.threads, stats.labels["a"].active, stats.labels["a"].queued), (2, 2, 2));
    assert_eq!((stats.labels["a"].accepted, stats.labels["a"].rejected), (4, 1));
    assert_eq!(pool.submit(|| 7).unwrap().join(), Ok(7));
}

#[test]
fn an_extra_thread_starts_before_a_tenant_is_over_its_share() {
    let pool = pool("core_threads = 1\nmax_threads = 3\nqueue_capacity = 10");
    let gate = Gate::default();
    assert_eq!(fill(&pool.for_tenant("loud"), &gate), (3 + 5, Cause::OverShare));
    gate.await_arrivals(3);
}

#[test]
fn one_labels_tenants_leave_room_for_another_label() {
    let pool =
        pool("core_threads = 2\nqueue_capacity = 100\nlabels = { a.max_running = 1, b = {} }");
    let gate = Gate::default();
    let flood =
        |tenant: usize| pool.labelled("a").for_tenant(tenant.to_string()).execute(gate.task());
    assert_eq!((0..300).filter(|&tenant| flood(tenant).is_ok()).count(), 1 + 75);
    (0..15).for_each(|_| _ = pool.labelled("b").execute(gate.task()).unwrap());
}

#[test]
fn waiters_wait_by_lane() {
    let pool =
        pool("core_threads = 2\nqueue_capacity = 0\ntenant_max_running = 1\npolicy = 'block'");
    let (loud, quiet) = (pool.for_tenant("loud"), pool.for_tenant("quiet"));
    let (first, second) = (Gate::hold(&loud), Gate::hold(&pool));
    let [capped, free] = [&loud, &quiet].map(|pool| Polled::pending(pool.execute_async(|| ())));
    second.open();
    assert_eq!(free.finish().unwrap(), Placement::Accepted);
    assert!(!capped.is_woken());
    first.open();
    assert_eq!(capped.finish().unwrap(), Placement::Accepted);
}

#[test]
fn eviction_takes_from_its_own_lane_or_when_full_from_the_heaviest() {
    let pool = pool("core_threads = 1\nqueue_capacity = 8\npolicy = 'discard-oldest'");
    let gate = Gate::hold(&pool);
    let submit = |tenant: &str| pool.for_tenant(tenant).submit(|| ()).unwrap();
    let oldest = submit("quiet");
    let loud: Vec<_> = (0..4).map(|_| submit("loud")).collect();
    assert!(loud[0].is_finished(), "the fourth, over its share, took the place of its own first");
    let others = ["1", "2", "3", "4", "5"].map(submit);
    gate.open();
    let evicted: Vec<_> =
        loud.into_iter().map(|handle| handle.join() == Err(TaskError::Evicted)).collect();
    assert_eq!(evicted, [true, true, false, false]);
    assert!(others.into_iter().chain([oldest]).all(|handle| handle.join().is_ok()));
}

#[test]
fn a_task_on_its_caller_counts_against_its_cap_and_can_still_join_its_own() {
    let pool = pool(
        "core_threads = 1\nqueue_capacity = 0\ntenant_max_running = 1\npolicy = 'caller-runs'",
    );
    let (_gate, tenant) = (Gate::hold(&pool), pool.for_tenant("acme"));
    let again = tenant.clone();
    let inner = tenant.submit(move || again.execute(|| ()).map_err(|it| it.cause().clone()));
    assert_eq!(inner.unwrap().join(), Ok(Err(Cause::OverShare)));

    let pools = Pools::from_toml(
        "[pools.p]\ncore_threads = 1\nqueue_capacity = 2\ntenant_max_running = 1\npolicy = 'caller-runs'",
    );
    let pool = pools.unwrap().get("p").unwrap();
    let (gate, tenant) = (Gate::fill(&pool), pool.for_tenant("acme"));
    let (again, idle) = (tenant.clone(), pool.clone());
    let outer = tenant.submit(move || {
        gate.open();
        eventually(|| idle.stats().active == 0);
        (again.submit(|| 7).unwrap().join(), again.wait_idle())
    });
    assert_eq!(outer.unwrap().join(), Ok((Ok(7), Err(TaskError::WaitsForItself))));
}

#[test]
fn the_first_tenant_may_come_while_plain_tasks_are_queued() {
    let pool = pool("core_threads = 1");
    let (gate, (ran, order)) = (Gate::hold(&pool), mpsc::channel());
    let submit = |number| {
        let ran = ran.clone();
        pool.submit(move || ran.send(number).unwrap()).unwrap()
    };
    let before = [0, 1, 2].map(submit);
    let tenants = pool.for_tenant("acme").submit(|| ()).unwrap();
    let after = submit(3);
    assert!(before[1].cancel());
    gate.open();
    assert_eq!((tenants.join(), after.join()), (Ok(()), Ok(())));
    assert!(order.try_iter().eq([0, 2, 3]));
}

#[test]
fn a_tenants_name_is_any_text_up_to_512_bytes() {
    let pool = pool("");
    for name in ["", "'; DROP TABLE jobs; --\0\n\u{202e}", &"é".repeat(256)] {
        let gate = Gate::hold(&pool.for_tenant(name));
        assert_eq!(pool.running()[0].tenant.as_deref(), Some(name));
        gate.open();
        pool.wait_idle().unwrap();
    }
    let refused = pool.for_tenant("x".repeat(513)).execute(|| ()).unwrap_err();
    assert_eq!((refused.cause(), refused.retry_after()), (&Cause::TenantTooLong, None));
}

#[test]
fn tenants_that_have_been_forgotten_come_back_whole() {
    let pool = pool("core_threads = 2\ntenant_max_running = 1\npolicy = 'block'");
    let gate = Gate::hold(&pool.for_tenant("stays"));
    let queued = pool.for_tenant("stays").submit(|| ()).unwrap();
    (0..20_000).for_each(|number| {
        _ = pool.for_tenant((number % 7000).to_string()).execute(|| ()).unwrap()
    });
    eventually(|| pool.stats().completed == 20_000);
    assert!(!queued.is_finished(), "the tenant that stayed is still at its cap");
    gate.open();
    assert_eq!(queued.join(), Ok(()));
}

#[test]
fn a_forwarded_task_is_the_other_pools_and_its_handle_cancels_it_there() {
    let table = |name, other| {
        format!(
            "[pools.{name}]\ncore_threads = 1\nqueue_capacity = 1\npolicy = {{ name = 'forward', pool = '{other}' }}\n"
        )
    };
    let pools =
        Pools::from_toml(&with_plugin_files(&(table("a", "b") + &table("b", "a")))).unwrap();
    let [a, b] = ["a", "b"].map(|name| pools.get(name).unwrap());
    let _full = Gate::fill(&a);
    assert_eq!(a.submit(brimful::current_pool_name).unwrap().join().unwrap().as_deref(), Some("b"));

    let gate = Gate::default();
    assert_eq!(a.execute(gate.task()).unwrap(), Placement::Forwarded);
    gate.await_arrivals(1);
    let queued = a.submit(|| ()).unwrap();
    let refused = a.execute(|| ()).unwrap_err();
    assert_eq!((refused.cause(), refused.policy()), (&Cause::Full, Some("forward")));
    assert!(queued.cancel());
    assert_eq!(assert_sums(&a, 6).forwarded, 3);
    assert_eq!(assert_sums(&b, 3).cancelled, 1);
}

#[test]
fn a_tenant_over_its_share_does_not_trip_the_breaker() {
    let pool = pool(
        "core_threads = 1\nqueue_capacity = 2\npolicy = [{ name = 'breaker', after = '0s' }, 'discard']",
    );
    let _gate = Gate::hold(&pool);
    let placements = |tenant| [(); 2].map(|()| pool.for_tenant(tenant).execute(|| ()).ok());
    // Over its share, it passes the breaker. A full pool trips that.
    assert_eq!(placements("loud"), [Some(Placement::Accepted), Some(Placement::Discarded)]);
    pool.for_tenant("quiet").execute(|| ()).unwrap();
    assert_eq!(pool.for_tenant("third").execute(|| ()).unwrap_err().policy(), Some("breaker"));
}
