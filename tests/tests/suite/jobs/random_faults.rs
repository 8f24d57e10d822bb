//! Two instances go through random faults, and every promise about jobs is checked after each round.
//!
//! `BRIMFUL_FAULT_SECONDS=600` makes the test that long, and `BRIMFUL_FAULT_SEED` picks other faults.
//! The seed fixes the faults and the jobs, but not how the processes interleave. On a machine so busy
//! that a job cannot start within 300 ms of its claim, set `BRIMFUL_FAULT_SLOWNESS` to 4 or so.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::{Duration, Instant};

use brimful::store::{JobState, StoredJob};
use brimful_tests::child::{Child, extent};
use brimful_tests::gate::PATIENCE;
use brimful_tests::scripted::{Act, Scripted};
use fastrand::Rng;

use super::stores::{Backend, numbers, on_both_stores, script};
use crate::support::Site;

on_both_stores![no_promise_is_broken];

/// How many times longer than usual the lease and the timeouts are.
fn slowness() -> u32 {
    extent("BRIMFUL_FAULT_SLOWNESS", 1) as u32
}

fn lease() -> Duration {
    Duration::from_millis(300) * slowness()
}

fn keys() -> String {
    let lease = lease().as_millis();
    format!(
        "core_threads = 2\nmax_threads = 4\nqueue_capacity = 100\nlease = '{lease}ms'\n\
         job_timeout = '{lease}ms'\nshutdown_timeout = '{lease}ms'\n\
         retry = {{ attempts = 6, backoff = '5ms', max_backoff = '20ms' }}"
    )
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    Crash,
    Stop,
    Stall,
    Outage,
    /// An outage, in which more large jobs fail than can wait to be saved.
    Flood,
}

fn no_promise_is_broken(backend: Backend) {
    let mut random = Rng::with_seed(extent("BRIMFUL_FAULT_SEED", 1));
    let length = Duration::from_secs(extent("BRIMFUL_FAULT_SECONDS", 0));
    let (end, mut rounds, mut jobs) = (Instant::now() + length, 0, 0);
    for mode in ["overflow", "all"].into_iter().cycle() {
        let mut trial = Trial::new(backend, mode, random.fork());
        let mut faults =
            vec![Fault::None, Fault::Crash, Fault::Stop, Fault::Stall, Fault::Outage, Fault::Flood];
        // The short run has each fault once. Only jobs that run from memory can fill the buffer.
        if length.is_zero() {
            faults = faults.into_iter().skip((mode == "overflow").into()).step_by(2).collect();
        }
        random.shuffle(&mut faults);
        faults.iter().for_each(|&fault| trial.round(fault));
        trial.drain();
        (rounds, jobs) = (rounds + faults.len(), jobs + trial.owed.len());
        if mode == "all" && Instant::now() >= end {
            break;
        }
    }
    println!("{rounds} rounds, {jobs} jobs owed");
}

/// One store, and all that its instances have said.
struct Trial {
    site: Site,
    backend: Backend,
    random: Rng,
    instances: Vec<Child>,
    acts: Vec<Act>,
    /// The jobs that must succeed or be in the store.
    owed: BTreeSet<u64>,
    succeeded: BTreeSet<u64>,
    starts: BTreeMap<u64, u32>,
    ids: BTreeSet<String>,
    /// Whether an instance has ended in this round without giving back its claims.
    has_crashed: bool,
}

impl Trial {
    fn new(backend: Backend, mode: &str, random: Rng) -> Self {
        let site = backend.site(mode, &keys());
        drop(site.jobs_pool());
        let (acts, owed, succeeded, starts, ids) = Default::default();
        let (instances, has_crashed) = (Vec::new(), false);
        Self { site, backend, random, instances, acts, owed, succeeded, starts, ids, has_crashed }
    }

    fn round(&mut self, fault: Fault) {
        self.has_crashed = false;
        self.keep_two_running();
        self.dispatch_a_mixture();
        self.pause();
        let lasts = Duration::from_millis(self.random.u64(50..500));
        match fault {
            Fault::None => {}
            Fault::Crash => self.end_one(Child::kill),
            Fault::Stop => self.end_one(|instance| _ = instance.finish()),
            Fault::Stall => self.backend.stall(&self.site, || sleep(lasts)),
            Fault::Outage => self.backend.fail(&self.site, || sleep(lasts)),
            Fault::Flood => {
                let (flood, instance) = (self.script([Act::FailOnceLarge; 80]), &self.instances[0]);
                self.backend.fail(&self.site, || {
                    instance.say_if_running(&flood);
                    sleep(lasts * 3);
                });
            }
        }
        self.keep_two_running();
        self.dispatch_a_mixture();
        self.pause();
        // By now, whatever an earlier round left claimed has lapsed.
        sleep(lease());
        self.stop_all();

        let stored = self.check(&format!("{fault:?}"));
        if !self.has_crashed && !matches!(fault, Fault::Outage | Fault::Flood) {
            let claimed: Vec<_> = stored.iter().filter(|(_, job)| job.claimed).collect();
            assert!(claimed.is_empty(), "a stop left jobs claimed: {claimed:#?}");
        }
    }

    /// Runs what is left. Only the jobs that kill their process may then remain, dead.
    fn drain(&mut self) {
        let (began, mut lease) = (Instant::now(), lease());
        let (mut fewest, mut progressed_at) = (usize::MAX, began);
        let is_alive = |job: &StoredJob| job.state != JobState::Dead;
        while let left @ 1.. = self.site.stored().into_iter().filter(is_alive).count() {
            if left < fewest {
                (fewest, progressed_at) = (left, Instant::now());
            } else if progressed_at.elapsed() > 10 * lease {
                // On a busy machine, a debug build can take longer than a lease to claim a large job.
                self.change_lease(lease, 2 * lease);
                (lease, progressed_at) = (2 * lease, Instant::now());
            }
            assert!(
                began.elapsed() < 3 * PATIENCE * slowness(),
                "it never drained: {:#?}",
                self.site.stored()
            );
            self.keep_two_running();
            sleep(lease);
            // Hung handlers may have taken all of its threads.
            if self.random.u8(..4) == 0 {
                self.end_one(|instance| _ = instance.finish());
            }
        }
        self.stop_all();
        self.check("the drain");
    }

    /// Stops the instances, so that the next ones have the new lease.
    fn change_lease(&mut self, old: Duration, new: Duration) {
        self.stop_all();
        let [old, new] = [old, new].map(|lease| format!("lease = '{}ms'", lease.as_millis()));
        let config = std::fs::read_to_string(self.site.config()).unwrap();
        self.site.configure(&config.replace(&old, &new));
    }

    fn pause(&mut self) {
        sleep(Duration::from_micros(self.random.u64(..100_000)));
    }

    fn script(&mut self, acts: impl IntoIterator<Item = Act>) -> String {
        let first = self.acts.len();
        self.acts.extend(acts);
        script((first..self.acts.len()).map(|number| (number as u64, self.acts[number])))
    }

    fn dispatch_a_mixture(&mut self) {
        for at in 0..self.instances.len() {
            let draw = |_| match self.random.u32(..2000) {
                0 => Act::Kill,
                1..20 => Act::HangOnce,
                20..100 => Act::Dawdle,
                100..160 => Act::Chain,
                160..260 => Act::Snooze,
                260..500 => Act::FailOnce,
                _ => Act::Succeed,
            };
            let acts: Vec<_> = (0..80).map(draw).collect();
            let line = self.script(acts);
            self.instances[at].say_if_running(&line);
        }
    }

    fn keep_two_running(&mut self) {
        while let Some(ended) = self.instances.iter_mut().position(Child::has_ended) {
            self.end(ended, Child::kill);
        }
        while self.instances.len() < 2 {
            let instance = self.site.scripted_runner();
            instance.hear("ready", 1);
            self.instances.push(instance);
        }
    }

    fn stop_all(&mut self) {
        self.instances.iter_mut().for_each(Child::close_input);
        while !self.instances.is_empty() {
            self.end(0, |instance| _ = instance.finish());
        }
    }

    fn end_one(&mut self, how: fn(&mut Child)) {
        let at = self.random.usize(..self.instances.len());
        self.end(at, how);
    }

    /// Ends an instance, and takes note of all that it said.
    fn end(&mut self, at: usize, how: fn(&mut Child)) {
        let mut instance = self.instances.remove(at);
        how(&mut instance);
        assert_eq!(instance.heard("changed "), [""; 0], "jobs were changed by being stored");
        for line in instance.heard("stored ") {
            let (number, id) = line.split_once(' ').unwrap();
            assert!(self.ids.insert(id.to_owned()), "two jobs have the id {id}");
            self.owed.insert(number.parse().unwrap());
        }
        // Jobs in memory may go down with a process that is killed, or that says that it has lost some.
        if instance.heard("closed ") == ["0"] {
            self.owed.extend(numbers(instance.heard("accepted ")));
        } else {
            self.has_crashed = true;
        }
        self.succeeded.extend(numbers(instance.heard("succeeded ")));
        for number in numbers(instance.heard("started ")) {
            *self.starts.entry(number).or_default() += 1;
        }
    }

    /// Checks the store while nothing runs, and gives its jobs by number.
    fn check(&self, after: &str) -> Vec<(u64, StoredJob)> {
        let (mut backlog, mut stored) = (self.site.backlog(), Vec::new());
        for job in self.site.stored() {
            let payload = backlog.show(job.id).unwrap().unwrap().payload.unwrap();
            let scripted: Scripted = serde_json::from_str(&payload).unwrap();
            assert!(scripted.is_unchanged(), "after {after}, a job has changed: {job:?}");

            // A crash can come between the record of a start and the handler, but only as a lapse.
            let starts = self.starts.get(&scripted.number).copied().unwrap_or(0);
            let could_have_used = starts + job.lapses.saturating_sub(1) + u32::from(job.lapses > 0);
            assert!(
                job.rest.attempts <= could_have_used,
                "after {after}, {starts} starts: {job:?}"
            );
            let is_innocent = scripted.act != Act::Kill || starts == 0;
            assert!(!(is_innocent && job.state == JobState::Dead), "after {after}: {job:?}");
            stored.push((scripted.number, job));
        }
        let kept: BTreeSet<_> = stored.iter().map(|(number, _)| *number).collect();
        let lost: Vec<_> =
            self.owed.difference(&self.succeeded).filter(|n| !kept.contains(n)).collect();
        assert!(lost.is_empty(), "after {after}, these jobs are lost: {lost:?}");
        stored
    }
}
