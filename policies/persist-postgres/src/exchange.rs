//! Turns a batch into one call of `brimful_exchange`, and its rows into the answer.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use brimful_core::StoreError;
use brimful_core::store::{Batch, Claimed, Exchanged, Lease, Rest, Room, StoreErrorKind, Token};
use tokio_postgres::Row;
use tokio_postgres::types::Type;
use uuid::Uuid;

use crate::columns::{self, get, micros, uuid};
use crate::link::Link;
use crate::turns::Turns;

const PARAMETERS: usize = 39;
static CALL: LazyLock<String> = LazyLock::new(|| {
    let placeholders = Vec::from_iter((1..=PARAMETERS).map(|n| format!("${n}")));
    format!("SELECT * FROM brimful_exchange({})", placeholders.join(", "))
});

/// The server drops a connection that sends it a message of 1 GiB.
const MAX_BATCH_BYTES: usize = 512 << 20;

pub(crate) struct Exchanger {
    max_jobs: Option<i64>,
    turns: Turns,
}

impl Exchanger {
    pub(crate) fn new(max_jobs: Option<i64>) -> Self {
        Self { max_jobs, turns: Turns::default() }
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
        let (release_ids, release_tokens) = leases(&batch.release);
        let (start_ids, start_tokens) = leases(&batch.start);
        let (renew_ids, renew_tokens) = leases(&batch.renew);

        let mut new: Vec<_> = batch.insert.iter().collect();
        new.sort_by_key(|job| job.id);
        new.dedup_by_key(|job| job.id);
        let new_ids: Vec<_> = new.iter().map(|job| uuid(job.id)).collect();
        let new_kinds: Vec<_> = new.iter().map(|job| job.kind.as_bytes()).collect();
        let new_payloads: Vec<_> = new.iter().map(|job| job.payload.as_bytes()).collect();
        let new_labels: Vec<_> = new.iter().map(|job| columns::name(&job.label)).collect();
        let new_tenants: Vec<_> = new.iter().map(|job| columns::name(&job.tenant)).collect();
        let new_keys: Vec<_> =
            new.iter().map(|job| job.unique_key.as_deref().map(str::as_bytes)).collect();
        let new_rests = Rests::of(new.iter().map(|job| &job.rest));

        let claim = batch.claim.as_ref();
        let kinds = claim.iter().flat_map(|claim| &claim.kinds).map(String::as_bytes);
        let kinds = Vec::from_iter(BTreeSet::from_iter(kinds));
        let max_bytes = claim.and_then(|claim| i64::try_from(claim.max_bytes?).ok());
        let unlimited = Room::default();
        let room = claim.map_or(&unlimited, |claim| &claim.room);
        let labels = self.turns.labels(room);
        let (tenants, tenant_rooms): (Vec<_>, Vec<_>) =
            room.tenants.iter().map(|(name, &room)| (name.as_bytes(), i64::from(room))).unzip();

        let rows = link.write(
            &CALL,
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
                (&release_ids, Type::UUID_ARRAY),
                (&release_tokens, Type::INT8_ARRAY),
                (&start_ids, Type::UUID_ARRAY),
                (&start_tokens, Type::INT8_ARRAY),
                (&renew_ids, Type::UUID_ARRAY),
                (&renew_tokens, Type::INT8_ARRAY),
                (&new_ids, Type::UUID_ARRAY),
                (&new_kinds, Type::BYTEA_ARRAY),
                (&new_payloads, Type::BYTEA_ARRAY),
                (&new_labels, Type::BYTEA_ARRAY),
                (&new_tenants, Type::BYTEA_ARRAY),
                (&new_keys, Type::BYTEA_ARRAY),
                (&new_rests.dues, Type::INT8_ARRAY),
                (&new_rests.attempts, Type::INT8_ARRAY),
                (&new_rests.reasons, Type::BYTEA_ARRAY),
                (&new_rests.errors, Type::BYTEA_ARRAY),
                (&kinds, Type::BYTEA_ARRAY),
                (&claim.map(|claim| i64::from(claim.limit)), Type::INT8),
                (&claim.map(|claim| claim.token.0), Type::INT8),
                (&claim.map(|claim| claim.defer_start), Type::BOOL),
                (&max_bytes, Type::INT8),
                (&self.turns.last_label, Type::BYTEA),
                (&labels.names, Type::BYTEA_ARRAY),
                (&labels.last_tenants, Type::BYTEA_ARRAY),
                (&labels.rooms, Type::INT8_ARRAY),
                (&tenants, Type::BYTEA_ARRAY),
                (&tenant_rooms, Type::INT8_ARRAY),
                (&room.other_tenants.map(i64::from), Type::INT8),
            ],
            deadline,
        )?;
        self.read(&rows)
    }

    fn read(&mut self, rows: &[Row]) -> Result<Exchanged, StoreError> {
        let (mut exchanged, mut claimed) = (Exchanged::default(), Vec::new());
        for row in rows {
            let id = || columns::id(row, "id");
            match get(row, "what")? {
                "lost" => {
                    exchanged.lost.push(Lease { id: id()?, token: Token(get(row, "number")?) })
                }
                "refused" => exchanged
                    .refused
                    .push((id()?, StoreError::at_limit(self.max_jobs.unwrap_or_default()))),
                "duplicate" => exchanged.duplicates.push((id()?, columns::id(row, "holder")?)),
                "turn" => self.turns.record(get(row, "label")?, get(row, "tenant")?),
                "truncated" => exchanged.truncated = true,
                _ => claimed.push((get::<SystemTime>(row, "ready_at")?, claimed_job(row)?)),
            }
        }
        claimed.sort_unstable_by_key(|(ready_at, job)| (*ready_at, job.id));
        exchanged.claimed = claimed.into_iter().map(|(_, job)| job).collect();
        Ok(exchanged)
    }
}

fn claimed_job(row: &Row) -> Result<Claimed, StoreError> {
    let mut job = Claimed::new(
        columns::id(row, "id")?,
        columns::text(get(row, "kind")?),
        columns::payload(get(row, "payload")?),
        columns::attempts(row, "number")?,
        get(row, "lapsed")?,
    );
    job.lapses = columns::lapses(row)?;
    job.label = columns::optional_name(row, "label")?;
    job.tenant = columns::optional_name(row, "tenant")?;
    Ok(job)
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
