//! The queries of operators and monitoring, and how to read their rows.
//!
//! Each gives the server's time as `now`; this machine's clock is never consulted.

use std::time::{Duration, SystemTime};

use brimful_core::StoreError;
use brimful_core::store::{Gauge, JobState, Rest, StoredJob, Summary};
use tokio_postgres::Row;

use crate::columns::{self, get};

pub(crate) const GAUGE: &str = "SELECT *, statement_timestamp() AS now FROM brimful_gauge($1)";

pub(crate) const SUMMARY: &str = "
    SELECT kind, brimful_state(due, token) AS state, count(*), min(stored) AS stored,
           statement_timestamp() AS now
    FROM brimful_jobs WHERE pool = $1 GROUP BY 1, 2";

pub(crate) const LIST: &str = "
    SELECT id, kind, brimful_state(due, token) AS state, stored, due, attempts, reason, error,
           NULL::bytea AS payload, statement_timestamp() AS now
    FROM brimful_jobs
    WHERE pool = $1 AND ($2 IS NULL OR kind = $2)
      AND ($3 IS NULL OR brimful_state(due, token) = $3) AND ($4 IS NULL OR id > $4)
    ORDER BY id LIMIT $5";

pub(crate) const SHOW: &str = "
    SELECT id, kind, brimful_state(due, token) AS state, stored, due, attempts, reason, error,
           payload, statement_timestamp() AS now
    FROM brimful_jobs WHERE pool = $1 AND id = $2";

pub(crate) fn gauge(row: &Row) -> Result<Gauge, StoreError> {
    Ok(Gauge::new(count(row, "o_pending")?, count(row, "o_dead")?, age(row, "o_stored")?))
}

pub(crate) fn summary(row: &Row) -> Result<Summary, StoreError> {
    let kind = columns::text(get(row, "kind")?);
    Ok(Summary::new(kind, state(row)?, count(row, "count")?, age(row, "stored")?))
}

pub(crate) fn job(row: &Row) -> Result<StoredJob, StoreError> {
    let now = get(row, "now")?;
    let mut rest = Rest::new(columns::text(get(row, "reason")?));
    rest.due_in = get::<Option<_>>(row, "due")?.map(|due| span(now, due));
    rest.attempts = columns::attempts(row, "attempts")?;
    rest.error = get::<Option<_>>(row, "error")?.map(columns::text);

    let (id, kind) = (columns::id(row, "id")?, columns::text(get(row, "kind")?));
    let mut job = StoredJob::new(id, kind, state(row)?, age(row, "stored")?, rest);
    job.payload = get::<Option<_>>(row, "payload")?.map(columns::payload);
    Ok(job)
}

fn state(row: &Row) -> Result<JobState, StoreError> {
    JobState::named(get(row, "state")?)
        .ok_or_else(|| StoreError::broken("`brimful_state` gave an unknown state; restore it"))
}

fn count(row: &Row, column: &str) -> Result<u64, StoreError> {
    Ok(get::<i64>(row, column)?.try_into().unwrap_or(0))
}

/// Zero if the column is null.
fn age(row: &Row, column: &str) -> Result<Duration, StoreError> {
    let now = get(row, "now")?;
    Ok(span(get::<Option<_>>(row, column)?.unwrap_or(now), now))
}

fn span(from: SystemTime, to: SystemTime) -> Duration {
    to.duration_since(from).unwrap_or_default()
}
