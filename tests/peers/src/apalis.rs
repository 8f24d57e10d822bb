//! apalis-sqlite, with every commit synced.

use std::time::Duration;

use apalis::prelude::*;
use apalis_sqlite::{Config, SqliteConnectOptions, SqlitePool, SqlitePoolOptions, SqliteStorage};
use sqlx::sqlite::{SqliteConnection, SqliteJournalMode, SqliteSynchronous};

use crate::service::{self, Letter, Queue};

const BATCH: usize = 1_000;
/// Polling makes larger batches than the update hook, which was no faster.
const POLL: Duration = Duration::from_millis(50);

impl Queue for SqliteStorage<Letter> {
    async fn store(&mut self, letter: Letter) {
        self.push(letter).await.unwrap();
    }
}

pub(crate) async fn serve(path: &str) {
    prepare(connect(path).await).await;
    let pool = connect(path).await;
    // A fetch has claimed the job already, so marking it as running is a write that can be spared.
    let config = Config::default().batch_size(BATCH).lock_tasks(false);
    let storage = SqliteStorage::<Letter>::new(&pool).with_config(config);
    let backend = storage.clone().poll_with_strategy(Strategy::new().interval(POLL));
    let worker = WorkerBuilder::new("bench").backend(backend).concurrency(BATCH).build(handle);
    tokio::spawn(async { worker.run().await.unwrap() });

    let unfinished = "SELECT EXISTS (SELECT 1 FROM Jobs
         WHERE status IN ('Pending', 'Queued', 'Running', 'Failed'))";
    service::serve(&storage, async || {
        sqlx::query_scalar(unfinished).fetch_one(&pool).await.unwrap()
    })
    .await;
    std::process::exit(0);
}

/// Makes the tables, without `SqliteStorage::setup`, which would also turn syncing off.
///
/// It leaves statistics too: with none, SQLite scans every finished job to acknowledge a batch.
async fn prepare(pool: SqlitePool) {
    SqliteStorage::migrations().run(&pool).await.unwrap();
    let samples = (0..2_000).map(|_| Letter::new()).collect();
    SqliteStorage::<Letter>::new(&pool)
        .with_config(Config::default())
        .push_bulk(samples)
        .await
        .unwrap();
    // The histograms would say that no job ever has a worker.
    let analyze = "ANALYZE; DELETE FROM sqlite_stat4; DELETE FROM Jobs";
    sqlx::raw_sql(analyze).execute(&pool).await.unwrap();
    pool.close().await;
}

async fn handle(letter: Letter) -> Result<(), BoxDynError> {
    letter.read();
    Ok(())
}

/// One connection, so that writers take turns instead of sleeping in the busy handler.
async fn connect(path: &str) -> SqlitePool {
    let options = SqliteConnectOptions::new()
        .filename(path)
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .pragma("temp_store", "MEMORY")
        .pragma("cache_size", "64000");
    let pool = SqlitePoolOptions::new().max_connections(1).test_before_acquire(false);
    let pool = pool.after_connect(|connection, _| Box::pin(assert_durable(connection)));
    pool.connect_with(options).await.unwrap()
}

async fn assert_durable(connection: &mut SqliteConnection) -> sqlx::Result<()> {
    let query = "SELECT journal_mode, synchronous FROM pragma_journal_mode, pragma_synchronous";
    let found: (String, i64) = sqlx::query_as(query).fetch_one(connection).await?;
    assert_eq!(found, ("wal".to_owned(), 2), "a connection does not sync its commits");
    Ok(())
}
