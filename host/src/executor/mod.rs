//! Threads and a bounded queue. The executor knows nothing of policies or jobs.
//!
//! A pool has `threads + queue_capacity` *places*, and a task holds one from its admission until it
//! has run. Admission is [taking a place](places); the queue itself never refuses.
//!
//! The data structures, none of which knows the others:
//!
//! | Module | Holds |
//! |---|---|
//! | [`places`] | the two counters that make capacity exact |
//! | [`queue`] | the tasks, in order, in a [`ring`] and beyond it |
//! | [`idle`] | the workers with nothing to do, and the protocol that wakes them |
//! | [`lobby`] | threads in their first millisecond of waiting for room |
//! | [`roster`] | all that changes under the pool's lock: sizes, threads, the line of waiters |
//!
//! The operations on them, each a part of [`Executor`]:
//!
//! | Module | Does |
//! |---|---|
//! | [`admission`] | finds a place for a task, and gives it back |
//! | [`waiting`] | waits for a place |
//! | [`staff`] | starts threads, and sees them off |
//! | [`worker`] | runs tasks, sleeps and retires |
//! | [`flood`] | keeps submitters and workers a batch apart |
//! | [`removal`] | cancels and evicts queued tasks |
//! | [`expiry`] | expires them |
//! | [`control`] | reconfigures and shuts down |
//! | [`report`] | reads the load and the statistics |

mod admission;
mod control;
mod expiry;
mod flood;
mod idle;
mod lobby;
mod places;
mod queue;
mod removal;
mod report;
mod ring;
mod roster;
mod staff;
mod waiting;
mod worker;

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};

use crossbeam::utils::CachePadded;

pub(crate) use admission::Place;
pub(crate) use removal::Doomed;
pub(crate) use roster::Refusal;
pub(crate) use staff::Hooks;
pub(crate) use waiting::Spot;

use crate::config::settings::Settings;
use crate::stats::{Sampler, Tally};
use crate::task::Context;
use crate::util::sync::Mutex;
use crate::wait::Latch;

pub(crate) struct Executor {
    places: places::Places,
    queue: queue::Queue,
    idle: idle::Idle,
    lobby: lobby::Lobby,
    roster: CachePadded<Mutex<roster::Roster>>,
    sizes: Sizes,
    /// Cancelled tasks whose entries are still queued.
    dead: CachePadded<AtomicUsize>,
    /// Places that are reserved for waiters or replay, and hold no task yet.
    reserved: CachePadded<AtomicUsize>,
    /// Callers that are waiting for room, in the lobby or the line.
    waiters: CachePadded<AtomicUsize>,
    expiry: expiry::Expiry,
    terminated: Latch,
    tally: Arc<Tally>,
    /// Tasks that evict others are numbered apart from the rest, so they have a sampler apart.
    sampler: Arc<Sampler>,
    eviction_sampler: Arc<Sampler>,
    context: Arc<Context>,
    hooks: Hooks,
    me: Weak<Self>,
}

/// Copies of the roster's figures, for readers that do not take its lock.
#[derive(Default)]
struct Sizes {
    core_threads: AtomicUsize,
    max_threads: AtomicUsize,
    queue_capacity: AtomicUsize,
    threads: AtomicUsize,
}

impl Executor {
    /// An executor with no threads. It starts none until it is [configured](Self::configure).
    pub(crate) fn new(
        settings: &Settings,
        hooks: Hooks,
        tally: Arc<Tally>,
        context: Arc<Context>,
    ) -> Arc<Self> {
        let roster = roster::Roster::new(settings.clone());
        Arc::new_cyclic(|me| Self {
            places: places::Places::new(settings.queue_capacity, roster.signs()),
            queue: queue::Queue::new(settings.queue_capacity + settings.max_threads),
            idle: idle::Idle::default(),
            lobby: lobby::Lobby::default(),
            roster: Mutex::new(roster).into(),
            sizes: Sizes::default(),
            dead: CachePadded::default(),
            reserved: CachePadded::default(),
            waiters: CachePadded::default(),
            expiry: expiry::Expiry::default(),
            terminated: Latch::default(),
            tally,
            sampler: Sampler::new(),
            eviction_sampler: Sampler::new(),
            context,
            hooks,
            me: me.clone(),
        })
    }

    pub(crate) fn tally(&self) -> &Arc<Tally> {
        &self.tally
    }

    pub(crate) fn context(&self) -> &Context {
        &*self.context
    }
}
