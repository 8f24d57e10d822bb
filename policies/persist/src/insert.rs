//! Adds jobs to `jobs`, leaving out repeats and duplicates.

use std::sync::LazyLock;

use brimful_core::store::{Exchanged, NewJob};
use brimful_core::{JobId, StoreError};
use rusqlite::{Connection, OptionalExtension, Result, Statement};

use crate::columns::Now;
use crate::tally::{Group, Tally};

/// The columns that a new job fills, in `jobs` and in `arrivals`.
pub(crate) const COLUMNS: &str = "pool, id, kind, label, tenant, unique_key, dead, due, wakes, \
                                  attempts, stored, reason, error, payload";
/// An empty name is not bound, for the reason that [`named`](crate::columns::named) gives.
pub(crate) const VALUES: &str =
    "(?, ?, ?, coalesce(?, ''), coalesce(?, ''), ?, ?, ?, ?, ?, ?, ?, ?, ?)";
const VALUES_PER_JOB: usize = 14;

/// How many jobs share a statement, and so its cursors, in a large batch.
const WIDTH: usize = 32;

static ONE: LazyLock<String> = LazyLock::new(|| statement(1));
static MANY: LazyLock<String> = LazyLock::new(|| statement(WIDTH));

fn statement(rows: usize) -> String {
    format!("INSERT OR IGNORE INTO jobs ({COLUMNS}) VALUES {}", vec![VALUES; rows].join(", "))
}

/// Adds the jobs in order, and notes in `exchanged` the duplicates and those past `max_jobs`.
pub(crate) fn insert(
    db: &Connection,
    now: Now,
    tally: &mut Tally,
    max_jobs: i64,
    jobs: &[NewJob],
    exchanged: &mut Exchanged,
) -> Result<()> {
    for jobs in jobs.chunks(WIDTH) {
        let fit = jobs.len() == WIDTH && tally.total() + WIDTH as i64 <= max_jobs;
        if fit && can_share_a_statement(db, tally, jobs)? {
            let added = execute(&mut *db.prepare_cached(&MANY)?, now, tally.pool, jobs)?;
            tally.count(Group::of(&jobs[0].rest), added);
            continue;
        }
        for job in jobs {
            let dead = job.rest.due_in.is_none();
            // The unique index catches a repeat only on its own side of `dead`.
            if tally.holds(db, job.id, !dead)? {
                continue;
            }
            let holder = match &job.unique_key {
                Some(key) if !dead => {
                    key_holder(db, tally.pool, &job.kind, job.tenant.as_deref(), key)?
                }
                _ => None,
            };
            if holder.is_none() && tally.total() < max_jobs {
                let added = execute(&mut *db.prepare_cached(&ONE)?, now, tally.pool, [job])?;
                tally.count(Group::of(&job.rest), added);
            } else if !tally.holds(db, job.id, dead)? {
                match holder {
                    Some(holder) => exchanged.duplicates.push((job.id, holder)),
                    None => exchanged.refused.push((job.id, StoreError::at_limit(max_jobs))),
                }
            }
        }
    }
    Ok(())
}

/// The job that holds a unique key, if one does.
pub(crate) fn key_holder(
    db: &Connection,
    pool: i64,
    kind: &str,
    tenant: Option<&str>,
    key: &str,
) -> Result<Option<JobId>> {
    let mut select = db.prepare_cached(
        "SELECT id FROM jobs INDEXED BY jobs_by_key
         WHERE pool = ? AND kind = ? AND tenant = coalesce(?, '') AND unique_key = ? AND dead = 0",
    )?;
    let values = (pool, kind, tenant, key);
    select.query_row(values, |row| row.get(0).map(JobId::from_bytes)).optional()
}

/// Whether the jobs are all counted alike, and the unique index alone will catch any repeat.
fn can_share_a_statement(db: &Connection, tally: &Tally, jobs: &[NewJob]) -> Result<bool> {
    let group = Group::of(&jobs[0].rest);
    for job in jobs {
        let is_plain = job.unique_key.is_none() && Group::of(&job.rest) == group;
        if !is_plain || tally.holds(db, job.id, group != Group::Dead)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Runs a statement that has one [`VALUES`] for each job, and gives how many rows it added.
pub(crate) fn execute<'a>(
    statement: &mut Statement<'_>,
    now: Now,
    pool: i64,
    jobs: impl IntoIterator<Item = &'a NewJob>,
) -> Result<i64> {
    for (row, job @ NewJob { rest, .. }) in jobs.into_iter().enumerate() {
        let (at, (due, wakes)) = (row * VALUES_PER_JOB, now.due_and_wakes(rest));
        statement.raw_bind_parameter(at + 1, pool)?;
        statement.raw_bind_parameter(at + 2, job.id.as_bytes())?;
        statement.raw_bind_parameter(at + 3, &job.kind)?;
        statement.raw_bind_parameter(at + 4, &job.label)?;
        statement.raw_bind_parameter(at + 5, &job.tenant)?;
        statement.raw_bind_parameter(at + 6, &job.unique_key)?;
        statement.raw_bind_parameter(at + 7, due.is_none())?;
        statement.raw_bind_parameter(at + 8, due)?;
        statement.raw_bind_parameter(at + 9, wakes)?;
        statement.raw_bind_parameter(at + 10, rest.attempts)?;
        statement.raw_bind_parameter(at + 11, now.0)?;
        statement.raw_bind_parameter(at + 12, &rest.reason)?;
        statement.raw_bind_parameter(at + 13, &rest.error)?;
        statement.raw_bind_parameter(at + 14, &job.payload)?;
    }
    Ok(statement.raw_execute()? as i64)
}
