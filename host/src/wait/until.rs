//! The one way to wait for a condition.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use brimful_core::abi::panics::contain;

use super::timer::Alarm;
use crate::util::sync::{park_until, thread, thread_local};

/// How a caller waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// By parking its thread. Futures in this mode are never pending, and are [driven](drive).
    Blocking,
    /// By returning to its runtime.
    Async,
}

/// The deadline that is `limit` away; none if that is too far to matter.
pub(crate) fn after(limit: Duration) -> Option<Instant> {
    Instant::now().checked_add(limit)
}

/// Waits for `poll` to give a value. When it gives none, it must see that the waker is woken.
pub(crate) async fn until<T>(
    mode: Mode,
    deadline: Option<Instant>,
    mut poll: impl FnMut(&Waker) -> Option<T>,
) -> Option<T> {
    if mode == Mode::Blocking {
        return block_until(deadline, poll);
    }
    let mut alarm: Option<Alarm> = None;
    poll_fn(|cx| {
        if let Some(value) = poll(cx.waker()) {
            return Poll::Ready(Some(value));
        }
        if let Some(deadline) = deadline {
            if Instant::now() >= deadline {
                return Poll::Ready(None);
            }
            alarm = Alarm::set(deadline, cx.waker().clone());
            // With no timer to end the wait, it ends now.
            if alarm.is_none() {
                return Poll::Ready(None);
            }
        }
        Poll::Pending
    })
    .await
}

/// [`until`], for a thread.
fn block_until<T>(
    deadline: Option<Instant>,
    mut poll: impl FnMut(&Waker) -> Option<T>,
) -> Option<T> {
    let waker = thread_waker();
    loop {
        if let Some(value) = poll(&waker) {
            return Some(value);
        }
        if !park_until(deadline) {
            return None;
        }
    }
}

/// Runs a future that waits in [`Mode::Blocking`] only.
#[inline]
pub(crate) fn drive<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => unreachable!("a blocking wait parks; it is never pending"),
    }
}

/// Wakes a waker, which may be a runtime's code: never call this under a lock.
pub(crate) fn wake(waker: Waker) {
    let _ = contain(|| waker.wake());
}

/// A waker that unparks this thread.
pub(crate) fn thread_waker() -> Waker {
    fn new() -> Waker {
        Arc::new(Unpark(thread::current())).into()
    }
    thread_local!(static WAKER: Waker = new());
    // The cached one is gone while the thread's destructors run.
    WAKER.try_with(Waker::clone).unwrap_or_else(|_| new())
}

struct Unpark(thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
