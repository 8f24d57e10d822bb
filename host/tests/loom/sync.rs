//! Stands in for the library's `sync`, so that loom schedules the executor's own code.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Instant;

pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
pub(crate) use loom::sync::{Mutex, Mutex as SpinMutex, MutexGuard, MutexGuard as SpinGuard};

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

/// loom's threads share one real thread, so with `scoped-tls` each would see the others' values.
macro_rules! scoped_thread_local {
    (static $name:ident: $type:ty) => {
        static $name: $crate::sync::ScopedKey<$type> = {
    loom::thread_local!(static LENT: std::cell::Cell<Option<*const $type>> = None.into());
            $crate::sync::ScopedKey(
                || LENT.try_with(|it| it.get()).ok()?,
                |new| LENT.with(|it| it.set(new)),
            )
        };
    };
}
pub(crate) use scoped_thread_local;

/// A way to read the address of the value that this thread was lent, and a way to write it.
pub(crate) struct ScopedKey<T>(
    pub(crate) fn() -> Option<*const T>,
    pub(crate) fn(Option<*const T>),
);

impl<T> ScopedKey<T> {
    pub(crate) fn set<R>(&self, value: &T, body: impl FnOnce() -> R) -> R {
        let outer = self.0();
        self.1(Some(value));
        let result = catch_unwind(AssertUnwindSafe(body));
        self.1(outer);
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0().is_some()
    }

    #[allow(unsafe_code)]
    pub(crate) fn with<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        // SAFETY: the address is there only while `set`, further up this thread's stack, borrows it.
        read(unsafe { &*self.0().unwrap() })
    }
}

pub(crate) const REAL_TIME: bool = false;

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

pub(crate) fn try_spin_lock<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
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
