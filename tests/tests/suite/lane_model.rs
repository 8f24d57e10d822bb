//! Random operations on a pool with lanes, checked step by step against a sequential model.
//!
//! Which lane goes next depends on measured times, so the model does not predict that. It learns which
//! tasks have started, and checks that each was allowed to, and that no other could have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use brimful::{Config, Pool, Pools, Reason, TaskError, TaskHandle};
use brimful_tests::built::with_plugin_files;
use brimful_tests::child::extent;
use brimful_tests::gate::{Gate, PATIENCE, assert_sums, eventually};
use fastrand::Rng;

const LABELS: [&str; 2] = ["a", "b"];
/// A deadline that no run reaches: about 12 days.
const DISTANT: Duration = Duration::from_secs(1 << 20);

#[derive(Clone, Debug)]
struct Rules {
    threads: usize,
    queue: usize,
    tenant_cap: Option<usize>,
    /// The labels that have a table, with their weights and caps.
    tables: BTreeMap<&'static str, (u32, Option<usize>)>,
    forwards: bool,
    deadline: Option<Duration>,
}

impl Rules {
    fn random(threads: usize, random: &mut Rng) -> Self {
        let cap = |random: &mut Rng| random.bool().then(|| random.usize(1..=threads));
        let table = |label| (random.u8(..4) > 0).then(|| (label, (random.u32(1..9), cap(random))));
        let tables = LABELS.into_iter().filter_map(table).collect();
        Self {
            threads,
            queue: random.usize(..12),
            tenant_cap: cap(random),
            tables,
            forwards: random.bool(),
            deadline: random.bool().then_some(DISTANT),
        }
    }

    fn config(&self) -> Config {
        let key = |name, value: Option<usize>| {
            value.map(|it| format!("{name} = {it}\n")).unwrap_or_default()
        };
        let policy = if self.forwards { "{ name = 'forward', pool = 'spare' }" } else { "'abort'" };
        let mut text = format!(
            "[pools.spare]\n[pools.p]\ncore_threads = {}\nprestart = true\nqueue_capacity = {}\npolicy = {policy}\n{}",
            self.threads,
            self.queue,
            key("tenant_max_running", self.tenant_cap)
        );
        if let Some(deadline) = self.deadline {
            text += &format!("deadline = '{}ms'\n", deadline.as_millis());
        }
        for (label, (weight, cap)) in &self.tables {
            text += &format!(
                "[pools.p.labels.{label}]\nweight = {weight}\n{}",
                key("max_running", *cap)
            );
        }
        Config::from_toml(&with_plugin_files(&text)).unwrap()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Lane {
    label: Option<&'static str>,
    tenant: Option<u8>,
}

#[derive(Clone, Debug)]
struct Model {
    rules: Rules,
    running: BTreeMap<u32, Lane>,
    queued: BTreeMap<u32, Lane>,
}

impl Model {
    fn caps(&self, lane: Lane) -> [Option<usize>; 2] {
        let of_label = lane.label.and_then(|label| self.rules.tables.get(label)?.1);
        [of_label, lane.tenant.and(self.rules.tenant_cap)]
    }

    fn could_start(&self, lane: Lane) -> bool {
        let count =
            |is_same: &dyn Fn(&&Lane) -> bool| self.running.values().filter(is_same).count();
        let counts = [count(&|it| it.label == lane.label), count(&|it| it.tenant == lane.tenant)];
        self.running.len() < self.rules.threads
            && self
                .caps(lane)
                .into_iter()
                .zip(counts)
                .all(|(cap, count)| cap.is_none_or(|cap| count < cap))
    }

    /// The model once these tasks are running, or `None` if another should still start.
    fn with_running(&self, running: &BTreeSet<u32>) -> Option<Self> {
        let mut next = self.clone();
        running
            .iter()
            .all(|id| self.running.contains_key(id) || self.queued.contains_key(id))
            .then_some(())?;
        for id in running.iter().filter(|id| self.queued.contains_key(id)) {
            let lane = next.queued.remove(id)?;
            assert!(
                next.could_start(lane),
                "task {id} started beyond a cap or the threads: {self:?}"
            );
            next.running.insert(*id, lane);
        }
        (next.running.len() == running.len()
            && !next.queued.values().any(|lane| next.could_start(*lane)))
        .then_some(next)
    }

    fn assert_lanes_kept_their_order(&self) {
        for (id, lane) in &self.running {
            assert!(
                !self.queued.range(..id).any(|(_, other)| other == lane),
                "task {id} jumped its lane: {self:?}"
            );
        }
    }
}

fn view_for(pool: &Pool, lane: Lane, label: Option<&str>) -> Pool {
    let pool = label.map_or_else(|| pool.clone(), |label| pool.labelled(label));
    lane.tenant.map_or_else(|| pool.clone(), |tenant| pool.for_tenant(tenant.to_string()))
}

/// Has one task expire in the queue of a lane that cannot start it, and returns how many calls that
/// took. Its deadline is the config's if `by_key`, and otherwise the caller's.
///
/// Whether a deadline is too near to be admitted depends on measured times, so it is doubled until it
/// is not. No running task ends meanwhile, so however slow the machine is, the task can only expire.
fn expire_one(pools: &Pools, rules: &Rules, lane: Lane, by_key: bool) -> u64 {
    let view = view_for(&pools.get("p").unwrap(), lane, lane.label);
    let (mut calls, mut limit) = (0, Duration::from_millis(2));
    let handle = loop {
        // The tasks that are already queued must keep the deadlines that they have.
        let deadline = if by_key { Some(limit) } else { rules.deadline };
        pools.reload_from(&Rules { deadline, forwards: false, ..rules.clone() }.config()).unwrap();
        let callers_limit = if by_key { DISTANT } else { limit };
        calls += 1;
        match view.with_deadline(Instant::now() + callers_limit).submit(|| ()) {
            Ok(handle) => break handle,
            Err(refused) => assert_eq!(refused.reason(), Some(Reason::TooLate)),
        }
        limit *= 2;
        assert!(limit < DISTANT, "no deadline was far enough for {lane:?}");
    };
    // So must this one, now that the key is distant or gone.
    pools.reload_from(&rules.config()).unwrap();
    let ended = handle.join_timeout(limit + PATIENCE).expect("the task never expired");
    assert_eq!(ended, Err(TaskError::Expired));
    calls
}

fn run(seed: u64) {
    let random = &mut Rng::with_seed(seed);
    let rules = Rules::random(random.usize(1..5), random);
    let pools = Pools::loader().start(&rules.config()).unwrap();
    let [pool, spare] = ["p", "spare"].map(|name| pools.get(name).unwrap());
    let mut model = Model { rules, running: BTreeMap::new(), queued: BTreeMap::new() };
    let running = Arc::new(Mutex::new(BTreeSet::new()));
    let (mut gates, mut handles) =
        (BTreeMap::<u32, Gate>::new(), BTreeMap::<u32, TaskHandle<()>>::new());
    let mut calls = 0;
    // An expiry takes real time, so a run has at most one.
    let mut may_expire = true;

    for id in 0..120 {
        match random.u32(..105) {
            0..60 => {
                let label = random.choice([None, Some("a"), Some("b"), Some("no table")]).unwrap();
                let tenant = random.bool().then(|| random.u8(..3));
                let lane =
                    Lane { label: label.filter(|it| model.rules.tables.contains_key(it)), tenant };
                let is_overdue = random.u8(..10) == 0;
                let deadline = Instant::now() + if is_overdue { Duration::ZERO } else { DISTANT };
                let view = view_for(&pool, lane, label);
                let view = if is_overdue || random.u8(..10) == 0 {
                    view.with_deadline(deadline)
                } else {
                    view
                };

                let (wait, running, forwarded) =
                    (gates.entry(id).or_default().task(), running.clone(), pool.stats().forwarded);
                let answer = view.submit(move || {
                    if brimful::current_pool_name().as_deref() == Some("p") {
                        running.lock().unwrap().insert(id);
                        wait();
                        running.lock().unwrap().remove(&id);
                    }
                });
                calls += 1;
                let was_forwarded = pool.stats().forwarded > forwarded;
                let is_admitted = answer.is_ok() && !was_forwarded;
                let (starts, queued, places) =
                    (model.could_start(lane), model.queued.len(), model.rules.queue);
                if starts || (2 * queued < places && !is_overdue) {
                    assert!(is_admitted, "task {id} of {lane:?} had room: {model:?}");
                } else if queued >= places || is_overdue {
                    assert!(!is_admitted, "task {id} of {lane:?} had no room: {model:?}");
                }
                let may_be_forwarded = model.rules.forwards && model.caps(lane) == [None; 2];
                assert_eq!(
                    was_forwarded,
                    !is_admitted && may_be_forwarded,
                    "task {id} of {lane:?}: {model:?}"
                );
                match answer {
                    Ok(handle) if is_overdue => assert_eq!(handle.join(), Err(TaskError::Expired)),
                    Ok(handle) if was_forwarded => assert_eq!(handle.join(), Ok(())),
                    Ok(handle) => {
                        handles.insert(id, handle);
                        model.queued.insert(id, lane);
                    }
                    Err(refused) if 2 * queued < places => {
                        assert_eq!(refused.reason(), Some(Reason::TooLate))
                    }
                    Err(refused) => assert!(refused.retry_after().is_some()),
                }
            }
            60..85 if !model.running.is_empty() => {
                let id = *random.choice(model.running.keys()).unwrap();
                gates[&id].open();
                assert_eq!(handles.remove(&id).unwrap().join(), Ok(()));
                model.running.remove(&id);
            }
            85..93 if !model.queued.is_empty() => {
                let id = *random.choice(model.queued.keys()).unwrap();
                assert!(handles[&id].cancel());
                assert_eq!(handles.remove(&id).unwrap().join(), Err(TaskError::Cancelled));
                model.queued.remove(&id);
            }
            93..100 => {
                model.rules = Rules::random(model.rules.threads, random);
                pools.reload_from(&model.rules.config()).unwrap();
            }
            100.. if may_expire && 2 * model.queued.len() < model.rules.queue => {
                let label = random.choice([None, Some("a"), Some("b")]).unwrap();
                let label = label.filter(|it| model.rules.tables.contains_key(it));
                let lane = Lane { label, tenant: random.bool().then(|| random.u8(..3)) };
                if model.could_start(lane) {
                    continue;
                }
                calls += expire_one(&pools, &model.rules, lane, random.bool());
                may_expire = false;
            }
            _ => continue,
        }
        println!("seed {seed}, step {id}: {model:?}");
        eventually(|| {
            let settled = model.with_running(&running.lock().unwrap().clone());
            settled.map(|settled| model = settled).is_some()
        });
        model.assert_lanes_kept_their_order();
        assert_eq!(
            assert_sums(&pool, calls).queued + pool.stats().active,
            model.queued.len() + model.running.len()
        );
    }
    gates.clear();
    handles.into_values().for_each(|handle| assert_eq!(handle.join(), Ok(())));
    pools.close().unwrap();
    assert_eq!(spare.stats().accepted, assert_sums(&pool, calls).forwarded);
}

#[test]
fn a_pool_with_lanes_does_what_the_model_allows() {
    (0..extent("BRIMFUL_MODEL_SEEDS", 80)).for_each(run);
}
