//! A service whose jobs fail, hang and kill it as they are told to.
//!
//! It loads the config that is its argument. Each line of its input is a list of [`Scripted`] jobs as
//! JSON, such as `[[1, "succeed"], [2, "kill"]]`, which a new thread dispatches. When the input ends,
//! it closes its pool and exits. It prints:
//!
//! | Line | When |
//! |---|---|
//! | `stored N ID`, `duplicate N ID`, `accepted N`, `refused N` | a job has been dispatched |
//! | `started N`, `succeeded N` | a handler has |
//! | `changed N` | a handler was given a job that is not as it was made |
//! | `closed UNSAVED` | the pool has closed, or has run out of time |

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use brimful::{JobContext, JobError, Placement, Pool, Pools};
use brimful_tests::scripted::{Act, NEXT_STEP, Scripted};
use rustix::process::{Signal, getpid, kill_process};

const DAWDLE: Duration = Duration::from_millis(30);

fn main() {
    let pools = Pools::load(std::env::args().nth(1).unwrap()).unwrap_or_else(|e| panic!("{e}"));
    let pool = &pools.get("jobs").unwrap();
    pool.register_job(handle).unwrap();
    println!("ready");
    thread::scope(|scope| {
        for line in std::io::stdin().lines() {
            let jobs: Vec<(u64, Act)> = serde_json::from_str(&line.unwrap()).unwrap();
            scope.spawn(|| jobs.into_iter().for_each(|(n, act)| _ = dispatch(pool, n, act)));
        }
    });
    let unsaved = pool.close().map_or_else(|unfinished| unfinished.unsaved_jobs, |()| 0);
    println!("closed {unsaved}");
    std::process::exit(0);
}

fn handle(job: &Scripted, cx: &JobContext<'_>) -> Result<(), JobError> {
    static SNOOZED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
    let (number, is_first) = (job.number, cx.attempt() == 1);
    println!("started {number}");
    if !job.is_unchanged() {
        println!("changed {number}");
    }
    match job.act {
        Act::Dawdle => thread::sleep(DAWDLE),
        Act::FailOnce | Act::FailOnceLarge if is_first => return Err(JobError::new("as told")),
        Act::Snooze if SNOOZED.lock().unwrap().insert(number) => {
            return Err(JobError::retry_after(DAWDLE));
        }
        Act::HangOnce if is_first => loop {
            thread::park();
        },
        Act::Chain => {
            thread::sleep(DAWDLE);
            if !dispatch(cx.pool(), number + NEXT_STEP, Act::Succeed) {
                return Err(JobError::retry_after(DAWDLE));
            }
        }
        Act::Kill => kill_process(getpid(), Signal::KILL)?,
        _ => {}
    }
    println!("succeeded {number}");
    Ok(())
}

/// Returns whether the pool took the job.
fn dispatch(pool: &Pool, number: u64, act: Act) -> bool {
    let placed = pool.dispatch(Scripted::new(number, act));
    match &placed {
        Ok(Placement::Stored(id)) => println!("stored {number} {id}"),
        Ok(Placement::Duplicate(id)) => println!("duplicate {number} {id}"),
        Ok(_) => println!("accepted {number}"),
        Err(_) => println!("refused {number}"),
    }
    placed.is_ok()
}
