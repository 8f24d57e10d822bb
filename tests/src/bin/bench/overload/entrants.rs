//! Each way to guard eight threads. The peers are given limits that suit the workload, worked out
//! from its task times and number of loud tenants. brimful is told neither.

use std::collections::HashMap;
use std::fmt::Write;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use firq_core::SchedulerConfig;
use little_loadshedder::LoadShed;
use tokio::sync::Semaphore;
use tower_service::Service;

use super::workload::{Arrival, Outcome, Request, THREADS, drive};
use crate::java::Java;
use crate::tenants::Firq;

/// What a well-informed operator would give the peers.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) queue: usize,
    /// Queued and running.
    pub(super) per_tenant: usize,
    pub(super) target_latency: Duration,
}

pub(super) struct Trial<'a> {
    pub(super) arrivals: &'a [Arrival],
    pub(super) deadline: Option<Duration>,
}

impl Trial<'_> {
    pub(super) fn brimful(&self, keys: &str) -> Vec<Outcome> {
        let deadline = self
            .deadline
            .map(|limit| format!("deadline = '{}ms'", limit.as_millis()))
            .unwrap_or_default();
        let pool = brimful_tests::built::pool(&format!(
            "core_threads = {THREADS}\nqueue_capacity = 256\n{deadline}\n{keys}"
        ));
        drive(self.arrivals, self.deadline, |request| {
            let pool =
                request.arrival.label.map_or_else(|| pool.clone(), |label| pool.labelled(label));
            let pool = request
                .arrival
                .tenant
                .map_or_else(|| pool.clone(), |it| pool.for_tenant(it.to_string()));
            drop(pool.execute(|| request.run()));
        })
    }

    /// A semaphore for the threads, one for the queue, and one for each tenant.
    pub(super) fn semaphores(&self, limits: Limits) -> Vec<Outcome> {
        let (runtime, tenants) = (runtime(), Mutex::new(HashMap::new()));
        let semaphore = |permits| Arc::new(Semaphore::new(permits));
        let (threads, places) = (Threads(semaphore(THREADS)), semaphore(THREADS + limits.queue));
        drive(self.arrivals, self.deadline, |request| {
            let mut tenants = tenants.lock().unwrap();
            let own = tenants
                .entry(request.arrival.tenant)
                .or_insert_with(|| semaphore(limits.per_tenant));
            if let (Ok(own), Ok(place)) =
                (own.clone().try_acquire_owned(), places.clone().try_acquire_owned())
            {
                let running = threads.clone().call(request);
                runtime.spawn(async move { (running.await, own, place).0 });
            }
        })
    }

    /// It is told each task's true cost.
    pub(super) fn firq(&self, limits: Limits) -> Vec<Outcome> {
        let config = SchedulerConfig {
            max_global: limits.queue,
            max_per_tenant: limits.per_tenant,
            quantum: 5,
            ..Default::default()
        };
        let pool = Firq::start(THREADS, config);
        drive(self.arrivals, self.deadline, |request| {
            let Arrival { tenant, task_time, .. } = request.arrival;
            pool.offer(
                tenant.unwrap_or(0),
                (task_time.as_millis() as u64).max(1),
                request.deadline,
                Box::new(|| request.run()),
            );
        })
    }

    pub(super) fn load_shedder(&self, limits: Limits) -> Vec<Outcome> {
        let runtime = runtime();
        let service =
            LoadShed::new(Threads(Arc::new(Semaphore::new(THREADS))), 0.1, limits.target_latency);
        drive(self.arrivals, self.deadline, |request| {
            drop(runtime.spawn(service.clone().call(request)))
        })
    }

    pub(super) fn jdk(&self, java: &Java, limits: Limits) -> Vec<Outcome> {
        let mut line = format!(
            "jdk-array 0 schedule {THREADS} {} {}",
            limits.queue,
            self.deadline.map_or(0, |it| it.as_nanos())
        );
        for Arrival { at, task_time, .. } in self.arrivals {
            write!(line, " {} {}", at.as_nanos(), task_time.as_nanos()).unwrap();
        }
        let times: Vec<_> = java.ask(&line).into_iter().map(Duration::from_nanos).collect();
        let outcome = |times: &[Duration]| Outcome {
            started: Some(times[0]).filter(|at| !at.is_zero()),
            answered: times[1],
        };
        times.chunks_exact(2).map(outcome).collect()
    }
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap()
}

/// `spawn_blocking` behind a semaphore. A request gives up its wait at its deadline.
#[derive(Clone)]
struct Threads(Arc<Semaphore>);

impl Service<Request> for Threads {
    type Response = ();
    type Error = ();
    type Future = Pin<Box<dyn Future<Output = Result<(), ()>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let turn = Arc::clone(&self.0).acquire_owned();
        Box::pin(async move {
            let _thread = match request.deadline {
                Some(deadline) => {
                    tokio::time::timeout_at(deadline.into(), turn).await.map_err(drop)?
                }
                None => turn.await,
            };
            tokio::task::spawn_blocking(|| request.run()).await.map_err(drop)
        })
    }
}
