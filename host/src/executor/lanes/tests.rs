//! The lanes' rules on a simulated clock, so that a busy machine cannot blur them.

use brimful_core::Reason;

use super::room::{Capacity, Room};
use super::*;
use crate::config::settings::LabelSettings;
use crate::executor::Label;
use crate::task::Closure;
use crate::util::clock::MILLISECOND;

/// Lanes that one thread serves.
struct Simulation {
    lanes: Lanes,
    last_number: u64,
}

impl Simulation {
    fn with_weights(weights: &[(&str, u32)]) -> Self {
        let table = |&(name, weight): &(&str, u32)| {
            (name.to_owned(), LabelSettings { weight, ..LabelSettings::default() })
        };
        let labels = weights.iter().map(table).collect();
        let settings = Settings { labels, ..Settings::new(1, 1, String::new()) };
        Self { lanes: Lanes::new(&settings, 1), last_number: 0 }
    }

    /// Queues tasks under a name that is both their label and their tenant.
    fn queue(&mut self, name: &str, tasks: usize) -> LaneId {
        let label = Label { name: name.into(), number: 0 };
        let plain = Request::plain(Kind::Closure);
        let lane =
            self.lanes.lane_for(&Request { label: Some(&label), tenant: Some(name), ..plain });
        for _ in 0..tasks {
            self.last_number += 1;
            let header = Header { lane, ..Header::plain(self.last_number) };
            self.lanes.push(header, Task::new(Closure(|| ())));
        }
        lane
    }

    /// Runs `tasks`, each for its lane's milliseconds, and gives the milliseconds that each lane had.
    fn run<const N: usize>(&mut self, tasks: usize, times: [(LaneId, u64); N]) -> [u64; N] {
        let mut used = [0; N];
        for _ in 0..tasks {
            assert!(self.lanes.assign_next());
            let (_, charge, _) = self.lanes.pop_assigned().unwrap();
            let at = times.iter().position(|(lane, _)| *lane == charge.lane).unwrap();
            let now = self.lanes.time();
            self.lanes.finish(charge, Some([now, now, now + times[at].1 * MILLISECOND]));
            used[at] += times[at].1;
        }
        used
    }

    fn admits(&self, lane: LaneId, within_millis: u64) -> Result<Hold, Reason> {
        let pool = Capacity { threads: 1, idle_threads: 0, queue_capacity: 10_000, permits: 0 };
        Room::of(&self.lanes, lane).check(pool, self.lanes.time() + within_millis * MILLISECOND)
    }
}

#[test]
fn labels_share_time_by_weight_whatever_their_tasks_take() {
    let mut pool = Simulation::with_weights(&[("heavy", 3), ("light", 1)]);
    let (heavy, light) = (pool.queue("heavy", 1000), pool.queue("light", 1000));
    let [heavy, light] = pool.run(1000, [(heavy, 20), (light, 2)]);
    assert!(heavy.abs_diff(3 * light) <= 40, "{heavy} ms against {light} ms");
}

#[test]
fn an_idle_tenant_or_label_saves_up_no_credit() {
    for weights in [&[][..], &[("early", 1), ("late", 1)]] {
        let mut pool = Simulation::with_weights(weights);
        let (early, late) = (pool.queue("early", 1000), pool.queue("late", 1));
        pool.run(500, [(early, 10), (late, 10)]);
        pool.queue("late", 1000);
        let [early, late] = pool.run(100, [(early, 10), (late, 10)]);
        assert!(early.abs_diff(late) <= 20, "{early} ms against {late} ms, with {weights:?}");
    }
}

#[test]
fn a_burst_may_use_the_whole_deadline_and_lasting_overload_a_quarter() {
    let mut pool = Simulation::with_weights(&[]);
    let lane = pool.queue("only", 100);
    pool.run(20, [(lane, 10)]);
    assert_eq!(pool.admits(lane, 700), Err(Reason::TooLate));
    assert_eq!(pool.admits(lane, 900), Ok(Hold::Queue));

    // The queue is as long as before, but it has lost a task and not been empty for a deadline.
    pool.lanes.note_lateness(lane);
    pool.queue("only", 100);
    pool.run(100, [(lane, 10)]);
    assert_eq!(pool.admits(lane, 900), Err(Reason::TooLate));
    pool.run(65, [(lane, 10)]);
    assert_eq!(pool.admits(lane, 900), Ok(Hold::Queue));
}
