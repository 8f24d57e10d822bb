//! Notices that the database's files are no longer the ones at its path.
//!
//! SQLite goes on writing to a file that has been removed or replaced, where a restart would never
//! find the jobs.

use std::io;
use std::path::{Path, PathBuf};

use crate::open::beside;

/// A file's device and inode.
type Identity = (u64, u64);

/// The files that a connection has open.
pub(crate) struct OpenFiles {
    database: OpenFile,
    log: OpenFile,
    log_index: OpenFile,
}

struct OpenFile {
    path: PathBuf,
    identity: Identity,
}

impl OpenFiles {
    /// Notes the files of a connection that has just been made. `configured` may be a link to `real`.
    pub(crate) fn note(configured: &Path, real: &Path) -> io::Result<Self> {
        let note = |path: PathBuf| identity(&path).map(|identity| OpenFile { path, identity });
        Ok(Self {
            database: note(std::path::absolute(configured)?)?,
            log: note(beside(real, "-wal"))?,
            log_index: note(beside(real, "-shm"))?,
        })
    }

    /// The path of a file that has been removed or replaced, if one has.
    pub(crate) fn moved(&self) -> Option<&Path> {
        let is_moved = |file: &&OpenFile| identity(&file.path).ok() != Some(file.identity);
        [&self.database, &self.log, &self.log_index].into_iter().find(is_moved).map(|f| &*f.path)
    }

    /// Whether another log or index is in use at the path, so that ours is out of date.
    pub(crate) fn log_is_replaced(&self) -> bool {
        let is_replaced =
            |file: &OpenFile| identity(&file.path).is_ok_and(|id| id != file.identity);
        is_replaced(&self.log) || is_replaced(&self.log_index)
    }
}

/// Windows lets nobody remove or replace a file that SQLite has open.
#[cfg(windows)]
fn identity(path: &Path) -> io::Result<Identity> {
    path.metadata().map(|_| (0, 0))
}

#[cfg(unix)]
fn identity(path: &Path) -> io::Result<Identity> {
    // Reading a file's times makes Linux refresh them at the next write, which slows the sync after
    // it. `statx` can leave them out.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
        match statx(CWD, path, AtFlags::empty(), StatxFlags::INO) {
            Ok(file) => return Ok((makedev(file.stx_dev_major, file.stx_dev_minor), file.stx_ino)),
            Err(rustix::io::Errno::NOSYS) => {}
            Err(error) => return Err(error.into()),
        }
    }
    use std::os::unix::fs::MetadataExt;
    path.metadata().map(|file| (file.dev(), file.ino()))
}
