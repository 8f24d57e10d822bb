//! Recognises, creates and migrates the schema.

use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::columns::Now;
use crate::failure::{Failure, Result};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"brim");
const VERSION: i32 = 2;

/// What a database holds. One that holds anything else is refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Schema {
    Blank,
    Version1,
    Current,
}

impl Schema {
    pub(crate) fn of(db: &Connection) -> Result<Self> {
        let identity = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                        FROM pragma_application_id, pragma_user_version";
        match db.query_row(identity, [], |row| <(i32, i32, i64)>::try_from(row))? {
            (0, 0, 0) => Ok(Self::Blank),
            (APPLICATION_ID, 1, _) => Ok(Self::Version1),
            (APPLICATION_ID, VERSION, _) => Ok(Self::Current),
            (APPLICATION_ID, newer, _) if newer > VERSION => Err(Failure::broken(format!(
                "its schema is version {newer} and this plugin knows version {VERSION}; \
                 upgrade the persist plugin"
            ))),
            _ => Err(Failure::foreign()),
        }
    }
}

/// Brings the database from `found` to the current schema, in one transaction.
pub(crate) fn update(db: &mut Connection, found: Schema) -> Result<()> {
    if found == Schema::Current {
        return Ok(());
    }
    // An older instance that is still running could no longer save the jobs that it has accepted.
    // Every open connection holds a shared lock, so the exclusive one shows that there is none.
    if found == Schema::Version1 {
        db.pragma_update(None, "locking_mode", "exclusive")?;
    }
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate);
    let transaction = transaction.map_err(|error| match found {
        Schema::Version1 => Failure::before_migration(error),
        _ => error.into(),
    })?;
    // Another pool may have got here first.
    match Schema::of(&transaction)? {
        Schema::Blank => create(&transaction)?,
        Schema::Version1 => migrate_from_1(&transaction)?,
        Schema::Current => {}
    }
    transaction.commit()?;
    Ok(db.pragma_update(None, "locking_mode", "normal")?)
}

fn create(db: &Transaction<'_>) -> rusqlite::Result<()> {
    db.execute_batch(include_str!("schema.sql"))?;
    db.pragma_update(None, "application_id", APPLICATION_ID)?;
    db.pragma_update(None, "user_version", VERSION)
}

/// Copies the tables, since a column that is added to one would come after the payload.
fn migrate_from_1(db: &Transaction<'_>) -> rusqlite::Result<()> {
    db.execute_batch(
        "DROP INDEX jobs_by_id;
         DROP INDEX jobs_by_due;
         ALTER TABLE pools RENAME TO pools_1;
         ALTER TABLE jobs RENAME TO jobs_1;
         ALTER TABLE arrivals RENAME TO arrivals_1;",
    )?;
    create(db)?;
    // In version 1 a claim counted as started, and `due` held the end of its lease.
    db.execute(
        "INSERT INTO jobs (seq, pool, id, kind, label, tenant, dead, due, wakes, token, started,
                           attempts, stored, reason, error, payload)
         SELECT seq, pool, id, kind, '', '', dead, due, iif(due > ?, due, NULL), token,
                token IS NOT NULL, attempts, stored, reason, error, payload
         FROM jobs_1",
        [Now::read().0],
    )?;
    db.execute_batch(
        "INSERT INTO arrivals (seq, pool, id, kind, label, tenant, dead, due, wakes,
                               attempts, stored, reason, error, payload)
         SELECT seq, pool, id, kind, '', '', dead, due, iif(due > stored, due, NULL),
                attempts, stored, reason, error, payload
         FROM arrivals_1;

         INSERT INTO pools (id, name, delayed, dead)
         SELECT id, name, (SELECT count(*) FROM jobs
                           WHERE pool = pools_1.id AND wakes IS NOT NULL AND token IS NULL), dead
         FROM pools_1;
         UPDATE pools SET backlog = (SELECT pending FROM pools_1 WHERE id = pools.id) - delayed;

         DROP TABLE pools_1;
         DROP TABLE jobs_1;
         DROP TABLE arrivals_1;",
    )
}
