//! Finding a place for a task, and giving it back.

use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use smallvec::SmallVec;

use super::Executor;
use super::places::{Take, Word};
use super::queue::Entry;
use super::roster::{Grant, Refusal, Roster};
use crate::stats::{Count, Stamp, now};
use crate::task::{Task, Work, erase};
use crate::util::sync::lock;
use crate::wait::wake;

/// Wakers to wake once the lock is released.
pub(super) type Wakers = SmallVec<[Waker; 4]>;

/// The right to hand the pool one task. Dropped unused, it goes to whoever is next.
pub(crate) struct Place<'a> {
    executor: &'a Executor,
    source: Source,
}

pub(super) enum Source {
    /// Taken without the lock, which already counts its task as accepted.
    Ticket(u64),
    /// Found under the lock, and counted in `reserved`.
    Roster(Grant),
    /// Taken over from a queued task.
    Eviction,
    /// Filled.
    Spent,
}

impl Executor {
    /// The common case of [`admit`](Self::admit), small enough to inline. `None` decides nothing.
    #[inline(always)]
    pub(crate) fn admit_quickly(&self) -> Option<Place<'_>> {
        self.places.take_quickly().map(|ticket| self.place(Source::Ticket(ticket)))
    }

    /// Finds a place for a newcomer.
    #[inline(always)]
    pub(crate) fn admit(&self) -> Result<Place<'_>, Refusal> {
        self.await_batch_of_places();
        match self.places.take(self.sizes.queue_capacity.load(Relaxed)) {
            Take::Ticket(ticket) => Ok(self.place(Source::Ticket(ticket))),
            Take::Full => Err(Refusal::Full),
            Take::Closed => Err(Refusal::Closed),
            Take::AskRoster => self.ask_roster().map(|grant| self.place(Source::Roster(grant))),
        }
    }

    /// Like `admit`, but the place counts as no task until it is filled, so it may be held a while.
    pub(crate) fn reserve(&self) -> Result<Place<'_>, Refusal> {
        self.ask_roster()?.hold();
        Ok(self.held_place())
    }

    pub(super) fn held_place(&self) -> Place<'_> {
        self.place(Source::Roster(Grant::Queue))
    }

    #[cold]
    fn ask_roster(&self) -> Result<Grant, Refusal> {
        self.with_roster(|roster, wakers| {
            self.serve_line(roster, wakers);
            if roster.line.is_empty() { self.find_place(roster) } else { Err(Refusal::Full) }
        })
    }

    /// The order of admission: a core thread, else an idle worker or the queue, else an extra thread.
    fn find_place(&self, roster: &mut Roster) -> Result<Grant, Refusal> {
        let signs = roster.signs();
        if signs.closed {
            return Err(Refusal::Closed);
        }
        let none_idle = self.places.free() <= roster.settings.queue_capacity as i64;
        let thread_first = signs.below_core || (signs.eager && none_idle);
        let grant = match thread_first.then(|| self.start_thread_for_task(roster)) {
            Some(Ok(desk)) => Grant::Thread(desk),
            Some(Err(error)) if roster.threads == 0 => return Err(Refusal::NoThread(error.kind())),
            _ if self.places.take_leaving(0, signs) => {
                roster.taken_otherwise += 1;
                Grant::Queue
            }
            None if signs.can_grow => {
                Grant::Thread(self.start_thread_for_task(roster).map_err(|_| Refusal::Full)?)
            }
            _ => return Err(Refusal::Full),
        };
        self.reserved.fetch_add(1, Relaxed);
        Ok(grant)
    }

    /// Answers waiters, in order, until there is no place for the next.
    pub(super) fn serve_line(&self, roster: &mut Roster, wakers: &mut Wakers) {
        while !roster.line.is_empty() {
            let answer = self.find_place(roster).map(Grant::hold);
            if matches!(answer, Err(Refusal::Full)) {
                return;
            }
            if let Some((turn, waker)) = roster.line.pop_first() {
                roster.answers.insert(turn, answer);
                wakers.extend(waker);
            }
        }
    }

    /// Changes the roster, then posts the signs, and wakes the wakers with the lock released.
    pub(super) fn with_roster<T>(&self, change: impl FnOnce(&mut Roster, &mut Wakers) -> T) -> T {
        let mut wakers = Wakers::new();
        let mut roster = lock(&self.roster);
        let result = change(&mut roster, &mut wakers);
        self.sizes.threads.store(roster.threads, Relaxed);
        self.places.post(roster.signs());
        drop(roster);
        wakers.into_iter().for_each(wake);
        result
    }

    /// Frees one place, and returns the new count of granted places.
    #[inline(always)]
    pub(super) fn free_place(&self) -> Word {
        let granted = self.places.grant(1);
        if granted.signs().line {
            self.serve_line_now();
        }
        self.lobby.offer(granted.count());
        granted
    }

    #[cold]
    fn serve_line_now(&self) {
        self.with_roster(|roster, wakers| self.serve_line(roster, wakers));
    }

    /// Frees a place whose task no worker will run. One may have been staying up for that task.
    pub(super) fn free_unused_place(&self) {
        let signs = self.free_place().signs();
        if signs.closed || signs.surplus {
            self.idle.wake_one();
        }
    }

    #[inline(always)]
    pub(super) fn place(&self, source: Source) -> Place<'_> {
        Place { executor: self, source }
    }

    #[inline(always)]
    fn enqueue<W: Work>(&self, work: W, stamp: Stamp) {
        let stamp = self.expiry.stamp(stamp);
        let swelled = if Task::fits::<W>() {
            self.queue.push(stamp, || erase(work))
        } else {
            // This may allocate, which the queue must not wait for.
            let task = erase(work);
            self.queue.push(stamp, || task)
        };
        if swelled {
            self.plan_sweep();
        } else if self.expiry.awaits_a_task() {
            self.ensure_sweep();
        }
        self.idle.announce_task();
    }
}

impl Place<'_> {
    /// Hands over a submitted task.
    #[inline(always)]
    pub(crate) fn fill(self, work: impl Work) {
        if let Source::Ticket(ticket) = self.source {
            let executor = self.executor;
            std::mem::forget(self);
            executor.enqueue(work, executor.sampler.stamp(ticket));
        } else {
            self.fill_counting(work, Count::Accepted);
        }
    }

    /// Hands over a task and counts it. Not for a place from [`Executor::admit`].
    #[inline(never)]
    pub(crate) fn fill_counting(mut self, work: impl Work, count: Count) {
        let executor = self.executor;
        let ticket = executor.tally.add(count, 1);
        let Source::Roster(grant) = std::mem::replace(&mut self.source, Source::Spent) else {
            return executor.enqueue(work, executor.eviction_sampler.stamp(ticket));
        };
        let stamp = Stamp::exact(now());
        match grant {
            Grant::Queue => executor.enqueue(work, stamp),
            Grant::Thread(desk) => desk.brief(Some(Entry { task: erase(work), stamp })),
        }
        executor.reserved.fetch_sub(1, Relaxed);
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let executor = self.executor;
        match &self.source {
            Source::Spent => return,
            Source::Ticket(_) => lock(&executor.roster).taken_otherwise += 1,
            Source::Roster(_) => _ = executor.reserved.fetch_sub(1, Relaxed),
            Source::Eviction => {}
        }
        if let Source::Roster(Grant::Thread(desk)) = &self.source {
            desk.brief(None);
        }
        executor.free_unused_place();
    }
}
