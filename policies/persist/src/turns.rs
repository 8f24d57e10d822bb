//! Chooses the jobs of a claim: labels take turns, and so do the tenants of each label.
//!
//! Lanes have no table of their own. The next label or tenant is found by one seek for each kind in
//! `jobs_by_lane`, which holds only the jobs that can be claimed. So a claim pays for the lanes that
//! it reaches, and a lane that is passed over costs one seek however long it is.

use std::collections::{BTreeSet, BinaryHeap, HashMap, VecDeque};

use brimful_core::store::{Claim, Room};
use rusqlite::{Connection, OptionalExtension, Result};

use crate::columns::named;

/// Who had the last turns. The empty name stands for no label, or no tenant.
#[derive(Default)]
pub(crate) struct LastTurns {
    label: Option<String>,
    tenants: HashMap<String, String>,
    /// Whether the last job had neither name, which spares a pool with one lane the comparisons.
    was_plain: bool,
}

/// The job whose turn it is.
pub(crate) struct Turn {
    pub seq: i64,
    pub label: String,
    pub tenant: String,
}

impl LastTurns {
    /// Notes that this job was handed out.
    pub(crate) fn record(&mut self, turn: &Turn) {
        let is_plain = turn.label.is_empty() && turn.tenant.is_empty();
        if std::mem::replace(&mut self.was_plain, is_plain) && is_plain {
            return;
        }
        if self.label.as_ref() != Some(&turn.label) {
            self.label = Some(turn.label.clone());
        }
        if self.tenants.get(&turn.label) != Some(&turn.tenant) {
            self.tenants.insert(turn.label.clone(), turn.tenant.clone());
        }
    }
}

/// One claim's walk through the lanes.
pub(crate) struct Turns<'a> {
    index: Index<'a>,
    room: &'a Room,
    labels: Circle<Label>,
    /// How many jobs each tenant that has a limit was given.
    given: HashMap<String, u32>,
}

struct Label {
    name: String,
    room: u32,
    tenants: Circle<Lane>,
}

struct Lane {
    tenant: String,
    /// The next jobs, read ahead.
    next: VecDeque<i64>,
    /// How many to read next time. It doubles, since a lane may get one turn or all of them.
    read_ahead: usize,
}

impl<'a> Turns<'a> {
    pub(crate) fn new(db: &'a Connection, pool: i64, claim: &'a Claim, last: &LastTurns) -> Self {
        Self {
            index: Index { db, pool, kinds: claim.kinds.iter().map(String::as_str).collect() },
            room: &claim.room,
            labels: Circle::after(last.label.clone()),
            given: HashMap::new(),
        }
    }

    /// The next job. Claim it before asking for another, or it may be given twice.
    pub(crate) fn next(&mut self, last: &LastTurns) -> Result<Option<Turn>> {
        loop {
            let (index, room) = (&self.index, self.room);
            let enter = |name: String, ()| Label {
                room: room.for_label(&name).filter(|_| !name.is_empty()).unwrap_or(u32::MAX),
                tenants: Circle::after(last.tenants.get(&name).cloned()),
                name,
            };
            let Some(mut label) = self.labels.next(|from| index.first_label(from), enter)? else {
                return Ok(None);
            };
            if label.room > 0
                && let Some(turn) = self.next_of(&mut label)?
            {
                label.room -= 1;
                self.labels.waiting.push_back(label);
                return Ok(Some(turn));
            }
        }
    }

    fn next_of(&mut self, label: &mut Label) -> Result<Option<Turn>> {
        let find = |from: &str| self.index.first_tenant(&label.name, from);
        let enter = |tenant, first| Lane { tenant, next: VecDeque::from([first]), read_ahead: 2 };
        while let Some(mut lane) = label.tenants.next(find, enter)? {
            let limit = self.room.for_tenant(&lane.tenant).filter(|_| !lane.tenant.is_empty());
            if limit.is_some_and(|limit| limit <= *self.given.get(&lane.tenant).unwrap_or(&0)) {
                continue;
            }
            if lane.next.is_empty() {
                lane.next = self.index.longest_due(&label.name, &lane.tenant, lane.read_ahead)?;
                lane.read_ahead *= 2;
            }
            let Some(seq) = lane.next.pop_front() else { continue };
            if limit.is_some() {
                *self.given.entry(lane.tenant.clone()).or_default() += 1;
            }
            let turn = Turn { seq, label: label.name.clone(), tenant: lane.tenant.clone() };
            label.tenants.waiting.push_back(lane);
            return Ok(Some(turn));
        }
        Ok(None)
    }
}

/// Goes round named members in order of name, finding each only when its first turn comes.
struct Circle<T> {
    /// The member that had the last turn before this claim, and so is the last to be found.
    last: Option<String>,
    search: Search,
    /// The members that have had a turn, and want another.
    waiting: VecDeque<T>,
}

/// The lowest name that the next new member can have.
enum Search {
    AfterLast(String),
    FromStart(String),
    Done,
}

impl<T> Circle<T> {
    fn after(last: Option<String>) -> Self {
        let search = Search::AfterLast(last.as_deref().map(successor).unwrap_or_default());
        Self { last, search, waiting: VecDeque::new() }
    }

    /// The next member. `find` gives the lowest name that is not below its argument, with whatever
    /// else it has learnt for `enter`.
    fn next<Learnt>(
        &mut self,
        find: impl Fn(&str) -> Result<Option<(String, Learnt)>>,
        enter: impl Fn(String, Learnt) -> T,
    ) -> Result<Option<T>> {
        loop {
            let found;
            (found, self.search) = match &self.search {
                Search::Done => return Ok(self.waiting.pop_front()),
                Search::AfterLast(from) => match find(from)? {
                    Some((name, learnt)) => {
                        (Some(enter(name.clone(), learnt)), Search::AfterLast(successor(&name)))
                    }
                    None => (None, Search::FromStart(String::new())),
                },
                Search::FromStart(from) => match find(from)? {
                    Some((name, learnt)) if Some(&name) <= self.last.as_ref() => {
                        (Some(enter(name.clone(), learnt)), Search::FromStart(successor(&name)))
                    }
                    _ => (None, Search::Done),
                },
            };
            if found.is_some() {
                return Ok(found);
            }
        }
    }
}

/// The lowest text that sorts after `name`.
fn successor(name: &str) -> String {
    format!("{name}\0")
}

/// The part of `jobs_by_lane` that has the claim's pool and kinds.
struct Index<'a> {
    db: &'a Connection,
    pool: i64,
    kinds: BTreeSet<&'a str>,
}

impl Index<'_> {
    fn first_label(&self, from: &str) -> Result<Option<(String, ())>> {
        let mut seek = self.db.prepare_cached(
            "SELECT label FROM jobs INDEXED BY jobs_by_lane
             WHERE pool = ? AND kind = ? AND label >= ? AND wakes IS NULL AND dead = 0
             ORDER BY label LIMIT 1",
        )?;
        self.lowest(|kind| seek.query_row((self.pool, kind, from), |row| Ok((row.get(0)?, ()))))
    }

    /// It comes with the `seq` of its first job, which the same seek finds.
    fn first_tenant(&self, label: &str, from: &str) -> Result<Option<(String, i64)>> {
        let mut seek = self.db.prepare_cached(
            "SELECT tenant, due, seq FROM jobs INDEXED BY jobs_by_lane
             WHERE pool = ? AND kind = ? AND label = coalesce(?, '') AND tenant >= ?
               AND wakes IS NULL AND dead = 0
             ORDER BY tenant, due, seq LIMIT 1",
        )?;
        let first: Option<(String, i64, i64)> = self.lowest(|kind| {
            seek.query_row((self.pool, kind, named(label), from), |row| row.try_into())
        })?;
        Ok(first.map(|(tenant, _, seq)| (tenant, seq)))
    }

    fn lowest<T: Ord>(&self, mut of_kind: impl FnMut(&str) -> Result<T>) -> Result<Option<T>> {
        let mut lowest = None;
        for kind in &self.kinds {
            lowest = lowest.into_iter().chain(of_kind(kind).optional()?).min();
        }
        Ok(lowest)
    }

    /// The `seq` of a lane's first `count` jobs, in order.
    fn longest_due(&self, label: &str, tenant: &str, count: usize) -> Result<VecDeque<i64>> {
        let mut head = self.db.prepare_cached(
            "SELECT due, seq FROM jobs INDEXED BY jobs_by_lane
             WHERE pool = ? AND kind = ? AND label = coalesce(?, '') AND tenant = coalesce(?, '')
               AND wakes IS NULL AND dead = 0
             ORDER BY due, seq",
        )?;
        let mut best = BinaryHeap::<(i64, i64)>::new();
        for kind in &self.kinds {
            for job in head
                .query_map((self.pool, kind, named(label), named(tenant)), |row| row.try_into())?
            {
                let job = job?;
                best.push(job);
                if best.len() > count && best.pop() == Some(job) {
                    break;
                }
            }
        }
        Ok(best.into_sorted_vec().into_iter().map(|(_, seq)| seq).collect())
    }
}
