//! Requests that arrive on a schedule whatever the pool does, and what became of each.

use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

pub(super) const THREADS: usize = 8;

/// A Poisson stream of tasks that sleep.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    /// As a share of what the threads can do.
    pub(super) load: f64,
    pub(super) task_time: Duration,
    pub(super) is_exponential: bool,
    pub(super) tenants: u64,
    pub(super) label: Option<&'static str>,
    pub(super) from: Duration,
    pub(super) until: Duration,
}

#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub(super) at: Duration,
    pub(super) task_time: Duration,
    /// The position of its stream.
    pub(super) stream: usize,
    pub(super) tenant: Option<u64>,
    pub(super) label: Option<&'static str>,
}

/// Every entrant gets the same arrivals.
pub(super) fn arrivals(streams: &[Stream]) -> Vec<Arrival> {
    let (mut random, mut all) = (fastrand::Rng::with_seed(1), Vec::new());
    for (index, stream) in streams.iter().enumerate() {
        let gap = stream.task_time.div_f64(stream.load * THREADS as f64);
        let mut at = stream.from;
        while at < stream.until {
            let mut exponential = |mean: Duration| mean.mul_f64(-(1.0 - random.f64()).ln());
            at += exponential(gap);
            let task_time = if stream.is_exponential {
                exponential(stream.task_time)
            } else {
                stream.task_time
            };
            let tenant = (stream.tenants > 0)
                .then(|| index as u64 * 1_000_000 + random.u64(..stream.tenants));
            all.push(Arrival { at, task_time, stream: index, tenant, label: stream.label });
        }
    }
    all.sort_by_key(|arrival| arrival.at);
    all
}

/// Times are from the start of the run.
#[derive(Clone, Copy)]
pub(super) struct Outcome {
    /// `None` if it never ran.
    pub(super) started: Option<Duration>,
    /// When it ended, or its caller heard that it would not run.
    pub(super) answered: Duration,
}

/// One request in a pool's hands. Dropping it answers the caller.
pub(super) struct Request {
    pub(super) arrival: Arrival,
    pub(super) deadline: Option<Instant>,
    began: Instant,
    started: Option<Duration>,
    outcome: Arc<OnceLock<Outcome>>,
}

impl Request {
    pub(super) fn run(mut self) {
        self.started = Some(self.began.elapsed());
        thread::sleep(self.arrival.task_time);
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        self.outcome
            .get_or_init(|| Outcome { started: self.started, answered: self.began.elapsed() });
    }
}

/// Offers each arrival at its time, and waits for every answer.
pub(super) fn drive(
    arrivals: &[Arrival],
    deadline: Option<Duration>,
    offer: impl Fn(Request),
) -> Vec<Outcome> {
    let began = Instant::now();
    let offer = |&arrival: &Arrival| {
        thread::sleep(arrival.at.saturating_sub(began.elapsed()));
        let (outcome, deadline) =
            (Arc::default(), deadline.map(|limit| began + arrival.at + limit));
        offer(Request { arrival, deadline, began, started: None, outcome: Arc::clone(&outcome) });
        outcome
    };
    let outcomes: Vec<_> = arrivals.iter().map(offer).collect();
    outcomes.iter().map(|outcome| *outcome.wait()).collect()
}
