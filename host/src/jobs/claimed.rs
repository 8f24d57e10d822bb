//! A job from the store, as a task.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use brimful_core::store::Lease;

use super::attempt::{Attempt, Lane};
use super::handlers::watched;
use super::isolation::Pass;
use super::job::put_off;
use super::run::{Run, Times};
use super::shared::{Jobs, OpenStore};
use super::writes::{ClaimEnd, Event};
use crate::executor::describe_job;
use crate::task::{Ending, Kind, Lost, Notice, Notify, Outcome, Work};
use crate::util::clock::{Nanos, has_passed, now, to_instant};
use crate::util::poison::lock;
use crate::wait::{Latch, Mode, drive};

/// What must happen before a job's handler is called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    AtOnce,
    /// The store must have counted the attempt.
    Counted,
    /// That, and no other job may be running.
    Alone,
}

impl Start {
    pub(super) fn after(lapses: u32) -> Self {
        match lapses {
            0 => Self::AtOnce,
            1 => Self::Counted,
            _ => Self::Alone,
        }
    }
}

pub(super) struct ClaimedJob {
    pub(super) jobs: Arc<Jobs>,
    pub(super) run: Arc<Run>,
    pub(super) lease: Lease,
    pub(super) kind: &'static str,
    pub(super) lane: Lane,
    pub(super) payload: String,
    /// The number of this attempt.
    pub(super) attempt: u32,
    pub(super) start: Start,
    /// After this, another instance may have the job.
    pub(super) start_by: Nanos,
}

impl ClaimedJob {
    fn store(&self) -> &OpenStore {
        self.jobs.store.get().expect("a claimed job came from a store")
    }

    /// Gets ready to call the handler, or says how the claim ends without that.
    fn begin(&self) -> Result<Times, ClaimEnd> {
        if self.store().is_stopping() || self.run.phase().is_none() {
            return Err(ClaimEnd::Released);
        }
        let pass = if self.start == Start::Alone { Pass::exclusive() } else { Pass::shared() };
        let pass = pass.ok_or(ClaimEnd::Released)?;
        if self.start == Start::Alone {
            // The other half of the lease is left for the commit.
            let patience = Duration::from_nanos(self.start_by.saturating_sub(now()) / 2);
            if !pass.wait_until_alone(patience) {
                let used = self.attempt.saturating_sub(1);
                return Err(ClaimEnd::Rests(put_off("not-alone", used, self.store().lease())));
            }
        }
        let is_counted = self.start == Start::AtOnce || self.commit_start();
        if !is_counted || has_passed(self.start_by) {
            return Err(ClaimEnd::Released);
        }
        self.run.begin(Some(pass), self.jobs.timeout()).ok_or(ClaimEnd::Released)
    }

    fn commit_start(&self) -> bool {
        let committed = Arc::<Latch>::default();
        self.store().writes.report(Event::Starting(self.lease, Arc::clone(&committed)))
            && drive(committed.wait(Mode::Blocking, to_instant(self.start_by)))
    }

    /// The store's thread claims for free threads, so it must hear once this one's place is free.
    fn report(self, end: ClaimEnd, ran: Option<Nanos>) -> Notice {
        let event = Mutex::new(Some(Event::Ended(self.lease, end, ran)));
        Notice::new(Arc::new(Report { jobs: self.jobs, event }))
    }
}

impl Work for ClaimedJob {
    const KIND: Kind = Kind::Job;

    fn name() -> &'static str {
        "from the store"
    }

    fn run(mut self, ending: &mut Ending) -> Outcome {
        let times = match self.begin() {
            Ok(times) => times,
            Err(end) => {
                ending.notice = self.run.end().then(|| self.report(end, None));
                return Outcome::Cancelled;
            }
        };
        describe_job(self.kind, self.lease.id);
        let attempt = Attempt {
            id: &OnceLock::from(self.lease.id),
            kind: self.kind,
            number: self.attempt,
            lane: &self.lane,
        };
        let payload = std::mem::take(&mut self.payload);
        let result = watched(&self.run.cancel, times.timeout, ending, || {
            self.jobs.attempt_stored(payload, &attempt)
        });
        if !self.run.end() {
            return Outcome::Failed;
        }
        let (outcome, end) = match result {
            Ok(()) => (Outcome::Completed, ClaimEnd::Succeeded),
            Err(failure) if failure.is_interruption() => (Outcome::Failed, ClaimEnd::Released),
            Err(failure) => {
                let rest = self.jobs.rest_after(&failure, self.lease.id, self.kind, self.attempt);
                (self.jobs.note_failure(&failure, self.kind), ClaimEnd::Rests(rest))
            }
        };
        ending.notice = Some(self.report(end, Some(now() - times.started)));
        outcome
    }

    fn abandon(self, _: Lost) -> Option<Notice> {
        self.run.end().then(|| self.report(ClaimEnd::Released, None))
    }
}

struct Report {
    jobs: Arc<Jobs>,
    event: Mutex<Option<Event>>,
}

impl Notify for Report {
    fn notify(&self) {
        let event = lock(&self.event).take();
        if let Some((store, event)) = self.jobs.store.get().zip(event) {
            store.writes.report(event);
        }
    }
}
