//! The queue of a pool that has tenants, label tables, deadlines or a `queue_timeout`.
//!
//! A task's *lane* is its label, if that has a table, together with its tenant. Each lane is first
//! in, first out. Labels share thread time by weight, and the lanes of a label share it equally. A
//! task is charged its lane's typical run time when it starts, and the difference when it ends.
//!
//! Whenever a thread is free, the task that is next by that rule is *assigned*: it leaves its lane,
//! counts as running, and waits for whichever worker comes first. So a task is in a lane only if it
//! cannot start, and the lanes hold exactly what `queue_capacity` limits.
//!
//! All of this is behind the pool's lock. This file moves tasks, and [`room`] decides who may join.

mod estimate;
mod expiry;
mod label;
mod lane;
pub(super) mod report;
pub(super) mod room;
mod tenants;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::Duration;

pub(super) use estimate::RunTime;
use expiry::Expiry;
use label::LabelLanes;
use lane::{Lane, VirtualTime};
use tenants::Tenants;

use super::queue::{Entry, Header, LaneId, TaskId};
use super::request::Request;
use crate::config::settings::Settings;
use crate::task::{Kind, Task};
use crate::util::clock::{MICROSECOND, NEVER, Nanos, nanos};

/// The thread time that a lane has been charged for a running task.
#[derive(Clone, Copy)]
pub(super) struct Charge {
    lane: LaneId,
    time: Nanos,
}

impl Charge {
    pub(super) fn lane(self) -> LaneId {
        self.lane
    }
}

/// What a permit holds in its lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hold {
    /// An idle thread, and room under the lane's caps.
    Thread,
    /// One of the queue's places.
    Queue,
}

pub(crate) struct Lanes {
    labels: Vec<LabelLanes>,
    tenants: Tenants,
    assigned: VecDeque<(Header, Task, Charge)>,
    expiry: Expiry,
    /// How many tasks are in lanes, and so not assigned.
    queued: usize,
    /// How many permits hold a thread.
    promised: usize,
    /// The `used` of the label that last started a task.
    clock: VirtualTime,
    /// The latest time that a caller has given. It is exact where that matters.
    now: Nanos,
    last_started_at: Nanos,
    tenant_cap: Option<usize>,
    deadline: Option<Duration>,
    /// Whether there has been a tenant or a label table. Until then no lane counts as heavy.
    is_shared: bool,
}

impl Lanes {
    /// Whether a plain first-in, first-out queue cannot serve a pool with these settings.
    pub(super) fn are_needed_by(settings: &Settings) -> bool {
        !settings.labels.is_empty() || settings.deadline.or(settings.queue_timeout).is_some()
    }

    pub(super) fn new(settings: &Settings, now: Nanos) -> Self {
        let mut lanes = Self {
            labels: vec![LabelLanes::new("")],
            tenants: Tenants::new(),
            assigned: VecDeque::new(),
            expiry: Expiry::new(NEVER),
            queued: 0,
            promised: 0,
            clock: 0,
            now,
            last_started_at: now,
            tenant_cap: None,
            deadline: None,
            is_shared: false,
        };
        lanes.configure(settings);
        lanes
    }

    /// Queued tasks keep their lanes and their deadlines. A new `queue_timeout` applies to them.
    pub(super) fn configure(&mut self, settings: &Settings) {
        self.labels.iter_mut().for_each(|label| label.table = None);
        for (name, table) in &settings.labels {
            let at = self.position_for_label(name, settings);
            self.labels[at].table = Some(*table);
            self.is_shared = true;
        }
        self.deadline = settings.deadline;
        if std::mem::replace(&mut self.tenant_cap, settings.tenant_max_running) != self.tenant_cap {
            let tenants: Vec<_> = self.tenants.iter().map(|(at, _)| at).collect();
            tenants.into_iter().for_each(|tenant| self.update_turns(tenant));
        }
        let queue_timeout = settings.queue_timeout.map_or(NEVER, nanos);
        if queue_timeout != self.expiry.queue_timeout() {
            let mut expiry = Expiry::new(queue_timeout);
            self.visit_all(|header, task| expiry.add(header, task));
            self.expiry = expiry;
        }
    }

    /// A new label takes over the position of one that has gone, once that has no tasks left.
    fn position_for_label(&mut self, name: &str, settings: &Settings) -> usize {
        let find = |wanted: &dyn Fn(&LabelLanes) -> bool| {
            (1..self.labels.len()).find(|&at| wanted(&self.labels[at]))
        };
        if let Some(at) = find(&|label| label.name == name) {
            return at;
        }
        let is_unused = |label: &LabelLanes| {
            !settings.labels.contains_key(&label.name)
                && label.places + label.running.count + label.running.promised == 0
        };
        let Some(at) = find(&is_unused) else {
            self.labels.push(LabelLanes::new(name));
            return self.labels.len() - 1;
        };
        let clock = self.labels[at].clock;
        self.labels[at] = LabelLanes::new(name);
        self.labels[at].clock = clock;
        at
    }

    pub(super) fn set_time(&mut self, now: Nanos) {
        self.now = self.now.max(now);
    }

    pub(super) fn time(&self) -> Nanos {
        self.now
    }

    pub(super) fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub(super) fn queued(&self) -> usize {
        self.queued
    }

    /// The request's lane. Another call may forget it, unless it has been given something to hold.
    pub(super) fn lane_for(&mut self, request: &Request<'_>) -> LaneId {
        self.is_shared |= request.tenant.is_some();
        let label = self.label_for(request.label_name()) as u16;
        let tenant = request.tenant.map_or(0, |name| self.tenants.find_or_add(name));
        self.tenants[tenant].lane_mut(label);
        LaneId { tenant, label }
    }

    fn label_for(&self, name: Option<&str>) -> usize {
        let has_table = |label: &LabelLanes| label.table.is_some() && Some(&*label.name) == name;
        self.labels.iter().position(has_table).unwrap_or(0)
    }

    /// The deadline of a task that is submitted now.
    pub(super) fn deadline_for(&self, request: &Request<'_>, lane: LaneId) -> Nanos {
        let of_label = self.labels[usize::from(lane.label)].table.and_then(|table| table.deadline);
        let configured = of_label.or(self.deadline).map_or(NEVER, nanos);
        match request.kind {
            Kind::Closure => request.deadline.min(self.now.saturating_add(configured)),
            Kind::Batch => request.deadline,
            Kind::Job => NEVER,
        }
    }

    /// Queues a task that has been admitted, and that has a time in its stamp.
    #[inline(always)]
    pub(super) fn push(&mut self, header: Header, task: Task) {
        self.accept(&header, &task);
        self.queued += 1;
        self.change_lane(header.lane, |lane| lane.tasks.push(header, || task));
    }

    /// Assigns a task that has been admitted to a thread that is free for it, ahead of the queue.
    pub(super) fn push_assigned(&mut self, header: Header, task: Task) {
        self.accept(&header, &task);
        let id = header.lane;
        let (label, lane) = self.parts(id);
        lane.used = lane.used.max(label.clock);
        let used = label.used;
        self.labels[usize::from(id.label)].used = used.max(self.clock);
        let charge = self.start(id);
        self.assigned.push_back((header, task, charge));
    }

    #[inline]
    fn accept(&mut self, header: &Header, task: &Task) {
        self.expiry.add(header, task);
        self.labels[usize::from(header.lane.label)].stats.accepted += 1;
    }

    /// Whether a task would start if a thread were free.
    #[inline]
    pub(super) fn has_task_for_a_thread(&self) -> bool {
        self.queued > 0 && self.labels.iter().any(LabelLanes::is_ready)
    }

    /// Assigns the next task, and returns whether there was one that may start.
    pub(super) fn assign_next(&mut self) -> bool {
        let Some(at) = self.next_label() else { return false };
        let tenant = self.labels[at].next().expect("a ready label has a lane");
        let id = LaneId { tenant, label: at as u16 };
        let (label, lane) = self.parts(id);
        label.advance(lane.turn.expect("the lane has the first turn"));
        let (header, task) = lane.tasks.pop().expect("a lane with a turn has a task");
        label.places -= 1;
        label.busy_lanes -= usize::from(lane.places() == 0);
        self.queued -= 1;
        let charge = self.start(id);
        self.assigned.push_back((header, task, charge));
        true
    }

    fn next_label(&mut self) -> Option<usize> {
        for label in &mut self.labels {
            let is_ready = label.is_ready();
            if !std::mem::replace(&mut label.was_ready, is_ready) {
                label.used = label.used.max(self.clock);
            }
        }
        let ready = self.labels.iter().enumerate().filter(|(_, label)| label.was_ready);
        let (at, label) = ready.min_by_key(|(_, label)| label.used)?;
        self.clock = self.clock.max(label.used);
        Some(at)
    }

    /// Charges a lane for a task that has just been assigned.
    fn start(&mut self, id: LaneId) -> Charge {
        let (label, lane) = self.parts(id);
        let time = label.run_time_of(lane).typical();
        label.charge(lane, time.cast_signed());
        if lane.tasks.is_empty() {
            label.leave(lane);
        } else if lane.turn.is_some() {
            label.reenter(id.tenant, lane);
        }
        self.last_started_at = self.now;
        self.begin_running(id);
        Charge { lane: id, time }
    }

    /// Counts a task against its lane's caps.
    pub(super) fn begin_running(&mut self, id: LaneId) {
        let (label, tenant) =
            (&mut self.labels[usize::from(id.label)], &mut self.tenants[id.tenant]);
        for running in [&mut label.running, &mut tenant.running] {
            running.count += 1;
            running.last_started_at = self.now;
        }
        self.change_lane(id, |_| ());
    }

    pub(super) fn end_running(&mut self, id: LaneId) {
        self.labels[usize::from(id.label)].running.count -= 1;
        self.tenants[id.tenant].running.count -= 1;
        self.change_lane(id, |_| ());
    }

    /// The oldest assigned task, its charge, and when it expires.
    #[inline(always)]
    pub(super) fn pop_assigned(&mut self) -> Option<(Entry, Charge, Nanos)> {
        let (header, task, charge) = self.assigned.pop_front()?;
        let expires_at = self.expiry.remove(&header, &task);
        Some(((header, task), charge, expires_at))
    }

    pub(super) fn assigned(&self) -> usize {
        self.assigned.len()
    }

    /// Ends an assigned task. `times` is when it was queued, started and ended, if it did run.
    pub(super) fn finish(&mut self, charge: Charge, times: Option<[Nanos; 3]>) {
        times.inspect(|[.., ended_at]| self.set_time(*ended_at));
        let times =
            times.map(|[queued, started, ended]| (started.saturating_sub(queued), ended - started));
        let (label, lane) = self.parts(charge.lane);
        let ran = times.map_or(0, |(_, ran)| ran);
        label.charge(lane, ran.cast_signed() - charge.time.cast_signed());
        if let Some((waited, ran)) = times {
            lane.run_time.get_or_insert(label.run_time.as_guess()).record(ran);
            label.run_time.record(ran);
            label.stats.finished += 1;
            label.stats.queue_wait += Duration::from_nanos(waited);
            label.stats.run_time += Duration::from_nanos(ran);
        }
        // A small correction can wait for the lane's next turn.
        let is_large = ran.abs_diff(charge.time) > (charge.time / 2).max(MICROSECOND);
        if is_large && lane.turn.is_some() {
            label.reenter(charge.lane.tenant, lane);
        }
        // Time that kept nobody waiting is not held against a lane or a label later.
        if label.waiting_lanes() == 0 {
            label.clock = label.clock.max(lane.used);
        }
        let used = label.used;
        if !self.has_task_for_a_thread() {
            self.clock = self.clock.max(used);
        }
        self.end_running(charge.lane);
    }

    /// Takes out a task that no worker has taken.
    pub(super) fn remove(&mut self, id: TaskId) -> Option<Entry> {
        if let Some(at) = self.assigned.iter().position(|(header, ..)| header.number == id.number) {
            let (header, task, charge) = self.assigned.remove(at)?;
            self.expiry.remove(&header, &task);
            self.finish(charge, None);
            return Some((header, task));
        }
        self.tenants.get(id.lane.tenant)?;
        self.take_from(id.lane, |lane| lane.tasks.remove(id.number))
    }

    /// Takes out the oldest task of a lane that is `wanted`.
    pub(super) fn remove_first(
        &mut self,
        id: LaneId,
        wanted: impl Fn(&Task) -> bool,
    ) -> Option<Entry> {
        self.take_from(id, |lane| lane.tasks.remove_first(wanted))
    }

    fn take_from(
        &mut self,
        id: LaneId,
        take: impl FnOnce(&mut Lane) -> Option<Entry>,
    ) -> Option<Entry> {
        let (header, task) = self.change_lane(id, take)?;
        self.queued -= 1;
        self.expiry.remove(&header, &task);
        Some((header, task))
    }

    /// The task that expires first, and when.
    pub(super) fn first_to_expire(&self) -> Option<(Nanos, TaskId)> {
        self.expiry.first()
    }

    /// Call before the lock is released, while the lane is sure to be there.
    pub(super) fn note_expiry(&mut self, id: LaneId) {
        self.labels[usize::from(id.label)].stats.expired += 1;
        self.note_lateness(id);
    }

    pub(super) fn note_lateness(&mut self, id: LaneId) {
        let (label, lane) = self.parts(id);
        label.newcomer_pressure.note_loss();
        lane.pressure.note_loss();
    }

    pub(super) fn note_rejection(&mut self, label: Option<&str>) {
        let at = self.label_for(label);
        self.labels[at].stats.rejected += 1;
    }

    /// Notes a permit, or with `held` false, its end.
    pub(super) fn set_hold(&mut self, id: LaneId, hold: Hold, held: bool) {
        let change = |count: &mut usize| *count = if held { *count + 1 } else { *count - 1 };
        if hold == Hold::Thread {
            change(&mut self.promised);
            change(&mut self.labels[usize::from(id.label)].running.promised);
            change(&mut self.tenants[id.tenant].running.promised);
        }
        self.change_lane(id, |lane| (hold == Hold::Queue).then(|| change(&mut lane.reserved)));
    }

    /// Notes a caller that waits for room in a lane, or with `waits` false, that it has stopped.
    pub(super) fn set_waiter(&mut self, id: LaneId, waits: bool) {
        // Position 0 is never forgotten, and may have waiters from before there were lanes.
        if id.tenant != 0 {
            let waiters = &mut self.tenants[id.tenant].waiters;
            *waiters = if waits { *waiters + 1 } else { *waiters - 1 };
            self.tenants.note_if_idle(id.tenant);
        }
    }

    #[inline]
    fn parts(&mut self, id: LaneId) -> (&mut LabelLanes, &mut Lane) {
        (&mut self.labels[usize::from(id.label)], self.tenants[id.tenant].lane_mut(id.label))
    }

    /// Changes a lane, and brings all that is derived from it up to date.
    fn change_lane<T>(&mut self, id: LaneId, change: impl FnOnce(&mut Lane) -> T) -> T {
        let now = self.now;
        let (label, lane) = self.parts(id);
        let before = lane.places();
        let result = change(lane);
        let after = lane.places();
        label.places = label.places + after - before;
        label.busy_lanes = label.busy_lanes + usize::from(after > 0) - usize::from(before > 0);
        let work = after as u64 * label.run_time_of(lane).typical();
        label.work = label.work + work - std::mem::replace(&mut lane.work, work);
        lane.pressure.observe(lane.tasks.is_empty(), now);
        if work > 0 && work > self.heaviest_work(id.label) {
            self.labels[usize::from(id.label)].heaviest = id.tenant;
        }
        self.update_turns(id.tenant);
        if after == 0 {
            self.tenants.note_if_idle(id.tenant);
        }
        result
    }

    /// Gives a turn to each of a tenant's lanes that has a task, unless the tenant is at its cap.
    fn update_turns(&mut self, at: u32) {
        let cap = self.tenant_cap.filter(|_| at != 0);
        let tenant = &mut self.tenants[at];
        let may_start = tenant.running.is_below(cap);
        for lane in &mut tenant.lanes {
            let label = &mut self.labels[usize::from(lane.label)];
            if !may_start || lane.tasks.is_empty() {
                label.leave(lane);
            } else if lane.turn.is_none() {
                label.enter(at, lane, self.now);
            }
        }
    }

    /// The work of the lane that was last found to have the most under this label.
    fn heaviest_work(&self, label: u16) -> Nanos {
        let tenant = self.tenants.get(self.labels[usize::from(label)].heaviest);
        let lane = tenant.and_then(|tenant| tenant.lanes.iter().find(|lane| lane.label == label));
        lane.map_or(0, |lane| lane.work)
    }

    /// Shows `visit` each task that no worker has taken.
    pub(super) fn visit_all(&mut self, mut visit: impl FnMut(&Header, &mut Task)) {
        self.assigned.iter_mut().for_each(|(header, task, _)| visit(header, task));
        let queued = self.tenants.lanes_mut().flat_map(|lane| lane.tasks.iter_from(0));
        queued.for_each(|(header, task)| visit(header, task));
    }

    /// Shows `visit` the assigned tasks, and one tenant's that are numbered `first` or higher.
    pub(super) fn visit_tenant(
        &mut self,
        tenant: Option<&str>,
        first: u64,
        mut visit: impl FnMut(&Header, &mut Task),
    ) {
        let assigned = self.assigned.iter_mut().map(|(header, task, _)| (&*header, task));
        let lanes = self.tenants.named_mut(tenant).into_iter().flat_map(|tenant| &mut tenant.lanes);
        let tasks = assigned.chain(lanes.flat_map(|lane| lane.tasks.iter_from(first)));
        tasks.for_each(|(header, task)| visit(header, task));
    }

    pub(super) fn trim(&mut self) {
        self.tenants.trim();
        self.labels.iter_mut().for_each(LabelLanes::trim);
    }
}
