//! Waiting, written once for threads and futures. Both are woken through a `Waker`.

pub(crate) mod backoff;
mod hot_mutex;
mod latch;
pub(crate) mod timer;
mod turns;
mod until;
mod wait_group;

pub(crate) use hot_mutex::{HotGuard, HotMutex};
pub(crate) use latch::{Latch, Wakers};
pub(crate) use turns::share_the_runtime;
pub(crate) use until::{Mode, after, drive, thread_waker, until, wake};
pub(crate) use wait_group::WaitGroup;
