//! A process that submits and runs jobs. `tests/peers` compiles this file too, so that every
//! entrant does the same work under the same clock.
//!
//! It prints 0 when it is ready, and answers each line of its input with a number:
//!
//! | Line | Answers |
//! |---|---|
//! | `submit JOBS SUBMITTERS` | `JOBS`, once they are stored |
//! | `count` | how many jobs have run here |
//! | `settle` | the nanoseconds since `submit`, once the database has no unfinished job |

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, thread};

use tokio::task::JoinSet;

static RAN: AtomicU64 = AtomicU64::new(0);

/// A job that is 200 bytes as JSON.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Letter {
    text: String,
}

impl Letter {
    const LENGTH: usize = 200 - r#"{"text":""}"#.len();

    pub(crate) fn new() -> Self {
        Self { text: "x".repeat(Self::LENGTH) }
    }

    /// All that a handler does.
    pub(crate) fn read(&self) {
        assert_eq!(self.text.len(), Self::LENGTH);
        RAN.fetch_add(1, Relaxed);
    }
}

/// A job queue whose workers are running.
pub(crate) trait Queue: Clone + Send + 'static {
    /// Returns once the job is committed and synced.
    fn store(&mut self, letter: Letter) -> impl Future<Output = ()> + Send;

    /// The same for the only submitter, which may block its thread.
    fn store_alone(&mut self, letter: Letter) -> impl Future<Output = ()> + Send {
        self.store(letter)
    }
}

/// Shares `jobs` among tasks that each store one at a time.
pub(crate) async fn submit(queue: &impl Queue, jobs: u64, submitters: u64) {
    let mut tasks = JoinSet::new();
    for submitter in 0..submitters {
        let mut queue = queue.clone();
        tasks.spawn(async move {
            for _ in 0..(jobs + submitter) / submitters {
                match submitters {
                    1 => queue.store_alone(Letter::new()).await,
                    _ => queue.store(Letter::new()).await,
                }
            }
        });
    }
    tasks.join_all().await;
}

/// Obeys the input until it ends. It blocks, so it must not be on one of the runtime's workers.
pub(crate) async fn serve(queue: &impl Queue, mut has_unfinished: impl AsyncFnMut() -> bool) {
    let mut started = Instant::now();
    println!("0");
    for line in io::stdin().lines() {
        match line.unwrap().split(' ').collect::<Vec<_>>()[..] {
            ["submit", jobs, submitters] => {
                started = Instant::now();
                submit(queue, jobs.parse().unwrap(), submitters.parse().unwrap()).await;
                println!("{jobs}");
            }
            ["count"] => println!("{}", RAN.load(Relaxed)),
            ["settle"] => {
                let asked = Instant::now();
                while has_unfinished().await {
                    assert!(asked.elapsed() < Duration::from_secs(60), "jobs were never settled");
                    thread::sleep(Duration::from_millis(1));
                }
                println!("{}", started.elapsed().as_nanos());
            }
            _ => panic!("unknown command"),
        }
    }
}
