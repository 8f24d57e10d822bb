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
    SELECT kind, brimful_state(ready_at, wakes_at, token, started) AS state, count(*),
           min(stored) AS stored, statement_timestamp() AS now
    FROM brimful_jobs WHERE pool = $1 GROUP BY 1, 2";

/// A query for [`job`], given its last columns and the rest of its text.
macro_rules! select_jobs {
    ($rest:literal) => {
        concat!(
            "SELECT id, kind, brimful_state(ready_at, wakes_at, token, started) AS state, stored,
                    coalesce(wakes_at, ready_at) AS due, attempts, reason, error, lapses, label,
                    tenant, unique_key, brimful_is_leased(token, wakes_at) AS claimed,
                    statement_timestamp() AS now, ",
            $rest
        )
    };
}

pub(crate) const LIST: &str = select_jobs!(
    "NULL::bytea AS payload, NULL::uuid AS key_holder
     FROM unnest(brimful_page($1, $2, $3, $4, $5)) page (address),
     LATERAL (SELECT * FROM brimful_jobs WHERE ctid = page.address OFFSET 0) job ORDER BY id"
);

pub(crate) const SHOW: &str = select_jobs!(
    "payload, (SELECT id FROM brimful_jobs WHERE job.ready_at IS NULL AND held_key =
               brimful_key(job.pool, job.kind, job.tenant, job.unique_key)) AS key_holder
     FROM brimful_jobs job WHERE pool = $1 AND id = $2"
);

pub(crate) fn gauge(row: &Row) -> Result<Gauge, StoreError> {
    let mut gauge =
        Gauge::new(count(row, "o_pending")?, count(row, "o_dead")?, age(row, "o_stored")?);
    gauge.delayed = count(row, "o_delayed")?;
    gauge.longest_wait = Some(age(row, "o_ready_at")?);
    Ok(gauge)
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
    job.claimed = get(row, "claimed")?;
    job.lapses = columns::lapses(row)?;
    job.label = columns::optional_name(row, "label")?;
    job.tenant = columns::optional_name(row, "tenant")?;
    job.unique_key = get::<Option<_>>(row, "unique_key")?.map(columns::text);
    job.key_holder = get::<Option<_>>(row, "key_holder")?.map(columns::job_id);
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
