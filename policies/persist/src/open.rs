//! Creates the database, or makes sure that it is ours, and sets a connection up.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use brimful_core::store::Access;
use rusqlite::config::DbConfig::{SQLITE_DBCONFIG_ENABLE_QPSG, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE};
use rusqlite::types::Value;
use rusqlite::{Connection, MAIN_DB, OpenFlags};

use crate::failure::{Failure, Result};
use crate::schema::{self, Schema};

#[cfg(unix)]
const OWNER_ONLY: u32 = 0o600;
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

/// Options that create a file for its owner alone. On Windows, a file gets its folder's access list.
pub(crate) fn owner_only() -> fs::OpenOptions {
    #[cfg(unix)]
    return std::os::unix::fs::OpenOptionsExt::mode(&mut File::options(), OWNER_ONLY).clone();
    #[cfg(not(unix))]
    File::options()
}

/// Gives the file's real path. For a pool it creates the file, whose mode SQLite's own then copy.
pub(crate) fn locate(path: &Path, access: Access) -> Result<PathBuf> {
    // Closing any descriptor of a file drops all of the process's POSIX locks on it. So only a file
    // that does not exist is opened here, and no other thread connects until it is closed again.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = CREATING.lock().unwrap_or_else(PoisonError::into_inner);
    if access == Access::Pool {
        match owner_only().write(true).create_new(true).open(path) {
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
    db.set_prepared_statement_cache_capacity(48);
    // Otherwise SQLite compiles a statement again for each new value in a range, such as `tenant >= ?`.
    db.set_db_config(SQLITE_DBCONFIG_ENABLE_QPSG, true)?;

    // Closing a database that we refuse must not fold its log into it.
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, beside(path, "-wal").exists())?;
    let schema = Schema::of(&db)?;
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;

    if access == Access::Pool && db.is_readonly(MAIN_DB)? {
        return Err(Failure::broken("it is read-only; let this user write to it"));
    }
    if schema == Schema::Blank && access != Access::Pool {
        return Err(absent());
    }
    #[cfg(unix)]
    if schema == Schema::Blank {
        fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(OWNER_ONLY))?;
    }
    set(&db, "synchronous", Value::Integer(2))?; // FULL
    set(&db, "fullfsync", Value::Integer(1))?;
    set(&db, "journal_mode", Value::Text("wal".into()))?;
    set(&db, "journal_size_limit", Value::Integer(WAL_LIMIT as i64))?;
    schema::update(&mut db, schema)?;
    // A read gives up a migration's exclusive lock, and opens the log of a restored backup.
    Schema::of(&db)?;
    Ok(db)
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
