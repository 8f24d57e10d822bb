//! An operator's changes to single jobs.

use brimful_core::JobId;
use brimful_core::store::JobState;
use rusqlite::{Connection, OptionalExtension, Result};

use crate::columns::Now;
use crate::tally::Tally;

#[derive(Clone, Copy)]
pub(crate) enum Mend {
    Retry,
    Delete,
}

impl Mend {
    /// Changes the job unless it is running or gone, and says whether it did.
    pub(crate) fn apply(
        self,
        db: &Connection,
        now: Now,
        tally: &mut Tally,
        id: JobId,
    ) -> Result<bool> {
        let found = db
            .prepare_cached(
                "SELECT seq, due, token FROM jobs WHERE pool = ? AND dead IN (0, 1) AND id = ?",
            )?
            .query_row((tally.pool, id.as_bytes()), |row| {
                Ok((row.get::<_, i64>(0)?, now.state(row.get(1)?, row.get(2)?)))
            })
            .optional()?;
        let Some((seq, state)) = found.filter(|(_, state)| *state != JobState::Running) else {
            return Ok(false);
        };
        tally.count(state == JobState::Dead, -1);
        match self {
            Self::Retry => {
                tally.pending += 1;
                db.prepare_cached(
                    "UPDATE jobs SET dead = 0, due = ?, token = NULL, attempts = 0 WHERE seq = ?",
                )?
                .execute([now.0, seq])?
            }
            Self::Delete => db.prepare_cached("DELETE FROM jobs WHERE seq = ?")?.execute([seq])?,
        };
        Ok(true)
    }
}
