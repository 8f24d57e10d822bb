//! The changes to claims that wait for the next exchange.
//!
//! They are kept until an exchange has committed them, and sent again after one that fails.

use std::sync::Arc;
use std::time::{Duration, Instant};

use brimful_core::store::{Batch, Lease, Rest, Settlement};

use super::writes::{ClaimEnd, Flush};
use crate::wait::Latch;

/// How long changes wait for a commit that is happening anyway.
const SEND_WITHIN: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Changes {
    settle: Vec<Settlement>,
    release: Vec<Lease>,
    start: Vec<Lease>,
    /// Those who wait for the commit.
    waiters: Vec<Arc<Flush>>,
    send_at: Option<Instant>,
}

impl Changes {
    /// Ends a claim. `fallback` is how the job rests instead, in a store that cannot release it.
    pub(super) fn end(&mut self, lease: Lease, end: ClaimEnd, fallback: Option<Rest>) {
        match (end, fallback) {
            (ClaimEnd::Succeeded, _) => self.settle.push(Settlement::new(lease, None)),
            (ClaimEnd::Rests(rest), _) | (ClaimEnd::Released, Some(rest)) => {
                self.settle.push(Settlement::new(lease, Some(rest)));
            }
            (ClaimEnd::Released, None) => self.release.push(lease),
        }
        self.send_soon();
    }

    pub(super) fn start(&mut self, lease: Lease) {
        self.start.push(lease);
        self.send_soon();
    }

    /// Has the changes so far sent at once, and sets `latch` when they are committed.
    pub(super) fn signal(&mut self, latch: Arc<Latch>) {
        self.hold(Arc::new(Flush(latch)));
    }

    /// Has the changes so far sent at once, and holds `flush` until they are committed.
    pub(super) fn hold(&mut self, flush: Arc<Flush>) {
        self.waiters.push(flush);
        self.send_at = Some(Instant::now());
    }

    fn send_soon(&mut self) {
        self.send_at.get_or_insert_with(|| Instant::now() + SEND_WITHIN);
    }

    /// When they must be sent; `None` if there are none.
    pub(super) fn send_at(&self) -> Option<Instant> {
        self.send_at
    }

    /// Moves the changes into an empty batch, or back out of one that has failed.
    pub(super) fn swap_with(&mut self, batch: &mut Batch) {
        std::mem::swap(&mut self.settle, &mut batch.settle);
        std::mem::swap(&mut self.release, &mut batch.release);
        std::mem::swap(&mut self.start, &mut batch.start);
    }

    /// Notes that the changes that were sent have been committed, and tells those who wait.
    pub(super) fn committed(&mut self) {
        *self = Self::default();
    }
}
