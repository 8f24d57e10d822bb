//! A job straight from its caller. However it ends short of success, it goes to the store if there
//! is one.

use std::sync::{Arc, OnceLock};

use brimful_core::JobId;
use brimful_core::abi::panics::contain;
use brimful_core::store::Rest;

use super::attempt::{Attempt, Failure, Lane, interrupted};
use super::handlers::watched;
use super::id::new_id;
use super::isolation::Pass;
use super::job::Job;
use super::payload::Storable;
use super::run::{Phase, Run, Times};
use super::saving::QUEUED_AT_SHUTDOWN;
use super::shared::{InMemory, Jobs, OpenStore};
use super::writes::{Flush, Insert, Owner};
use crate::task::cancel::CancelFlag;
use crate::task::{Ending, Kind, Lost, Notice, Outcome, Work};
use crate::util::background::spawn_or_run;
use crate::util::clock::{NEVER, now};
use crate::util::poison::lock;

pub(crate) struct FreshJob<J> {
    pub(crate) job: J,
    pub(crate) lane: Lane,
    pub(crate) jobs: Arc<Jobs>,
}

impl<J: Job> Work for FreshJob<J> {
    const KIND: Kind = Kind::Job;

    fn name() -> &'static str {
        J::KIND
    }

    #[inline]
    fn run(self, ending: &mut Ending) -> Outcome {
        self.jobs.run_from_memory(self.job, self.lane, ending)
    }

    fn abandon(self, why: Lost) -> Option<Notice> {
        self.jobs.abandon_from_memory(&self.job, &self.lane, why);
        None
    }
}

impl Jobs {
    /// Makes the first attempt at a job that has never been stored.
    #[inline]
    fn run_from_memory<J: Job>(&self, job: J, lane: Lane, ending: &mut Ending) -> Outcome {
        if let Some(store) = self.store.get() {
            return self.run_beside_store(store, job, lane, ending);
        }
        let attempt = Attempt { id: &OnceLock::new(), kind: J::KIND, number: 1, lane: &lane };
        let result = match self.timeout() {
            NEVER => self.call(&job, &attempt),
            limit => {
                let (cancel, timeout) = (CancelFlag::default(), now().saturating_add(limit));
                cancel.set_at(timeout);
                watched(&cancel, timeout, ending, || self.call(&job, &attempt))
            }
        };
        result.map_or_else(|failure| self.note_failure(&failure, J::KIND), |()| Outcome::Completed)
    }

    /// The job is listed while it runs, so that the store's thread can take it back.
    fn run_beside_store<J: Job>(
        &self,
        store: &OpenStore,
        job: J,
        lane: Lane,
        ending: &mut Ending,
    ) -> Outcome {
        let pass = store.replays.then(Pass::shared);
        if store.is_stopping() || matches!(pass, Some(None)) {
            let reason = if store.is_stopping() { QUEUED_AT_SHUTDOWN } else { "deferred" };
            // A job that runs on its caller may find the store closed already, and then has to run.
            if store.writes.save(self.record(store, &job, new_id(), &lane, Rest::new(reason))) {
                return Outcome::Cancelled;
            }
        }
        let run = Arc::new(Run::new(None));
        let times = run.begin(pass.flatten(), self.timeout()).expect("nobody else has the run yet");
        let running = Arc::new(InMemory { run, id: OnceLock::new(), lane, job });
        lock(&store.in_memory).push(running.clone());

        let InMemory { run, id, lane, job } = &*running;
        let attempt = Attempt { id, kind: J::KIND, number: 1, lane };
        let result = watched(&run.cancel, times.timeout, ending, || self.call(job, &attempt));
        let outcome = match result {
            _ if !run.end() => Outcome::Failed,
            Ok(()) => Outcome::Completed,
            Err(failure) => {
                let rest = if failure.is_interruption() {
                    interrupted()
                } else {
                    self.rest_after(&failure, attempt.id(), J::KIND, 1)
                };
                self.save(job, attempt.id(), lane, rest);
                self.note_failure(&failure, J::KIND)
            }
        };
        lock(&store.in_memory).retain(|other| !Arc::ptr_eq(&other.run, run));
        outcome
    }

    #[inline]
    fn call<J: Job>(&self, job: &J, attempt: &Attempt<'_>) -> Result<(), Failure> {
        let handlers = self.registry.handlers();
        handlers.of::<J>().expect("a job is admitted only if it has a handler").call(job, attempt)
    }

    /// Saves a job that has lost its place, which costs it no attempt.
    fn abandon_from_memory<J: Job>(&self, job: &J, lane: &Lane, why: Lost) {
        let reason = match why {
            Lost::Evicted => "evicted",
            Lost::Expired => "expired",
            Lost::Cancelled => QUEUED_AT_SHUTDOWN,
            Lost::Discarded => return,
        };
        self.save(job, new_id(), lane, Rest::new(reason));
    }

    /// Takes the `wanted` running jobs from their handlers and has them saved, ahead of any others.
    /// Each holds `flush` until it is.
    pub(super) fn take_back_from_memory(
        self: &Arc<Self>,
        store: &OpenStore,
        wanted: impl Fn(Times) -> bool,
        rest: impl Fn(JobId, &str) -> Rest,
        flush: Option<&Arc<Flush>>,
    ) -> Vec<(JobId, Arc<Run>)> {
        let is_wanted = |phase| matches!(phase, Phase::Running(times) if wanted(times));
        let is_taken =
            |running: &&Arc<InMemory<dyn Storable>>| running.run.take_back(is_wanted).is_some();
        let taken: Vec<_> = lock(&store.in_memory).iter().filter(is_taken).cloned().collect();
        let save = |running: Arc<InMemory<dyn Storable>>| {
            let (id, run) = (*running.id.get_or_init(new_id), Arc::clone(&running.run));
            let rest = rest(id, running.job.kind());
            let (jobs, flush, usage) =
                (Arc::clone(self), flush.cloned(), store.writes.expect_job());
            // Encoding may need a lock that the stuck handler holds, so the store's thread must not.
            spawn_or_run("brimful-save".into(), move || {
                let store = jobs.store.wait();
                let job = jobs.record(store, &running.job, id, &running.lane, rest);
                store.writes.finish(usage, vec![Insert { job, owner: Owner::Pool(flush) }]);
                store.writes.wake_store_thread();
                let _ = contain(|| drop(running));
            });
            (id, run)
        };
        taken.into_iter().map(save).collect()
    }
}
