//! Turns jobs into what a store keeps.

use std::fmt::Display;
use std::time::Duration;

use brimful_core::JobId;
use brimful_core::store::{Ability, NewJob, Rest};

use super::attempt::Lane;
use super::id::new_id;
use super::job::{LONGEST_ERROR, put_off};
use super::payload::Storable;
use super::shared::{Jobs, OpenStore};
use super::writes::Inserted;
use crate::error::Cause;
use crate::executor::Request;
use crate::stats::Counter;
use crate::util::text::clipped;
use crate::wait::Mode;

/// The reason of a job that was still queued at shutdown.
pub(super) const QUEUED_AT_SHUTDOWN: &str = "shutdown";
/// The reason of the dead record that stands for a job which could not be stored.
pub(super) const UNSTORABLE: &str = "unstorable";

/// How a caller's job is to be stored.
pub(crate) struct Storing<'a> {
    pub(crate) reason: &'static str,
    pub(crate) label: Option<&'a str>,
    pub(crate) tenant: Option<&'a str>,
    pub(crate) delay: Duration,
    pub(crate) unique_key: Option<String>,
}

impl<'a> Storing<'a> {
    /// For a job that is due now, and has no key.
    pub(crate) fn new(reason: &'static str, request: &Request<'a>) -> Self {
        let (label, tenant) = (request.label_name(), request.tenant);
        Self { reason, label, tenant, delay: Duration::ZERO, unique_key: None }
    }
}

impl Jobs {
    /// Stores a job for its caller, and counts it.
    pub(crate) async fn store(
        &self,
        job: &dyn Storable,
        how: Storing<'_>,
        mode: Mode,
    ) -> Result<Inserted, Cause> {
        let Some(store) = self.store.get() else {
            // Only a pool that simulates its store gets here.
            self.counters.add(Counter::Stored, 1);
            return Ok(Inserted::Stored(new_id()));
        };
        // Without its tenant, a job's key could be taken for another tenant's.
        let loses_tenant = how.tenant.is_some() && !store.can(Ability::Lanes);
        if how.unique_key.is_some() && (loses_tenant || !store.can(Ability::UniqueKeys)) {
            return Err(Cause::NoUniqueKeys);
        }
        store.writes.wait_for_room(mode).await?;
        let mut new =
            NewJob::new(new_id(), job.kind(), job.encode()?, put_off(how.reason, 0, how.delay));
        new.unique_key = how.unique_key.map(|key| within_limit("unique key", key)).transpose()?;
        self.set_lane(store, &mut new, how.label, how.tenant)?;
        store.writes.store(new, mode).await
    }

    /// Leaves an accepted job for the store's thread to save.
    #[cold]
    pub(super) fn save(&self, job: &dyn Storable, id: JobId, lane: &Lane, rest: Rest) {
        let Some(store) = self.store.get() else { return };
        if !store.writes.save(self.record(store, job, id, lane, rest)) {
            self.lose(job.kind(), &"its pool has closed");
        }
    }

    /// What to store for an accepted job: the job, or else a dead record that says why not.
    pub(super) fn record(
        &self,
        store: &OpenStore,
        job: &dyn Storable,
        id: JobId,
        lane: &Lane,
        rest: Rest,
    ) -> NewJob {
        let mut new = NewJob::new(id, job.kind(), "", rest);
        let encoded =
            self.set_lane(store, &mut new, lane.label(), lane.tenant()).and_then(|()| job.encode());
        match encoded {
            Ok(payload) => new.payload = payload,
            Err(cause) => return self.record_as_unstorable(new, &cause),
        }
        new
    }

    /// Turns a job into a dead record that says why it could not be stored. Its payload is left
    /// empty, which is not valid JSON, so that a retry can never read it as some other job.
    pub(super) fn record_as_unstorable(&self, mut job: NewJob, why: &dyn Display) -> NewJob {
        let earlier = job.rest.error.map(|error| format!("; it had failed with: {error}"));
        let error = format!("it could not be stored: {why}{}", earlier.unwrap_or_default());
        (job.rest.error, job.rest.due_in) = (Some(clipped(&error, LONGEST_ERROR)), None);
        (job.rest.reason, job.payload) = (UNSTORABLE.into(), String::new());
        self.note_if_dead(job.id, &job.kind, &job.rest);
        job
    }

    pub(super) fn lose(&self, kind: &str, why: &dyn Display) {
        self.counters.lose(
            Counter::LostJobs,
            None,
            &format_args!("job `{kind}` was not saved: {why}"),
        );
    }

    fn set_lane(
        &self,
        store: &OpenStore,
        job: &mut NewJob,
        label: Option<&str>,
        tenant: Option<&str>,
    ) -> Result<(), Cause> {
        let [label, tenant] = [label, tenant].map(|name| name.filter(|name| !name.is_empty()));
        if store.can(Ability::Lanes) {
            job.label = label.map(|label| within_limit("label", label.into())).transpose()?;
            job.tenant = tenant.map(|tenant| within_limit("tenant", tenant.into())).transpose()?;
        } else if label.or(tenant).is_some() && store.warned_of_lanes.set(()).is_ok() {
            tracing::warn!(target: "brimful",
                "pool `{}`: its store cannot keep labels or tenants, so stored jobs lose them; \
                 upgrade the store's plugin",
                self.counters.pool()
            );
        }
        Ok(())
    }
}

fn within_limit(what: &'static str, name: String) -> Result<String, Cause> {
    if name.len() <= NewJob::MAX_NAME { Ok(name) } else { Err(Cause::NameTooLong(what)) }
}
