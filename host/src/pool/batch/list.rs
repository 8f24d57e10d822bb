//! The tasks that the pool's own workers spawned while it was full. They could not wait for room,
//! since the room was theirs to make.
//!
//! The list empties from both ends. A worker that ends one of the scope's tasks goes on with the
//! newest. And while it has tasks, the list waits in line for room like any caller, and gives each
//! place that it gets to the oldest, so none of them waits while a thread is idle.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Wake, Waker};

use crossbeam::utils::CachePadded;

use super::shared::{Batch, Listed};
use crate::executor::{Permit, PermitWait, Refusal};
use crate::task::{Task, Work};
use crate::wait::HotMutex;

#[derive(Default)]
pub(super) struct List {
    state: CachePadded<HotMutex<State>>,
    /// A copy of [`State::wants_room`], which seldom changes. Only speed depends on it.
    is_in_use: CachePadded<AtomicBool>,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Task>,
    /// Whether it is in line for room, or some thread is about to put it there.
    wants_room: bool,
    in_line: Option<PermitWait>,
}

impl List {
    #[inline]
    pub(super) fn may_have_tasks(&self) -> bool {
        self.is_in_use.load(Relaxed)
    }

    #[inline]
    pub(super) fn push(&self, batch: &Arc<Batch>, task: Task) {
        let mut state = self.state.lock();
        if state.tasks.is_empty() {
            batch.tasks.add_one();
        }
        state.tasks.push_back(task);
        let is_first = !state.wants_room;
        if is_first {
            self.set_wants_room(&mut state, true);
        }
        drop(state);
        batch.tasks.announce_task();
        if is_first {
            self.move_to_pool(batch, None);
        }
    }

    /// Whoever takes a task must be counted in the batch's tasks by the time that `take` returns,
    /// since an empty list no longer is.
    #[inline]
    pub(super) fn pop_newest<T>(&self, batch: &Batch, take: impl FnOnce(Task) -> T) -> Option<T> {
        self.pop(batch, VecDeque::pop_back, take)
    }

    #[inline]
    fn pop<T>(
        &self,
        batch: &Batch,
        end: fn(&mut VecDeque<Task>) -> Option<Task>,
        take: impl FnOnce(Task) -> T,
    ) -> Option<T> {
        let mut state = self.state.lock();
        let taken = take(end(&mut state.tasks)?);
        if state.tasks.is_empty() {
            batch.tasks.finish_one();
        }
        Some(taken)
    }

    /// Moves tasks to the pool while it has room, and then puts the list in line for more. One thread
    /// calls it at a time: the one that set `wants_room`, or that took `in_line`.
    #[cold]
    fn move_to_pool(&self, batch: &Arc<Batch>, mut answer: Option<Result<Permit, Refusal>>) {
        let waker = Waker::from(Arc::clone(batch));
        loop {
            if let Some(answer) = answer.take()
                && let Some(member) =
                    self.pop(batch, VecDeque::pop_front, |task| batch.enrol(Listed(task)))
            {
                match answer {
                    Ok(permit) => _ = permit.fill(Task::new(member)),
                    Err(refusal) => drop(member.abandon(batch.count_refusal(refusal))),
                }
                batch.tasks.announce_task();
            }
            // Declared first, so that it leaves the line only after the list is unlocked.
            let mut wait = PermitWait::in_background(batch.executor(), &batch.request());
            let mut state = self.state.lock();
            if state.tasks.is_empty() {
                return self.set_wants_room(&mut state, false);
            }
            answer = wait.poll(&waker);
            if answer.is_none() {
                state.in_line = Some(wait);
                return;
            }
        }
    }

    /// Call once the batch has ended. The line holds the batch, which would otherwise live on.
    pub(super) fn stop_waiting_for_room(&self) {
        let in_line = self.state.lock().in_line.take();
        drop(in_line);
    }

    fn set_wants_room(&self, state: &mut State, wants_room: bool) {
        state.wants_room = wants_room;
        self.is_in_use.store(wants_room, Relaxed);
    }
}

thread_local! {
    /// While this thread serves one list's turn, the lists whose turns have come meanwhile.
    static DUE: RefCell<Option<VecDeque<Arc<Batch>>>> = const { RefCell::new(None) };
}

/// The list's turn in the line has come. One with no use for its place passes that to the next, and
/// there may be as many as scopes are nested deep, so they are served in a loop and not by recursion.
impl Wake for Batch {
    fn wake(self: Arc<Self>) {
        let add = |due: &RefCell<Option<VecDeque<_>>>| {
            let mut due = due.borrow_mut();
            let is_outermost = due.is_none();
            due.get_or_insert_default().push_back(Arc::clone(&self));
            is_outermost
        };
        match DUE.try_with(add) {
            Ok(true) => {
                while let Some(batch) = DUE.with_borrow_mut(|due| due.as_mut()?.pop_front()) {
                    take_turn(&batch);
                }
                DUE.set(None);
            }
            Ok(false) => {}
            // The thread is ending.
            Err(_) => take_turn(&self),
        }
    }
}

fn take_turn(batch: &Arc<Batch>) {
    let Some(mut wait) = batch.list.state.lock().in_line.take() else { return };
    batch.list.move_to_pool(batch, wait.poll(Waker::noop()));
}
