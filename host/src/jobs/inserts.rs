//! Chooses the jobs for an exchange to insert, and deals with how that went.
//!
//! A caller's job that is not inserted goes back to its caller. A job that the pool has accepted is
//! kept, and tried again after a pause.

use std::collections::HashMap;
use std::time::Instant;

use brimful_core::JobId;
use brimful_core::store::{NewJob, StoreError, StoreErrorKind as Kind};

use super::backoff::{Backoff, FIRST_PAUSE};
use super::saving::{QUEUED_AT_SHUTDOWN, UNSTORABLE};
use super::shared::{Jobs, OpenStore};
use super::writes::{Insert, Inserted, Owner, STORE_TIMEOUT, Usage};
use crate::error::Cause;
use crate::executor::Executor;
use crate::stats::Counter;
use crate::task::{Ending, Outcome};

pub(super) struct Inserts<'a> {
    jobs: &'a Jobs,
    shared: &'a OpenStore,
    /// Set when the store refuses an accepted job, and cleared when it next takes one.
    held_up: Option<HeldUp>,
    has_answered: bool,
}

struct HeldUp {
    since: Instant,
    backoff: Backoff,
    kind: Kind,
}

/// The owners of a batch's jobs, in order, and the room that those jobs take.
pub(super) struct Owners(Vec<Owner>, Usage);

impl Owners {
    /// Parts jobs from their owners, who come together again in [`Inserts::conclude`].
    pub(super) fn split(inserts: Vec<Insert>) -> (Vec<NewJob>, Self) {
        let usage = Usage::of(&inserts);
        let (jobs, owners) = inserts.into_iter().map(|insert| (insert.job, insert.owner)).unzip();
        (jobs, Self(owners, usage))
    }
}

impl<'a> Inserts<'a> {
    pub(super) fn new(jobs: &'a Jobs, shared: &'a OpenStore) -> Self {
        Self { jobs, shared, held_up: None, has_answered: false }
    }

    /// The jobs for the next exchange.
    pub(super) fn take(&mut self, now: Instant) -> Vec<Insert> {
        let mut inserts = self.live_requests(now);
        // Accepted jobs go ahead of callers' even during a pause, or callers would take all the room
        // that a full store frees.
        let is_due = |held_up: &HeldUp| {
            let is_overtaken = !inserts.is_empty() && now >= held_up.since + FIRST_PAUSE;
            is_overtaken || now >= held_up.backoff.until
        };
        if self.held_up.as_ref().is_none_or(is_due) {
            inserts.splice(..0, self.shared.writes.take_accepted());
        }
        inserts
    }

    /// The callers' jobs, less those that have waited out their time behind a slow store.
    fn live_requests(&self, now: Instant) -> Vec<Insert> {
        let is_late = |insert: &mut Insert| match &insert.owner {
            Owner::Caller(reply) => now > reply.asked_at + STORE_TIMEOUT,
            Owner::Pool(_) => false,
        };
        loop {
            let mut requests = self.shared.writes.take_requests();
            let late: Vec<_> = requests.extract_if(.., is_late).collect();
            if late.is_empty() {
                return requests;
            }
            let why = "it did not answer in time; check its health";
            self.refuse(late, &StoreError::new(Kind::Unavailable, why));
            if !requests.is_empty() {
                return requests;
            }
        }
    }

    /// Answers each caller, and keeps the accepted jobs that did not go in.
    pub(super) fn conclude(
        &mut self,
        jobs: Vec<NewJob>,
        Owners(owners, usage): Owners,
        refused: Vec<(JobId, StoreError)>,
        duplicates: Vec<(JobId, JobId)>,
    ) {
        let mut refused: HashMap<_, _> = refused.into_iter().collect();
        let holders: HashMap<_, _> = duplicates.into_iter().collect();
        let (mut kept, mut saved, mut last_error) = (Vec::new(), Vec::new(), None);
        let mut lost = Vec::new();
        for (job, owner) in jobs.into_iter().zip(owners) {
            let id = job.id;
            match (owner, refused.remove(&id)) {
                (Owner::Caller(reply), None) => {
                    let (counter, inserted) = match holders.get(&id) {
                        Some(&holder) => (Counter::Duplicates, Inserted::Duplicate(holder)),
                        None => (Counter::Stored, Inserted::Stored(id)),
                    };
                    self.jobs.counters.add(counter, 1);
                    reply.send(job, Ok(inserted));
                    self.has_answered = true;
                }
                (Owner::Caller(reply), Some(error)) if error.kind() == Kind::Uncertain => {
                    reply.send(job, Err(Cause::MayStillRun(id)));
                }
                (Owner::Caller(reply), Some(error)) => reply.send(job, Err(Cause::Store(error))),
                (Owner::Pool(flush), None) => saved.push(flush),
                (owner, Some(error)) if error.kind() != Kind::BadJob => {
                    last_error = Some(error.kind());
                    kept.push(Insert { job, owner });
                }
                (owner, Some(error)) if job.rest.reason == UNSTORABLE => {
                    self.jobs.lose(&job.kind, &error);
                    lost.push(owner);
                }
                (owner, Some(error)) => {
                    kept.push(Insert { job: self.jobs.record_as_unstorable(job, &error), owner });
                }
            }
        }
        self.shared.writes.finish(usage, kept);
        if !saved.is_empty() {
            self.held_up = None;
        }
        // Only now, since whoever waits for a flush goes on to count the jobs that are unsaved.
        drop((saved, lost));
        if let Some(kind) = last_error {
            let backoff = self.held_up.as_ref().map_or_else(Backoff::first, |h| h.backoff.next());
            self.held_up = Some(HeldUp { since: Instant::now(), backoff, kind });
        }
    }

    /// Gives the waiting callers this error, and all who come until the outage is cleared.
    pub(super) fn refuse_callers(&self, error: StoreError) {
        self.shared.writes.set_outage(Some(error.clone()));
        for requests in batches(|| self.shared.writes.take_requests()) {
            self.refuse(requests, &error);
        }
    }

    fn refuse(&self, requests: Vec<Insert>, error: &StoreError) {
        self.shared.writes.finish(Usage::of(&requests), Vec::new());
        for Insert { job, owner } in requests {
            if let Owner::Caller(reply) = owner {
                reply.send(job, Err(Cause::Store(error.clone())));
            }
        }
    }

    /// Runs the jobs that were taken from the queue only to be saved, as a pool with no store would
    /// have. Those that fail stay to be saved, with the rest.
    pub(super) fn run_queued_jobs_instead(&self, executor: &Executor) {
        let mut inserts: Vec<_> =
            batches(|| self.shared.writes.take_accepted()).flatten().collect();
        let usage = Usage::of(&inserts);
        inserts.retain_mut(|Insert { job, .. }| {
            if job.rest.reason != QUEUED_AT_SHUTDOWN || executor.is_cancelled() {
                return true;
            }
            self.jobs.counters.add(Counter::Replayed, 1);
            let failure = self.jobs.attempt_unsaved(job).err();
            let outcome = failure
                .as_ref()
                .map_or(Outcome::Completed, |failure| self.jobs.note_failure(failure, &job.kind));
            executor.count_ending(outcome, &Ending::default());
            let rest = failure.map(|failure| self.jobs.rest_after(&failure, job.id, &job.kind, 1));
            rest.map(|rest| job.rest = rest).is_some()
        });
        if !inserts.is_empty() {
            let (pool, count) = (self.jobs.counters.pool(), inserts.len());
            tracing::error!(target: "brimful",
                "pool `{pool}` has closed with {count} jobs that its store has not taken; \
                 they are lost if the process ends before it does"
            );
        }
        self.shared.writes.finish(usage, inserts);
    }

    /// Whether a caller has heard that its job is stored, since this was last called.
    pub(super) fn take_answered(&mut self) -> bool {
        std::mem::take(&mut self.has_answered)
    }

    pub(super) fn is_held_up(&self) -> bool {
        self.held_up.is_some()
    }

    pub(super) fn found_store_full(&self) -> bool {
        self.held_up.as_ref().is_some_and(|held_up| held_up.kind == Kind::Full)
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        let held_up = self.held_up.as_ref().filter(|_| self.shared.writes.unsaved() > 0);
        held_up.map(|held_up| held_up.backoff.until)
    }
}

/// Every batch that `take` has to give.
fn batches(take: impl Fn() -> Vec<Insert>) -> impl Iterator<Item = Vec<Insert>> {
    std::iter::repeat_with(take).take_while(|batch| !batch.is_empty())
}
