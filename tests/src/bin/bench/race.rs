//! Interleaves the entrants of a race, and reports it.
//!
//! A machine's speed drifts, so each ratio is between runs of the same round.

use std::time::Duration;

use brimful_tests::process;

use crate::Options;
use crate::java::Java;
use crate::machine::Machine;
use crate::placement::signal_time;

/// What one run cost.
pub(crate) struct Measured {
    pub(crate) time: Duration,
    /// The 99th percentile of one operation, where a race has one.
    pub(crate) p99: Option<Duration>,
    /// CPU time that was used outside this process and its children.
    pub(crate) other_cpu: Duration,
}

impl From<Duration> for Measured {
    fn from(time: Duration) -> Self {
        Self { time, p99: None, other_cpu: Duration::ZERO }
    }
}

impl Measured {
    pub(crate) fn with_p99(time: Duration, mut each: Vec<Duration>) -> Self {
        Self { p99: Some(percentile(&mut each, 99)), ..time.into() }
    }
}

/// By nearest rank; zero if there are no times.
pub(crate) fn percentile(times: &mut [Duration], percent: usize) -> Duration {
    times.sort_unstable();
    times.get((times.len() * percent).div_ceil(100).saturating_sub(1)).copied().unwrap_or_default()
}

/// Does a number of operations, and checks that all were done.
type Run<'a> = Box<dyn FnMut(u64) -> Measured + 'a>;

/// One entrant's figures in each round, in nanoseconds for an operation.
#[derive(Clone, Default)]
struct Rounds {
    time: Vec<f64>,
    cpu: Vec<f64>,
    p99: Vec<f64>,
}

pub(crate) struct Bench {
    options: Options,
    pub(crate) java: Java,
}

pub(crate) struct Race<'a> {
    bench: &'a Bench,
    name: String,
    machine: Machine,
    /// How many operations a run does, if that is not to be found by timing.
    size: Option<u64>,
    /// The first is brimful.
    entrants: Vec<(String, Run<'a>)>,
    /// The entrant whose time is taken off the others' before they are compared.
    floor: Option<usize>,
}

impl Bench {
    pub(crate) fn new(options: Options) -> Self {
        if cfg!(debug_assertions) {
            eprintln!("This is a debug build, whose figures mean nothing; add --release.");
        }
        Self { options, java: Java::default() }
    }

    pub(crate) fn wants(&self, race: &str) -> bool {
        is_chosen(race, &self.options.races)
    }

    /// Whether a filter has this word. Slow races run only then.
    pub(crate) fn is_named(&self, word: &str) -> bool {
        self.options.races.iter().any(|filter| filter.contains(word))
    }

    pub(crate) fn rounds(&self) -> u16 {
        self.options.rounds
    }

    pub(crate) fn wants_peer(&self, peer: &str) -> bool {
        is_chosen(peer, &self.options.peers)
    }

    pub(crate) fn race<'a, M: Into<Measured>>(
        &'a self,
        name: &str,
        ours: impl FnMut(u64) -> M + 'a,
    ) -> Race<'a> {
        let (name, machine) = (name.to_owned(), Machine::Idle);
        Race { bench: self, name, machine, size: None, entrants: Vec::new(), floor: None }
            .enter("brimful", ours)
    }
}

impl<'a> Race<'a> {
    pub(crate) fn of_size(self, operations: u64) -> Self {
        Self { size: Some(operations), ..self }
    }

    pub(crate) fn on(self, machine: Machine) -> Self {
        Self { name: format!("{machine}: {}", self.name), machine, ..self }
    }

    pub(crate) fn peer<M: Into<Measured>>(
        self,
        name: &str,
        run: impl FnMut(u64) -> M + 'a,
    ) -> Self {
        if self.bench.wants_peer(name) { self.enter(name, run) } else { self }
    }

    /// Compares what each entrant takes beyond the time of `run`.
    pub(crate) fn above(self, name: &str, run: impl FnMut(u64) -> Duration + 'a) -> Self {
        Self { floor: Some(self.entrants.len()), ..self }.enter(name, run)
    }

    fn enter<M: Into<Measured>>(mut self, name: &str, mut run: impl FnMut(u64) -> M + 'a) -> Self {
        self.entrants.push((name.to_owned(), Box::new(move |count| run(count).into())));
        self
    }

    /// Adds the named pools of `Peers.java`, where Java has them, doing `work`.
    pub(crate) fn java_peers(self, pools: &[&'a str], work: &str) -> Self {
        let (bench, work) = (self.bench, work.to_owned());
        let wanted = |pool: &&&str| bench.wants_peer(pool) && bench.wants(&self.name);
        let pools: Vec<&str> = pools.iter().filter(wanted).copied().collect();
        pools.into_iter().filter(|pool| bench.java.has(pool)).fold(self, |race, pool| {
            let work = work.clone();
            race.enter(pool, move |count| bench.java.run(pool, &work, count))
        })
    }

    pub(crate) fn run(mut self) {
        if !self.bench.wants(&self.name) {
            return;
        }
        let Options { rounds, millis, .. } = self.bench.options;
        let length = Duration::from_millis(millis);
        let _load = self.machine.prepare();
        let sizes: Vec<u64> = (self.entrants.iter_mut())
            .map(|(_, run)| self.size.unwrap_or_else(|| warm_up(run, length)))
            .collect();
        let mut results = vec![Rounds::default(); self.entrants.len()];
        let mut signals = Vec::new();
        for round in 0..usize::from(rounds) {
            signals.extend(
                (self.machine == Machine::Idle)
                    .then(signal_time)
                    .flatten()
                    .map(|time| time.as_nanos()),
            );
            for turn in 0..self.entrants.len() {
                let at = (round + turn) % self.entrants.len();
                let before = process::cpu_time_with_children();
                let Measured { time, p99, other_cpu } = self.entrants[at].1(sizes[at]);
                let cpu = process::cpu_time_with_children() - before + other_cpu;
                let each = |time: Duration| time.as_nanos() as f64 / sizes[at] as f64;
                results[at].time.push(each(time));
                results[at].cpu.push(each(cpu));
                results[at].p99.extend(p99.map(|p99| p99.as_nanos() as f64));
            }
        }
        println!("{}    cores apart, in ns: {signals:?}", self.name);
        self.report(&results);
    }

    fn report(&self, results: &[Rounds]) {
        let peers = (1..results.len()).filter(|&at| Some(at) != self.floor);
        let fastest_peer =
            peers.min_by(|&a, &b| median(&results[a].time).total_cmp(&median(&results[b].time)));
        let compared = |at: usize| -> Vec<f64> {
            let floor = |round: usize| self.floor.map_or(0.0, |floor| results[floor].time[round]);
            results[at]
                .time
                .iter()
                .enumerate()
                .map(|(round, time)| (time - floor(round)).max(0.1))
                .collect()
        };
        for (at, ((name, _), Rounds { time, cpu, p99 })) in
            self.entrants.iter().zip(results).enumerate()
        {
            let is_peer = at > 0 && Some(at) != self.floor;
            print!("  {name:<14} {:>11.1} ns", median(time));
            let ratios_of = |peer: &[f64], ours: &[f64]| {
                peer.iter().zip(ours).map(|(peer, us)| peer / us).collect::<Vec<_>>()
            };
            let ratios = ratios_of(&compared(at), &compared(0));
            let [low, high] =
                [f64::min, f64::max].map(|pick| ratios.iter().copied().fold(ratios[0], pick));
            let text = format!("{:.2}x ({low:.2} to {high:.2})", median(&ratios));
            print!(" {:>25}", if is_peer { &text } else { "" });
            for (what, peer, ours) in [("CPU", cpu, &results[0].cpu), ("P99", p99, &results[0].p99)]
            {
                if !peer.is_empty() {
                    let ratio = format!("{:.2}x", median(&ratios_of(peer, ours)));
                    print!(
                        "  {what} {:>10.0} ns {:>6}",
                        median(peer),
                        if is_peer { &ratio } else { "" }
                    );
                }
            }
            println!("{}", if Some(at) == fastest_peer { "  <- fastest peer" } else { "" });
        }
    }
}

fn is_chosen(name: &str, filters: &[String]) -> bool {
    filters.is_empty() || filters.iter().any(|filter| name.contains(filter))
}

/// Runs ever more operations, and gives the number that take about `length`.
fn warm_up(run: &mut Run<'_>, length: Duration) -> u64 {
    let mut size = 16;
    loop {
        let took = run(size).time;
        if took >= length / 3 {
            return (size as f64 * length.div_duration_f64(took)).ceil() as u64;
        }
        size *= if took < length / 50 { 8 } else { 2 };
    }
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}
