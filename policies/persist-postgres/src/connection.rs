//! One connection, on which a transaction takes one round trip.

use std::thread;
use std::time::Instant;

use brimful_core::StoreError;
use brimful_core::store::StoreErrorKind as Kind;
use futures_util::future::join3;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::yield_now;
use tokio::time::timeout_at;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use crate::connect::{Session, Target, dial};
use crate::failure;

pub(crate) type Parameters<'a> = [(&'a (dyn ToSql + Sync), Type)];

/// Why a transaction gave no rows.
pub(crate) enum Fault {
    /// The server rolled it back. The connection is still good.
    Refused(StoreError),
    /// The connection is of no more use, but another may be.
    Lost(StoreError),
    /// The deadline passed with no answer.
    Silent(StoreError),
}

pub(crate) struct Connection {
    session: Session,
    driver: Driver,
    /// The server's name in messages.
    server: String,
}

impl Connection {
    pub(crate) fn establish(target: &Target) -> Result<Self, StoreError> {
        let server = target.to_string();
        let driver = Driver::new()?;
        let session = driver.run(dial(target)).map_err(|error| failure::at(&server, &error))?;
        Ok(Self { session, driver, server })
    }

    /// Whether the server has hung up. Finding out before sending spares an uncertain commit.
    pub(crate) fn is_closed(&self) -> bool {
        // The first turn reads the socket's events, and the second acts on them.
        self.driver.run(async {
            yield_now().await;
            yield_now().await;
        });
        self.session.client.is_closed()
    }

    /// Runs one statement in a transaction of its own, and commits it durably.
    ///
    /// `BEGIN`, the statement and `COMMIT` are sent together. The statement is unnamed and the
    /// settings are local, so a pooler may give each transaction to another server.
    ///
    /// The transaction holds the advisory lock `lock`, and is refused if another has it.
    pub(crate) fn transact(
        &self,
        sql: &str,
        parameters: &Parameters<'_>,
        lock: i64,
        deadline: Instant,
    ) -> Result<Vec<Row>, Fault> {
        let (client, begin) = (&self.session.client, begin(lock, deadline));
        let flight = join3(
            client.batch_execute(&begin),
            client.query_typed(sql, parameters),
            client.batch_execute("COMMIT"),
        );
        let here = |error: StoreError| failure::at(&self.server, &error);
        let Ok((begun, rows, committed)) =
            self.driver.run(async { timeout_at(deadline.into(), flight).await })
        else {
            return Err(Fault::Silent(here(failure::uncertain(
                "the server did not answer in time",
            ))));
        };
        if self.session.has_unreplicated_commit() {
            return Err(Fault::Lost(here(failure::unreplicated())));
        }
        if begun.as_ref().is_err_and(|error| error.code() == Some(&SqlState::DIVISION_BY_ZERO)) {
            return Err(Fault::Refused(here(failure::still_committing())));
        }
        begun.and(rows).and_then(|rows| committed.map(|()| rows)).map_err(|error| {
            match failure::rolled_back(&error) {
                // After a failover, a new connection may find the new primary.
                Some(refusal) if error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION) => {
                    Fault::Lost(here(refusal))
                }
                Some(refusal) => Fault::Refused(here(refusal)),
                None => Fault::Lost(here(failure::uncertain(&failure::describe(&error)))),
            }
        })
    }
}

/// The server gives up a little before the client, so that a slow statement has a known outcome. It
/// also gives up on a client that vanishes while it holds locks.
///
/// Plain SQL cannot raise an error, so a lock that is taken shows as a division by zero.
fn begin(lock: i64, deadline: Instant) -> String {
    let left = deadline.saturating_duration_since(Instant::now());
    let millis = (left.as_millis() * 9 / 10).clamp(1, i32::MAX as u128);
    let client_millis = millis.max(1000);
    format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED;
         SELECT 1 / pg_try_advisory_xact_lock({lock})::integer,
                set_config('statement_timeout', '{millis}', true),
                set_config('idle_in_transaction_session_timeout', '{client_millis}', true),
                set_config('tcp_user_timeout', '{client_millis}', true),
                CASE current_setting('synchronous_commit')
                    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"
    )
}

/// A runtime with no threads of its own, which can be used and dropped inside another runtime.
struct Driver(Option<Runtime>);

impl Driver {
    fn new() -> Result<Self, StoreError> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(|error| {
            let message = format!("cannot set up a connection: {error}; check the limit on files");
            StoreError::new(Kind::Unavailable, message)
        })?;
        Ok(Self(Some(runtime)))
    }

    fn run<T: Send>(&self, future: impl Future<Output = T> + Send) -> T {
        let runtime = self.0.as_ref().expect("the runtime is taken only by drop");
        if Handle::try_current().is_err() {
            return runtime.block_on(future);
        }
        // tokio refuses to block on one runtime from a thread of another.
        thread::scope(|scope| scope.spawn(|| runtime.block_on(future)).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if self.0.is_some() {
            // The client is gone by now, and one more turn lets its connection say goodbye.
            self.run(yield_now());
        }
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
