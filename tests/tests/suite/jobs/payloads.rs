//! A job is not changed by being stored, and is not dropped for want of memory.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::mpsc;

use brimful::store::JobState;
use brimful::{Cause, Job, JobError, Placement};
use brimful_tests::gate::{Gate, eventually};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::stores::{Backend, on_both_stores};
use super::{attempts, next};
use crate::support::{Numbered, Polled, assert_mentions};

on_both_stores![
    a_value_comes_back_the_same_or_is_refused,
    an_accepted_job_that_cannot_be_stored_is_recorded_as_dead,
    a_payload_that_one_instance_cannot_read_is_left_for_another,
    failures_that_outrun_the_store_slow_callers_down_and_none_is_lost,
    calls_that_were_dropped_count_towards_the_buffer,
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Holding<T>(T);

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Job for Holding<T> {
    const KIND: &str = "holding";
}

fn a_value_comes_back_the_same_or_is_refused(backend: Backend) {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Value {
        Float(Option<f64>),
        Floats(Vec<f64>),
        Nested { inner: Option<Option<u8>> },
        Unit(Option<()>),
        Deep(BTreeMap<String, Vec<(u8, Option<f32>)>>),
        Json(Option<serde_json::Value>),
    }
    let site = backend.site("all", "");
    let (pool, (report, reports)) = (site.jobs_pool(), mpsc::channel());
    pool.register_job(move |job: &Holding<Value>, _| Ok(report.send(job.0.clone())?)).unwrap();
    let deep = |float| Value::Deep([("null".into(), vec![(1, float)])].into());

    for value in [
        Value::Float(Some(f64::INFINITY)),
        Value::Float(Some(f64::NAN)),
        Value::Nested { inner: Some(None) },
        Value::Unit(Some(())),
        Value::Json(Some(serde_json::Value::Null)),
        deep(Some(f32::NEG_INFINITY)),
    ] {
        let cause = pool.dispatch(Holding(value.clone())).unwrap_err().cause().clone();
        assert!(matches!(cause, Cause::Unserialisable(_)), "{value:?}: {cause}");
    }

    let mut random = fastrand::Rng::with_seed(1);
    let floats = (0..1000).map(|_| f64::from_bits(random.u64(..))).filter(|f| f.is_finite());
    for value in [
        Value::Floats(floats.collect()),
        Value::Float(None),
        Value::Nested { inner: Some(Some(0)) },
        Value::Json(Some(serde_json::json!([null]))),
        deep(None),
    ] {
        pool.dispatch(Holding(value.clone())).unwrap();
        assert_eq!(next(&reports), value);
    }
}

fn an_accepted_job_that_cannot_be_stored_is_recorded_as_dead(backend: Backend) {
    let site = backend.site("overflow", "");
    let pool = site.jobs_pool();
    pool.register_job(|_: &Holding<Option<f64>>, _| Err(JobError::new("no paper"))).unwrap();
    assert_eq!(pool.dispatch(Holding(Some(f64::NAN))).unwrap(), Placement::Accepted);
    eventually(|| pool.stats().failed == 1);
    pool.close().unwrap();
    let dead = site.stored_as(JobState::Dead).remove(0);
    assert_eq!(dead.rest.reason, "unstorable");
    assert_mentions(&dead.rest.error.unwrap(), &["not finite", "no paper"]);
    assert_eq!(pool.stats().lost_jobs, 0);
}

fn a_payload_that_one_instance_cannot_read_is_left_for_another(backend: Backend) {
    #[derive(Serialize, Deserialize)]
    struct Newer(String);
    impl Job for Newer {
        const KIND: &str = Numbered::KIND;
    }
    let site =
        backend.site("all", "retry = { attempts = 1000, backoff = '5ms', max_backoff = '5ms' }");
    site.seed([Newer("a secret".into())]);
    let old = site.jobs_pool();
    let _reports = attempts(&old, |_, _| Ok(()));
    eventually(|| old.stats().failed > 0);
    old.close().unwrap();
    let rest = site.stored().remove(0).rest;
    assert_eq!(rest.reason, "unreadable");
    assert!(!rest.error.unwrap().contains("secret"));

    let new = site.jobs_pool();
    new.register_job(|_: &Newer, _| Ok(())).unwrap();
    eventually(|| site.stored().is_empty());
}

fn mebibyte() -> Holding<String> {
    Holding("x".repeat(1 << 20))
}

fn failures_that_outrun_the_store_slow_callers_down_and_none_is_lost(backend: Backend) {
    let site = backend.site("overflow", "");
    let pool = site.jobs_pool();
    pool.register_job(|_: &Holding<String>, _| Err(JobError::permanent("no"))).unwrap();
    let mut accepted = 0;
    let waiting = backend.stall(&site, || {
        loop {
            match Polled::started(pool.dispatch_async(mebibyte())) {
                Ok(placed) => assert_eq!(placed.ok(), Some(Placement::Accepted)),
                Err(waiting) => break waiting,
            }
            accepted += 1;
            assert!(accepted <= 70, "the buffer has no limit");
            eventually(|| pool.stats().failed == accepted);
        }
    });
    accepted += u64::from(waiting.finish().is_ok());
    eventually(|| site.stored().len() as u64 == accepted);
    assert_eq!(pool.stats().lost_jobs, 0);
}

fn calls_that_were_dropped_count_towards_the_buffer(backend: Backend) {
    let site = backend.site("all", "core_threads = 1\nqueue_capacity = 0");
    let pool = site.jobs_pool();
    let gate = Gate::fill(&pool);
    pool.register_job(|_: &Holding<String>, _| Ok(())).unwrap();
    backend.stall(&site, || {
        (0..100).for_each(|_| drop(Polled::started(pool.dispatch_async(mebibyte()))));
    });
    pool.shutdown();
    gate.open();
    pool.close().unwrap();
    let kept = site.stored().len();
    assert!(kept <= 70, "{kept} MiB were kept for callers who had gone");
}
