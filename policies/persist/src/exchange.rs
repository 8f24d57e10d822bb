//! The four steps of an exchange, inside its transaction.
//!
//! Every statement touches rows by a key, or reads the head of one index range, so none slows
//! down as the backlog grows.

use std::collections::{BTreeSet, BinaryHeap};

use brimful_core::store::{Batch, Claim, Claimed, Exchanged, Lease, Settlement};
use brimful_core::{JobId, StoreError};
use rusqlite::{Connection, Result};

use crate::arrivals;
use crate::columns::{self, Now};
use crate::insert::insert;
use crate::tally::Tally;

pub(crate) struct Exchange<'a> {
    pub db: &'a Connection,
    pub now: Now,
    pub tally: &'a mut Tally,
    pub max_jobs: i64,
}

impl Exchange<'_> {
    pub(crate) fn run(mut self, batch: &Batch) -> Result<Exchanged> {
        let lease_end = self.now.plus(batch.lease);
        let mut exchanged = Exchanged::default();
        if arrivals::accept(self.db, self.now, self.tally, self.max_jobs, batch)? {
            return Ok(exchanged);
        }
        arrivals::file(self.db, self.tally)?;
        self.settle(&batch.settle)?;
        exchanged.lost = self.renew(&batch.renew, lease_end)?;
        let refused = insert(self.db, self.now, self.tally, self.max_jobs, &batch.insert)?;
        exchanged.refused =
            refused.into_iter().map(|id| (id, StoreError::at_limit(self.max_jobs))).collect();
        if let Some(claim) = &batch.claim {
            exchanged.claimed = self.claim(claim, lease_end)?;
        }
        Ok(exchanged)
    }

    fn settle(&mut self, settlements: &[Settlement]) -> Result<()> {
        let mut delete = self.db.prepare_cached(
            "DELETE FROM jobs WHERE pool = ? AND dead = 0 AND id = ? AND token = ?",
        )?;
        for Settlement { lease, rest, .. } in settlements {
            let (pool, id, token) = (self.tally.pool, lease.id.as_bytes(), lease.token.0);
            let Some(rest) = rest else {
                self.tally.pending -= delete.execute((pool, id, token))? as i64;
                continue;
            };
            let due = rest.due_in.map(|due_in| self.now.plus(due_in));
            let mut update = self.db.prepare_cached(
                "UPDATE jobs SET token = NULL, dead = ?4 IS NULL, due = ?4, attempts = ?5,
                                 reason = ?6, error = coalesce(?7, error)
                 WHERE pool = ?1 AND dead = 0 AND id = ?2 AND token = ?3",
            )?;
            let values = (pool, id, token, due, rest.attempts, &rest.reason, &rest.error);
            let matched = update.execute(values)? as i64;
            self.tally.pending -= matched;
            self.tally.count(due.is_none(), matched);
        }
        Ok(())
    }

    fn renew(&self, leases: &[Lease], lease_end: i64) -> Result<Vec<Lease>> {
        let mut lost = Vec::new();
        for lease in leases {
            let mut update = self.db.prepare_cached(
                "UPDATE jobs SET due = ? WHERE pool = ? AND dead = 0 AND id = ? AND token = ?",
            )?;
            let values = (lease_end, self.tally.pool, lease.id.as_bytes(), lease.token.0);
            if update.execute(values)? == 0 {
                lost.push(*lease);
            }
        }
        Ok(lost)
    }

    fn claim(&self, claim: &Claim, lease_end: i64) -> Result<Vec<Claimed>> {
        let mut read = self.db.prepare_cached(
            "SELECT id, kind, attempts, token IS NOT NULL, payload FROM jobs WHERE seq = ?",
        )?;
        let mut update = self
            .db
            .prepare_cached("UPDATE jobs SET due = ?, token = ?, attempts = ? WHERE seq = ?")?;
        let take = |seq: i64| {
            let job = read.query_row([seq], |row| {
                let (id, attempts) = (JobId::from_bytes(row.get(0)?), row.get::<_, u32>(2)?);
                let (kind, payload) = (row.get(1)?, columns::payload(row, 4)?);
                Ok(Claimed::new(id, kind, payload, attempts.saturating_add(1), row.get(3)?))
            })?;
            update.execute((lease_end, claim.token.0, job.attempts, seq))?;
            Ok(job)
        };
        let due = longest_due(self.db, self.tally.pool, &claim.kinds, claim.limit, self.now)?;
        due.into_iter().map(take).collect()
    }
}

/// The `seq` of the jobs that a claim would take, in order. It reads the index alone.
pub(crate) fn longest_due(
    db: &Connection,
    pool: i64,
    kinds: &[String],
    limit: u32,
    now: Now,
) -> Result<Vec<i64>> {
    let mut head = db.prepare_cached(
        "SELECT due, seq FROM jobs INDEXED BY jobs_by_due
         WHERE pool = ? AND kind = ? AND due <= ? ORDER BY due, seq",
    )?;
    let mut best = BinaryHeap::<(i64, i64)>::new();
    for kind in kinds.iter().collect::<BTreeSet<_>>() {
        for job in head.query_map((pool, kind, now.0), |row| row.try_into())? {
            let job = job?;
            best.push(job);
            if best.len() > limit as usize && best.pop() == Some(job) {
                break;
            }
        }
    }
    Ok(best.into_sorted_vec().into_iter().map(|(_, seq)| seq).collect())
}
