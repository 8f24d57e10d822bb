//! What a thread that is not a worker can hold of a pool, and so must not wait for.

use std::cell::RefCell;
use std::marker::PhantomData;

use super::Executor;
use super::threads::current;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Held {
    /// It is in the body of a scope, so the pool cannot end.
    Scope,
    /// It runs a task as its caller, which counts against a cap that queued tasks may be waiting for.
    Cap,
}

// With the address of the executor, innermost last.
thread_local!(static HELD: RefCell<Vec<(usize, Held)>> = const { RefCell::new(Vec::new()) });

/// Notes what this thread holds, until it is dropped.
pub(super) struct Holding(PhantomData<*const ()>);

impl Holding {
    pub(super) fn begin(executor: &Executor, what: Held) -> Self {
        let _ = HELD.try_with(|held| held.borrow_mut().push((executor.address(), what)));
        Self(PhantomData)
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        let _ = HELD.try_with(|held| held.borrow_mut().pop());
    }
}

pub(super) fn this_thread_holds(executor: &Executor, what: Held) -> bool {
    HELD.try_with(|held| held.borrow().contains(&(executor.address(), what))).unwrap_or(false)
}

/// All that a thread is to any pool, for another thread that carries on in its stead.
pub(super) struct Roles {
    held: Vec<(usize, Held)>,
    owner: (usize, bool),
}

impl Roles {
    pub(super) fn of_this_thread() -> Self {
        Self {
            held: HELD.try_with(|held| held.borrow().clone()).unwrap_or_default(),
            owner: current::owner(),
        }
    }

    pub(super) fn adopt(self) {
        HELD.set(self.held);
        current::belong_to(self.owner.0, self.owner.1);
    }
}

/// Keeps a pool taking the tasks of an open scope, even once it has been shut down.
pub(crate) struct ScopeHold<'a> {
    executor: &'a Executor,
    _holding: Holding,
}

impl<'a> ScopeHold<'a> {
    /// `None` if the pool is shut down, unless the scope is part of work that is still finishing.
    pub(crate) fn take(executor: &'a Executor) -> Option<Self> {
        if executor.is_forked() {
            return None;
        }
        let is_nested = executor.is_own_worker() || executor.has_scope_on_this_thread();
        let mut state = executor.lock_without_settling();
        if state.is_winding_down() || (state.is_closed() && !is_nested) {
            return None;
        }
        state.open_scopes += 1;
        drop(state);
        Some(Self { executor, _holding: Holding::begin(executor, Held::Scope) })
    }
}

impl Drop for ScopeHold<'_> {
    fn drop(&mut self) {
        if !self.executor.is_forked() {
            self.executor.lock().open_scopes -= 1;
        }
    }
}
