//! Waiting, written once for threads and futures. Both are woken through a `Waker`.

mod latch;
mod spin;
pub(crate) mod timer;
mod until;

pub(crate) use latch::Latch;
pub(crate) use spin::{Pace, Spinner, pause, stand_back};
pub(crate) use until::{Mode, after, drive, thread_waker, until, wake};
