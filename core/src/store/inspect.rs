//! What operators and monitoring see of a store.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{JobId, Rest, is_default};

/// Where a stored job stands, by the store's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// It is due, or its lease has run out, or it is claimed and has not started.
    Ready,
    /// It is due later, and has no token.
    Delayed,
    /// It is claimed and has started, and the lease has not run out.
    Running,
    /// It will not run again unless an operator retries it.
    Dead,
}

impl JobState {
    /// Every state.
    pub const ALL: [Self; 4] = [Self::Ready, Self::Delayed, Self::Running, Self::Dead];

    /// The state's name, in lowercase.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Delayed => "delayed",
            Self::Running => "running",
            Self::Dead => "dead",
        }
    }

    /// The state that [`as_str`](Self::as_str) calls this.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.as_str() == name)
    }
}

/// The size and age of one pool's backlog.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gauge {
    /// How many jobs are not dead.
    pub pending: u64,
    /// How many are dead.
    pub dead: u64,
    /// How long ago the pending job with the lowest id was stored; zero if there is none.
    pub oldest: Duration,
    /// How many of the pending jobs are [delayed](JobState::Delayed). It needs
    /// [`Ability::DelayedCount`](super::Ability::DelayedCount).
    ///
    /// Jobs that have just fallen due may still be counted, but each claim and each call of
    /// [`Store::gauge`](super::Store::gauge) must work such jobs off, a thousand or more at a time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delayed: u64,
    /// How long the job that has been due longest, and has no token, has been due; zero if there is
    /// none. Jobs whose claim has lapsed may count too, and those in `delayed` need not. It is `None`
    /// without [`Ability::DelayedCount`](super::Ability::DelayedCount).
    #[serde(default, skip_serializing_if = "is_default")]
    pub longest_wait: Option<Duration>,
}

impl Gauge {
    /// A gauge with these readings, which knows nothing of delayed jobs.
    pub fn new(pending: u64, dead: u64, oldest: Duration) -> Self {
        Self { pending, dead, oldest, delayed: 0, longest_wait: None }
    }
}

/// The jobs of one kind in one state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The kind.
    pub kind: String,
    /// The state.
    pub state: JobState,
    /// How many there are.
    pub count: u64,
    /// How long ago the first of them was stored.
    pub oldest: Duration,
}

impl Summary {
    /// A row with these parts.
    pub fn new(kind: String, state: JobState, count: u64, oldest: Duration) -> Self {
        Self { kind, state, count, oldest }
    }
}

/// Selects one page of jobs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Query {
    /// Only jobs of this kind.
    pub kind: Option<String>,
    /// Only jobs in this state.
    pub state: Option<JobState>,
    /// Only jobs with a higher id: the last of the page before.
    pub after: Option<JobId>,
    /// The most jobs to give.
    pub limit: u32,
}

impl Query {
    /// The first `limit` jobs, of any kind and state.
    pub fn first(limit: u32) -> Self {
        Self { kind: None, state: None, after: None, limit }
    }
}

/// A job as an operator sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StoredJob {
    /// Its id.
    pub id: JobId,
    /// Its kind.
    pub kind: String,
    /// Its state.
    pub state: JobState,
    /// How long ago it was stored.
    pub age: Duration,
    /// Its attempts, reason and last error, and the time until it is due or its lease ends.
    pub rest: Rest,
    /// Its payload, from [`Store::show`](super::Store::show) only.
    pub payload: Option<String>,
    /// Whether it has a lease that has not run out, started or not. A store without
    /// [`Ability::Starts`](super::Ability::Starts) may leave this false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claimed: bool,
    /// Its lapses. See [`Claim::defer_start`](super::Claim::defer_start).
    #[serde(default, skip_serializing_if = "is_default")]
    pub lapses: u32,
    /// Its label.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// Its tenant.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tenant: Option<String>,
    /// Its unique key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unique_key: Option<String>,
    /// If it is dead, the job that now holds its key. From [`Store::show`](super::Store::show) only.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key_holder: Option<JobId>,
}

impl StoredJob {
    /// A job with these parts, and every other field empty.
    pub fn new(id: JobId, kind: String, state: JobState, age: Duration, rest: Rest) -> Self {
        Self {
            id,
            kind,
            state,
            age,
            rest,
            payload: None,
            claimed: false,
            lapses: 0,
            label: None,
            tenant: None,
            unique_key: None,
            key_holder: None,
        }
    }
}
