//! A service for tests to kill, pause and overload. It knows nothing of any store.
//!
//! It loads the config that is its argument, and obeys lines on its input until that ends:
//!
//! | Line | Does |
//! |---|---|
//! | `handle` | registers the handler, which prints `ran N ATTEMPT` |
//! | `tenant` | gives a tenant to all that is submitted from then on |
//! | `fill` | takes every place in the pool `jobs` |
//! | `occupy` | takes one of its threads |
//! | `open` | undoes those two, and prints `drained` once the pool is empty |
//! | `hold` | makes the handler print `held N` and never return |
//! | `dispatch FROM TO` | dispatches those jobs on a new thread, and prints where each went |
//!
//! With the arguments `--lock FILE`, it only holds the write lock of that SQLite database.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use brimful::{Job, JobContext, JobError, Placement, Pool, Pools};
use brimful_tests::gate::{Gate, eventually};

static HOLD: AtomicBool = AtomicBool::new(false);

#[derive(serde::Serialize, serde::Deserialize)]
struct Numbered(u64);

impl Job for Numbered {
    const KIND: &str = "numbered";
}

fn main() {
    if std::env::args().nth(1).unwrap() == "--lock" {
        let db = rusqlite::Connection::open(std::env::args().nth(2).unwrap()).unwrap();
        db.execute_batch("BEGIN IMMEDIATE").unwrap();
        println!("locked");
        return std::io::stdin().lines().for_each(drop);
    }
    let pools = Pools::load(std::env::args().nth(1).unwrap()).unwrap_or_else(|e| panic!("{e}"));
    let plain = pools.get("jobs").unwrap();
    let for_tenant = plain.for_tenant("acme");
    let mut pool = &plain;
    let mut gates = Vec::new();
    thread::scope(|scope| {
        for line in std::io::stdin().lines() {
            match line.unwrap().split(' ').collect::<Vec<_>>()[..] {
                ["handle"] => pool.register_job(handle).unwrap(),
                ["tenant"] => pool = &for_tenant,
                ["fill"] => gates.push(Gate::fill(pool)),
                ["occupy"] => gates.push(Gate::hold(pool)),
                ["open"] => {
                    gates.clear();
                    eventually(|| pool.stats().active + pool.stats().queued == 0);
                    println!("drained");
                }
                ["hold"] => HOLD.store(true, SeqCst),
                ["dispatch", from, to] => {
                    let numbers = from.parse().unwrap()..=to.parse().unwrap();
                    scope.spawn(move || numbers.for_each(|number| dispatch(pool, number)));
                }
                _ => panic!("unknown command"),
            }
        }
    });
    drop(gates);
    pools.close().unwrap();
}

fn handle(&Numbered(number): &Numbered, cx: &JobContext<'_>) -> Result<(), JobError> {
    if HOLD.load(SeqCst) {
        println!("held {number}");
        loop {
            thread::park();
        }
    }
    println!("ran {number} {}", cx.attempt());
    Ok(())
}

fn dispatch(pool: &Pool, number: u64) {
    match pool.dispatch(Numbered(number)) {
        Ok(Placement::Stored(_)) => println!("stored {number}"),
        Ok(_) => println!("accepted {number}"),
        Err(_) => {
            println!("refused {number}");
            thread::sleep(std::time::Duration::from_millis(1));
        }
    }
}
