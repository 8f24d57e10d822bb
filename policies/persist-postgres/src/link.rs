//! Keeps a connection, and fails fast while there is none to be had.
//!
//! Connecting happens on a short-lived thread. A call waits for it until its deadline, unless the
//! server is already known to be down. Then the call waits only a moment, and the attempt carries
//! on for a later call to pick up.
//!
//! A commit that waits for a standby or a disk ignores both time-outs and a closed connection. So
//! that such backends do not pile up, all of a link's transactions take one advisory lock of their
//! own, and fail at once while an abandoned one holds it. A link costs at most two backends.

use std::hash::{BuildHasher, RandomState};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};
use std::{process, thread};

use brimful_core::StoreError;
use brimful_core::store::StoreErrorKind as Kind;
use tokio_postgres::Row;

use crate::connect::Source;
use crate::connection::{Connection, Fault, Parameters};
use crate::failure;

/// The least time between attempts on a server that is down.
const RETRY_EVERY: Duration = Duration::from_millis(250);
/// How long from its start such an attempt is waited for.
const MOMENT: Duration = Duration::from_millis(100);

pub(crate) struct Link {
    source: Source,
    /// The key of this link's advisory lock.
    lock: i64,
    connection: Option<Connection>,
    attempt: Option<Receiver<Result<Connection, StoreError>>>,
    last_attempt: Instant,
    /// Why the server is thought to be down.
    outage: Option<StoreError>,
}

impl Link {
    pub(crate) fn new(source: Source) -> Self {
        // A forked child has its parent's hash keys.
        let lock = (RandomState::new().hash_one((process::id(), SystemTime::now())) >> 1) as i64;
        Self {
            source,
            lock,
            connection: None,
            attempt: None,
            last_attempt: Instant::now(),
            outage: None,
        }
    }

    /// Runs and commits one statement.
    pub(crate) fn write(
        &mut self,
        sql: &str,
        parameters: &Parameters<'_>,
        deadline: Instant,
    ) -> Result<Vec<Row>, StoreError> {
        if Instant::now() >= deadline {
            return Err(StoreError::new(Kind::Unavailable, "the call's time was up; try again"));
        }
        let connection = match self.connection.take() {
            Some(connection) if !connection.is_closed() => connection,
            _ => self.connect(deadline)?,
        };
        let outcome = match connection.transact(sql, parameters, self.lock, deadline) {
            Ok(rows) => Ok(rows),
            Err(Fault::Refused(error)) => Err(error),
            Err(Fault::Lost(error)) => return Err(error),
            Err(Fault::Silent(error)) => {
                self.outage = Some(self.silence());
                return Err(error);
            }
        };
        self.connection = Some(connection);
        outcome
    }

    /// Runs a statement that changes no job, so that its commit is never in doubt.
    pub(crate) fn read(
        &mut self,
        sql: &str,
        parameters: &Parameters<'_>,
        deadline: Instant,
    ) -> Result<Vec<Row>, StoreError> {
        self.write(sql, parameters, deadline)
            .map_err(|error| if error.kind() == Kind::Uncertain { self.silence() } else { error })
    }

    fn connect(&mut self, deadline: Instant) -> Result<Connection, StoreError> {
        let attempt = match (self.attempt.take(), &self.outage) {
            (Some(attempt), _) => attempt,
            (None, Some(outage)) if self.last_attempt.elapsed() < RETRY_EVERY => {
                return Err(outage.clone());
            }
            (None, _) => self.start_attempt()?,
        };
        let until = match self.outage {
            Some(_) => deadline.min(self.last_attempt + MOMENT),
            None => deadline,
        };
        let outcome = match attempt.recv_timeout(until.saturating_duration_since(Instant::now())) {
            Ok(outcome) => outcome,
            Err(RecvTimeoutError::Timeout) => {
                self.attempt = Some(attempt);
                Err(self.outage.clone().unwrap_or_else(|| self.silence()))
            }
            Err(RecvTimeoutError::Disconnected) => {
                Err(StoreError::broken("connecting to PostgreSQL panicked; see the log"))
            }
        };
        self.outage = outcome.as_ref().err().cloned();
        outcome
    }

    fn start_attempt(&mut self) -> Result<Receiver<Result<Connection, StoreError>>, StoreError> {
        self.last_attempt = Instant::now();
        let (source, (sender, receiver)) = (self.source.clone(), mpsc::channel());
        let connect = move || {
            let _ = sender.send(source.read().and_then(|target| Connection::establish(&target)));
        };
        match thread::Builder::new().name("brimful-connect".into()).spawn(connect) {
            Ok(_) => Ok(receiver),
            Err(error) => {
                let message =
                    format!("cannot start connecting: {error}; check the limit on threads");
                Err(StoreError::new(Kind::Unavailable, message))
            }
        }
    }

    fn silence(&self) -> StoreError {
        failure::at(&self.source.to_string(), &failure::unavailable("the server does not answer"))
    }
}
