//! Replays scenarios recorded from OpenJDK 17.0.15's `ThreadPoolExecutor`.
//!
//! Each line of `data/jdk-traces.jsonl` is a pool and its steps. A task on a worker runs until its
//! `finish` step. After each step come the tasks running, the tasks queued and the thread count.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::thread;

use brimful::{Cause, Placement, Pool};
use brimful_tests::built;
use brimful_tests::gate::{Gate, assert_sums, eventually};
use serde::Deserialize;

#[derive(Deserialize)]
struct Trace {
    id: String,
    core: usize,
    max: usize,
    queue: usize,
    policy: String,
    steps: Vec<Step>,
}

#[derive(Debug, Deserialize)]
struct Step {
    #[serde(flatten)]
    op: Op,
    running: BTreeSet<u32>,
    queued: Vec<u32>,
    threads: usize,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "op", rename_all = "kebab-case")]
enum Op {
    Submit { task: u32, fate: String, evicted: Vec<u32> },
    Finish { task: u32 },
    Resize { core: usize, max: usize },
    Shutdown,
    ShutdownNow { returned: Vec<u32> },
}

#[derive(Default)]
struct Seen {
    running: BTreeSet<u32>,
    /// Tasks that exist and have not started.
    unstarted: BTreeSet<u32>,
    dropped_unrun: Vec<u32>,
}

struct Tracked(u32, Arc<Mutex<Seen>>);

impl Drop for Tracked {
    fn drop(&mut self) {
        let mut seen = self.1.lock().unwrap();
        seen.running.remove(&self.0);
        if seen.unstarted.remove(&self.0) {
            seen.dropped_unrun.push(self.0);
        }
    }
}

struct Replay {
    gates: BTreeMap<u32, Gate>,
    pool: Pool,
    seen: Arc<Mutex<Seen>>,
    calls: u64,
}

impl Replay {
    fn submit(&mut self, id: u32) -> &'static str {
        let (wait, caller) = (self.gates.entry(id).or_default().task(), thread::current().id());
        let tracked = Tracked(id, Arc::clone(&self.seen));
        self.seen.lock().unwrap().unstarted.insert(id);
        self.calls += 1;
        let placed = self.pool.execute(move || {
            let tracked = tracked;
            let mut seen = tracked.1.lock().unwrap();
            seen.unstarted.remove(&id);
            seen.running.insert(id);
            drop(seen);
            (thread::current().id() != caller).then(wait);
        });
        match placed {
            Ok(Placement::Accepted) => "accepted",
            Ok(Placement::RanOnCaller) => "ran-on-caller",
            Ok(_) => "dropped",
            Err(refused) if *refused.cause() == Cause::ShutDown => "shut down",
            Err(_) => "refused",
        }
    }

    fn take_dropped(&self) -> Vec<u32> {
        std::mem::take(&mut self.seen.lock().unwrap().dropped_unrun)
    }

    fn step(&mut self, step: &Step) {
        match &step.op {
            Op::Submit { task, fate, evicted } => {
                // The one difference: after a shutdown the JDK may drop a task without a word.
                let closed = self.pool.is_shutdown() && ["dropped", "refused"].contains(&&**fate);
                assert_eq!(self.submit(*task), if closed { "shut down" } else { fate });
                let dropped: Vec<_> =
                    self.take_dropped().into_iter().filter(|id| id != task).collect();
                assert_eq!(dropped, *evicted);
            }
            Op::Finish { task } => self.gates[task].open(),
            Op::Resize { core, max } => self.pool.resize(*core, *max).unwrap(),
            Op::Shutdown => self.pool.shutdown(),
            Op::ShutdownNow { returned } => {
                drop(self.pool.shutdown_now());
                assert_eq!(self.take_dropped(), *returned);
            }
        }
        eventually(|| {
            let (stats, seen) = (self.pool.stats(), self.seen.lock().unwrap());
            seen.running == step.running
                && seen.unstarted.iter().eq(&step.queued)
                && (stats.threads, stats.active) == (step.threads, step.running.len())
                && stats.queued == step.queued.len()
                && is_settled(&self.pool, step)
        });
        assert_sums(&self.pool, self.calls);
    }
}

/// A task that has ended leaves `active` an instant before its place is free and it is counted.
fn is_settled(pool: &Pool, step: &Step) -> bool {
    let (s, settings) = (pool.stats(), pool.info().settings);
    let held = step.running.len() + step.queued.len();
    let full =
        held >= step.threads + settings.queue_capacity && step.threads >= settings.max_threads;
    s.accepted == s.completed + s.evicted + s.returned + held as u64
        && (pool.is_shutdown() || pool.is_full() == full)
}

#[test]
fn every_trace_matches() {
    let lines = include_str!("../../data/jdk-traces.jsonl").lines();
    let traces: Vec<Trace> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((traces.len(), traces.iter().map(|t| t.steps.len()).sum()), (200, 5374));
    for Trace { id, core, max, queue, policy, steps } in &traces {
        let pool = built::pool(&format!(
            "core_threads = {core}\nmax_threads = {max}\nqueue_capacity = {queue}\n\
             policy = '{policy}'\nkeep_alive = '1h'"
        ));
        assert!(matches!(pool.info().policies[0].origin, brimful::Origin::File(_)));
        let mut replay = Replay { gates: BTreeMap::new(), pool, seen: Arc::default(), calls: 0 };
        for step in steps {
            println!("{id}: {step:?}");
            replay.step(step);
        }
    }
}
