//! What a pool's callers, workers and store thread share of its jobs.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use brimful_core::JobId;
use brimful_core::store::{Ability, Gauge};

use super::attempt::{Attempt, Lane};
use super::job::{Job, JobError};
use super::payload::Storable;
use super::registry::Registry;
use super::run::Run;
use super::writes::{Event, Flush, STORE_TIMEOUT, WriteQueue};
use crate::config::settings::{Settings, StoreJobs};
use crate::error::Cause;
use crate::stats::Counters;
use crate::util::clock::{NEVER, Nanos, nanos};
use crate::util::poison::lock;
use crate::wait::{Latch, Mode, after};

/// How many unsaved jobs are worth one more commit when `shutdown_timeout` has ended.
const FEW_UNSAVED: usize = 1024;

/// One pool's handlers, and the way to its store.
pub(crate) struct Jobs {
    pub(super) registry: Registry,
    /// Set once the pool has a store, which it then keeps.
    pub(super) store: OnceLock<OpenStore>,
    pub(super) counters: Arc<Counters>,
    stores_all: AtomicBool,
    /// The `job_timeout`, or `NEVER`.
    timeout: AtomicU64,
    /// Whether jobs are counted as stored, and dropped.
    is_simulated: bool,
}

/// A pool's store, as all but the store's own thread see it.
pub(super) struct OpenStore {
    pub(super) writes: WriteQueue,
    pub(super) replays: bool,
    abilities: Vec<Ability>,
    pub(super) settings: ArcSwap<Settings>,
    pub(super) gauge: Mutex<Option<Gauge>>,
    /// The jobs that are running and have never been stored.
    pub(super) in_memory: Mutex<Vec<Arc<InMemory<dyn Storable>>>>,
    /// Whether the pool holds any claim, or has ended one that the store has not heard of yet.
    pub(super) holds_claims: AtomicBool,
    pub(super) warned_of_lanes: OnceLock<()>,
    is_stopping: AtomicBool,
    /// Set when the store's thread has ended, or has stopped making `close` wait for a failing store.
    pub(super) stopped: Latch,
}

/// A running job that has never been stored.
pub(super) struct InMemory<J: ?Sized> {
    pub(super) run: Arc<Run>,
    pub(super) id: OnceLock<JobId>,
    pub(super) lane: Lane,
    pub(super) job: J,
}

impl OpenStore {
    pub(super) fn new(
        thread: Thread,
        replays: bool,
        abilities: Vec<Ability>,
        settings: &Settings,
    ) -> Self {
        Self {
            writes: WriteQueue::new(thread),
            replays,
            abilities,
            settings: ArcSwap::from_pointee(settings.clone()),
            gauge: Mutex::default(),
            in_memory: Mutex::default(),
            holds_claims: false.into(),
            warned_of_lanes: OnceLock::new(),
            is_stopping: false.into(),
            stopped: Latch::default(),
        }
    }

    pub(super) fn can(&self, ability: Ability) -> bool {
        self.abilities.contains(&ability)
    }

    pub(super) fn lease(&self) -> Duration {
        self.settings.load().lease
    }

    /// Whether jobs that have not started are to be stored instead.
    pub(super) fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed)
    }
}

impl Jobs {
    pub(crate) fn new(counters: Arc<Counters>, is_simulated: bool) -> Self {
        let (registry, store, stores_all) = Default::default();
        Self { registry, store, counters, stores_all, timeout: NEVER.into(), is_simulated }
    }

    pub(crate) fn configure(&self, settings: &Settings) {
        self.stores_all.store(settings.store_jobs == Some(StoreJobs::All), Relaxed);
        self.timeout.store(settings.job_timeout.map_or(NEVER, nanos), Relaxed);
        if let Some(store) = self.store.get() {
            store.settings.store(Arc::new(settings.clone()));
            store.writes.wake_store_thread();
        }
    }

    /// Returns `false` if the kind already has a handler.
    pub(crate) fn register<J: Job>(
        &self,
        handle: impl Fn(&J, &Attempt<'_>) -> Result<(), JobError> + Send + Sync + 'static,
    ) -> bool {
        let added = self.registry.add(handle);
        self.store.get().inspect(|store| store.writes.wake_store_thread());
        added
    }

    #[inline]
    pub(crate) fn has_handler<J: Job>(&self) -> bool {
        self.registry.handlers().of::<J>().is_some()
    }

    pub(crate) fn has_handlers(&self) -> bool {
        !self.registry.handlers().is_empty()
    }

    #[inline]
    pub(crate) fn stores_all(&self) -> bool {
        self.stores_all.load(Relaxed)
    }

    #[inline]
    pub(super) fn timeout(&self) -> Nanos {
        self.timeout.load(Relaxed)
    }

    /// Whether the pool has an open store, and if so whether that replays.
    pub(crate) fn store_replays(&self) -> Option<bool> {
        self.store.get().map(|store| store.replays)
    }

    pub(crate) fn needs_store(&self) -> bool {
        !self.is_simulated && self.store.get().is_none()
    }

    pub(crate) fn gauge(&self) -> Option<Gauge> {
        *lock(&self.store.get()?.gauge)
    }

    /// How many accepted jobs have yet to reach the store.
    pub(crate) fn unsaved(&self) -> usize {
        self.store.get().map_or(0, |store| store.writes.unsaved())
    }

    /// Whether a `J` may go straight to the queue, with nothing to store or to wait for first.
    #[inline]
    pub(crate) fn takes_at_once<J: Job>(&self) -> bool {
        let is_behind = self.store.get().is_some_and(|store| store.writes.is_full());
        !self.stores_all() && !is_behind && self.has_handler::<J>()
    }

    /// Waits while too many jobs are waiting to be saved.
    pub(crate) async fn wait_for_room(&self, mode: Mode) -> Result<(), Cause> {
        match self.store.get() {
            Some(store) => store.writes.wait_for_room(mode).await,
            None => Ok(()),
        }
    }

    /// Waits until no job is unsaved or claimed, and the store has none that this pool could run now.
    pub(crate) async fn await_idle(&self, mode: Mode) {
        let idle = Arc::<Latch>::default();
        let ask = |store: &OpenStore| store.writes.report(Event::AwaitingIdle(Arc::clone(&idle)));
        if self.store.get().is_some_and(ask) {
            idle.wait(mode, None).await;
        }
    }

    /// Has workers store the jobs that they reach from now on, instead of starting them, if the store
    /// replays. It returns whether this call is what began that.
    pub(crate) fn begin_stopping(&self) -> bool {
        self.store
            .get()
            .is_some_and(|store| store.replays && !store.is_stopping.swap(true, Relaxed))
    }

    /// Takes the running jobs from their handlers, and gives the store one call's time to keep them.
    pub(crate) async fn save_running(&self, mode: Mode) {
        let Some(store) = self.store.get() else { return };
        // A few jobs that are still unsaved go in the same commit. A long queue would overrun the limit.
        let has_a_few = (1..=FEW_UNSAVED).contains(&store.writes.unsaved());
        if has_a_few || store.holds_claims.load(Relaxed) || !lock(&store.in_memory).is_empty() {
            let saved = Arc::<Latch>::default();
            store.writes.report(Event::OutOfTime(Flush(Arc::clone(&saved))));
            saved.wait(mode, after(STORE_TIMEOUT)).await;
        }
    }

    /// Whether the store's thread has ended, or has stopped making `close` wait for a failing store.
    pub(crate) fn has_stopped(&self) -> bool {
        self.store.get().is_some_and(|store| store.stopped.is_set())
    }

    /// Returns whether the store's thread, if there is one, saved every job and stopped in time.
    pub(crate) async fn await_stop(&self, mode: Mode, deadline: Option<Instant>) -> bool {
        match self.store.get() {
            Some(store) => store.stopped.wait(mode, deadline).await && store.writes.unsaved() == 0,
            None => true,
        }
    }
}
