//! The queued tasks that can expire, in the order that they will.

use std::collections::BTreeSet;

use crate::executor::queue::{Header, TaskId};
use crate::task::{Kind, Task};
use crate::util::clock::{NEVER, Nanos};

pub(super) struct Expiry {
    queue_timeout: Nanos,
    due: BTreeSet<(Nanos, TaskId)>,
}

impl Expiry {
    pub(super) fn new(queue_timeout: Nanos) -> Self {
        Self { queue_timeout, due: BTreeSet::new() }
    }

    pub(super) fn queue_timeout(&self) -> Nanos {
        self.queue_timeout
    }

    pub(super) fn add(&mut self, header: &Header, task: &Task) {
        let at = self.expires_at(header, task);
        if at != NEVER {
            self.due.insert((at, header.id()));
        }
    }

    /// Returns when the task would have expired.
    pub(super) fn remove(&mut self, header: &Header, task: &Task) -> Nanos {
        let at = self.expires_at(header, task);
        if at != NEVER {
            self.due.remove(&(at, header.id()));
        }
        at
    }

    pub(super) fn first(&self) -> Option<(Nanos, TaskId)> {
        self.due.first().copied()
    }

    fn expires_at(&self, header: &Header, task: &Task) -> Nanos {
        let queued_at = header.stamp.time().filter(|_| task.kind() != Kind::Batch);
        queued_at.map_or(NEVER, |at| at.saturating_add(self.queue_timeout)).min(header.deadline)
    }
}
