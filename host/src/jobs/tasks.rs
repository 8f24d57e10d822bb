//! A job in the queue. However it ends short of success, it goes to the store if there is one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use brimful_core::store::{Claimed, Lease, NewJob, Rest, Settlement};

use super::desk::{Failure, Jobs};
use super::inbox::Inbox;
use super::job::{Attempt, Job, Storable, after_failure};
use crate::task::{Ending, Kind, Lost, Notice, Outcome, Work};
use crate::util::clock::now;

/// The reason stored with a job that was still queued at shutdown.
pub(super) const SHUTDOWN: &str = "shutdown";

/// How a job rests that lost its place, which costs it no attempt. `None` if it is to be dropped.
fn displaced(why: Lost, attempts: u32) -> Option<Rest> {
    let mut rest = Rest::new(match why {
        Lost::Evicted => "evicted",
        Lost::Expired => "expired",
        Lost::Cancelled => SHUTDOWN,
        Lost::Discarded => return None,
    });
    rest.attempts = attempts;
    Some(rest)
}

/// A job straight from its caller.
pub(crate) struct Fresh<J>(pub(crate) J, pub(crate) Arc<Jobs>);

impl<J: Job> Work for Fresh<J> {
    const KIND: Kind = Kind::Job;

    fn name() -> &'static str {
        J::KIND
    }

    #[inline]
    fn run(self, _: &mut Ending) -> Outcome {
        let (jobs, attempt) = (&*self.1, Attempt::first());
        let handler = jobs.registry.of::<J>().expect("a job is admitted only if it has a handler");
        let Err(Failure { outcome, reason, error }) = jobs.attempt(handler, &self.0, &attempt)
        else {
            return Outcome::Completed;
        };
        if let Some(inbox) = jobs.inbox.get() {
            save(jobs, inbox, &self.0, &attempt, after_failure(inbox.retry(), 1, reason, &error));
        }
        outcome
    }

    fn abandon(self, why: Lost) -> Option<Notice> {
        let jobs = &*self.1;
        save(jobs, jobs.inbox.get()?, &self.0, &Attempt::first(), displaced(why, 0)?);
        None
    }
}

#[cold]
fn save(jobs: &Jobs, inbox: &Inbox, job: &dyn Storable, attempt: &Attempt, rest: Rest) {
    // At shutdown a whole queue arrives at once, and the queue's own limit has bounded it.
    let within_limit = rest.reason != SHUTDOWN;
    match job.encode() {
        Ok(json) => {
            if !inbox.save(NewJob::new(attempt.id(), job.kind(), json, rest), within_limit) {
                jobs.lose(job.kind(), &"the store is closed or too far behind; check its health");
            }
        }
        Err(cause) => jobs.lose(job.kind(), &cause),
    }
}

/// Until when, on the clock of [`now`], a claim is sure to be ours. Renewals move it on.
pub(super) type Tenure = Arc<AtomicU64>;

/// A job that was claimed from the store.
pub(super) struct Replayed {
    pub(super) job: Claimed,
    pub(super) lease: Lease,
    pub(super) tenure: Tenure,
    pub(super) jobs: Arc<Jobs>,
}

impl Replayed {
    fn settle(&self, rest: impl FnOnce(&Inbox) -> Option<Rest>) {
        let inbox = self.jobs.inbox.get().expect("a replayed job came from a store");
        inbox.settle(Settlement::new(self.lease, rest(inbox)));
    }
}

impl Work for Replayed {
    const KIND: Kind = Kind::Job;

    fn name() -> &'static str {
        "stored"
    }

    fn run(self, _: &mut Ending) -> Outcome {
        if now() >= self.tenure.load(Relaxed) {
            // Another process may be running it by now.
            self.abandon(Lost::Expired);
            return Outcome::Expired;
        }
        let Claimed { id, kind, payload, attempts, .. } = &self.job;
        let failure = self.jobs.attempt_stored(kind, payload, &Attempt::of(*id, *attempts)).err();
        self.settle(|inbox| {
            failure.as_ref().map(|f| after_failure(inbox.retry(), *attempts, f.reason, &f.error))
        });
        failure.map_or(Outcome::Completed, |failure| failure.outcome)
    }

    fn abandon(self, why: Lost) -> Option<Notice> {
        let rest = displaced(why, self.job.attempts.saturating_sub(1))?;
        self.settle(|_| Some(rest));
        None
    }
}
