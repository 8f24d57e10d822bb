//! When tasks are due, and how long they take.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, bail};
use brimful::Period;
use clap::ValueEnum;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Exp1, StandardNormal};

use super::arguments::{Arguments, Arrivals, TaskTimes};
use super::stream::Stream;
use crate::output::Usage;

const MOST_STREAMS: usize = 16;

#[derive(Clone, Copy)]
pub(super) enum Offer {
    AtOnce(u64),
    AtRate { duration: Duration, arrivals: Arrivals },
}

pub(super) struct Workload {
    pub(super) offer: Offer,
    /// Without `--stream` there is one, which has no name.
    pub(super) streams: Vec<Stream>,
    pub(super) submitters: u16,
    pub(super) cpu: bool,
    task_time: Duration,
    task_times: TaskTimes,
    seed: u64,
}

/// One task of the schedule.
#[derive(Clone, Copy)]
pub(super) struct Planned {
    /// From 1. With tasks at once or steady arrivals, this is the order of arrival.
    pub(super) id: u64,
    pub(super) due: Duration,
    pub(super) takes: Duration,
    /// Which of its stream's tenants it is for, if the stream has any.
    pub(super) tenant: Option<u32>,
}

impl Workload {
    pub(super) fn new(arguments: &Arguments) -> Result<Self> {
        let &Arguments { submitters, cpu, task_time, task_times, seed, arrivals, .. } = arguments;
        let mut streams = arguments.stream.clone();
        if streams.len() > MOST_STREAMS {
            bail!(Usage(format!(
                "give up to {MOST_STREAMS} streams; one stream can have many tenants"
            )));
        }
        for (number, stream) in (1..).zip(&mut streams).filter(|(_, stream)| stream.name.is_empty())
        {
            stream.name = format!("stream-{number}");
        }
        if streams.is_empty() {
            streams.push(Stream { rate: arguments.rate.unwrap_or_default(), ..Stream::default() });
        }
        let has_tasks =
            |duration: Duration| streams.iter().all(|it| it.rate * duration.as_secs_f64() >= 1.0);
        let offer = match (arguments.tasks, arguments.duration) {
            (Some(tasks), _) => Offer::AtOnce(tasks),
            (None, Some(duration)) if has_tasks(duration) => Offer::AtRate { duration, arrivals },
            _ => bail!(Usage("not one task would arrive; raise the rate or --duration".into())),
        };
        Ok(Self { offer, streams, submitters, cpu, task_time, task_times, seed })
    }

    /// Whether the streams were given with `--stream`, and so are reported one by one.
    pub(super) fn has_named_streams(&self) -> bool {
        !self.streams[0].name.is_empty()
    }

    pub(super) fn task_time(&self, stream: &Stream) -> Duration {
        stream.task_time.unwrap_or(self.task_time)
    }

    fn rate(&self) -> f64 {
        self.streams.iter().map(|stream| stream.rate).sum()
    }

    /// About how many tasks there will be.
    pub(super) fn size(&self) -> u64 {
        match self.offer {
            Offer::AtOnce(tasks) => tasks,
            Offer::AtRate { duration, .. } => (self.rate() * duration.as_secs_f64()) as u64,
        }
    }

    /// One submitter's tasks of one stream, in order. They depend on the seed alone, never on the pool.
    pub(super) fn schedule(&self, stream: usize, submitter: u16) -> impl Iterator<Item = Planned> {
        let stride = u64::from(self.submitters);
        let seed = self.seed.rotate_left(16) ^ (stream as u64) << 10 ^ u64::from(submitter);
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let stream = &self.streams[stream];
        let (rate, task_time) = (stream.rate, self.task_time(stream));
        let mut due = 0.0;
        (u64::from(submitter)..).step_by(stride as usize).map_while(move |index| {
            match self.offer {
                Offer::AtOnce(tasks) if index >= tasks => return None,
                Offer::AtOnce(_) => {}
                Offer::AtRate { duration, arrivals } => {
                    due = match arrivals {
                        Arrivals::Steady => index as f64 / rate,
                        Arrivals::Poisson => due + exponential(&mut random) * stride as f64 / rate,
                    };
                    if due >= duration.as_secs_f64() {
                        return None;
                    }
                }
            }
            // Each of these has a mean of 1.
            let factor = match self.task_times {
                TaskTimes::Fixed => 1.0,
                TaskTimes::Exponential => exponential(&mut random),
                TaskTimes::Lognormal => {
                    let normal: f64 = StandardNormal.sample(&mut random);
                    (normal - 0.5).exp()
                }
            };
            let (due, takes) = (Duration::from_secs_f64(due), task_time.mul_f64(factor));
            let tenant = (stream.tenants > 0).then(|| random.random_range(..stream.tenants));
            Some(Planned { id: index + 1, due, takes, tenant })
        })
    }
}

fn exponential(random: &mut Xoshiro256PlusPlus) -> f64 {
    Exp1.sample(random)
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn name(choice: impl ValueEnum) -> String {
            choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
        }
        match self.offer {
            Offer::AtOnce(tasks) => write!(f, "{tasks} tasks at once")?,
            Offer::AtRate { duration, arrivals } => {
                write!(
                    f,
                    "{} tasks a second ({}) for {}",
                    self.rate(),
                    name(arrivals),
                    Period(duration)
                )?;
            }
        }
        let doing = if self.cpu { "computing" } else { "sleeping" };
        let time = if self.has_named_streams() {
            "its stream's time".into()
        } else {
            Period(self.task_time).to_string()
        };
        write!(f, ", each {doing} {time} ({})", name(self.task_times))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn workload(task_times: TaskTimes, seed: u64) -> Workload {
        let duration = Duration::from_secs(100);
        let offer = Offer::AtRate { duration, arrivals: Arrivals::Poisson };
        Workload {
            offer,
            streams: vec![Stream { rate: 1000.0, ..Stream::default() }],
            submitters: 3,
            cpu: false,
            task_time: Duration::from_secs(1),
            task_times,
            seed,
        }
    }

    #[test]
    fn the_rate_and_the_mean_time_are_as_asked() {
        for (task_times, variance) in [(TaskTimes::Exponential, 1.0), (TaskTimes::Lognormal, 1.718)]
        {
            let workload = workload(task_times, 1);
            let tasks = (0..3).flat_map(|submitter| workload.schedule(0, submitter));
            let times: Vec<f64> = tasks.map(|task| task.takes.as_secs_f64()).collect();
            let mean_of =
                |f: fn(f64) -> f64| times.iter().copied().map(f).sum::<f64>() / times.len() as f64;
            assert!(times.len().abs_diff(100_000) < 1200, "{}", times.len());
            assert!((mean_of(|time| time) - 1.0).abs() < 0.02);
            assert!((mean_of(|time| (time - 1.0).powi(2)) / variance - 1.0).abs() < 0.15);
        }
    }

    #[test]
    fn the_seed_decides_the_schedule() {
        let first = |seed, submitter| {
            workload(TaskTimes::Fixed, seed).schedule(0, submitter).next().unwrap().due
        };
        assert_eq!(first(1, 0), first(1, 0));
        assert_ne!(first(1, 0), first(2, 0));
        assert_ne!(first(1, 0), first(1, 1));
    }
}
