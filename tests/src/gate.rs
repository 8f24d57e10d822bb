//! Holds tasks still, so that tests need no sleeps.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use brimful::{Placement, Pool, Stats};

/// How long a test waits for something that should already be happening.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `holds`, and fails if it never does.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep((began.elapsed() / 4).min(Duration::from_millis(20)));
    }
}

/// Holds tasks until it is opened or dropped. Declare it after the pool, so that it goes first.
#[derive(Debug, Default)]
pub struct Gate(Arc<Latch>);

#[derive(Debug, Default)]
struct Latch {
    open: OnceLock<()>,
    arrived: AtomicUsize,
}

impl Gate {
    /// Takes every place in the pool with tasks that wait at a new gate.
    pub fn fill(pool: &Pool) -> Self {
        let gate = Self::default();
        let brimful::Settings { max_threads, queue_capacity, .. } = pool.info().settings;
        for _ in 0..max_threads + queue_capacity {
            assert_eq!(pool.execute(gate.task()).unwrap(), Placement::Accepted);
        }
        gate.await_arrivals(max_threads);
        gate
    }

    /// Occupies one thread with a task that waits at a new gate.
    pub fn hold(pool: &Pool) -> Self {
        let gate = Self::default();
        assert_eq!(pool.execute(gate.task()).unwrap(), Placement::Accepted);
        gate.await_arrivals(1);
        gate
    }

    /// A task that waits here.
    pub fn task(&self) -> impl Fn() + Clone + Send + Sync + use<> {
        let latch = Arc::clone(&self.0);
        move || {
            latch.arrived.fetch_add(1, SeqCst);
            latch.open.wait();
        }
    }

    /// How many tasks have come to the gate.
    pub fn arrivals(&self) -> usize {
        self.0.arrived.load(SeqCst)
    }

    /// Waits until this many have.
    #[track_caller]
    pub fn await_arrivals(&self, count: usize) {
        eventually(|| self.arrivals() >= count);
    }

    /// Lets every task through, from now on.
    pub fn open(&self) {
        self.0.open.get_or_init(|| ());
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.open();
    }
}

/// Counts what becomes of tasks.
#[derive(Clone, Debug, Default)]
pub struct Census(Arc<[AtomicUsize; 3]>);

struct Counted(Census);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.0[2].fetch_add(1, SeqCst);
    }
}

impl Census {
    /// A task that is counted when it is made, run and dropped.
    pub fn task(&self) -> impl FnOnce() + Send + use<> {
        self.0[0].fetch_add(1, SeqCst);
        let counted = Counted(self.clone());
        move || {
            let counted = counted;
            counted.0.0[1].fetch_add(1, SeqCst);
        }
    }

    /// How many tasks have run.
    pub fn ran(&self) -> u64 {
        self.0[1].load(SeqCst) as u64
    }

    /// How many tasks have not been dropped; negative if some were dropped twice.
    pub fn alive(&self) -> isize {
        self.0[0].load(SeqCst).wrapping_sub(self.0[2].load(SeqCst)).cast_signed()
    }
}

/// Checks that a pool at rest accounts for each of `calls` submissions, and gives its statistics.
#[track_caller]
pub fn assert_sums(pool: &Pool, calls: u64) -> Stats {
    let s = pool.stats();
    let placed = s.accepted
        + s.ran_on_caller
        + s.stored
        + s.duplicates
        + s.forwarded
        + s.discarded
        + s.rejected;
    assert_eq!((s.submitted, placed), (calls, calls), "{s:#?}");
    let ended =
        s.completed + s.failed + s.panicked + s.evicted + s.expired + s.cancelled + s.returned;
    assert_eq!(s.accepted + s.replayed, ended + (s.active + s.queued) as u64, "{s:#?}");
    s
}
