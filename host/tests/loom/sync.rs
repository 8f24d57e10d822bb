//! Stands in for the library's `sync`, so that loom schedules the executor's own code.

use std::time::Instant;

pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, fence};
pub(crate) use loom::sync::{Mutex, Mutex as BriefMutex, MutexGuard, MutexGuard as BriefGuard};

/// loom's own `unpark` also wakes a thread that is blocked on a mutex, so parking is done here.
pub(crate) mod thread {
    use std::sync::Arc;

    use loom::sync::Notify;
    pub(crate) use loom::thread::{Builder, JoinHandle, yield_now};

    #[derive(Clone, Default)]
    pub(crate) struct Thread(Arc<Notify>);

    loom::thread_local!(static CURRENT: Thread = Thread::default());

    impl Thread {
        pub(crate) fn unpark(&self) {
            self.0.notify();
        }
    }

    pub(crate) fn current() -> Thread {
        CURRENT.with(Thread::clone)
    }

    pub(super) fn park() {
        current().0.wait();
    }
}

/// loom's macro has no `const` form.
macro_rules! loom_local {
    (static $name:ident: $type:ty = const { $value:expr }) => {
        loom::thread_local!(static $name: $type = $value);
    };
    (static $name:ident: $type:ty = $value:expr) => {
        loom::thread_local!(static $name: $type = $value);
    };
}
pub(crate) use loom_local as thread_local;

pub(crate) const REAL_TIME: bool = false;

/// loom treats a `SeqCst` write or read as `AcqRel`.
pub(crate) fn after_seq_cst_write() {
    fence(std::sync::atomic::Ordering::SeqCst);
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

pub(crate) fn try_lock_brief<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    Some(lock(mutex))
}

/// Every deadline is one step away, so a time-out can come at any point of a race.
pub(crate) fn park_until(deadline: Option<Instant>) -> bool {
    match deadline {
        None => thread::park(),
        Some(_) if TIMEOUTS.with(|seen| seen.replace(seen.get() + 1)) > 0 => thread::yield_now(),
        Some(_) => {}
    }
    deadline.is_none()
}

// From the second on, a time-out lets other threads go first, as real time would.
loom::thread_local!(static TIMEOUTS: std::cell::Cell<u32> = 0.into());
