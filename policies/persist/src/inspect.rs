//! The queries of operators and monitoring.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use brimful_core::JobId;
use brimful_core::store::{Gauge, JobState, Query, Rest, StoreErrorKind, StoredJob, Summary};
use rusqlite::{Connection, OptionalExtension, Row};

use crate::columns::{self, Now};
use crate::database::Database;
use crate::failure::{Failure, Result};
use crate::insert::key_holder;
use crate::tally::Tally;

/// How many jobs a walk reads in one transaction.
const STRIDE: usize = 1000;
/// The columns that `stored_job` reads.
const SHOWN: &str = "id, kind, dead, token IS NOT NULL, stored, attempts, reason, error, wakes, \
                     started, lapses, label, tenant, unique_key";

pub(crate) fn gauge(db: &Connection, now: Now, pool: &str) -> Result<Gauge> {
    let Some(tally) = Tally::find(db, pool)? else {
        let mut empty = Gauge::default();
        empty.longest_wait = Some(Duration::ZERO);
        return Ok(empty);
    };
    let stored = db
        .prepare_cached("SELECT stored FROM jobs WHERE pool = ? AND dead = 0 ORDER BY id LIMIT 1")?
        .query_row([tally.pool], |row| row.get(0))
        .optional()?;
    let oldest = stored.map_or(Duration::ZERO, |stored| now.since(stored));
    let count = |count: i64| count.max(0) as u64;
    let mut gauge = Gauge::new(count(tally.pending()), count(tally.dead), oldest);
    gauge.delayed = count(tally.delayed);
    let longest_due = longest_due(db, tally.pool)?;
    gauge.longest_wait = Some(longest_due.map_or(Duration::ZERO, |due| now.since(due)));
    Ok(gauge)
}

/// The earliest due time of a job that is awake. It takes two seeks for each kind, and one more.
fn longest_due(db: &Connection, pool: i64) -> rusqlite::Result<Option<i64>> {
    let mut select = db.prepare_cached(
        "WITH RECURSIVE kinds (kind) AS (
             SELECT min(kind) FROM jobs INDEXED BY jobs_by_lane
             WHERE pool = ?1 AND wakes IS NULL AND dead = 0
             UNION ALL
             SELECT (SELECT min(kind) FROM jobs INDEXED BY jobs_by_lane
                     WHERE pool = ?1 AND kind > kinds.kind AND wakes IS NULL AND dead = 0)
             FROM kinds WHERE kind IS NOT NULL)
         SELECT min(due) FROM (
             SELECT (SELECT min(due) FROM jobs INDEXED BY jobs_by_lane
                     WHERE pool = ?1 AND kind = kinds.kind AND label = '' AND tenant = ''
                       AND wakes IS NULL AND dead = 0) AS due
             FROM kinds
             UNION ALL
             SELECT min(due) FROM jobs INDEXED BY jobs_by_due
             WHERE pool = ?1 AND wakes IS NULL AND dead = 0 AND (label <> '' OR tenant <> ''))",
    )?;
    select.query_row([pool], |row| row.get(0))
}

pub(crate) fn show(db: &Connection, now: Now, pool: &str, id: JobId) -> Result<Option<StoredJob>> {
    let Some(Tally { pool, .. }) = Tally::find(db, pool)? else { return Ok(None) };
    let mut select = db.prepare_cached(&format!(
        "SELECT {SHOWN}, payload FROM jobs WHERE pool = ? AND dead IN (0, 1) AND id = ?"
    ))?;
    let job = select.query_row((pool, id.as_bytes()), |row| {
        let mut job = stored_job(row, now)?;
        job.payload = Some(columns::payload(row, 14)?);
        if let (JobState::Dead, Some(key)) = (job.state, &job.unique_key) {
            job.key_holder = key_holder(db, pool, &job.kind, job.tenant.as_deref(), key)?;
        }
        Ok(job)
    });
    Ok(job.optional()?)
}

pub(crate) fn list(
    database: &Database,
    pool: &str,
    query: &Query,
    deadline: Instant,
) -> Result<Vec<StoredJob>> {
    let mut page = Vec::new();
    walk(database, pool, query.state, query.after, deadline, |job| {
        if page.len() == query.limit as usize {
            return ControlFlow::Break(());
        }
        if query.kind.as_ref().is_none_or(|kind| *kind == job.kind) {
            page.push(job);
        }
        ControlFlow::Continue(())
    })?;
    Ok(page)
}

pub(crate) fn summary(database: &Database, pool: &str, deadline: Instant) -> Result<Vec<Summary>> {
    let mut groups = BTreeMap::<_, (u64, Duration)>::new();
    walk(database, pool, None, None, deadline, |job| {
        let (count, oldest) = groups.entry((job.kind, job.state)).or_default();
        *count += 1;
        *oldest = job.age.max(*oldest);
        ControlFlow::Continue(())
    })?;
    let row = |((kind, state), (count, oldest))| Summary::new(kind, state, count, oldest);
    Ok(groups.into_iter().map(row).collect())
}

/// Visits jobs in order of id, in short transactions, so that no scan holds the log open.
fn walk(
    database: &Database,
    pool: &str,
    state: Option<JobState>,
    mut after: Option<JobId>,
    deadline: Instant,
    mut visit: impl FnMut(StoredJob) -> ControlFlow<()>,
) -> Result<()> {
    loop {
        let jobs = database.read(deadline, |db, now| stride(db, now, pool, state, after))?;
        after = jobs.get(STRIDE - 1).map(|last| last.id);
        let mut wanted = jobs.into_iter().filter(|job| state.is_none_or(|only| only == job.state));
        if wanted.try_for_each(&mut visit).is_break() || after.is_none() {
            return Ok(());
        }
        if Instant::now() >= deadline {
            let message = "there was not enough time to read every job; try a narrower query";
            return Err(Failure::new(StoreErrorKind::Unavailable, message));
        }
    }
}

/// The next jobs by id. SQLite merges the two halves of the index as it reads them.
fn stride(
    db: &Connection,
    now: Now,
    pool: &str,
    state: Option<JobState>,
    after: Option<JobId>,
) -> Result<Vec<StoredJob>> {
    let Some(tally) = Tally::find(db, pool)? else { return Ok(Vec::new()) };
    let mut select = db.prepare_cached(&format!(
        "SELECT {SHOWN} FROM jobs WHERE ?3 AND pool = ?1 AND dead = 0 AND id > ?2
         UNION ALL
         SELECT {SHOWN} FROM jobs WHERE ?4 AND pool = ?1 AND dead = 1 AND id > ?2
         ORDER BY id",
    ))?;
    let after = after.as_ref().map_or(&[][..], |id| id.as_bytes());
    let pending = state != Some(JobState::Dead);
    let dead = state.is_none() || !pending;
    let jobs = select.query_map((tally.pool, after, pending, dead), |row| stored_job(row, now))?;
    Ok(jobs.take(STRIDE).collect::<rusqlite::Result<_>>()?)
}

fn stored_job(row: &Row<'_>, now: Now) -> rusqlite::Result<StoredJob> {
    let (id, kind) = (JobId::from_bytes(row.get(0)?), columns::text(row, 1)?.unwrap_or_default());
    let (dead, has_token, started): (bool, bool, bool) = (row.get(2)?, row.get(3)?, row.get(9)?);
    let asleep_until = row.get::<_, Option<i64>>(8)?.filter(|&wakes| wakes > now.0);
    let state = match asleep_until {
        _ if dead => JobState::Dead,
        Some(_) if !has_token => JobState::Delayed,
        Some(_) if started => JobState::Running,
        _ => JobState::Ready,
    };
    let mut rest = Rest::new(columns::text(row, 6)?.unwrap_or_default());
    rest.due_in = (!dead).then(|| now.until(asleep_until.unwrap_or(now.0)));
    rest.attempts = row.get(5)?;
    rest.error = columns::text(row, 7)?.map(Into::into);

    let mut job = StoredJob::new(id, kind.into(), state, now.since(row.get(4)?), rest);
    job.claimed = has_token && asleep_until.is_some();
    job.lapses = row.get(10)?;
    job.label = columns::text(row, 11)?.and_then(|label| columns::name(label.into()));
    job.tenant = columns::text(row, 12)?.and_then(|tenant| columns::name(tenant.into()));
    job.unique_key = columns::text(row, 13)?.map(Into::into);
    Ok(job)
}
