//! Turns a batch into one call of `brimful_exchange`, and its rows into the answer.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant, SystemTime};

use brimful_core::StoreError;
use brimful_core::store::{Batch, Claimed, Exchanged, Lease, Rest, StoreErrorKind, Token};
use tokio_postgres::Row;
use tokio_postgres::types::Type;
use uuid::Uuid;

use crate::columns::{self, get, micros, uuid};
use crate::link::Link;

const CALL: &str = "SELECT * FROM brimful_exchange($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, \
                    $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24)";

/// The server drops a connection that sends it a message of 1 GiB.
const MAX_BATCH_BYTES: usize = 512 << 20;
/// How long the floors are trusted.
const SWEEP_EVERY: Duration = Duration::from_secs(5);

pub(crate) struct Exchanger {
    max_jobs: Option<i64>,
    /// For each kind, the due time below which the last claim saw nothing.
    ///
    /// Finished jobs stay at the head of the index until it is vacuumed, and a claim that starts at
    /// the floor skips them. A job can land below it only through a commit that took over a second,
    /// or a clock that was set back. Forgetting the floors now and then picks those up.
    floors: HashMap<Vec<u8>, SystemTime>,
    swept: Instant,
}

impl Exchanger {
    pub(crate) fn new(max_jobs: Option<i64>) -> Self {
        Self { max_jobs, floors: HashMap::new(), swept: Instant::now() }
    }

    pub(crate) fn exchange(
        &mut self,
        link: &mut Link,
        pool: &[u8],
        batch: &Batch,
        deadline: Instant,
    ) -> Result<Exchanged, StoreError> {
        if batch.insert.iter().map(|job| job.payload.len()).sum::<usize>() > MAX_BATCH_BYTES {
            let message = "these jobs are over 512 MiB together; store fewer at once";
            return Err(StoreError::new(StoreErrorKind::BadJob, message));
        }

        // Of two settlements of one claim, the second finds no token to match.
        let mut seen = HashSet::new();
        let settle = batch.settle.iter().filter(|settlement| seen.insert(settlement.lease));
        let (done, resting): (Vec<_>, Vec<_>) = settle.partition(|job| job.rest.is_none());
        let (done_ids, done_tokens) = leases(done.iter().map(|job| &job.lease));
        let (rest_ids, rest_tokens) = leases(resting.iter().map(|job| &job.lease));
        let rests = Rests::of(resting.iter().filter_map(|job| job.rest.as_ref()));
        let (renew_ids, renew_tokens) = leases(&batch.renew);

        let mut new: Vec<_> = batch.insert.iter().collect();
        new.sort_by_key(|job| job.id);
        new.dedup_by_key(|job| job.id);
        let new_ids: Vec<_> = new.iter().map(|job| uuid(job.id)).collect();
        let new_kinds: Vec<_> = new.iter().map(|job| job.kind.as_bytes()).collect();
        let new_payloads: Vec<_> = new.iter().map(|job| job.payload.as_bytes()).collect();
        let new_rests = Rests::of(new.iter().map(|job| &job.rest));

        let claim = batch.claim.as_ref();
        let kinds = claim.iter().flat_map(|claim| &claim.kinds).map(String::as_bytes);
        let kinds = Vec::from_iter(BTreeSet::from_iter(kinds));
        let floors = self.floors_of(&kinds);

        let rows = link.write(
            CALL,
            &[
                (&pool, Type::BYTEA),
                (&self.max_jobs, Type::INT8),
                (&micros(batch.lease), Type::INT8),
                (&done_ids, Type::UUID_ARRAY),
                (&done_tokens, Type::INT8_ARRAY),
                (&rest_ids, Type::UUID_ARRAY),
                (&rest_tokens, Type::INT8_ARRAY),
                (&rests.dues, Type::INT8_ARRAY),
                (&rests.attempts, Type::INT8_ARRAY),
                (&rests.reasons, Type::BYTEA_ARRAY),
                (&rests.errors, Type::BYTEA_ARRAY),
                (&renew_ids, Type::UUID_ARRAY),
                (&renew_tokens, Type::INT8_ARRAY),
                (&new_ids, Type::UUID_ARRAY),
                (&new_kinds, Type::BYTEA_ARRAY),
                (&new_payloads, Type::BYTEA_ARRAY),
                (&new_rests.dues, Type::INT8_ARRAY),
                (&new_rests.attempts, Type::INT8_ARRAY),
                (&new_rests.reasons, Type::BYTEA_ARRAY),
                (&new_rests.errors, Type::BYTEA_ARRAY),
                (&kinds, Type::BYTEA_ARRAY),
                (&floors, Type::TIMESTAMPTZ_ARRAY),
                (&claim.map(|claim| i64::from(claim.limit)), Type::INT8),
                (&claim.map(|claim| claim.token.0), Type::INT8),
            ],
            deadline,
        )?;
        self.read(&rows)
    }

    fn floors_of(&mut self, kinds: &[&[u8]]) -> Vec<Option<SystemTime>> {
        if self.swept.elapsed() >= SWEEP_EVERY {
            self.floors.clear();
            self.swept = Instant::now();
        }
        kinds.iter().map(|&kind| self.floors.get(kind).copied()).collect()
    }

    fn read(&mut self, rows: &[Row]) -> Result<Exchanged, StoreError> {
        let mut exchanged = Exchanged::default();
        for row in rows {
            let id = || columns::id(row, "o_id");
            match get(row, "o_what")? {
                "lost" => {
                    exchanged.lost.push(Lease { id: id()?, token: Token(get(row, "o_number")?) });
                }
                "refused" => exchanged
                    .refused
                    .push((id()?, StoreError::at_limit(self.max_jobs.unwrap_or_default()))),
                "floor" => {
                    self.floors.insert(get(row, "o_kind")?, get(row, "o_floor")?);
                }
                _ => exchanged.claimed.push(Claimed::new(
                    id()?,
                    columns::text(get(row, "o_kind")?),
                    columns::payload(get(row, "o_payload")?),
                    columns::attempts(row, "o_number")?,
                    get(row, "o_lapsed")?,
                )),
            }
        }
        Ok(exchanged)
    }
}

fn leases<'a>(leases: impl IntoIterator<Item = &'a Lease>) -> (Vec<Uuid>, Vec<i64>) {
    leases.into_iter().map(|lease| (uuid(lease.id), lease.token.0)).unzip()
}

/// A list of [`Rest`]s, as columns.
#[derive(Default)]
struct Rests<'a> {
    dues: Vec<Option<i64>>,
    attempts: Vec<i64>,
    reasons: Vec<&'a [u8]>,
    errors: Vec<Option<&'a [u8]>>,
}

impl<'a> Rests<'a> {
    fn of(rests: impl Iterator<Item = &'a Rest>) -> Self {
        let mut columns = Self::default();
        for rest in rests {
            columns.dues.push(rest.due_in.map(micros));
            columns.attempts.push(rest.attempts.into());
            columns.reasons.push(rest.reason.as_bytes());
            columns.errors.push(rest.error.as_deref().map(str::as_bytes));
        }
        columns
    }
}
