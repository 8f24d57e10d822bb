//! What the tasks of one scope, or of one map outside a scope, share.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use brimful_core::abi::panics::contain;

use super::list::List;
use crate::error::{Cause, Error, TaskError};
use crate::executor::permit::wait_for_permit;
use crate::executor::removal::GroupSearch;
use crate::executor::{Executor, Permit, Refusal, Request, inline, report};
use crate::pool::Pool;
use crate::stats::Counter;
use crate::task::{Context, Ending, Enter, Kind, Lost, Notice, Notify, Outcome, Task, Work};
use crate::util::clock::has_passed;
use crate::util::poison::lock;
use crate::wait::{Mode, WaitGroup, drive};

/// How long a worker goes on with listed tasks before it gives its place to the next in line.
const TURN: Duration = Duration::from_micros(250);

/// Some of a [scope](Pool::scope)'s tasks panicked, or never ran.
///
/// ```
/// # let pool = brimful::Pool::builder("example").build()?;
/// let error = pool.scope(|s| s.spawn(|| panic!("no stock"))).unwrap_err();
/// assert_eq!(error.panicked, 1);
/// assert_eq!(error.first, brimful::TaskError::Panicked("no stock".into()));
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{panicked} of the scope's tasks panicked and {never_ran} never ran; the first: {first}")]
#[non_exhaustive]
pub struct ScopeError {
    /// How many panicked.
    pub panicked: u64,
    /// How many expired at the scope's deadline, or were dropped because the pool was shut down.
    pub never_ran: u64,
    /// What became of the first.
    pub first: TaskError,
}

impl From<ScopeError> for Error {
    fn from(error: ScopeError) -> Self {
        Self::Task(error.first)
    }
}

pub(super) struct Batch {
    /// A handle that does not keep the pool open, or the pool's own tasks would.
    pool: Pool,
    /// `false` for a scope or map that began after the pool was shut down.
    is_accepted: bool,
    /// Captured once, where the batch began.
    context: Context,
    /// None of its tasks has a lower number in the executor than this.
    first_number: u64,
    /// Each task that is in the pool counts until it has been dropped, and so does a list that is
    /// not empty.
    pub(super) tasks: WaitGroup,
    pub(super) list: List,
    error: Mutex<Option<ScopeError>>,
}

impl Batch {
    pub(super) fn new(pool: &Pool, is_accepted: bool) -> Arc<Self> {
        Arc::new(Self {
            context: pool.inner().context(Kind::Batch),
            first_number: pool.inner().executor.next_number(),
            pool: pool.without_owner(),
            is_accepted,
            tasks: WaitGroup::default(),
            list: List::default(),
            error: Mutex::default(),
        })
    }

    pub(super) fn executor(&self) -> &Arc<Executor> {
        &self.pool.inner().executor
    }

    pub(super) fn request(&self) -> Request<'_> {
        self.pool.request(Kind::Batch)
    }

    /// The pool's `max_threads` and `queue_capacity`.
    pub(super) fn sizes(&self) -> (usize, usize) {
        let plan = self.pool.inner().plan();
        (plan.settings.max_threads, plan.settings.queue_capacity)
    }

    /// Why none of its tasks can be submitted, if that is so.
    pub(super) fn standing_refusal(&self) -> Option<Cause> {
        if self.executor().is_forked() {
            Some(Cause::Forked)
        } else if !self.is_accepted {
            Some(Cause::ShutDown)
        } else {
            (!self.request().has_valid_tenant()).then_some(Cause::TenantTooLong)
        }
    }

    /// Blocks until there is room. The error says what becomes of the task instead, and is counted.
    pub(super) fn wait_for_room(&self) -> Result<Permit, Lost> {
        match drive(wait_for_permit(
            self.executor(),
            &self.request(),
            Mode::Blocking,
            Duration::MAX,
        )) {
            Some(answer) => answer.map_err(|refusal| self.count_refusal(refusal)),
            None => Err(self.count_expiry()),
        }
    }

    /// For a task whose deadline came before it had a place.
    fn count_expiry(&self) -> Lost {
        self.executor().counters().add(Counter::Accepted, 1);
        self.executor().count_ending(Outcome::Expired, &Ending::default());
        Lost::Expired
    }

    pub(super) fn count_refusal(&self, refusal: Refusal) -> Lost {
        self.count_rejection(&refusal.cause())
    }

    pub(super) fn count_rejection(&self, cause: &Cause) -> Lost {
        report::count_rejection(self.executor(), &self.request(), cause);
        Lost::Cancelled
    }

    /// Counts `work` as one of the batch's tasks, until it has been dropped.
    pub(super) fn enrol<W>(self: &Arc<Self>, work: W) -> Member<W> {
        self.tasks.add_one();
        Member { work, batch: Arc::clone(self) }
    }

    /// Blocks until every task has been dropped. One of the pool's workers runs them meanwhile.
    pub(super) fn wait(self: &Arc<Self>) -> Result<(), ScopeError> {
        if self.executor().is_forked() {
            // This process has no thread that could run, or be running, a task that is left.
            (!self.tasks.is_finished()).then(|| self.record(TaskError::Cancelled));
            return lock(&self.error).take().map_or(Ok(()), Err);
        }
        if self.executor().is_own_worker() {
            let mut search = GroupSearch {
                group: self.address(),
                tenant: self.pool.tenant(),
                next_number: self.first_number,
            };
            self.tasks.wait_helping(|| self.help(&mut search));
        } else {
            drive(self.tasks.wait(Mode::Blocking));
        }
        self.list.stop_waiting_for_room();
        lock(&self.error).take().map_or(Ok(()), Err)
    }

    /// Runs the tasks that have not started, and returns whether there were any.
    fn help(self: &Arc<Self>, search: &mut GroupSearch<'_>) -> bool {
        let executor = self.executor();
        if let Some(member) = self.list.pop_newest(self, |task| self.enrol(Listed(task))) {
            inline::run_without_place(executor, Task::new(member), self.request().deadline);
            return true;
        }
        inline::help_with_group(executor, search)
    }

    /// For a worker that holds a place: runs listed tasks, newest first, which keeps a tree's list
    /// as short as the tree is deep.
    fn take_a_turn_at_the_list(self: &Arc<Self>) {
        let executor = self.executor();
        let (began, deadline, mut completed) = (Instant::now(), self.request().deadline, 0);
        // The clock is read after 1, 2, 4 and so on, and then after every 32.
        let mut tasks_to_next_look = 1;
        for count in 1.. {
            if executor.is_cancelled() {
                break;
            }
            let Some(task) = self.list.pop_newest(self, |task| task) else { break };
            let mut ending = Ending::default();
            if has_passed(deadline) {
                task.abandon(self.count_expiry());
                continue;
            }
            match task.run(&mut ending) {
                Outcome::Completed => completed += 1,
                outcome => {
                    executor.counters().add(Counter::Accepted, 1);
                    executor.count_ending(outcome, &ending);
                }
            }
            tasks_to_next_look -= 1;
            if tasks_to_next_look == 0 {
                if began.elapsed() >= TURN {
                    break;
                }
                tasks_to_next_look = count.min(32);
            }
        }
        executor.counters().add(Counter::Accepted, completed);
        executor.counters().add(Counter::Completed, completed);
    }

    #[cold]
    pub(super) fn record(&self, failure: TaskError) {
        let has_panicked = matches!(failure, TaskError::Panicked(_));
        let mut error = lock(&self.error);
        let error = error.get_or_insert(ScopeError { panicked: 0, never_ran: 0, first: failure });
        *(if has_panicked { &mut error.panicked } else { &mut error.never_ran }) += 1;
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

impl Notify for Batch {
    fn notify(&self) {
        self.tasks.finish_one();
    }
}

/// A batch's task, as the pool holds it. Its notice is what tells the batch that `work` is gone.
pub(super) struct Member<W> {
    work: W,
    batch: Arc<Batch>,
}

impl<W: Work> Work for Member<W> {
    const KIND: Kind = Kind::Batch;

    fn name() -> &'static str {
        W::name()
    }

    fn group(&self) -> usize {
        self.batch.address()
    }

    fn run(self, ending: &mut Ending) -> Outcome {
        let Self { work, batch } = self;
        let run = || {
            let outcome = work.run(ending);
            // A task that has a waiter of its own must not keep that waiting.
            if ending.notice.is_none() && batch.list.may_have_tasks() {
                batch.take_a_turn_at_the_list();
            }
            outcome
        };
        let outcome = contain(|| batch.context.enter(run)).unwrap_or(Outcome::Panicked);
        ending.notice = Some(Notice::new(batch).after(ending.notice.take()));
        outcome
    }

    fn abandon(self, why: Lost) -> Option<Notice> {
        let Self { work, batch } = self;
        Some(Notice::new(batch).after(contain(|| work.abandon(why)).ok().flatten()))
    }
}

/// A task that has come off the list.
pub(super) struct Listed(pub(super) Task);

impl Work for Listed {
    fn name() -> &'static str {
        "a task of a scope"
    }

    fn run(self, ending: &mut Ending) -> Outcome {
        self.0.run(ending)
    }

    fn abandon(self, why: Lost) -> Option<Notice> {
        self.0.abandon(why)
    }
}
