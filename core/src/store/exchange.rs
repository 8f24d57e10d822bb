//! The two halves of [`Store::exchange`](super::Store::exchange).

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Claim, Claimed, JobId, StoreError, is_default};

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

/// All that the host has for the store at one moment. The store takes the fields in order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Batch {
    /// Claims that have ended. One whose lease does not match is ignored.
    pub settle: Vec<Settlement>,
    /// Claims to give back. It needs [`Ability::Starts`](super::Ability::Starts).
    ///
    /// The job loses its token, and its due time goes back to its place (see
    /// [`Claim::defer_start`]), so it is ahead of the jobs that it was ahead of before. If the claim
    /// had started, the job gets that attempt back. Its lapses, reason and error stay as they are.
    /// A lease that does not match is ignored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub release: Vec<Lease>,
    /// Claims whose jobs have started, or are about to. It needs
    /// [`Ability::Starts`](super::Ability::Starts).
    ///
    /// A claim that has not started yet is marked as started, and its job gets one more attempt. One
    /// that has is left alone. The lease is not extended. Those that do not match go in
    /// [`Exchanged::lost`]. The host need not report the start of a job that ends quickly.
    #[serde(default, skip_serializing_if = "is_default")]
    pub start: Vec<Lease>,
    /// Claims to extend to `lease` from now. Those that do not match go in [`Exchanged::lost`].
    pub renew: Vec<Lease>,
    /// Jobs to add. One whose id is already there is left as it is, and counts as inserted, even
    /// if the store is full or the job has a unique key.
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

    /// Whether the batch settles, releases, starts or renews any claim.
    pub fn changes_claims(&self) -> bool {
        let leases = [&self.release, &self.start, &self.renew];
        !self.settle.is_empty() || leases.iter().any(|leases| !leases.is_empty())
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
    /// Its label: any text of 1 to [`MAX_NAME`](Self::MAX_NAME) bytes. It needs
    /// [`Ability::Lanes`](super::Ability::Lanes).
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// Its tenant: any text of 1 to [`MAX_NAME`](Self::MAX_NAME) bytes. It needs
    /// [`Ability::Lanes`](super::Ability::Lanes).
    #[serde(default, skip_serializing_if = "is_default")]
    pub tenant: Option<String>,
    /// Its key: any text of 0 to [`MAX_NAME`](Self::MAX_NAME) bytes. It needs
    /// [`Ability::UniqueKeys`](super::Ability::UniqueKeys).
    ///
    /// A job *holds* its key while it is stored and not dead. Among the jobs of one pool, kind and
    /// tenant (or none), at most one holds a key, however many processes insert at once.
    ///
    /// A new job whose key is held by a job with another id is not inserted. It goes in
    /// [`Exchanged::duplicates`], even if the store is full. The holder may be another job of the same
    /// batch. A job that is inserted dead keeps its key without holding it, and is never a duplicate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unique_key: Option<String>,
}

impl NewJob {
    /// The most bytes in a label, a tenant or a unique key.
    pub const MAX_NAME: usize = 512;

    /// A job with these parts, and no label, tenant or key.
    pub fn new(id: JobId, kind: impl Into<String>, payload: impl Into<String>, rest: Rest) -> Self {
        let (kind, payload) = (kind.into(), payload.into());
        Self { id, kind, payload, rest, label: None, tenant: None, unique_key: None }
    }
}

/// The end of a claim. It leaves the job's lapses, label, tenant and key as they are.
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

/// What a committed exchange did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exchanged {
    /// The starts and renewals that did not match. A lease that was in both may be here twice.
    pub lost: Vec<Lease>,
    /// The jobs that were not inserted, such as those past a limit on the backlog.
    pub refused: Vec<(JobId, StoreError)>,
    /// The jobs that were claimed. Those of one lane are in order, the longest due first.
    pub claimed: Vec<Claimed>,
    /// The jobs that were not inserted because their [key](NewJob::unique_key) is held: the id of
    /// the new job, then that of the holder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub duplicates: Vec<(JobId, JobId)>,
    /// Whether the claim left a job behind because of [`Claim::max_bytes`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub truncated: bool,
}

impl Exchanged {
    /// The first refusal, if there was one.
    ///
    /// # Errors
    ///
    /// That of the first job in [`refused`](Self::refused). A duplicate is not a refusal.
    pub fn all_inserted(self) -> Result<(), StoreError> {
        self.refused.into_iter().next().map_or(Ok(()), |(_, error)| Err(error))
    }
}
