//! Threads and a bounded queue. The executor knows nothing of policies or stores.
//!
//! A pool has `threads + queue_capacity` *places*, and a task holds one from its admission until it
//! has run. One lock guards the [`State`](state::State). A submitter takes it once for each task. In
//! a pool with one lane, a worker takes it only when it runs out of tasks or somebody waits for room.
//!
//! The parts, each of which owns its data:
//!
//! | Module | Holds |
//! |---|---|
//! | [`places`], [`pace`] | the counts and estimates that are read without the lock |
//! | [`queue`] | the tasks of a pool with one lane |
//! | [`lanes`] | the tasks of a pool with tenants, label tables or time limits, and their order |
//! | [`threads`] | the threads, and which of them are idle |
//! | [`state`], [`locked`] | all of those together, and the guard that keeps them consistent |
//!
//! What is done with them:
//!
//! | Module | Does |
//! |---|---|
//! | [`admission`] | finds a place for a task, and serves those who wait for one |
//! | [`permit`] | holds a place, or waits for one |
//! | [`worker`] | runs tasks, sleeps and retires |
//! | [`inline`] | runs a task on its caller, or on a worker that waits for it |
//! | [`removal`] | cancels, evicts and expires queued tasks |
//! | [`holds`] | keeps the pool open for a scope |
//! | [`upkeep`] | sets the timer for expiry, and watches for stuck tasks |
//! | [`report`] | reads the load and the statistics |

mod admission;
mod holds;
pub(crate) mod inline;
mod labels;
mod lanes;
mod locked;
mod pace;
pub(crate) mod permit;
mod places;
mod queue;
pub(crate) mod removal;
pub(crate) mod report;
mod request;
mod state;
mod threads;
mod upkeep;
mod worker;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Instant;

use brimful_core::Reason;
use crossbeam::utils::CachePadded;
use holds::Held;
pub(crate) use holds::ScopeHold;
use locked::Locked;
pub(crate) use permit::{Permit, PermitWait};
pub(crate) use queue::TaskId;
pub(crate) use request::{Label, Overload, Refusal, Request};
use state::{Phase, State};
pub(crate) use threads::{Hooks, describe_job};

use crate::config::settings::Settings;
use crate::error::TaskError;
use crate::stats::{Counter, Counters};
use crate::task::cancel::PoolContext;
use crate::task::{Ending, Outcome, Task};
use crate::util::clock::{NEVER, Nanos};
use crate::util::fork::Process;
use crate::util::sync::thread;
use crate::wait::{HotGuard, HotMutex, Latch, Mode, backoff, timer};

pub(crate) struct Executor {
    state: CachePadded<HotMutex<State>>,
    outgoing: queue::Outgoing,
    places: places::Places,
    pace: pace::Pace,
    /// Callers that are waiting for room, including those that have not joined the line yet.
    waiting_callers: CachePadded<AtomicUsize>,
    /// Tasks that are running inside others, and so hold no place.
    unplaced_tasks: AtomicUsize,
    labels: labels::LabelNumbers,
    counters: Arc<Counters>,
    context: CachePadded<PoolContext>,
    hooks: Hooks,
    process: Process,
    terminated: Latch,
    me: Weak<Self>,
}

impl Executor {
    /// An executor with no threads. It starts none until it is [configured](Self::configure).
    pub(crate) fn new(settings: &Settings, hooks: Hooks, counters: Arc<Counters>) -> Arc<Self> {
        let outgoing = queue::Outgoing::new();
        Arc::new_cyclic(|me| Self {
            state: HotMutex::new(State::new(settings, outgoing.clone(), upkeep::Alarms::new(me)))
                .into(),
            outgoing,
            places: places::Places::new(),
            pace: pace::Pace::default(),
            waiting_callers: CachePadded::default(),
            unplaced_tasks: AtomicUsize::new(0),
            labels: labels::LabelNumbers::default(),
            context: PoolContext::new(counters.pool()).into(),
            counters,
            hooks,
            process: Process::current(),
            terminated: Latch::default(),
            me: me.clone(),
        })
    }

    /// Applies settings as one change. A queue that shrinks below its length keeps its tasks.
    pub(crate) fn configure(&self, settings: &Settings) {
        let mut pool = self.lock();
        let old = std::mem::replace(&mut pool.settings, settings.clone());
        if lanes::Lanes::are_needed_by(settings) {
            pool.ensure_lanes();
        }
        if let Some(lanes) = pool.lanes() {
            lanes.configure(settings);
        }
        pool.alarms.configure(&old, settings);
        let prestarted =
            if settings.prestart && !pool.is_closed() { settings.core_threads } else { 0 };
        while pool.threads.count() < prestarted && pool.start_thread().is_ok() {}
        // Lanes start threads for their own tasks, as they assign them.
        while pool.lanes().is_none()
            && self.places.held() > pool.threads.count()
            && pool.grow_for_waiting_task()
        {}
        admission::serve_waiters(&mut pool, admission::Serve::All);
        // Each idle worker looks again at when it should retire.
        while let Some(sleeper) = pool.idle.wake_one() {
            pool.later.sleepers.push(sleeper);
        }
    }

    /// Admits a task, and makes it with `make` only then, so that a refusal can give it back.
    ///
    /// `make` runs under the lock. It may allocate, and must run none of a user's code.
    #[inline(always)]
    pub(crate) fn submit<F>(
        &self,
        request: &Request<'_>,
        task: F,
        make: impl Fn(F) -> Task,
    ) -> Result<TaskId, (F, Refusal)> {
        let task = match request.needs_lanes() {
            true => task,
            false => match self.try_submit_plain(request.label_number(), task, &make) {
                Ok(id) => return Ok(id),
                Err(task) => task,
            },
        };
        match self.refuse_without_lock(request) {
            Some(refusal) => Err((task, refusal)),
            None => self.submit_in_full(request, task, make),
        }
    }

    /// The common case of [`submit`](Self::submit), for a task that needs no lanes. An error decides
    /// nothing.
    #[inline(always)]
    pub(crate) fn try_submit_plain<F>(
        &self,
        label: u16,
        task: F,
        make: impl FnOnce(F) -> Task,
    ) -> Result<TaskId, F> {
        if self.is_forked() || self.places.needs_lock() || self.places.is_still_full() {
            return Err(task);
        }
        let mut state = self.state.lock();
        if state.known_room == 0 {
            state = self.look_for_plain_room(state);
            if state.known_room == 0 {
                return Err(task);
            }
        }
        let (id, sleeper) = state.push_plain(self, label, || make(task));
        drop(state);
        if let Some(sleeper) = sleeper {
            sleeper.unpark();
        }
        Ok(id)
    }

    /// A submitter that has caught up with the workers pauses for as long as they take to free a run
    /// of places, since each look at their count stalls them.
    #[inline(never)]
    fn look_for_plain_room<'a>(&'a self, mut state: HotGuard<'a, State>) -> HotGuard<'a, State> {
        let room = state.count_plain_room(&self.places);
        let wanted = (self.places.queue_capacity() / 2).min(backoff::PLACES_PER_SPIN);
        if (1..wanted).contains(&room) && self.pace.has_tiny_tasks() {
            drop(state);
            backoff::pause((wanted - room) as Nanos * backoff::TIME_TO_SUBMIT);
            state = self.state.lock();
            state.count_plain_room(&self.places);
        }
        state
    }

    #[inline(never)]
    fn submit_in_full<F>(
        &self,
        request: &Request<'_>,
        task: F,
        make: impl FnOnce(F) -> Task,
    ) -> Result<TaskId, (F, Refusal)> {
        let mut pool = self.lock();
        let ticket = admission::ticket_for(&mut pool, request);
        match admission::admit(&mut pool, ticket) {
            Ok(admission) => Ok(pool.place(ticket, admission, make(task))),
            Err(refusal) => {
                pool.note_refusal();
                Err((task, refusal))
            }
        }
    }

    /// Takes a place for a task that comes later. It starts a thread if a task would.
    pub(crate) fn permit(&self, request: &Request<'_>) -> Result<Permit, Refusal> {
        if let Some(refusal) = self.refuse_without_lock(request) {
            return Err(refusal);
        }
        let mut pool = self.lock();
        let ticket = admission::ticket_for(&mut pool, request);
        let admission = admission::admit(&mut pool, ticket).inspect_err(|_| pool.note_refusal())?;
        Ok(Permit::new(self, pool.reserve(ticket, admission)))
    }

    /// The answer for a pool that is known to be full, or that is another process's.
    #[inline(always)]
    pub(crate) fn refuse_without_lock(&self, request: &Request<'_>) -> Option<Refusal> {
        if !self.process.is_current() {
            return Some(Refusal::Forked);
        }
        self.is_known_to_be_full(request).then(|| self.full())
    }

    /// Whether a task like this one has been refused, and nothing has changed since. It takes no lock.
    #[inline(always)]
    pub(crate) fn is_known_to_be_full(&self, request: &Request<'_>) -> bool {
        self.places.is_still_full() && !request.needs_lanes() && !self.is_closed()
    }

    /// The refusal of a pool with no lanes.
    #[inline(never)]
    fn full(&self) -> Refusal {
        let threads = self.places.threads();
        let queued = self.places.held().saturating_sub(threads);
        let expected_wait = self.pace.expected_wait(queued, threads);
        Refusal::NoRoom(Overload {
            reason: Reason::Full,
            threads,
            queued,
            expected_wait,
            deadline: NEVER,
            has_cap: false,
        })
    }

    /// Whether this task would overflow, if it were submitted now.
    pub(crate) fn is_full(&self, request: &Request<'_>) -> bool {
        if !self.places.needs_lock() && !request.needs_lanes() {
            return self.places.are_all_taken();
        }
        let mut pool = self.lock();
        let ticket = admission::ticket_for(&mut pool, request);
        pool.assign_tasks();
        let could_grow = pool.can_grow() && !admission::is_at_cap(&mut pool, ticket);
        !could_grow && admission::check_room(&mut pool, ticket).is_err()
    }

    /// No task that is admitted from now on has a lower number.
    pub(crate) fn next_number(&self) -> u64 {
        if self.is_forked() { 0 } else { self.lock_without_settling().last_number() + 1 }
    }

    pub(crate) fn has_scope_on_this_thread(&self) -> bool {
        holds::this_thread_holds(self, Held::Scope)
    }

    pub(crate) fn label(&self, name: &str) -> Label {
        self.labels.label(name)
    }

    pub(crate) fn counters(&self) -> &Arc<Counters> {
        &self.counters
    }

    /// Whether the running tasks are cancelled, by `shutdown_now` or `shutdown_timeout`.
    #[inline]
    pub(crate) fn is_cancelled(&self) -> bool {
        self.context.cancel_flag.is_set()
    }

    /// Whether that is by `shutdown_now`, after which nothing more should start.
    #[inline]
    pub(crate) fn is_stopped(&self) -> bool {
        self.context.cancel_flag.is_set_outright()
    }

    /// Starts a thread that goes straight to the queue, if the pool may have one more.
    pub(crate) fn grow(&self) -> bool {
        let mut pool = self.lock();
        !pool.is_closed() && pool.can_grow() && pool.start_thread().is_ok()
    }

    /// How many threads there are. Like the next three, it takes no lock.
    pub(crate) fn threads(&self) -> usize {
        self.places.threads()
    }

    /// How many places are taken, by tasks and permits.
    pub(crate) fn places_taken(&self) -> usize {
        self.places.held()
    }

    pub(crate) fn waiting_callers(&self) -> usize {
        self.waiting_callers.load(Relaxed)
    }

    /// Whether a caller may spin for one of the pool's tasks, without taking a worker's CPU for long.
    pub(crate) fn is_worth_spinning_for(&self) -> bool {
        self.pace.has_tiny_tasks() || backoff::has_spare_cpu(self.places.held().min(self.threads()))
    }

    fn places_per_wake(&self) -> usize {
        self.pace.places_per_wake(self.threads(), self.places.queue_capacity())
    }

    /// Counts the end of a run, for anyone but a worker whose task simply completed.
    #[cold]
    pub(crate) fn count_ending(&self, outcome: Outcome, ending: &Ending) {
        let counters = &self.counters;
        let has_run = !matches!(outcome, Outcome::Expired | Outcome::Cancelled);
        if has_run && (ending.was_cancelled || self.is_cancelled()) {
            counters.add(Counter::EndedCancelled, 1);
        }
        match outcome {
            Outcome::Completed => counters.add(Counter::Completed, 1),
            Outcome::Cancelled => counters.add(Counter::Cancelled, 1),
            Outcome::Failed => counters.lose(Counter::Failed, None, &"a task returned an error"),
            Outcome::Panicked => counters.lose(Counter::Panicked, None, &"a task panicked"),
            Outcome::Expired => counters.lose(Counter::Expired, None, &TaskError::Expired),
        }
    }

    /// Whether this thread is one that the pool's termination waits for.
    #[inline]
    pub(crate) fn is_own_thread(&self) -> bool {
        threads::current::belongs_to(self.address())
    }

    /// Whether this thread is running one of the pool's tasks as a worker, or under a cap as its
    /// caller. Either way, queued tasks may be waiting for it, so it must not just wait for them.
    #[inline]
    pub(crate) fn is_own_worker(&self) -> bool {
        threads::current::works_for(self.address()) || holds::this_thread_holds(self, Held::Cap)
    }

    /// Marks this thread as one that the pool's termination waits for.
    pub(crate) fn adopt_this_thread(&self) {
        threads::current::belong_to(self.address(), false);
    }

    /// Whether this thread may wait for the pool to make room, or to finish.
    pub(crate) fn may_be_awaited(&self) -> bool {
        !self.is_own_thread() && !self.is_own_worker() && !timer::is_current_thread()
    }

    /// Whether this is a forked child of the process that has the pool's threads. The lock may have
    /// been held at the fork, so a child must not take it.
    #[inline]
    pub(crate) fn is_forked(&self) -> bool {
        !self.process.is_current()
    }

    /// Waits until the pool holds no task, and no permit.
    pub(crate) async fn await_idle(&self, mode: Mode) {
        let idle = Arc::clone(self.lock().when_idle.get_or_insert_default());
        idle.wait(mode, None).await;
    }

    /// Admits no more tasks but those of open scopes, and turns the other waiters away.
    pub(crate) fn shut_down(&self) {
        self.advance_to(Phase::Draining);
    }

    /// Admits no more tasks at all.
    pub(crate) fn stop(&self) {
        self.advance_to(Phase::Stopping);
    }

    /// Cancels the running tasks, for `shutdown_now`.
    pub(crate) fn cancel_running(&self) {
        self.context.cancel_flag.set();
    }

    /// Has the running tasks count as cancelled from `moment` on.
    pub(crate) fn cancel_running_at(&self, moment: Nanos) {
        self.context.cancel_flag.set_at(moment);
    }

    fn advance_to(&self, phase: Phase) {
        let mut pool = self.lock();
        pool.phase = pool.phase.max(phase);
        // A future that is never polled again must not keep the pool open.
        let accepts_batches = pool.accepts(crate::task::Kind::Batch);
        for reservation in pool.waiters.take_back_answers(accepts_batches) {
            pool.release(reservation);
        }
    }

    /// A worker's last step.
    fn exit_thread(&self, number: u64) {
        let earlier = self.lock().threads.exit(number, &self.counters);
        earlier.map(thread::JoinHandle::join);
    }

    /// A thread cannot wait for its own thread-local destructors, so one more joins the last worker.
    fn terminate(&self, last: Option<thread::JoinHandle<()>>) {
        let executor = self.shared();
        let finish = |executor: &Self| {
            executor.counters.summarise();
            executor.terminated.set();
        };
        let join = |last: thread::JoinHandle<()>| {
            thread::Builder::new().name("brimful-exit".into()).spawn(move || {
                let _ = last.join();
                finish(&executor);
            })
        };
        if last.map(join).is_none_or(|started| started.is_err()) {
            finish(self);
        }
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.places.is_closed()
    }

    /// Whether the pool is shut down and every thread has ended.
    pub(crate) fn is_terminated(&self) -> bool {
        self.terminated.is_set()
    }

    /// Has `waker` woken at termination. There is room for one such watcher.
    pub(crate) fn watch_termination(&self, waker: &Waker) {
        self.terminated.watch(0, waker);
    }

    /// Returns whether the pool terminated in time.
    pub(crate) async fn await_termination(&self, mode: Mode, deadline: Option<Instant>) -> bool {
        self.terminated.wait(mode, deadline).await
    }

    #[inline]
    fn lock(&self) -> Locked<'_> {
        Locked::new(self, self.state.lock())
    }

    /// For a reader, or a change that can make nothing else possible.
    fn lock_without_settling(&self) -> HotGuard<'_, State> {
        self.state.lock()
    }

    fn shared(&self) -> Arc<Self> {
        self.me.upgrade().expect("an executor is only ever reached through its `Arc`")
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}
