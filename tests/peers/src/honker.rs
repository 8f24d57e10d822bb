//! honker, with every commit synced.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ::honker::{Database, EnqueueOpts, QueueOpts};

use crate::service::{self, Letter, Queue};

const BATCH: i64 = 1_000;
/// Its own waker claims one job at a time, with a commit for each. Polling makes batches.
const POLL: Duration = Duration::from_millis(20);

#[derive(Clone)]
struct Letters(Arc<::honker::Queue>);

impl Queue for Letters {
    /// Its calls block, and share one connection, so more threads would only wait for each other.
    async fn store(&mut self, letter: Letter) {
        self.0.enqueue(&letter, EnqueueOpts::default()).unwrap();
    }
}

pub(crate) async fn serve(path: &str) {
    let database = Database::open(path).unwrap();
    database.with_conn(|db| db.pragma_update(None, "synchronous", "FULL")).unwrap();
    let holds = |query| database.with_conn(|db| db.query_row(query, [], |row| row.get(0))).unwrap();
    let is_durable: bool = holds(
        "SELECT journal_mode = 'wal' AND synchronous = 2
         FROM pragma_journal_mode, pragma_synchronous",
    );
    assert!(is_durable, "the connection does not sync its commits");

    let letters = Letters(Arc::new(database.queue("letters", QueueOpts::default())));
    let queue = Arc::clone(&letters.0);
    thread::spawn(move || work(&queue));
    service::serve(&letters, async || holds("SELECT EXISTS (SELECT 1 FROM _honker_live)")).await;
    std::process::exit(0);
}

fn work(queue: &::honker::Queue) {
    loop {
        let jobs = queue.claim_batch("bench", BATCH).unwrap();
        jobs.iter().for_each(|job| job.payload_as::<Letter>().unwrap().read());
        queue.ack_batch(&Vec::from_iter(jobs.iter().map(|job| job.id)), "bench").unwrap();
        if jobs.len() < BATCH as usize {
            thread::sleep(POLL);
        }
    }
}
