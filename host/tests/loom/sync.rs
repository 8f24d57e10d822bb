//! Stands in for the library's `sync`, so that loom schedules the executor's own code.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Instant;

pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, fence};
pub(crate) use loom::sync::{Mutex, MutexGuard};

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

        pub(crate) fn id(&self) -> usize {
            Arc::as_ptr(&self.0).addr()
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

pub(crate) const LINGERS: bool = false;

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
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

/// Promises no more than release and acquire, so the executor's own fences are what is tested.
pub(crate) struct ArrayQueue<T> {
    /// loom runs one thread at a time, and does not see this lock.
    items: std::sync::Mutex<VecDeque<T>>,
    len: loom::sync::atomic::AtomicUsize,
}

impl<T> ArrayQueue<T> {
    /// It holds one item whatever it is asked for, so that small models reach the spill.
    pub(crate) fn new(_: usize) -> Self {
        Self { items: Default::default(), len: 0.into() }
    }

    pub(crate) fn push(&self, item: T) -> Result<(), T> {
        if self.len.compare_exchange(0, 1, Release, Relaxed).is_err() {
            return Err(item);
        }
        self.items.lock().unwrap().push_back(item);
        Ok(())
    }

    pub(crate) fn pop(&self) -> Option<T> {
        (!self.is_empty()).then(|| self.len.compare_exchange(1, 0, Acquire, Relaxed))?.ok()?;
        self.items.lock().unwrap().pop_front()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn len(&self) -> usize {
        self.len.load(Acquire)
    }
}
