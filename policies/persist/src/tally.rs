//! A pool's row: its number and its counts.

use rusqlite::{Connection, OptionalExtension, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Tally {
    /// The number that the pool's jobs carry.
    pub pool: i64,
    pub pending: i64,
    pub dead: i64,
}

impl Tally {
    /// `None` if the pool has never stored a job.
    pub(crate) fn find(db: &Connection, name: &str) -> Result<Option<Self>> {
        db.prepare_cached("SELECT id, pending, dead FROM pools WHERE name = ?")?
            .query_row([name], |row| {
                Ok(Self { pool: row.get(0)?, pending: row.get(1)?, dead: row.get(2)? })
            })
            .optional()
    }

    pub(crate) fn create(db: &Connection, name: &str) -> Result<Self> {
        db.execute("INSERT INTO pools (name) VALUES (?)", [name])?;
        Ok(Self { pool: db.last_insert_rowid(), pending: 0, dead: 0 })
    }

    /// Runs `body`, and saves the counts if it has changed them.
    pub(crate) fn keep<T>(
        self,
        db: &Connection,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut new = self;
        let value = body(&mut new)?;
        if new != self {
            db.prepare_cached("UPDATE pools SET pending = ?, dead = ? WHERE id = ?")?.execute([
                new.pending,
                new.dead,
                new.pool,
            ])?;
        }
        Ok(value)
    }

    pub(crate) fn count(&mut self, dead: bool, change: i64) {
        *(if dead { &mut self.dead } else { &mut self.pending }) += change;
    }
}
