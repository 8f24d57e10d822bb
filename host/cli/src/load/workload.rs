//! When tasks are due, and how long they take.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, bail};
use brimful::Period;
use clap::ValueEnum;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::{Distribution, Exp1, StandardNormal};

use super::arguments::{Arguments, Arrivals, TaskTimes};
use crate::output::Usage;

#[derive(Clone, Copy)]
pub(super) enum Offer {
    AtOnce(u64),
    AtRate { rate: f64, duration: Duration, arrivals: Arrivals },
}

pub(super) struct Workload {
    pub(super) offer: Offer,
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
}

impl Workload {
    pub(super) fn new(arguments: &Arguments) -> Result<Self> {
        let &Arguments { submitters, cpu, task_time, task_times, seed, arrivals, .. } = arguments;
        let offer = match (arguments.tasks, arguments.rate.zip(arguments.duration)) {
            (Some(tasks), _) => Offer::AtOnce(tasks),
            (None, Some((rate, duration))) if rate * duration.as_secs_f64() >= 1.0 => {
                Offer::AtRate { rate, duration, arrivals }
            }
            _ => bail!(Usage("not one task would arrive; raise --rate or --duration".into())),
        };
        Ok(Self { offer, submitters, cpu, task_time, task_times, seed })
    }

    /// About how many tasks there will be.
    pub(super) fn size(&self) -> u64 {
        match self.offer {
            Offer::AtOnce(tasks) => tasks,
            Offer::AtRate { rate, duration, .. } => (rate * duration.as_secs_f64()) as u64,
        }
    }

    /// One submitter's tasks, in order. They depend on the seed alone, never on the pool.
    pub(super) fn schedule(&self, submitter: u16) -> impl Iterator<Item = Planned> {
        let stride = u64::from(self.submitters);
        let mut random =
            Xoshiro256PlusPlus::seed_from_u64(self.seed.rotate_left(16) ^ u64::from(submitter));
        let mut due = 0.0;
        (u64::from(submitter)..).step_by(stride as usize).map_while(move |index| {
            match self.offer {
                Offer::AtOnce(tasks) if index >= tasks => return None,
                Offer::AtOnce(_) => {}
                Offer::AtRate { rate, duration, arrivals } => {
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
            let (due, takes) = (Duration::from_secs_f64(due), self.task_time.mul_f64(factor));
            Some(Planned { id: index + 1, due, takes })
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
            Offer::AtRate { rate, duration, arrivals } => {
                write!(f, "{rate} tasks a second ({}) for {}", name(arrivals), Period(duration))?;
            }
        }
        let doing = if self.cpu { "computing" } else { "sleeping" };
        write!(f, ", each {doing} {} ({})", Period(self.task_time), name(self.task_times))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn workload(task_times: TaskTimes, seed: u64) -> Workload {
        let duration = Duration::from_secs(100);
        let offer = Offer::AtRate { rate: 1000.0, duration, arrivals: Arrivals::Poisson };
        Workload {
            offer,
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
            let tasks = (0..3).flat_map(|submitter| workload.schedule(submitter));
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
            workload(TaskTimes::Fixed, seed).schedule(submitter).next().unwrap().due
        };
        assert_eq!(first(1, 0), first(1, 0));
        assert_ne!(first(1, 0), first(2, 0));
        assert_ne!(first(1, 0), first(1, 1));
    }
}
