//! The steps of an exchange, inside its transaction.
//!
//! Every statement touches rows by a key, or reads the head of one index range, so none slows
//! down as the backlog grows.

use brimful_core::store::{Batch, Exchanged, Lease, Settlement};
use rusqlite::{Connection, Result};

use crate::columns::Now;
use crate::insert::insert;
use crate::tally::{Group, Tally};
use crate::turns::LastTurns;
use crate::{arrivals, claim};

/// Ends a statement, so that it touches the job whose lease is in the first three parameters.
macro_rules! for_lease {
    ($statement:literal) => {
        concat!($statement, " WHERE pool = ?1 AND dead = 0 AND id = ?2 AND token = ?3")
    };
}

pub(crate) struct Exchange<'a> {
    pub db: &'a Connection,
    pub now: Now,
    pub tally: &'a mut Tally,
    pub max_jobs: i64,
    pub last_turns: &'a mut LastTurns,
}

impl Exchange<'_> {
    pub(crate) fn run(mut self, batch: &Batch) -> Result<Exchanged> {
        let Self { db, now, max_jobs, .. } = self;
        let lease_end = now.plus(batch.lease);
        let mut exchanged = Exchanged::default();
        if arrivals::accept(db, now, self.tally, max_jobs, batch)? {
            return Ok(exchanged);
        }
        arrivals::file(db, self.tally)?;
        self.settle(&batch.settle)?;
        self.release(&batch.release)?;
        exchanged.lost = self.start(&batch.start)?;
        exchanged.lost.extend(self.renew(&batch.renew, lease_end)?);
        insert(db, now, self.tally, max_jobs, &batch.insert, &mut exchanged)?;
        if let Some(claim) = &batch.claim {
            claim::wake(db, now, self.tally, claim.limit.max(claim::WAKE_AT_ONCE))?;
            claim::hand_out(
                db,
                self.tally.pool,
                claim,
                lease_end,
                self.last_turns,
                &mut exchanged,
            )?;
        }
        Ok(exchanged)
    }

    fn settle(&mut self, settlements: &[Settlement]) -> Result<()> {
        let mut delete = self.db.prepare_cached(for_lease!("DELETE FROM jobs"))?;
        for Settlement { lease, rest, .. } in settlements {
            let (pool, id, token) = (self.tally.pool, lease.id.as_bytes(), lease.token.0);
            let Some(rest) = rest else {
                self.tally.count(Group::Backlog, -(delete.execute((pool, id, token))? as i64));
                continue;
            };
            let (due, wakes) = self.now.due_and_wakes(rest);
            let mut update = self.db.prepare_cached(for_lease!(
                "UPDATE jobs SET token = NULL, started = 0, dead = ?4 IS NULL, due = ?4, wakes = ?5,
                                 attempts = ?6, reason = ?7, error = coalesce(?8, error)"
            ))?;
            let values = (pool, id, token, due, wakes, rest.attempts, &rest.reason, &rest.error);
            let matched = update.execute(values)? as i64;
            self.tally.count(Group::Backlog, -matched);
            self.tally.count(Group::of(rest), matched);
        }
        Ok(())
    }

    fn release(&self, leases: &[Lease]) -> Result<()> {
        let release = for_lease!(
            "UPDATE jobs SET token = NULL, wakes = NULL, started = 0,
                             attempts = max(attempts - started, 0)"
        );
        self.update(release, leases, None).map(drop)
    }

    fn start(&self, leases: &[Lease]) -> Result<Vec<Lease>> {
        let start = for_lease!(
            "UPDATE jobs SET started = 1, attempts = min(attempts + 1 - started, 0xffffffff)"
        );
        self.update(start, leases, None)
    }

    fn renew(&self, leases: &[Lease], lease_end: i64) -> Result<Vec<Lease>> {
        self.update(for_lease!("UPDATE jobs SET wakes = ?4"), leases, Some(lease_end))
    }

    /// Runs a statement for each lease, and gives those that did not match.
    fn update(&self, sql: &str, leases: &[Lease], fourth: Option<i64>) -> Result<Vec<Lease>> {
        let mut lost = Vec::new();
        for lease in leases {
            let mut update = self.db.prepare_cached(sql)?;
            let (pool, id, token) = (self.tally.pool, lease.id.as_bytes(), lease.token.0);
            let matched = match fourth {
                Some(fourth) => update.execute((pool, id, token, fourth))?,
                None => update.execute((pool, id, token))?,
            };
            if matched == 0 {
                lost.push(*lease);
            }
        }
        Ok(lost)
    }
}
