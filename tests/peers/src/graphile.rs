//! graphile_worker, with a local queue and batched completion.

use std::time::Duration;

use graphile_worker::{
    IntoTaskHandlerResult, JobSpec, LocalQueueConfig, TaskHandler, WorkerContext, WorkerOptions,
    WorkerUtils,
};
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;

use crate::service::{self, Letter, Queue};

/// On two cores, 8 and 24 were slower.
const CONNECTIONS: u32 = 4;

impl TaskHandler for Letter {
    const IDENTIFIER: &str = "letter";

    async fn run(self, _: WorkerContext) -> impl IntoTaskHandlerResult {
        self.read();
    }
}

impl Queue for WorkerUtils {
    async fn store(&mut self, letter: Letter) {
        self.add_job(letter, JobSpec::default()).await.unwrap();
    }
}

pub(crate) async fn serve(url: &str) {
    let pool = PgPoolOptions::new().min_connections(CONNECTIONS).max_connections(CONNECTIONS);
    let pool = pool.test_before_acquire(false).connect(url).await.unwrap();
    let options = WorkerOptions::default()
        .pg_pool(pool.clone())
        .define_job::<Letter>()
        .concurrency(16)
        // Polling was faster than a fetch for each notification.
        .use_notification_delivery(false)
        .poll_interval(Duration::from_millis(20))
        .local_queue(LocalQueueConfig::default().with_size(1_000))
        .complete_job_batch_delay(Duration::from_millis(5))
        .listen_os_shutdown_signals(false);
    let worker = options.init().await.unwrap();
    let queue = worker.create_utils();
    tokio::spawn(async move { worker.run().await.unwrap() });

    let unfinished = "SELECT EXISTS (SELECT FROM graphile_worker._private_jobs)";
    service::serve(&queue, async || holds(&pool, unfinished).await).await;

    let durable = "SELECT current_setting('synchronous_commit') = 'on'";
    assert!(holds(&pool, durable).await, "the connection did not sync its commits");
    std::process::exit(0);
}

async fn holds(pool: &PgPool, query: &'static str) -> bool {
    sqlx::query_scalar(query).fetch_one(pool).await.unwrap()
}
