//! Waiting, written once for threads and futures. Both are woken through a `Waker`.

mod latch;
mod linger;
mod spin;
pub(crate) mod timer;
mod until;

pub(crate) use latch::Latch;
pub(crate) use linger::linger;
pub(crate) use spin::{Pace, Spinner, pause, stand_back, with_spinner};
pub(crate) use until::{Mode, after, drive, thread_waker, until, wake};
