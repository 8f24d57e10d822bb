//! What all the handles to one pool share, and how it starts, changes and stops.
//!
//! A change has two steps. [`Change::prepare`] does all that can fail and leaves the pool as it
//! was; [`PoolInner::commit`] cannot fail. So a reload of many pools is all or nothing.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use brimful_core::store::Access;

use super::plan::{Plan, in_pool};
use crate::error::{ConfigError, TaskError, Unfinished};
use crate::executor::{Executor, Hooks, removal, report};
use crate::jobs::{Jobs, StoreThread};
use crate::stats::{Counters, NamedCounts, Stats};
use crate::task::{Context, Kind, Task};
use crate::util::clock::from_instant;
use crate::util::poison::lock;
use crate::wait::Mode;

/// The executors of one config's pools, by name, for forwarding between them.
pub(crate) type Siblings = ArcSwap<BTreeMap<String, Weak<Executor>>>;

pub(crate) struct PoolInner {
    pub(crate) executor: Arc<Executor>,
    pub(crate) jobs: Arc<Jobs>,
    pub(super) in_force: ArcSwap<InForce>,
    propagate_spans: AtomicBool,
    propagate_runtime: AtomicBool,
    siblings: Arc<Siblings>,
    /// Held from reading the plan to committing its successor. No submitter takes it.
    changing: Mutex<()>,
    /// When it was shut down, if that was by `drop_together`, ahead of its last handle's drop.
    pub(super) dropped_at: OnceLock<Instant>,
    /// The statistics as they were last published.
    #[cfg(feature = "metrics")]
    pub(crate) published: Mutex<Option<Stats>>,
}

/// The plan in force, and for each of its policies, where its verdicts are counted.
pub(super) struct InForce {
    pub(super) plan: Arc<Plan>,
    pub(super) verdict_counts: Vec<Arc<NamedCounts>>,
}

impl InForce {
    fn new(plan: Arc<Plan>, counters: &Counters) -> Arc<Self> {
        let verdict_counts =
            plan.chain.links.iter().map(|link| counters.verdicts_of(&link.name)).collect();
        Arc::new(Self { plan, verdict_counts })
    }
}

/// A plan with all that it needs opened.
pub(crate) struct Change {
    plan: Arc<Plan>,
    store: Option<StoreThread>,
}

impl Change {
    /// Opens the plan's store, if it has one and `needs_store`.
    pub(crate) fn prepare(plan: Plan, needs_store: bool) -> Result<Self, ConfigError> {
        let no_thread = |error| {
            ConfigError::new(format!(
                "no thread could start for the store ({error}); check the limits"
            ))
        };
        let store = plan.chain.store().filter(|_| needs_store).map(|link| {
            StoreThread::spawn(link.open_store(Access::Pool)?, &plan.settings).map_err(no_thread)
        });
        let store = store.transpose().map_err(|error| in_pool(plan.name(), error))?;
        Ok(Self { plan: Arc::new(plan), store })
    }
}

impl PoolInner {
    pub(crate) fn start(
        change: Change,
        hooks: Hooks,
        simulate_stores: bool,
        siblings: &Arc<Siblings>,
    ) -> Arc<Self> {
        let counters = Counters::new(change.plan.name());
        let pool = Arc::new(Self {
            jobs: Arc::new(Jobs::new(Arc::clone(&counters), simulate_stores)),
            in_force: InForce::new(Arc::clone(&change.plan), &counters).into(),
            executor: Executor::new(&change.plan.settings, hooks, counters),
            propagate_spans: AtomicBool::default(),
            propagate_runtime: AtomicBool::default(),
            siblings: Arc::clone(siblings),
            changing: Mutex::default(),
            dropped_at: OnceLock::new(),
            #[cfg(feature = "metrics")]
            published: Mutex::default(),
        });
        pool.commit(change);
        let entry = (pool.name().to_string(), Arc::downgrade(&pool.executor));
        siblings.rcu(|others| {
            BTreeMap::from_iter((**others).clone().into_iter().chain([entry.clone()]))
        });
        pool
    }

    pub(crate) fn name(&self) -> &Arc<str> {
        self.executor.counters().pool()
    }

    pub(crate) fn plan(&self) -> Arc<Plan> {
        Arc::clone(&self.in_force.load().plan)
    }

    pub(super) fn sibling(&self, name: &str) -> Option<Arc<Executor>> {
        self.siblings.load().get(name)?.upgrade()
    }

    /// This pool's executor or one that it forwards to, if this thread is one of its workers.
    pub(super) fn executor_of_this_worker(&self) -> Option<Arc<Executor>> {
        let plan = self.plan();
        let targets =
            plan.chain.links.iter().filter_map(|link| self.sibling(link.forwards_to.as_ref()?));
        std::iter::once(Arc::clone(&self.executor)).chain(targets).find(|it| it.is_own_worker())
    }

    /// What a task submitted from this thread takes along. A job's runtime is its handler's.
    #[inline]
    pub(super) fn context(&self, kind: Kind) -> Context {
        let runtime = kind != Kind::Job && self.propagates_runtime();
        Context::capture(self.propagate_spans.load(Relaxed), runtime)
    }

    pub(super) fn propagates_runtime(&self) -> bool {
        self.propagate_runtime.load(Relaxed)
    }

    /// Keeps other changes out.
    pub(crate) fn begin_change(&self) -> MutexGuard<'_, ()> {
        lock(&self.changing)
    }

    pub(crate) fn commit(&self, Change { plan, store }: Change) {
        // The store comes first, so that no submitter sees a chain whose store is not there yet.
        if let Some(store) = store {
            store.start(&self.executor, &self.jobs, plan.chain.replays(), &plan.settings);
        }
        self.jobs.configure(&plan.settings);
        self.propagate_spans.store(plan.settings.propagate_spans, Relaxed);
        self.propagate_runtime.store(plan.settings.propagate_runtime, Relaxed);
        self.executor.configure(&plan.settings);
        self.in_force.store(InForce::new(plan, self.executor.counters()));
    }

    pub(crate) fn stats(&self) -> Stats {
        Stats { backlog: self.jobs.gauge(), ..report::stats(&self.executor) }
    }

    pub(super) async fn wait_idle(&self, mode: Mode) -> Result<(), TaskError> {
        if !self.executor.may_be_awaited() {
            return Err(TaskError::WaitsForItself);
        }
        loop {
            self.executor.await_idle(mode).await;
            if self.jobs.store_replays().is_none() || self.executor.is_forked() {
                return Ok(());
            }
            self.jobs.await_idle(mode).await;
            // A job from the store may have submitted more.
            if self.executor.places_taken() == 0 && self.jobs.unsaved() == 0 {
                return Ok(());
            }
        }
    }

    /// Whether a job that this thread dispatches after shutdown is stored. A task that is finishing
    /// may still have a next step to hand on.
    pub(super) fn stores_while_draining(&self) -> bool {
        self.executor.is_own_worker() && self.jobs.store_replays() == Some(true)
    }

    pub(crate) fn shut_down(&self) {
        if self.executor.is_forked() {
            return;
        }
        let is_first = self.jobs.begin_stopping();
        self.executor.shut_down();
        if is_first && self.executor.places_taken() > 0 {
            // Encoding a long queue takes seconds, which neither an event loop nor `shutdown_timeout`
            // can spare.
            let (executor, name) =
                (Arc::clone(&self.executor), format!("{}save", self.plan().settings.thread_prefix));
            let save = move || removal::abandon_queued_jobs(&executor);
            if thread::Builder::new().name(name).spawn(save).is_err() {
                removal::abandon_queued_jobs(&self.executor);
            }
        }
    }

    pub(crate) fn shut_down_now(&self) -> Vec<Task> {
        if self.executor.is_forked() {
            return Vec::new();
        }
        self.jobs.begin_stopping();
        self.executor.stop();
        if self.jobs.store_replays().is_some() {
            removal::abandon_queued_jobs(&self.executor);
        }
        let tasks = removal::take_queued(&self.executor);
        // Only now, or a worker that its task's cancellation set free would start one of those.
        self.executor.cancel_running();
        tasks
    }

    /// Returns whether the threads and the store finished in time. It never waits for its own thread.
    pub(crate) async fn await_termination(&self, mode: Mode, deadline: Option<Instant>) -> bool {
        // A forked child has none of the pool's threads, so there is nothing to wait for.
        self.executor.is_forked()
            || (self.can_finish_without_this_thread()
                && self.executor.await_termination(mode, deadline).await
                && self.jobs.await_stop(mode, deadline).await)
    }

    fn can_finish_without_this_thread(&self) -> bool {
        self.executor.may_be_awaited() && !self.executor.has_scope_on_this_thread()
    }

    pub(super) fn shutdown_timeout(&self) -> Duration {
        self.plan().settings.shutdown_timeout.unwrap_or(Duration::MAX)
    }

    /// Waits for a pool that was shut down at `since`, for as long as its `shutdown_timeout` allows.
    pub(crate) async fn finish_closing(
        &self,
        mode: Mode,
        since: Instant,
    ) -> Result<(), Unfinished> {
        let since = self.dropped_at.get().copied().unwrap_or(since);
        let deadline = since.checked_add(self.shutdown_timeout());
        if self.await_termination(mode, deadline).await {
            return Ok(());
        }
        let Stats { active, queued, .. } = self.stats();
        let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let on_own_thread = !self.can_finish_without_this_thread();
        // A store that stopped just after the deadline, with every job saved, has not failed.
        let store_failed =
            !on_own_thread && self.jobs.has_stopped() && (!is_late || self.jobs.unsaved() > 0);
        // After the counts, so that they show what was unfinished and not what then gave up.
        if is_late {
            self.jobs.save_running(mode).await;
        }
        deadline.inspect(|&deadline| self.executor.cancel_running_at(from_instant(deadline)));
        Err(Unfinished {
            pool: self.name().to_string(),
            active,
            queued,
            unsaved_jobs: self.jobs.unsaved(),
            on_own_thread,
            store_failed,
            other_pools: Vec::new(),
        })
    }
}
