//! A running pool's parts, and how they start, change and stop together.
//!
//! A change has two steps. [`Change::prepare`] does all that can fail and leaves the pool as it
//! was; [`Parts::commit`] cannot fail. So a reload of many pools is all or nothing.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use brimful_core::store::Access;

use crate::error::{ConfigError, Unfinished};
use crate::executor::{Executor, Hooks};
use crate::jobs::{Jobs, Standby};
use crate::pool::plan::{Plan, in_pool};
use crate::stats::{Stats, Tally};
use crate::task::Task;
use crate::util::sync::lock;
use crate::wait::Mode;

#[derive(Clone)]
pub(crate) struct Parts {
    pub(crate) executor: Arc<Executor>,
    pub(crate) jobs: Arc<Jobs>,
    pub(crate) steering: Arc<Steering>,
}

/// The plan in force.
pub(crate) struct Steering {
    pub(crate) plan: ArcSwap<Plan>,
    pub(crate) propagate_spans: AtomicBool,
    /// Held from reading the plan to committing its successor. No submitter takes it.
    changing: Mutex<()>,
    /// The statistics as they were last published.
    #[cfg(feature = "metrics")]
    pub(crate) published: Mutex<Option<Stats>>,
}

/// A plan with all that it needs opened.
pub(crate) struct Change {
    plan: Arc<Plan>,
    store: Option<Standby>,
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
            Standby::new(link.open_store(Access::Pool)?, &plan.settings).map_err(no_thread)
        });
        let store = store.transpose().map_err(|error| in_pool(plan.name(), error))?;
        Ok(Self { plan: Arc::new(plan), store })
    }
}

impl Parts {
    pub(crate) fn start(change: Change, hooks: Hooks, simulate_stores: bool) -> Self {
        let tally = Tally::new(change.plan.name());
        let jobs = Arc::new(Jobs::new(Arc::clone(&tally), simulate_stores));
        let parts = Self {
            executor: Executor::new(&change.plan.settings, hooks, tally, jobs.clone()),
            jobs,
            steering: Arc::new(Steering {
                plan: Arc::clone(&change.plan).into(),
                propagate_spans: AtomicBool::default(),
                changing: Mutex::default(),
                #[cfg(feature = "metrics")]
                published: Mutex::default(),
            }),
        };
        parts.commit(change);
        parts
    }

    pub(crate) fn name(&self) -> &Arc<str> {
        self.executor.tally().pool()
    }

    pub(crate) fn plan(&self) -> Arc<Plan> {
        self.steering.plan.load_full()
    }

    /// Keeps other changes out.
    pub(crate) fn begin_change(&self) -> MutexGuard<'_, ()> {
        lock(&self.steering.changing)
    }

    pub(crate) fn commit(&self, Change { plan, store }: Change) {
        // The store comes first, so that no submitter sees a chain whose store is not there yet.
        if let Some(store) = store {
            store.start(&self.executor, &self.jobs, plan.chain.replays(), &plan.settings);
        }
        self.jobs.configure(&plan.settings);
        self.steering.propagate_spans.store(plan.settings.propagate_spans, Relaxed);
        self.executor.configure(&plan.settings);
        self.steering.plan.store(plan);
    }

    pub(crate) fn stats(&self) -> Stats {
        let mut stats = self.executor.stats();
        stats.backlog = self.jobs.gauge();
        stats
    }

    pub(crate) fn shut_down(&self) {
        self.executor.shut_down();
        if self.jobs.store_replays() == Some(true) {
            self.executor.return_queued_jobs();
        }
    }

    pub(crate) fn shut_down_now(&self) -> Vec<Task> {
        self.executor.shut_down();
        if self.jobs.store_replays().is_some() {
            self.executor.return_queued_jobs();
        }
        self.executor.take_queued()
    }

    /// Returns whether the threads and the store finished in time. It never waits for its own thread.
    pub(crate) async fn await_termination(&self, mode: Mode, deadline: Option<Instant>) -> bool {
        self.executor.may_be_awaited()
            && self.executor.await_termination(mode, deadline).await
            && self.jobs.await_stop(mode, deadline).await
    }

    /// Waits for a pool that was shut down at `since`, for as long as its `shutdown_timeout` allows.
    pub(crate) async fn finish_closing(
        &self,
        mode: Mode,
        since: Instant,
    ) -> Result<(), Unfinished> {
        let limit = self.plan().settings.shutdown_timeout.unwrap_or(Duration::MAX);
        if self.await_termination(mode, since.checked_add(limit)).await {
            return Ok(());
        }
        let Stats { active, queued, .. } = self.stats();
        let unsaved_jobs = self.jobs.unsaved();
        let on_own_thread = !self.executor.may_be_awaited();
        Err(Unfinished {
            pool: self.name().to_string(),
            active,
            queued,
            unsaved_jobs,
            on_own_thread,
        })
    }
}
