//! Random operations, checked step by step against a small sequential model of a pool.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::thread;

use brimful::{Config, Job, Pool, Pools, TaskError, TaskHandle};
use brimful_tests::built::with_plugin_files;
use brimful_tests::child::extent;
use brimful_tests::gate::{Gate, assert_sums, eventually};
use fastrand::Rng;
use futures_lite::future::block_on;

#[derive(Clone, Copy, Debug)]
struct Sizes {
    core: usize,
    max: usize,
    queue: usize,
    eager: bool,
    policy: &'static str,
}

impl Sizes {
    fn random(random: &mut Rng) -> Self {
        let (max, queue) = (random.usize(1..5), random.usize(0..4));
        let policies = ["abort", "discard", "caller-runs", "discard-oldest"];
        let policy = policies[random.usize(..if queue == 0 { 3 } else { 4 })];
        Self { core: random.usize(..=max), max, queue, eager: random.bool(), policy }
    }

    fn config(self) -> Config {
        let Self { core, max, queue, eager, policy } = self;
        let growth = if eager { "threads-first" } else { "queue-first" };
        let keys = format!(
            "[pools.p]\ncore_threads = {core}\nmax_threads = {max}\nqueue_capacity = {queue}\n\
             growth = '{growth}'\nkeep_alive = '1h'\npolicy = '{policy}'"
        );
        Config::from_toml(&with_plugin_files(&keys)).unwrap()
    }
}

#[derive(Debug, Default, PartialEq)]
struct Counts {
    ended: u64,
    ran_on_caller: u64,
    discarded: u64,
    rejected: u64,
    evicted: u64,
    cancelled: u64,
    returned: u64,
}

#[derive(Debug)]
struct Model {
    sizes: Sizes,
    closed: bool,
    threads: usize,
    running: BTreeSet<u32>,
    queue: VecDeque<u32>,
    counts: Counts,
    lost: BTreeMap<u32, TaskError>,
}

impl Model {
    fn is_full(&self) -> bool {
        let held = self.running.len() + self.queue.len();
        self.threads >= self.sizes.max && held >= self.threads + self.sizes.queue
    }

    /// Returns whether the task was refused.
    fn submit(&mut self, id: u32) -> bool {
        let Sizes { core, max, queue, eager, policy } = self.sizes;
        let held = self.running.len() + self.queue.len();
        let wants_thread = held >= self.threads + if eager { 0 } else { queue };
        if self.closed || (self.is_full() && policy == "abort") {
            self.counts.rejected += 1;
            return true;
        }
        if self.threads < core.max(1) || (self.threads < max && wants_thread) {
            self.threads += 1;
            self.running.insert(id);
        } else if !self.is_full() {
            self.queue.push_back(id);
        } else if policy == "caller-runs" {
            self.counts.ran_on_caller += 1;
        } else if policy == "discard" {
            self.counts.discarded += 1;
            self.lost.insert(id, TaskError::Discarded);
        } else {
            self.counts.evicted += 1;
            self.lost.insert(self.queue.pop_front().unwrap(), TaskError::Evicted);
            self.queue.push_back(id);
        }
        false
    }

    fn finish(&mut self, id: u32) {
        self.running.remove(&id);
        self.counts.ended += 1;
        self.threads -= usize::from(self.threads > self.sizes.max);
    }

    fn resize(&mut self, sizes: Sizes) {
        self.sizes = sizes;
        let wanted = if sizes.eager { sizes.max } else { sizes.core };
        if !self.closed {
            self.threads = self.threads.max(wanted.min(self.running.len() + self.queue.len()));
        }
    }

    fn settle(&mut self) {
        while let Some(id) = self.queue.pop_front_if(|_| self.running.len() < self.threads) {
            self.running.insert(id);
        }
        let kept = if self.closed { 0 } else { self.sizes.max };
        self.threads = self.threads.min(kept).max(self.running.len());
    }
}

type Body = Box<dyn FnOnce() + Send>;

/// A job that is a closure. With no store, it is never written.
#[derive(serde::Serialize, serde::Deserialize)]
struct Wrapped(#[serde(skip)] Mutex<Option<Body>>, ());

impl Job for Wrapped {
    const KIND: &str = "wrapped";
}

struct Subject {
    gates: BTreeMap<u32, Gate>,
    handles: BTreeMap<u32, TaskHandle<()>>,
    running: Arc<Mutex<BTreeSet<u32>>>,
    pool: Pool,
}

impl Subject {
    /// Returns whether the task was refused. One in five panics as it ends.
    fn submit(&mut self, id: u32, way: u32) -> bool {
        let (wait, caller) = (self.gates.entry(id).or_default().task(), thread::current().id());
        let (running, pool) = (Arc::clone(&self.running), &self.pool);
        let task = move || {
            if thread::current().id() != caller {
                running.lock().unwrap().insert(id);
                wait();
                running.lock().unwrap().remove(&id);
            }
            id.is_multiple_of(5).then(|| std::panic::resume_unwind(Box::new("on purpose")));
        };
        let job = |task| Wrapped(Mutex::new(Some(Box::new(task) as Body)), ());
        match way {
            0 => pool.execute(task).is_err(),
            1 => pool.dispatch(job(task)).is_err(),
            2 => pool
                .group::<()>()
                .spawn(move || {
                    task();
                    Ok(())
                })
                .is_err(),
            3 | 4 => pool.submit(task).map(|handle| self.handles.insert(id, handle)).is_err(),
            5 => block_on(pool.submit_async(task))
                .map(|handle| self.handles.insert(id, handle))
                .is_err(),
            6 => block_on(pool.dispatch_async(job(task))).is_err(),
            _ => block_on(pool.execute_async(task)).is_err(),
        }
    }

    fn matches(&self, model: &Model) -> bool {
        let s = self.pool.stats();
        let counts = Counts {
            ended: s.completed + s.panicked,
            ran_on_caller: s.ran_on_caller,
            discarded: s.discarded,
            rejected: s.rejected,
            evicted: s.evicted,
            cancelled: s.cancelled,
            returned: s.returned,
        };
        (s.threads, s.active, s.queued) == (model.threads, model.running.len(), model.queue.len())
            && (counts == model.counts && *self.running.lock().unwrap() == model.running)
            && (model.closed || self.pool.is_full() == model.is_full())
    }
}

fn run(seed: u64) {
    let random = &mut Rng::with_seed(seed);
    let sizes = Sizes::random(random);
    let pools = Pools::loader().start(&sizes.config()).unwrap();
    let pool = pools.get("p").unwrap();
    pool.register_job(|job: &Wrapped, _| {
        job.0.lock().unwrap().take().unwrap()();
        Ok(())
    })
    .unwrap();
    let (running, queue, counts, lost) = Default::default();
    let mut model = Model { sizes, closed: false, threads: 0, running, queue, counts, lost };
    let (gates, handles, running) = Default::default();
    let (mut subject, mut calls) = (Subject { gates, handles, running, pool }, 0);

    for id in 1..=80 {
        match random.u32(..100) {
            0..50 => {
                // Under `caller-runs` an async caller would wait.
                let way = random.u32(..if model.sizes.policy == "caller-runs" { 5 } else { 8 });
                assert_eq!(subject.submit(id, way), model.submit(id));
                calls += 1;
            }
            50..80 if !model.running.is_empty() => {
                let id = *random.choice(&model.running).unwrap();
                subject.gates[&id].open();
                model.finish(id);
            }
            // While there is no dead entry, a cancelled task's place is sure to be freed at once.
            80..87 if model.counts.cancelled == 0 => {
                if let Some((&id, handle)) = random.choice(&subject.handles) {
                    let at = model.queue.iter().position(|queued| *queued == id);
                    assert_eq!(handle.cancel(), at.is_some());
                    model.counts.cancelled += u64::from(at.is_some());
                    model.lost.extend(
                        at.and_then(|at| model.queue.remove(at))
                            .map(|id| (id, TaskError::Cancelled)),
                    );
                }
            }
            87..93 => {
                let Sizes { core, max, .. } = Sizes::random(random);
                subject.pool.resize(core, max).unwrap();
                model.resize(Sizes { core, max, ..model.sizes });
            }
            93..98 => {
                let sizes = Sizes::random(random);
                pools.reload_from(&sizes.config()).unwrap();
                model.resize(sizes);
            }
            98 if id > 40 => {
                subject.pool.shutdown();
                model.closed = true;
            }
            99 if id > 40 => {
                assert_eq!(subject.pool.shutdown_now().len(), model.queue.len());
                (model.closed, model.counts.returned) =
                    (true, model.counts.returned + model.queue.len() as u64);
                model.lost.extend(model.queue.drain(..).map(|id| (id, TaskError::Cancelled)));
            }
            _ => continue,
        }
        model.settle();
        println!("seed {seed}, step {id}: {model:?}");
        eventually(|| subject.matches(&model));
        assert_sums(&subject.pool, calls);
    }
    subject.gates.clear();
    for (id, handle) in std::mem::take(&mut subject.handles) {
        let panicked = id.is_multiple_of(5).then(|| TaskError::Panicked("on purpose".into()));
        assert_eq!(handle.join().err(), model.lost.remove(&id).or(panicked));
    }
}

#[test]
fn the_pool_does_what_the_model_does() {
    (0..extent("BRIMFUL_MODEL_SEEDS", 150)).for_each(run);
}
