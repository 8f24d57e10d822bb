//! One of several streams of tasks: as `--stream` describes it, and what became of it.

use std::str::FromStr;
use std::time::Duration;

use super::arguments::{rate, up_to_a_day};

const KEYS: &str = "rate, name, task-time, label, tenants and deadline";
const MOST_TENANTS: u32 = 10_000_000;

#[derive(Clone, Default)]
pub(super) struct Stream {
    pub(super) name: String,
    pub(super) rate: f64,
    /// If it is not `--task-time`.
    pub(super) task_time: Option<Duration>,
    pub(super) label: Option<String>,
    /// Each task is for one of this many tenants, at random. With 0, it is for none.
    pub(super) tenants: u32,
    /// How long after it is due a task is still wanted.
    pub(super) deadline: Option<Duration>,
}

impl FromStr for Stream {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut stream = Self::default();
        for pair in text.split(',') {
            let (key, value) = (pair.split_once('='))
                .ok_or("write KEY=VALUE with commas between, as in rate=100,tenants=20")?;
            let key = key.trim();
            stream.set(key, value.trim()).map_err(|remedy| format!("{key:?}: {remedy}"))?;
        }
        (stream.rate > 0.0).then_some(stream).ok_or_else(|| "give its rate, as in rate=100".into())
    }
}

impl Stream {
    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        match key {
            "name" => self.name = name(value)?,
            "rate" => self.rate = rate(value)?,
            "task-time" | "task_time" => self.task_time = Some(up_to_a_day(value)?),
            "label" => self.label = Some(value.to_owned()),
            "tenants" => {
                let count = value.parse().ok().filter(|count| *count <= MOST_TENANTS);
                self.tenants = count.ok_or("give a whole number up to 10000000")?;
            }
            "deadline" => self.deadline = Some(up_to_a_day(value)?),
            _ => return Err(format!("there is no such key; the keys are {KEYS}")),
        }
        Ok(())
    }
}

fn name(text: &str) -> Result<String, &'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_ ".contains(c);
    let is_name = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.len() <= 20
        && text.chars().all(is_plain);
    is_name
        .then(|| text.to_owned())
        .ok_or("give up to 20 letters, digits and hyphens, with a letter first")
}

/// One stream in one trial. Its names differ from those of the trial's row, as CSV has both in a line.
#[derive(serde::Serialize)]
pub(super) struct StreamRow {
    pub(super) stream: String,
    /// The next four add up to this.
    pub(super) stream_offered: u64,
    /// Tasks that ended within the stream's deadline, or at all if it has none.
    pub(super) in_time: u64,
    /// Tasks that ran, and ended after it.
    pub(super) late: u64,
    /// Tasks whose caller was told at once, or after a policy's wait.
    pub(super) refused: u64,
    /// Tasks that expired, or were discarded, evicted or stored.
    pub(super) dropped: u64,
    pub(super) in_time_percent: f64,
    pub(super) stream_p50_seconds: Option<f64>,
    pub(super) stream_p99_seconds: Option<f64>,
}
