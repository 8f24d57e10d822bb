//! The lanes of one label, and the order in which they take turns.
//!
//! The lane that has used the least thread time goes next. The label's `clock` is the level that
//! its lanes have reached. A lane that is below it when it gets a task is a *newcomer*, and is
//! raised to it, so being idle earns no credit.
//!
//! Serving a newcomer moves the clock on by the newcomer's share, though never past a lane that is
//! waiting. Otherwise an endless stream of newcomers would starve the lanes that have a backlog.

use std::collections::BTreeMap;

use super::estimate::{Pressure, RunTime};
use super::lane::{Lane, Running, Turn, TurnKey, VirtualTime};
use crate::config::settings::LabelSettings;
use crate::executor::queue::{Deque, Numbered};
use crate::stats::LabelStats;
use crate::util::clock::Nanos;

/// How many newcomers a label keeps room for when it is not using it.
const KEPT_ROOM: usize = 64;

pub(super) struct LabelLanes {
    /// Empty at position 0, which has the tasks whose label has no table.
    pub(super) name: String,
    /// `None` at position 0, and once a reload has removed the table.
    pub(super) table: Option<LabelSettings>,
    pub(super) running: Running,
    /// The thread time that it has used, over its weight.
    pub(super) used: VirtualTime,
    /// Whether it had a task that could start, when labels were last compared.
    pub(super) was_ready: bool,
    pub(super) run_time: RunTime,
    pub(super) stats: LabelStats,

    /// How many of the queue's places its lanes have, how many lanes that is, and how much work.
    pub(super) places: usize,
    pub(super) busy_lanes: usize,
    pub(super) work: Nanos,
    /// The tenant whose lane had the most work when it last changed.
    pub(super) heaviest: u32,

    pub(super) clock: VirtualTime,
    /// The lanes that have a turn, as their tenants' positions. Newcomers are at the level of the
    /// clock, which only rises, so they come in order.
    newcomers: Deque<TurnKey, u32>,
    others: BTreeMap<TurnKey, u32>,
    turns_given: u64,
    pub(super) newcomer_work: Nanos,
    pub(super) newcomer_pressure: Pressure,
}

impl LabelLanes {
    pub(super) fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            table: None,
            running: Running::default(),
            used: 0,
            was_ready: false,
            run_time: RunTime::default(),
            stats: LabelStats::default(),
            places: 0,
            busy_lanes: 0,
            work: 0,
            heaviest: 0,
            clock: 0,
            newcomers: Deque::default(),
            others: BTreeMap::new(),
            turns_given: 0,
            newcomer_work: 0,
            newcomer_pressure: Pressure::NONE,
        }
    }

    pub(super) fn weight(&self) -> u32 {
        self.table.map_or(1, |table| table.weight)
    }

    pub(super) fn cap(&self) -> Option<usize> {
        self.table?.max_running
    }

    /// Whether one of its tasks may start.
    pub(super) fn is_ready(&self) -> bool {
        self.waiting_lanes() > 0 && self.running.is_below(self.cap())
    }

    pub(super) fn waiting_lanes(&self) -> usize {
        self.newcomers.len() + self.others.len()
    }

    pub(super) fn run_time_of(&self, lane: &Lane) -> RunTime {
        lane.run_time.unwrap_or(self.run_time)
    }

    /// Adds thread time to the label and one of its lanes, or with a negative time gives some back.
    pub(super) fn charge(&mut self, lane: &mut Lane, time: i64) {
        /// Keeps the division by any weight exact to one part in a hundred thousand.
        const SCALE: u32 = 1 << 30;
        lane.used += VirtualTime::from(time);
        self.used += VirtualTime::from(time) * VirtualTime::from(SCALE / self.weight());
    }

    /// Gives a turn to a lane that had none.
    #[inline]
    pub(super) fn enter(&mut self, tenant: u32, lane: &mut Lane, now: Nanos) {
        let is_newcomer = lane.used <= self.clock;
        lane.used = lane.used.max(self.clock);
        let newcomer_work = is_newcomer.then(|| self.run_time_of(lane).typical());
        self.give_turn(tenant, lane, newcomer_work);
        self.newcomer_pressure.observe(self.newcomers.is_empty(), now);
    }

    /// Gives another turn, by what it has now used, to a lane that has not been idle.
    pub(super) fn reenter(&mut self, tenant: u32, lane: &mut Lane) {
        self.leave(lane);
        self.give_turn(tenant, lane, None);
    }

    #[inline]
    fn give_turn(&mut self, tenant: u32, lane: &mut Lane, newcomer_work: Option<Nanos>) {
        self.turns_given += 1;
        let key = (lane.used, self.turns_given);
        match newcomer_work {
            Some(_) => self.newcomers.push(key, || tenant),
            None => _ = self.others.insert(key, tenant),
        }
        self.newcomer_work += newcomer_work.unwrap_or(0);
        lane.turn = Some(Turn { key, newcomer_work });
    }

    /// Takes a lane's turn away, if it has one.
    #[inline]
    pub(super) fn leave(&mut self, lane: &mut Lane) {
        match lane.turn.take() {
            Some(Turn { key, newcomer_work: None }) => _ = self.others.remove(&key),
            Some(Turn { key, newcomer_work: Some(work) }) => {
                self.newcomers.remove(key.number());
                self.newcomer_work -= work;
                if self.newcomers.is_empty() {
                    self.newcomer_pressure = Pressure::NONE;
                }
            }
            None => {}
        }
    }

    pub(super) fn trim(&mut self) {
        self.newcomers.trim(KEPT_ROOM);
    }

    /// The tenant whose lane is next.
    #[inline]
    pub(super) fn next(&self) -> Option<u32> {
        let firsts = [self.newcomers.first(), self.others.first_key_value()];
        firsts.into_iter().flatten().min().map(|(_, tenant)| *tenant)
    }

    /// Moves the clock on, as the lane with this turn starts a task.
    pub(super) fn advance(&mut self, turn: Turn) {
        let reached = match turn.newcomer_work {
            None => turn.key.0,
            Some(work) => {
                let level =
                    self.clock + VirtualTime::from(work.div_ceil(self.waiting_lanes() as u64));
                self.others.first_key_value().map_or(level, |((waiting, _), _)| level.min(*waiting))
            }
        };
        self.clock = self.clock.max(reached);
    }
}
