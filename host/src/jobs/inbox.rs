//! What waits for the store's thread, and what that thread reports back.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use brimful_core::StoreError;
use brimful_core::store::{Gauge, NewJob, Settlement};

use crate::config::settings::{Retry, Settings};
use crate::error::Cause;
use crate::util::sync::lock;
use crate::wait::{Latch, Mode};

/// How long the store has for one call, and a caller's job has to get into one.
pub(super) const STORE_TIMEOUT: Duration = Duration::from_secs(5);
/// How much memory accepted jobs may take while they wait to be saved.
const UNSAVED_BYTES: usize = 64 << 20;
/// Roughly the most that one exchange inserts, of callers' jobs and of accepted ones.
const BATCH_BYTES: usize = 4 << 20;

/// A job to insert.
pub(super) struct Insert {
    pub(super) job: NewJob,
    /// The caller who waits to hear. With none, the job was accepted earlier and must not be lost.
    pub(super) reply: Option<Arc<Reply>>,
}

pub(super) struct Reply {
    pub(super) asked_at: Instant,
    result: OnceLock<Result<(), Cause>>,
    /// The job, for its caller to free: the store's thread is the busier, and did not allocate it.
    stored: OnceLock<NewJob>,
    sent: Latch,
}

impl Reply {
    fn new() -> Arc<Self> {
        let (result, stored, sent) = Default::default();
        Arc::new(Self { asked_at: Instant::now(), result, stored, sent })
    }

    pub(super) fn confirm(&self, job: NewJob) {
        let _ = self.stored.set(job);
        self.send(Ok(()));
    }

    pub(super) fn send(&self, result: Result<(), Cause>) {
        let _ = self.result.set(result);
        self.sent.set();
    }
}

#[derive(Default)]
struct Mail {
    requests: VecDeque<Insert>,
    unsaved: VecDeque<Insert>,
    unsaved_bytes: usize,
    /// How many unsaved jobs the store's thread has in hand.
    saving: usize,
    settled: Vec<Settlement>,
    /// Set while the store is known to be out of reach, so that callers do not wait to learn it.
    outage: Option<StoreError>,
    closed: bool,
}

pub(super) struct Inbox {
    mail: Mutex<Mail>,
    engine: Thread,
    pub(super) replays: bool,
    pub(super) terms: Mutex<(Retry, Duration)>,
    pub(super) gauge: Mutex<Option<Gauge>>,
    pub(super) stopped: Latch,
}

impl Inbox {
    pub(super) fn new(engine: Thread, replays: bool, settings: &Settings) -> Self {
        Self {
            mail: Mutex::default(),
            engine,
            replays,
            terms: Mutex::new((settings.retry, settings.lease)),
            gauge: Mutex::default(),
            stopped: Latch::default(),
        }
    }

    pub(super) fn retry(&self) -> Retry {
        lock(&self.terms).0
    }

    pub(super) fn lease(&self) -> Duration {
        lock(&self.terms).1
    }

    /// Has the store's thread look around.
    pub(super) fn ring(&self) {
        self.engine.unpark();
    }

    /// Stores a caller's job. `Ok` means committed and synced.
    pub(super) async fn store(&self, job: NewJob, mode: Mode) -> Result<(), Cause> {
        let reply = Reply::new();
        self.post(|mail| match &mail.outage {
            _ if mail.closed => Err(Cause::ShutDown),
            Some(error) => Err(Cause::Store(error.clone())),
            None => {
                mail.requests.push_back(Insert { job, reply: Some(Arc::clone(&reply)) });
                Ok(())
            }
        })?;
        reply.sent.wait(mode, None).await;
        reply.result.wait().clone()
    }

    /// Leaves an accepted job to be saved, and returns whether there was room for it.
    pub(super) fn save(&self, job: NewJob, within_limit: bool) -> bool {
        self.post(|mail| {
            let bytes = mail.unsaved_bytes + footprint(&job);
            let fits = !mail.closed && (bytes <= UNSAVED_BYTES || !within_limit);
            if fits {
                mail.unsaved_bytes = bytes;
                mail.unsaved.push_back(Insert { job, reply: None });
            }
            fits
        })
    }

    pub(super) fn settle(&self, settlement: Settlement) {
        self.post(|mail| mail.settled.push(settlement));
    }

    fn post<T>(&self, change: impl FnOnce(&mut Mail) -> T) -> T {
        let result = change(&mut lock(&self.mail));
        self.ring();
        result
    }

    pub(super) fn take_settled(&self) -> Vec<Settlement> {
        std::mem::take(&mut lock(&self.mail).settled)
    }

    pub(super) fn has_requests(&self) -> bool {
        !lock(&self.mail).requests.is_empty()
    }

    pub(super) fn take_requests(&self) -> Vec<Insert> {
        take_batch(&mut lock(&self.mail).requests).0
    }

    pub(super) fn take_unsaved(&self) -> Vec<Insert> {
        let mut mail = lock(&self.mail);
        let (batch, bytes) = take_batch(&mut mail.unsaved);
        (mail.unsaved_bytes, mail.saving) = (mail.unsaved_bytes - bytes, batch.len());
        batch
    }

    /// Call once the jobs last taken have been saved, put back or given up.
    pub(super) fn done_saving(&self) {
        lock(&self.mail).saving = 0;
    }

    pub(super) fn unsaved(&self) -> usize {
        let mail = lock(&self.mail);
        mail.unsaved.len() + mail.saving
    }

    pub(super) fn set_outage(&self, outage: Option<StoreError>) {
        lock(&self.mail).outage = outage;
    }

    /// Takes no more mail, if there is none waiting or `anyway`. Returns whether it closed.
    pub(super) fn close(&self, anyway: bool) -> bool {
        let mut mail = lock(&self.mail);
        mail.closed = anyway
            || (mail.requests.is_empty() && mail.unsaved.is_empty() && mail.settled.is_empty());
        mail.closed
    }
}

fn footprint(job: &NewJob) -> usize {
    size_of::<Insert>() + job.payload.capacity() + job.rest.error.as_ref().map_or(0, String::len)
}

fn take_batch(waiting: &mut VecDeque<Insert>) -> (Vec<Insert>, usize) {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while let Some(insert) = waiting.pop_front_if(|_| bytes < BATCH_BYTES) {
        bytes += footprint(&insert.job);
        batch.push(insert);
    }
    if waiting.is_empty() {
        waiting.shrink_to(1024);
    }
    (batch, bytes)
}
