//! The store's thread: all the queue logic, for any store.
//!
//! Each turn sends whatever is waiting as one exchange, so the commit that one caller waits for
//! gathers the next batch. What a turn may send depends on the store's [`Health`]:
//!
//! | Health | Sends | If that fails |
//! |---|---|---|
//! | `Working` | everything | callers get their jobs back, and it is `InDoubt` |
//! | `InDoubt` | everything but inserts, at once, since a full store must still drain | it is `Failing` |
//! | `Failing` | the changes to claims alone, after a pause; callers are refused meanwhile | the pause doubles |
//!
//! Any exchange that succeeds makes it `Working`.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use brimful_core::store::{Batch, Exchanged, Store, StoreError, StoreErrorKind as Kind};

use super::attempt::interrupted;
use super::backoff::{Backoff, FIRST_PAUSE};
use super::changes::Changes;
use super::claims::Claims;
use super::inserts::{Inserts, Owners};
use super::run::Times;
use super::shared::{Jobs, OpenStore};
use super::writes::{Event, Flush, Insert, STORE_TIMEOUT};
use crate::executor::Executor;
use crate::stats::Counter;
use crate::util::clock::{MICROSECOND, NEVER, Nanos, has_passed};
use crate::util::poison::lock;
use crate::util::sync::park_until;
use crate::wait::backoff::spin_up_to;
use crate::wait::{Latch, thread_waker};

const GAUGE_EVERY: Duration = Duration::from_secs(1);
/// How often running jobs are looked at, for timeouts and for starts to report.
const SWEEP_EVERY: Duration = Duration::from_millis(50);
/// How long a caller that has just been answered gets to bring its next job. It is about one commit.
const CALLER_RETURNS: Duration = Duration::from_micros(150);
/// How much of that is spent spinning, if a job came last time. It is about one wake-up.
const CALLER_WAKES: Nanos = 60 * MICROSECOND;

enum Health {
    Working,
    InDoubt,
    Failing(Backoff),
}

/// How far the pool is from its end.
#[derive(Clone, Copy)]
enum Life {
    Serving,
    /// The workers have gone. A store that is failing has until this moment.
    Closing(Instant),
    /// `close` has been told of the jobs that are still unsaved, and the thread goes on trying.
    Overdue,
}

pub(super) struct Engine<'a> {
    store: Box<dyn Store>,
    executor: &'a Executor,
    jobs: &'a Arc<Jobs>,
    shared: &'a OpenStore,
    health: Health,
    life: Life,
    inserts: Inserts<'a>,
    claims: Claims<'a>,
    changes: Changes,
    gauge_at: Option<Instant>,
    sweep_at: Instant,
    idle_waiters: Vec<Arc<Latch>>,
}

impl<'a> Engine<'a> {
    pub(super) fn new(
        store: Box<dyn Store>,
        executor: &'a Executor,
        jobs: &'a Arc<Jobs>,
        shared: &'a OpenStore,
    ) -> Self {
        Self {
            store,
            executor,
            jobs,
            shared,
            health: Health::Working,
            life: Life::Serving,
            inserts: Inserts::new(jobs, shared),
            claims: Claims::new(executor, jobs, shared),
            changes: Changes::default(),
            gauge_at: shared.replays.then(Instant::now),
            sweep_at: Instant::now(),
            idle_waiters: Vec::new(),
        }
    }

    /// Returns once the pool has ended and all its jobs are saved.
    pub(super) fn run(mut self) {
        self.executor.adopt_this_thread();
        self.executor.watch_termination(&thread_waker());
        let mut caller_is_back = false;
        loop {
            // This is read before the turn: once it is true, the workers have reported all they will.
            if matches!(self.life, Life::Serving) && self.executor.is_terminated() {
                self.life = Life::Closing(Instant::now() + STORE_TIMEOUT);
            }
            let exchanged = self.turn(caller_is_back);
            if self.try_to_finish() {
                return self.idle_waiters.iter().for_each(|waiter| waiter.set());
            }
            caller_is_back = self.inserts.take_answered() && self.await_caller(caller_is_back);
            if !exchanged {
                park_until(self.next_due());
            }
        }
    }

    /// Waits a moment for another job, and returns whether one came. A lone caller's next job would
    /// otherwise wait behind a commit that only claims its last. It spins first if one came last time.
    fn await_caller(&self, was_back: bool) -> bool {
        let (is_back, answered) = (|| self.shared.writes.has_requests(), Instant::now());
        if was_back && spin_up_to(CALLER_WAKES, is_back) {
            return true;
        }
        while !is_back() {
            if !park_until(Some(answered + CALLER_RETURNS)) {
                return false;
            }
        }
        true
    }

    /// Makes one exchange, and returns whether there was one to make.
    fn turn(&mut self, caller_is_back: bool) -> bool {
        let now = Instant::now();
        self.shared.writes.take_events().into_iter().for_each(|event| self.hear(event));
        if now >= self.sweep_at {
            self.sweep(now);
        }
        self.claims.place_waiting(&mut self.changes);

        let (inserts, may_claim, must_send) = match &self.health {
            Health::Working => {
                self.read_gauge(now);
                let inserts = self.inserts.take(now);
                inserts.iter().for_each(|insert| self.claims.polling.expect(&insert.job.rest));
                // One claim can serve several inserts, while each comes straight after the last.
                let claim_can_wait =
                    caller_is_back && !inserts.is_empty() && self.claims.polling.can_wait(now);
                (inserts, !claim_can_wait, false)
            }
            Health::InDoubt => (Vec::new(), true, true),
            Health::Failing(backoff) if now >= backoff.until => (Vec::new(), false, true),
            Health::Failing(_) => return false,
        };

        let mut batch = Batch::default();
        batch.claim = may_claim.then(|| self.claims.next_claim(now)).flatten();
        // Reading the gauge may have taken a while.
        batch.renew = self.claims.due_for_renewal(Instant::now());
        let has_work = !inserts.is_empty()
            || batch.claim.is_some()
            || !batch.renew.is_empty()
            || self.changes.send_at().is_some_and(|due| now >= due);
        if has_work || must_send {
            self.exchange(batch, inserts);
            return true;
        }
        if !self.claims.may_ever_claim() {
            self.report_idle();
        }
        false
    }

    fn next_due(&self) -> Option<Instant> {
        let watches_runs = self.claims.holds_any()
            || self.jobs.timeout() != NEVER
            || matches!(self.life, Life::Closing(_));
        let sweep_at = watches_runs.then_some(self.sweep_at);
        let exchange_at = match &self.health {
            Health::Failing(backoff) => Some(backoff.until),
            _ => [
                self.changes.send_at(),
                self.gauge_at,
                self.inserts.next_due(),
                self.claims.next_due(),
            ]
            .into_iter()
            .flatten()
            .min(),
        };
        sweep_at.into_iter().chain(exchange_at).min()
    }

    fn hear(&mut self, event: Event) {
        match event {
            Event::Ended(lease, end, ran) => {
                self.claims.end(lease, end, ran, &mut self.changes);
                if !self.idle_waiters.is_empty() {
                    self.claims.polling.expect_more();
                }
            }
            Event::Starting(lease, committed) => {
                self.claims.report_start(lease, &mut self.changes);
                self.changes.signal(committed);
            }
            Event::AwaitingIdle(waiter) => {
                // A waiter that has given up holds its latch no more.
                self.idle_waiters.retain(|waiter| Arc::strong_count(waiter) > 1);
                self.idle_waiters.push(waiter);
                self.claims.polling.expect_more();
            }
            Event::OutOfTime(flush) => self.save_running_jobs(&Arc::new(flush)),
        }
    }

    fn sweep(&mut self, now: Instant) {
        self.sweep_at = now + SWEEP_EVERY;
        self.claims.sweep(&mut self.changes);
        let time_out = |id, kind: &str| self.jobs.time_out(id, kind, 1);
        let is_late = |times: Times| has_passed(times.timeout);
        for (id, run) in self.jobs.take_back_from_memory(self.shared, is_late, time_out, None) {
            self.claims.keep_out(id, run);
        }
    }

    /// Takes every running job from its handler and writes it, ahead of any that were only queued.
    fn save_running_jobs(&mut self, flush: &Arc<Flush>) {
        self.claims.release_all(&mut self.changes);
        self.changes.hold(Arc::clone(flush));
        self.jobs.take_back_from_memory(self.shared, |_| true, |_, _| interrupted(), Some(flush));
    }

    fn read_gauge(&mut self, now: Instant) {
        if self.gauge_at.is_some_and(|due| now >= due) {
            self.gauge_at = Some(now + GAUGE_EVERY);
            match self.store.gauge(now + STORE_TIMEOUT) {
                Ok(gauge) => *lock(&self.shared.gauge) = Some(gauge),
                // If the store is down, the next exchange says so. Callers go first meanwhile.
                Err(_) => self.gauge_at = Some(Instant::now() + GAUGE_EVERY),
            }
        }
    }

    fn exchange(&mut self, mut batch: Batch, inserts: Vec<Insert>) {
        let sent = Instant::now();
        batch.lease = self.shared.lease();
        self.changes.swap_with(&mut batch);
        let owners;
        (batch.insert, owners) = Owners::split(inserts);
        match self.commit(&mut batch) {
            Ok(exchanged) => {
                if matches!(
                    std::mem::replace(&mut self.health, Health::Working),
                    Health::Failing(_)
                ) {
                    self.shared.writes.set_outage(None);
                }
                let Exchanged { lost, refused, duplicates, claimed, truncated, .. } = exchanged;
                self.inserts.conclude(batch.insert, owners, refused, duplicates);
                // A worker that waits for its start must find its claim lost, if it is.
                self.claims.lose(&lost);
                self.claims.note_commit();
                self.changes.committed();
                if !batch.renew.is_empty() {
                    self.claims.renewed(sent, batch.lease);
                }
                if let Some(claim) = &batch.claim {
                    if claimed.is_empty() {
                        self.report_idle();
                    }
                    let lease = sent..sent + batch.lease;
                    self.claims.accept(claim, claimed, truncated, lease, &mut self.changes);
                }
            }
            Err(error) => {
                self.changes.swap_with(&mut batch);
                self.jobs.counters.lose(Counter::StoreErrors, None, &error);
                let (mut refused, mut duplicates) = (Vec::new(), Vec::new());
                if error.kind() == Kind::BadJob && batch.insert.len() > 1 {
                    for job in batch.insert.chunks(1) {
                        match self.commit(&mut Batch::inserting(job)) {
                            Ok(alone) => {
                                refused.extend(alone.refused);
                                duplicates.extend(alone.duplicates);
                            }
                            Err(error) => refused.push((job[0].id, error)),
                        }
                    }
                } else {
                    refused.extend(batch.insert.iter().map(|job| (job.id, error.clone())));
                }
                self.inserts.conclude(batch.insert, owners, refused, duplicates);
                self.worsen(error);
            }
        }
    }

    /// Makes an exchange, and repeats it while its result is unknown and there is time.
    fn commit(&mut self, batch: &mut Batch) -> Result<Exchanged, StoreError> {
        let deadline = Instant::now() + STORE_TIMEOUT;
        let doubt = match self.store.exchange(batch, deadline) {
            Err(error) if error.kind() == Kind::Uncertain => error,
            Ok(exchanged) => {
                // This is counted first, so that a caller who hears of it finds it in the statistics.
                if let Some((_, error)) = exchanged.refused.last() {
                    self.jobs.counters.lose(Counter::StoreErrors, None, error);
                }
                return Ok(exchanged);
            }
            failed => return failed,
        };
        self.jobs.counters.lose(Counter::StoreErrors, None, &doubt);
        // Whatever the first try may have claimed comes back when its lease runs out.
        batch.claim = None;
        while Instant::now() + FIRST_PAUSE < deadline {
            if let Ok(exchanged) = self.store.exchange(batch, deadline) {
                return Ok(exchanged);
            }
            thread::sleep(FIRST_PAUSE);
        }
        Err(doubt)
    }

    fn worsen(&mut self, error: StoreError) {
        self.health = match &self.health {
            Health::Working => return self.health = Health::InDoubt,
            Health::InDoubt => Health::Failing(Backoff::first()),
            Health::Failing(backoff) => Health::Failing(backoff.next()),
        };
        // A caller that is refused without a try knows that its job is not stored.
        let kind = if error.kind() == Kind::Uncertain { Kind::Unavailable } else { error.kind() };
        self.inserts.refuse_callers(StoreError::new(kind, error.to_string()));
    }

    /// Call when the store has no job to give. It tells the waiters, unless the pool still has some.
    fn report_idle(&mut self) {
        let is_idle = || !self.claims.holds_any() && self.changes.send_at().is_none();
        if !self.idle_waiters.is_empty() && is_idle() && self.shared.writes.unsaved() == 0 {
            self.idle_waiters.drain(..).for_each(|waiter| waiter.set());
        }
    }

    /// Returns whether the thread has nothing more to do, ever.
    fn try_to_finish(&mut self) -> bool {
        match self.life {
            Life::Serving => return false,
            // The workers have gone, but a job may still be running on its caller.
            _ if !lock(&self.shared.in_memory).is_empty() => return false,
            // A store that is full can still take the results of claims.
            _ if self.changes.send_at().is_some() && !matches!(self.health, Health::Failing(_)) => {
                return false;
            }
            Life::Closing(give_up_at) => {
                let is_stuck =
                    matches!(self.health, Health::Failing(_)) || self.inserts.is_held_up();
                if is_stuck && (self.inserts.found_store_full() || Instant::now() >= give_up_at) {
                    self.life = Life::Overdue;
                    self.inserts.run_queued_jobs_instead(self.executor);
                    if self.shared.writes.unsaved() > 0 {
                        self.shared.stopped.set();
                    }
                } else if self.changes.send_at().is_some() {
                    return false;
                }
            }
            // Claims that are never settled run out by themselves.
            Life::Overdue => {}
        }
        self.shared.writes.close_if_empty()
    }
}
