//! Disk space set aside so that a backlog can drain from a full disk.
//!
//! Deleting a job is a write to the log, and the log can be reused only once the database file has
//! grown to take its pages. So a full disk stops everything, unless there is space to give back.
//! New jobs may grow the database only while the reserve is held. Its file's length says whether it
//! is, to every process.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::failure::{Failure, Result};
use crate::open::{WAL_LIMIT, beside, owner_only};

/// Enough to move a full log into the database, and to write another.
const SIZE: u64 = 2 * WAL_LIMIT;
/// A batch above this size could leave more in the log than the reserve makes room for.
const LARGE_BATCH: u64 = 1 << 20;

pub(crate) struct Reserve(PathBuf);

impl Reserve {
    pub(crate) fn of(database: &Path) -> Self {
        Self(beside(database, "-reserve"))
    }

    /// Makes sure that `bytes` of new jobs cannot use up the space that draining needs.
    pub(crate) fn admit(&self, bytes: u64) -> Result<()> {
        if !self.0.metadata().is_ok_and(|file| file.len() == SIZE) {
            self.take().inspect_err(|_| self.release())?;
        }
        // They are written twice: to the log, then to the database.
        if bytes > LARGE_BATCH && free_space(&self.0)?.is_some_and(|free| free < 2 * bytes) {
            return Err(Failure::disk_full());
        }
        Ok(())
    }

    /// Gives the space back, if it is held.
    pub(crate) fn release(&self) {
        let _ = File::options().write(true).truncate(true).open(&self.0);
    }

    fn take(&self) -> io::Result<()> {
        let file = owner_only().write(true).create(true).open(&self.0)?;
        #[cfg(unix)]
        match rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, SIZE) {
            // A file system that cannot set space aside still stores jobs.
            Err(rustix::io::Errno::OPNOTSUPP) => {}
            allocated => return Ok(allocated?),
        }
        // On Windows, this sets the space aside.
        file.set_len(SIZE)
    }
}

/// The bytes that are free on a file's disk. Some disks report no size.
#[cfg(unix)]
fn free_space(file: &Path) -> io::Result<Option<u64>> {
    let disk = rustix::fs::statvfs(file)?;
    Ok((disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize)))
}

#[cfg(windows)]
fn free_space(file: &Path) -> io::Result<Option<u64>> {
    fs4::available_space(file).map(Some)
}
