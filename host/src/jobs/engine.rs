//! The store's thread: all the queue logic, for any store.
//!
//! Each turn sends whatever is waiting as one exchange, so the commit that one caller waits for
//! gathers the next batch. When an exchange fails:
//!
//! | The store says | Then |
//! |---|---|
//! | the commit's result is unknown | the batch is repeated, with the same ids, until its deadline |
//! | some job is bad | each job is tried alone |
//! | anything else | callers get their jobs back, and the rest is tried at once without inserts |
//! | that fails too | the thread backs off; if the store is out of reach, callers stop waiting for it |

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use brimful_core::store::{
    Batch, Exchanged, NewJob, Settlement, Store, StoreError, StoreErrorKind as Kind,
};

use super::backoff::{Backoff, FIRST_PAUSE};
use super::desk::Jobs;
use super::inbox::{Inbox, Insert, Reply, STORE_TIMEOUT};
use super::job::Attempt;
use super::replay::Replay;
use super::tasks::SHUTDOWN;
use crate::error::Cause;
use crate::executor::Executor;
use crate::stats::Counter;
use crate::task::Outcome;
use crate::util::sync::{lock, park_until};
use crate::wait::backoff::Spinner;
use crate::wait::thread_waker;

/// How long settlements wait for a commit that is happening anyway.
const SETTLE_WITHIN: Duration = Duration::from_millis(2);
const GAUGE_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Engine<'a> {
    store: Box<dyn Store>,
    executor: &'a Executor,
    jobs: &'a Arc<Jobs>,
    inbox: &'a Inbox,
    replay: Replay<'a>,
    settlements: Vec<Settlement>,
    settle_at: Option<Instant>,
    gauge_at: Option<Instant>,
    /// Holds back all but callers' jobs.
    backoff: Backoff,
    /// Holds back the accepted jobs that the store did not take.
    save_backoff: Backoff,
    tried_saving: Instant,
    /// Whether the store last turned accepted jobs down for want of room.
    is_full: bool,
    /// How many exchanges in a row have failed.
    failures: u32,
    /// Whether the next exchange goes without inserts.
    without_inserts: bool,
    /// Whether a caller heard in this turn that its job is stored.
    answered: bool,
    /// Whether the next job came straight after that.
    callers_stream: bool,
}

impl<'a> Engine<'a> {
    pub(super) fn new(
        store: Box<dyn Store>,
        executor: &'a Executor,
        jobs: &'a Arc<Jobs>,
        inbox: &'a Inbox,
    ) -> Self {
        Self {
            store,
            executor,
            jobs,
            inbox,
            replay: Replay::new(executor, jobs, inbox),
            settlements: Vec::new(),
            settle_at: None,
            gauge_at: inbox.replays.then(Instant::now),
            backoff: Backoff::CLEAR,
            save_backoff: Backoff::CLEAR,
            tried_saving: Instant::now(),
            is_full: false,
            failures: 0,
            without_inserts: false,
            answered: false,
            callers_stream: false,
        }
    }

    pub(super) fn run(mut self) {
        self.executor.adopt_this_thread();
        self.executor.watch_termination(&thread_waker());
        let (mut give_up_at, mut spinner) = (None, Spinner::new());
        loop {
            // Read first: once it is true, no more mail comes from the pool's own threads.
            if self.executor.is_terminated() {
                give_up_at.get_or_insert_with(|| Instant::now() + STORE_TIMEOUT);
            }
            let worked = self.turn();
            if let Some(give_up_at) = give_up_at {
                let out_of_time = (self.is_full || Instant::now() >= give_up_at)
                    && (self.failures > 0 || self.save_backoff.until.is_some());
                if (out_of_time || self.settlements.is_empty()) && self.inbox.close(out_of_time) {
                    return self.give_up();
                }
            }
            // A caller that has just been answered is often back sooner than this thread could wake.
            let has_requests = || self.inbox.has_requests();
            self.callers_stream = std::mem::take(&mut self.answered) && spinner.spin(has_requests);
            if !worked {
                park_until(self.next_due());
            }
        }
    }

    fn next_due(&self) -> Option<Instant> {
        if self.backoff.until.is_some() {
            return self.backoff.until;
        }
        let save_at = self.save_backoff.until.filter(|_| self.inbox.unsaved() > 0);
        [self.settle_at, self.gauge_at, save_at, self.replay.next_due()].into_iter().flatten().min()
    }

    /// Makes one exchange, and returns whether there was one to make.
    fn turn(&mut self) -> bool {
        let now = Instant::now();
        self.gather_settlements(now);
        let retrying = std::mem::take(&mut self.without_inserts);
        let rested = self.backoff.is_over(now);
        let mut inserts = if retrying { Vec::new() } else { self.live_requests(now) };
        // A store that replays must first show, without inserts, that it is back.
        let probing = self.inbox.replays && rested && self.failures > 0 && inserts.is_empty();
        // Accepted jobs go first: a caller's job can be refused, and one of these only lost.
        let saves = !retrying && !probing && rested && self.save_backoff.is_over(now);
        if saves || (!inserts.is_empty() && now >= self.tried_saving + FIRST_PAUSE) {
            inserts.splice(..0, self.inbox.take_unsaved());
            self.tried_saving = now;
        }
        if !rested && inserts.is_empty() {
            return false;
        }
        if self.failures == 0 && self.gauge_at.is_some_and(|due| now >= due) {
            self.read_gauge(now);
        }

        let mut batch = Batch::default();
        inserts.iter().for_each(|insert| self.replay.expect(&insert.job.rest));
        // One claim can serve several inserts, while each comes straight after the last.
        let claim_can_wait =
            self.callers_stream && !inserts.is_empty() && self.replay.can_wait(now);
        batch.claim = if probing || claim_can_wait { None } else { self.replay.claim(now) };
        batch.renew = self.replay.due_for_renewal(now);
        let settles = self.settle_at.is_some_and(|due| now >= due);
        if inserts.is_empty()
            && batch.claim.is_none()
            && batch.renew.is_empty()
            && !settles
            && !probing
        {
            return retrying;
        }
        batch.lease = self.inbox.lease();
        batch.settle = std::mem::take(&mut self.settlements);
        let replies: Vec<_>;
        (batch.insert, replies) = inserts.into_iter().map(|i| (i.job, i.reply)).unzip();
        self.exchange(batch, replies);
        true
    }

    fn gather_settlements(&mut self, now: Instant) {
        for settlement in self.inbox.take_settled() {
            self.replay.release(settlement.lease);
            settlement.rest.iter().for_each(|rest| self.replay.expect(rest));
            self.settlements.push(settlement);
            self.settle_at.get_or_insert(now + SETTLE_WITHIN);
        }
    }

    /// The callers' jobs, less those that have waited out their time behind a slow store.
    fn live_requests(&self, now: Instant) -> Vec<Insert> {
        let late =
            || StoreError::new(Kind::Unavailable, "it did not answer in time; check its health");
        loop {
            let mut requests = self.inbox.take_requests();
            let taken = requests.len();
            let is_late = |insert: &mut Insert| {
                insert.reply.as_ref().is_some_and(|reply| now > reply.asked_at + STORE_TIMEOUT)
            };
            for reply in requests.extract_if(.., is_late).filter_map(|insert| insert.reply) {
                reply.send(Err(Cause::Store(late())));
            }
            if taken == 0 || !requests.is_empty() {
                return requests;
            }
        }
    }

    fn read_gauge(&mut self, now: Instant) {
        self.gauge_at = Some(now + GAUGE_EVERY);
        // If the store is down, the exchange after this says so.
        if let Ok(gauge) = self.store.gauge(now + STORE_TIMEOUT) {
            *lock(&self.inbox.gauge) = Some(gauge);
            self.replay.observe(gauge.pending);
        }
    }

    fn exchange(&mut self, mut batch: Batch, replies: Vec<Option<Arc<Reply>>>) {
        let (sent, tenure) =
            (Instant::now(), crate::util::clock::now() + batch.lease.as_nanos() as u64);
        match self.commit(&mut batch) {
            Ok(Exchanged { lost, refused, claimed, .. }) => {
                if self.failures > 0 {
                    self.inbox.set_outage(None);
                }
                (self.failures, self.backoff, self.settle_at) = (0, Backoff::CLEAR, None);
                let mut refused: HashMap<_, _> = refused.into_iter().collect();
                self.conclude(batch.insert, replies, |job| refused.remove(&job.id));
                if !batch.renew.is_empty() {
                    self.replay.renewed(&lost, sent, tenure);
                }
                if let Some(claim) = &batch.claim {
                    self.replay.start(claim, claimed, sent, tenure);
                }
            }
            Err(error) => {
                self.replay.start_over();
                self.settlements = batch.settle;
                self.failures += 1;
                if batch.insert.is_empty() {
                    return self.back_off(error);
                }
                self.without_inserts = true;
                if error.kind() == Kind::BadJob && batch.insert.len() > 1 {
                    let alone = |job| self.commit(&mut Batch::inserting(job))?.all_inserted();
                    let results: Vec<_> = batch.insert.chunks(1).map(alone).collect();
                    let mut results = results.into_iter();
                    self.conclude(batch.insert, replies, |_| results.next()?.err());
                } else {
                    self.conclude(batch.insert, replies, |_| Some(error.clone()));
                }
            }
        }
    }

    /// Makes an exchange, and repeats it while its result is unknown and there is time.
    fn commit(&mut self, batch: &mut Batch) -> Result<Exchanged, StoreError> {
        let deadline = Instant::now() + STORE_TIMEOUT;
        let doubt = match self.store.exchange(batch, deadline) {
            Err(error) if error.kind() == Kind::Uncertain => error,
            known => return known,
        };
        self.count_error(&doubt);
        // Whatever the first try may have claimed comes back when its lease runs out.
        batch.claim = None;
        self.replay.stand_down();
        while Instant::now() + FIRST_PAUSE < deadline {
            if let Ok(exchanged) = self.store.exchange(batch, deadline) {
                return Ok(exchanged);
            }
            thread::sleep(FIRST_PAUSE);
        }
        Err(doubt)
    }

    /// Tells each caller how its insert went, and keeps the accepted jobs that did not go in.
    fn conclude(
        &mut self,
        jobs: Vec<NewJob>,
        replies: Vec<Option<Arc<Reply>>>,
        failure: impl FnMut(&NewJob) -> Option<StoreError>,
    ) {
        let errors: Vec<_> = jobs.iter().map(failure).collect();
        // Counted first, so that a caller who hears of an error finds it in the statistics.
        errors.iter().flatten().next_back().inspect(|error| self.count_error(error));
        let (mut saved, mut kept) = (false, false);
        for ((job, reply), error) in jobs.into_iter().zip(replies).zip(errors) {
            match (reply, &error) {
                (Some(reply), None) => {
                    self.jobs.counters.add(Counter::Stored, 1);
                    reply.confirm(job);
                    self.answered = true;
                }
                (Some(reply), Some(error)) => reply.send(Err(match error.kind() {
                    Kind::Uncertain => Cause::MayStillRun(job.id),
                    _ => Cause::Store(error.clone()),
                })),
                (None, None) => saved = true,
                (None, Some(error)) if error.kind() == Kind::BadJob => {
                    self.last_resort(&job, error)
                }
                (None, Some(error)) => {
                    self.is_full = error.kind() == Kind::Full;
                    kept |= self.inbox.save(job, false);
                }
            }
        }
        self.inbox.done_saving();
        if saved {
            self.is_full &= kept;
            self.save_backoff = Backoff::CLEAR;
        }
        if kept {
            self.save_backoff.fail();
        }
    }

    fn back_off(&mut self, error: StoreError) {
        self.count_error(&error);
        self.backoff.fail();
        let out_of_reach = matches!(error.kind(), Kind::Unavailable | Kind::Uncertain);
        let outage = (out_of_reach && self.failures > 1)
            .then(|| StoreError::new(Kind::Unavailable, error.to_string()));
        self.inbox.set_outage(outage.clone());
        if let Some(error) = outage {
            self.turn_callers_away(&Cause::Store(error));
        }
    }

    fn turn_callers_away(&self, cause: &Cause) {
        for insert in batches(|| self.inbox.take_requests()) {
            insert.reply.inspect(|reply| reply.send(Err(cause.clone())));
        }
    }

    fn count_error(&self, error: &StoreError) {
        self.jobs.counters.lose(Counter::StoreErrors, None, error);
    }

    /// Deals with what a failing store has left at the end. Unsettled claims run out by themselves.
    fn give_up(&self) {
        self.turn_callers_away(&Cause::ShutDown);
        for insert in batches(|| self.inbox.take_unsaved()) {
            self.last_resort(&insert.job, &"the store was still failing when the pool closed");
        }
    }

    /// A job that was taken from the queue only to be saved would have run in a pool with no store,
    /// so it runs here. Any other is lost.
    fn last_resort(&self, job: &NewJob, why: &dyn std::fmt::Display) {
        if job.rest.reason == SHUTDOWN {
            self.jobs.counters.add(Counter::Replayed, 1);
            let result = self.jobs.attempt_stored(&job.kind, &job.payload, &Attempt::of(job.id, 1));
            self.executor.count_ending(
                result.as_ref().map_or_else(|f| f.outcome, |()| Outcome::Completed),
                &Default::default(),
            );
            if result.is_ok() {
                return;
            }
        }
        self.jobs.lose(&job.kind, why);
    }
}

/// Every insert that `take` has to give.
fn batches(take: impl Fn() -> Vec<Insert>) -> impl Iterator<Item = Insert> {
    std::iter::repeat_with(take).take_while(|batch| !batch.is_empty()).flatten()
}
