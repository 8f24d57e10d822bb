//! Finds the way for a task that has no place yet: the one routine of every caller, thread or async.
//!
//! Under overload this runs millions of times a second, and most verdicts take no waiting. So a
//! [`Route`] goes as far as it can as plain code, and only [`Route::wait`] is async.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::Guard;
use brimful_core::{Caller, JobId, Overflow, Storage, Verdict};

use crate::error::{Cause, TaskError};
use crate::executor::{Doomed, Place, Refusal};
use crate::jobs::Storable;
use crate::plugin::Link;
use crate::pool::parts::Parts;
use crate::pool::plan::Plan;
use crate::stats::Count;
use crate::task::{Lost, Task};
use crate::wait::{Mode, timer};

const DEEPEST_NESTING: u32 = 32;

// How many tasks this thread is running or evicting as their caller, one inside another.
thread_local!(static NESTING: Cell<u32> = const { Cell::new(0) });

/// What to do with the task. The details stay in the [`Route`], so that this fits in a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    /// Put it in the route's place.
    Fill,
    RunOnCaller,
    Discard,
    /// Nothing: it has been stored.
    Stored,
    /// Give it back, with the route's cause.
    Reject,
    /// Call [`Route::wait`].
    Wait,
}

/// What a route is about to wait for.
enum Awaited {
    Room(Duration),
    /// The store, which is given this reason.
    Store(&'static str),
}

/// One submission's way along the chain.
pub(crate) struct Route<'a> {
    parts: &'a Parts,
    mode: Mode,
    label: Option<&'a str>,
    job_kind: Option<&'static str>,
    /// A submission ends on the chain that it began with, whatever is reloaded meanwhile.
    plan: Guard<Arc<Plan>>,
    /// How many policies have been asked.
    asked: usize,
    awaited: Option<Awaited>,
    pub(crate) cause: Cause,
    pub(crate) stored: Option<JobId>,
    pub(crate) place: Option<Place<'a>>,
    /// The task that gave up the place.
    victim: Doomed<'a>,
}

impl<'a> Route<'a> {
    #[inline(always)]
    pub(crate) fn new(parts: &'a Parts, mode: Mode, label: Option<&'a str>) -> Self {
        Self {
            parts,
            mode,
            label,
            job_kind: None,
            plan: parts.steering.plan.load(),
            asked: 0,
            awaited: None,
            cause: Cause::Full,
            stored: None,
            place: None,
            victim: Doomed::nobody(&parts.executor),
        }
    }

    pub(crate) fn start(&mut self, job: Option<&mut dyn Storable>) -> Way {
        if let Some(job) = job {
            self.job_kind = Some(job.kind());
            if !self.parts.jobs.knows(job) {
                return self.reject_as(Cause::UnknownKind);
            }
            if self.parts.jobs.stores_all() && !self.parts.executor.is_closed() {
                self.asked = usize::MAX;
                return self.wait_for(Awaited::Store("dispatched"));
            }
        }
        self.try_for_place().unwrap_or_else(|| self.ask_policies())
    }

    /// Call once the place is filled: the evicted task's destructor may submit in its turn.
    #[inline(always)]
    pub(crate) fn drop_victim(&mut self) {
        nested(|| self.victim.abandon());
    }

    /// Waits for room or the store, as often as the chain says to.
    pub(crate) async fn wait(&mut self, mut job: Option<&mut dyn Storable>) -> Way {
        let Parts { executor, jobs, .. } = self.parts;
        let mut way = Way::Wait;
        while let Some(awaited) = self.awaited.take() {
            let found = match (awaited, job.as_deref_mut()) {
                (Awaited::Room(limit), _) => {
                    let answer = executor.wait_for_place(self.mode, limit).await;
                    self.take(answer).or_else(|| self.pass(Cause::TimedOut))
                }
                (Awaited::Store(reason), Some(job)) => {
                    let answer = jobs.store(job, reason, self.mode).await;
                    self.hear_from_store(answer)
                }
                (Awaited::Store(_), None) => self.pass(Cause::NotAJob),
            };
            way = found.unwrap_or_else(|| self.ask_policies());
        }
        way
    }

    #[inline]
    fn ask_policies(&mut self) -> Way {
        while let Some(link) = self.plan.chain.links.get(self.asked) {
            let (verdict, has_store) = (self.ask(link), link.info.storage != Storage::None);
            self.asked += 1;
            let way = match verdict {
                Some(Verdict::Next) => None,
                Some(verdict) => {
                    self.try_for_place().or_else(|| self.carry_out(verdict, has_store))
                }
                None => self.pass(Cause::PolicyPanicked),
            };
            if let Some(way) = way {
                return way;
            }
        }
        self.try_for_place().unwrap_or_else(|| self.reject())
    }

    /// `None` if the policy panicked.
    #[inline(always)]
    fn ask(&self, link: &Link) -> Option<Verdict> {
        let executor = &self.parts.executor;
        let load = executor.load();
        let caller = match self.mode {
            Mode::Async => Caller::Async,
            Mode::Blocking if executor.is_own_thread() => Caller::Worker,
            Mode::Blocking => Caller::Thread,
        };
        let overflow = Overflow::new(self.parts.name())
            .with_label(self.label)
            .with_job_kind(self.job_kind)
            .with_caller(caller)
            .with_sizes(load.core_threads, load.max_threads, load.queue_capacity)
            .with_load(load.threads, load.tasks.saturating_sub(load.threads), load.waiters);
        let verdict = link.instance.decide(&overflow);
        if verdict.is_none() {
            let which = format_args!("`{}` panicked", link.info.name);
            executor.tally().lose(Count::PolicyPanics, self.label, &which);
        }
        verdict
    }

    /// `None` moves on to the next policy.
    #[inline(always)]
    fn carry_out(&mut self, verdict: Verdict, has_store: bool) -> Option<Way> {
        let executor = &self.parts.executor;
        match verdict {
            Verdict::Reject => Some(self.reject()),
            Verdict::Discard => {
                executor.tally().lose(Count::Discarded, self.label, &TaskError::Discarded);
                Some(Way::Discard)
            }
            Verdict::RunOnCaller if self.mode == Mode::Async => self.pass(Cause::AsyncCaller),
            Verdict::RunOnCaller if timer::is_current_thread() => self.pass(Cause::OwnWorker),
            Verdict::RunOnCaller | Verdict::EvictOldest if NESTING.get() >= DEEPEST_NESTING => {
                self.pass(Cause::NestedTooDeep)
            }
            Verdict::RunOnCaller => Some(Way::RunOnCaller),
            Verdict::EvictOldest => {
                let answer = executor.evict_oldest(&mut self.victim);
                self.take(answer).or_else(|| self.pass(Cause::NothingToEvict))
            }
            Verdict::Wait(_) if !executor.may_be_awaited() => self.pass(Cause::OwnWorker),
            Verdict::Wait(limit) => Some(self.wait_for(Awaited::Room(limit))),
            Verdict::Store if has_store => Some(self.wait_for(Awaited::Store("overflow"))),
            Verdict::Store => self.pass(Cause::NoStore),
            _ => None,
        }
    }

    fn hear_from_store(&mut self, answer: Result<JobId, Cause>) -> Option<Way> {
        match answer {
            Ok(id) => {
                self.stored = Some(id);
                Some(Way::Stored)
            }
            Err(cause @ (Cause::MayStillRun(_) | Cause::ShutDown)) => Some(self.reject_as(cause)),
            // A job that must be stored first must not run from memory instead.
            Err(cause) if self.asked == usize::MAX => Some(self.reject_as(cause)),
            Err(cause) => self.pass(cause),
        }
    }

    /// `None` if the pool is full.
    #[inline(always)]
    fn try_for_place(&mut self) -> Option<Way> {
        self.take(self.parts.executor.admit())
    }

    #[inline(always)]
    fn take(&mut self, answer: Result<Place<'a>, Refusal>) -> Option<Way> {
        match answer {
            Ok(place) => {
                self.place = Some(place);
                Some(Way::Fill)
            }
            Err(Refusal::Full) => None,
            Err(Refusal::Closed) => Some(self.reject_as(Cause::ShutDown)),
            Err(Refusal::NoThread(kind)) => Some(self.reject_as(Cause::NoThread(kind))),
        }
    }

    fn wait_for(&mut self, awaited: Awaited) -> Way {
        self.awaited = Some(awaited);
        Way::Wait
    }

    /// Notes why a verdict cannot be carried out.
    fn pass(&mut self, cause: Cause) -> Option<Way> {
        self.cause = cause;
        None
    }

    fn reject_as(&mut self, cause: Cause) -> Way {
        self.cause = cause;
        self.reject()
    }

    #[inline]
    fn reject(&self) -> Way {
        self.parts.executor.tally().lose(Count::Rejected, self.label, &self.cause);
        Way::Reject
    }
}

/// `body` does not unwind.
#[inline(always)]
fn nested(body: impl FnOnce()) {
    NESTING.set(NESTING.get() + 1);
    body();
    NESTING.set(NESTING.get() - 1);
}

impl Parts {
    #[inline]
    pub(crate) fn run_on_caller(&self, mut task: Task) {
        self.executor.tally().add(Count::RanOnCaller, 1);
        task.claim();
        nested(|| _ = task.run(self.executor.context(), &mut None));
    }

    #[inline]
    pub(crate) fn discard(&self, mut task: Task) {
        task.claim();
        task.abandon(Lost::Discarded, self.executor.context());
    }
}
