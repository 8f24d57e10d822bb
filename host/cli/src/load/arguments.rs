//! The arguments of `brimful load`, with their limits.

use std::path::PathBuf;
use std::time::Duration;

use brimful::Period;
use clap::{ValueEnum, value_parser};

use super::stream::Stream;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The TOML file
    pub(super) config: PathBuf,
    /// The pool, if the config has several
    #[arg(long)]
    pub(super) pool: Option<String>,

    /// Tasks a second, from 0.001 to 10,000,000
    #[arg(long, value_name = "N", requires = "duration", required_unless_present_any = ["tasks", "stream"],
        value_parser = rate, help_heading = "Arrivals")]
    pub(super) rate: Option<f64>,
    /// Instead of one rate: a stream of tasks, such as name=quiet,rate=100,tenants=20 (may be
    /// repeated). Its keys are rate and, if wanted, name, task-time, label, tenants and deadline
    #[arg(long, value_name = "KEY=VALUE,...", requires = "duration", conflicts_with_all = ["rate", "tasks"],
        help_heading = "Arrivals")]
    pub(super) stream: Vec<Stream>,
    /// How long tasks arrive for, up to 24h
    #[arg(long, value_name = "TIME", value_parser = up_to_a_day, help_heading = "Arrivals")]
    pub(super) duration: Option<Duration>,
    /// How arrivals are spaced
    #[arg(long, default_value = "poisson", help_heading = "Arrivals")]
    pub(super) arrivals: Arrivals,
    /// Instead of a rate: this many tasks at once, up to 100,000,000
    #[arg(long, value_name = "N", conflicts_with_all = ["rate", "duration", "arrivals"],
        value_parser = value_parser!(u64).range(1..=100_000_000), help_heading = "Arrivals")]
    pub(super) tasks: Option<u64>,
    /// How many threads submit each stream, up to 1024
    #[arg(long, value_name = "N", default_value_t = 1,
        value_parser = value_parser!(u16).range(1..=1024), help_heading = "Arrivals")]
    pub(super) submitters: u16,
    /// The same seed gives the same arrivals and task times
    #[arg(long, default_value_t = 1, help_heading = "Arrivals")]
    pub(super) seed: u64,

    /// How long a task takes on average, up to 24h
    #[arg(long, value_name = "TIME", default_value = "10ms", value_parser = up_to_a_day, help_heading = "Work")]
    pub(super) task_time: Duration,
    /// How task times vary
    #[arg(long, default_value = "fixed", help_heading = "Work")]
    pub(super) task_times: TaskTimes,
    /// Compute for the task's time, instead of sleeping
    #[arg(long, help_heading = "Work")]
    pub(super) cpu: bool,

    /// Policies to try; first+second is a chain
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "Settings to compare")]
    pub(super) policy: Vec<String>,
    /// Queue capacities to try
    #[arg(long, value_name = "LIST", value_delimiter = ',',
        value_parser = value_parser!(u32).range(..=1 << 24), help_heading = "Settings to compare")]
    pub(super) queue: Vec<u32>,
    /// Values of max_threads to try; core_threads follows if the two were equal, or is lowered to fit
    #[arg(long, value_name = "LIST", value_delimiter = ',',
        value_parser = value_parser!(u16).range(1..=32_768), help_heading = "Settings to compare")]
    pub(super) max_threads: Vec<u16>,
    /// Also try each setting as one plain queue, which knows of no tenant, label or deadline
    #[arg(long, requires = "stream", help_heading = "Settings to compare")]
    pub(super) baseline: bool,

    /// Name the smallest setting whose P99 of total time is within this; exit 1 if there is none
    #[arg(long, value_name = "TIME", requires = "max_loss", help_heading = "Target")]
    pub(super) p99: Option<Period>,
    /// The share of tasks that may go unserved
    #[arg(long, value_name = "PERCENT", requires = "p99", value_parser = percent, help_heading = "Target")]
    pub(super) max_loss: Option<f64>,

    /// Print CSV
    #[arg(long)]
    pub(super) csv: bool,
    /// Draw the queue and the threads over time, and latency against loss; or with streams, each
    /// stream's results
    #[arg(long, value_name = "FILE.svg", value_parser = svg_path)]
    pub(super) plot: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Arrivals {
    /// At random, as from many independent users
    Poisson,
    /// Evenly
    Steady,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum TaskTimes {
    /// Not at all
    Fixed,
    /// Many short tasks and some long ones
    Exponential,
    /// With a heavier tail: sigma is 1
    Lognormal,
}

pub(super) fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|rate| (1e-3..=1e7).contains(rate));
    rate.ok_or("give a number from 0.001 to 10000000")
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').trim().parse().ok();
    percent.filter(|percent| (0.0..=100.0).contains(percent)).ok_or("give a number from 0 to 100")
}

pub(super) fn up_to_a_day(text: &str) -> Result<Duration, String> {
    let Period(time) = text.parse::<Period>().map_err(|error| error.to_string())?;
    (time <= Duration::from_secs(86_400)).then_some(time).ok_or_else(|| "give 24h at most".into())
}

fn svg_path(text: &str) -> Result<PathBuf, &'static str> {
    text.to_lowercase()
        .ends_with(".svg")
        .then(|| text.into())
        .ok_or("the plot is SVG; end the name in .svg")
}
