//! The contract's methods, each in the kind of transaction that it needs.

use std::collections::BTreeSet;
use std::time::Instant;

use brimful_core::store::{Ability, Batch, Exchanged, Gauge, NewJob, Query, StoredJob, Summary};
use brimful_core::{JobId, Store, StoreError};
use rusqlite::Connection;

use crate::columns::Now;
use crate::database::Database;
use crate::exchange::Exchange;
use crate::operator::Change;
use crate::tally::Tally;
use crate::turns::{LastTurns, Turns};
use crate::{arrivals, claim, failure, inspect};

/// About what a job takes beyond its payload, index entries included.
const ROW_BYTES: u64 = 150;

pub(crate) struct SqliteStore {
    database: Database,
    pool: String,
    max_jobs: i64,
    last_turns: LastTurns,
}

impl Store for SqliteStore {
    fn abilities(&self) -> Vec<Ability> {
        use Ability::{ByteLimit, DelayedCount, Lanes, Starts, UniqueKeys};
        vec![Starts, Lanes, UniqueKeys, ByteLimit, DelayedCount]
    }

    fn insert(&mut self, jobs: &[NewJob], deadline: Instant) -> Result<(), StoreError> {
        self.exchange(&Batch::inserting(jobs), deadline)?.all_inserted()
    }

    fn exchange(&mut self, batch: &Batch, deadline: Instant) -> Result<Exchanged, StoreError> {
        if self.report(self.is_idle(batch, deadline))? {
            return Ok(Exchanged::default());
        }
        let exchange = |db: &Connection, now: Now| {
            let tally = match Tally::find(db, &self.pool)? {
                Some(tally) => tally,
                None => Tally::create(db, &self.pool)?,
            };
            let (max_jobs, last_turns) = (self.max_jobs, &mut self.last_turns);
            Ok(tally
                .keep(db, |tally| Exchange { db, now, tally, max_jobs, last_turns }.run(batch))?)
        };
        let exchanged = if batch.insert.is_empty() {
            self.database.write(deadline, exchange)
        } else {
            let bytes = batch.insert.iter().map(|job| job.payload.len() as u64 + ROW_BYTES).sum();
            self.database.grow(bytes, deadline, exchange)
        };
        self.report(exchanged)
    }

    fn gauge(&mut self, deadline: Instant) -> Result<Gauge, StoreError> {
        let is_behind =
            self.database.read(deadline, |db, now| match Tally::find(db, &self.pool)? {
                Some(tally) => Ok(is_behind(db, now, &tally)?),
                None => Ok(false),
            });
        if self.report(is_behind)? {
            self.change(deadline, |db, now, tally| {
                claim::wake(db, now, tally, claim::WAKE_AT_ONCE)
            })?;
        }
        self.report(self.database.read(deadline, |db, now| inspect::gauge(db, now, &self.pool)))
    }

    fn summary(&mut self, deadline: Instant) -> Result<Vec<Summary>, StoreError> {
        self.file_arrivals(deadline)?;
        self.report(inspect::summary(&self.database, &self.pool, deadline))
    }

    fn list(&mut self, query: &Query, deadline: Instant) -> Result<Vec<StoredJob>, StoreError> {
        self.file_arrivals(deadline)?;
        self.report(inspect::list(&self.database, &self.pool, query, deadline))
    }

    fn show(&mut self, id: JobId, deadline: Instant) -> Result<Option<StoredJob>, StoreError> {
        self.file_arrivals(deadline)?;
        self.report(self.database.read(deadline, |db, now| inspect::show(db, now, &self.pool, id)))
    }

    fn retry(&mut self, ids: &[JobId], deadline: Instant) -> Result<u64, StoreError> {
        self.apply(Change::Retry, ids, deadline)
    }

    fn delete(&mut self, ids: &[JobId], deadline: Instant) -> Result<u64, StoreError> {
        self.apply(Change::Delete, ids, deadline)
    }
}

impl SqliteStore {
    pub(crate) fn new(database: Database, pool: String, max_jobs: i64) -> Self {
        Self { database, pool, max_jobs, last_turns: LastTurns::default() }
    }

    /// Whether the batch is a poll that would find nothing. Such a poll leaves the write lock alone.
    fn is_idle(&self, batch: &Batch, deadline: Instant) -> failure::Result<bool> {
        let writes = batch.changes_claims() || !batch.insert.is_empty();
        // A batch with nothing in it at all asks whether the store can be written.
        let (false, Some(claim)) = (writes, &batch.claim) else { return Ok(false) };
        self.database.read(deadline, |db, now| {
            let Some(tally) = Tally::find(db, &self.pool)? else { return Ok(true) };
            let mut turns = Turns::new(db, tally.pool, claim, &self.last_turns);
            Ok(!is_behind(db, now, &tally)? && turns.next(&self.last_turns)?.is_none())
        })
    }

    fn file_arrivals(&mut self, deadline: Instant) -> Result<(), StoreError> {
        let tally = self.database.read(deadline, |db, _| Ok(Tally::find(db, &self.pool)?));
        if self.report(tally)?.is_some_and(|tally| tally.arrivals > 0) {
            self.change(deadline, |_, _, _| Ok(()))?;
        }
        Ok(())
    }

    fn apply(
        &mut self,
        change: Change,
        ids: &[JobId],
        deadline: Instant,
    ) -> Result<u64, StoreError> {
        let ids: BTreeSet<_> = ids.iter().copied().collect();
        self.change(deadline, |db, now, tally| {
            ids.iter().map(|&id| change.apply(db, now, tally, id).map(u64::from)).sum()
        })
    }

    /// Files the pool's arrivals and runs `body`, unless the pool has never stored a job.
    fn change<T: Default>(
        &mut self,
        deadline: Instant,
        body: impl Fn(&Connection, Now, &mut Tally) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        let changed = self.database.write(deadline, |db, now| {
            let Some(tally) = Tally::find(db, &self.pool)? else { return Ok(T::default()) };
            Ok(tally.keep(db, |tally| {
                arrivals::file(db, tally)?;
                body(db, now, tally)
            })?)
        });
        self.report(changed)
    }

    fn report<T>(&self, outcome: failure::Result<T>) -> Result<T, StoreError> {
        outcome.map_err(|failure| failure.at(self.database.path()))
    }
}

/// Whether the pool has arrivals to file or jobs to wake.
fn is_behind(db: &Connection, now: Now, tally: &Tally) -> rusqlite::Result<bool> {
    Ok(tally.arrivals > 0 || claim::any_to_wake(db, now, tally.pool)?)
}
