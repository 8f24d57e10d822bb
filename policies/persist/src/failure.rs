//! Sorts failures by what the host may conclude from them.

use std::io;
use std::path::Path;

use brimful_core::StoreError;
use brimful_core::store::StoreErrorKind as Kind;
use rusqlite::{ErrorCode, ffi};

pub(crate) type Result<T> = std::result::Result<T, Failure>;

/// A [`StoreError`] that does not name the file yet.
pub(crate) struct Failure {
    pub kind: Kind,
    /// Whether the system refused a write, in which case the log lacks the commit's last frame.
    pub is_failed_write: bool,
    /// Whether a migration has to wait, because another program has the file open.
    pub is_in_use: bool,
    message: String,
}

impl Failure {
    pub(crate) fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, is_failed_write: false, is_in_use: false, message: message.into() }
    }

    pub(crate) fn broken(message: impl Into<String>) -> Self {
        Self::new(Kind::Broken, message)
    }

    pub(crate) fn disk_full() -> Self {
        Self::new(Kind::Full, "its disk is full; free some space, or let the backlog drain")
    }

    pub(crate) fn foreign() -> Self {
        Self::broken("it is not a brimful job store, and was left as it is; choose another `path`")
    }

    /// `file` is one of the database's, and has been removed or replaced.
    pub(crate) fn moved(kind: Kind, file: &Path) -> Self {
        let cause = format!("{} was removed or replaced while it was in use", file.display());
        Self::new(
            kind,
            format!("{cause}; restart the program, and stop it before you move these files"),
        )
    }

    /// A failure to lock the database in order to migrate it.
    pub(crate) fn before_migration(error: rusqlite::Error) -> Self {
        let failure = Self::from(error);
        if failure.kind != Kind::Unavailable {
            return failure;
        }
        let message = "its schema is version 1, and cannot be migrated while another program has it \
                       open; stop the instances that have the older persist plugin, then try again";
        Self { is_in_use: true, ..Self::new(Kind::Unavailable, message) }
    }

    /// After an I/O error in a commit, the log may hold the whole transaction, for recovery to find.
    pub(crate) fn in_commit(error: rusqlite::Error) -> Self {
        let in_doubt = error.sqlite_error_code() == Some(ErrorCode::SystemIoFailure);
        let failure = Self::from(error);
        if in_doubt && !failure.is_failed_write {
            Self { kind: Kind::Uncertain, ..failure }
        } else {
            failure
        }
    }

    pub(crate) fn at(self, path: &Path) -> StoreError {
        StoreError::new(self.kind, format!("{}: {}", path.display(), self.message))
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        // The field's type differs between the versions of rusqlite that this crate allows.
        let extended = error.sqlite_error().map(|error| i32::from(error.extended_code));
        if extended == Some(ffi::SQLITE_IOERR_SHMSIZE) {
            return Self::disk_full();
        }
        let (kind, remedy) = match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => return Self::disk_full(),
            Some(ErrorCode::NotADatabase) => return Self::foreign(),
            Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed) => {
                (Kind::Unavailable, "if this lasts, end the program that holds a transaction on it")
            }
            Some(ErrorCode::TooBig) => (Kind::BadJob, "make the job smaller"),
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
                (Kind::Broken, "`path` must be a file that this user may write, as is its folder")
            }
            Some(ErrorCode::SystemIoFailure) => (Kind::Broken, "check its disk and any quota"),
            _ => (Kind::Broken, "check it with `PRAGMA integrity_check` in the sqlite3 shell"),
        };
        let is_failed_write = extended == Some(ffi::SQLITE_IOERR_WRITE);
        Self { is_failed_write, ..Self::new(kind, format!("{error}; {remedy}")) }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::disk_full(),
            _ => Self::broken(format!("{error}; its folder must exist and be writable")),
        }
    }
}
