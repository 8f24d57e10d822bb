//! A short cut for jobs that come one or two at a time.
//!
//! A commit costs by the page, and a row in `jobs` touches at least four: the table, two indexes and
//! the counts. So a small batch of inserts alone goes to `arrivals`, one page with no index.
//! Every other operation on the pool first files its arrivals in `jobs`, and so cannot tell.

use std::sync::LazyLock;

use brimful_core::JobId;
use brimful_core::store::{Batch, NewJob};
use rusqlite::{Connection, Result};

use crate::columns::Now;
use crate::insert::{self, COLUMNS, VALUES};
use crate::tally::{Group, Tally};

/// The most arrivals that a pool has: about a page of ordinary jobs.
const MAX_JOBS: i64 = 12;
/// Arrivals are written twice, which pays only for small ones.
const MAX_PAYLOAD: usize = 1000;

static ADD: LazyLock<String> =
    LazyLock::new(|| format!("INSERT INTO arrivals ({COLUMNS}) VALUES {VALUES}"));
static FILE: LazyLock<String> = LazyLock::new(|| {
    format!("INSERT OR IGNORE INTO jobs ({COLUMNS}) SELECT {COLUMNS} FROM arrivals WHERE seq = ?")
});

/// Takes the whole batch if it can, and says whether it did.
pub(crate) fn accept(
    db: &Connection,
    now: Now,
    tally: &Tally,
    max_jobs: i64,
    batch: &Batch,
) -> Result<bool> {
    let inserts_alone = !batch.changes_claims() && batch.claim.is_none();
    let waiting = tally.arrivals + batch.insert.len() as i64;
    let fit = waiting <= MAX_JOBS && tally.total() + waiting <= max_jobs;
    let can_wait = |job: &NewJob| job.payload.len() <= MAX_PAYLOAD && job.unique_key.is_none();
    if !(inserts_alone && fit && batch.insert.iter().all(can_wait)) {
        return Ok(false);
    }
    for job in &batch.insert {
        insert::execute(&mut *db.prepare_cached(&ADD)?, now, tally.pool, [job])?;
    }
    Ok(true)
}

/// Moves the pool's arrivals to `jobs`, in order, leaving out repeats.
pub(crate) fn file(db: &Connection, tally: &mut Tally) -> Result<()> {
    if tally.arrivals == 0 {
        return Ok(());
    }
    let mut select = db.prepare_cached(
        "SELECT seq, id, dead, wakes IS NOT NULL FROM arrivals WHERE pool = ? ORDER BY seq",
    )?;
    let mut copy = db.prepare_cached(&FILE)?;
    for arrival in select.query_map([tally.pool], |row| row.try_into())? {
        let (seq, id, dead, delayed): (i64, _, bool, bool) = arrival?;
        if !tally.holds(db, JobId::from_bytes(id), !dead)? {
            tally.count(Group::new(dead, delayed), copy.execute([seq])? as i64);
        }
    }
    db.prepare_cached("DELETE FROM arrivals WHERE pool = ?")?.execute([tally.pool])?;
    tally.arrivals = 0;
    Ok(())
}
