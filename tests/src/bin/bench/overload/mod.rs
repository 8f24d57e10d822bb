//! Whose work is served under overload. Each row is one open-loop run on eight threads.

mod entrants;
mod workload;

use std::time::Duration;

use brimful_tests::process;
use entrants::{Limits, Trial};
use workload::{Arrival, Outcome, Stream, THREADS, arrivals};

use crate::race::{Bench, percentile};

const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

const DEADLINE: Duration = millis(150);
/// Arrivals before this are left out of the figures, unless a row says otherwise.
const WARM_UP: Duration = millis(1000);
const LENGTH: Duration = millis(5000);

fn stream(load: f64, task_millis: u64, tenants: u64) -> Stream {
    Stream {
        load,
        task_time: millis(task_millis),
        is_exponential: false,
        tenants,
        label: None,
        from: Duration::ZERO,
        until: LENGTH,
    }
}

struct Row {
    name: String,
    arrivals: Vec<Arrival>,
    deadline: Option<Duration>,
    /// More of brimful's config.
    keys: &'static str,
    /// `None` for a row that only brimful runs.
    limits: Option<Limits>,
    counted_from: Duration,
}

impl Row {
    fn new(name: impl std::fmt::Display, streams: &[Stream]) -> Self {
        let name = format!("overload: {name}");
        Self {
            name,
            arrivals: arrivals(streams),
            deadline: None,
            keys: "",
            limits: None,
            counted_from: WARM_UP,
        }
    }

    /// The peers' queue holds a quarter of the deadline's worth of 20 ms tasks.
    fn with_deadline(name: impl std::fmt::Display, streams: &[Stream], has_peers: bool) -> Self {
        let limits = has_peers.then_some(Limits {
            queue: 15,
            per_tenant: 1000,
            target_latency: DEADLINE / 2,
        });
        Self { deadline: Some(DEADLINE), limits, ..Self::new(name, streams) }
    }
}

pub(crate) fn races(bench: &Bench) {
    rows().iter().filter(|row| bench.wants(&row.name)).for_each(|row| run(bench, row));
}

fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for (loud, per_tenant) in [(1, 10), (10, 3)] {
        let limits = Some(Limits { queue: 256, per_tenant, target_latency: millis(100) });
        let streams = [stream(0.3, 5, 20), stream(10.0, 50, loud)];
        rows.push(Row {
            limits,
            ..Row::new(format!("20 quiet tenants and {loud} loud"), &streams)
        });
    }
    let labelled = |label, stream| Stream { label: Some(label), ..stream };
    let [a, b] = ["a", "b"].map(|label| labelled(label, stream(2.0, 10, 0)));
    rows.push(Row {
        keys: "labels = { a.weight = 3, b.weight = 1 }",
        ..Row::new("weights 3 and 1", &[a, b])
    });
    rows.push(Row::new("tasks of 2 and 40 ms", &[stream(2.0, 2, 1), stream(2.0, 40, 1)]));
    let streams = [labelled("b", stream(0.4, 5, 0)), labelled("a", stream(5.0, 20, 300))];
    rows.push(Row {
        keys: "labels = { a.max_running = 2 }",
        ..Row::new("beside a capped label of 300 tenants", &streams)
    });

    for (shape, is_exponential) in [("equal", false), ("exponential", true)] {
        for load in [0.8, 2.0, 10.0] {
            let streams = [Stream { is_exponential, ..stream(load, 20, 0) }];
            rows.push(Row::with_deadline(
                format!("deadline, {shape} tasks at {load}x"),
                &streams,
                load > 1.0,
            ));
        }
        let streams = [Stream { is_exponential, ..stream(2.0, 20, 10_000) }];
        rows.push(Row::with_deadline(
            format!("deadline, {shape} tasks of 10,000 tenants"),
            &streams,
            false,
        ));
    }
    for (before, after) in [(2, 20), (20, 2)] {
        let first = Stream { until: millis(1000), ..stream(2.0, before, 0) };
        let second = Stream { from: first.until, ..stream(2.0, after, 0) };
        let row = Row::with_deadline(
            format!("deadline, 2 s after a change from {before} to {after} ms"),
            &[first, second],
            false,
        );
        rows.push(Row { counted_from: second.from + millis(2000), ..row });
    }
    // Seven rounds of eight tasks end after 140 ms.
    let mut burst = Row::with_deadline(
        "deadline, a burst of 56",
        &[Stream { until: millis(500), ..stream(0.3, 20, 0) }],
        false,
    );
    let arrival = Arrival { at: WARM_UP, ..burst.arrivals[0] };
    burst.arrivals.extend([arrival; 56]);
    rows.push(burst);
    rows
}

fn run(bench: &Bench, row: &Row) {
    println!("{}", row.name);
    let trial = Trial { arrivals: &row.arrivals, deadline: row.deadline };
    let enter = |name: &str, run: &dyn Fn() -> Vec<Outcome>| {
        if name == "brimful" || bench.wants_peer(name) {
            let before = process::cpu_time() + bench.java.cpu_time();
            let outcomes = run();
            let cpu =
                (process::cpu_time() + bench.java.cpu_time() - before) / outcomes.len() as u32;
            report(name, row, &outcomes, cpu);
        }
    };
    enter("brimful", &|| trial.brimful(row.keys));
    if let Some(limits) = row.limits {
        enter("tokio", &|| trial.semaphores(limits));
        enter("firq-core", &|| trial.firq(limits));
        enter("loadshedder", &|| trial.load_shedder(limits));
        if bench.wants_peer("jdk-array") && bench.java.has("jdk-array") {
            enter("jdk-array", &|| trial.jdk(&bench.java, limits));
        }
    }
}

/// Thread time is counted between `counted_from` and the last arrival, or a deadline later for a burst.
fn report(name: &str, row: &Row, outcomes: &[Outcome], cpu: Duration) {
    let from = row.counted_from;
    let until = row.arrivals.last().unwrap().at.max(from + DEADLINE);
    let all = || row.arrivals.iter().zip(outcomes);
    let latency =
        |(arrival, outcome): &(&Arrival, &Outcome)| outcome.answered.saturating_sub(arrival.at);
    let thread_time = |(_, outcome): (&Arrival, &Outcome)| {
        outcome.started.map_or(Duration::ZERO, |started| {
            outcome.answered.min(until).saturating_sub(started.max(from))
        })
    };
    let of_capacity =
        |time: Duration| 100.0 * time.div_duration_f64((until - from) * THREADS as u32);
    let percent = |part: usize, whole: usize| 100.0 * part as f64 / whole.max(1) as f64;
    println!(
        "  {name:<12} threads {:.1}% busy, CPU {cpu:.1?} a request",
        of_capacity(all().map(thread_time).sum())
    );

    for stream in 0..=row.arrivals.iter().map(|arrival| arrival.stream).max().unwrap() {
        let own = || all().filter(|(arrival, _)| arrival.stream == stream);
        let (served, unserved): (Vec<_>, Vec<_>) =
            own().filter(|(it, _)| it.at >= from).partition(|(_, it)| it.started.is_some());
        if served.len() + unserved.len() == 0 {
            continue;
        }
        let is_in_time = |request: &(&Arrival, &Outcome)| {
            row.deadline.is_none_or(|limit| latency(request) <= limit)
        };
        let mut times: Vec<_> = served.iter().map(latency).collect();
        println!(
            "    stream {stream}: {:.1}% of capacity in time; {:.2}% unserved, {:.0}% of them told within 5 ms; P50 {:.1?}, P99 {:.1?}",
            of_capacity(own().filter(is_in_time).map(thread_time).sum()),
            percent(unserved.len(), served.len() + unserved.len()),
            percent(
                unserved.iter().filter(|request| latency(request) <= millis(5)).count(),
                unserved.len()
            ),
            percentile(&mut times, 50),
            percentile(&mut times, 99),
        );
    }
}
