//! The state of one run of a job, which its worker and the store's thread share.
//!
//! ```text
//! Waiting ──begin──▶ Running ──end──▶ Ended
//!    │                  │               ▲
//!    └────take_back─────┴─▶ TakenBack ──┘ end
//! ```
//!
//! Whoever moves a run out of `Waiting` or `Running` decides what becomes of the job. So a result
//! that comes after the store's thread has taken the job back is ignored.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::isolation::Pass;
use crate::task::cancel::CancelFlag;
use crate::util::clock::{NEVER, Nanos, now};
use crate::util::poison::lock;

pub(super) struct Run {
    pub(super) cancel: CancelFlag,
    state: Mutex<State>,
}

#[expect(dead_code, reason = "the guards are held for as long as their state lasts")]
enum State {
    Waiting(Option<Unstarted>),
    Running(Times, Option<Pass>),
    TakenBack,
    Ended,
}

/// When a handler started, and when its `job_timeout` ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Times {
    pub(super) started: Nanos,
    pub(super) timeout: Nanos,
}

/// A run that is not over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Waiting,
    Running(Times),
}

impl State {
    fn phase(&self) -> Option<Phase> {
        match *self {
            Self::Waiting(_) => Some(Phase::Waiting),
            Self::Running(times, _) => Some(Phase::Running(times)),
            Self::TakenBack | Self::Ended => None,
        }
    }
}

impl Run {
    pub(super) fn new(unstarted: Option<Unstarted>) -> Self {
        Self { cancel: CancelFlag::default(), state: Mutex::new(State::Waiting(unstarted)) }
    }

    pub(super) fn phase(&self) -> Option<Phase> {
        lock(&self.state).phase()
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(*lock(&self.state), State::Ended)
    }

    /// Starts the run, unless it has been taken back. `limit` is the `job_timeout`, or [`NEVER`].
    pub(super) fn begin(&self, pass: Option<Pass>, limit: Nanos) -> Option<Times> {
        let started = now();
        let times = Times { started, timeout: started.saturating_add(limit) };
        let mut state = lock(&self.state);
        state.phase()?;
        if times.timeout != NEVER {
            self.cancel.set_at(times.timeout);
        }
        *state = State::Running(times, pass);
        Some(times)
    }

    /// Ends the run, and returns whether the job is still the worker's to deal with.
    pub(super) fn end(&self) -> bool {
        std::mem::replace(&mut *lock(&self.state), State::Ended).phase().is_some()
    }

    /// Takes the job from its worker and cancels its handler, if its phase is `wanted`.
    pub(super) fn take_back(&self, wanted: impl FnOnce(Phase) -> bool) -> Option<Phase> {
        let mut state = lock(&self.state);
        let phase = state.phase().filter(|&phase| wanted(phase))?;
        *state = State::TakenBack;
        self.cancel.set();
        Some(phase)
    }
}

/// The number and size of a pool's claimed jobs that have not started.
#[derive(Default)]
pub(super) struct UnstartedTotal {
    jobs: AtomicUsize,
    bytes: AtomicUsize,
}

/// One job's part of an [`UnstartedTotal`], until this is dropped.
pub(super) struct Unstarted {
    total: Arc<UnstartedTotal>,
    bytes: usize,
}

impl UnstartedTotal {
    pub(super) fn add(self: &Arc<Self>, bytes: usize) -> Unstarted {
        self.jobs.fetch_add(1, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
        Unstarted { total: Arc::clone(self), bytes }
    }

    pub(super) fn jobs(&self) -> usize {
        self.jobs.load(Relaxed)
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }
}

impl Drop for Unstarted {
    fn drop(&mut self) {
        self.total.jobs.fetch_sub(1, Relaxed);
        self.total.bytes.fetch_sub(self.bytes, Relaxed);
    }
}
