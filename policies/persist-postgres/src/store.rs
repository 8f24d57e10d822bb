//! The contract's methods, each as one statement.

use std::time::Instant;

use brimful_core::store::{
    Ability, Batch, Exchanged, Gauge, JobState, NewJob, Query, StoredJob, Summary,
};
use brimful_core::{JobId, Store, StoreError};
use tokio_postgres::types::Type;

use crate::columns::{only, single, uuid};
use crate::exchange::Exchanger;
use crate::inspect;
use crate::link::Link;

pub(crate) struct PostgresStore {
    link: Link,
    pool: Vec<u8>,
    exchanger: Exchanger,
}

#[derive(PartialEq)]
enum Mend {
    Retry,
    Delete,
}

impl PostgresStore {
    pub(crate) fn new(link: Link, pool: &str, max_jobs: Option<i64>) -> Self {
        Self { link, pool: pool.into(), exchanger: Exchanger::new(max_jobs) }
    }

    fn mend(&mut self, mend: Mend, ids: &[JobId], deadline: Instant) -> Result<u64, StoreError> {
        let (ids, delete) = (Vec::from_iter(ids.iter().copied().map(uuid)), mend == Mend::Delete);
        let rows = self.link.write(
            "SELECT brimful_mend($1, $2, $3)",
            &[(&self.pool, Type::BYTEA), (&ids, Type::UUID_ARRAY), (&delete, Type::BOOL)],
            deadline,
        )?;
        Ok(only::<i64>(&rows)? as u64)
    }
}

impl Store for PostgresStore {
    fn abilities(&self) -> Vec<Ability> {
        use Ability::{ByteLimit, DelayedCount, Lanes, Starts, UniqueKeys};
        vec![Starts, Lanes, UniqueKeys, ByteLimit, DelayedCount]
    }

    fn insert(&mut self, jobs: &[NewJob], deadline: Instant) -> Result<(), StoreError> {
        self.exchange(&Batch::inserting(jobs), deadline)?.all_inserted()
    }

    fn exchange(&mut self, batch: &Batch, deadline: Instant) -> Result<Exchanged, StoreError> {
        self.exchanger.exchange(&mut self.link, &self.pool, batch, deadline)
    }

    fn gauge(&mut self, deadline: Instant) -> Result<Gauge, StoreError> {
        let rows = self.link.read(inspect::GAUGE, &[(&self.pool, Type::BYTEA)], deadline)?;
        inspect::gauge(single(&rows)?)
    }

    fn summary(&mut self, deadline: Instant) -> Result<Vec<Summary>, StoreError> {
        let rows = self.link.read(inspect::SUMMARY, &[(&self.pool, Type::BYTEA)], deadline)?;
        rows.iter().map(inspect::summary).collect()
    }

    fn list(&mut self, query: &Query, deadline: Instant) -> Result<Vec<StoredJob>, StoreError> {
        let rows = self.link.read(
            inspect::LIST,
            &[
                (&self.pool, Type::BYTEA),
                (&query.kind.as_deref().map(str::as_bytes), Type::BYTEA),
                (&query.state.map(JobState::as_str), Type::TEXT),
                (&query.after.map(uuid), Type::UUID),
                (&i64::from(query.limit), Type::INT8),
            ],
            deadline,
        )?;
        rows.iter().map(inspect::job).collect()
    }

    fn show(&mut self, id: JobId, deadline: Instant) -> Result<Option<StoredJob>, StoreError> {
        let rows = self.link.read(
            inspect::SHOW,
            &[(&self.pool, Type::BYTEA), (&uuid(id), Type::UUID)],
            deadline,
        )?;
        rows.first().map(inspect::job).transpose()
    }

    fn retry(&mut self, ids: &[JobId], deadline: Instant) -> Result<u64, StoreError> {
        self.mend(Mend::Retry, ids, deadline)
    }

    fn delete(&mut self, ids: &[JobId], deadline: Instant) -> Result<u64, StoreError> {
        self.mend(Mend::Delete, ids, deadline)
    }
}
