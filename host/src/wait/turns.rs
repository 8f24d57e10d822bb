//! Gives an async runtime a turn now and then.
//!
//! A call that is answered at once never returns `Pending`, so a loop of such calls would keep its
//! thread for ever, and no time-out around it could fire.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::Poll;

/// How many calls a thread makes between two turns. At this rate a turn adds about 1 ns to each.
const CALLS_PER_TURN: u8 = 128;

thread_local!(static CALLS: Cell<u8> = const { Cell::new(0) });

/// Await this at the start of a call, before it has had any effect.
#[inline]
pub(crate) fn share_the_runtime() -> impl Future<Output = ()> {
    poll_fn(|cx| {
        if CALLS.replace(CALLS.get() + 1) < CALLS_PER_TURN {
            return Poll::Ready(());
        }
        CALLS.set(0);
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}
