//! Keeps a pool taking the tasks of an open scope, even once it has been shut down.

use std::cell::RefCell;
use std::marker::PhantomData;

use super::Executor;

// The address of the executor of each scope whose body this thread is running.
thread_local!(static OPEN_SCOPES: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) });

/// It stays on the thread that took it.
pub(crate) struct ScopeHold<'a>(&'a Executor, PhantomData<*const ()>);

impl<'a> ScopeHold<'a> {
    /// `None` if the pool is shut down, unless the scope is part of work that is still finishing.
    pub(crate) fn take(executor: &'a Executor) -> Option<Self> {
        if executor.is_forked() {
            return None;
        }
        let is_nested = executor.is_own_worker() || is_held_by_this_thread(executor);
        let mut state = executor.lock_without_settling();
        if state.is_winding_down() || (state.is_closed() && !is_nested) {
            return None;
        }
        state.open_scopes += 1;
        drop(state);
        let _ = OPEN_SCOPES.try_with(|open| open.borrow_mut().push(executor.address()));
        Some(Self(executor, PhantomData))
    }
}

impl Drop for ScopeHold<'_> {
    fn drop(&mut self) {
        let _ = OPEN_SCOPES.try_with(|open| open.borrow_mut().pop());
        let mut pool = self.0.lock();
        pool.open_scopes -= 1;
        self.0.terminate_if_done(pool);
    }
}

/// Whether the pool cannot end until this thread has moved on.
pub(crate) fn is_held_by_this_thread(executor: &Executor) -> bool {
    OPEN_SCOPES.try_with(|open| open.borrow().contains(&executor.address())).unwrap_or(false)
}
