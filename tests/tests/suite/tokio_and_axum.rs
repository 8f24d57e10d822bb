//! The features `tokio` and `axum`.

use std::sync::mpsc;
use std::time::Instant;

use axum::response::IntoResponse;
use brimful::{Error, TaskError};
use brimful_tests::built::pool;
use brimful_tests::gate::Gate;
use tokio::runtime::{Handle, Runtime};

use crate::support::Numbered;

fn has_runtime() -> bool {
    Handle::try_current().is_ok()
}

#[test]
fn a_task_runs_in_its_submitters_runtime_and_leaves_none_behind() {
    let runtime = Runtime::new().unwrap();
    let (on, off) = (pool("core_threads = 1"), pool("propagate_runtime = false"));
    let spawns = || Handle::current().block_on(tokio::spawn(async { 42 })).unwrap();
    assert_eq!(runtime.block_on(on.offload(spawns)).unwrap(), 42);
    assert_eq!(on.submit(has_runtime).unwrap().join(), Ok(false));
    assert!(!runtime.block_on(off.offload(has_runtime)).unwrap());
}

#[test]
fn a_job_runs_in_the_runtime_where_its_handler_was_registered() {
    let (runtime, pool) = (Runtime::new().unwrap(), pool("core_threads = 1"));
    let (sender, seen) = mpsc::channel();
    let entered = runtime.enter();
    pool.register_job(move |_: &Numbered, _| Ok(sender.send(has_runtime())?)).unwrap();
    drop(entered);
    pool.dispatch(Numbered(1)).unwrap();
    assert_eq!(seen.recv(), Ok(true));
}

/// The status and the `Retry-After`, having checked that the body says nothing more.
fn response_to(error: impl IntoResponse) -> (u16, Option<u64>) {
    let (parts, body) = error.into_response().into_parts();
    let body = futures_lite::future::block_on(axum::body::to_bytes(body, 1000)).unwrap();
    assert_eq!(body, parts.status.canonical_reason().unwrap());
    assert!(parts.extensions.get::<Error>().is_some());
    let wait = parts.headers.get("retry-after").map(|it| it.to_str().unwrap().parse().unwrap());
    (parts.status.as_u16(), wait)
}

#[test]
fn each_error_has_its_status() {
    let pool = pool("core_threads = 1\nqueue_capacity = 4");
    let panicked = pool.submit(|| panic!("the password is hunter2")).unwrap().join();
    assert_eq!(response_to(panicked.unwrap_err()), (500, None));
    assert_eq!(response_to(TaskError::Expired), (504, None));
    assert_eq!(response_to(TaskError::Discarded), (503, None));
    assert_eq!(response_to(pool.dispatch(Numbered(1)).unwrap_err()), (500, None));

    let gate = Gate::hold(&pool);
    let refusal_of = |pool: &brimful::Pool| {
        let refusal = std::iter::repeat_with(|| pool.execute(|| ())).find_map(Result::err).unwrap();
        let seconds = refusal.retry_after().unwrap().as_secs_f64().ceil() as u64;
        let (status, wait) = response_to(refusal);
        assert_eq!(wait, Some(seconds));
        status
    };
    assert_eq!(refusal_of(&pool.with_deadline(Instant::now())), 503);
    assert_eq!(refusal_of(&pool.for_tenant("loud")), 429);
    gate.open();
    pool.shutdown();
    assert_eq!(response_to(pool.execute(|| ()).unwrap_err()), (503, None));
}
