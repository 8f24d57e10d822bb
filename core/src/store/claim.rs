//! Asking a store for jobs, and what it hands out.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{JobId, Token, is_default};

/// A request for jobs that are due and not dead.
///
/// Each job that is handed out gets the token, and the lease's end as its due time. It also gets
/// one more attempt, unless [`defer_start`](Self::defer_start) is set.
///
/// # Order
///
/// Jobs are handed out longest due first, whatever their kind. Jobs that are due at the same moment
/// go in a fixed order: that of their ids, or that in which they were inserted.
///
/// In a store with [`Ability::Lanes`](super::Ability::Lanes), that is the order within a *lane*: the
/// jobs that have the same label and the same tenant. Having no label counts as one more label, and
/// likewise for tenants. Lanes take turns, one job at a time, on two levels:
///
/// 1. The labels that have a due job take turns.
/// 2. A label's turn goes to the next of its tenants that has a due job.
///
/// Any fixed, circular order of labels and of tenants will do. Each open store remembers, in memory,
/// which label had the last turn and which tenant had each label's, and the next claim goes on from
/// there. A lane that has no [`room`](Self::room) left is passed over.
///
/// A claim's cost must not grow with the number of jobs that are delayed, of other kinds, or in a
/// lane that is passed over, nor with the number of lanes that it does not reach.
///
/// ```
/// use brimful_core::store::{Claim, Token};
///
/// let mut claim = Claim::new(vec!["receipt".into()], 8, Token(1));
/// claim.room.labels.insert("reports".into(), 0);
/// assert_eq!(claim.room.for_label("reports"), Some(0));
/// assert_eq!(claim.room.for_label("checkout"), None);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Claim {
    /// The kinds that the host has handlers for. Others are left alone.
    pub kinds: Vec<String>,
    /// The most jobs to hand out.
    pub limit: u32,
    /// The token to give them.
    pub token: Token,
    /// Whether the jobs are only held, until [`Batch::start`](super::Batch::start) names them. It
    /// needs [`Ability::Starts`](super::Ability::Starts).
    ///
    /// Such a store keeps three more things for a job: whether its claim has *started*, its number
    /// of *lapses* (0 when it is inserted), and its *place*, which is the due time that it had before
    /// it was claimed. A claim has lapsed if the job is claimed again while it still has a token.
    ///
    /// With this field set, a claim changes each job as follows, and leaves it not started:
    ///
    /// | The job's last claim | Lapses | Attempts |
    /// |---|---|---|
    /// | was settled or released, or there was none | the same | the same |
    /// | lapsed, and the job has no lapses yet | 1 | one fewer if it had started, since the first lapse is free |
    /// | lapsed after it had started | one more | the same |
    /// | lapsed before it had started | the same | the same |
    ///
    /// Without it, the claim counts as started at once, adds an attempt, and counts no lapse.
    ///
    /// Either way, a job whose claim lapsed keeps the place that it had. The store may hand it out in
    /// the order of that place, or of its lease's end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defer_start: bool,
    /// The most bytes of payload to hand out. It needs
    /// [`Ability::ByteLimit`](super::Ability::ByteLimit).
    ///
    /// The claim ends before the first job that would exceed this, and sets
    /// [`Exchanged::truncated`](super::Exchanged::truncated). The claim's first job is handed out
    /// whatever its size. Payloads that are not handed out must not be loaded into the process.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_bytes: Option<u64>,
    /// Limits for single labels and tenants. It needs [`Ability::Lanes`](super::Ability::Lanes).
    #[serde(default, skip_serializing_if = "is_default")]
    pub room: Room,
}

impl Claim {
    /// A claim that starts its jobs at once, and has no limit but `limit`.
    pub fn new(kinds: Vec<String>, limit: u32, token: Token) -> Self {
        Self { kinds, limit, token, defer_start: false, max_bytes: None, room: Room::default() }
    }
}

/// The most jobs that one [`Claim`] may hand out for each label and tenant.
///
/// A job needs room under both its label and its tenant. Jobs with no label are not limited by
/// label, and jobs with no tenant are not limited by tenant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Room {
    /// The limit for each of these labels, across its tenants. Other labels have none.
    pub labels: BTreeMap<String, u32>,
    /// The limit for each of these tenants, across labels.
    pub tenants: BTreeMap<String, u32>,
    /// The limit for each tenant that is not in `tenants`. It is never 0.
    pub other_tenants: Option<u32>,
}

impl Room {
    /// The limit for this label, if it has one.
    pub fn for_label(&self, label: &str) -> Option<u32> {
        self.labels.get(label).copied()
    }

    /// The limit for this tenant, if it has one.
    pub fn for_tenant(&self, tenant: &str) -> Option<u32> {
        self.tenants.get(tenant).copied().or(self.other_tenants)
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
    /// Its attempts, this one included. After a claim with [`Claim::defer_start`], that is one more
    /// than is stored.
    pub attempts: u32,
    /// Whether it still carried a token: its last claim ran out and was never settled.
    pub lapsed: bool,
    /// Its lapses, including any that this claim has counted. See [`Claim::defer_start`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub lapses: u32,
    /// Its label.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// Its tenant.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tenant: Option<String>,
}

impl Claimed {
    /// A claimed job with these parts, and no lapses, label or tenant.
    pub fn new(id: JobId, kind: String, payload: String, attempts: u32, lapsed: bool) -> Self {
        Self { id, kind, payload, attempts, lapsed, lapses: 0, label: None, tenant: None }
    }
}
