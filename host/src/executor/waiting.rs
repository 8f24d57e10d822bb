//! Waiting for a place.
//!
//! A waiter joins the line and posts the `line` sign before it looks for a place once more. Whoever
//! frees a place changes the word that carries the sign, so either the waiter finds that place or
//! the freer finds the sign and serves the line. The sign also sends newcomers to the back.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Waker;
use std::time::{Duration, Instant};

use super::Executor;
use super::admission::Place;
use super::roster::{Refusal, Turn};
use crate::util::sync::{LINGERS, lock, thread};
use crate::wait::{Mode, pause, until};

/// How long a thread competes with newcomers before it joins the line.
const LOBBY_TIME: Duration = Duration::from_millis(1);
/// How long it spins for a batch before it naps.
const SPIN_TIME: Duration = Duration::from_micros(20);
/// The most places that it waits for.
const LARGEST_BATCH: usize = 1024;

/// A turn in the line. Dropping it gives up the turn, and passes on any place that came with it.
pub(crate) struct Spot<'a> {
    executor: &'a Executor,
    /// `None` once the answer has been collected.
    turn: Option<Turn>,
    is_caller: bool,
}

struct Counted<'a>(&'a AtomicUsize);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Executor {
    /// Waits up to `limit` for a place. `Full` means that time ran out.
    pub(crate) async fn wait_for_place(
        &self,
        mode: Mode,
        limit: Duration,
    ) -> Result<Place<'_>, Refusal> {
        self.waiters.fetch_add(1, Relaxed);
        let _counted = Counted(&self.waiters);
        let since = Instant::now();
        if LINGERS && mode == Mode::Blocking {
            match self.linger(since, since + limit.min(LOBBY_TIME)) {
                Err(Refusal::Full) if limit > LOBBY_TIME => {}
                answer => return answer,
            }
        }
        let mut spot = self.join_line(since, true);
        let answer = until(mode, since.checked_add(limit), |waker| spot.poll(waker)).await;
        // A place that came at the last moment is still this waiter's.
        answer.or_else(|| spot.poll(Waker::noop())).unwrap_or(Err(Refusal::Full))
    }

    /// Joins the line without counting as a waiting caller.
    pub(crate) fn queue_for_place(&self) -> Spot<'_> {
        self.join_line(Instant::now(), false)
    }

    fn join_line(&self, since: Instant, is_caller: bool) -> Spot<'_> {
        let turn = self.with_roster(|roster, wakers| {
            roster.turns_given += 1;
            roster.callers_in_line += usize::from(is_caller);
            let turn = (since, roster.turns_given);
            roster.line.insert(turn, None);
            self.places.post(roster.signs());
            self.serve_line(roster, wakers);
            turn
        });
        Spot { executor: self, turn: Some(turn), is_caller }
    }

    /// Waits in the [lobby](super::lobby) for half the queue, which keeps the workers fed.
    fn linger(&self, since: Instant, deadline: Instant) -> Result<Place<'_>, Refusal> {
        let batch = (self.sizes.queue_capacity.load(Relaxed) / 2).clamp(1, LARGEST_BATCH);
        let ready = || self.places.free() >= batch as i64;
        let mut now = since;
        loop {
            let spun = now < since + SPIN_TIME;
            if spun {
                // Each look slows the workers down, so a large batch is looked for less often.
                let look = |_| {
                    pause(batch.min(32) as u32);
                    ready()
                };
                if !(0..32usize.div_ceil(batch)).any(look) {
                    thread::yield_now();
                }
            } else {
                self.lobby.nap(self.places.taken().count(), batch as u64, deadline, ready);
            }
            now = Instant::now();
            if !spun || now >= deadline || ready() {
                match self.admit() {
                    Err(Refusal::Full) if now < deadline => {}
                    answer => return answer,
                }
            }
        }
    }
}

impl<'a> Spot<'a> {
    /// The answer, if it has come. If not, `waker` is woken when it does.
    pub(crate) fn poll(&mut self, waker: &Waker) -> Option<Result<Place<'a>, Refusal>> {
        let turn = self.turn?;
        // Declared first, so that whichever waker ends up here is dropped after the lock is.
        let mut waker = Some(waker.clone());
        let mut roster = lock(&self.executor.roster);
        if let Some(slot) = roster.line.get_mut(&turn) {
            std::mem::swap(slot, &mut waker);
            return None;
        }
        self.turn = None;
        roster.callers_in_line -= usize::from(self.is_caller);
        // Shutdown takes back the answers that were not collected.
        let answer = roster.answers.remove(&turn).unwrap_or(Err(Refusal::Closed));
        Some(answer.map(|()| self.executor.held_place()))
    }
}

impl Drop for Spot<'_> {
    fn drop(&mut self) {
        let Some(turn) = self.turn else { return };
        let (_waker, answer) = self.executor.with_roster(|roster, _| {
            roster.callers_in_line -= usize::from(self.is_caller);
            (roster.line.remove(&turn), roster.answers.remove(&turn))
        });
        if answer == Some(Ok(())) {
            drop(self.executor.held_place());
        }
    }
}
