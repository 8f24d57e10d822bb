//! Times, and their export.

use std::time::{Duration, Instant};

use brimful::Pools;
use brimful_tests::built::pool;
use brimful_tests::gate::Gate;
use metrics_exporter_prometheus::PrometheusBuilder;

use crate::support::assert_mentions;

#[test]
fn waits_and_run_times_lie_between_what_the_test_saw() {
    let pool = pool("core_threads = 1");
    pool.submit(|| ()).unwrap().join().unwrap();
    let (earlier, outer) = (pool.stats(), Instant::now());
    let gate = Gate::hold(&pool);
    let handles: Vec<_> = (0..99).map(|_| pool.submit(|| ()).unwrap()).collect();
    let inner = Instant::now();
    assert!(!pool.await_termination(Duration::from_millis(20)));
    let at_least = inner.elapsed();
    gate.open();
    handles.into_iter().for_each(|handle| handle.join().unwrap());
    let bounds = at_least.mul_f64(0.99)..=outer.elapsed().mul_f64(1.01);

    let stats = pool.stats().since(&earlier);
    assert_eq!(
        (stats.completed, stats.queue_wait.count(), stats.run_time.count()),
        (100, 100, 100)
    );
    // One task ran long, and 99 waited for it.
    let (wait, run) = (&stats.queue_wait, &stats.run_time);
    for time in [run.max(), run.mean() * 100, wait.p50(), wait.p95(), wait.p99(), wait.max()] {
        assert!(bounds.contains(&time), "{time:?} is outside {bounds:?}: {stats:#?}");
    }
    assert!(run.p50() < run.max());
}

#[test]
fn every_task_is_timed_up_to_100_000_and_beyond_that_the_count_is_unbiased() {
    let pool = pool("core_threads = 1\npolicy = 'block'");
    let run = |tasks: u64| {
        (1..tasks).for_each(|_| _ = pool.execute(|| ()).unwrap());
        pool.submit(|| ()).unwrap().join().unwrap();
        pool.stats().run_time.count()
    };
    assert_eq!(run(99_000), 99_000);
    assert!(run(901_000).abs_diff(1_000_000) < 60_000);
}

#[test]
fn metrics_carry_every_figure_and_no_callers_label() {
    let pools =
        Pools::from_toml("[pools.orders]\ncore_threads = 1\nmax_threads = 2\nqueue_capacity = 3")
            .unwrap();
    let pool = pools.get("orders").unwrap().labelled("customer-17");
    pool.submit(|| ()).unwrap().join().unwrap();
    let _gate = Gate::fill(&pool);
    pool.execute(|| ()).unwrap_err();
    pools.reload_from(&brimful::Config::default()).unwrap_err();

    let recorder = PrometheusBuilder::new().set_buckets(&[1.0]).unwrap().build_recorder();
    metrics::with_local_recorder(&recorder, || (0..2).for_each(|_| pools.publish_metrics()));
    let text = recorder.handle().render();
    assert!(!text.contains("customer"));
    assert_mentions(
        &text,
        &[
            "brimful_threads{pool=\"orders\"} 2\n",
            "brimful_core_threads{pool=\"orders\"} 1\n",
            "brimful_max_threads{pool=\"orders\"} 2\n",
            "brimful_active_tasks{pool=\"orders\"} 2\n",
            "brimful_queued_tasks{pool=\"orders\"} 3\n",
            "brimful_queue_remaining_tasks{pool=\"orders\"} 0\n",
            "brimful_waiting_callers{pool=\"orders\"} 0\n",
            "brimful_submissions_total{pool=\"orders\",placement=\"accepted\"} 6\n",
            "brimful_submissions_total{pool=\"orders\",placement=\"rejected\"} 1\n",
            "brimful_tasks_total{pool=\"orders\",fate=\"completed\"} 1\n",
            "brimful_queue_wait_seconds_count{pool=\"orders\"} 1\n",
            "brimful_run_time_seconds_count{pool=\"orders\"} 1\n",
            "brimful_reloads_total{result=\"failed\"} 1\n",
            "brimful_last_reload_successful 0\n",
        ],
    );
}

#[test]
fn metrics_name_labels_causes_and_verdicts_but_no_tenant_and_outlast_their_pool() {
    let recorder = PrometheusBuilder::new().build_recorder();
    for _ in 0..2 {
        let pools =
            Pools::from_toml("[pools.p]\nmax_threads = 1\nqueue_capacity = 0\nlabels.reports = {}")
                .unwrap();
        let pool = pools.get("p").unwrap().labelled("reports").for_tenant("customer-17");
        let _gate = Gate::hold(&pool);
        assert_eq!(pool.execute(|| ()).unwrap_err().cause(), &brimful::Cause::Full);
        metrics::with_local_recorder(&recorder, || (0..2).for_each(|_| pools.publish_metrics()));
    }
    let text = recorder.handle().render();
    assert!(!text.contains("customer"), "{text}");
    assert_mentions(
        &text,
        &[
            "brimful_submissions_total{pool=\"p\",placement=\"accepted\"} 2\n",
            "brimful_refusals_total{pool=\"p\",cause=\"full\"} 2\n",
            "brimful_refusals_total{pool=\"p\",cause=\"too_late\"} 0\n",
            "brimful_verdicts_total{pool=\"p\",policy=\"abort\",verdict=\"reject\"} 2\n",
            "brimful_label_active_tasks{pool=\"p\",label=\"reports\"} 1\n",
            "brimful_label_tasks_total{pool=\"p\",label=\"reports\",event=\"rejected\"} 2\n",
        ],
    );
}
