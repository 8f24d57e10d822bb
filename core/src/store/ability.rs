//! The optional parts of the store contract.

use serde::{Deserialize, Serialize};

/// A part of the contract that a store may lack.
///
/// A store lists what it has in [`Store::abilities`](super::Store::abilities). The host sets a field
/// that belongs to an ability only for a store that lists it, so nothing is silently ignored.
///
/// ```
/// use brimful_core::store::{Ability, NewJob, Store, StoreError};
/// # use std::time::Instant;
///
/// struct Archive(Vec<NewJob>);
///
/// impl Store for Archive {
///     fn abilities(&self) -> Vec<Ability> {
///         vec![Ability::Lanes]
///     }
///
///     fn insert(&mut self, jobs: &[NewJob], _: Instant) -> Result<(), StoreError> {
///         self.0.extend_from_slice(jobs);
///         Ok(())
///     }
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ability {
    /// It tells a job that is claimed from one that has started, counts lapses, and takes claims
    /// back. See [`Claim::defer_start`](super::Claim::defer_start).
    ///
    /// Without it, every claim costs an attempt, and a job that is given back goes to the back.
    Starts,
    /// It keeps each job's label and tenant, and its claims take turns between them. See
    /// [`Claim`](super::Claim).
    ///
    /// Without it, the host drops labels and tenants, with one warning.
    Lanes,
    /// It honours [`NewJob::unique_key`](super::NewJob::unique_key).
    ///
    /// Without it, the host refuses a job that has a key.
    UniqueKeys,
    /// It honours [`Claim::max_bytes`](super::Claim::max_bytes).
    ///
    /// Without it, a claim is limited only by its number of jobs.
    ByteLimit,
    /// It fills in [`Gauge::delayed`](super::Gauge::delayed) and
    /// [`Gauge::longest_wait`](super::Gauge::longest_wait).
    ///
    /// Without it, delayed jobs count as backlog.
    DelayedCount,
    /// An ability from a later version of this crate.
    #[doc(hidden)]
    #[serde(other)]
    Unknown,
}
