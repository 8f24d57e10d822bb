//! Adds jobs to `jobs`, leaving repeats as they are.

use std::sync::LazyLock;

use brimful_core::JobId;
use brimful_core::store::NewJob;
use rusqlite::{Connection, Result, Statement};

use crate::columns::Now;
use crate::tally::Tally;

/// The columns that a new job fills, in `jobs` and in `arrivals`.
pub(crate) const COLUMNS: &str =
    "pool, id, kind, dead, due, attempts, stored, reason, error, payload";
pub(crate) const VALUES: &str = "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";

/// How many jobs share a statement, and so its cursors, in a large batch.
const WIDTH: usize = 32;

static ONE: LazyLock<String> = LazyLock::new(|| statement(1));
static MANY: LazyLock<String> = LazyLock::new(|| statement(WIDTH));

fn statement(rows: usize) -> String {
    format!("INSERT OR IGNORE INTO jobs ({COLUMNS}) VALUES {}", vec![VALUES; rows].join(", "))
}

/// Adds the jobs in order, and gives the ids of those that `max_jobs` leaves no room for.
pub(crate) fn insert(
    db: &Connection,
    now: Now,
    tally: &mut Tally,
    max_jobs: i64,
    jobs: &[NewJob],
) -> Result<Vec<JobId>> {
    let mut refused = Vec::new();
    for jobs in jobs.chunks(WIDTH) {
        let fit = jobs.len() == WIDTH && tally.total() + WIDTH as i64 <= max_jobs;
        if fit && none_is_dead(db, tally, jobs)? {
            tally.pending += execute(&mut *db.prepare_cached(&MANY)?, now, tally.pool, jobs)?;
            continue;
        }
        for job in jobs {
            let dead = job.rest.due_in.is_none();
            // The unique index catches a repeat only on its own side of `dead`.
            if tally.holds(db, job.id, !dead)? {
                continue;
            }
            if tally.total() < max_jobs {
                let added = execute(&mut *db.prepare_cached(&ONE)?, now, tally.pool, [job])?;
                tally.count(dead, added);
            } else if !tally.holds(db, job.id, dead)? {
                refused.push(job.id);
            }
        }
    }
    Ok(refused)
}

fn none_is_dead(db: &Connection, tally: &Tally, jobs: &[NewJob]) -> Result<bool> {
    for job in jobs {
        if job.rest.due_in.is_none() || tally.holds(db, job.id, true)? {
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
        let (at, due) = (row * 10, rest.due_in.map(|due_in| now.plus(due_in)));
        statement.raw_bind_parameter(at + 1, pool)?;
        statement.raw_bind_parameter(at + 2, job.id.as_bytes())?;
        statement.raw_bind_parameter(at + 3, &job.kind)?;
        statement.raw_bind_parameter(at + 4, due.is_none())?;
        statement.raw_bind_parameter(at + 5, due)?;
        statement.raw_bind_parameter(at + 6, rest.attempts)?;
        statement.raw_bind_parameter(at + 7, now.0)?;
        statement.raw_bind_parameter(at + 8, &rest.reason)?;
        statement.raw_bind_parameter(at + 9, &rest.error)?;
        statement.raw_bind_parameter(at + 10, &job.payload)?;
    }
    Ok(statement.raw_execute()? as i64)
}
