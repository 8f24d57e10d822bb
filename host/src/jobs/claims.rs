//! The claims that a pool holds: making them, handing their jobs to the executor, and ending them.
//!
//! A claim costs its job nothing until the job starts. What a job's earlier claims mean for this one
//! depends on how many of them lapsed:
//!
//! | Lapses | The job |
//! |---|---|
//! | 0 | starts at once. If the process dies, that lapse is free |
//! | 1 | starts once the store has counted the attempt |
//! | 2 or more | does the same, with no other job running in the process |
//!
//! A third lapse therefore happened while the job ran alone, and is a failure like any other.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::{Duration, Instant};

use brimful_core::JobId;
use brimful_core::abi::panics::contain;
use brimful_core::store::{Ability, Claim, Claimed, Lease, Rest, Room, Token};

use super::attempt::{Failure, Lane};
use super::changes::Changes;
use super::claimed::{ClaimedJob, Start};
use super::job::put_off;
use super::pace::{Capacity, Pace};
use super::polling::Polling;
use super::run::{Phase, Run, UnstartedTotal};
use super::shared::{Jobs, OpenStore};
use super::writes::ClaimEnd;
use super::{id, isolation};
use crate::config::settings::{LabelSettings, Settings};
use crate::executor::{Executor, Permit, PermitWait, Refusal, Request, TaskId, removal, report};
use crate::task::{Kind, Task};
use crate::util::clock::{self, MILLISECOND, NEVER, Nanos, nanos};
use crate::wait::thread_waker;

/// The most payload that may wait for a thread, beyond one job.
const UNSTARTED_BYTES: usize = 16 << 20;
/// A job that runs for longer than this is reported as started, so that operators see it as running.
const REPORT_START_AFTER: Nanos = 250 * MILLISECOND;
/// How long a job is put off for when its last handler here has not returned.
const STILL_RUNNING_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Claims<'a> {
    executor: &'a Executor,
    jobs: &'a Arc<Jobs>,
    shared: &'a OpenStore,
    pub(super) polling: Polling,
    pace: Pace,
    held: HashMap<Lease, Held>,
    unstarted: Arc<UnstartedTotal>,
    /// The jobs that wait for a place in the pool.
    unplaced: Vec<(PermitWait, ClaimedJob)>,
    /// The jobs that were taken from handlers which have not returned.
    kept_out: HashMap<JobId, Arc<Run>>,
    renew_at: Option<Instant>,
    /// Whether the last claim that had jobs came after its lease had ended.
    was_late: bool,
    waker: Waker,
}

struct Held {
    run: Arc<Run>,
    kind: &'static str,
    lane: Lane,
    /// The number of the attempt that this claim is for.
    attempt: u32,
    start_by: Nanos,
    is_start_reported: bool,
    /// `None` while it waits for a place.
    task: Option<TaskId>,
}

impl<'a> Claims<'a> {
    pub(super) fn new(executor: &'a Executor, jobs: &'a Arc<Jobs>, shared: &'a OpenStore) -> Self {
        let (pace, held, unstarted, unplaced, kept_out, renew_at) = Default::default();
        let (polling, waker) = (Polling::new(), thread_waker());
        Self {
            executor,
            jobs,
            shared,
            polling,
            pace,
            held,
            unstarted,
            unplaced,
            kept_out,
            renew_at,
            was_late: false,
            waker,
        }
    }

    pub(super) fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    pub(super) fn may_ever_claim(&self) -> bool {
        self.shared.replays && !self.executor.is_closed() && self.jobs.has_handlers()
    }

    /// The claim to make now, if any.
    pub(super) fn next_claim(&mut self, now: Instant) -> Option<Claim> {
        if !self.polling.is_due(now) || !self.may_ever_claim() {
            return None;
        }
        let settings = self.shared.settings.load();
        // Read first, so that a job that starts meanwhile is counted twice, and not missed.
        let unstarted = self.unstarted.jobs();
        let (running, queued) = report::load(self.executor);
        let Settings { max_threads, queue_capacity, queue_timeout, .. } = **settings;
        let queue_timeout = queue_timeout.map_or(NEVER, nanos);
        let pool = Capacity { max_threads, queued, queue_capacity, queue_timeout };
        self.pace.advance(clock::now(), || report::finished(self.executor));
        let ahead = self.pace.ahead(&pool, unstarted);
        let limit = (max_threads.saturating_sub(running) + ahead).saturating_sub(unstarted);
        let bytes = UNSTARTED_BYTES.saturating_sub(self.unstarted.bytes());
        if limit == 0 || bytes == 0 || isolation::is_reserved() {
            self.polling.found_no_room(now);
            return None;
        }

        let kinds = self.jobs.registry.handlers().kinds();
        let mut claim = Claim::new(kinds, limit as u32, Token(id::random().cast_signed()));
        claim.defer_start = self.shared.can(Ability::Starts);
        claim.max_bytes = self.shared.can(Ability::ByteLimit).then_some(bytes as u64);
        if self.shared.can(Ability::Lanes) {
            claim.room = self.room(&settings, ahead);
        }
        Some(claim)
    }

    /// What the caps leave room for. A cap's part of the work ahead is its part of the threads.
    fn room(&self, settings: &Settings, ahead: usize) -> Room {
        let most = |cap: usize| (cap + ahead * cap / settings.max_threads) as u32;
        let mut room = Room::default();
        if !has_caps(settings) {
            return room;
        }
        let capped =
            settings.labels.iter().filter_map(|(name, label)| Some((name, label.max_running?)));
        room.labels = capped.map(|(name, cap)| (name.clone(), most(cap))).collect();
        room.other_tenants = settings.tenant_max_running.map(most);
        for Held { lane, .. } in self.held.values() {
            let label = lane.label().and_then(|label| room.labels.get_mut(label));
            let tenant = lane.tenant().zip(room.other_tenants);
            let tenant = tenant.map(|(name, most)| room.tenants.entry(name.into()).or_insert(most));
            label.into_iter().chain(tenant).for_each(|left| *left = left.saturating_sub(1));
        }
        room
    }

    /// Takes on the jobs that a claim gave, which are this pool's for `lease`.
    pub(super) fn accept(
        &mut self,
        claim: &Claim,
        claimed: Vec<Claimed>,
        truncated: bool,
        lease: Range<Instant>,
        changes: &mut Changes,
    ) {
        let count = claimed.len();
        self.polling.claimed(count, truncated || count >= claim.limit as usize);
        if count > 0 {
            self.warn_if_late(&lease);
        }
        let handlers = self.jobs.registry.handlers();
        let mut to_run = Vec::with_capacity(count);
        for job in claimed {
            let Some(handler) = handlers.named(&job.kind) else { continue };
            let held = Lease { id: job.id, token: claim.token };
            if job.lapsed {
                // A slow store can let this pool's own claim lapse, while the job still runs here.
                self.lose(&Vec::from_iter(
                    self.held.keys().filter(|old| old.id == job.id).copied(),
                ));
            }
            let lapses = if claim.defer_start { job.lapses } else { self.guess_lapses(&job) };
            if let Some(rest) = self.reason_not_to_run(&job, lapses) {
                self.polling.expect(&rest);
                changes.end(held, ClaimEnd::Rests(rest), None);
                continue;
            }
            let job = ClaimedJob {
                jobs: Arc::clone(self.jobs),
                run: Arc::new(Run::new(Some(self.unstarted.add(job.payload.len())))),
                lease: held,
                kind: handler.kind,
                lane: Lane::new(job.label.as_deref(), job.tenant.as_deref()),
                payload: job.payload,
                attempt: job.attempts,
                start: Start::after(lapses),
                start_by: clock::from_instant(lease.end),
            };
            self.hold(&job);
            to_run.push(job);
        }
        // Placing them in one go keeps ahead of the workers, who would otherwise be woken for each.
        to_run.into_iter().for_each(|job| self.place(job, changes));
        // A backlog is a reason to grow, as a full queue is.
        let is_short_of_threads = || self.executor.places_taken() > self.executor.threads();
        for _ in 0..count.min(self.unstarted.jobs()) {
            if !(is_short_of_threads() && self.executor.grow()) {
                break;
            }
        }
        if self.holds_any() {
            let due = lease.start + (lease.end - lease.start) / 3;
            self.renew_at = Some(self.renew_at.map_or(due, |planned| planned.min(due)));
        }
    }

    /// The jobs of a late claim are given back, so none would ever start if every claim were late.
    fn warn_if_late(&mut self, lease: &Range<Instant>) {
        let is_late = Instant::now() >= lease.end;
        if !std::mem::replace(&mut self.was_late, is_late) && is_late {
            let (pool, took) = (&**self.jobs.counters.pool(), lease.start.elapsed().as_millis());
            let _ = contain(|| {
                tracing::warn!(
                    target: "brimful", pool,
                    "a claim took {took} ms, which is longer than `lease`, so its jobs go back to the \
                     store unstarted; if that goes on, raise `lease`"
                );
            });
        }
    }

    /// For a store that counts no lapses, but charges an attempt for each. Ordinary failures look the
    /// same, so the job is never given up before it has had its attempts and one free lapse.
    fn guess_lapses(&self, job: &Claimed) -> u32 {
        let used = if job.lapsed { job.attempts.saturating_sub(1) } else { 0 };
        if used > self.shared.settings.load().retry.attempts { used } else { used.min(2) }
    }

    /// If a job that has just been claimed must not run, how it goes back to the store.
    fn reason_not_to_run(&self, job: &Claimed, lapses: u32) -> Option<Rest> {
        let used = job.attempts.saturating_sub(1);
        if job.lapsed && lapses > 2 {
            return Some(self.jobs.rest_after(&Failure::lapsed(), job.id, &job.kind, used));
        }
        let is_still_running = self.kept_out.get(&job.id).is_some_and(|run| !run.has_ended());
        is_still_running.then(|| put_off("still-running", used, STILL_RUNNING_PAUSE))
    }

    fn hold(&mut self, job: &ClaimedJob) {
        let ClaimedJob { kind, attempt, start_by, .. } = *job;
        let (run, lane) = (Arc::clone(&job.run), job.lane.clone());
        let is_start_reported = !self.shared.can(Ability::Starts);
        self.held.insert(
            job.lease,
            Held { run, kind, lane, attempt, start_by, is_start_reported, task: None },
        );
        self.shared.holds_claims.store(true, Relaxed);
    }

    fn place(&mut self, job: ClaimedJob, changes: &mut Changes) {
        let lane = job.lane.clone();
        let label = lane.label().map(|label| self.executor.label(label));
        let request =
            Request { label: label.as_ref(), tenant: lane.tenant(), ..Request::plain(Kind::Job) };
        match self.executor.permit(&request) {
            Ok(permit) => self.fill(permit, job),
            Err(Refusal::NoRoom(_)) => {
                self.unplaced.push((PermitWait::in_background(self.executor, &request), job));
            }
            Err(_) => self.end(job.lease, ClaimEnd::Released, None, changes),
        }
    }

    fn fill(&mut self, permit: Permit, job: ClaimedJob) {
        let lease = job.lease;
        let task = permit.fill_replayed(Task::new(job));
        self.held.entry(lease).and_modify(|held| held.task = Some(task));
    }

    /// Hands the executor the jobs whose places have come.
    pub(super) fn place_waiting(&mut self, changes: &mut Changes) {
        for (mut wait, job) in std::mem::take(&mut self.unplaced) {
            match wait.poll(&self.waker) {
                _ if job.run.phase().is_none() => {}
                None => self.unplaced.push((wait, job)),
                Some(Ok(permit)) => self.fill(permit, job),
                Some(Err(_)) => self.end(job.lease, ClaimEnd::Released, None, changes),
            }
        }
    }

    /// Ends a claim, unless it has been lost. `ran` is how long its handler took, if it ran.
    pub(super) fn end(
        &mut self,
        lease: Lease,
        end: ClaimEnd,
        ran: Option<Nanos>,
        changes: &mut Changes,
    ) {
        let Some(held) = self.forget(lease) else { return };
        ran.into_iter().for_each(|ran| self.pace.record(ran));
        match &end {
            ClaimEnd::Succeeded => {}
            ClaimEnd::Rests(rest) => self.polling.expect(rest),
            ClaimEnd::Released => self.polling.expect_more(),
        }
        // Its lane may have been passed over for being at its cap.
        if !held.lane.is_plain() && has_caps(&self.shared.settings.load()) {
            self.polling.expect_more();
        }
        let needs_fallback = matches!(end, ClaimEnd::Released) && !self.shared.can(Ability::Starts);
        let used = held.attempt.saturating_sub(1);
        changes.end(lease, end, needs_fallback.then(|| put_off("returned", used, Duration::ZERO)));
    }

    fn forget(&mut self, lease: Lease) -> Option<Held> {
        let held = self.held.remove(&lease)?;
        if self.held.is_empty() {
            self.renew_at = None;
        }
        Some(held)
    }

    /// Call once the ends of claims have been committed. Until then, `close` must wait for them.
    pub(super) fn note_commit(&self) {
        self.shared.holds_claims.store(self.holds_any(), Relaxed);
    }

    pub(super) fn report_start(&mut self, lease: Lease, changes: &mut Changes) {
        if let Some(held) = self.held.get_mut(&lease)
            && !std::mem::replace(&mut held.is_start_reported, true)
        {
            changes.start(lease);
        }
    }

    /// Gives back the claims that have waited too long, fails those that have run too long, and
    /// reports the starts that operators should see.
    pub(super) fn sweep(&mut self, changes: &mut Changes) {
        self.kept_out.retain(|_, run| !run.has_ended());
        let now = clock::now();
        let (mut overdue, mut started) = (Vec::new(), Vec::new());
        for (&lease, held) in &self.held {
            let is_overdue = |phase| match phase {
                Phase::Waiting => now >= held.start_by,
                Phase::Running(times) => {
                    if now >= times.started + REPORT_START_AFTER {
                        started.push(lease);
                    }
                    now >= times.timeout
                }
            };
            overdue.extend(held.run.take_back(is_overdue).map(|phase| (lease, phase)));
        }
        for (lease, phase) in overdue {
            let end = match phase {
                Phase::Waiting => {
                    self.held[&lease]
                        .task
                        .inspect(|&task| _ = removal::cancel(self.executor, task));
                    ClaimEnd::Released
                }
                Phase::Running(_) => {
                    let Held { ref run, kind, attempt, .. } = self.held[&lease];
                    self.keep_out(lease.id, Arc::clone(run));
                    ClaimEnd::Rests(self.jobs.time_out(lease.id, kind, attempt))
                }
            };
            self.end(lease, end, None, changes);
        }
        started.into_iter().for_each(|lease| self.report_start(lease, changes));
    }

    /// Takes every job from its worker, and gives it back to the store.
    pub(super) fn release_all(&mut self, changes: &mut Changes) {
        let taken = self.held.iter().filter(|(_, held)| held.run.take_back(|_| true).is_some());
        for lease in Vec::from_iter(taken.map(|(&lease, _)| lease)) {
            self.end(lease, ClaimEnd::Released, None, changes);
        }
    }

    /// Keeps this pool from starting a job again until the handler of `run` has returned.
    pub(super) fn keep_out(&mut self, id: JobId, run: Arc<Run>) {
        self.kept_out.insert(id, run);
    }

    /// Cancels the jobs that another instance has taken over.
    pub(super) fn lose(&mut self, lost: &[Lease]) {
        for &lease in lost {
            if let Some(Held { run, .. }) = self.forget(lease)
                && let Some(Phase::Running(_)) = run.take_back(|_| true)
            {
                self.keep_out(lease.id, run);
            }
        }
    }

    /// All the leases, once a third of the oldest has run.
    pub(super) fn due_for_renewal(&self, now: Instant) -> Vec<Lease> {
        match self.renew_at {
            Some(due) if now >= due => self.held.keys().copied().collect(),
            _ => Vec::new(),
        }
    }

    /// Notes that every lease was renewed, by a call made at `sent`.
    pub(super) fn renewed(&mut self, sent: Instant, lease: Duration) {
        self.renew_at = self.holds_any().then(|| sent + lease / 3);
    }

    /// When there is next something to send, if nothing wakes the thread first.
    pub(super) fn next_due(&self) -> Option<Instant> {
        let poll_at = self.may_ever_claim().then(|| self.polling.next_due());
        self.renew_at.into_iter().chain(poll_at).min()
    }
}

fn has_caps(settings: &Settings) -> bool {
    let has_cap = |label: &LabelSettings| label.max_running.is_some();
    settings.tenant_max_running.is_some() || settings.labels.values().any(has_cap)
}
