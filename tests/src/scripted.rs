//! A job that says what its handler is to do, for `scripted-runner` and the tests that drive it.

use brimful::Job;
use serde::{Deserialize, Serialize};

/// What is added to a job's number to make that of its next step.
pub const NEXT_STEP: u64 = 1 << 40;

/// What a handler does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    /// It succeeds at once.
    Succeed,
    /// It succeeds after 30 ms.
    Dawdle,
    /// It fails its first attempt.
    FailOnce,
    /// The same, with a payload of 1 MiB.
    FailOnceLarge,
    /// It asks to be put off, the first time that a process runs it.
    Snooze,
    /// It never returns from its first attempt.
    HangOnce,
    /// It dawdles, and then dispatches its next step.
    Chain,
    /// It kills its process.
    Kill,
    /// It succeeds at once, and has the same unique key as every other such job.
    Unique,
}

/// A job whose every field follows from its number and act, so that any change shows.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Scripted {
    /// Its number.
    pub number: u64,
    /// What its handler does.
    pub act: Act,
    float: Option<f64>,
    text: String,
}

impl Scripted {
    /// The job with this number and act.
    pub fn new(number: u64, act: Act) -> Self {
        let mut random = fastrand::Rng::with_seed(number);
        let float = Some(f64::from_bits(random.u64(..))).filter(|float| float.is_finite());
        let text = match act {
            Act::FailOnceLarge => "x".repeat(1 << 20),
            _ => (0..8).map(|_| random.char(..)).collect(),
        };
        Self { number, act, float, text }
    }

    /// Whether it is as it was made.
    pub fn is_unchanged(&self) -> bool {
        *self == Self::new(self.number, self.act)
    }
}

impl Job for Scripted {
    const KIND: &str = "scripted";

    fn unique_key(&self) -> Option<String> {
        (self.act == Act::Unique).then(|| "the only one".into())
    }
}
