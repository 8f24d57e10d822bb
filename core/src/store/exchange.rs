//! The two halves of [`Store::exchange`](super::Store::exchange).

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{JobId, StoreError};

/// Tells one claim from another. A job keeps it until the job is settled or claimed again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Token(pub i64);

/// A claim on one job. It matches while the job carries the token, even past the lease's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lease {
    /// The job.
    pub id: JobId,
    /// The claim's token.
    pub token: Token,
}

/// All that the host has for the store at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Batch {
    /// Claims that have ended. One whose lease does not match is ignored.
    pub settle: Vec<Settlement>,
    /// Claims to extend to `lease` from now. Those that do not match go in [`Exchanged::lost`].
    pub renew: Vec<Lease>,
    /// Jobs to add. One whose id is already there is left as it is, and counts as inserted, even
    /// if the store is full.
    pub insert: Vec<NewJob>,
    /// Jobs to hand out.
    pub claim: Option<Claim>,
    /// How long renewed and new claims last.
    pub lease: Duration,
}

impl Batch {
    /// A batch of inserts alone.
    pub fn inserting(jobs: &[NewJob]) -> Self {
        Self { insert: jobs.to_vec(), ..Self::default() }
    }
}

/// How a job that has not succeeded rests in the store, with no token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rest {
    /// How long from now it is due, or `None` if it is dead.
    pub due_in: Option<Duration>,
    /// How many attempts it has used.
    pub attempts: u32,
    /// Why it is here, in a word, such as `overflow`, `failed` or `evicted`.
    pub reason: String,
    /// Its last error. In a settlement, `None` keeps the one that is stored.
    pub error: Option<String>,
}

impl Rest {
    /// Due now, with no attempts used and no error.
    pub fn new(reason: impl Into<String>) -> Self {
        Self { due_in: Some(Duration::ZERO), attempts: 0, reason: reason.into(), error: None }
    }
}

/// A job to add.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NewJob {
    /// Its id.
    pub id: JobId,
    /// Its kind, which selects its handler.
    pub kind: String,
    /// Its JSON text, of up to 16 MiB, to be given back byte for byte.
    pub payload: String,
    /// Its state.
    pub rest: Rest,
}

impl NewJob {
    /// A job with these parts.
    pub fn new(id: JobId, kind: impl Into<String>, payload: impl Into<String>, rest: Rest) -> Self {
        Self { id, kind: kind.into(), payload: payload.into(), rest }
    }
}

/// The end of a claim.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settlement {
    /// The claim.
    pub lease: Lease,
    /// The job's new state, or `None` if it succeeded and is to be deleted.
    pub rest: Option<Rest>,
}

impl Settlement {
    /// A settlement with these parts.
    pub fn new(lease: Lease, rest: Option<Rest>) -> Self {
        Self { lease, rest }
    }
}

/// A request for jobs that are due and not dead, the longest due first.
///
/// Each gets the token, one more attempt and the lease's end as its due time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Claim {
    /// The kinds that the host has handlers for. Others are left alone.
    pub kinds: Vec<String>,
    /// The most jobs to hand out.
    pub limit: u32,
    /// The token to give them.
    pub token: Token,
}

impl Claim {
    /// A claim with these parts.
    pub fn new(kinds: Vec<String>, limit: u32, token: Token) -> Self {
        Self { kinds, limit, token }
    }
}

/// A job that has been handed out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Claimed {
    /// Its id.
    pub id: JobId,
    /// Its kind.
    pub kind: String,
    /// Its payload, or nothing if the stored bytes are no longer text.
    pub payload: String,
    /// Its attempts, this one included.
    pub attempts: u32,
    /// Whether it still carried a token: its last claim ran out and was never settled.
    pub lapsed: bool,
}

impl Claimed {
    /// A claimed job with these parts.
    pub fn new(id: JobId, kind: String, payload: String, attempts: u32, lapsed: bool) -> Self {
        Self { id, kind, payload, attempts, lapsed }
    }
}

/// What a committed exchange did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exchanged {
    /// The renewals that did not match.
    pub lost: Vec<Lease>,
    /// The jobs that were not inserted, such as those past a limit on the backlog.
    pub refused: Vec<(JobId, StoreError)>,
    /// The jobs that were claimed, the longest due first.
    pub claimed: Vec<Claimed>,
}

impl Exchanged {
    /// The first refusal, if there was one.
    pub fn all_inserted(self) -> Result<(), StoreError> {
        self.refused.into_iter().next().map_or(Ok(()), |(_, error)| Err(error))
    }
}
