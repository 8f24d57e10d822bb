//! Creates the database, or makes sure that it is ours, and sets a connection up.

use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use brimful_core::store::Access;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::types::Value;
use rusqlite::{Connection, MAIN_DB, OpenFlags, TransactionBehavior};

use crate::failure::{Failure, Result};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"brim");
const VERSION: i32 = 1;
pub(crate) const OWNER_ONLY: u32 = 0o600;
/// SQLite's default.
pub(crate) const PAGE_SIZE: u64 = 4096;
/// The size beyond which the write-ahead log is cut back: twice what it reaches between checkpoints.
pub(crate) const WAL_LIMIT: u64 = 8 << 20;

/// The path of a file that lives beside the database.
pub(crate) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Gives the file's real path. For a pool it creates the file, whose mode SQLite's own then copy.
pub(crate) fn locate(path: &Path, access: Access) -> Result<PathBuf> {
    // Closing any descriptor of a file drops all of the process's POSIX locks on it. So only a file
    // that does not exist is opened here, and no other thread connects until it is closed again.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = CREATING.lock().unwrap_or_else(PoisonError::into_inner);
    if access == Access::Pool {
        match File::options().write(true).create_new(true).mode(OWNER_ONLY).open(path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            _ => {}
        }
    } else if !path.try_exists()? {
        return Err(absent());
    }
    if !path.metadata()?.is_file() {
        return Err(Failure::broken("it is not a file; set `path` to one, such as \"jobs.db\""));
    }
    Ok(path.canonicalize()?)
}

/// One attempt to connect. It does not wait for a lock.
pub(crate) fn connect(path: &Path, access: Access) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(Duration::ZERO)?;
    db.set_prepared_statement_cache_capacity(32);

    // Closing a database that we refuse must not fold its log into it.
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, beside(path, "-wal").exists())?;
    let blank = is_blank(&db)?;
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;

    if access == Access::Pool && db.is_readonly(MAIN_DB)? {
        return Err(Failure::broken("it is read-only; let this user write to it"));
    }
    if blank {
        if access != Access::Pool {
            return Err(absent());
        }
        fs::set_permissions(path, Permissions::from_mode(OWNER_ONLY))?;
    }
    set(&db, "synchronous", Value::Integer(2))?; // FULL
    set(&db, "fullfsync", Value::Integer(1))?;
    set(&db, "journal_mode", Value::Text("wal".into()))?;
    set(&db, "journal_size_limit", Value::Integer(WAL_LIMIT as i64))?;
    if blank {
        create_schema(&mut db)?;
    }
    Ok(db)
}

/// Whether the database holds nothing yet. One that holds anything but our schema is an error.
fn is_blank(db: &Connection) -> Result<bool> {
    let identity = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                    FROM pragma_application_id, pragma_user_version";
    match db.query_row(identity, [], |row| <(i32, i32, i64)>::try_from(row))? {
        (0, 0, 0) => Ok(true),
        (APPLICATION_ID, VERSION, _) => Ok(false),
        (APPLICATION_ID, newer, _) if newer > VERSION => Err(Failure::broken(format!(
            "its schema is version {newer} and this plugin knows version {VERSION}; \
             upgrade the persist plugin"
        ))),
        _ => Err(Failure::foreign()),
    }
}

fn create_schema(db: &mut Connection) -> Result<()> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another pool may have got here first.
    if is_blank(&transaction)? {
        transaction.execute_batch(include_str!("schema.sql"))?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", VERSION)?;
    }
    Ok(transaction.commit()?)
}

/// Sets a pragma and reads it back, since SQLite ignores one that it cannot honour.
fn set(db: &Connection, pragma: &str, wanted: Value) -> Result<()> {
    db.pragma(None, pragma, &wanted, |_| Ok(()))?;
    let found: Value = db.pragma_query_value(None, pragma, |row| row.get(0))?;
    if found != wanted {
        let cause = format!("SQLite left `{pragma}` at {found:?}, not {wanted:?}");
        return Err(Failure::broken(format!("{cause}; keep the file on a local disk")));
    }
    Ok(())
}

fn absent() -> Failure {
    Failure::broken("there is no job store here; check `path`, or start the pool to create one")
}
