//! When to claim stored jobs, how many, and the leases on them.
//!
//! Replay fills idle threads and half the queue, which leaves the other half to fresh work. When
//! fresh work has taken even that room, replay waits in line for its *share*, a quarter of the places.
//!
//! Places are reserved before a claim, but only while jobs are expected. Otherwise a poll asks for
//! one job with nothing reserved, so that an empty store never makes the pool look full.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::{Duration, Instant};

use brimful_core::store::{Claim, Claimed, Lease, Rest, Settlement, Token};

use super::desk::Jobs;
use super::inbox::Inbox;
use super::job::{JobError, after_failure};
use super::tasks::{Replayed, Tenure};
use crate::executor::{Executor, Permit, PermitWait, Request};
use crate::task::{Kind, Task};
use crate::wait::thread_waker;

const FIRST_POLL: Duration = Duration::from_millis(8);
const SLOWEST_POLL: Duration = Duration::from_millis(250);
const JOB: Request<'static> = Request::plain(Kind::Job);
const FEW: usize = 6;
const LARGEST_CLAIM: usize = 2048;
const CLAIM_BYTES: usize = 32 << 20;
/// How many claimed jobs may be queued, however long the queue is.
const MOST_QUEUED: usize = 4096;
const MOST_IN_LINE: usize = 64;

pub(super) struct Replay<'a> {
    executor: &'a Executor,
    jobs: &'a Arc<Jobs>,
    inbox: &'a Inbox,
    waker: Waker,
    /// How many jobs the store is thought to have ready.
    expected: usize,
    /// The most to claim at once, given the size of the last ones.
    largest_claim: usize,
    poll_at: Instant,
    poll_every: Duration,
    places: Vec<Permit>,
    spots: VecDeque<PermitWait>,
    held: HashMap<Lease, Tenure>,
    renew_at: Option<Instant>,
}

impl<'a> Replay<'a> {
    pub(super) fn new(executor: &'a Executor, jobs: &'a Arc<Jobs>, inbox: &'a Inbox) -> Self {
        Self {
            executor,
            jobs,
            inbox,
            waker: thread_waker(),
            expected: 0,
            largest_claim: LARGEST_CLAIM,
            poll_at: Instant::now(),
            poll_every: FIRST_POLL,
            places: Vec::new(),
            spots: VecDeque::new(),
            held: HashMap::new(),
            renew_at: None,
        }
    }

    /// Notes that a job is about to rest in the store.
    pub(super) fn expect(&mut self, rest: &Rest) {
        match rest.due_in {
            Some(Duration::ZERO) => self.expected += 1,
            Some(later) => self.poll_every = self.poll_every.min(later).max(FIRST_POLL),
            None => {}
        }
    }

    /// Whether few jobs are expected, and no poll is due.
    pub(super) fn can_wait(&self, now: Instant) -> bool {
        self.expected < FEW && now < self.poll_at
    }

    /// Notes the size of the backlog. A full pool does not poll, so this is how it learns of jobs.
    pub(super) fn observe(&mut self, pending: u64) {
        if pending > self.held.len() as u64 && self.spare_places() == 0 {
            self.expected = self.expected.max(1);
        }
    }

    /// The claim to make now, if any. Follow it with [`start`](Self::start) or `stand_down`.
    pub(super) fn claim(&mut self, now: Instant) -> Option<Claim> {
        if !self.inbox.replays || self.executor.is_closed() {
            self.stand_down();
            return None;
        }
        let polls = now >= self.poll_at;
        if polls {
            self.poll_at = now + self.poll_every;
        }
        let kinds = (polls || self.expected > 0).then(|| self.jobs.registry.kinds())?;
        let limit = match self.expected {
            _ if kinds.is_empty() => 0,
            0 => self.spare_places().min(1),
            // One more than is expected, so that a short answer shows the backlog to be empty.
            expected => self.reserve((expected + 1).min(self.largest_claim)),
        };
        (limit > 0).then(|| Claim::new(kinds, limit as u32, Token(fastrand::i64(..))))
    }

    /// How many more places replay may take without waiting in line.
    fn spare_places(&self) -> usize {
        let settings = self.executor.settings();
        let threads = match settings.queue_capacity {
            0 => settings.max_threads,
            _ => self.executor.threads().max(settings.core_threads).max(1),
        };
        (threads + settings.queue_capacity.div_ceil(2).min(MOST_QUEUED))
            .saturating_sub(self.executor.places_taken())
    }

    fn reserve(&mut self, wanted: usize) -> usize {
        self.collect_from_line();
        // Large jobs are claimed only as fast as they run, so that a queue of them cannot fill memory.
        let threads = self.executor.threads().max(1);
        let wanted = wanted.min((threads + 4 * self.largest_claim).saturating_sub(self.held.len()));
        let more = wanted.saturating_sub(self.places.len()).min(self.spare_places());
        let executor = self.executor;
        self.places.extend((0..more).map_while(|_| executor.permit(&JOB).ok()));

        let share =
            (executor.threads() + executor.settings().queue_capacity.min(MOST_QUEUED)).div_ceil(4);
        let short = share.saturating_sub(self.held.len()).min(wanted).min(MOST_IN_LINE);
        while self.places.is_empty() && self.spots.len() < short {
            self.spots.push_back(PermitWait::in_background(executor, &JOB));
        }
        self.collect_from_line();
        self.places.len()
    }

    /// The line is served in order, so the first spot with no answer is the only one to watch.
    fn collect_from_line(&mut self) {
        while let Some(answer) = self.spots.front_mut().and_then(|spot| spot.poll(&self.waker)) {
            self.spots.pop_front();
            self.places.extend(answer.ok());
        }
    }

    /// After a failure, holds no place until a small claim has shown that claiming works.
    pub(super) fn start_over(&mut self) {
        self.stand_down();
        (self.expected, self.poll_at) = (0, Instant::now());
    }

    /// Gives up every place and turn that no job has come for.
    pub(super) fn stand_down(&mut self) {
        self.spots.clear();
        self.places.clear();
    }

    /// Queues the jobs that a claim made at `sent` gave, which are ours until `tenure`.
    pub(super) fn start(
        &mut self,
        claim: &Claim,
        claimed: Vec<Claimed>,
        sent: Instant,
        tenure: u64,
    ) {
        let count = claimed.len();
        if let Some(largest) = claimed.iter().map(|job| job.payload.len()).max() {
            self.largest_claim = (CLAIM_BYTES / largest.max(1)).clamp(1, LARGEST_CLAIM);
        }
        for job in claimed {
            self.start_one(Lease { id: job.id, token: claim.token }, job, tenure);
        }
        self.places.clear();
        if !self.held.is_empty() {
            let due = self.renewal_after(sent);
            self.renew_at = Some(self.renew_at.map_or(due, |planned| planned.min(due)));
        }
        if count < claim.limit as usize {
            self.expected = 0;
            self.spots.clear();
        } else {
            self.expected = self.expected.saturating_sub(count).max(2 * count);
        }
        self.poll_every =
            if count > 0 { FIRST_POLL } else { (self.poll_every * 2).min(SLOWEST_POLL) };
        self.poll_at = Instant::now() + self.poll_every;
    }

    fn start_one(&mut self, lease: Lease, job: Claimed, tenure: u64) {
        let (retry, used) = (self.inbox.retry(), job.attempts.saturating_sub(1));
        // A job that kills its process takes its neighbours' claims down too. From the second lapse
        // on they back off by different amounts, so that only the killer runs out of attempts.
        let rest = if used >= retry.attempts || (job.lapsed && used > 1) {
            let error = JobError::new("its process died or stalled while it held the job");
            let mut rest = after_failure(retry, used, "lapsed", &error);
            if !job.lapsed {
                (rest.reason, rest.error) = ("failed".into(), None);
            }
            rest
        } else if let Some(place) = self.place() {
            let tenure = Arc::new(tenure.into());
            self.held.insert(lease, Arc::clone(&tenure));
            let jobs = Arc::clone(self.jobs);
            place.fill_replayed(&JOB, Task::new(Replayed { job, lease, tenure, jobs }));
            return;
        } else {
            let mut rest = Rest::new("overflow");
            rest.attempts = used;
            rest
        };
        self.inbox.settle(Settlement::new(lease, Some(rest)));
    }

    fn place(&mut self) -> Option<Permit> {
        let place = self.places.pop().or_else(|| self.executor.permit(&JOB).ok());
        place.filter(|_| !self.executor.is_closed())
    }

    /// Notes that a claim has ended.
    pub(super) fn release(&mut self, lease: Lease) {
        self.held.remove(&lease);
        if self.held.is_empty() {
            self.renew_at = None;
        }
    }

    /// All the leases, once a third of the oldest has run.
    pub(super) fn due_for_renewal(&self, now: Instant) -> Vec<Lease> {
        match self.renew_at {
            Some(due) if now >= due => self.held.keys().copied().collect(),
            _ => Vec::new(),
        }
    }

    /// Notes that every lease but the `lost` ones was renewed, by a call made at `sent`.
    pub(super) fn renewed(&mut self, lost: &[Lease], sent: Instant, tenure: u64) {
        for lease in lost {
            self.held.remove(lease).inspect(|tenure| tenure.store(0, Relaxed));
        }
        self.held.values().for_each(|held| held.store(tenure, Relaxed));
        self.renew_at = (!self.held.is_empty()).then(|| self.renewal_after(sent));
    }

    fn renewal_after(&self, sent: Instant) -> Instant {
        sent + self.inbox.lease() / 3
    }

    /// When there is next something to do, if nothing rings first.
    pub(super) fn next_due(&self) -> Option<Instant> {
        let polls = self.inbox.replays && !self.executor.is_closed();
        self.renew_at.into_iter().chain(polls.then_some(self.poll_at)).min()
    }
}
