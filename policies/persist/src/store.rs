//! The contract's methods, each in the kind of transaction that it needs.

use std::collections::BTreeSet;
use std::time::Instant;

use brimful_core::store::{Batch, Exchanged, Gauge, NewJob, Query, StoredJob, Summary};
use brimful_core::{JobId, Store, StoreError};
use rusqlite::Connection;

use crate::columns::Now;
use crate::database::Database;
use crate::exchange::{Exchange, longest_due};
use crate::mend::Mend;
use crate::tally::Tally;
use crate::{arrivals, failure, inspect};

/// About what a job takes beyond its payload, index entries included.
const ROW_BYTES: u64 = 150;

pub(crate) struct SqliteStore {
    pub database: Database,
    pub pool: String,
    pub max_jobs: i64,
}

impl Store for SqliteStore {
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
            let max_jobs = self.max_jobs;
            Ok(tally.keep(db, |tally| Exchange { db, now, tally, max_jobs }.run(batch))?)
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
        self.file_arrivals(deadline)?;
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
        self.mend(Mend::Retry, ids, deadline)
    }

    fn delete(&mut self, ids: &[JobId], deadline: Instant) -> Result<u64, StoreError> {
        self.mend(Mend::Delete, ids, deadline)
    }
}

impl SqliteStore {
    /// Whether the batch is a poll that would find nothing. Such a poll leaves the write lock alone.
    fn is_idle(&self, batch: &Batch, deadline: Instant) -> failure::Result<bool> {
        let writes =
            !(batch.settle.is_empty() && batch.renew.is_empty() && batch.insert.is_empty());
        // A batch with nothing in it at all asks whether the store can be written.
        if writes || batch.claim.is_none() {
            return Ok(false);
        }
        self.database.read(deadline, |db, now| match (&batch.claim, Tally::find(db, &self.pool)?) {
            (Some(_), Some(tally)) if tally.arrivals > 0 => Ok(false),
            (Some(claim), Some(tally)) => {
                Ok(longest_due(db, tally.pool, &claim.kinds, claim.limit.min(1), now)?.is_empty())
            }
            _ => Ok(true),
        })
    }

    fn file_arrivals(&mut self, deadline: Instant) -> Result<(), StoreError> {
        let tally = self.database.read(deadline, |db, _| Ok(Tally::find(db, &self.pool)?));
        if self.report(tally)?.is_some_and(|tally| tally.arrivals > 0) {
            self.change(deadline, |_, _, _| Ok(()))?;
        }
        Ok(())
    }

    fn mend(&mut self, mend: Mend, ids: &[JobId], deadline: Instant) -> Result<u64, StoreError> {
        let ids: BTreeSet<_> = ids.iter().copied().collect();
        self.change(deadline, |db, now, tally| {
            ids.iter().map(|&id| mend.apply(db, now, tally, id).map(u64::from)).sum()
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
