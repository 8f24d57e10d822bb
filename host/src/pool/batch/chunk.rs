//! A run of a map's items, which one task works through.
//!
//! A chunk is queued with its first item, and filled afterwards until it is *sealed* or a worker takes
//! what it has. So no item ever waits for an input that has stalled.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use brimful_core::abi::panics::contain;
use crossbeam::utils::CachePadded;

use crate::error::TaskError;
use crate::executor::Executor;
use crate::task::cancel::CancelFlag;
use crate::task::{Ending, Lost, Notice, Notify, Outcome, Work};
use crate::util::clock::{Nanos, has_passed, now};
use crate::util::poison::lock;
use crate::wait::HotMutex;
use crate::wait::Latch;
use crate::wait::backoff::spin;

/// What all of one map's chunks share.
pub(super) struct Mapper<F> {
    pub(super) f: F,
    /// Set when the map is dropped.
    pub(super) stopped: CancelFlag,
    pub(super) executor: Arc<Executor>,
    /// That of the map's handle, or `NEVER`.
    pub(super) deadline: Nanos,
}

pub(super) struct Chunk<A, T> {
    /// `None` once a worker has taken them.
    items: CachePadded<HotMutex<Option<Vec<A>>>>,
    is_sealed: AtomicBool,
    output: Mutex<Output<T>>,
    /// It has its own `Arc`, since it is set only after the task has dropped the chunk, which may
    /// hold borrowed data.
    pub(super) done: Arc<Latch>,
}

pub(super) struct Output<T> {
    pub(super) results: Vec<Result<T, TaskError>>,
    /// How long they took, if they ran.
    pub(super) time: Option<Nanos>,
}

impl Notify for Latch {
    fn notify(&self) {
        self.set();
    }
}

impl<A, T> Chunk<A, T> {
    pub(super) fn new(first: A, size: usize) -> Arc<Self> {
        let mut items = Vec::with_capacity(size);
        items.push(first);
        Arc::new(Self {
            items: HotMutex::new(Some(items)).into(),
            is_sealed: AtomicBool::new(size == 1),
            output: Mutex::new(Output { results: Vec::new(), time: None }),
            done: Arc::default(),
        })
    }

    /// Gives the item back if it is too late for this chunk.
    #[inline(always)]
    pub(super) fn push(&self, item: A) -> Result<(), A> {
        match &mut *self.items.lock() {
            Some(items) => items.push(item),
            None => return Err(item),
        }
        Ok(())
    }

    pub(super) fn seal(&self) {
        self.is_sealed.store(true, Relaxed);
    }

    pub(super) fn take_output(&self) -> Output<T> {
        let mut output = lock(&self.output);
        Output { results: std::mem::take(&mut output.results), time: output.time }
    }

    /// For a forked child, in which no worker will end it. It counts as one item that was cancelled.
    pub(super) fn give_up(&self) {
        *lock(&self.output) = Output { results: vec![Err(TaskError::Cancelled)], time: None };
        self.done.set();
    }

    fn take_items(&self) -> Vec<A> {
        self.items.lock().take().unwrap_or_default()
    }
}

pub(super) struct ChunkTask<A, F, T> {
    pub(super) chunk: Arc<Chunk<A, T>>,
    pub(super) mapper: Arc<Mapper<F>>,
}

impl<A, F, T> ChunkTask<A, F, T> {
    fn end(self, output: Output<T>) -> Notice {
        *lock(&self.chunk.output) = output;
        let notice = Notice::new(self.chunk.done.clone());
        // If the map is gone, these are the last references to results and to the closure.
        let _ = contain(|| drop(self.chunk));
        let _ = contain(|| drop(self.mapper));
        notice
    }
}

impl<A: Send, F: Fn(A) -> T + Send + Sync, T: Send> Work for ChunkTask<A, F, T> {
    fn name() -> &'static str {
        std::any::type_name::<F>()
    }

    fn run(self, ending: &mut Ending) -> Outcome {
        // A fast input fills a chunk in microseconds, which is less than another chunk would cost.
        if !self.chunk.is_sealed.load(Relaxed) {
            spin(|| self.chunk.is_sealed.load(Relaxed));
        }
        // The task has run if its first item has, and has panicked if any has.
        let (items, began, mut outcome) = (self.chunk.take_items(), now(), None);
        let Mapper { f, stopped, executor, deadline } = &*self.mapper;
        let map_one = |item| {
            // None of these reads the clock unless it has been given a moment.
            if stopped.is_set() || executor.is_stopped() {
                outcome.get_or_insert(Outcome::Cancelled);
                return lose(item, Lost::Cancelled);
            }
            if has_passed(*deadline) {
                outcome.get_or_insert(Outcome::Expired);
                return lose(item, Lost::Expired);
            }
            outcome.get_or_insert(Outcome::Completed);
            contain(|| f(item))
                .map_err(TaskError::Panicked)
                .inspect_err(|_| outcome = Some(Outcome::Panicked))
        };
        let results = stopped.run_task(|| items.into_iter().map(map_one).collect());
        ending.was_cancelled = stopped.is_set();
        ending.notice = Some(self.end(Output { results, time: Some(now() - began) }));
        outcome.unwrap_or(Outcome::Completed)
    }

    fn abandon(self, why: Lost) -> Option<Notice> {
        let results = self.chunk.take_items().into_iter().map(|item| lose(item, why)).collect();
        Some(self.end(Output { results, time: None }))
    }
}

#[cold]
fn lose<A, T>(item: A, why: Lost) -> Result<T, TaskError> {
    let _ = contain(|| drop(item));
    Err(why.into())
}
