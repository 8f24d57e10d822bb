//! What lanes cost, with empty tasks.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use brimful::Pool;
use brimful_tests::process;
use firq_core::{
    BackpressurePolicy, DequeueResult, EnqueueResult, Priority, Scheduler, SchedulerConfig,
};

use crate::count::{self, tick};
use crate::machine::cores;
use crate::peers::Peer;
use crate::race::Bench;

pub(crate) fn races(bench: &Bench) {
    bench
        .race("tenants: 1,000", |tasks| ours(1000, tasks))
        .peer("firq-core", |tasks| firq(1000, tasks))
        .run();
    bench
        .race("tenants: 100,000 queued at once", |tasks| queued_at_once(100_000, tasks))
        .peer("1,000 tenants", |tasks| queued_at_once(1000, tasks))
        .of_size(1_000_000)
        .run();
    if bench.wants("tenants: 10 million") {
        let pool = Pool::start(cores(), 1024);
        let million = |first: u64| {
            let took = count::time(1_000_000, || {
                (first..first + 1_000_000)
                    .for_each(|number| pool.for_tenant(number.to_string()).spawn(tick));
            });
            (took.as_nanos() / 1_000_000, process::memory("VmRSS") >> 10)
        };
        let each: Vec<_> = (0..10).map(|millions| million(millions * 1_000_000)).collect();
        println!("tenants: 10 million\n  ns a task and KiB resident, for each million: {each:?}");
    }
}

fn names(tenants: u64) -> Vec<String> {
    (0..tenants).map(|number| format!("customer-{number}")).collect()
}

fn ours(tenants: u64, tasks: u64) -> Duration {
    let (pool, names) = (Pool::start(cores(), 1024), names(tenants));
    count::time_submitters(tasks, 1, |share| {
        names
            .iter()
            .cycle()
            .take(share as usize)
            .for_each(|name| pool.for_tenant(name).spawn(tick));
    })
}

/// Queues 100,000 tasks behind a gate, lets them run, and repeats.
fn queued_at_once(tenants: u64, tasks: u64) -> Duration {
    let (pool, names) = (Pool::start(1, 400_000), names(tenants));
    let round = |_| {
        let gate = brimful_tests::gate::Gate::hold(&pool);
        count::time(100_000, || {
            names.iter().cycle().take(100_000).for_each(|name| pool.for_tenant(name).spawn(tick));
            gate.open();
        })
    };
    (0..tasks / 100_000).map(round).sum()
}

/// Its tenants are numbers, which spares it the names.
fn firq(tenants: u64, tasks: u64) -> Duration {
    let config = SchedulerConfig {
        max_global: 1024,
        backpressure: BackpressurePolicy::Timeout { wait: Duration::from_secs(60) },
        top_tenants_capacity: 0,
        ..SchedulerConfig::default()
    };
    let pool = Firq::start(cores(), config);
    count::time_submitters(tasks, 1, |share| {
        (0..share)
            .for_each(|number| assert!(pool.offer(number % tenants, 1, None, Box::new(tick))));
    })
}

/// Threads on a firq-core scheduler.
pub(crate) struct Firq(Arc<Scheduler<Box<dyn FnOnce() + Send>>>, Vec<thread::JoinHandle<()>>);

impl Firq {
    pub(crate) fn start(workers: usize, config: SchedulerConfig) -> Self {
        let scheduler = Arc::new(Scheduler::<Box<dyn FnOnce() + Send>>::new(config));
        let start = |_| {
            let scheduler = Arc::clone(&scheduler);
            thread::spawn(move || {
                loop {
                    match scheduler.dequeue_blocking() {
                        DequeueResult::Task { task, .. } => (task.payload)(),
                        DequeueResult::Empty => {}
                        DequeueResult::Closed => return,
                    }
                }
            })
        };
        let workers = (0..workers).map(start).collect();
        Self(scheduler, workers)
    }

    pub(crate) fn offer(
        &self,
        tenant: u64,
        cost: u64,
        deadline: Option<Instant>,
        payload: Box<dyn FnOnce() + Send>,
    ) -> bool {
        let task = firq_core::Task {
            payload,
            enqueue_ts: Instant::now(),
            deadline,
            priority: Priority::Normal,
            cost,
        };
        matches!(self.0.enqueue(tenant.into(), task), EnqueueResult::Enqueued)
    }
}

impl Drop for Firq {
    fn drop(&mut self) {
        self.0.close_drain();
        self.1.drain(..).for_each(|worker| worker.join().unwrap());
    }
}
