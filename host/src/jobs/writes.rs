//! What waits for the store's thread, and how that thread answers.
//!
//! Jobs that wait here take memory, so their size is counted until they have been written, whether or
//! not their caller is still there. Nothing is ever dropped to stay under the limit. Instead each
//! dispatch first calls [`WriteQueue::wait_for_room`].

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use brimful_core::store::{Lease, NewJob, Rest, StoreErrorKind};
use brimful_core::{JobId, StoreError};

use crate::error::Cause;
use crate::util::clock::Nanos;
use crate::util::poison::lock;
use crate::wait::{Latch, Mode, after};

/// How long the store has for one call, and a caller's job has to get into one.
pub(super) const STORE_TIMEOUT: Duration = Duration::from_secs(5);
/// How much memory jobs may take while they wait to be written, before new ones have to wait.
const BUFFER_BYTES: usize = 64 << 20;
/// Roughly the most that one exchange inserts, of callers' jobs and of accepted ones.
const BATCH_BYTES: usize = 4 << 20;

/// What became of a caller's job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Inserted {
    Stored(JobId),
    /// This other job holds its unique key.
    Duplicate(JobId),
}

/// A job to insert.
pub(super) struct Insert {
    pub(super) job: NewJob,
    pub(super) owner: Owner,
}

/// Who is responsible for a job until it is stored.
pub(super) enum Owner {
    /// A caller, who gets it back if it cannot be.
    Caller(Arc<Reply>),
    /// The pool, which has accepted it and must keep trying.
    Pool(Option<Arc<Flush>>),
}

/// The answer that a caller waits for.
pub(super) struct Reply {
    pub(super) asked_at: Instant,
    /// The job comes back for its caller to free: the store's thread is the busier of the two.
    answer: OnceLock<(Result<Inserted, Cause>, NewJob)>,
    sent: Latch,
}

impl Reply {
    pub(super) fn send(&self, job: NewJob, result: Result<Inserted, Cause>) {
        let _ = self.answer.set((result, job));
        self.sent.set();
    }
}

/// Sets a latch when it is dropped. The writes that somebody waits for each hold a share of it.
pub(super) struct Flush(pub(super) Arc<Latch>);

impl Drop for Flush {
    fn drop(&mut self) {
        self.0.set();
    }
}

/// How a claim ends.
pub(super) enum ClaimEnd {
    Succeeded,
    Rests(Rest),
    /// The job goes back to its place, as if it had not been claimed.
    Released,
}

/// Something for the store's thread to know, other than a job to insert.
pub(super) enum Event {
    /// A claim has ended, after its handler ran for this long if it ran at all.
    Ended(Lease, ClaimEnd, Option<Nanos>),
    /// A worker waits for this claim's start to be committed.
    Starting(Lease, Arc<Latch>),
    /// Somebody waits until the store has nothing more for this pool.
    AwaitingIdle(Arc<Latch>),
    /// The time for a shutdown has run out, so the jobs that are still running must be stored.
    OutOfTime(Flush),
}

#[derive(Default)]
struct State {
    /// The jobs of callers.
    requests: VecDeque<Insert>,
    /// The jobs of the pool.
    accepted: VecDeque<Insert>,
    /// The size of both, with the jobs that the store's thread has taken and not finished with.
    bytes: usize,
    /// The number of the pool's jobs, whether they are here or have been taken.
    unsaved: usize,
    /// There while the buffer is full, and set when it no longer is.
    room: Option<Arc<Latch>>,
    events: Vec<Event>,
    /// Set while the store is known to be failing, so that callers do not wait to learn it.
    outage: Option<StoreError>,
    is_closed: bool,
}

/// How much of the buffer some jobs take.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    bytes: usize,
    unsaved: usize,
}

impl Usage {
    pub(super) fn of(inserts: &[Insert]) -> Self {
        let accepted = inserts.iter().filter(|insert| matches!(insert.owner, Owner::Pool(_)));
        Self { bytes: inserts.iter().map(footprint).sum(), unsaved: accepted.count() }
    }
}

pub(super) struct WriteQueue {
    state: Mutex<State>,
    /// A copy of whether `room` is there, so that a dispatch that has room takes no lock.
    is_full: AtomicBool,
    store_thread: Thread,
}

/// For callers and workers.
impl WriteQueue {
    pub(super) fn new(store_thread: Thread) -> Self {
        Self { state: Mutex::default(), is_full: false.into(), store_thread }
    }

    pub(super) fn wake_store_thread(&self) {
        self.store_thread.unpark();
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    /// Waits until the buffer is under its limit, unless the store is failing or takes too long.
    pub(super) async fn wait_for_room(&self, mode: Mode) -> Result<(), Cause> {
        let mut deadline = None;
        while self.is_full() {
            let room = {
                let state = lock(&self.state);
                match (&state.room, &state.outage) {
                    (None, _) => break,
                    (Some(_), Some(error)) => return Err(Cause::Store(error.clone())),
                    (Some(room), None) => Arc::clone(room),
                }
            };
            if !room.wait(mode, *deadline.get_or_insert_with(|| after(STORE_TIMEOUT))).await {
                let why =
                    "too many jobs are waiting to be saved; check that it is healthy and not full";
                return Err(Cause::Store(StoreError::new(StoreErrorKind::Unavailable, why)));
            }
        }
        Ok(())
    }

    /// Stores a caller's job. `Ok` means committed and synced.
    pub(super) async fn store(&self, job: NewJob, mode: Mode) -> Result<Inserted, Cause> {
        let (answer, sent) = Default::default();
        let reply = Arc::new(Reply { asked_at: Instant::now(), answer, sent });
        let insert = Insert { job, owner: Owner::Caller(Arc::clone(&reply)) };
        self.post(|state| match &state.outage {
            _ if state.is_closed => Err(Cause::ShutDown),
            Some(error) => Err(Cause::Store(error.clone())),
            None => {
                self.count_in(state, &insert);
                state.requests.push_back(insert);
                Ok(())
            }
        })?;
        reply.sent.wait(mode, None).await;
        reply.answer.wait().0.clone()
    }

    /// Leaves an accepted job to be saved. It returns `false` if the store has closed.
    pub(super) fn save(&self, job: NewJob) -> bool {
        let insert = Insert { job, owner: Owner::Pool(None) };
        self.post(|state| {
            if !state.is_closed {
                self.count_in(state, &insert);
                state.accepted.push_back(insert);
            }
            !state.is_closed
        })
    }

    /// Returns `false` if the store has closed.
    pub(super) fn report(&self, event: Event) -> bool {
        // An event that is refused is dropped outside the lock, since that can wake a waker.
        let refused = self.post(|state| {
            if state.is_closed {
                return Some(event);
            }
            state.events.push(event);
            None
        });
        refused.is_none()
    }

    /// How many accepted jobs have yet to reach the store.
    pub(super) fn unsaved(&self) -> usize {
        lock(&self.state).unsaved
    }

    fn post<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut lock(&self.state));
        self.wake_store_thread();
        result
    }

    fn count_in(&self, state: &mut State, insert: &Insert) {
        let usage = Usage::of(std::slice::from_ref(insert));
        state.bytes += usage.bytes;
        state.unsaved += usage.unsaved;
        if state.bytes > BUFFER_BYTES && state.room.is_none() {
            state.room = Some(Arc::default());
            self.is_full.store(true, Relaxed);
        }
    }
}

/// For the store's thread.
impl WriteQueue {
    pub(super) fn take_events(&self) -> Vec<Event> {
        std::mem::take(&mut lock(&self.state).events)
    }

    pub(super) fn has_requests(&self) -> bool {
        !lock(&self.state).requests.is_empty()
    }

    /// A batch of callers' jobs. They count until they are passed to [`finish`](Self::finish).
    pub(super) fn take_requests(&self) -> Vec<Insert> {
        take_batch(&mut lock(&self.state).requests)
    }

    /// A batch of accepted jobs, likewise.
    pub(super) fn take_accepted(&self) -> Vec<Insert> {
        take_batch(&mut lock(&self.state).accepted)
    }

    /// Counts an accepted job that is still being encoded, until it is passed to `finish`.
    pub(super) fn expect_job(&self) -> Usage {
        let (mut state, usage) =
            (lock(&self.state), Usage { bytes: size_of::<Insert>(), unsaved: 1 });
        state.bytes += usage.bytes;
        state.unsaved += usage.unsaved;
        usage
    }

    /// Stops counting jobs that were taken, and puts `ahead` at the front of the accepted jobs.
    pub(super) fn finish(&self, taken: Usage, ahead: Vec<Insert>) {
        let mut state = lock(&self.state);
        state.bytes -= taken.bytes;
        state.unsaved -= taken.unsaved;
        for insert in ahead.into_iter().rev() {
            self.count_in(&mut state, &insert);
            state.accepted.push_front(insert);
        }
        let has_room = state.bytes <= BUFFER_BYTES;
        if let Some(room) = state.room.take_if(|_| has_room) {
            self.is_full.store(false, Relaxed);
            drop(state);
            room.set();
        }
    }

    pub(super) fn set_outage(&self, outage: Option<StoreError>) {
        lock(&self.state).outage = outage;
    }

    /// Takes nothing more, if nothing is waiting. Returns whether it closed.
    pub(super) fn close_if_empty(&self) -> bool {
        let mut state = lock(&self.state);
        state.is_closed = state.bytes == 0 && state.events.is_empty();
        state.is_closed
    }
}

fn footprint(Insert { job, .. }: &Insert) -> usize {
    let texts = [&job.rest.error, &job.label, &job.tenant, &job.unique_key];
    let texts: usize = texts.into_iter().flatten().map(String::len).sum();
    size_of::<Insert>() + job.payload.capacity() + texts
}

fn take_batch(waiting: &mut VecDeque<Insert>) -> Vec<Insert> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while let Some(insert) = waiting.pop_front_if(|_| bytes < BATCH_BYTES) {
        bytes += footprint(&insert);
        batch.push(insert);
    }
    if waiting.is_empty() {
        waiting.shrink_to(1024);
    }
    batch
}
