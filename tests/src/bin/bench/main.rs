//! Runs brimful and its peers in turn, and prints how they compare.

mod batches;
mod count;
mod flood;
mod java;
mod jobs;
mod machine;
mod overload;
mod peers;
mod placement;
mod race;
mod round_trip;
mod saturation;
mod stream;
mod tenants;
mod upkeep;
mod ways_in;

use clap::Parser;

/// Runs brimful and its peers interleaved, and prints ratios with their spread. Above 1, brimful is
/// ahead. Build it with `--release`.
#[derive(Parser)]
struct Options {
    /// Run only the races whose names contain one of these.
    races: Vec<String>,
    /// How many times each entrant runs, after a warm-up.
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// About how long one run lasts, in milliseconds.
    #[arg(long, default_value_t = 300)]
    millis: u64,
    /// Run only the peers whose names contain one of these.
    #[arg(long, value_delimiter = ',')]
    peers: Vec<String>,
    /// Only keep one core busy, for the benchmark that started this.
    #[arg(long, hide = true)]
    compute: bool,
}

fn main() {
    let options = Options::parse();
    if options.compute {
        return machine::keep_a_core_busy();
    }
    let bench = race::Bench::new(options);
    round_trip::races(&bench);
    stream::races(&bench);
    overload::races(&bench);
    tenants::races(&bench);
    ways_in::races(&bench);
    batches::races(&bench);
    flood::races(&bench);
    saturation::races(&bench);
    upkeep::races(&bench);
    jobs::races(&bench);
}
