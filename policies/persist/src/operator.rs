//! An operator's changes to single jobs.

use brimful_core::JobId;
use rusqlite::{Connection, OptionalExtension, Result};

use crate::columns::Now;
use crate::tally::{Group, Tally};

#[derive(Clone, Copy)]
pub(crate) enum Change {
    Retry,
    Delete,
}

impl Change {
    /// Changes the job unless it is claimed or gone, and says whether it did.
    pub(crate) fn apply(
        self,
        db: &Connection,
        now: Now,
        tally: &mut Tally,
        id: JobId,
    ) -> Result<bool> {
        let mut select = db.prepare_cached(
            "SELECT seq, dead, wakes IS NOT NULL AND token IS NULL FROM jobs
             WHERE pool = ? AND dead IN (0, 1) AND id = ?
               AND (token IS NULL OR wakes IS NULL OR wakes <= ?)",
        )?;
        let found = select.query_row((tally.pool, id.as_bytes(), now.0), |row| row.try_into());
        let Some((seq, dead, delayed)) = found.optional()? else { return Ok(false) };
        let changed = match self {
            // `OR IGNORE` leaves a dead job as it is if its key is held.
            Self::Retry => db
                .prepare_cached(
                    "UPDATE OR IGNORE jobs SET dead = 0, due = ?, wakes = NULL, token = NULL,
                                               started = 0, attempts = 0, lapses = 0
                     WHERE seq = ?",
                )?
                .execute([now.0, seq])?,
            Self::Delete => db.prepare_cached("DELETE FROM jobs WHERE seq = ?")?.execute([seq])?,
        };
        tally.count(Group::new(dead, delayed), -(changed as i64));
        if matches!(self, Self::Retry) {
            tally.count(Group::Backlog, changed as i64);
        }
        Ok(changed > 0)
    }
}
