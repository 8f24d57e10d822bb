//! Storing alone, against the least that SQLite can do to keep the same bytes.

use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::database::{Database, Engine};
use super::ours;
use super::service::Letter;
use crate::race::Bench;

pub(super) fn races(bench: &Bench) {
    for (submitters, jobs, peer) in
        [(1, 5_000, "bare one-row commits"), (1_000, 200_000, "bare batched inserts")]
    {
        let ours = |jobs| ours::overflow(&Database::fresh(Engine::Sqlite), jobs, submitters);
        bench
            .race(&format!("jobs: sqlite, store only, {submitters} submitters"), ours)
            .of_size(jobs)
            .peer(peer, |rows| bare(rows, submitters))
            .run();
    }
}

/// Inserts a payload that is serialised already into a table with no index.
fn bare(rows: u64, rows_a_commit: u64) -> Duration {
    let database = Database::fresh(Engine::Sqlite);
    let db = Connection::open(database.address()).unwrap();
    db.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         CREATE TABLE jobs (id INTEGER PRIMARY KEY, payload BLOB NOT NULL)",
    )
    .unwrap();
    let number = |query| db.query_row(query, [], |row| row.get::<_, i64>(0)).unwrap() as u64;
    let durable = "SELECT journal_mode = 'wal' AND synchronous = 2
                   FROM pragma_journal_mode, pragma_synchronous";
    assert_eq!(number(durable), 1, "SQLite ignored a pragma");
    let [mut begin, mut insert, mut commit] =
        ["BEGIN", "INSERT INTO jobs (payload) VALUES (?)", "COMMIT"]
            .map(|statement| db.prepare(statement).unwrap());
    let payload = serde_json::to_vec(&Letter::new()).unwrap();

    let started = Instant::now();
    for _ in 0..rows / rows_a_commit {
        begin.execute([]).unwrap();
        for _ in 0..rows_a_commit {
            insert.execute([&payload]).unwrap();
        }
        commit.execute([]).unwrap();
    }
    let took = started.elapsed();

    assert_eq!(number("SELECT count(*) FROM jobs WHERE length(payload) = 200"), rows);
    took
}
