//! A pool's row: its number and its counts.

use brimful_core::JobId;
use brimful_core::store::Rest;
use rusqlite::{Connection, OptionalExtension, Result};

/// Which count a job is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Group {
    /// It is ready or claimed.
    Backlog,
    /// It has a delay, and has not been woken from it.
    Delayed,
    Dead,
}

impl Group {
    pub(crate) fn new(dead: bool, delayed: bool) -> Self {
        match (dead, delayed) {
            (true, _) => Self::Dead,
            (false, true) => Self::Delayed,
            (false, false) => Self::Backlog,
        }
    }

    pub(crate) fn of(rest: &Rest) -> Self {
        Self::new(rest.due_in.is_none(), rest.due_in.is_some_and(|delay| !delay.is_zero()))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Tally {
    /// The number that the pool's jobs carry.
    pub pool: i64,
    pub backlog: i64,
    pub delayed: i64,
    pub dead: i64,
    /// How many rows it has in `arrivals`, which the other counts leave out.
    pub arrivals: i64,
}

impl Tally {
    /// `None` if the pool has never stored a job.
    pub(crate) fn find(db: &Connection, name: &str) -> Result<Option<Self>> {
        let mut select = db.prepare_cached(
            "SELECT id, backlog, delayed, dead,
                    (SELECT count(*) FROM arrivals WHERE pool = pools.id)
             FROM pools WHERE name = ?",
        )?;
        let row = select.query_row([name], |row| row.try_into()).optional()?;
        Ok(row.map(|(pool, backlog, delayed, dead, arrivals)| Self {
            pool,
            backlog,
            delayed,
            dead,
            arrivals,
        }))
    }

    pub(crate) fn create(db: &Connection, name: &str) -> Result<Self> {
        db.execute("INSERT INTO pools (name) VALUES (?)", [name])?;
        Ok(Self { pool: db.last_insert_rowid(), backlog: 0, delayed: 0, dead: 0, arrivals: 0 })
    }

    /// Runs `body`, and saves the counts if it has changed them.
    pub(crate) fn keep<T>(
        self,
        db: &Connection,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut new = self;
        let value = body(&mut new)?;
        if (new.backlog, new.delayed, new.dead) != (self.backlog, self.delayed, self.dead) {
            db.prepare_cached("UPDATE pools SET backlog = ?, delayed = ?, dead = ? WHERE id = ?")?
                .execute([new.backlog, new.delayed, new.dead, new.pool])?;
        }
        Ok(value)
    }

    pub(crate) fn pending(&self) -> i64 {
        self.backlog + self.delayed
    }

    pub(crate) fn total(&self) -> i64 {
        self.pending() + self.dead
    }

    /// Whether the job is among the pool's dead jobs, or among its pending ones.
    pub(crate) fn holds(&self, db: &Connection, id: JobId, dead: bool) -> Result<bool> {
        let any = if dead { self.dead > 0 } else { self.pending() > 0 };
        let find = "SELECT 1 FROM jobs WHERE pool = ? AND dead = ? AND id = ?";
        Ok(any && db.prepare_cached(find)?.exists((self.pool, dead, id.as_bytes()))?)
    }

    pub(crate) fn count(&mut self, group: Group, change: i64) {
        match group {
            Group::Backlog => self.backlog += change,
            Group::Delayed => self.delayed += change,
            Group::Dead => self.dead += change,
        }
    }
}
