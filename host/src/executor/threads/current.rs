//! Which pool, if any, the current thread belongs to.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use brimful_core::JobId;

use super::slot::WorkerSlot;
use crate::util::sync::thread_local;

// The address of the executor whose termination waits for this thread. It has no destructor, so it
// can still be read while the thread's other destructors run.
thread_local!(static OWNER: Cell<usize> = const { Cell::new(0) });
// Whether the thread runs that executor's tasks, as its store's thread does not.
thread_local!(static IS_WORKER: Cell<bool> = const { Cell::new(false) });

std::thread_local!(static SLOT: RefCell<Option<Arc<WorkerSlot>>> = const { RefCell::new(None) });

pub(crate) fn belong_to(executor: usize, is_worker: bool) {
    OWNER.with(|owner| owner.set(executor));
    IS_WORKER.with(|flag| flag.set(is_worker));
}

/// What [`belong_to`] was last given.
pub(crate) fn owner() -> (usize, bool) {
    (OWNER.with(Cell::get), IS_WORKER.with(Cell::get))
}

#[inline]
pub(crate) fn belongs_to(executor: usize) -> bool {
    OWNER.with(Cell::get) == executor
}

#[inline]
pub(crate) fn works_for(executor: usize) -> bool {
    belongs_to(executor) && IS_WORKER.with(Cell::get)
}

pub(crate) fn set_slot(slot: &Arc<WorkerSlot>) {
    SLOT.set(Some(Arc::clone(slot)));
}

/// Tells [`Pool::running`](crate::Pool::running) which job this worker is running.
pub(crate) fn describe_job(kind: &'static str, id: JobId) {
    let _ = SLOT.try_with(|slot| slot.borrow().iter().for_each(|slot| slot.describe_job(kind, id)));
}
