//! Wakes the jobs that have fallen due, and hands jobs out.

use brimful_core::JobId;
use brimful_core::store::{Claim, Claimed, Exchanged};
use rusqlite::{Connection, Result};

use crate::columns::{self, Now};
use crate::tally::{Group, Tally};
use crate::turns::{LastTurns, Turns};

/// How many jobs one call wakes, so that a million that fall due together do not hold the lock.
pub(crate) const WAKE_AT_ONCE: u32 = 2048;

/// Whether a delay or a lease has ended, and its job has not been woken.
pub(crate) fn any_to_wake(db: &Connection, now: Now, pool: i64) -> Result<bool> {
    db.prepare_cached("SELECT 1 FROM jobs WHERE pool = ? AND wakes <= ?")?.exists((pool, now.0))
}

/// Wakes up to `limit` jobs. One whose lease has ended keeps its token, which shows the lapse.
pub(crate) fn wake(db: &Connection, now: Now, tally: &mut Tally, limit: u32) -> Result<()> {
    let mut select = db.prepare_cached(
        "SELECT seq, token IS NULL FROM jobs WHERE pool = ? AND wakes <= ? ORDER BY wakes",
    )?;
    let due = select.query_map((tally.pool, now.0), |row| row.try_into())?.take(limit as usize);
    for (seq, was_delayed) in due.collect::<Result<Vec<(i64, bool)>>>()? {
        db.prepare_cached("UPDATE jobs SET wakes = NULL WHERE seq = ?")?.execute([seq])?;
        if was_delayed {
            tally.count(Group::Delayed, -1);
            tally.count(Group::Backlog, 1);
        }
    }
    Ok(())
}

/// Claims jobs that are awake, and adds them to `exchanged`.
pub(crate) fn hand_out(
    db: &Connection,
    pool: i64,
    claim: &Claim,
    lease_end: i64,
    last_turns: &mut LastTurns,
    exchanged: &mut Exchanged,
) -> Result<()> {
    // The size is in the row's header, so a payload that does not fit is never read.
    let mut read = db.prepare_cached(
        "SELECT id, kind, attempts, token IS NOT NULL, payload, started, lapses FROM jobs
         WHERE seq = ? AND octet_length(payload) <= ?",
    )?;
    let mut update = db.prepare_cached(
        "UPDATE jobs SET wakes = ?, token = ?, started = ?, attempts = ?, lapses = ?, padding = NULL
         WHERE seq = ?",
    )?;
    let mut turns = Turns::new(db, pool, claim, last_turns);
    let mut bytes_left = claim.max_bytes.and_then(|max| max.try_into().ok()).unwrap_or(i64::MAX);
    while exchanged.claimed.len() < claim.limit as usize
        && let Some(turn) = turns.next(last_turns)?
    {
        let largest = if exchanged.claimed.is_empty() { i64::MAX } else { bytes_left };
        let mut rows = read.query((turn.seq, largest))?;
        let Some(row) = rows.next()? else {
            exchanged.truncated = true;
            break;
        };
        let (mut used, mut lapses): (u32, u32) = (row.get(2)?, row.get(6)?);
        let (lapsed, had_started): (bool, bool) = (row.get(3)?, row.get(5)?);
        if claim.defer_start && lapsed {
            used = used.saturating_sub((lapses == 0 && had_started).into());
            lapses = lapses.saturating_add((lapses == 0 || had_started).into());
        }
        let (id, payload) = (JobId::from_bytes(row.get(0)?), columns::payload(row, 4)?);
        let mut job = Claimed::new(id, row.get(1)?, payload, used.saturating_add(1), lapsed);
        drop(rows);

        let attempts = if claim.defer_start { used } else { job.attempts };
        update.execute((
            lease_end,
            claim.token.0,
            !claim.defer_start,
            attempts,
            lapses,
            turn.seq,
        ))?;
        last_turns.record(&turn);
        bytes_left -= job.payload.len() as i64;
        job.lapses = lapses;
        (job.label, job.tenant) = (columns::name(turn.label), columns::name(turn.tenant));
        exchanged.claimed.push(job);
    }
    Ok(())
}
