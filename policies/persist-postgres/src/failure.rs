//! Sorts failures by what the host may conclude from them.
//!
//! Only the server's main message is passed on. Its detail can quote a row, and so a payload.

use std::error::Error as _;
use std::io;

use brimful_core::StoreError;
use brimful_core::store::StoreErrorKind as Kind;
use tokio_postgres::Error;
use tokio_postgres::error::{DbError, Severity};

const REACH: &str = "check that the server is running and can be reached";
const STANDBY: &str = "check the standbys in `synchronous_standby_names`";
const LOGIN: &str = "check the user, password and database in the URL, and pg_hba.conf";

pub(crate) fn unavailable(cause: &str) -> StoreError {
    StoreError::new(Kind::Unavailable, format!("{cause}; {REACH}"))
}

/// The connection was lost, or went silent, after a transaction had been sent.
pub(crate) fn uncertain(cause: &str) -> StoreError {
    let message = format!("{cause}, so the commit may or may not have happened; {REACH}");
    StoreError::new(Kind::Uncertain, message)
}

/// The server stopped waiting for a synchronous standby, and reported the commit as done.
pub(crate) fn unreplicated() -> StoreError {
    let message = format!("the commit has not reached a synchronous standby; {STANDBY}");
    StoreError::new(Kind::Uncertain, message)
}

/// A transaction that this store gave up on is still in the server.
pub(crate) fn still_committing() -> StoreError {
    let message = format!("an earlier commit has not finished; {STANDBY}, and the server's disk");
    StoreError::new(Kind::Unavailable, message)
}

/// A failure to connect.
pub(crate) fn connecting(error: &Error) -> StoreError {
    let cause = describe(error);
    if let Some(db) = error.as_db_error() {
        // pgbouncer gives one code to all of its errors.
        let turned_away = ["authentication failed", "no such", "not allowed", "SSL required"];
        if db.code().code() == "08P01" && turned_away.iter().any(|text| cause.contains(text)) {
            return StoreError::broken(format!("{cause}; {LOGIN}"));
        }
        return reported(db);
    }
    match error.source().and_then(|source| source.downcast_ref::<io::Error>()) {
        Some(io) if io.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
            StoreError::broken(format!(
                "{cause}; check the URL's host, `sslmode` and `sslrootcert`"
            ))
        }
        _ if cause.contains("does not support TLS") => StoreError::broken(format!(
            "{cause}; turn it on there, or check `sslmode` and PGSSLMODE"
        )),
        _ if cause.contains("password missing") => StoreError::broken(format!(
            "{cause}; put it in the URL or in PGPASSWORD, since password files are not read"
        )),
        None if !error.is_closed() => StoreError::broken(format!("{cause}; check the URL")),
        _ => unavailable(&cause),
    }
}

/// The error, if it proves that the transaction was rolled back and leaves the connection usable.
///
/// A pooler that has lost its server reports a connection error, whether or not that committed.
pub(crate) fn rolled_back(error: &Error) -> Option<StoreError> {
    let db = error.as_db_error()?;
    let proof =
        db.parsed_severity() == Some(Severity::Error) && !db.code().code().starts_with("08");
    proof.then(|| reported(db))
}

fn reported(error: &DbError) -> StoreError {
    let code = error.code().code();
    let (kind, remedy) = match (code, code.get(..2).unwrap_or_default()) {
        ("53100", _) => (Kind::Full, "free some space on the server"),
        ("25006", _) => (Kind::Unavailable, "point the URL at a primary that takes writes"),
        ("57014" | "55P03", _) => {
            (Kind::Unavailable, "if this lasts, look for load or a long lock on `brimful_jobs`")
        }
        (_, "08" | "40" | "53" | "57") => {
            (Kind::Unavailable, "if this lasts, see the server's log")
        }
        // A limit of the whole server, such as on transaction ids, names no constraint.
        (_, "54") if error.constraint().is_none() && !error.message().contains("index row") => {
            (Kind::Unavailable, "see the server's log")
        }
        (_, "22" | "54") => (Kind::BadJob, "shorten the job's kind or payload"),
        (_, "28" | "3D") => (Kind::Broken, LOGIN),
        ("42501", _) => (
            Kind::Broken,
            "the user needs CONNECT, CREATE on the schema for the first start, and SELECT, INSERT, \
             UPDATE and DELETE on the `brimful_` tables",
        ),
        ("3F000", _) => (Kind::Broken, "put a schema that the user may use on its search_path"),
        ("42P07" | "42710" | "42723", _) => {
            (Kind::Broken, "it is not brimful's; use another schema")
        }
        _ => (Kind::Broken, "see the server's log"),
    };
    StoreError::new(kind, format!("{} (SQLSTATE {code}); {remedy}", error.message()))
}

pub(crate) fn describe(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(db), _) => db.message().to_owned(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}

/// A row that this plugin's own SQL would not have given.
pub(crate) fn unreadable(error: Error) -> StoreError {
    let cause = describe(&error);
    StoreError::broken(format!("{cause}; restore the `brimful_` tables and functions"))
}

pub(crate) fn at(server: &str, error: &StoreError) -> StoreError {
    StoreError::new(error.kind(), format!("{server}: {error}"))
}
