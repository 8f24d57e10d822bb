//! Starting the pool's threads, and seeing them off. A thread adds its place only once it has started.

use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use brimful_core::abi::panics::contain;

use super::Executor;
use super::roster::{Desk, Member, Roster};
use super::worker::Worker;
use crate::util::sync::{thread, thread_local};
use crate::wait::timer;

// The address of the executor that this thread works for.
thread_local!(static EMPLOYER: Cell<usize> = const { Cell::new(0) });

/// What each thread runs first and last.
#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub(crate) on_start: Option<Arc<dyn Fn() + Send + Sync>>,
    pub(crate) on_stop: Option<Arc<dyn Fn() + Send + Sync>>,
}

impl Executor {
    /// Whether this thread is one that the pool's termination waits for.
    #[inline]
    pub(crate) fn is_own_thread(&self) -> bool {
        EMPLOYER.with(Cell::get) == std::ptr::from_ref(self).addr()
    }

    /// Whether this thread may wait for the pool to terminate.
    pub(crate) fn may_be_awaited(&self) -> bool {
        !self.is_own_thread() && !timer::is_current_thread()
    }

    /// Marks this thread as one that the pool's termination waits for.
    pub(crate) fn adopt_this_thread(&self) {
        EMPLOYER.with(|employer| employer.set(std::ptr::from_ref(self).addr()));
    }

    /// Starts a thread whose place is taken from the start. It waits to be briefed.
    pub(super) fn start_thread_for_task(&self, roster: &mut Roster) -> io::Result<Arc<Desk>> {
        let executor = self.me.upgrade().expect("the caller holds the executor");
        let (number, desk) = (roster.threads_started + 1, Arc::new(Desk::default()));
        let mut builder =
            thread::Builder::new().name(format!("{}{number}", roster.settings.thread_prefix));
        if let Some(bytes) = roster.settings.stack_size {
            builder = builder.stack_size(bytes);
        }
        let own_desk = Arc::clone(&desk);
        let thread = builder.spawn(move || executor.employ(&own_desk, number))?;
        roster.members.insert(number, Member { desk: Arc::clone(&desk), thread });
        roster.threads_started = number;
        roster.threads += 1;
        roster.peak_threads = roster.peak_threads.max(roster.threads);
        Ok(desk)
    }

    /// Starts a thread that goes straight to the queue.
    pub(super) fn start_free_thread(&self, roster: &mut Roster) -> io::Result<()> {
        self.start_thread_for_task(roster)?.brief(None);
        self.places.grant(1);
        Ok(())
    }

    /// A thread's whole life.
    fn employ(&self, desk: &Desk, number: u64) {
        self.adopt_this_thread();
        let _ = contain(|| self.hooks.on_start.as_ref().map(|hook| hook()));
        Worker::new(self, desk).work();
        // If the pool is closing, the next idle worker may be free to leave now.
        if self.is_closed() {
            self.idle.wake_one();
        }
        let _ = contain(|| self.hooks.on_stop.as_ref().map(|hook| hook()));
        self.depart(number);
    }

    /// A thread's last step.
    fn depart(&self, number: u64) {
        let last = self.with_roster(|roster, _| {
            let me = roster.members.remove(&number).expect("a thread departs once");
            roster.completed_by_departed += me.desk.completed.load(Relaxed);
            me.desk.hand_in_times(&self.tally);
            if !roster.closed {
                roster.departed.clear();
            }
            roster.departed.push(me.thread);
            roster.closed && roster.members.is_empty()
        });
        if last {
            self.terminate();
        }
    }
}
