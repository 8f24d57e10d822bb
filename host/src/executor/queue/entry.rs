//! A queued task, and what the pool knows about it.

use super::deque::{Deque, Numbered};
use crate::stats::Stamp;
use crate::task::Task;
use crate::util::clock::{NEVER, Nanos};

/// A lane, by the positions of its tenant and its label's table. It means that lane for as long as
/// the lane has a task, a permit or a waiter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(2))]
pub(crate) struct LaneId {
    pub(crate) tenant: u32,
    pub(crate) label: u16,
}

impl LaneId {
    /// The lane of tasks with no tenant and no label table, which always exists.
    pub(crate) const PLAIN: Self = Self { tenant: 0, label: 0 };
}

/// Finds a task in the queue of the executor that took it. Once the task has left, it finds nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TaskId {
    pub(crate) number: u64,
    pub(crate) lane: LaneId,
}

#[derive(Clone, Copy)]
pub(crate) struct Header {
    /// From 1, in order of admission.
    pub(crate) number: u64,
    pub(crate) stamp: Stamp,
    pub(crate) deadline: Nanos,
    pub(crate) lane: LaneId,
    /// The [number](crate::executor::Label) of the label that it came under, with a table or not.
    pub(crate) label: u16,
}

impl Header {
    #[inline(always)]
    pub(crate) fn plain(number: u64) -> Self {
        Self { number, stamp: Stamp::NONE, deadline: NEVER, lane: LaneId::PLAIN, label: 0 }
    }

    #[inline(always)]
    pub(crate) fn id(&self) -> TaskId {
        TaskId { number: self.number, lane: self.lane }
    }
}

impl Numbered for Header {
    #[inline(always)]
    fn number(&self) -> u64 {
        self.number
    }
}

pub(crate) type Entry = (Header, Task);
pub(crate) type TaskDeque = Deque<Header, Task>;
