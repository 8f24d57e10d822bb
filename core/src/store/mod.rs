//! Where jobs are kept.
//!
//! A [`Store`] is storage alone. Batching, leases, back-off and giving up are the host's work.
//!
//! A stored job belongs to one pool, by name, and has a *due time* on the store's own clock. Claiming
//! it gives it a [`Token`] and moves its due time to the end of the lease, so the jobs of a process
//! that died come due again by themselves.
//!
//! The rest of the contract is optional: see [`Ability`]. [`conformance`] tests a store against all
//! that it says it can do.

mod ability;
mod claim;
pub mod conformance;
mod error;
mod exchange;
mod id;
mod inspect;

use std::time::Instant;

use serde::{Deserialize, Serialize};

pub use ability::Ability;
pub use claim::{Claim, Claimed, Room};
pub use error::{StoreError, StoreErrorKind};
pub use exchange::{Batch, Exchanged, Lease, NewJob, Rest, Settlement, Token};
pub use id::JobId;
pub use inspect::{Gauge, JobState, Query, StoredJob, Summary};

/// What a policy does with the jobs that it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Storage {
    /// It has no store.
    None,
    /// It saves them and never gives them back. Its store implements [`Store::insert`] alone.
    Saves,
    /// It keeps them until they have run. Its store implements all of [`Store`].
    Replays,
}

/// Who is opening a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Access {
    /// A pool. Create or migrate the store, and fail now if it cannot be written.
    Pool,
    /// An operator's command. Create nothing: a store that does not exist is an error.
    Operator,
}

/// One pool's jobs.
///
/// The host calls a store from one thread at a time, but other pools and processes may have the
/// same storage open. Each call should return by its deadline. `Ok` from a call that writes means
/// committed and synced.
///
/// A store that only [saves](Storage::Saves) needs one method. [`conformance`] shows how to test one.
///
/// ```
/// use std::{fs::File, io::Write, time::Instant};
///
/// use brimful_core::store::{NewJob, Store, StoreError, StoreErrorKind};
///
/// struct Lines(File);
///
/// impl Store for Lines {
///     fn insert(&mut self, jobs: &[NewJob], _deadline: Instant) -> Result<(), StoreError> {
///         jobs.iter()
///             .try_for_each(|job| writeln!(self.0, "{} {} {}", job.id, job.kind, job.payload))
///             .and_then(|()| self.0.sync_data())
///             .map_err(|error| StoreError::new(StoreErrorKind::Uncertain, error.to_string()))
///     }
/// }
/// ```
///
/// # Errors
///
/// Every method fails with a [`StoreError`], whose [kind](StoreErrorKind) tells the host whether
/// anything changed and whether to try again.
pub trait Store: Send {
    /// The optional parts of the contract that this store has. The answer never changes.
    fn abilities(&self) -> Vec<Ability> {
        Vec::new()
    }

    /// Saves all of these jobs but the [duplicates](NewJob::unique_key), or returns an error.
    fn insert(&mut self, jobs: &[NewJob], deadline: Instant) -> Result<(), StoreError>;

    /// Settles, releases, starts, renews, inserts and claims, in that order, in one transaction.
    ///
    /// After an error nothing has changed, unless its kind is [`StoreErrorKind::Uncertain`]. The
    /// host then repeats the batch, so repeating any part of one must be harmless.
    fn exchange(&mut self, batch: &Batch, deadline: Instant) -> Result<Exchanged, StoreError> {
        if batch.changes_claims() || batch.claim.is_some() {
            return Err(StoreError::unsupported("replaying jobs"));
        }
        self.insert(&batch.insert, deadline).map(|()| Exchanged::default())
    }

    /// The size and age of the backlog. The host asks every second, so it must not scan the jobs.
    fn gauge(&mut self, _deadline: Instant) -> Result<Gauge, StoreError> {
        Err(StoreError::unsupported("counting jobs"))
    }

    /// A row for each kind and state that has jobs, in any order.
    fn summary(&mut self, _deadline: Instant) -> Result<Vec<Summary>, StoreError> {
        Err(StoreError::unsupported("counting jobs"))
    }

    /// One page of jobs, in order of id, without payloads.
    fn list(&mut self, _query: &Query, _deadline: Instant) -> Result<Vec<StoredJob>, StoreError> {
        Err(StoreError::unsupported("listing jobs"))
    }

    /// One job, with its payload.
    fn show(&mut self, _id: JobId, _deadline: Instant) -> Result<Option<StoredJob>, StoreError> {
        Err(StoreError::unsupported("showing jobs"))
    }

    /// Makes these jobs due now, with no attempts, lapses or token, and returns how many that was.
    ///
    /// A job whose lease has not run out is left alone, started or not. So is a dead job whose
    /// [key](NewJob::unique_key) is held, even by a job that this call has just retried.
    fn retry(&mut self, _ids: &[JobId], _deadline: Instant) -> Result<u64, StoreError> {
        Err(StoreError::unsupported("retrying jobs"))
    }

    /// Deletes these jobs, and returns how many that was. A job whose lease has not run out is left
    /// alone, started or not.
    fn delete(&mut self, _ids: &[JobId], _deadline: Instant) -> Result<u64, StoreError> {
        Err(StoreError::unsupported("deleting jobs"))
    }
}

/// Fields that were added after 1.0 are left out of a message while they have their default.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
