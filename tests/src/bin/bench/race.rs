//! Interleaves the entrants of a race, and reports it.
//!
//! A machine's speed drifts, so each ratio is between runs of the same round.

use std::time::Duration;

use crate::Options;
use crate::java::Java;
use crate::placement::signal_time;

/// Does a number of operations, checks that all were done, and gives the time that they cost.
type Run<'a> = Box<dyn FnMut(u64) -> Duration + 'a>;

pub(crate) struct Bench {
    options: Options,
    pub(crate) java: Java,
}

pub(crate) struct Race<'a> {
    bench: &'a Bench,
    name: String,
    /// How many operations a run does, if that is not to be found by timing.
    size: Option<u64>,
    /// The first is brimful.
    entrants: Vec<(String, Run<'a>)>,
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

    pub(crate) fn race<'a>(
        &'a self,
        name: &str,
        ours: impl FnMut(u64) -> Duration + 'a,
    ) -> Race<'a> {
        let entrants = vec![("brimful".to_owned(), Box::new(ours) as Run<'a>)];
        Race { bench: self, name: name.to_owned(), size: None, entrants }
    }
}

impl<'a> Race<'a> {
    pub(crate) fn of_size(self, operations: u64) -> Self {
        Self { size: Some(operations), ..self }
    }

    pub(crate) fn peer(mut self, name: &str, run: impl FnMut(u64) -> Duration + 'a) -> Self {
        if is_chosen(name, &self.bench.options.peers) {
            self.entrants.push((name.to_owned(), Box::new(run)));
        }
        self
    }

    /// Adds the named pools of `Peers.java`, where Java has them, doing `work`.
    pub(crate) fn java_peers(self, pools: &[&'a str], work: &str) -> Self {
        let (bench, work) = (self.bench, work.to_owned());
        let wanted =
            |pool: &&&str| is_chosen(pool, &bench.options.peers) && bench.wants(&self.name);
        let pools: Vec<&str> = pools.iter().filter(wanted).copied().collect();
        pools.into_iter().filter(|pool| bench.java.has(pool)).fold(self, |race, pool| {
            let work = work.clone();
            race.peer(pool, move |count| bench.java.run(pool, &work, count))
        })
    }

    pub(crate) fn run(mut self) {
        if !self.bench.wants(&self.name) {
            return;
        }
        let Options { rounds, millis, .. } = self.bench.options;
        let length = Duration::from_millis(millis);
        let sizes: Vec<u64> = (self.entrants.iter_mut())
            .map(|(_, run)| self.size.unwrap_or_else(|| warm_up(run, length)))
            .collect();
        let mut nanos = vec![Vec::new(); self.entrants.len()];
        let mut signals = Vec::new();
        for round in 0..usize::from(rounds) {
            signals.extend(signal_time().map(|time| time.as_nanos()));
            for turn in 0..self.entrants.len() {
                let at = (round + turn) % self.entrants.len();
                nanos[at].push(self.entrants[at].1(sizes[at]).as_nanos() as f64 / sizes[at] as f64);
            }
        }
        println!("{}    cores apart, in ns: {signals:?}", self.name);
        self.report(&nanos);
    }

    fn report(&self, nanos: &[Vec<f64>]) {
        let fastest_peer =
            (1..nanos.len()).min_by(|&a, &b| median(&nanos[a]).total_cmp(&median(&nanos[b])));
        for (at, (name, _)) in self.entrants.iter().enumerate() {
            let each = median(&nanos[at]);
            print!("  {name:<22} {each:>12.1} ns {:>12.0} /s", 1e9 / each);
            if at > 0 {
                let ratios: Vec<f64> =
                    nanos[at].iter().zip(&nanos[0]).map(|(peer, us)| peer / us).collect();
                let [low, high] =
                    [f64::min, f64::max].map(|pick| ratios.iter().copied().fold(ratios[0], pick));
                print!("  {:>7.2}x ({low:.2} to {high:.2})", median(&ratios));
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
    let mut size = 64;
    loop {
        let took = run(size);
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
