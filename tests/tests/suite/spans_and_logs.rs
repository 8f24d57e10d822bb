//! What `tracing` sees. Subscribers change process-wide state, so each test has its own process.

use brimful_tests::built::pool;
use brimful_tests::child::in_own_process;
use brimful_tests::gate::Gate;
use tracing::{Span, info_span};

use crate::support::{Log, assert_mentions};

fn span_name() -> Option<&'static str> {
    Span::current().metadata().map(tracing::Metadata::name)
}

#[test]
fn a_task_runs_in_its_submitters_span_and_leaves_none_behind() {
    in_own_process(|| {
        let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
        for (carries, expected) in [(true, Some("request")), (false, None)] {
            let pool = pool(&format!("core_threads = 1\npropagate_spans = {carries}"));
            let seen = || pool.submit(span_name).unwrap().join().unwrap();
            assert_eq!(info_span!("request").in_scope(seen), expected);
            assert_eq!(seen(), None);
        }
    });
}

#[test]
fn a_task_on_its_caller_leaves_the_callers_span_intact() {
    in_own_process(|| {
        Log::install();
        let pool = pool("core_threads = 1\nqueue_capacity = 0\npolicy = 'caller-runs'");
        let _gate = Gate::fill(&pool);
        let _request = info_span!("request").entered();
        assert_eq!(pool.submit(span_name).unwrap().join(), Ok(Some("request")));
        pool.execute(|| info_span!("inner").in_scope(|| panic!("inline"))).unwrap();
        assert_eq!(span_name(), Some("request"));
    });
}

#[test]
fn a_million_rejections_are_a_few_lines_with_counts() {
    in_own_process(|| {
        let log = Log::install();
        let pool = pool("core_threads = 1\nqueue_capacity = 0").labelled("a\nb\x1b[31m");
        let gate = Gate::fill(&pool);
        assert!((0..1_000_000).all(|_| pool.execute(|| ()).is_err()));
        gate.open();
        pool.close().unwrap();
        let text = log.text();
        let counts = text.lines().map(|line| {
            let (_, count) = line.split_once("rejected=").unwrap();
            count.split([' ', ':']).next().unwrap().parse::<u64>().unwrap()
        });
        assert_eq!(counts.sum::<u64>(), 1_000_000, "{text}");
        assert!(text.lines().count() < 10 && !text.contains('\x1b'), "{text}");
    });
}

#[test]
fn a_plugins_logs_reach_the_host() {
    in_own_process(|| {
        let log = Log::install();
        let pool =
            pool("core_threads = 1\nqueue_capacity = 0\npolicy = { name = 'probe', logs = true }");
        let _gate = Gate::fill(&pool);
        pool.labelled("checkout").execute(|| ()).unwrap_err();
        assert_mentions(
            &log.text(),
            &["through log", "Some(\"checkout\")", "through tracing capacity=0"],
        );
    });
}

#[test]
fn the_summary_of_refusals_names_the_heaviest_tenant_and_a_hooks_panic_is_logged() {
    in_own_process(|| {
        let log = Log::install();
        let builder = brimful::Pool::builder("api").core_threads(1).queue_capacity(4);
        let pool = builder.on_thread_start(|| panic!("no database")).build().unwrap();
        let gate = Gate::hold(&pool);
        (0..10).for_each(|_| drop(pool.for_tenant("loud\nname").execute(|| ())));
        gate.open();
        pool.close().unwrap();
        let expected =
            ["`on_thread_start` panicked: no database", "rejected=7", "heaviest_tenant=\"loud"];
        assert_mentions(&log.text(), &expected);
        assert!(!log.text().contains("loud\nname"));
    });
}
