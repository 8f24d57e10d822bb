//! Decides what becomes of a task that found no room: it asks the pool's policies in order, and
//! carries out the first verdict that it can. A new verdict is handled in [`Submission::carry_out`].
//!
//! Under overload this runs millions of times a second, and most verdicts take no waiting. So a
//! [`Submission`] goes as far as it can as plain code, and only [`Submission::wait`] is async.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::Guard;
use brimful_core::{Caller, Overflow, Storage, Verdict};

use super::inner::{InForce, PoolInner};
use crate::error::{Cause, Rejection, TaskError};
use crate::executor::inline::CallerRun;
use crate::executor::permit::wait_for_permit;
use crate::executor::{Overload, Permit, Refusal, Request, report};
use crate::jobs::{Inserted, Storable, Storing};
use crate::stats::Counter;
use crate::util::clock::{NEVER, has_passed, now};
use crate::util::stack;
use crate::wait::{Mode, timer};

const DEEPEST_NESTING: u32 = 32;

// How many tasks this thread is running or evicting as their caller, one inside another.
thread_local!(static NESTING: Cell<u32> = const { Cell::new(0) });

/// What the submitter does with its task.
pub(super) enum Decision<'a> {
    Fill(Permit),
    /// Take the place of a queued task. If there is none, call [`Submission::resume`].
    Evict,
    /// Fill a permit of another pool.
    Forward(Permit),
    RunOnCaller(CallerRun<'a>),
    Discard,
    Stored(Inserted),
    Reject(Rejection),
}

/// Where the walk along the chain has stopped.
pub(super) enum Step<'a> {
    Decided(Decision<'a>),
    /// Call [`Submission::wait`].
    Wait(Awaited),
}

pub(super) enum Awaited {
    Room(Duration),
    /// The store, which is given this reason.
    Store(&'static str),
}

/// One task's way along the chain.
pub(super) struct Submission<'a> {
    pool: &'a PoolInner,
    mode: Mode,
    request: Request<'a>,
    job_kind: Option<&'static str>,
    /// A submission ends on the chain that it began with, whatever is reloaded meanwhile.
    in_force: Guard<Arc<InForce>>,
    /// How many policies have been asked.
    asked: usize,
    /// The pool as it last was, when the task found no room.
    overload: Option<Overload>,
    /// Why the last verdict could not be carried out.
    cause: Option<Cause>,
    /// The position of the last policy that gave a verdict.
    decider: Option<usize>,
}

impl<'a> Submission<'a> {
    #[inline(always)]
    pub(super) fn new(pool: &'a PoolInner, mode: Mode, request: Request<'a>) -> Self {
        let in_force = pool.in_force.load();
        Self {
            pool,
            mode,
            request,
            job_kind: None,
            in_force,
            asked: 0,
            overload: None,
            cause: None,
            decider: None,
        }
    }

    /// `refusal` is the executor's answer, if it has been asked already.
    pub(super) fn start(
        &mut self,
        refusal: Option<Refusal>,
        job: Option<&mut dyn Storable>,
    ) -> Step<'a> {
        if self.pool.executor.is_forked() {
            return self.reject_as(Cause::Forked);
        }
        if !self.request.has_valid_tenant() {
            return self.reject_as(Cause::TenantTooLong);
        }
        self.job_kind = job.map(|job| job.kind());
        let answer = refusal.map_or_else(|| self.pool.executor.permit(&self.request), Err);
        self.take(answer).unwrap_or_else(|| self.ask_policies())
    }

    /// Waits for room or the store, as often as the chain says to.
    pub(super) async fn wait(
        &mut self,
        mut step: Step<'a>,
        mut job: Option<&mut dyn Storable>,
    ) -> Decision<'a> {
        loop {
            let awaited = match step {
                Step::Decided(decision) => return decision,
                Step::Wait(awaited) => awaited,
            };
            let next = match (awaited, job.as_deref_mut()) {
                (Awaited::Room(limit), _) => {
                    match wait_for_permit(&self.pool.executor, &self.request, self.mode, limit)
                        .await
                    {
                        Some(answer) => self.take(answer),
                        None if has_passed(self.request.deadline) => self.pass(Cause::TooLate),
                        None => self.pass(Cause::TimedOut),
                    }
                }
                (Awaited::Store(reason), Some(job)) => {
                    let how = Storing::new(reason, &self.request);
                    let answer = self.pool.jobs.store(job, how, self.mode).await;
                    self.hear_from_store(answer)
                }
                (Awaited::Store(_), None) => self.pass(Cause::NotAJob),
            };
            step = next.unwrap_or_else(|| self.ask_policies());
        }
    }

    #[inline]
    fn ask_policies(&mut self) -> Step<'a> {
        while self.asked < self.in_force.plan.chain.links.len() {
            let (at, verdict) = (self.asked, self.ask(self.asked));
            self.asked += 1;
            if verdict == Some(Verdict::Next) {
                continue;
            }
            self.decider = Some(at);
            let step = match verdict {
                // Room may have come while the policy thought.
                Some(verdict) => self.try_for_room().or_else(|| self.carry_out(verdict, at)),
                None => self.pass(Cause::PolicyPanicked),
            };
            if let Some(step) = step {
                return step;
            }
        }
        self.try_for_room().unwrap_or_else(|| self.reject())
    }

    /// `None` if the policy panicked.
    #[inline(always)]
    fn ask(&self, at: usize) -> Option<Verdict> {
        let (executor, plan) = (&self.pool.executor, &self.in_force.plan);
        let (link, settings) = (&plan.chain.links[at], &plan.settings);
        let overload = self.overload.expect("policies are asked only once there is no room");
        let caller = match self.mode {
            Mode::Async => Caller::Async,
            Mode::Blocking if executor.is_own_thread() => Caller::Worker,
            Mode::Blocking => Caller::Thread,
        };
        let time_left =
            (overload.deadline != NEVER).then(|| overload.deadline.saturating_sub(now()));
        let overflow = Overflow::new(self.pool.name())
            .with_label(self.request.label_name())
            .with_tenant(self.request.tenant)
            .with_job_kind(self.job_kind)
            .with_caller(caller)
            .with_reason(overload.reason)
            .with_expected_wait(Duration::from_nanos(overload.expected_wait))
            .with_time_left(time_left.map(Duration::from_nanos))
            .with_sizes(settings.core_threads, settings.max_threads, settings.queue_capacity)
            .with_load(overload.threads, overload.queued, executor.waiting_callers());
        let verdict = link.instance.decide(&overflow);
        self.in_force.verdict_counts[at].add(name_of(verdict));
        if verdict.is_none() {
            let which = format_args!("`{}` panicked", link.info.name);
            executor.counters().lose(Counter::PolicyPanics, self.request.label_name(), &which);
        }
        verdict
    }

    /// `None` moves on to the next policy.
    #[inline(always)]
    fn carry_out(&mut self, verdict: Verdict, at: usize) -> Option<Step<'a>> {
        let executor = &*self.pool.executor;
        let has_store = self.in_force.plan.chain.links[at].info.storage != Storage::None;
        match verdict {
            Verdict::Reject => Some(self.reject()),
            Verdict::Discard => {
                executor.counters().lose(
                    Counter::Discarded,
                    self.request.label_name(),
                    &TaskError::Discarded,
                );
                Some(Step::Decided(Decision::Discard))
            }
            Verdict::RunOnCaller if self.mode == Mode::Async => self.pass(Cause::AsyncCaller),
            Verdict::RunOnCaller if timer::is_current_thread() => self.pass(Cause::OwnWorker),
            Verdict::RunOnCaller | Verdict::EvictOldest
                if NESTING.get() >= DEEPEST_NESTING || stack::is_low() =>
            {
                self.pass(Cause::NestedTooDeep)
            }
            Verdict::RunOnCaller if has_passed(self.request.deadline) => self.pass(Cause::TooLate),
            Verdict::RunOnCaller => match CallerRun::begin(executor, &self.request) {
                Some(run) => Some(Step::Decided(Decision::RunOnCaller(run))),
                None => self.pass(Cause::OverShare),
            },
            Verdict::EvictOldest => Some(Step::Decided(Decision::Evict)),
            Verdict::Wait(_) if !executor.may_be_awaited() => self.pass(Cause::OwnWorker),
            Verdict::Wait(limit) => Some(Step::Wait(Awaited::Room(limit))),
            Verdict::Store if has_store => Some(Step::Wait(Awaited::Store("overflow"))),
            Verdict::Store => self.pass(Cause::NoStore),
            Verdict::Forward => self.forward(at),
            _ => None,
        }
    }

    /// Goes on after an eviction that the executor refused.
    pub(super) fn resume(&mut self, refusal: Refusal) -> Step<'a> {
        let step = self.take(Err(refusal)).or_else(|| self.pass(Cause::NothingToEvict));
        step.unwrap_or_else(|| self.ask_policies())
    }

    /// The request, with the config's deadline as it stood at the first try.
    pub(super) fn request(&self) -> &Request<'a> {
        &self.request
    }

    /// A job belongs to its pool's handlers and store, and a cap would not hold in another pool.
    fn forward(&self, at: usize) -> Option<Step<'a>> {
        if self.job_kind.is_some() || self.overload?.has_cap {
            return None;
        }
        let target = self.pool.sibling(self.in_force.plan.chain.links[at].forwards_to.as_ref()?)?;
        let label = self.request.label_name().map(|name| target.label(name));
        let permit = target.permit(&Request { label: label.as_ref(), ..self.request }).ok()?;
        self.pool.executor.counters().add(Counter::Forwarded, 1);
        Some(Step::Decided(Decision::Forward(permit)))
    }

    fn hear_from_store(&mut self, answer: Result<Inserted, Cause>) -> Option<Step<'a>> {
        match answer {
            Ok(inserted) => Some(Step::Decided(Decision::Stored(inserted))),
            Err(cause @ (Cause::MayStillRun(_) | Cause::ShutDown)) => Some(self.reject_as(cause)),
            // The pool is draining, so no policy has been asked and none can help.
            Err(cause) if self.overload.is_none() => Some(self.reject_as(cause)),
            Err(cause) => self.pass(cause),
        }
    }

    /// `None` if there is still none.
    #[inline(always)]
    fn try_for_room(&mut self) -> Option<Step<'a>> {
        if self.pool.executor.is_known_to_be_full(&self.request) {
            return None;
        }
        self.take(self.pool.executor.permit(&self.request))
    }

    #[inline(always)]
    fn take(&mut self, answer: Result<Permit, Refusal>) -> Option<Step<'a>> {
        match answer {
            Ok(permit) => Some(Step::Decided(Decision::Fill(permit))),
            Err(Refusal::NoRoom(overload)) => {
                // The config's deadline counts from the first try, however long the chain takes.
                self.request.deadline = overload.deadline;
                self.overload = Some(overload);
                None
            }
            Err(Refusal::Closed)
                if self.job_kind.is_some() && self.pool.stores_while_draining() =>
            {
                self.overload = None;
                Some(Step::Wait(Awaited::Store("dispatched")))
            }
            Err(refusal) => Some(self.reject_as(refusal.cause())),
        }
    }

    /// Notes why a verdict cannot be carried out.
    fn pass(&mut self, cause: Cause) -> Option<Step<'a>> {
        self.cause = Some(cause);
        None
    }

    /// Refuses for a cause that is no policy's doing.
    fn reject_as(&mut self, cause: Cause) -> Step<'a> {
        (self.cause, self.decider) = (Some(cause), None);
        self.reject()
    }

    #[inline]
    fn reject(&mut self) -> Step<'a> {
        let no_room = || self.overload.map_or(Cause::Full, |it| Refusal::NoRoom(it).cause());
        let cause = self.cause.take().unwrap_or_else(no_room);
        report::count_rejection(&self.pool.executor, &self.request, &cause);
        let policy = self.decider.map(|at| Arc::clone(&self.in_force.plan.chain.links[at].name));
        let overload = self.overload.map(|it| (it.reason, Duration::from_nanos(it.expected_wait)));
        Step::Decided(Decision::Reject(Rejection::new(
            Arc::clone(self.pool.name()),
            cause,
            policy,
            overload,
        )))
    }
}

/// Refuses a task that was never offered to the executor or the policies.
pub(super) fn refuse(pool: &PoolInner, request: &Request<'_>, cause: Cause) -> Rejection {
    report::count_rejection(&pool.executor, request, &cause);
    Rejection::new(Arc::clone(pool.name()), cause, None, None)
}

/// What a verdict is called in the statistics.
#[inline]
fn name_of(verdict: Option<Verdict>) -> &'static str {
    match verdict {
        Some(Verdict::Reject) => "reject",
        Some(Verdict::Discard) => "discard",
        Some(Verdict::RunOnCaller) => "run_on_caller",
        Some(Verdict::EvictOldest) => "evict_oldest",
        Some(Verdict::Wait(_)) => "wait",
        Some(Verdict::Store) => "store",
        Some(Verdict::Forward) => "forward",
        Some(_) => "next",
        None => "panicked",
    }
}

/// Runs or drops a task as its caller, which may submit in its turn. `body` does not unwind.
#[inline(always)]
pub(super) fn nested(body: impl FnOnce()) {
    NESTING.set(NESTING.get() + 1);
    body();
    NESTING.set(NESTING.get() - 1);
}
