//! A backlog is shared between lanes as a queue is.

use std::sync::mpsc;

use brimful::JobError;
use brimful::store::JobState;
use brimful_tests::gate::{Gate, eventually};

use super::stores::{Backend, on_both_stores};
use super::{attempts, next, stored};
use crate::support::Numbered;

on_both_stores![
    a_job_keeps_its_label_and_tenant_through_the_store,
    a_quiet_tenant_does_not_wait_for_a_loud_ones_backlog,
    a_lane_at_its_cap_is_passed_over,
];

fn a_job_keeps_its_label_and_tenant_through_the_store(backend: Backend) {
    let site = backend.site("overflow", "retry = { backoff = '1ms' }");
    let (pool, (report, reports)) = (site.jobs_pool(), mpsc::channel());
    let registered = pool.register_job(move |_: &Numbered, cx| {
        report.send((cx.label().map(str::to_owned), cx.tenant().map(str::to_owned)))?;
        if cx.attempt() == 1 { Err(JobError::new("at first")) } else { Ok(()) }
    });
    registered.unwrap();
    let tenant = "'; DROP TABLE jobs; --\0é";
    pool.labelled("mail").for_tenant(tenant).dispatch(Numbered(1)).unwrap();
    let lane = (Some("mail".to_owned()), Some(tenant.to_owned()));
    assert_eq!([next(&reports), next(&reports)], [lane.clone(), lane]);
}

fn a_quiet_tenant_does_not_wait_for_a_loud_ones_backlog(backend: Backend) {
    let site = backend.site("all", "core_threads = 1");
    let tenant = |number| Some(if number < 1000 { "loud" } else { "quiet" }.to_owned());
    site.seed_for((0..1005).map(|number| (tenant(number), Numbered(number))));
    let pool = site.jobs_pool();
    let reports = attempts(&pool, |_, _| Ok(()));
    let order: Vec<_> = (0..1005).map(|_| next(&reports).0).collect();
    let (quiet, loud): (Vec<u64>, _) = order.iter().partition(|&&number| number >= 1000);
    assert!(quiet.is_sorted() && loud.is_sorted(), "a lane is out of order: {order:?}");
    let last_quiet = order.iter().position(|&number| number == 1004).unwrap();
    assert!(last_quiet < 200, "the quiet tenant's last job was number {last_quiet} to run");
}

fn a_lane_at_its_cap_is_passed_over(backend: Backend) {
    let keys = "core_threads = 4\ntenant_max_running = 1\n\
                [pools.jobs.labels.reports]\nmax_running = 2";
    let site = backend.site("all", keys);
    let (pool, gate) = (site.jobs_pool(), Gate::default());
    let wait = gate.task();
    let reports = attempts(&pool, move |number, _| Ok(_ = (number < 100).then(&wait)));
    for number in 0..20 {
        stored(&pool.labelled("reports").for_tenant(number.to_string()), number);
        stored(&pool.for_tenant("loud"), 20 + number);
    }
    eventually(|| site.stored_as(JobState::Running).len() == 3);
    assert_eq!(site.stored().iter().filter(|job| job.claimed).count(), 3);

    stored(&pool.for_tenant("quiet"), 100);
    assert_eq!([(); 4].map(|()| next(&reports).0)[3], 100);
    gate.open();
    pool.wait_idle().unwrap();
    assert_eq!(gate.arrivals(), 40);
}
