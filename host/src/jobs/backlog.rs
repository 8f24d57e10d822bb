//! An operator's view of one pool's store.

use std::fmt;
use std::time::{Duration, Instant};

use brimful_core::store::{Query, StoredJob, Summary};
use brimful_core::{JobId, Store, StoreError};

/// A summary reads every job, so it may take a while.
const TIMEOUT: Duration = Duration::from_secs(120);

/// One pool's stored jobs, from [`Loader::backlog`](crate::Loader::backlog). It is safe to use
/// beside a running service.
///
/// ```no_run
/// use brimful::store::{JobState, Query};
///
/// let config = brimful::Config::read("brimful.toml")?;
/// let mut backlog = brimful::Pools::loader().backlog(&config, "orders")?;
/// let mut query = Query::first(100);
/// query.state = Some(JobState::Dead);
/// let dead: Vec<_> = backlog.list(&query)?.iter().map(|job| job.id).collect();
/// println!("{} jobs will be tried again", backlog.retry(&dead)?);
/// # Ok::<(), brimful::Error>(())
/// ```
pub struct Backlog(pub(crate) Box<dyn Store>);

impl Backlog {
    /// The count and oldest age of each kind in each state, in order.
    ///
    /// # Errors
    ///
    /// If the store cannot be read, or does not answer within two minutes.
    pub fn summary(&mut self) -> Result<Vec<Summary>, StoreError> {
        let mut rows = self.0.summary(deadline())?;
        rows.sort_by(|a, b| (&a.kind, a.state).cmp(&(&b.kind, b.state)));
        Ok(rows)
    }

    /// One page of jobs, oldest first, without payloads.
    ///
    /// # Errors
    ///
    /// If the store cannot be read, or does not answer within two minutes.
    pub fn list(&mut self, query: &Query) -> Result<Vec<StoredJob>, StoreError> {
        self.0.list(query, deadline())
    }

    /// One job, with its payload.
    ///
    /// # Errors
    ///
    /// If the store cannot be read, or does not answer within two minutes. A job that is not there is
    /// `None`.
    pub fn show(&mut self, id: JobId) -> Result<Option<StoredJob>, StoreError> {
        self.0.show(id, deadline())
    }

    /// Makes jobs due now, with all their attempts, and returns how many. Running jobs are spared.
    ///
    /// # Errors
    ///
    /// If the store cannot be written, or does not answer within two minutes. Nothing has changed
    /// then, unless the error is [`Uncertain`](crate::store::StoreErrorKind::Uncertain).
    pub fn retry(&mut self, ids: &[JobId]) -> Result<u64, StoreError> {
        self.0.retry(ids, deadline())
    }

    /// Deletes jobs, and returns how many. Running jobs are spared.
    ///
    /// # Errors
    ///
    /// If the store cannot be written, or does not answer within two minutes. Nothing has changed
    /// then, unless the error is [`Uncertain`](crate::store::StoreErrorKind::Uncertain).
    pub fn delete(&mut self, ids: &[JobId]) -> Result<u64, StoreError> {
        self.0.delete(ids, deadline())
    }
}

fn deadline() -> Instant {
    Instant::now() + TIMEOUT
}

impl fmt::Debug for Backlog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backlog").finish_non_exhaustive()
    }
}
