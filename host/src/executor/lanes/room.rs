//! Whether a lane may have one more task: its caps, its share of the queue, and its deadline.
//!
//! **Shares.** A lane's *backlog* is about how long its queue would take to drain: its work, times
//! the number of lanes that it takes turns with, over its label's weight. Until half the queue is
//! taken anyone may join. From there, the allowed backlog falls evenly from the longest one's to
//! nothing, so heavy lanes stop first. A label's lanes also stop before the last quarter, in
//! proportion to what they hold, which leaves room for other labels however many tenants it has.
//!
//! **Deadlines.** A task is too late if its expected wait and a generous run time do not fit before
//! its deadline. Under lasting overload a long queue serves no more tasks and delays them all, so
//! then only a quarter of that wait is allowed.

use brimful_core::Reason;

use super::label::LabelLanes;
use super::lane::Lane;
use super::tenants::Tenant;
use super::{Hold, LaneId, Lanes};
use crate::util::clock::{NEVER, Nanos};

/// What the lanes need to know of the rest of the pool.
#[derive(Clone, Copy)]
pub(crate) struct Capacity {
    pub(crate) threads: usize,
    pub(crate) idle_threads: usize,
    pub(crate) queue_capacity: usize,
    /// How many permits there are, of every kind.
    pub(crate) permits: usize,
}

/// One lane, as a task that wants to join it sees it.
pub(crate) struct Room<'a> {
    lanes: &'a Lanes,
    label: &'a LabelLanes,
    tenant: &'a Tenant,
    tenant_cap: Option<usize>,
    lane: &'a Lane,
}

impl<'a> Room<'a> {
    pub(crate) fn of(lanes: &'a Lanes, id: LaneId) -> Self {
        let (label, tenant) = (&lanes.labels[usize::from(id.label)], &lanes.tenants[id.tenant]);
        let tenant_cap = lanes.tenant_cap.filter(|_| id.tenant != 0);
        Self { lanes, label, tenant, tenant_cap, lane: tenant.lane(id.label) }
    }

    pub(crate) fn has_cap(&self) -> bool {
        self.label.cap().or(self.tenant_cap).is_some()
    }

    pub(crate) fn is_at_cap(&self) -> bool {
        !(self.label.running.has_room(self.label.cap())
            && self.tenant.running.has_room(self.tenant_cap))
    }

    /// Whether no other lane of its label could have more room than this one.
    pub(crate) fn is_as_light_as_any(&self) -> bool {
        self.lane.places() == 0 && self.tenant.running.has_room(self.tenant_cap)
    }

    /// Whether a task may run on its caller, which must not pass a capped lane's queue.
    pub(crate) fn lets_caller_run(&self) -> bool {
        !self.has_cap() || (!self.is_at_cap() && self.lane.places() == 0)
    }

    /// What a task with this deadline would be given, or why nothing.
    pub(crate) fn check(&self, pool: Capacity, deadline: Nanos) -> Result<Hold, Reason> {
        let promised = self.lanes.promised;
        if pool.idle_threads > promised && !self.is_at_cap() {
            return Ok(Hold::Thread);
        }
        // A permit for a thread needs a place in the queue, once a queued task has taken that thread.
        let taken = self.lanes.queued + pool.permits - promised.min(pool.idle_threads);
        if self.lanes.is_shared && self.is_over_share(taken, pool.queue_capacity) {
            Err(Reason::OverShare)
        } else if taken >= pool.queue_capacity {
            Err(Reason::Full)
        } else if deadline != NEVER && self.is_too_late(pool.threads, deadline) {
            Err(Reason::TooLate)
        } else {
            Ok(Hold::Queue)
        }
    }

    fn is_over_share(&self, taken: usize, capacity: usize) -> bool {
        if 2 * taken < capacity {
            return false;
        }
        let labels = &self.lanes.labels;
        let longest = heaviest_lane(self.lanes).map_or(0.0, |(_, backlog)| backlog);
        let weight =
            if self.lane.work == 0 { 0.0 } else { backlog(self.label, self.lane.work) / longest };
        if taken >= capacity {
            return self.is_at_cap() || weight >= 0.5;
        }
        let most_places = labels.iter().map(|label| label.places).max().unwrap_or(0).max(1);
        let has_neighbours = labels.iter().any(|label| label.table.is_some());
        let kept = if has_neighbours { capacity / 4 * self.label.places / most_places } else { 0 };
        let (limit, half) = ((capacity - kept) as f64, capacity as f64 / 2.0);
        weight >= (limit - taken as f64) / (limit - half)
    }

    fn is_too_late(&self, threads: usize, deadline: Nanos) -> bool {
        let now = self.lanes.now;
        let time_left = deadline.saturating_sub(now);
        let pressure = match self.lane.tasks.is_empty() {
            true => self.label.newcomer_pressure,
            false => self.lane.pressure,
        };
        let is_lasting = pressure.has_lasted(time_left, now)
            || self.label.newcomer_pressure.has_lasted(time_left, now);
        let allowed = time_left.saturating_sub(self.label.run_time_of(self.lane).generous());
        self.expected_wait(threads, 0) > if is_lasting { allowed / 4 } else { allowed }
    }

    /// [`expected_wait`](Self::expected_wait), allowing for running tasks that are older than is
    /// typical. Nothing has started for that long, so each of them has taken at least that.
    pub(crate) fn wait_by_age(&self, threads: usize) -> Nanos {
        let last_started_at = if !self.tenant.running.is_below(self.tenant_cap) {
            self.tenant.running.last_started_at
        } else if !self.label.running.is_below(self.label.cap()) {
            self.label.running.last_started_at
        } else {
            self.lanes.last_started_at
        };
        self.expected_wait(threads, self.lanes.now.saturating_sub(last_started_at))
    }

    /// How long a task would be queued, if the running ones take at least `age`.
    fn expected_wait(&self, threads: usize, age: Nanos) -> Nanos {
        let (label, lane, threads) = (self.label, self.lane, threads.max(1) as f64);
        // Each other lane gets as much thread time as this one needs before the task, if it can use it.
        let debt = lane.used.saturating_sub(label.clock).max(0) as f64;
        let turns = (debt + lane.work as f64) * label.waiting_lanes() as f64;
        let ahead = (label.newcomer_work as f64 + turns).min(label.work as f64)
            + label.run_time.typical() as f64;

        let rivals = self
            .lanes
            .labels
            .iter()
            .filter(|other| other.is_ready() && !std::ptr::eq(*other, label));
        let from_rival = |rival: &LabelLanes| {
            (ahead * f64::from(rival.weight()) / f64::from(label.weight())).min(rival.work as f64)
        };
        let mut wait = (ahead + rivals.map(from_rival).sum::<f64>()) / threads;
        if let Some(cap) = label.cap() {
            wait = wait.max(ahead / cap as f64);
        }
        let typical = label.run_time_of(lane).typical();
        if let Some(cap) = self.tenant_cap {
            let for_a_slot = if self.tenant.running.is_below(Some(cap)) { 0 } else { typical };
            wait = wait.max((lane.work + for_a_slot) as f64 / cap as f64);
        }
        wait as Nanos + age.saturating_sub(typical)
    }
}

fn backlog(label: &LabelLanes, work: Nanos) -> f64 {
    work as f64 * label.busy_lanes as f64 / f64::from(label.weight())
}

/// The lane with the longest backlog, and that backlog.
pub(crate) fn heaviest_lane(lanes: &Lanes) -> Option<(LaneId, f64)> {
    let heaviest_of = |(at, label): (u16, &LabelLanes)| {
        (LaneId { tenant: label.heaviest, label: at }, backlog(label, lanes.heaviest_work(at)))
    };
    let busy = (0..).zip(&lanes.labels).filter(|(_, label)| label.places > 0);
    busy.map(heaviest_of).max_by(|a, b| a.1.total_cmp(&b.1))
}

/// Call before asking about shares. Lanes are compared only as they change, so once the heaviest has
/// emptied, the next has to be looked for.
pub(crate) fn find_heaviest_lanes(lanes: &mut Lanes) {
    for at in 0..lanes.labels.len() as u16 {
        if lanes.labels[usize::from(at)].places > 0 && lanes.heaviest_work(at) == 0 {
            let work = |tenant: &Tenant| {
                tenant.lanes.iter().find(|lane| lane.label == at).map(|lane| lane.work)
            };
            let heaviest = lanes.tenants.iter().max_by_key(|(_, tenant)| work(tenant));
            lanes.labels[usize::from(at)].heaviest = heaviest.map_or(0, |(at, _)| at);
        }
    }
}
