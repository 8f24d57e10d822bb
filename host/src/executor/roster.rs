//! All that changes under the pool's lock.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::Waker;
use std::time::Instant;

use super::places::Signs;
use super::queue::Entry;
use crate::config::settings::{Growth, Settings};
use crate::stats::{Tally, Timed};
use crate::util::poison;
use crate::util::sync::{Mutex, lock, thread};
use crate::wait::Latch;

/// How many tasks' times a worker keeps to itself.
const MOST_NOTES: usize = 64;

/// Why there is no place for a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Full,
    Closed,
    /// The pool has no thread, and the system would not start one.
    NoThread(io::ErrorKind),
}

/// A place that was found under the lock.
pub(super) enum Grant {
    Queue,
    /// The place of a new thread, which waits for its first task.
    Thread(Arc<Desk>),
}

impl Grant {
    /// Makes it a place in the queue. A thread must not wait for a task that may be long in coming.
    pub(super) fn hold(self) {
        if let Self::Thread(desk) = self {
            desk.brief(None);
        }
    }
}

/// What one worker shares with the rest of the pool.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Desk {
    /// Once the worker has started, only it writes these two.
    pub(super) busy: AtomicBool,
    pub(super) completed: AtomicU64,
    /// Times that are not in the pool's histograms yet. Workers would fight over those.
    times: std::sync::Mutex<Vec<Timed>>,
    /// The first task, or `None` if its submitter gave up. Read once `briefed` is set.
    pub(super) first: Mutex<Option<Entry>>,
    pub(super) briefed: Latch,
}

impl Desk {
    pub(super) fn note_times(&self, timed: Timed, tally: &Tally) {
        let mut times = poison::lock(&self.times);
        let room = MOST_NOTES - times.len();
        times.reserve_exact(room);
        times.push(timed);
        if room == 1 {
            tally.record_times(&mut times);
        }
    }

    pub(super) fn hand_in_times(&self, tally: &Tally) {
        tally.record_times(&mut poison::lock(&self.times));
    }

    /// Gives a new thread its first task, or tells it that none is coming.
    pub(super) fn brief(&self, first: Option<Entry>) {
        self.busy.store(first.is_some(), Relaxed);
        *lock(&self.first) = first;
        self.briefed.set();
    }
}

pub(super) struct Member {
    pub(super) desk: Arc<Desk>,
    pub(super) thread: thread::JoinHandle<()>,
}

/// A waiter's turn: when it began to wait, and a number to break ties.
pub(super) type Turn = (Instant, u64);

pub(super) struct Roster {
    pub(super) settings: Settings,
    pub(super) closed: bool,
    /// The threads that have a place. A thread that is retiring has none, but is still a member.
    pub(super) threads: usize,
    pub(super) peak_threads: usize,
    /// Every thread that has not yet run its stop hook, by its number.
    pub(super) members: BTreeMap<u64, Member>,
    pub(super) threads_started: u64,
    /// The threads that have left since shutdown, and the last one before it.
    pub(super) departed: Vec<thread::JoinHandle<()>>,
    /// Tasks completed by threads that have left.
    pub(super) completed_by_departed: u64,
    /// How much of the count of taken places is not tasks admitted without the lock.
    pub(super) taken_otherwise: u64,
    /// Those who wait for a place, in order.
    pub(super) line: BTreeMap<Turn, Option<Waker>>,
    /// Answers that their waiters have not collected.
    pub(super) answers: BTreeMap<Turn, Result<(), Refusal>>,
    pub(super) turns_given: u64,
    /// How many of those in line are callers, rather than the replay of stored jobs.
    pub(super) callers_in_line: usize,
}

impl Roster {
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            settings,
            closed: false,
            threads: 0,
            peak_threads: 0,
            members: BTreeMap::new(),
            threads_started: 0,
            departed: Vec::new(),
            completed_by_departed: 0,
            taken_otherwise: 0,
            line: BTreeMap::new(),
            answers: BTreeMap::new(),
            turns_given: 0,
            callers_in_line: 0,
        }
    }

    pub(super) fn signs(&self) -> Signs {
        self.signs_with(self.threads)
    }

    /// The signs that would hold with this many threads.
    pub(super) fn signs_with(&self, threads: usize) -> Signs {
        let Settings { core_threads, max_threads, growth, .. } = self.settings;
        Signs {
            closed: self.closed,
            // Even with no core threads, nothing is queued until there is a thread to run it.
            below_core: threads < core_threads.max(1),
            eager: threads < max_threads && growth == Growth::ThreadsFirst,
            can_grow: threads < max_threads,
            line: !self.line.is_empty(),
            surplus: threads > max_threads,
        }
    }

    /// Whether an idle thread retires once `keep_alive` has passed.
    pub(super) fn lets_threads_expire(&self) -> bool {
        self.settings.retire_core_threads || self.threads > self.settings.core_threads
    }
}
