//! The async form of a short spin, for a result that may be microseconds away.
//!
//! A runtime that goes to sleep takes longer to wake than a short task takes to run, so a future
//! first lets the runtime take a few turns. Even a turn may wake another of the runtime's threads.
//! So if the last one ran no other lingerer, the next few results are spun for in place.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::spin::{pause, with_spinner};

/// How long a future takes turns.
const TURNS_LAST: Duration = Duration::from_micros(40);
/// How many times it looks in place: about two microseconds.
const LOOKS: u32 = 48;
/// How many futures in a row may finish without giving the runtime a turn.
const MOST_IN_PLACE: u8 = 32;

thread_local! {
    static LINGERERS: Cell<u64> = const { Cell::new(0) };
    static IN_PLACE: Cell<u8> = const { Cell::new(0) };
}

/// Returns once `is_done`, or when waiting this way has stopped paying.
pub(crate) async fn linger(is_done: impl Fn() -> bool) {
    if spin_in_place(&is_done) || !with_spinner(|spinner| spinner.should_spin()) {
        return;
    }
    let number = LINGERERS.replace(LINGERERS.get() + 1) + 1;
    let mut give_up = None;
    let paid = loop {
        take_a_turn().await;
        if is_done() {
            break true;
        }
        let now = Instant::now();
        if now >= *give_up.get_or_insert(now + TURNS_LAST) {
            break false;
        }
    };
    with_spinner(|spinner| spinner.learn(paid));
    IN_PLACE.set(if paid && LINGERERS.get() == number { MOST_IN_PLACE } else { 0 });
}

fn spin_in_place(is_done: impl Fn() -> bool) -> bool {
    let look = |_| {
        pause(2);
        is_done()
    };
    let left = IN_PLACE.take();
    let paid = left > 0 && (0..LOOKS).any(look);
    if paid {
        IN_PLACE.set(left - 1);
    }
    paid
}

fn take_a_turn() -> impl Future<Output = ()> {
    let mut taken = false;
    poll_fn(move |cx| {
        if std::mem::replace(&mut taken, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Waker};

    use super::*;

    #[test]
    fn a_caller_whose_results_are_always_ready_still_gives_its_runtime_turns() {
        let mut cx = Context::from_waker(Waker::noop());
        let mut turns = 0;
        for _ in 0..10 * (u32::from(MOST_IN_PLACE) + 1) {
            let mut lingering = pin!(linger(|| true));
            while lingering.as_mut().poll(&mut cx).is_pending() {
                turns += 1;
            }
        }
        assert_eq!(turns, if crate::util::sync::LINGERS { 10 } else { 0 });
    }
}
