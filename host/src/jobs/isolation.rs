//! Lets a job that may be killing its process run with no other job beside it.
//!
//! If the process then dies, that job is the cause, and no other pays for it. Every job of a pool
//! whose store replays holds a [`Pass`] while it runs, whichever pool that is. While a job wants to be
//! alone no pass is given out, and the other jobs go to their store instead of blocking a thread.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::util::fork::Process;
use crate::util::poison::lock;

static STATE: Mutex<State> = Mutex::new(State { process: None, shared: 0, is_reserved: false });
static SHARED_ENDED: Condvar = Condvar::new();

struct State {
    process: Option<Process>,
    /// How many shared passes are out.
    shared: usize,
    /// Whether the exclusive pass is out.
    is_reserved: bool,
}

/// A forked child starts afresh, since the threads that hold its parent's passes are not there.
fn state() -> MutexGuard<'static, State> {
    let mut state = lock(&STATE);
    if !state.process.is_some_and(Process::is_current) {
        *state = State { process: Some(Process::current()), shared: 0, is_reserved: false };
    }
    state
}

/// The right to run a job, which ends when this is dropped.
pub(super) struct Pass {
    is_exclusive: bool,
}

/// Whether a job is running alone, or waiting to.
pub(super) fn is_reserved() -> bool {
    state().is_reserved
}

impl Pass {
    /// A pass to run beside other jobs, unless one wants to be alone.
    pub(super) fn shared() -> Option<Self> {
        let mut state = self::state();
        (!state.is_reserved).then(|| {
            state.shared += 1;
            Self { is_exclusive: false }
        })
    }

    /// Keeps new jobs from starting, unless another job already does. Follow it with
    /// [`wait_until_alone`](Self::wait_until_alone).
    pub(super) fn exclusive() -> Option<Self> {
        let was_reserved = std::mem::replace(&mut state().is_reserved, true);
        (!was_reserved).then(|| Self { is_exclusive: true })
    }

    /// Returns whether the other jobs ended within `patience`.
    pub(super) fn wait_until_alone(&self, patience: Duration) -> bool {
        let waited = SHARED_ENDED.wait_timeout_while(state(), patience, |s| s.shared > 0);
        waited.unwrap_or_else(PoisonError::into_inner).0.shared == 0
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut state = self::state();
        if self.is_exclusive {
            state.is_reserved = false;
        } else {
            state.shared = state.shared.saturating_sub(1);
            if state.is_reserved && state.shared == 0 {
                SHARED_ENDED.notify_one();
            }
        }
    }
}
