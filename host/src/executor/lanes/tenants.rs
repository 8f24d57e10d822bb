//! The tenants that have tasks, and a fixed number of those that lately had.
//!
//! An idle tenant is remembered only for its run time, and to spare making it afresh for each task.

use std::collections::{HashMap, VecDeque};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use smallvec::SmallVec;

use super::lane::{Lane, Running};

const MOST_IDLE: usize = 2048;
/// How many tasks a lane keeps room for when it is not using it.
const KEPT_ROOM: usize = 4;

#[derive(Default)]
pub(super) struct Tenant {
    /// `None` for the tasks that have no tenant, which are at position 0.
    pub(super) name: Option<Arc<str>>,
    pub(super) lanes: SmallVec<[Lane; 1]>,
    pub(super) running: Running,
    /// How many callers are waiting for room in its lanes.
    pub(super) waiters: usize,
    is_listed_as_idle: bool,
}

impl Tenant {
    pub(super) fn lane(&self, label: u16) -> &Lane {
        self.lanes.iter().find(|lane| lane.label == label).expect("a lane lasts while it is named")
    }

    #[inline]
    pub(super) fn lane_mut(&mut self, label: u16) -> &mut Lane {
        let at = self.lanes.iter().position(|lane| lane.label == label);
        let at = at.unwrap_or_else(|| self.add_lane(label));
        &mut self.lanes[at]
    }

    #[cold]
    fn add_lane(&mut self, label: u16) -> usize {
        self.lanes.push(Lane::new(label));
        self.lanes.len() - 1
    }

    fn is_idle(&self) -> bool {
        self.running.count + self.running.promised + self.waiters == 0
            && self.lanes.iter().all(|lane| lane.places() == 0)
    }
}

pub(super) struct Tenants {
    slots: Vec<Option<Box<Tenant>>>,
    free_slots: Vec<u32>,
    by_name: HashMap<Arc<str>, u32>,
    /// Every idle tenant, in the order that they first became so. Some have had tasks again since.
    idle: VecDeque<u32>,
}

impl Tenants {
    pub(super) fn new() -> Self {
        let mut nobody = Box::<Tenant>::default();
        nobody.lane_mut(0);
        let (free_slots, by_name, idle) = Default::default();
        Self { slots: vec![Some(nobody)], free_slots, by_name, idle }
    }

    /// The tenant's position. Adding one may forget others that are idle.
    pub(super) fn find_or_add(&mut self, name: &str) -> u32 {
        if let Some(&at) = self.by_name.get(name) {
            return at;
        }
        // One that has just been forgotten brings its memory along.
        let mut tenant = self.forget_idle().unwrap_or_default();
        tenant.lanes.iter_mut().for_each(|lane| {
            *lane = Lane { tasks: std::mem::take(&mut lane.tasks), ..Lane::new(lane.label) };
        });
        let name = Arc::<str>::from(name);
        tenant.name = Some(Arc::clone(&name));
        let at = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            (self.slots.len() - 1) as u32
        });
        self.slots[at as usize] = Some(tenant);
        self.by_name.insert(name, at);
        self.note_if_idle(at);
        at
    }

    /// Call whenever a tenant has lost a task, a permit or a waiter.
    #[inline]
    pub(super) fn note_if_idle(&mut self, at: u32) {
        let tenant = &mut self[at];
        if at != 0 && !tenant.is_listed_as_idle && tenant.is_idle() {
            tenant.is_listed_as_idle = true;
            self.idle.push_back(at);
        }
    }

    /// Forgets one tenant, if too many are idle.
    fn forget_idle(&mut self) -> Option<Box<Tenant>> {
        while self.idle.len() > MOST_IDLE {
            let at = self.idle.pop_front()?;
            self[at].is_listed_as_idle = false;
            if let Some(tenant) = self.slots[at as usize].take_if(|tenant| tenant.is_idle()) {
                self.by_name.remove(tenant.name.as_deref()?);
                self.free_slots.push(at);
                return Some(tenant);
            }
        }
        None
    }

    /// `None` if it has been forgotten.
    pub(super) fn get(&self, at: u32) -> Option<&Tenant> {
        self.slots.get(at as usize)?.as_deref()
    }

    pub(super) fn named_mut(&mut self, name: Option<&str>) -> Option<&mut Tenant> {
        let at = name.map_or(Some(0), |name| self.by_name.get(name).copied())?;
        Some(&mut self[at])
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, &Tenant)> {
        (0..).zip(&self.slots).filter_map(|(at, slot)| Some((at, slot.as_deref()?)))
    }

    pub(super) fn lanes_mut(&mut self) -> impl Iterator<Item = &mut Lane> {
        self.slots.iter_mut().flatten().flat_map(|tenant| &mut tenant.lanes)
    }

    /// Frees what a burst has left behind.
    pub(super) fn trim(&mut self) {
        while self.forget_idle().is_some() {}
        self.lanes_mut().for_each(|lane| lane.tasks.trim(KEPT_ROOM));
        if self.by_name.capacity() > 4 * self.by_name.len().max(MOST_IDLE) {
            self.by_name.shrink_to_fit();
            self.idle.shrink_to_fit();
        }
    }
}

impl Index<u32> for Tenants {
    type Output = Tenant;

    fn index(&self, at: u32) -> &Tenant {
        self.get(at).expect("only an idle tenant is forgotten")
    }
}

impl IndexMut<u32> for Tenants {
    fn index_mut(&mut self, at: u32) -> &mut Tenant {
        self.slots[at as usize].as_mut().expect("only an idle tenant is forgotten")
    }
}
