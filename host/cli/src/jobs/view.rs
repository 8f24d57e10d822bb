//! How stored jobs are printed.

use std::time::Duration;

use brimful::printable;
use brimful::store::{JobState, StoredJob};
use serde_json::{Value, json};

use crate::output::{bold, brief, sparse_table};

/// How much of a long text a listing shows, in characters.
const EXCERPT: usize = 60;

pub(super) fn as_json(job: &StoredJob) -> Value {
    json!({
        "id": job.id,
        "kind": job.kind,
        "state": job.state,
        "claimed": job.claimed,
        "label": job.label,
        "tenant": job.tenant,
        "unique_key": job.unique_key,
        "key_holder": job.key_holder,
        "age_seconds": job.age.as_secs_f64(),
        "due_in_seconds": job.rest.due_in.map(|time| time.as_secs_f64()),
        "attempts": job.rest.attempts,
        "lapses": job.lapses,
        "reason": job.rest.reason,
        "error": job.rest.error,
        "payload": job.payload,
    })
}

/// One row for each job. Columns that no job has anything in are left out.
pub(super) fn listing(jobs: &[StoredJob]) -> String {
    let excerpt =
        |text: &Option<String>| text.iter().flat_map(|t| t.chars()).take(EXCERPT).collect();
    let rows = jobs.iter().map(|job| {
        [
            job.id.to_string(),
            job.kind.clone(),
            job.state.as_str().into(),
            due(job).unwrap_or_default(),
            brief(job.age),
            job.rest.attempts.to_string(),
            excerpt(&job.label),
            excerpt(&job.tenant),
            excerpt(&job.unique_key),
            job.rest.reason.clone(),
            excerpt(&job.rest.error),
        ]
    });
    let headings = [
        "id",
        "kind",
        "state",
        ">due",
        ">age",
        ">attempts",
        "label",
        "tenant",
        "key",
        "reason",
        "error",
    ];
    sparse_table(headings, rows.collect())
}

/// Every field that the job has, one to a line, and then its payload.
pub(super) fn describe(job: &StoredJob) -> String {
    let state = match job.state {
        JobState::Ready if job.claimed => "ready, and claimed by an instance",
        state => state.as_str(),
    };
    let is_leased = job.claimed || job.state == JobState::Running;
    let fields = [
        ("id", Some(job.id.to_string())),
        ("kind", Some(job.kind.clone())),
        ("state", Some(state.into())),
        ("due", due(job)),
        ("lease ends", job.rest.due_in.filter(|_| is_leased).map(from_now)),
        ("stored", Some(format!("{} ago", brief(job.age)))),
        ("label", job.label.clone()),
        ("tenant", job.tenant.clone()),
        ("unique key", job.unique_key.clone()),
        ("key held by", job.key_holder.map(|id| id.to_string())),
        ("attempts", Some(job.rest.attempts.to_string())),
        ("lapses", (job.lapses > 0).then(|| job.lapses.to_string())),
        ("reason", Some(job.rest.reason.clone())),
        ("error", job.rest.error.clone()),
        ("payload", job.payload.clone()),
    ];
    let line = |(name, value): (&str, Option<String>)| {
        Some(format!("{}  {}\n", bold(&format!("{name:<11}")), printable(&value?)))
    };
    fields.into_iter().filter_map(line).collect()
}

/// When a delayed job is due.
fn due(job: &StoredJob) -> Option<String> {
    job.rest.due_in.filter(|_| job.state == JobState::Delayed).map(from_now)
}

fn from_now(time: Duration) -> String {
    format!("in {}", brief(time))
}
