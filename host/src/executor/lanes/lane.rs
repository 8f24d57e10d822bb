//! The tasks of one tenant under one label.

use super::estimate::{Pressure, RunTime};
use crate::executor::queue::{Numbered, TaskDeque};
use crate::util::clock::Nanos;

/// Thread time in nanoseconds, counted so that whoever has the least goes next.
pub(super) type VirtualTime = i128;

pub(super) struct Lane {
    pub(super) label: u16,
    pub(super) tasks: TaskDeque,
    /// How many permits there are for places in its queue.
    pub(super) reserved: usize,
    pub(super) used: VirtualTime,
    /// Set while it has a task that its tenant's cap would let start.
    pub(super) turn: Option<Turn>,
    /// `None` until one of its own tasks has ended.
    pub(super) run_time: Option<RunTime>,
    pub(super) pressure: Pressure,
    /// The thread time that its queue stands for, as last added to its label's total.
    pub(super) work: Nanos,
}

/// A lane's `used` when it was given a turn, and a number that puts equals in order of arrival.
pub(super) type TurnKey = (VirtualTime, u64);

impl Numbered for TurnKey {
    fn number(&self) -> u64 {
        self.1
    }
}

/// Where a lane stands in its label's order.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub(super) key: TurnKey,
    /// For a newcomer, the thread time expected of its first task.
    pub(super) newcomer_work: Option<Nanos>,
}

impl Lane {
    pub(super) fn new(label: u16) -> Self {
        Self {
            label,
            tasks: TaskDeque::default(),
            reserved: 0,
            used: VirtualTime::MIN,
            turn: None,
            run_time: None,
            pressure: Pressure::NONE,
            work: 0,
        }
    }

    /// How many of the queue's places it has.
    pub(super) fn places(&self) -> usize {
        self.tasks.len() + self.reserved
    }
}

/// How many tasks of a label or tenant may run, and how many do.
#[derive(Clone, Copy, Default)]
pub(super) struct Running {
    pub(super) count: usize,
    /// Permits that were given because their task could start at once.
    pub(super) promised: usize,
    pub(super) last_started_at: Nanos,
}

impl Running {
    pub(super) fn is_below(&self, cap: Option<usize>) -> bool {
        cap.is_none_or(|cap| self.count < cap)
    }

    /// Whether a newcomer could start, after those that have been promised to.
    pub(super) fn has_room(&self, cap: Option<usize>) -> bool {
        cap.is_none_or(|cap| self.count + self.promised < cap)
    }
}
