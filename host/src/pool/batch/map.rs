//! An iterator whose items are worked out on the pool.

use std::collections::VecDeque;
use std::fmt;
use std::iter::{Fuse, FusedIterator};
use std::sync::Arc;
use std::time::Duration;

use super::chunk::{Chunk, ChunkTask, Mapper};
use super::spawner::Spawner;
use crate::error::TaskError;
use crate::executor::{TaskId, inline, removal};
use crate::pool::Pool;
use crate::task::cancel::CancelFlag;
use crate::util::clock::{MICROSECOND, Nanos, now};
use crate::wait::backoff::spin_as_caller;
use crate::wait::{Mode, after, drive, until};

/// How long a chunk should take. Waking the consumer for it then costs about 2%.
const CHUNK_TIME: Nanos = 400 * MICROSECOND;
const LARGEST_CHUNK: usize = 1024;
/// Enough that the other threads go on while one is off its core with the oldest chunk.
const CHUNKS_PER_THREAD: usize = 8;
/// An input that takes this long for an item is worth less than the results that are ready.
const SLOW_INPUT: Nanos = 50 * MICROSECOND;

/// A chunk, and where to find its task if that was queued.
type Started<A, T> = (Arc<Chunk<A, T>>, Option<TaskId>);

/// The results of [`Pool::map`] or [`Scope::map`](super::Scope::map), as they are asked for.
///
/// Nothing happens until the first call to `next`. The input is then read on the calling thread, a
/// bounded distance ahead of the results, so it may be endless. Short items go to the pool in chunks
/// of up to 1,024, and each chunk counts as one task in the statistics.
///
/// An item's result is an error if `f` panicked on it, if it had not started by the handle's
/// deadline, or if the pool had stopped. Dropping the map cancels the items that are left.
///
/// ```
/// # let pool = brimful::Pool::builder("example").build()?;
/// let mut sum = 0;
/// for square in pool.map(1..=100, |number| number * number).unordered() {
///     sum += square?;
/// }
/// assert_eq!(sum, 338_350);
/// # Ok::<(), brimful::Error>(())
/// ```
#[must_use = "a map does nothing until its results are asked for"]
pub struct Map<'scope, I: Iterator, F, T> {
    spawner: Spawner<'scope>,
    mapper: Arc<Mapper<F>>,
    input: Fuse<I>,
    has_input: bool,
    /// An item that was too late for the last chunk.
    left_over: Option<I::Item>,
    /// The chunks whose results have not been taken, oldest first.
    window: VecDeque<Started<I::Item, T>>,
    most_chunks: usize,
    /// The task of the newest chunk, if this is a worker and the pool had no room for it.
    unsubmitted: Option<ChunkTask<I::Item, F, T>>,
    results: std::vec::IntoIter<Result<T, TaskError>>,
    is_ordered: bool,
    chunk_size: usize,
    /// For one item, as last measured.
    time_to_read: Nanos,
    time_to_map: Nanos,
    /// Outside a scope, keeps the pool open.
    _pool: Option<Pool>,
}

impl<'scope, I: Iterator, F, T> Map<'scope, I, F, T> {
    pub(super) fn new(spawner: Spawner<'scope>, pool: Option<Pool>, input: I, f: F) -> Self {
        let (threads, queue_capacity) = spawner.batch().sizes();
        let mapper = Mapper {
            f,
            stopped: CancelFlag::default(),
            executor: Arc::clone(spawner.batch().executor()),
            deadline: spawner.batch().request().deadline,
        };
        Self {
            spawner,
            mapper: Arc::new(mapper),
            input: input.fuse(),
            has_input: true,
            left_over: None,
            window: VecDeque::new(),
            unsubmitted: None,
            most_chunks: threads * CHUNKS_PER_THREAD.min(2 + queue_capacity),
            results: Vec::new().into_iter(),
            is_ordered: true,
            chunk_size: 1,
            time_to_read: 0,
            time_to_map: 0,
            _pool: pool,
        }
    }

    /// Gives each result as soon as it is ready, so that one slow item holds up no others.
    pub fn unordered(mut self) -> Self {
        self.is_ordered = false;
        self
    }

    /// The tasks of the chunks that are queued or running, oldest first.
    fn unfinished_tasks(&self) -> impl Iterator<Item = TaskId> {
        self.window.iter().filter_map(|(chunk, id)| id.filter(|_| !chunk.done.is_set()))
    }
}

impl<'scope, I, F, T> Map<'scope, I, F, T>
where
    I: Iterator<Item: Send + 'scope>,
    F: Fn(I::Item) -> T + Send + Sync + 'scope,
    T: Send + 'scope,
{
    /// Gets the next chunk's results, and returns `false` if there are no more.
    fn take_results(&mut self) -> bool {
        let at = loop {
            if let Some(task) = self.unsubmitted.take() {
                self.spawner.run_here(task);
            }
            if self.time_to_read >= SLOW_INPUT
                && let Some(at) = self.wait_for_chunk(Some(self.patience()))
            {
                break at;
            }
            if self.has_input && self.window.len() < self.most_chunks {
                self.start_chunk();
            } else if let Some(at) = self.wait_for_chunk(None) {
                break at;
            } else {
                return false;
            }
        };
        let output = self.window.remove(at).expect("the chunk was found there").0.take_output();
        if let Some(time) = output.time {
            self.time_to_map = time / output.results.len() as u64;
            let fitting = CHUNK_TIME / self.time_to_map.max(self.time_to_read).max(1);
            self.chunk_size = (fitting as usize).clamp(1, (2 * self.chunk_size).min(LARGEST_CHUNK));
        }
        self.results = output.results.into_iter();
        true
    }

    /// How long to wait for a result before reading a slow input again. If reading takes much longer
    /// than mapping, the result would otherwise be kept back until the next item has come.
    fn patience(&self) -> Nanos {
        if self.time_to_read > 8 * self.time_to_map { self.time_to_read / 8 } else { 0 }
    }

    fn start_chunk(&mut self) {
        let began = now();
        let Some(first) = self.left_over.take().or_else(|| self.input.next()) else {
            self.has_input = false;
            return;
        };
        let mut reading = now() - began;
        let chunk = Chunk::new(first, self.chunk_size);
        let task = ChunkTask { chunk: Arc::clone(&chunk), mapper: Arc::clone(&self.mapper) };
        let submitted = self.spawner.submit(task);
        // It joins the window first, so that it is not lost if the input panics.
        self.window.push_back((Arc::clone(&chunk), submitted.as_ref().ok().copied().flatten()));
        self.unsubmitted = submitted.err();

        let (began, mut count) = (now(), 1);
        while count < self.chunk_size && self.left_over.is_none() {
            let Some(item) = self.input.next() else { break };
            self.left_over = chunk.push(item).err();
            count += 1;
        }
        chunk.seal();
        reading += now() - began;
        self.time_to_read = reading / count as u64;
    }

    /// The position of a chunk whose results may be given. `None` if the window is empty, or if none
    /// came within `limit`.
    fn wait_for_chunk(&self, limit: Option<Nanos>) -> Option<usize> {
        let candidates = || self.window.iter().take(if self.is_ordered { 1 } else { usize::MAX });
        let find = || candidates().position(|(chunk, _)| chunk.done.is_set());
        if self.window.is_empty() || limit == Some(0) {
            return find();
        }
        let executor = self.spawner.batch().executor();
        if executor.is_forked() {
            candidates()
                .filter(|(chunk, _)| !chunk.done.is_set())
                .for_each(|(chunk, _)| chunk.give_up());
        }
        if executor.is_own_worker() {
            // Its own oldest chunks first, and while those run elsewhere, its later ones.
            self.unfinished_tasks()
                .take_while(|_| find().is_none())
                .for_each(|id| _ = inline::help_with(executor, id));
        }
        if spin_as_caller(|| find().is_some()) {
            return find();
        }
        let deadline = limit.and_then(|limit| after(Duration::from_nanos(limit)));
        drive(until(Mode::Blocking, deadline, |waker| {
            candidates().position(|(chunk, _)| chunk.done.watch(0, waker))
        }))
    }
}

impl<'scope, I, F, T> Iterator for Map<'scope, I, F, T>
where
    I: Iterator<Item: Send + 'scope>,
    F: Fn(I::Item) -> T + Send + Sync + 'scope,
    T: Send + 'scope,
{
    type Item = Result<T, TaskError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.results.next().or_else(|| self.take_results().then(|| self.results.next())?)
    }
}

impl<'scope, I, F, T> FusedIterator for Map<'scope, I, F, T>
where
    I: Iterator<Item: Send + 'scope>,
    F: Fn(I::Item) -> T + Send + Sync + 'scope,
    T: Send + 'scope,
{
}

impl<I: Iterator, F, T> Drop for Map<'_, I, F, T> {
    fn drop(&mut self) {
        self.mapper.stopped.set();
        let executor = self.spawner.batch().executor();
        if !executor.is_forked() {
            self.unfinished_tasks().for_each(|id| _ = removal::cancel(executor, id));
        }
    }
}

impl<I: Iterator, F, T> fmt::Debug for Map<'_, I, F, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Map").field("ordered", &self.is_ordered).finish_non_exhaustive()
    }
}
