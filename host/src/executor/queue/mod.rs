//! Where tasks wait. Nothing here refuses a task: capacity is [admission](super::admission)'s job.

mod deque;
mod entry;
mod fifo;

pub(super) use deque::{Deque, Numbered};
pub(crate) use entry::TaskId;
pub(super) use entry::{Entry, Header, LaneId, TaskDeque};
pub(super) use fifo::{Fifo, Outgoing, OutgoingGuard};
